//! Filling the cache from a scan, which costs a tenth of what looking each record up does.

use std::time::Instant;

use foldhash::HashSet;
use rosterd_plugin::{
    Error, Result,
    backend::{Cursor, Record},
};

use crate::{
    cache::Entry,
    clock::{DEADLINE, Tick},
    load::pack,
    mount::Mount,
};

impl Mount {
    /// Caches a collection's records while there is room, and gives the number that it scanned.
    pub(crate) fn warm(&self, collection: &str) -> Result<usize> {
        let resyncs = self.cache.resyncs();
        let (_, mut since) = self.head()?;
        self.each_page(collection, |page| {
            since = self.warm_page(page, since, resyncs)?;
            Ok(self.cache.has_room())
        })
    }

    /// This server's mark in the store, and the store's state.
    fn head(&self) -> Result<(u64, Cursor)> {
        let (mark, snapshot) = self.read_with_mark(&mut Vec::new(), Instant::now() + DEADLINE)?;
        Ok((mark, snapshot.cursor))
    }

    /// A scan does not say what state it read. But this page was read after `since`, so those of its
    /// records that have not changed since then are as of the state now, which this gives.
    fn warm_page(&self, page: Vec<Record>, since: Cursor, resyncs: u64) -> Result<Cursor> {
        let read_at = Tick::now();
        let lacking = page.iter().filter(|record| self.at_hand(&record.key, read_at).is_none());
        let reserved: Vec<_> =
            lacking.filter_map(|record| Some((record, self.cache.reserve(&record.key)?))).collect();
        let deadline = Instant::now() + DEADLINE;
        let state = self.head().and_then(|(mark, cursor)| {
            if self.cache.resyncs() != resyncs {
                return Err(Error::unavailable("the store was replaced during the scan"));
            }
            let polled = self.call(deadline, |backend| backend.changes(since, deadline))?;
            let changed = polled.changes.map(|all| all.into_iter().map(|change| change.key));
            Ok((mark, cursor, changed.map(HashSet::from_iter)))
        });
        for (Record { key, json }, ticket) in reserved {
            let entry = match &state {
                Ok((mark, cursor, Some(changed)))
                    if !changed.contains(key) && self.cache.has_room() =>
                {
                    let entry = |record| Entry { record, cursor: *cursor, mark: *mark, read_at };
                    pack(key, Some(json)).ok().map(entry)
                }
                _ => None,
            };
            self.cache.land(key, ticket, entry.as_ref());
        }
        state.map(|(_, cursor, _)| cursor)
    }
}
