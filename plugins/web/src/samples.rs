//! The last hour of this server's figures, for the charts. They are kept in memory only.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rosterd_plugin::{Result, admin::server::Status};
use serde_json::Value;

use crate::Site;

pub const INTERVAL: Duration = Duration::from_secs(5);
const KEPT: usize = 720;

/// The figures at one time. All but `connections` are totals since the start.
#[derive(Clone, Copy)]
pub struct Sample {
    pub accepted_logins: u64,
    pub failed_logins: u64,
    pub store_reads: u64,
    pub store_writes: u64,
    pub connections: u64,
}

#[derive(Default)]
pub struct Samples(Mutex<VecDeque<Sample>>);

impl Samples {
    /// The oldest comes first.
    pub fn all(&self) -> Vec<Sample> {
        self.0.lock().iter().copied().collect()
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock();
        if samples.len() == KEPT {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

/// The rows of one table in the status.
pub fn rows<'a>(status: &'a Value, table: &str) -> &'a [Value] {
    status[table].as_array().map_or(&[], Vec::as_slice)
}

impl Sample {
    pub fn of(status: &Value) -> Self {
        let logins = |outcome| total(status, "logins", ("outcome", outcome), "count");
        let done_by = |stage| total(status, "stages", ("stage", stage), "done");
        let connections =
            rows(status, "listeners").iter().filter_map(|row| row["connections"].as_u64());
        Self {
            accepted_logins: logins("accepted") + logins("remembered"),
            failed_logins: logins("refused") + logins("deferred"),
            store_reads: done_by("read"),
            store_writes: done_by("write"),
            connections: connections.sum(),
        }
    }
}

/// The sum of a column over the rows that have `value` under `key`.
fn total(status: &Value, table: &str, (key, value): (&str, &str), column: &str) -> u64 {
    let wanted = rows(status, table).iter().filter(|row| row[key] == value);
    wanted.filter_map(|row| row[column].as_u64()).sum()
}

/// Takes a sample in each interval, until the plugin stops.
pub async fn collect(site: Arc<Site>) -> Result<()> {
    loop {
        if let Ok(status) = site.as_listener().call(&Status {}).await {
            site.samples.add(Sample::of(&status));
        }
        if !site.host.sleep(INTERVAL).await {
            return Ok(());
        }
    }
}
