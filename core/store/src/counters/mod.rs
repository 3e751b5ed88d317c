//! Write-behind counters. An `add` is durable in a local journal when it returns, and reaches the
//! store with the next commit, together with a mark that makes a repeat harmless.
//!
//! This file holds the state; `add` takes adds in, and `flush` gets them into the store.

mod add;
mod deltas;
mod flush;
mod follow;
mod journal;
mod mark;
mod recover;
mod tend;

use std::{
    collections::BTreeSet,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path as FilePath, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

pub(crate) use add::Synced;
use deltas::Deltas;
pub(crate) use flush::Flush;
use journal::Journal;
use parking_lot::{Condvar, Mutex};
use rosterd_plugin::{
    Error, Key, Node, Path, Result,
    backend::{Cursor, Revision},
};

use crate::{cache::Packed, clock::Tick, link::Outage, mount::Mount, write::field};

/// The adds up to one sequence number that an update has taken on.
struct Sealed {
    through: u64,
    deltas: Deltas,
    /// Whether a commit was tried with exactly these, so that the mark may be `through`.
    tried: bool,
}

#[derive(Default)]
struct Ledger {
    /// The sequence number of the last add.
    last: u64,
    /// The last add that the store is known to include.
    settled: u64,
    /// What the journal last said about `settled`.
    noted: u64,
    /// Oldest first. A commit whose outcome is unknown leaves one here.
    sealed: Vec<Sealed>,
    /// The adds after the sealed ones.
    open: Deltas,
    /// When the oldest unflushed add was made.
    waiting_since: Option<Tick>,
    /// Frames that are not in a file yet.
    unwritten: Vec<u8>,
    /// The state of the store up to which deletions have been applied.
    caught_up: Cursor,
    /// How many polls have moved `caught_up`.
    polls: u64,
    /// The deletions that dropped adds which the journal still has.
    dropped: Vec<(Key, Revision)>,
    flush_queued: bool,
    /// Whether the store refused the last write, so that an add must not be acknowledged before it.
    read_only: bool,
    /// When the journal last failed.
    journal_failed: Option<Tick>,
}

impl Ledger {
    /// Each set of deltas with the sequence number that a record must include to have them.
    fn generations(&self) -> impl Iterator<Item = (u64, &Deltas)> + Clone {
        self.sealed
            .iter()
            .map(|sealed| (sealed.through, &sealed.deltas))
            .chain([(self.last, &self.open)])
    }

    fn bytes(&self) -> usize {
        self.generations().map(|(_, deltas)| deltas.bytes()).sum()
    }

    fn records(&self) -> usize {
        self.generations().map(|(_, deltas)| deltas.keys().len()).sum()
    }
}

pub(crate) struct Counters {
    /// Where this process's mark is stored. Each start draws a new writer id.
    pub mark_key: Key,
    folder: PathBuf,
    /// The collections that other mounts hold.
    elsewhere: Vec<String>,
    flush_every: Duration,
    /// Locked before `ledger`.
    journal: Mutex<Journal>,
    journal_outage: Outage,
    ledger: Mutex<Ledger>,
    polled: Condvar,
    /// Whether anything is unflushed; lets reads pass the lock by.
    active: AtomicBool,
}

/// A mount's journals follow its mount point, not its URL, so that they replay into a store that was
/// copied elsewhere.
fn folder(journals: &FilePath, collection: Option<&str>) -> PathBuf {
    journals.join(
        collection
            .map_or("root".into(), |name| format!("{:08x}", crc32fast::hash(name.as_bytes()))),
    )
}

/// Logs the journals that belong to none of the mounts.
pub(crate) fn report_strays<'a>(
    journals: &FilePath,
    mounts: impl Iterator<Item = Option<&'a str>>,
) {
    let known: Vec<_> = mounts.map(|collection| folder(journals, collection)).collect();
    for stray in journals.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !known.contains(&stray) && journal::files(&stray).is_ok_and(|files| !files.is_empty()) {
            log::error!(
                "{} has adds for a mount that is gone: start once with the old mounts",
                stray.display()
            );
        }
    }
}

impl Counters {
    /// The counters of the mount that holds `collection`, among the mounts of `all`.
    pub fn open(
        journals: &FilePath,
        collection: Option<&str>,
        all: &[String],
        flush_every: Duration,
    ) -> Result<Self> {
        let folder = folder(journals, collection);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let synced = made.and_then(|()| {
            folder.ancestors().take(3).try_for_each(|at| std::fs::File::open(at)?.sync_all())
        });
        synced.map_err(|error| Error::from(error).at(folder.display()))?;
        let writer = format!("w{:016x}", getrandom::u64().map_err(Error::unavailable)?);
        Ok(Self {
            mark_key: mark::key(&writer)?,
            journal: Mutex::new(Journal::new(folder.clone(), writer)),
            journal_outage: Outage::new("counter journal"),
            folder,
            elsewhere: all.iter().filter(|_| collection.is_none()).cloned().collect(),
            flush_every,
            ledger: Mutex::default(),
            polled: Condvar::new(),
            active: AtomicBool::new(false),
        })
    }

    fn writer(&self) -> &str {
        self.mark_key.name()
    }

    pub fn unflushed(&self) -> u64 {
        let ledger = self.ledger.lock();
        ledger.last.saturating_sub(ledger.settled)
    }

    pub fn settled(&self) -> u64 {
        self.ledger.lock().settled
    }

    /// The mark for a read of `keys`, if the store need not be asked for it: none of them has
    /// unflushed adds, and no flush is under way. It holds if it is the same after the read.
    pub fn known_mark(&self, keys: &[Key]) -> Option<u64> {
        let ledger = self.ledger.lock();
        let has_adds = |key| ledger.open.bytes_in(key) > 0;
        (ledger.sealed.is_empty() && !keys.iter().any(has_adds)).then_some(ledger.settled)
    }

    /// At least the first `limit` records after `after` that have unflushed adds.
    pub fn records_with_adds(&self, collection: &str, after: &str, limit: usize) -> BTreeSet<Key> {
        let ledger = self.ledger.lock();
        let keys = ledger
            .generations()
            .flat_map(|(_, deltas)| deltas.keys_after(collection, after).take(limit));
        keys.cloned().collect()
    }
}

/// The unflushed adds at or below one path, each with the mark that would include it.
#[derive(Default)]
pub(crate) struct Unflushed(Vec<(u64, Path, i128)>);

impl Mount {
    pub(crate) fn unflushed(&self, key: &Key, path: &Path) -> Unflushed {
        let Some(counters) = self.counters.as_ref().filter(|c| c.active.load(Ordering::Acquire))
        else {
            return Unflushed::default();
        };
        let ledger = counters.ledger.lock();
        let adds = ledger.generations().flat_map(|(through, deltas)| {
            deltas.below(key, path).map(move |(counter, delta)| (through, counter.clone(), delta))
        });
        Unflushed(adds.collect())
    }
}

impl Unflushed {
    /// Only the adds in these top-level fields of the record.
    pub fn in_fields(mut self, fields: &[&str]) -> Self {
        self.0.retain(|(_, counter, _)| {
            counter.fields().next().is_some_and(|field| fields.contains(&&*field))
        });
        self
    }

    /// What is stored at `path`, in a record that was read with `mark`, plus the adds that it lacks.
    pub fn on_top_of(&self, stored: Option<Packed>, path: &Path, mark: u64) -> Option<Packed> {
        let mut lacking = self.0.iter().filter(|add| add.0 > mark).peekable();
        if lacking.peek().is_none() {
            return stored;
        }
        let mut node = stored.as_ref().map_or(Node::EMPTY, Packed::unpack);
        // An add that no longer fits is left out here, and logged by the flush.
        lacking.for_each(|(_, counter, delta)| {
            drop(field::add(&mut node, counter, path.depth(), *delta))
        });
        Some(Packed::new(&node))
    }
}
