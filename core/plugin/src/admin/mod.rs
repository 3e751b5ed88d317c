//! What a person may ask of the host: the requests behind the web pages, REST and LDAP.
//!
//! A plugin says who is calling, and passes a request on. The host checks the caller's credential at
//! every call, and keeps each answer within their reach, so a plugin has no access rules of its own.
//!
//! ```no_run
//! # use rosterd_plugin::{Host, admin::{Caller, Credential, Failure, records::Search}};
//! # async fn example(host: Host, token: String) -> Result<(), Failure> {
//! let caller = Caller { credential: Credential::Token(token), remote: None };
//! let search = Search { collection: "users".into(), prefix: "am".into(), ..Search::default() };
//! for user in host.admin(caller).call(&search).await?.records {
//!     println!("{}", user.name);
//! }
//! # Ok(())
//! # }
//! ```
#![allow(unsafe_code)]

pub mod credentials;
pub mod directory;
mod failure;
pub mod history;
pub mod logins;
pub mod records;
pub mod server;
pub mod tree;

use std::net::IpAddr;

pub use failure::{Failure, FailureKind};
use rosterd_abi::{Bytes, Status};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Host, export::convert};

/// Something that can be asked of the host.
pub trait Request: Serialize + DeserializeOwned + Send + Sync {
    /// Its name in the ABI.
    const NAME: &'static str;
    /// What the host answers.
    type Reply: Serialize + DeserializeOwned;
}

/// Gives each request of a module its name and its reply, and lists the names as `NAMES`.
macro_rules! requests {
    ($($name:literal: $request:ty => $reply:ty,)+) => {
        $(impl super::Request for $request {
            const NAME: &'static str = $name;
            type Reply = $reply;
        })+
        pub(super) const NAMES: &[&str] = &[$($name),+];
    };
}
use requests;

/// The name of every request.
pub fn request_names() -> Vec<&'static str> {
    [
        tree::NAMES,
        records::NAMES,
        history::NAMES,
        credentials::NAMES,
        logins::NAMES,
        directory::NAMES,
        server::NAMES,
    ]
    .concat()
}

/// Who asks, and from where.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// What shows who they are.
    pub credential: Credential,
    /// The client's address, for `allow_from`, the throttle, bans and the history.
    pub remote: Option<IpAddr>,
}

/// What shows who a caller is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// Nothing yet. Such a caller can only log in, or use an invitation.
    None,
    /// The plugin itself, which reaches what its entry's `read_only` and `secrets` allow.
    Listener,
    /// A user's bearer token. It is a login to the service `http`.
    Token(String),
    /// A session that [`logins::LogIn`] began. It is a login to the service `web`.
    Session(String),
    /// What [`logins::Bind`] gave for one connection.
    Bound(String),
}

/// The requests of one caller.
#[derive(Clone)]
pub struct Admin {
    host: Host,
    caller: Caller,
}

impl Host {
    /// The way to make requests for `caller`.
    pub fn admin(&self, caller: Caller) -> Admin {
        Admin { host: *self, caller }
    }
}

impl Admin {
    /// Makes a request.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, Failure> {
        let request = serde_json::to_string(request).map_err(Error::invalid)?;
        let reply = self.call_with_json(R::NAME, &request).await?;
        Ok(serde_json::from_str(&reply).map_err(unreadable)?)
    }

    /// Makes the request called `name`, for a plugin that passes a client's JSON on as it is.
    pub async fn call_with_json(&self, name: &str, request: &str) -> Result<String, Failure> {
        let table = self.host.admin.ok_or_else(|| Error::unavailable("the host lacks admin/1"))?;
        let caller = serde_json::to_string(&self.caller).map_err(Error::invalid)?;
        // SAFETY: the host keeps its context valid for the life of the process, and copies the three
        // texts before the call returns.
        let reply = unsafe {
            let (caller, name) = (Bytes::text(&caller), Bytes::text(name));
            (table.call)(self.host.context, caller, name, Bytes::text(request))
        };
        let reply = reply.await;
        if reply.status == Status::MISMATCH {
            return Err(serde_json::from_str(&reply.text).map_err(unreadable)?);
        }
        Ok(convert::success(reply)?.text.into())
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::unavailable(error).at("the host's reply cannot be read")
}
