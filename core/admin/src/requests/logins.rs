//! Logging in and out, sessions, and the first admin.

use rosterd_plugin::{
    Error, Login,
    admin::{
        Caller,
        logins::{
            Bind, Bound, CreateFirstAdmin, EndSessions, FirstAdminCode, GiveCode, ListSessions,
            LogIn, LogOut, LoginOutcome, NewSession, SessionInfo,
        },
    },
};

use super::{Answered, AnsweredForAnyone};
use crate::{
    Administration, Answer,
    call::{Call, not_logged_in},
};

impl Administration {
    async fn login_name(&self, typed: String) -> Answer<Vec<u8>> {
        let domain = self.default_domain.as_deref();
        Ok(self.accounts.with_default_domain(typed.into_bytes(), domain).await?)
    }
}

impl AnsweredForAnyone for LogIn {
    async fn answer(self, admin: &Administration, caller: Caller) -> Answer<LoginOutcome> {
        let user = admin.login_name(self.user).await?;
        let outcome = admin.accounts.log_in_to_pages(&user, &self.password, caller.remote).await?;
        outcome.ok_or_else(not_logged_in)
    }
}

impl AnsweredForAnyone for GiveCode {
    async fn answer(self, admin: &Administration, caller: Caller) -> Answer<NewSession> {
        let client = admin.store.actor();
        let session =
            admin.accounts.give_code(&self.ticket, &self.code, caller.remote, client).await?;
        session.ok_or_else(not_logged_in)
    }
}

impl AnsweredForAnyone for Bind {
    async fn answer(self, admin: &Administration, caller: Caller) -> Answer<Bound> {
        let login = Login {
            user: &admin.login_name(self.user).await?,
            password: self.password.as_bytes(),
            service: &self.service,
            remote: caller.remote,
        };
        admin.accounts.bind(&login).await?.ok_or_else(not_logged_in)
    }
}

impl Answered for LogOut {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let session = call.session().ok_or_else(|| Error::invalid("only a session can log out"))?;
        Ok(call.admin.accounts.end_session(session).await?)
    }
}

impl Answered for ListSessions {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<SessionInfo>> {
        Ok(call.credentials_to_read(&self.user).await?.list_sessions(call.session()).await?)
    }
}

impl Answered for EndSessions {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        let user = call.user_in_reach(&self.user).await?;
        Ok(call.credentials_to_change(&user).await?.end_sessions(call.session()).await?)
    }
}

impl Answered for FirstAdminCode {
    async fn answer(self, call: Call<'_>) -> Answer<Option<String>> {
        if call.user.is_some() {
            return Err(Error::denied("only the listener can ask for this").into());
        }
        Ok(call.admin.accounts.first_admin_code().await?)
    }
}

impl AnsweredForAnyone for CreateFirstAdmin {
    async fn answer(self, admin: &Administration, caller: Caller) -> Answer<NewSession> {
        admin.access.allow_writing()?;
        let Self { code, user, password } = &self;
        admin
            .accounts
            .create_first_admin(code, user, password, caller.remote, admin.store.actor())
            .await
    }
}
