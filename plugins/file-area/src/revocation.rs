//! Ending the connections of a user who may no longer log in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, Once};
use rosterd_plugin::{Event, Host, Path};
use tokio::{sync::watch, time::timeout};

use crate::{
    account::{Account, Credential},
    error::Result,
};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Access is checked this often even if nothing is written, because an account can expire.
const CHECK_EVERY: Duration = Duration::from_secs(30);

/// The users who are logged in. Each has a channel that wakes their connections when their record
/// may have changed. Its value becomes true if the record is deleted or renamed, so that the connections end
/// even if a new user of the same name is created at once.
#[derive(Default)]
pub struct LoggedInUsers {
    channels: Mutex<HashMap<String, watch::Sender<bool>>>,
    start_following: Once,
}

impl LoggedInUsers {
    /// Returns when the user's access has ended. During an outage they keep it.
    pub async fn wait_until_revoked(self: &Arc<Self>, account: &Account) {
        self.start_following.call_once(|| {
            for collection in ["users", "groups", "domains"] {
                account.area.runtime.spawn(follow(account.host, Arc::clone(self), collection));
            }
        });
        let mut deleted = self.subscribe(account.name());
        while !*deleted.borrow_and_update() {
            let pause = match has_access(account).await {
                Ok(true) => CHECK_EVERY,
                Err(error) if error.is_outage() => RETRY_AFTER,
                Ok(false) | Err(_) => return,
            };
            drop(timeout(pause, deleted.changed()).await);
        }
    }

    fn subscribe(&self, user: &str) -> watch::Receiver<bool> {
        let mut channels = self.channels.lock();
        // Before the map grows, forget the users who have no connection left.
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| !channel.is_closed());
        }
        channels.entry(user.into()).or_default().subscribe()
    }

    fn notify(&self, event: &Event) {
        let mut channels = self.channels.lock();
        match event {
            Event::Deleted(path) if let Some(user) = user_of(path) => {
                if let Some(channel) = channels.remove(&user) {
                    channel.send_replace(true);
                }
            }
            Event::Changed(path) if let Some(user) = user_of(path) => {
                if let Some(channel) = channels.get(&user) {
                    channel.send_modify(|_| ());
                }
            }
            // A group or a domain has changed, or changes were missed, which can concern anyone.
            _ => {
                for channel in channels.values() {
                    channel.send_modify(|_| ());
                }
            }
        }
    }
}

/// The user's name, if `path` is a record in `/users`.
fn user_of(path: &Path) -> Option<String> {
    let key = path.key()?;
    if key.collection() == "users" { Some(key.name().into()) } else { None }
}

/// Passes on the changes in a collection, for as long as the server runs.
async fn follow(host: Host, users: Arc<LoggedInUsers>, collection: &str) {
    let Ok(path) = Path::new([collection]) else { return };
    let mut changes = loop {
        match host.watch(&path).await {
            Ok(changes) => break changes,
            // No mount holds the collection.
            Err(error) if error.kind().is_refusal() => return,
            Err(_) => tokio::time::sleep(RETRY_AFTER).await,
        }
    };
    // Changes from before the watch began were missed.
    users.notify(&Event::Resync);
    loop {
        users.notify(&changes.next().await);
    }
}

/// Whether the user could log in again now, would get the same home, and has not been kicked.
async fn has_access(account: &Account) -> Result<bool> {
    if !could_log_in_again(account).await? {
        return Ok(false);
    }
    let profile = account.profile().await?;
    if let Some(limit) = profile.limits.sessions {
        account.take_place(limit)?;
    }
    let first = &account.first_profile;
    Ok(profile.home == first.home && profile.kicked == first.kicked)
}

/// Whether the rules still admit the user, and their password or key still works.
async fn could_log_in_again(account: &Account) -> Result<bool> {
    let host = account.host;
    let peer = Some(account.peer);
    let is_admitted = host.admits(account.name(), account.area.service, peer);
    Ok(match &account.credential {
        Credential::Password(proof) => host.is_still_bound(proof, peer).await?,
        Credential::Key(key) => is_admitted.await? && host.has_key(account.name(), key).await?,
        Credential::Anonymous => is_admitted.await?,
    })
}
