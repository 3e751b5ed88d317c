//! Getting a record: from the cache if that can be trusted, else in a batch from the backend.

use std::{pin::pin, time::Instant};

use futures_timer::Delay;
use futures_util::future::{Either, select};
use rosterd_plugin::{
    Error, Key, Node, Result,
    backend::{Cursor, Snapshot},
    json,
};
use tokio::sync::oneshot;

use crate::{
    cache::{Entry, Packed, Ticket},
    clock::{DEADLINE, LEASE, Tick},
    mount::{Mount, dropped, refused},
};

/// A job of the read stage.
pub(crate) struct Load {
    key: Key,
    ticket: Ticket,
    deadline: Instant,
    reply: oneshot::Sender<Result<Entry>>,
}

/// Parses a stored record. One that cannot be read is unavailable, not absent.
pub(crate) fn parse(key: &Key, json: &str) -> Result<Node> {
    let node = json::parse(json.as_bytes());
    node.map_err(|error| Error::unavailable(error).at(format_args!("the stored record {key}")))
}

/// A stored record, or its absence, as the cache keeps it.
pub(crate) fn pack(key: &Key, json: Option<&str>) -> Result<Option<Packed>> {
    json.map(|json| Ok(Packed::new(&parse(key, json)?))).transpose()
}

impl Mount {
    /// The cached entry, if it is confirmed for a request that began at `now`.
    pub fn at_hand(&self, key: &Key, now: Tick) -> Option<Entry> {
        // The lease is read first: a poll renews it only after invalidating what it found.
        let leased = self.follower.leases(now);
        let fresh = if leased { self.cache_ttl } else { LEASE.min(self.cache_ttl) };
        let uncounted = || {
            let read_at = self.census.lacks(key).filter(|_| leased)?;
            Some(Entry { record: None, cursor: Cursor::default(), mark: 0, read_at })
        };
        let current = |entry: &Entry| now.since(entry.read_at) <= fresh;
        self.cache.get(key).filter(current).or_else(|| uncounted().filter(current))
    }

    /// An entry that was confirmed at most [`LEASE`] before `now`.
    pub async fn confirmed(&self, key: &Key, now: Tick) -> Result<Entry> {
        if let Some(entry) = self.at_hand(key, now) {
            return Ok(entry);
        }
        let expired = |entry: Entry| now.since(entry.read_at) > self.cache_ttl;
        if self.follower.is_running() && !self.cache.get(key).is_none_or(expired) {
            self.follower.renewed(now).await.map_err(|error| error.at(key))?;
            if let Some(entry) = self.at_hand(key, now) {
                return Ok(entry);
            }
        }
        let leased = self.follower.leases(now);
        let recent = |began| leased || now.since(began) <= LEASE;
        let loaded = self.cache.load(key, recent, |ticket, reply| {
            let load =
                Load { key: key.clone(), ticket, deadline: Instant::now() + DEADLINE, reply };
            self.reads.submit(load, 1).map_err(refused)
        });
        let entry = loaded?.await.unwrap_or_else(|_| Err(dropped()))?;
        self.note_miss(key, entry.record.is_some(), now);
        Ok(entry)
    }

    /// The best entry there is. If the store is slow or away, that is the cached one, which shows
    /// what exists but cannot show that something does not.
    pub async fn best(&self, key: &Key, now: Tick) -> Result<Entry> {
        if let Some(entry) = self.at_hand(key, now) {
            return Ok(entry);
        }
        let cached = || self.cache.get(key).filter(|entry| entry.record.is_some());
        if self.follower.is_running() && cached().is_some() {
            if !self.follower.is_held_up(now) {
                let confirmed = pin!(self.confirmed(key, now));
                if let Either::Left((Ok(entry), _)) = select(confirmed, Delay::new(LEASE / 2)).await
                {
                    return Ok(entry);
                }
            }
            if let Some(entry) = cached() {
                return Ok(entry);
            }
        }
        self.confirmed(key, now).await
    }

    /// A confirmed entry or, for `offline_logins` into an outage, the cached one.
    pub async fn for_login(&self, key: &Key, now: Tick) -> Result<Entry> {
        let offline = || {
            let allowed =
                self.follower.outage.is_on() && self.follower.lag(now) < self.offline_logins;
            self.cache.get(key).filter(|_| allowed)
        };
        // A user who is cached as absent may have been added since, so that is never an answer here.
        let usable = |entry: &Entry| entry.record.is_some() || key.collection() != "users";
        match self.at_hand(key, now).or_else(|| offline().filter(usable)) {
            Some(entry) => Ok(entry),
            None => self
                .confirmed(key, now)
                .await
                .or_else(|error| offline().filter(usable).ok_or(error)),
        }
    }

    /// The read stage's handler: one `get` for all the loads that are waiting.
    pub fn load_batch(&self, loads: Vec<Load>) {
        let mut keys: Vec<_> = loads.iter().map(|load| load.key.clone()).collect();
        keys.sort_unstable();
        keys.dedup();
        let read_at = Tick::now();
        let read = self.read_counted(&mut keys, loads[0].deadline);
        for Load { key, ticket, reply, .. } in loads {
            let entry = read.as_ref().map_err(Error::clone).and_then(|(mark, snapshot)| {
                let record = pack(&key, record(&keys, snapshot, &key)?)?;
                Ok(Entry { record, cursor: snapshot.cursor, mark: *mark, read_at })
            });
            self.cache.land(&key, ticket, entry.as_ref().ok());
            drop(reply.send(entry));
        }
    }

    /// Reads the sorted `keys`, and tells which of this server's adds they include.
    fn read_counted(&self, keys: &mut Vec<Key>, deadline: Instant) -> Result<(u64, Snapshot)> {
        let known_mark = || self.counters.as_ref()?.known_mark(keys);
        if let Some(mark) = known_mark() {
            let snapshot = self.call(deadline, |backend| backend.get(keys, deadline))?;
            if known_mark() == Some(mark) {
                return Ok((mark, snapshot));
            }
        }
        self.read_with_mark(keys, deadline)
    }

    /// Reads the sorted `keys` together with this server's mark, whose key it adds to them.
    pub fn read_with_mark(
        &self,
        keys: &mut Vec<Key>,
        deadline: Instant,
    ) -> Result<(u64, Snapshot)> {
        let get = |keys: &[Key]| self.call(deadline, |backend| backend.get(keys, deadline));
        let Some(counters) = &self.counters else { return Ok((0, get(keys)?)) };
        if let Err(place) = keys.binary_search(&counters.mark_key) {
            keys.insert(place, counters.mark_key.clone());
        }
        let snapshot = get(keys)?;
        let stored = record(keys, &snapshot, &counters.mark_key)?;
        Ok((counters.note_mark(stored, &self.cache)?, snapshot))
    }
}

/// The JSON of `key` in a snapshot of the sorted `keys`.
fn record<'a>(keys: &[Key], snapshot: &'a Snapshot, key: &Key) -> Result<Option<&'a str>> {
    let json = keys.binary_search(key).ok().and_then(|index| snapshot.records.get(index));
    json.map(Option::as_deref).ok_or_else(|| Error::unavailable("the backend left out a record"))
}
