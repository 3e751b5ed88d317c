//! What plugins have to do with a login: their vetoes before it, and the event after it.

use rosterd_events::Events;
use rosterd_plugin::{
    Error, Key, Login, Result,
    events::{self, LoginAttempt, LoginOutcome, Question},
};

use crate::{Accounts, login::Decision, report::shortened};

impl Accounts {
    /// The events and the vetoes that these logins go through.
    pub fn events(&self) -> &Events {
        &self.events
    }

    /// The reason of a veto that refuses the login, if one does.
    ///
    /// They are asked before the password is looked at, and whether or not the user exists. So a veto
    /// that fails or is slow tells a guesser about neither.
    pub(crate) async fn ask_vetoes(
        &self,
        login: &Login<'_>,
        user: Option<&Key>,
    ) -> Result<Option<String>> {
        let Some(user) = user else { return Ok(None) };
        if !self.events.has_veto(LoginAttempt::NAME) {
            return Ok(None);
        }
        let attempt = LoginAttempt {
            user: user.name().into(),
            address: login.remote.map(|remote| remote.to_canonical()),
            service: shortened(login.service.as_bytes()),
        };
        let json = serde_json::to_string(&attempt).map_err(Error::unavailable)?;
        // The box keeps the future of a login small where there is no veto.
        match Box::pin(self.events.ask(LoginAttempt::NAME, &json)).await? {
            events::Verdict::Allow => Ok(None),
            events::Verdict::Refuse(reason) => Ok(Some(reason)),
        }
    }

    pub(crate) fn emit_login(
        &self,
        login: &Login,
        user: Option<&Key>,
        decision: &Result<Decision>,
    ) {
        self.events.emit(|| {
            let (outcome, reason) = match decision {
                Ok(Decision::Accepted(_)) => (LoginOutcome::Accepted, None),
                Ok(Decision::Refused(refusal)) => {
                    (LoginOutcome::Refused, Some(refusal.to_string()))
                }
                Err(error) => (LoginOutcome::Deferred, Some(error.to_string())),
            };
            events::Login {
                user: user.map(|user| user.name().into()),
                address: login.remote.map(|remote| remote.to_canonical()),
                service: shortened(login.service.as_bytes()),
                outcome,
                reason,
            }
        });
    }
}
