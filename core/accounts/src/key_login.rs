//! Logins that take no password: with an SSH key, or as a listener's anonymous user.
//!
//! Nothing here can be guessed, so they are not throttled. In all else they are logins like any other.

use rosterd_check::parse_public_key;
use rosterd_plugin::{Key, Login, Node, Result, fields::PUBLIC_KEYS};
use rosterd_store::Freshness;

use crate::{
    Accounts,
    login::{Accepted, Credentials, Decision},
    owners,
    rules::Refusal,
};

impl Accounts {
    /// Whether the user's `publickeys` has `key`, which is in SSH's wire format.
    pub async fn has_key(&self, user: &[u8], key: &[u8]) -> Result<bool> {
        let Some(user) = self.stored_user(user).await? else { return Ok(false) };
        let record = self.store.fields(&user, &[PUBLIC_KEYS], Freshness::ForLogin).await?.found();
        let Some(list) = record.as_ref().and_then(|record| record.get([PUBLIC_KEYS])) else {
            return Ok(false);
        };
        // A single value counts as a list of one, and an item that cannot be read lets nobody in.
        let mut lines = list.children().values().chain([list]).filter_map(Node::text);
        Ok(lines.any(|line| parse_public_key(line).is_ok_and(|listed| listed == key)))
    }

    /// As [`Accounts::login`], where the password is a key that the client has proved to hold.
    pub async fn login_with_key(&self, login: &Login<'_>) -> Result<Option<String>> {
        self.login_without_password(login, Some(login.password)).await
    }

    /// As [`Accounts::login`], whatever the password.
    pub async fn login_anonymously(&self, login: &Login<'_>) -> Result<Option<String>> {
        self.login_without_password(login, None).await
    }

    async fn login_without_password(
        &self,
        login: &Login<'_>,
        key: Option<&[u8]>,
    ) -> Result<Option<String>> {
        let (known_user, decision) = self.decide_without_password(login, key).await;
        let accepted = self.conclude(login, known_user.as_ref(), decision)?;
        let Some(accepted) = accepted else { return Ok(None) };
        self.note_login(login, &accepted);
        Ok(Some(accepted.user.name().to_owned()))
    }

    /// Decides by the rules, the vetoes and `key`, if there is one. It gives the user if they exist.
    pub(crate) async fn decide_without_password(
        &self,
        login: &Login<'_>,
        key: Option<&[u8]>,
    ) -> (Option<Key>, Result<Decision>) {
        match self.credentials(login.user, Some(login.into())).await {
            Ok((Some(user), credentials)) if credentials.is_of_known_user() => {
                let decision = self.decide_by_key(login, &user, credentials, key).await;
                (Some(user), decision)
            }
            Ok((_, Credentials { refusal, .. })) => {
                (None, Ok(Decision::Refused(refusal.unwrap_or(Refusal::UnknownUser))))
            }
            Err(error) => (None, Err(error)),
        }
    }

    async fn decide_by_key(
        &self,
        login: &Login<'_>,
        user: &Key,
        credentials: Credentials,
        key: Option<&[u8]>,
    ) -> Result<Decision> {
        let Credentials { account, stored_hash, refusal } = credentials;
        self.check_automatic_ban(owners::identity(user, &account), login.remote).await?;
        let veto = self.ask_vetoes(login, Some(user)).await?;
        if let Some(refusal) = refusal.or(veto.map(Refusal::Veto)) {
            return Ok(Decision::Refused(refusal));
        }
        if let Some(key) = key
            && !self.has_key(login.user, key).await?
        {
            return Ok(Decision::Refused(Refusal::UnknownKey));
        }
        let user = user.clone();
        Ok(Decision::Accepted(Accepted {
            user,
            account,
            stored_hash,
            app_password: None,
            was_remembered: false,
        }))
    }
}
