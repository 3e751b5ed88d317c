//! What each mount is doing, for operators.

use rosterd_stage::Load;
use serde::Serialize;

use crate::{Store, clock::Tick};

/// One mount.
#[derive(Serialize)]
pub struct MountStatus {
    /// Where it is mounted.
    pub mount: String,
    /// Its URL, without the password.
    pub store: String,
    /// Whether its polls succeed.
    pub available: bool,
    /// How long ago the last poll that succeeded began; none if there was none.
    pub lag_seconds: Option<f64>,
    /// The records in the cache, absent ones included.
    pub cache_records: u64,
    /// The memory that they take.
    pub cache_bytes: u64,
    /// The adds that are in the journal alone.
    pub unflushed_adds: u64,
    /// Its stages.
    #[serde(skip)]
    pub stages: [Load; 4],
}

impl Store {
    /// What each mount is doing now.
    pub fn status(&self) -> Vec<MountStatus> {
        let now = Tick::now();
        let status = self.mounts.all.iter().map(|mount| {
            let lag = Some(mount.follower.lag(now)).filter(|lag| *lag < now.since(Tick::default()));
            let (cache_records, cache_bytes) = mount.cache.size();
            MountStatus {
                mount: format!("/{}", mount.collection.as_deref().unwrap_or_default()),
                store: mount.link.name().into(),
                available: lag.is_some() && !mount.follower.outage.is_on(),
                lag_seconds: lag.map(|lag| lag.as_secs_f64()),
                cache_records,
                cache_bytes,
                unflushed_adds: mount.counters.as_ref().map_or(0, |counters| counters.unflushed()),
                stages: [
                    mount.reads.load(),
                    mount.writes.load(),
                    mount.syncs.load(),
                    mount.scans.load(),
                ],
            }
        });
        status.collect()
    }
}
