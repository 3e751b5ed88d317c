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

/// The entries in the first read. A scan cannot be told where to stop, so most of a full page would
/// belong to other terms.
const FIRST_ENTRIES: usize = 128;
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

/// One mount's indexes, for reading.
pub struct Lookups {
    follower: Arc<Follower>,
    /// The last checkpoint whose changes could not be listed.
    unusable: Mutex<Option<Cursor>>,
}

impl Lookups {
    pub fn new(follower: Arc<Follower>) -> Self {
        Self { follower, unusable: Mutex::default() }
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
        let Some(checkpoint) = self.checkpoint(backend, deadline)? else { return Ok(None) };
        let Some(tail) = self.tail(backend, checkpoint, deadline)? else { return Ok(None) };
        let unindexed = checkpoint::unindexed(&tail.changes);
        let (candidates, has_more) =
            candidates(backend, index, term, after, limit, unindexed, deadline)?;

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

/// The next records that may have `term`, and whether more follow them.
fn candidates(
    backend: &dyn Backend,
    index: Index,
    term: &str,
    after: &str,
    page_size: usize,
    unindexed: BTreeSet<Key>,
    deadline: Instant,
) -> Result<(Vec<Key>, bool)> {
    let prefix = entry::prefix(index, term);
    let start = entry::name(&prefix, after);
    let mut by_entry = BTreeMap::new();
    let mut position = start.clone();
    let mut limit = FIRST_ENTRIES;
    // The entries are read until those of the term end, or there are more than a page.
    while by_entry.len() <= page_size && position.starts_with(&prefix) {
        let entries = backend.scan(reserved::INDEX, &position, limit, deadline)?;
        let Some(last) = entries.last() else { break };
        position = last.key.name().to_owned();
        for found in entries.iter().filter(|found| found.key.name().starts_with(&prefix)) {
            by_entry.extend(entry::record_of(found).map(|key| (found.key.name().to_owned(), key)));
        }
        limit = PAGE;
    }

    let could_have_term = |key: &Key| {
        let has_term_in_name = || index.terms(key.name(), &Node::EMPTY).contains(term);
        key.collection() == index.collection() && (index.field().is_some() || has_term_in_name())
    };
    for key in unindexed.into_iter().filter(could_have_term) {
        let name = entry::name(&prefix, key.name());
        if name > start {
            by_entry.insert(name, key);
        }
    }
    let has_more = by_entry.len() > page_size;
    Ok((by_entry.into_values().take(page_size).collect(), has_more))
}
