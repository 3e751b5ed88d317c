//! Who the caller is, and what the store lets anyone do.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rosterd_plugin::{
    ErrorKind, Path, Result,
    admin::logins::{Me, WhoAmI},
};
use rosterd_store::Store;

use super::Answered;
use crate::{Answer, USERS, call::Call};

const CHECK_EVERY: Duration = Duration::from_secs(2);

/// Whether the users are in a file that cannot be written, and when that was last found out.
#[derive(Default)]
pub struct ReadOnlyCheck(Mutex<Option<(Instant, bool)>>);

impl ReadOnlyCheck {
    /// A database that refuses writes is unavailable instead, since it may be failing over.
    async fn is_read_only(&self, store: &Store) -> Result<bool> {
        if !store.rewrites_store(USERS)? {
            return Ok(false);
        }
        let last = *self.0.lock();
        if let Some((_, is_read_only)) = last.filter(|(time, _)| time.elapsed() < CHECK_EVERY) {
            return Ok(is_read_only);
        }
        let tried = store.check_can_write(&Path::new([USERS])?).await;
        let is_read_only = tried.is_err_and(|error| error.kind() == ErrorKind::Denied);
        *self.0.lock() = Some((Instant::now(), is_read_only));
        Ok(is_read_only)
    }
}

impl Answered for WhoAmI {
    async fn answer(self, call: Call<'_>) -> Answer<Me> {
        let store = &call.admin.store;
        Ok(Me {
            user: call.user.as_ref().map(|user| user.name().into()),
            role: call.role(),
            domains: call.reach.iter().flat_map(|reach| reach.domains.clone()).collect(),
            is_read_only: call.is_read_only()
                || call.admin.read_only_check.is_read_only(store).await?,
            has_history: store.keeps_history(USERS)?,
        })
    }
}
