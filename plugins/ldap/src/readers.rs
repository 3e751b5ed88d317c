//! The users who see every entry.

use std::time::Duration;

use rosterd_plugin::{
    Host, Result,
    admin::{FailureKind, directory::RecordReaders},
};

use crate::{as_listener, directory::same_form};

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Readers(Vec<String>);

impl Readers {
    pub fn new(names: Vec<String>) -> Self {
        Self(names.iter().map(|name| same_form(name).into_owned()).collect())
    }

    /// Whether `user`, as the store spells them, is one of them.
    pub async fn include(&self, host: Host, user: &str) -> Result<bool> {
        let user = same_form(user);
        if self.0.iter().any(|reader| *reader == user) {
            return Ok(true);
        }
        // The listener's `default_domain` may complete a reader's name.
        let local_part = user.rsplit_once('@').map(|(local_part, _)| local_part);
        let Some(reader) = self.0.iter().find(|reader| Some(reader.as_str()) == local_part) else {
            return Ok(false);
        };
        Ok(host.user_name(reader).await?.found().is_some_and(|stored| same_form(&stored) == user))
    }

    /// Lists them in the store, so that no domain's admin can take one over through another server.
    pub async fn record(self, host: Host) {
        loop {
            match self.try_to_record(host).await {
                Ok(()) => return,
                Err(failure)
                    if matches!(failure.kind, FailureKind::Denied | FailureKind::Invalid) =>
                {
                    return log::warn!(
                        "the readers are not listed in /config/ldap/readers: {failure}"
                    );
                }
                Err(_) => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }

    async fn try_to_record(&self, host: Host) -> Result<(), rosterd_plugin::admin::Failure> {
        let mut users = Vec::new();
        for reader in &self.0 {
            users.push(host.user_name(reader).await?.found().unwrap_or_else(|| reader.clone()));
        }
        // Only an address can be within a domain's reach.
        users.retain(|user| user.contains('@'));
        if users.is_empty() {
            return Ok(());
        }
        as_listener(host).call(&RecordReaders { users }).await
    }
}
