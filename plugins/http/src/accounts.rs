//! The resources for logins and passwords.

use std::net::IpAddr;

use percent_encoding::percent_decode;
use rosterd_plugin::{Children, Error, Host, Login, Node, Path, Result, UserChange};
use serde::Deserialize;

use crate::{
    request::Request,
    response::{Reply, Response, quoted},
    tokens::Bearer,
    tree::absent,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    user: String,
    password: Option<String>,
    /// Whether `password` was sent. An empty one reads as none.
    #[serde(skip)]
    has_password: bool,
    new: Option<String>,
    service: Option<String>,
    remote: Option<IpAddr>,
}

impl Body {
    fn from_json(request: &Request) -> Result<Self> {
        // Every field is text, and a program's `false` must not become a password.
        Self::from_fields(&request.json_refusing(&["null", "true", "false"])?)
    }

    /// Reads what Roundcube's password plugin posts. That can add no field of its own, so `remote` and
    /// `service` may be in the query. Webmail logs in to IMAP, which is therefore the default service.
    fn from_form(request: &Request) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Query {
            service: Option<String>,
            remote: Option<IpAddr>,
        }
        // The parser would replace such bytes, and so set a password that nobody knows.
        if percent_decode(request.content()).decode_utf8().is_err() {
            return Err(Error::invalid("the form is not UTF-8"));
        }
        let mut fields = Children::new();
        for (name, value) in form_urlencoded::parse(request.content()) {
            let name = match &*name {
                "curpass" => "password",
                "newpass" => "new",
                name => name,
            };
            if fields.insert(name.into(), value.as_ref().into()).is_some() {
                return Err(Error::invalid(format!("the form has {name:?} twice")));
            }
        }
        let body = Self::from_fields(&fields.into())?;
        let query: Query = request.query()?;
        let service = body.service.or(query.service).unwrap_or_else(|| "imap".into());
        Ok(Self { service: Some(service), remote: body.remote.or(query.remote), ..body })
    }

    fn from_fields(fields: &Node) -> Result<Self> {
        let body: Self = fields.decode().map_err(|error| Error::invalid(error).at("the body"))?;
        Ok(Self { has_password: fields.get(["password"]).is_some(), ..body })
    }

    fn login(&self) -> Login<'_> {
        let password = self.password.as_deref().unwrap_or_default().as_bytes();
        Login {
            user: self.user.as_bytes(),
            password,
            service: self.service.as_deref().unwrap_or("http"),
            remote: self.remote,
        }
    }
}

fn refused() -> Response {
    Response::problem(403, "the login is refused")
}

pub async fn login(host: &Host, request: &Request) -> Reply {
    let body = Body::from_json(request)?;
    match host.login(&body.login()).await? {
        Some(user) => Ok(Response::object(200, [("user", quoted(&user))])),
        None => Ok(refused()),
    }
}

/// Changes a password, given the old one; or sets it, for the `token` of an entry with `secrets: true`.
pub async fn password(host: &Host, bearer: &Bearer, request: &Request) -> Reply {
    let (body, success) = if request.is_form() {
        // Roundcube's sample settings expect this body.
        (Body::from_form(request)?, Response::new(200, "text/plain", "ok"))
    } else {
        (Body::from_json(request)?, Response::empty(204))
    };
    let Some(new) = body.new.as_deref().map(str::as_bytes) else {
        return Err(Error::invalid("the body needs `new`, the new password").into());
    };
    // An old password that is empty is still an old password, and must not turn this into a reset.
    if body.has_password {
        let changed = host.change_password(&body.login(), new).await?;
        return Ok(if changed { success } else { refused() });
    }
    if !matches!(bearer, Bearer::Listener) {
        return Err(Error::denied("`password_token` needs the old password").into());
    }
    let done = host.change_user(&body.user, UserChange::SetPassword(new)).await?;
    Ok(if done { success } else { absent(&Path::new(["users", &body.user])?) })
}
