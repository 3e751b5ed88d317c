//! Counts failed logins in leaky buckets.
//!
//! A bucket is stored as the time at which it will be empty. Each failure moves that time on by the
//! limit's interval. For example, with a burst of 10 and an interval of 30 s, ten failures at noon
//! make it 12:05:00. The bucket is full while that time is more than nine intervals away, which is
//! until 12:00:30. One more failure then fills it until 12:01:00.

use std::time::{Duration, Instant};

use crate::recent_map::RecentMap;

/// How many buckets are remembered at the least.
const BUCKETS: usize = 110_000;

#[derive(Clone, Copy)]
pub struct Limit {
    /// How many failures may come at once.
    pub burst: u32,
    /// How long it takes for one failure to be forgotten.
    pub interval: Duration,
}

pub struct FailureCounts {
    empty_at: RecentMap<Instant>,
}

impl FailureCounts {
    pub fn new() -> Self {
        Self { empty_at: RecentMap::new(BUCKETS) }
    }

    /// Whether one more failure would be over the limit.
    pub fn is_full(&mut self, bucket: u128, limit: Limit, now: Instant) -> bool {
        match self.empty_at.get(bucket) {
            Some(empty_at) => empty_at > now + limit.interval * (limit.burst - 1),
            None => false,
        }
    }

    /// Whether every failure has been forgotten.
    pub fn is_empty(&mut self, bucket: u128, now: Instant) -> bool {
        self.empty_at.get(bucket).is_none_or(|empty_at| empty_at <= now)
    }

    pub fn clear(&mut self, bucket: u128) {
        self.empty_at.remove(bucket);
    }

    pub fn add_failure(&mut self, bucket: u128, limit: Limit, now: Instant) {
        let empty_at = self.empty_at.get(bucket).unwrap_or(now).max(now);
        self.empty_at.insert(bucket, empty_at + limit.interval);
    }

    pub fn remove_failure(&mut self, bucket: u128, limit: Limit, now: Instant) {
        match self.empty_at.get(bucket) {
            Some(empty_at) if empty_at > now + limit.interval => {
                self.empty_at.insert(bucket, empty_at - limit.interval);
            }
            _ => self.empty_at.remove(bucket),
        }
    }
}
