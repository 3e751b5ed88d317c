//! The link with which the first admin is made.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rosterd_plugin::{Result, admin::logins::FirstAdminCode};

use crate::Site;

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Logs the link if nobody manages `*`. It waits for a store that is unavailable.
pub async fn announce(site: Arc<Site>, own_url: String) -> Result<()> {
    let url = site.url.as_ref().unwrap_or(&own_url);
    loop {
        match site.as_listener().call(&FirstAdminCode {}).await {
            Ok(Some(code)) => {
                site.lacks_operator.store(true, Ordering::Relaxed);
                log::warn!(
                    "there is no admin yet. To make the first one, open {url}/setup?code={code}"
                );
                return Ok(());
            }
            Ok(None) => {
                log::info!("the web pages are at {url}/");
                return Ok(());
            }
            Err(failure) => log::debug!("it is not known yet whether there is an admin: {failure}"),
        }
        if !site.host.sleep(RETRY_AFTER).await {
            return Ok(());
        }
    }
}

/// Whether the link is still waiting to be used.
pub async fn is_awaited(site: &Site) -> bool {
    if !site.lacks_operator.load(Ordering::Relaxed) {
        return false;
    }
    let has_operator = matches!(site.as_listener().call(&FirstAdminCode {}).await, Ok(None));
    site.lacks_operator.store(!has_operator, Ordering::Relaxed);
    !has_operator
}
