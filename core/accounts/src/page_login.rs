//! The login to the web pages, which takes the main password and the second factor.

use std::net::IpAddr;

use rosterd_password::Hash;
use rosterd_plugin::{
    Error, Key, Login, Outcome, Result, Write,
    admin::{
        Failure,
        credentials::Confirmation,
        logins::{LoginOutcome, NewSession},
    },
    fields::LoginRole,
};
use rosterd_store::Actor;

use crate::{
    Accounts, actor_of,
    choice::Purpose,
    editor::invalid,
    login::{Accepted, Decision},
    rules::{Origin, Refusal},
    second_factor,
    sessions::WEB,
};

/// What is done about the code of a user who has a second factor.
#[derive(Clone, Copy)]
enum Code<'a> {
    Given(&'a str),
    Missing,
    /// The user has given one for their session.
    NotNeeded,
}

/// How the check of both factors ended.
enum Checked {
    Accepted(Accepted),
    NeedsCode,
    WrongPassword,
    WrongCode,
}

impl<'a> From<Option<&'a str>> for Code<'a> {
    fn from(code: Option<&'a str>) -> Self {
        code.map(str::trim).filter(|code| !code.is_empty()).map_or(Self::Missing, Self::Given)
    }
}

impl Accounts {
    /// Logs in to the service `web`, and begins a session. The result is none for a refusal. `client` is
    /// the way by which the user came.
    pub async fn log_in_to_pages(
        &self,
        user: &[u8],
        password: &str,
        code: Option<&str>,
        remote: Option<IpAddr>,
        client: &Actor,
    ) -> Result<Option<LoginOutcome>> {
        let login = Login { user, password: password.as_bytes(), service: WEB, remote };
        let origin = Some(Origin::from(&login));
        let mut accepted =
            match self.check_both_factors(&login, origin, code.into(), client).await? {
                Checked::Accepted(accepted) => accepted,
                Checked::NeedsCode => return Ok(Some(LoginOutcome::NeedsCode)),
                Checked::WrongPassword | Checked::WrongCode => return Ok(None),
            };
        if !self.upgrade_now(&login, &mut accepted).await? {
            return Ok(None);
        }
        self.note_login(&login, &accepted);
        let Accepted { user, stored_hash, account, .. } = accepted;
        let session = self.begin_session(&user, &stored_hash, &account, remote).await?;
        Ok(Some(LoginOutcome::Session(NewSession { session, user: user.name().into() })))
    }

    /// Checks that someone who is logged in as `user` knows their main password and, with `needs_code`,
    /// has their second factor. It gives the condition that the password has not changed since.
    pub async fn confirm(
        &self,
        login: &Login<'_>,
        confirmation: &Confirmation,
        needs_code: bool,
        client: &Actor,
    ) -> Result<Write, Failure> {
        let login = Login { password: confirmation.password.as_bytes(), ..*login };
        let code = if needs_code { confirmation.code.as_deref().into() } else { Code::NotNeeded };
        match self.check_both_factors(&login, Some((&login).into()), code, client).await? {
            Checked::Accepted(Accepted { user, stored_hash, .. }) => {
                let field = self.login_fields.path(&user, LoginRole::Password)?;
                Ok(Write::new().if_value(field, stored_hash))
            }
            Checked::WrongPassword => {
                Err(invalid("confirmation/password", "the password is wrong"))
            }
            Checked::NeedsCode => Err(invalid("confirmation/code", "this needs a code too")),
            Checked::WrongCode => {
                Err(invalid("confirmation/code", "the code is wrong, or has been used"))
            }
        }
    }

    /// The password is checked and throttled as any other. If it is right and the code is missing, the
    /// login has no outcome yet, so nothing is logged or counted.
    async fn check_both_factors(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        code: Code<'_>,
        client: &Actor,
    ) -> Result<Checked> {
        let (known_user, mut decision) = self.read_and_decide(login, origin, Purpose::Pages).await;
        let mut refused = Checked::WrongPassword;
        if let Ok(Decision::Accepted(Accepted { user, account, .. })) = &decision
            && second_factor::is_on(account)
        {
            let is_right = match code {
                Code::NotNeeded => Ok(true),
                Code::Missing => return Ok(Checked::NeedsCode),
                Code::Given(code) => {
                    self.use_code(user, account, code, &actor_of(user, login.remote, client)).await
                }
            };
            match is_right {
                Ok(true) => {}
                Ok(false) => decision = Ok(Decision::Refused(Refusal::WrongCode)),
                Err(error) => decision = Err(error),
            }
            refused = Checked::WrongCode;
        }
        let accepted = self.conclude(login, known_user.as_ref(), decision)?;
        Ok(accepted.map_or(refused, Checked::Accepted))
    }

    /// Replaces a weak hash before a session rests on it, since a later upgrade would end that session.
    /// The result is false if the password has been changed meanwhile.
    async fn upgrade_now(&self, login: &Login<'_>, accepted: &mut Accepted) -> Result<bool> {
        let Accepted { user, stored_hash, .. } = &*accepted;
        if !Hash::parse(stored_hash).is_ok_and(|hash| hash.should_upgrade(login.password)) {
            return Ok(true);
        }
        let new_hash = self.hashing.hash(login.password).await?;
        match self.replace_hash(user, stored_hash, &new_hash).await {
            Ok(Outcome::Done(_)) => accepted.stored_hash = new_hash.into(),
            // Another login has most likely upgraded it.
            Ok(Outcome::Declined(_)) => {
                self.store.catch_up(&user.path()).await?;
                let (_, again) =
                    self.read_and_decide(login, Some(login.into()), Purpose::Pages).await;
                let Decision::Accepted(again) = again? else { return Ok(false) };
                accepted.stored_hash = again.stored_hash;
            }
            // Nobody can upgrade it in a store that cannot be written.
            Err(error) if error.kind().is_refusal() => {}
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    async fn replace_hash(&self, user: &Key, old: &[u8], new: &str) -> Result<Outcome, Error> {
        let field = self.login_fields.path(user, LoginRole::Password)?;
        self.events.note_upgrade(user.clone(), old, new.as_bytes());
        let write = Write::new().if_value(field.clone(), old).set(field, new);
        self.store.with_actor(Actor::NOBODY).write(write).await
    }
}
