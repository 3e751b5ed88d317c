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
    rules::Refusal,
    second_factor,
    sessions::{Stage, WEB},
};

const WRONG_CODE: &str = "the code is wrong, or has been used";

impl Accounts {
    /// Logs in to the service `web`. The result is none for a refusal.
    ///
    /// The password is checked and throttled as any other. If it is right and a code must follow, the
    /// login has no outcome yet, so nothing is logged or counted.
    pub async fn log_in_to_pages(
        &self,
        user: &[u8],
        password: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<LoginOutcome>> {
        let login = Login { user, password: password.as_bytes(), service: WEB, remote };
        let (known_user, decision) =
            self.read_and_decide(&login, Some((&login).into()), Purpose::Pages).await;
        let Ok(Decision::Accepted(mut accepted)) = decision else {
            self.conclude(&login, known_user.as_ref(), decision)?;
            return Ok(None);
        };
        if !self.upgrade_now(&login, &mut accepted).await? {
            return Ok(None);
        }
        if second_factor::is_on(&accepted.account) {
            let ticket = self.begin_session(&accepted, Stage::AwaitsCode, remote).await?;
            return Ok(Some(LoginOutcome::NeedsCode(ticket)));
        }
        Ok(Some(LoginOutcome::Session(self.let_in(&login, accepted).await?)))
    }

    /// Finishes a login that needs a code. The result is none if the ticket has ended. `client` is the
    /// way by which the user came.
    pub async fn give_code(
        &self,
        ticket: &str,
        code: &str,
        remote: Option<IpAddr>,
        client: &Actor,
    ) -> Result<Option<NewSession>, Failure> {
        let Some(accepted) = self.find_session(ticket, Stage::AwaitsCode, remote).await? else {
            return Ok(None);
        };
        let user = accepted.user.clone();
        let login = Login { user: user.name().as_bytes(), password: b"", service: WEB, remote };
        if !self.check_code(&login, &accepted, code, client).await? {
            return Err(invalid("code", WRONG_CODE));
        }
        self.end_session(ticket).await?;
        Ok(Some(self.let_in(&login, accepted).await?))
    }

    /// Counts and notes a login that has passed every check, and begins its session.
    async fn let_in(&self, login: &Login<'_>, accepted: Accepted) -> Result<NewSession> {
        let session = self.begin_session(&accepted, Stage::LoggedIn, login.remote).await?;
        self.note_login(login, &accepted);
        let user = accepted.user.clone();
        self.conclude(login, Some(&user), Ok(Decision::Accepted(accepted)))?;
        Ok(NewSession { session, user: user.name().into() })
    }

    /// Checks that someone who is logged in knows their main password and, with `needs_code`, has their
    /// second factor. It gives the condition that the password has not changed since.
    pub async fn confirm(
        &self,
        login: &Login<'_>,
        confirmation: &Confirmation,
        needs_code: bool,
        client: &Actor,
    ) -> Result<Write, Failure> {
        let login = Login { password: confirmation.password.as_bytes(), ..*login };
        let accepted = self.authenticate(&login, Some((&login).into()), Purpose::Pages).await?;
        let accepted =
            accepted.ok_or_else(|| invalid("confirmation/password", "the password is wrong"))?;
        if needs_code && second_factor::is_on(&accepted.account) {
            let code = confirmation.code.as_deref();
            let code = code.ok_or_else(|| invalid("confirmation/code", "this needs a code too"))?;
            if !self.check_code(&login, &accepted, code, client).await? {
                return Err(invalid("confirmation/code", WRONG_CODE));
            }
        }
        let field = self.login_fields.path(&accepted.user, LoginRole::Password)?;
        Ok(Write::new().if_value(field, accepted.stored_hash))
    }

    /// Uses a code up if it is right. One that is not is logged and counted as a failed login.
    async fn check_code(
        &self,
        login: &Login<'_>,
        accepted: &Accepted,
        code: &str,
        client: &Actor,
    ) -> Result<bool> {
        let Accepted { user, account, .. } = accepted;
        let actor = actor_of(user, login.remote, client);
        let decision = match self.use_code(user, account, code.trim(), &actor).await {
            Ok(true) => return Ok(true),
            Ok(false) => Ok(Decision::Refused(Refusal::WrongCode)),
            Err(error) => Err(error),
        };
        self.conclude(login, Some(user), decision).map(|_| false)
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
