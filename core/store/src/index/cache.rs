//! The answers of recent lookups, for a feature that looks something up at every request.
//!
//! A poll names the entries that have changed, and each of those names holds the checksum of its term.
//! So a poll removes just the answers that it makes wrong, before it renews the lease. A change that
//! came without entries, as every change to a file does, removes all that is known about its collection.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use rosterd_plugin::{backend::Change, fields::Index};

use super::{checkpoint, entry, entry_copy::EntryCopy};
use crate::reserved;

/// The indexes that are asked about every user in turn, and that have nothing for most of them.
const COPIED: [Index; 2] = [Index::AliasesToAddress, Index::UsersWithEmail];
/// The room for the answers of one index. Once it is full they are all dropped.
const MAX_BYTES: usize = 4 << 20;
/// What an answer, or a name in it, is taken to cost beside its text.
const OVERHEAD: usize = 48;
/// Once more terms than this have changed, a copy is made anew.
const MAX_CHANGED: usize = 20_000;

#[derive(Default)]
pub struct LookupCache {
    tables: [RwLock<Table>; Index::ALL.len()],
    changes_seen: AtomicU64,
}

#[derive(Default)]
struct Table {
    /// By the checksum of the term.
    answers: HashMap<u32, Answer>,
    answer_bytes: usize,
    /// Raised by each change, so that an answer which was read before it is not kept.
    version: u64,
    copy: Option<EntryCopy>,
    /// The checksums for which the copy, or the one that is being made, is out of date.
    changed: HashSet<u32>,
    /// Raised whenever the copy is dropped, and whenever a new one is begun.
    copy_number: u64,
    /// No copy is begun before this.
    next_copy: Option<Instant>,
}

struct Answer {
    term: String,
    names: Vec<String>,
}

impl Table {
    fn drop_copy(&mut self) {
        self.copy = None;
        self.changed.clear();
        self.copy_number += 1;
    }

    fn drop_answers(&mut self) {
        self.answers.clear();
        self.answer_bytes = 0;
    }

    fn forget_everything(&mut self) {
        self.version += 1;
        self.drop_answers();
        if self.copy.is_some() {
            self.next_copy = None;
        }
        self.drop_copy();
    }

    fn forget_term(&mut self, checksum: u32) {
        self.version += 1;
        self.answers.remove(&checksum);
        if self.next_copy.is_some() {
            self.changed.insert(checksum);
        }
        if self.changed.len() > MAX_CHANGED {
            self.forget_everything();
        }
    }

    fn wants_copy(&self) -> bool {
        self.copy.is_none() && self.next_copy.is_none_or(|next| Instant::now() >= next)
    }
}

impl LookupCache {
    fn table(&self, index: Index) -> &RwLock<Table> {
        &self.tables[index as usize]
    }

    /// Notes what a poll has found; none is a resync.
    pub fn note_changes(&self, changes: Option<&[Change]>) {
        match changes {
            Some(changes) => self.forget_changed(changes),
            None => self.tables.iter().for_each(|table| table.write().forget_everything()),
        }
        self.changes_seen.fetch_add(1, Ordering::Release);
    }

    fn forget_changed(&self, changes: &[Change]) {
        for change in changes.iter().filter(|change| change.key.collection() == reserved::INDEX) {
            if let Some((index, checksum)) = entry::parse_prefix(change.key.name()) {
                self.table(index).write().forget_term(checksum);
            }
        }
        let unindexed = checkpoint::unindexed(changes);
        for index in Index::ALL {
            if unindexed.iter().any(|key| key.collection() == index.collection()) {
                self.table(index).write().forget_everything();
            }
        }
    }

    /// How many polls have found a change.
    pub fn changes_seen(&self) -> u64 {
        self.changes_seen.load(Ordering::Acquire)
    }

    /// The first `limit` names after `after` for a term, if they are known.
    pub fn get(&self, index: Index, term: &str, after: &str, limit: usize) -> Option<Vec<String>> {
        let checksum = entry::checksum(term);
        let table = self.table(index).read();
        if let Some(copy) = &table.copy
            && !table.changed.contains(&checksum)
        {
            return Some(copy.names(checksum, after).take(limit).map(String::from).collect());
        }
        let answer = table.answers.get(&checksum).filter(|answer| answer.term == term)?;
        let first = answer.names.partition_point(|name| name.as_str() <= after);
        Some(answer.names[first..].iter().take(limit).cloned().collect())
    }

    /// What to pass to [`LookupCache::keep`] with an answer that is read after this call.
    pub fn version(&self, index: Index) -> u64 {
        self.table(index).read().version
    }

    /// Keeps all the names of a term, unless the index has changed since `version`.
    pub fn keep(&self, index: Index, version: u64, term: &str, names: &[String]) {
        let bytes = names.iter().map(|name| name.len() + OVERHEAD).sum::<usize>();
        let bytes = bytes + term.len() + 2 * OVERHEAD;
        let mut table = self.table(index).write();
        if table.version != version {
            return;
        }
        if table.answer_bytes + bytes > MAX_BYTES {
            table.drop_answers();
        }
        table.answer_bytes += bytes;
        let answer = Answer { term: term.into(), names: names.into() };
        table.answers.insert(entry::checksum(term), answer);
    }

    /// Asks the caller to make a copy of the index, if one is wanted. Nobody else is asked for `time`.
    /// The result is what to pass to [`LookupCache::keep_copy`].
    pub fn begin_copy(&self, index: Index, time: Duration) -> Option<u64> {
        if !COPIED.contains(&index) || !self.table(index).read().wants_copy() {
            return None;
        }
        let mut table = self.table(index).write();
        if !table.wants_copy() {
            return None;
        }
        table.drop_copy();
        table.next_copy = Some(Instant::now() + time);
        Some(table.copy_number)
    }

    /// Keeps a copy, unless it has become useless while it was made.
    pub fn keep_copy(&self, index: Index, number: u64, copy: EntryCopy) {
        let mut table = self.table(index).write();
        if table.copy_number == number {
            table.copy = Some(copy);
        }
    }

    /// Asks for no copy of the index for `time`.
    pub fn put_off_copy(&self, index: Index, time: Duration) {
        self.table(index).write().next_copy = Some(Instant::now() + time);
    }
}
