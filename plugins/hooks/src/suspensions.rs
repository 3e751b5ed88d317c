//! Ending the sessions in Dovecot of suspended users whom no `revoke` has reached.
//!
//! No write marks the moment at which `expires` passes, so no event does. The event for a `disabled`
//! is lost if this server was not running, if the queue was full, or if Dovecot did not answer.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use rosterd_plugin::{Host, Lookup, fields::parse_date, is_set};
use tokio::time::{sleep, timeout};

use crate::{delivery::Failure, kick::Doveadm};

const CHECK_EVERY: Duration = Duration::from_secs(10);

/// Runs until it is dropped. A check that fails is made up for by the next.
pub async fn watch(host: Host, doveadm: &Doveadm, time_limit: Duration) -> Infallible {
    loop {
        sleep(CHECK_EVERY).await;
        match timeout(time_limit, kick_suspended_users(host, doveadm)).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => log::debug!("suspended users were not kicked: {}", failure.reason),
            Err(_) => {
                log::warn!("the search for suspended users in Dovecot took over {time_limit:?}")
            }
        }
    }
}

async fn kick_suspended_users(host: Host, doveadm: &Doveadm) -> Result<(), Failure> {
    let names = doveadm.possible_users().await?;
    let mut suspended = Vec::new();
    for name in &names {
        if is_suspended(host, name).await {
            suspended.push(name.as_str());
        }
    }
    if suspended.is_empty() { Ok(()) } else { doveadm.kick(&suspended).await }
}

/// A user keeps their sessions during an outage, and so does one whom Dovecot has from elsewhere.
async fn is_suspended(host: Host, user: &str) -> bool {
    let Ok(Lookup::Found(profile)) = host.profile(user, &["disabled", "expires"]).await else {
        return false;
    };
    if is_set(profile.get(["disabled"])) {
        return true;
    }
    let Some(text) = profile.get(["expires"]).and_then(|date| date.text()) else { return false };
    parse_date(text).is_ok_and(|date| date <= Timestamp::now())
}
