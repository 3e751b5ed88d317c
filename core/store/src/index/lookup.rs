//! Finding the records that have a term, in blocking calls to a backend.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use rosterd_plugin::{
    Backend, Key, Node, Result,
    backend::{Change, Cursor},
    fields::Index,
};

use super::{checkpoint, entry};
use crate::{
    follower::Follower,
    record::{self, PAGE},
    reserved,
};

/// The records in one read.
const RECORDS_AT_ONCE: usize = 128;
/// A page ends once its records have this many bytes.
const PAGE_BYTES: usize = 4 << 20;

/// Some of the records that a query finds, in the order of their names.
#[derive(Debug, Default)]
pub struct Page {
    /// There may be none on a page that is not the last.
    pub records: Vec<(Key, Node)>,
    /// What the next page comes after; none at the end.
    pub next: Option<Key>,
}

/// What has been committed since a checkpoint.
pub struct Tail {
    /// The store's state now.
    pub cursor: Cursor,
    pub changes: Vec<Change>,
}

/// The records that were written without their entries, between a checkpoint and a later state.
#[derive(Clone)]
struct Unindexed {
    checkpoint: Cursor,
    up_to: Cursor,
    keys: Arc<BTreeSet<Key>>,
}

/// One mount's indexes, for reading.
pub struct Lookups {
    follower: Arc<Follower>,
    /// The last checkpoint whose changes could not be listed.
    unusable: Mutex<Option<Cursor>>,
    /// What the last lookup found. With it, the changes of a large commit are read once and not by every
    /// lookup until the checkpoint moves.
    last_unindexed: Mutex<Option<Unindexed>>,
}

impl Lookups {
    pub fn new(follower: Arc<Follower>) -> Self {
        Self { follower, unusable: Mutex::default(), last_unindexed: Mutex::default() }
    }

    /// The store's checkpoint, if it has one.
    pub fn checkpoint(&self, backend: &dyn Backend, deadline: Instant) -> Result<Option<Cursor>> {
        let mut snapshot = backend.get(&[checkpoint::key()?], deadline)?;
        Ok(checkpoint::read(snapshot.records.pop().flatten().as_deref()))
    }

    /// The changes after `since`; none if they cannot be listed.
    pub fn tail(
        &self,
        backend: &dyn Backend,
        since: Cursor,
        deadline: Instant,
    ) -> Result<Option<Tail>> {
        if *self.unusable.lock() == Some(since) {
            return Ok(None);
        }
        let polled = backend.changes(since, deadline)?;
        let Some(changes) = polled.changes else {
            self.follower.request_resync();
            *self.unusable.lock() = Some(since);
            return Ok(None);
        };
        Ok(Some(Tail { cursor: polled.cursor, changes }))
    }

    /// The records that may lack entries now; none if that cannot be told.
    fn unindexed(
        &self,
        backend: &dyn Backend,
        deadline: Instant,
    ) -> Result<Option<Arc<BTreeSet<Key>>>> {
        let Some(checkpoint) = self.checkpoint(backend, deadline)? else { return Ok(None) };
        let last = self.last_unindexed.lock().clone();
        let mut known = match last {
            Some(last) if last.checkpoint == checkpoint => last,
            _ => Unindexed { checkpoint, up_to: checkpoint, keys: Arc::default() },
        };
        let Some(tail) = self.tail(backend, known.up_to, deadline)? else {
            // After a restore the checkpoint may still be good, although the later state is gone.
            *self.last_unindexed.lock() = None;
            return Ok(None);
        };
        let mut more = checkpoint::unindexed(&tail.changes);
        if !more.is_empty() {
            Arc::make_mut(&mut known.keys).append(&mut more);
        }
        known.up_to = tail.cursor;
        *self.last_unindexed.lock() = Some(known.clone());
        Ok(Some(known.keys))
    }

    /// The next records that have `term`, at most `limit`; none if the entries cannot be trusted.
    pub fn page(
        &self,
        backend: &dyn Backend,
        index: Index,
        term: &str,
        after: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<Option<Page>> {
        let Some(unindexed) = self.unindexed(backend, deadline)? else { return Ok(None) };
        let (candidates, has_more) =
            candidates(backend, index, term, after, limit, &unindexed, deadline)?;

        let mut page = Page::default();
        let mut bytes = 0;
        let mut chunks = candidates.chunks(RECORDS_AT_ONCE).peekable();
        while let Some(keys) = chunks.next() {
            for (key, json) in keys.iter().zip(backend.get(keys, deadline)?.records) {
                let Some(json) = json else { continue };
                bytes += json.len();
                let record = record::parse(key, &json)?;
                if index.terms(key.name(), &record).contains(term) {
                    page.records.push((key.clone(), record));
                }
            }
            page.next =
                if has_more || chunks.peek().is_some() { keys.last().cloned() } else { None };
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(Some(page))
    }
}

/// A scan cannot be told where to stop, so most of a full page would belong to other terms. A domain or a
/// group often has a hundred records, but any other term has only a few.
fn entries_in_first_read(index: Index) -> usize {
    match index {
        Index::UsersOfDomain | Index::AliasesOfDomain | Index::MembersOfGroup => 128,
        _ => 16,
    }
}

/// The next records that may have `term`, and whether more follow them.
fn candidates(
    backend: &dyn Backend,
    index: Index,
    term: &str,
    after: &str,
    page_size: usize,
    unindexed: &BTreeSet<Key>,
    deadline: Instant,
) -> Result<(Vec<Key>, bool)> {
    let prefix = entry::prefix(index, term);
    let start = entry::name(&prefix, after);
    let mut by_entry = BTreeMap::new();
    let mut position = start.clone();
    let mut limit = entries_in_first_read(index);
    // The entries are read until those of the term end, or there are more than a page.
    while by_entry.len() <= page_size && position.starts_with(&prefix) {
        let entries = backend.scan(reserved::INDEX, &position, limit, deadline)?;
        let Some(last) = entries.last() else { break };
        position = last.key.name().to_owned();
        for found in entries.iter().filter(|found| found.key.name().starts_with(&prefix)) {
            by_entry.extend(entry::record_of(found).map(|key| (found.key.name().to_owned(), key)));
        }
        limit = (limit * 8).min(PAGE);
    }

    let could_have_term = |key: &&Key| {
        let has_term_in_name = || index.terms(key.name(), &Node::EMPTY).contains(term);
        key.collection() == index.collection() && (index.field().is_some() || has_term_in_name())
    };
    for key in unindexed.iter().filter(could_have_term) {
        let name = entry::name(&prefix, key.name());
        if name > start {
            by_entry.insert(name, key.clone());
        }
    }
    let has_more = by_entry.len() > page_size;
    Ok((by_entry.into_values().take(page_size).collect(), has_more))
}
