//! Getting a record: from the cache if that can be trusted, and otherwise from the backend.

mod background;
mod loader;
mod miss_counts;

use std::{pin::pin, sync::Arc, time::Duration};

use background::BackgroundScans;
use futures_timer::Delay;
use futures_util::future::{Either, select};
use loader::Loader;
use rosterd_plugin::{Key, Path, Result, backend::Cursor};
use rosterd_stage::Load;

use crate::{
    api::read::Freshness,
    cache::{Cache, Entry, Packed},
    clock::{LEASE, Timestamp},
    connection::{Connection, dropped},
    counters::{Counters, Unflushed},
    follower::Follower,
};

/// What the cache can say about a path without waiting.
pub enum Cached {
    Found(Packed),
    Absent,
    /// It takes a read of the store to tell.
    Unknown,
}

pub struct Reader {
    cache: Arc<Cache>,
    counters: Option<Arc<Counters>>,
    follower: Arc<Follower>,
    loader: Arc<Loader>,
    background_scans: Arc<BackgroundScans>,
    cache_ttl: Duration,
    offline_logins: Duration,
}

impl Reader {
    pub fn new(
        connection: Arc<Connection>,
        cache: Arc<Cache>,
        counters: Option<Arc<Counters>>,
        follower: Arc<Follower>,
        cache_ttl: Duration,
        offline_logins: Duration,
    ) -> Self {
        let loader = Arc::new(Loader::new(connection.clone(), cache.clone(), counters.clone()));
        let background_scans = Arc::new(BackgroundScans::new(
            connection,
            cache.clone(),
            follower.clone(),
            loader.clone(),
            cache_ttl,
        ));
        Self { cache, counters, follower, loader, background_scans, cache_ttl, offline_logins }
    }

    /// The cached entry, if it is confirmed for a request that began at `now`.
    pub fn cached_if_fresh(&self, key: &Key, now: Timestamp) -> Option<Entry> {
        // The lease is read first: a poll renews it only after invalidating what it found.
        let has_lease = self.follower.has_lease(now);
        let max_age = if has_lease { self.cache_ttl } else { LEASE.min(self.cache_ttl) };
        if let Some(entry) = self.cache.get(key)
            && now.since(entry.read_at) <= max_age
        {
            return Some(entry);
        }
        if !has_lease {
            return None;
        }
        self.absent_by_name_filter(key).filter(|entry| now.since(entry.read_at) <= max_age)
    }

    fn absent_by_name_filter(&self, key: &Key) -> Option<Entry> {
        let read_at = self.cache.name_filters().absent_since(key)?;
        Some(Entry { record: None, cursor: Cursor::default(), last_add: 0, read_at })
    }

    /// What a server last knew of a record, however long ago. A command knows nothing.
    pub fn last_known(&self, key: &Key) -> Option<Entry> {
        if !self.follower.is_running() {
            return None;
        }
        self.cache.get(key).or_else(|| self.absent_by_name_filter(key))
    }

    /// An entry that was confirmed at most [`LEASE`] before `now`.
    async fn confirmed(&self, key: &Key, now: Timestamp) -> Result<Entry> {
        if let Some(entry) = self.cached_if_fresh(key, now) {
            return Ok(entry);
        }
        let only_lacks_lease =
            self.cache.get(key).is_some_and(|entry| now.since(entry.read_at) <= self.cache_ttl);
        if only_lacks_lease && self.follower.is_running() {
            self.follower.wait_for_lease(now).await.map_err(|error| error.at(key))?;
            if let Some(entry) = self.cached_if_fresh(key, now) {
                return Ok(entry);
            }
        }
        // Under a lease, any change since a load began has revoked it, so every load is recent.
        let has_lease = self.follower.has_lease(now);
        let is_recent = |began| has_lease || now.since(began) <= LEASE;
        let start = |token, reply| self.loader.submit(key, token, reply);
        let load = self.cache.join_or_start_load(key, is_recent, start)?;
        let entry = load.await.unwrap_or_else(|_| Err(dropped()))?;
        if self.follower.has_lease(now) {
            self.background_scans.note_miss(key, entry.record.is_some(), now);
        }
        Ok(entry)
    }

    /// The entry, as fresh as is asked.
    pub async fn entry(&self, key: &Key, now: Timestamp, freshness: Freshness) -> Result<Entry> {
        match freshness {
            Freshness::Best => self.fresh_or_cached(key, now).await,
            Freshness::ForDefaults => self.fresh_or_last_known(key, now).await,
            Freshness::ForLogin => self.for_login(key, now).await,
        }
    }

    /// A fresh entry. If the store is slow or away, it gives the cached one, which shows
    /// what exists but cannot show that something does not.
    pub async fn fresh_or_cached(&self, key: &Key, now: Timestamp) -> Result<Entry> {
        self.fresh_or(key, now, || self.last_known(key).filter(|entry| entry.record.is_some()))
            .await
    }

    /// The same, but a record that was last known to be absent counts as absent.
    pub async fn fresh_or_last_known(&self, key: &Key, now: Timestamp) -> Result<Entry> {
        self.fresh_or(key, now, || self.last_known(key)).await
    }

    async fn fresh_or(
        &self,
        key: &Key,
        now: Timestamp,
        fallback: impl Fn() -> Option<Entry>,
    ) -> Result<Entry> {
        if let Some(entry) = self.cached_if_fresh(key, now) {
            return Ok(entry);
        }
        if fallback().is_none() {
            return self.confirmed(key, now).await;
        }
        if !self.follower.is_delayed(now) {
            // The store is answering, so a confirmed entry is worth a short wait.
            let confirmed = pin!(self.confirmed(key, now));
            if let Either::Left((Ok(entry), _)) = select(confirmed, Delay::new(LEASE / 2)).await {
                return Ok(entry);
            }
        }
        match fallback() {
            Some(entry) => Ok(entry),
            None => self.confirmed(key, now).await,
        }
    }

    /// A confirmed entry or, for `offline_logins` into an outage, the cached one.
    pub async fn for_login(&self, key: &Key, now: Timestamp) -> Result<Entry> {
        if let Some(entry) = self.cached_if_fresh(key, now) {
            return Ok(entry);
        }
        if let Some(entry) = self.for_offline_login(key, now) {
            return Ok(entry);
        }
        match self.confirmed(key, now).await {
            Ok(entry) => Ok(entry),
            // The outage may have begun during the wait.
            Err(error) => self.for_offline_login(key, now).ok_or(error),
        }
    }

    /// Whether the store is away, and logins go on from the cache.
    pub fn allows_offline_logins(&self, now: Timestamp) -> bool {
        self.follower.is_failing() && self.follower.lag(now) < self.offline_logins
    }

    fn for_offline_login(&self, key: &Key, now: Timestamp) -> Option<Entry> {
        if !self.allows_offline_logins(now) {
            return None;
        }
        let entry = self.last_known(key)?;
        if entry.record.is_none() && key.collection() == "users" {
            // The user may have been added since.
            return None;
        }
        Some(entry)
    }

    /// Waits until the ledger has the adds of earlier runs, which it gets when the store is opened.
    pub async fn wait_for_recovery(&self) -> Result<()> {
        match &self.counters {
            Some(counters) if !counters.is_recovered() => {
                self.follower.catch_up(Timestamp::now()).await
            }
            _ => Ok(()),
        }
    }

    /// This server's unflushed adds at or below `path`. Take them before the entry: an add leaves
    /// the ledger only after the cache has it, so in that order it is in one of the two.
    pub fn unflushed(&self, key: &Key, path: &Path) -> Unflushed {
        match &self.counters {
            Some(counters) => counters.unflushed_at(key, path),
            None => Unflushed::default(),
        }
    }

    /// The node at `path` with its unflushed adds, if the answer needs no wait.
    pub fn node_if_fresh(&self, key: &Key, path: &Path, now: Timestamp) -> Cached {
        let unflushed = self.unflushed(key, path);
        let Some(entry) = self.cached_if_fresh(key, now) else { return Cached::Unknown };
        match unflushed.node_in(entry, path) {
            Some(node) => Cached::Found(node),
            None => Cached::Absent,
        }
    }

    /// The node at `path` with its unflushed adds; none if it is known to be absent.
    pub async fn node(&self, key: &Key, path: &Path) -> Result<Option<Packed>> {
        self.wait_for_recovery().await?;
        let now = Timestamp::now();
        let unflushed = self.unflushed(key, path);
        let entry = self.fresh_or_cached(key, now).await?;
        let was_just_read = entry.read_at >= now;
        let node = unflushed.node_in(entry, path);
        if node.is_some() || was_just_read {
            return Ok(node);
        }
        // "Absent" may only rest on a confirmed entry.
        Ok(unflushed.node_in(self.confirmed(key, now).await?, path))
    }

    /// Tells the processor that a record is about to be read.
    pub fn prefetch(&self, key: &Key) {
        self.cache.prefetch(key);
    }

    pub fn start_thread(&self) -> std::io::Result<()> {
        self.loader.start_thread()
    }

    pub fn load(&self) -> Load {
        self.loader.load()
    }

    pub fn close(&self) {
        self.loader.close();
    }
}
