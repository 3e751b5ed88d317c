//! Bearer tokens, with which a script acts as a user.

use std::net::IpAddr;

use rosterd_plugin::{
    Key, Login, Node, Result,
    admin::Failure,
    fields::{CREDENTIALS_USED, TOKENS},
};

use crate::{
    Accounts, Editor, NewEntry, labelled,
    login::Decision,
    rules::{Origin, Refusal},
    secrets,
};

/// The service that the use of a token is a login to.
pub const HTTP: &str = "http";
/// It lets a scanner for leaked secrets recognize a token.
const PREFIX: &str = "rosterd_";

impl Editor<'_> {
    /// Makes a token, and gives it this once.
    pub async fn add_token(&self, label: &str, expires: Option<&str>) -> Result<String, Failure> {
        let secret = secrets::random_for_owner(self.identity())?;
        let stored = secrets::stored_form(secret.as_bytes());
        self.add_entry(TOKENS, NewEntry { label, services: &[], expires }, stored).await?;
        Ok(format!("{PREFIX}{secret}"))
    }

    /// Removes a token.
    pub async fn delete_token(&self, label: &str) -> Result<(), Failure> {
        self.delete_entry(TOKENS, "token", label).await
    }
}

impl Accounts {
    /// The user whom a token acts as, if their login to the service `http` succeeds. A script sends its
    /// token with every request, so only a failure is logged, counted and emitted as a login.
    pub async fn login_with_token(
        &self,
        token: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<Key>> {
        let secret = token.strip_prefix(PREFIX).unwrap_or_default();
        let find = |record: &Node| {
            let entry = labelled::find(record, TOKENS, secret.as_bytes())?;
            Some((entry.label.to_owned(), entry.check(Some(Origin { service: HTTP, remote }))))
        };
        let mut login = Login { user: b"", password: b"", service: HTTP, remote };
        let Some((user, (label, rules))) = self.find_owner(secret, &[TOKENS], find).await? else {
            self.conclude(&login, None, Ok(Decision::Refused(Refusal::UnknownToken)))?;
            return Ok(None);
        };
        login.user = user.name().as_bytes();
        let decision = match rules {
            Ok(()) => self.decide_without_password(&login, None).await.1,
            Err(refusal) => Ok(Decision::Refused(refusal)),
        };
        let Ok(Decision::Accepted(accepted)) = decision else {
            self.conclude(&login, Some(&user), decision)?;
            return Ok(None);
        };
        self.note_login(&login, &accepted);
        self.last_logins.note(&user, &accepted.account, &[CREDENTIALS_USED, TOKENS, &label]);
        Ok(Some(user))
    }
}
