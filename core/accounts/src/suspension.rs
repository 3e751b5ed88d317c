//! Deleting the web sessions of those who have just been disabled. They are refused anyway, but would
//! hold again once the suspension is lifted.

use rosterd_plugin::{Key, Path, Step, Write, is_set};

use crate::{Accounts, DOMAINS, USERS, domains::DISABLED};

/// Beyond this many users, one search of all sessions is less work than a search for each user.
const MAX_USERS: usize = 100;

/// Whom some writes disable.
#[derive(Default)]
pub struct Suspension {
    users: Vec<Key>,
    /// This is set for a group or a domain, which can have far more users than there are sessions.
    searches_all_sessions: bool,
}

impl Suspension {
    /// That of a group or a domain, or of a change that may have disabled anybody, such as an import.
    pub const OF_ANYBODY: Self = Self { users: Vec::new(), searches_all_sessions: true };

    /// What these writes disable, if they are committed.
    pub fn by<'a>(writes: impl IntoIterator<Item = &'a Write>) -> Self {
        let mut suspension = Self::default();
        for (path, step) in writes.into_iter().flat_map(|write| &write.steps) {
            if disables(path, step)
                && let Some(key) = path.key()
            {
                match key.collection() {
                    USERS => suspension.users.push(key),
                    "groups" | DOMAINS => suspension.searches_all_sessions = true,
                    _ => {}
                }
            }
        }
        suspension
    }

    /// Whether nobody is disabled.
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && !self.searches_all_sessions
    }
}

fn disables(path: &Path, step: &Step) -> bool {
    let is_flag = || path.fields().eq([DISABLED]);
    match step {
        Step::Replace(record) if path.depth() == 2 => is_set(record.get([DISABLED])),
        Step::Replace(flag) if is_flag() => is_set(Some(flag)),
        Step::Set(flag) if is_flag() => is_set(Some(&flag.as_slice().into())),
        _ => false,
    }
}

impl Accounts {
    /// Deletes the sessions that a suspension refuses, now that the store has it.
    pub async fn end_sessions_after(&self, suspension: Suspension) {
        let delete = async {
            if suspension.searches_all_sessions || suspension.users.len() > MAX_USERS {
                return self.delete_refused_sessions(None).await;
            }
            // One user who cannot be read must not spare the sessions of the others.
            let mut result = Ok(());
            for user in suspension.users {
                let deleted = match self.store.stored_key(user).await {
                    Ok(user) => self.delete_refused_sessions(Some(&user)).await,
                    Err(error) => Err(error),
                };
                result = result.and(deleted);
            }
            result
        };
        if let Err(error) = delete.await {
            log::warn!(
                "the change holds, but not all web sessions of disabled users could be deleted: {error}"
            );
        }
    }
}
