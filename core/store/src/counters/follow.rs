//! What the store's changes mean for unflushed adds: a deleted record takes them with it.

use std::mem;

use rosterd_plugin::backend::{Changes, Revision};

use super::{Counters, Ledger, deltas::Deltas};
use crate::clock::Tick;

impl Ledger {
    pub(super) fn deltas_mut(&mut self) -> impl Iterator<Item = &mut Deltas> {
        self.sealed.iter_mut().map(|sealed| &mut sealed.deltas).chain([&mut self.open])
    }

    /// Drops the adds on records that `changes` deleted.
    pub(super) fn drop_deleted(&mut self, changes: &Changes) {
        let known = self.caught_up.revision;
        for change in changes
            .changes
            .iter()
            .flatten()
            .filter(|change| change.deleted && change.revision > known)
        {
            if self
                .deltas_mut()
                .fold(false, |any, deltas| deltas.drop_deleted(&change.key, change.revision) | any)
            {
                log::info!("{} was deleted, and its unflushed adds with it", change.key);
                self.dropped.push((change.key.clone(), change.revision));
                // Flush now, so that a replay of the journal cannot bring them back.
                self.waiting_since = Some(Tick::default());
            }
        }
    }
}

impl Counters {
    /// A poll found `changes`, and the cache has forgotten those records.
    pub fn follow(&self, changes: &Changes) {
        let mut ledger = self.ledger.lock();
        ledger.drop_deleted(changes);
        if changes.changes.is_none() {
            // Revisions from before a resync mean nothing after it.
            for deltas in ledger.deltas_mut() {
                let old = mem::take(deltas);
                deltas.merge(old, |_| Revision(0));
            }
        }
        if changes.changes.is_none() || changes.cursor.revision >= ledger.caught_up.revision {
            ledger.caught_up = changes.cursor;
        }
        ledger.polls += 1;
        self.polled.notify_all();
    }
}
