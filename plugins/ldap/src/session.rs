//! Who a connection is bound as, and what answers each of its requests.

use std::{
    io,
    net::IpAddr,
    time::{Duration, Instant},
};

use rosterd_plugin::admin::{
    Admin, Caller, Credential, FailureKind,
    directory::CheckCredential,
    logins::{Bind, Bound},
    server::NoteProxy,
};

use crate::{
    Shared, as_listener,
    connection::Connection,
    directory::{Directory, Viewer},
    password, search,
    wire::{
        self, Code, Refusal,
        request::{Control, Message, Operation},
        response,
    },
};

/// What `services` is compared with.
const SERVICE: &str = "ldap";
/// A bind can end without any change to the store, when its account expires.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// The host forgets a reader's address after a day.
const VOUCH_AGAIN_AFTER: Duration = Duration::from_secs(3600);

/// What the connection does after a request.
pub enum Next {
    Request,
    StartTls,
    Close,
}

pub struct Session<'a> {
    pub shared: &'a Shared,
    remote: Option<IpAddr>,
    is_tls: bool,
    login: Option<Login>,
    vouched_at: Option<Instant>,
}

struct Login {
    bound: Bound,
    is_reader: bool,
    /// When the host last found it to hold, and how many changes the host had seen before.
    checked: Option<(Instant, i64)>,
}

fn not_bound() -> Refusal {
    Refusal::new(
        Code::InsufficientAccessRights,
        "bind first: only the root DSE is open to everyone",
    )
}

impl<'a> Session<'a> {
    pub fn new(shared: &'a Shared, remote: Option<IpAddr>) -> Self {
        Self { shared, remote, is_tls: shared.implicit_tls, login: None, vouched_at: None }
    }

    pub fn is_bound(&self) -> bool {
        self.login.is_some()
    }

    pub async fn answer(&mut self, message: Message, out: &mut Connection) -> io::Result<Next> {
        let Message { id, operation, controls } = message;
        let tag = match &operation {
            Operation::Unbind => return Ok(Next::Close),
            // A search looks ahead for this, so by now there is nothing left to abandon.
            Operation::Abandon(_) => return Ok(Next::Request),
            Operation::Bind { .. } => {
                self.login = None;
                response::BIND
            }
            Operation::Search(_) => response::SEARCH_DONE,
            Operation::Compare { .. } => response::COMPARE,
            Operation::Extended { .. } => response::EXTENDED,
            Operation::Write(tag) => tag + 1,
        };
        let mut next = Next::Request;
        let result = |code| response::result(id, tag, code);
        let answer = match operation {
            _ if has_unknown_critical(&controls, &operation) => Err(Refusal::new(
                Code::UnavailableCriticalExtension,
                "a critical control is unknown",
            )),
            Operation::Bind { version, name, password } => {
                self.bind(version, &name, password).await.map(|()| result(Code::Success))
            }
            Operation::Search(search) => {
                return search::answer(self, id, search, &controls, out).await.map(|()| next);
            }
            Operation::Compare { dn, attribute, value } => {
                Box::pin(search::compare(self, &dn, attribute, value)).await.map(result)
            }
            Operation::Extended { oid, .. } if oid == wire::START_TLS => {
                self.allow_start_tls(out).map(|()| {
                    next = Next::StartTls;
                    response::extended(id, Some(wire::START_TLS), None)
                })
            }
            Operation::Extended { oid, value } => Box::pin(self.extended(id, &oid, value)).await,
            Operation::Write(_) | Operation::Unbind | Operation::Abandon(_) => Err(Refusal::new(
                Code::UnwillingToPerform,
                "entries cannot be changed over LDAP; a password can, with the password modify operation",
            )),
        };
        out.send(&answer.unwrap_or_else(|refusal| response::refusal(id, tag, &refusal))).await?;
        Ok(next)
    }

    fn require_tls(&self) -> Result<(), Refusal> {
        if self.shared.requires_tls && !self.is_tls {
            return Err(Refusal::new(Code::ConfidentialityRequired, "use StartTLS first"));
        }
        Ok(())
    }

    fn allow_start_tls(&mut self, connection: &Connection) -> Result<(), Refusal> {
        if self.shared.tls.is_none() {
            return Err(Refusal::new(Code::ProtocolError, "this listener has no certificate"));
        }
        if self.is_tls {
            return Err(Refusal::new(Code::OperationsError, "TLS has been started already"));
        }
        if connection.has_unread() {
            return Err(Refusal::new(
                Code::OperationsError,
                "nothing may follow StartTLS in clear",
            ));
        }
        self.is_tls = true;
        Ok(())
    }

    async fn bind(
        &mut self,
        version: i64,
        name: &[u8],
        password: Option<Vec<u8>>,
    ) -> Result<(), Refusal> {
        if !(2..=3).contains(&version) {
            return Err(Refusal::new(Code::ProtocolError, "only versions 2 and 3 are known"));
        }
        let Some(password) = password else {
            return Err(Refusal::new(Code::AuthMethodNotSupported, "only simple binds are known"));
        };
        if name.is_empty() && password.is_empty() {
            return Ok(());
        }
        self.require_tls()?;
        let (Some(user), Ok(password)) =
            (self.shared.tree.user_in(name), String::from_utf8(password))
        else {
            return Err(Refusal::new(Code::InvalidCredentials, ""));
        };
        self.log_in(user, password).await
    }

    /// Checks a password, and leaves the connection as it is.
    pub async fn check_password(&self, user: String, password: String) -> Result<Bound, Refusal> {
        if password.is_empty() {
            return Err(Refusal::new(Code::InvalidCredentials, "the password is empty"));
        }
        let bind = Bind { user, password, service: SERVICE.into() };
        Ok(self.with_credential(Credential::None).call(&bind).await?)
    }

    pub async fn log_in(&mut self, user: String, password: String) -> Result<(), Refusal> {
        let bound = self.check_password(user, password).await?;
        let is_reader = self.shared.readers.include(self.shared.host, &bound.user).await?;
        if is_reader {
            self.vouch_for_address().await?;
        }
        self.login = Some(Login { bound, is_reader, checked: None });
        Ok(())
    }

    /// A reader binds for all of its users, so their failures must not count against its address.
    async fn vouch_for_address(&mut self) -> Result<(), Refusal> {
        if let Some(address) = self.remote
            && self.vouched_at.is_none_or(|time| time.elapsed() > VOUCH_AGAIN_AFTER)
        {
            as_listener(self.shared.host).call(&NoteProxy { address }).await?;
            self.vouched_at = Some(Instant::now());
        }
        Ok(())
    }

    pub fn with_credential(&self, credential: Credential) -> Admin {
        self.shared.host.admin(Caller { credential, remote: self.remote })
    }

    /// What the connection is bound with. That may have been revoked since.
    pub fn bound(&self) -> Result<&Bound, Refusal> {
        self.require_tls()?;
        self.login.as_ref().map(|login| &login.bound).ok_or_else(not_bound)
    }

    /// Makes the connection anonymous if its bind has been revoked. Gives the changes seen before.
    async fn check_login(&mut self) -> Result<i64, Refusal> {
        self.bound()?;
        let changes_seen = self.shared.host.changes_seen().await?;
        let checked = self.login.as_ref().and_then(|login| login.checked);
        if checked
            .is_some_and(|(time, seen)| seen == changes_seen && time.elapsed() < RECHECK_AFTER)
        {
            return Ok(changes_seen);
        }
        let admin = self.with_credential(Credential::Bound(self.bound()?.proof.clone()));
        if let Err(failure) = admin.call(&CheckCredential {}).await {
            if failure.kind != FailureKind::NotLoggedIn {
                return Err(failure.into());
            }
            self.login = None;
            return Err(Refusal::new(Code::InsufficientAccessRights, "the bind has been revoked"));
        }
        let login = self.login.as_mut().ok_or_else(not_bound)?;
        login.checked = Some((Instant::now(), changes_seen));
        if login.is_reader {
            self.vouch_for_address().await?;
        }
        Ok(changes_seen)
    }

    /// The entries as the bound user sees them, if their bind still holds.
    pub async fn directory(&mut self) -> Result<Directory<'a>, Refusal> {
        let changes_seen = self.check_login().await?;
        let login = self.login.as_ref().ok_or_else(not_bound)?;
        let viewer =
            if login.is_reader { Viewer::Reader } else { Viewer::User(login.bound.user.clone()) };
        let Shared { host, tree, attributes, .. } = self.shared;
        let attributes = attributes.current(*host, changes_seen).await?;
        Ok(Directory { host: *host, tree, attributes, viewer })
    }

    async fn extended(
        &mut self,
        id: i64,
        oid: &str,
        value: Option<Vec<u8>>,
    ) -> Result<Vec<u8>, Refusal> {
        match oid {
            wire::WHO_AM_I => Ok(response::extended(id, None, Some(&self.who_am_i().await?))),
            wire::MODIFY_PASSWORD => {
                self.check_login().await?;
                password::modify(self, value.as_deref()).await?;
                Ok(response::extended(id, None, None))
            }
            _ => Err(Refusal::new(Code::ProtocolError, "the extended operation is unknown")),
        }
    }

    async fn who_am_i(&mut self) -> Result<String, Refusal> {
        let checked = self.check_login().await;
        let Some(login) = &self.login else { return Ok(String::new()) };
        checked?;
        Ok(format!("dn:{}", self.shared.tree.user_dn(&login.bound.user)))
    }
}

fn has_unknown_critical(controls: &[Control], operation: &Operation) -> bool {
    let is_search = matches!(operation, Operation::Search(_));
    controls.iter().filter(|control| control.is_critical).any(|control| {
        let is_known =
            control.oid == wire::MANAGE_DSA_IT || (is_search && control.oid == wire::PAGED_RESULTS);
        !is_known
    })
}
