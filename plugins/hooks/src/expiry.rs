//! Ending the sessions in Dovecot of users whose `expires` has passed. No write marks that moment, so
//! no `revoke` does.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use rosterd_plugin::{Host, Lookup, fields::parse_date};
use tokio::time::{sleep, timeout};

use crate::{delivery::Failure, kick::Doveadm};

const CHECK_EVERY: Duration = Duration::from_secs(10);

/// Runs until it is dropped. A check that fails is made up for by the next.
pub async fn watch(host: Host, doveadm: &Doveadm, time_limit: Duration) -> Infallible {
    loop {
        sleep(CHECK_EVERY).await;
        match timeout(time_limit, kick_expired_users(host, doveadm)).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => log::debug!("expired users were not kicked: {}", failure.reason),
            Err(_) => {
                log::warn!("the search for expired users in Dovecot took over {time_limit:?}")
            }
        }
    }
}

async fn kick_expired_users(host: Host, doveadm: &Doveadm) -> Result<(), Failure> {
    let names = doveadm.possible_users().await?;
    let mut expired = Vec::new();
    for name in &names {
        if has_expired(host, name).await {
            expired.push(name.as_str());
        }
    }
    if expired.is_empty() { Ok(()) } else { doveadm.kick(&expired).await }
}

/// A user keeps their sessions during an outage, and so does one whom Dovecot has from elsewhere.
async fn has_expired(host: Host, user: &str) -> bool {
    let Ok(Lookup::Found(profile)) = host.profile(user, &["expires"]).await else { return false };
    let Some(text) = profile.get(["expires"]).and_then(|date| date.text()) else { return false };
    parse_date(text).is_ok_and(|date| date <= Timestamp::now())
}
