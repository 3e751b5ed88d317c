//! The FTP and SFTP sessions on every server.

use std::time::{Duration, Instant};

use futures_timer::Delay;
use jiff::Timestamp;
use rosterd_plugin::{
    Error, Key, Outcome, Path, Result, Write,
    fields::KICKED,
    online::{self, COLLECTION, Session},
};
use rosterd_store::Store;

use crate::Config;

/// How long `kick` waits for the sessions to go. The record of a dead server expires within that.
const KICK_TIMEOUT: Duration = Duration::from_secs(20);

/// The sessions, by their user and then by their age.
pub async fn sessions(store: &Store, config: &Config) -> Result<Vec<Session>> {
    let is_in_store =
        store.check_writable(COLLECTION).is_ok() && !store.rewrites_store(COLLECTION)?;
    let mut sessions = Vec::new();
    if is_in_store {
        let lists = store.get(&Path::new([COLLECTION])?).await?.found().unwrap_or_default();
        sessions = online::live_sessions(&lists);
    } else if config.is_from_file() {
        for root in config.file_roots()? {
            sessions.extend(online::live_sessions(&online::read_folder(&root)?));
        }
    } else {
        return Err(Error::invalid(
            "with a file store, sessions are listed below the FTP root: name the server's \
             configuration with --config",
        ));
    }
    sessions.sort_by(|one, other| (&one.user, one.since).cmp(&(&other.user, other.since)));
    Ok(sessions)
}

/// Returns when the sessions that the user had are gone. They can log in again at once. The result is
/// false if there is no such user.
pub async fn kick(store: &Store, config: &Config, user: &Key) -> Result<bool> {
    let name = user.name();
    let listed = sessions(store, config).await;
    let now = Timestamp::now().to_string();
    let write = Write::new().if_present(user.path()).set(user.path().child(KICKED)?, now);
    if let Outcome::Declined(_) = store.write(write).await? {
        return Ok(false);
    }
    let mut kicked = match listed {
        Ok(sessions) => sessions,
        Err(error) => {
            log::warn!("{name} is kicked, but the end of the sessions cannot be awaited: {error}");
            return Ok(true);
        }
    };
    kicked.retain(|session| session.user == name);
    let was_kicked = |session: &Session| {
        kicked
            .iter()
            .any(|old| Session { activity: old.activity.clone(), ..session.clone() } == *old)
    };
    let began = Instant::now();
    while sessions(store, config).await?.iter().any(was_kicked) {
        if began.elapsed() > KICK_TIMEOUT {
            return Err(Error::unavailable(format!("a server still has a session of {name}")));
        }
        Delay::new(Duration::from_millis(50)).await;
    }
    Ok(true)
}
