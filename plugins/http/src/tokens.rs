//! Whose a bearer token is, and which routes it opens.

use std::net::IpAddr;

use http::{header::AUTHORIZATION, request::Parts};
use rosterd_plugin::{
    Error, Host, Result,
    admin::{Admin, Caller, Credential, Failure, FailureKind, logins::WhoAmI},
};
use subtle::ConstantTimeEq;

use crate::routes::Action;

/// The tokens in the entry.
pub struct Tokens {
    pub listener: Option<String>,
    pub dovecot: Option<String>,
    pub password: Option<String>,
}

/// Who has sent a request.
pub enum Bearer {
    /// The entry's `token`.
    Listener,
    /// The entry's `dovecot_token`.
    Dovecot,
    /// The entry's `password_token`.
    PasswordChanger,
    /// A user. The host checks their token again at each call.
    User(Admin),
}

impl Tokens {
    /// Refuses two that are the same, since the narrower one would then open more than it says.
    pub fn check(&self) -> Result<()> {
        let given = [&self.listener, &self.dovecot, &self.password];
        let given = Vec::from_iter(given.into_iter().flatten());
        for (position, token) in given.iter().enumerate() {
            if given[..position].contains(token) {
                return Err(Error::invalid(
                    "`token`, `dovecot_token` and `password_token` must differ from each other",
                ));
            }
        }
        Ok(())
    }

    pub async fn bearer(
        &self,
        host: Host,
        head: &Parts,
        remote: Option<IpAddr>,
    ) -> Result<Bearer, Failure> {
        let Some(given) = token_in(head) else {
            let message = "send the token as Authorization: Bearer";
            return Err(Failure::new(FailureKind::NotLoggedIn, message));
        };
        let is_given = |token: &Option<String>| {
            token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given).into())
        };
        if is_given(&self.listener) {
            return Ok(Bearer::Listener);
        }
        if is_given(&self.dovecot) {
            return Ok(Bearer::Dovecot);
        }
        if is_given(&self.password) {
            return Ok(Bearer::PasswordChanger);
        }
        let credential = Credential::Token(String::from_utf8_lossy(given).into_owned());
        let admin = host.admin(Caller { credential, remote });
        admin.call(&WhoAmI {}).await?;
        Ok(Bearer::User(admin))
    }
}

fn token_in(head: &Parts) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let header = head.headers.get(AUTHORIZATION)?.as_bytes();
    let (scheme, token) = header.split_at_checked(SCHEME.len())?;
    if scheme.eq_ignore_ascii_case(SCHEME) { Some(token) } else { None }
}

impl Bearer {
    /// A user gets only the routes on which the host keeps them within their reach.
    pub fn allow(&self, action: &Action) -> Result<()> {
        match (self, action) {
            (Self::Listener, _)
            | (Self::Dovecot, Action::Dovecot(_))
            | (Self::PasswordChanger, Action::Password)
            | (Self::User(_), Action::Tree(_) | Action::Resource(_) | Action::Description) => {
                Ok(())
            }
            (Self::Dovecot, _) => Err(Error::denied("`dovecot_token` opens only /v1/dovecot")),
            (Self::PasswordChanger, _) => {
                Err(Error::denied("`password_token` opens only /v1/password"))
            }
            (Self::User(_), Action::Password) => {
                Err(Error::denied("with a user's token, use PUT /v1/users/{user}/password"))
            }
            (Self::User(_), _) => Err(Error::denied("this is not open to a user's token")),
        }
    }
}
