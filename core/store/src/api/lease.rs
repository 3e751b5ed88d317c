//! A lease that one server at a time holds, for a job that must not run twice at once.
//!
//! Its record names the holder, who rewrites it every few seconds. Another server takes it once it
//! has seen the same record for [`Lease::TERM`] on its own clock, so clocks need not agree. The holder
//! counts on it for less than that, from before its last write began.
//!
//! For example, A begins a renewal at 0 s and then freezes. B first sees that record at 0.5 s, and
//! takes the lease at 10.5 s. A wakes at 20 s, and knows from its clock that the lease ended at 8 s.
//!
//! The record lies among the marks and has their fields. So callers cannot see it, release 0.1.0 hides
//! it too, and both prune it 30 days after its last use.

use std::{
    hash::{BuildHasher, RandomState},
    slice,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pollster::block_on;
use rosterd_plugin::{Key, Node, Result};

use super::Store;
use crate::{
    actor::Actor,
    clock::{DEADLINE, Timestamp},
    counters::mark,
    mount::Mount,
    record,
};

const HOLDER: &str = "holder";
/// How long the holder counts on the lease after it began to renew it.
const HELD_FOR: Duration = Duration::from_secs(8);

/// One server's attempt to hold a lease.
pub struct Lease {
    store: Store,
    mount_index: usize,
    key: Key,
    /// This holder's name in the record.
    holder: Node,
    writes: AtomicU64,
    /// When the last write that succeeded began; 0 if there was none.
    written_at: AtomicU64,
    /// The record as it was read last, and when it was first seen like that.
    last_seen: Mutex<Option<(Option<Node>, Timestamp)>>,
}

impl Store {
    /// The lease of this name; none if its mount is a file. That is the mount of `/users`, which servers
    /// share even if each has others of its own. Without one, it is the first mount. Blocks.
    pub fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let mount_index = self.shared_mount_index();
        if self.shared.mounts[mount_index].is_file()? {
            return Ok(None);
        }
        Ok(Some(Lease {
            store: self.with_actor(Actor::NOBODY),
            mount_index,
            key: mark::key(&format!("lease-{name}"))?,
            holder: format!("{:016x}", RandomState::new().hash_one(0)).into(),
            writes: AtomicU64::new(0),
            written_at: AtomicU64::new(0),
            last_seen: Mutex::default(),
        }))
    }
}

impl Lease {
    /// How long a holder must have been silent before another server takes over.
    pub const TERM: Duration = Duration::from_secs(10);
    /// How often the holder should renew it.
    pub const RENEW_EVERY: Duration = Duration::from_secs(2);

    /// Takes the lease if it is free, and says whether it did. Call it until then. Blocks.
    pub fn try_take(&self) -> Result<bool> {
        let current = self.read()?;
        let now = Timestamp::now();
        let mut last_seen = self.last_seen.lock();
        let is_held_by_nobody_else = match &current {
            Some(record) => record.get([HOLDER]).is_none_or(|holder| *holder == self.holder),
            // A record that vanishes was lost in a restore, and its holder may not know yet.
            None => last_seen.is_none(),
        };
        let is_free = match &*last_seen {
            _ if is_held_by_nobody_else => true,
            Some((seen, since)) if *seen == current => now.since(*since) >= Self::TERM,
            _ => {
                *last_seen = Some((current.clone(), now));
                false
            }
        };
        if !is_free {
            return Ok(false);
        }
        self.write_if(Some(self.holder.clone()), move |record| record == current.as_ref())
    }

    /// Renews the lease, and says whether it is still this holder's. Blocks.
    pub fn renew(&self) -> Result<bool> {
        self.write_if(Some(self.holder.clone()), self.is_own())
    }

    /// Lets another server take the lease at once. Blocks.
    pub fn release(&self) -> Result<()> {
        self.write_if(None, self.is_own()).map(drop)
    }

    /// How much longer this server can count on the lease; zero if it cannot.
    pub fn time_left(&self) -> Duration {
        match self.written_at.load(Ordering::Acquire) {
            0 => Duration::ZERO,
            began => HELD_FOR.saturating_sub(Timestamp::now().since(Timestamp(began))),
        }
    }

    fn mount(&self) -> &Mount {
        &self.store.shared.mounts[self.mount_index]
    }

    fn read(&self) -> Result<Option<Node>> {
        let keys = slice::from_ref(&self.key);
        let deadline = Instant::now() + DEADLINE;
        let snapshot = self.mount().connection.call(deadline, |store| store.get(keys, deadline))?;
        let json = record::in_snapshot(keys, &snapshot, &self.key)?;
        json.map(|json| record::parse(&self.key, json)).transpose()
    }

    fn is_own(&self) -> impl Fn(Option<&Node>) -> bool + Send + use<> {
        let holder = self.holder.clone();
        move |record| record.and_then(|record| record.get([HOLDER])) == Some(&holder)
    }

    /// Writes a new record that names `holder`, if the old one passes `condition` under the write lock.
    fn write_if(
        &self,
        holder: Option<Node>,
        condition: impl Fn(Option<&Node>) -> bool + Send + 'static,
    ) -> Result<bool> {
        let began = Timestamp::now();
        let is_taking = holder.is_some();
        let mut fields = mark::record(self.writes.fetch_add(1, Ordering::Relaxed)).into_children();
        fields.extend(holder.map(|holder| (HOLDER.into(), holder)));
        let key = self.key.clone();
        let commit = self.store.rewrite_on(self.mount(), vec![key.clone()], move |records| {
            let passes = condition(records.get(&key)?);
            if passes {
                records.put(&key, fields.clone().into());
            }
            Ok(passes)
        });
        let is_written = block_on(commit)?;
        let written_at = if is_written && is_taking { began.0 } else { 0 };
        self.written_at.store(written_at, Ordering::Release);
        Ok(is_written)
    }
}
