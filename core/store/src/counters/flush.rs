//! Getting unflushed adds into the store exactly once.

use std::{
    mem,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use rosterd_plugin::{
    Error, Key, Result,
    backend::{Changes, Cursor, Edits, Snapshot},
};

use super::{Counters, Ledger, Sealed, deltas::Deltas, journal, mark, recover::Backlog};
use crate::{cache::Cache, clock::Tick, follower::Follower, write::Draft};

/// How long the write lock is held while waiting for the follower.
const CATCH_UP: Duration = Duration::from_millis(100);

/// The adds that go into one commit.
pub(crate) struct Flush {
    pub(super) mark_key: Key,
    pub through: u64,
    pub(super) deltas: Deltas,
}

impl Flush {
    /// Applies the adds and moves the mark. Gives the reason for each add that no longer fits.
    pub fn apply(&self, draft: &mut Draft) -> Vec<Error> {
        draft.overwrite(&Edits {
            deletes: Vec::new(),
            puts: vec![mark::record(self.mark_key.clone(), self.through)],
        });
        self.deltas.apply(draft)
    }
}

impl Counters {
    /// Closes the open adds for an update, and gives the records that it must read for them.
    pub fn seal(&self) -> Vec<Key> {
        let mut ledger = self.ledger.lock();
        let (through, open) = (ledger.last, mem::take(&mut ledger.open));
        if through == ledger.settled {
            return Vec::new();
        }
        match ledger.sealed.last_mut() {
            Some(sealed) if sealed.through == through => {}
            Some(sealed) if !sealed.tried => {
                sealed.through = through;
                sealed.deltas.merge(open, |seen| seen);
            }
            _ => ledger.sealed.push(Sealed { through, deltas: open, tried: false }),
        }
        ledger.waiting_since = None;
        ledger
            .generations()
            .flat_map(|(_, deltas)| deltas.keys())
            .chain([&self.mark_key])
            .cloned()
            .collect()
    }

    /// Under the write lock: the sealed adds that the store lacks. The result is none if the update
    /// must start again, because deletions that other servers made are not known yet.
    pub fn begin_flush(
        &self,
        keys: &[Key],
        snapshot: &Snapshot,
        follower: &Follower,
        cache: &Cache,
    ) -> Result<Option<Flush>> {
        let stored =
            keys.binary_search(&self.mark_key).ok().and_then(|index| snapshot.records.get(index));
        let mark = self.note_mark(stored.and_then(Option::as_deref), cache)?;
        let mut ledger = self.ledger.lock();
        let behind = |ledger: &mut Ledger| ledger.caught_up.revision < snapshot.cursor.revision;
        if ledger.caught_up != snapshot.cursor {
            follower.wake();
            self.polled.wait_while_for(&mut ledger, behind, CATCH_UP);
        }
        if ledger.caught_up != snapshot.cursor {
            return Ok(None);
        }
        // What a commit with an unknown outcome did store must leave the cache before it leaves here.
        let stored = ledger.sealed.iter().filter(|sealed| sealed.through <= mark);
        stored.flat_map(|sealed| sealed.deltas.keys()).for_each(|key| cache.invalidate(key));
        self.settle(&mut ledger, mark);
        let mut all = Sealed { through: ledger.settled, deltas: Deltas::default(), tried: true };
        for sealed in mem::take(&mut ledger.sealed) {
            all.through = sealed.through;
            all.deltas.merge(sealed.deltas, |seen| seen);
        }
        let flush = Flush {
            mark_key: self.mark_key.clone(),
            through: all.through,
            deltas: all.deltas.clone(),
        };
        if all.through > ledger.settled {
            ledger.sealed.push(all);
        }
        Ok(Some(flush))
    }

    /// Waits for the follower to make progress, outside the write lock.
    pub fn await_poll(&self, follower: &Follower, deadline: Instant) {
        let mut ledger = self.ledger.lock();
        let polls = ledger.polls;
        follower.wake();
        self.polled.wait_while_until(
            &mut ledger,
            |ledger| ledger.polls == polls,
            deadline.min(Instant::now() + CATCH_UP),
        );
    }

    /// Reads this writer's stored mark. One that this process did not set means that a copy of its
    /// journal was replayed elsewhere, and then the sums are made anew from what lies past it.
    pub fn note_mark(&self, stored: Option<&str>, cache: &Cache) -> Result<u64> {
        let mark = mark::read(stored)?.through;
        let expected =
            |l: &Ledger| mark <= l.settled || l.sealed.iter().any(|s| s.tried && s.through == mark);
        if expected(&self.ledger.lock()) {
            return Ok(mark);
        }
        let (journal, mut ledger) = (self.journal.lock(), self.ledger.lock());
        if expected(&ledger) {
            return Ok(mark);
        }
        log::warn!(
            "a copy of this server's counter journal was replayed elsewhere; no add counts twice"
        );
        let sealed_through = ledger.sealed.last().map_or(mark, |sealed| sealed.through.max(mark));
        let (mut sealed, mut open) = (Backlog::after(mark), Backlog::after(sealed_through));
        let mut take_in = |frame: journal::Frame| {
            if frame.sequence <= sealed_through {
                sealed.take_in(frame)
            } else {
                open.take_in(frame)
            }
        };
        journal::read(&journal.files(), self.writer(), &mut take_in)?;
        let mut unwritten = ledger.unwritten.as_slice();
        std::iter::from_fn(|| journal::decode(&mut unwritten, self.writer())).for_each(take_in);
        ledger
            .generations()
            .flat_map(|(_, deltas)| deltas.keys())
            .for_each(|key| cache.invalidate(key));
        ledger.sealed =
            vec![Sealed { through: sealed_through, deltas: sealed.deltas, tried: false }];
        ledger.open = open.deltas;
        for (key, revision) in ledger.dropped.clone() {
            ledger.deltas_mut().for_each(|deltas| _ = deltas.drop_deleted(&key, revision));
        }
        self.settle(&mut ledger, mark);
        Ok(mark)
    }

    fn settle(&self, ledger: &mut Ledger, mark: u64) {
        ledger.settled = ledger.settled.max(mark);
        ledger.sealed.retain(|sealed| sealed.through > mark);
        if ledger.settled >= ledger.last {
            ledger.dropped.clear();
            ledger.waiting_since = None;
            self.active.store(false, Ordering::Release);
        }
    }

    /// This instance committed `changes` on top of `base`, and the cache has them.
    pub fn committed(&self, base: Cursor, mark: u64, changes: &Changes) {
        let mut ledger = self.ledger.lock();
        self.settle(&mut ledger, mark);
        ledger.drop_deleted(changes);
        if ledger.caught_up == base {
            ledger.caught_up = changes.cursor;
        }
    }

    /// An update ended. One that failed leaves its adds for the next flush.
    pub fn note_commit(&self, succeeded: bool, refused: bool) {
        let mut ledger = self.ledger.lock();
        ledger.flush_queued = false;
        if succeeded || refused {
            ledger.read_only = refused;
        }
        if !ledger.sealed.is_empty() {
            ledger.waiting_since.get_or_insert_with(Tick::now);
        }
    }
}
