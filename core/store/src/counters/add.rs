//! Taking an `add` in: checked against the cached record, then made durable by a shared sync.

use std::{
    collections::{BTreeMap, btree_map},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::{BoxFuture, FutureExt};
use rosterd_plugin::{
    Declined, Error, Key, Node, Outcome, Path, Result, Step, Write, backend::Revision, limits,
};
use tokio::sync::oneshot;

use super::{Counters, Ledger, journal};
use crate::{
    Access,
    cache::{Entry, Packed},
    clock::Tick,
    mount::Mount,
    write::{Work, field},
};

/// With unflushed adds on this many records, more are refused.
const MAX_RECORDS: usize = 200_000;
/// After the journal fails, adds commit directly for this long.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);

/// A job of the journal stage: told whether all that was written before it is durable.
pub(crate) type Synced = oneshot::Sender<bool>;

enum Taken {
    /// The counters' new values, once the receiver says so.
    Journalled(Vec<i64>, oneshot::Receiver<bool>),
    Absent,
    /// The store must decide.
    Direct,
}

fn adds(write: &Write) -> impl Iterator<Item = (&Path, i64)> {
    write.steps.iter().filter_map(|(path, step)| {
        if let Step::Add(delta) = step { Some((path, *delta)) } else { None }
    })
}

impl Mount {
    /// Whether a write goes by the journal.
    pub(crate) fn journals(&self, write: &Write) -> bool {
        self.counters.is_some() && adds(write).count() == write.steps.len()
    }

    /// Takes a write of adds in at once if its records are cached, and else when they are.
    pub(crate) fn add(self: Arc<Self>, write: Write) -> BoxFuture<'static, Result<Outcome>> {
        let now = Tick::now();
        let mut taken = self.take_in(&write, |key, _| self.at_hand(key, now));
        async move {
            for _ in 0..2 {
                if !matches!(taken, Ok(None)) {
                    break;
                }
                let mut loaded = BTreeMap::new();
                for key in adds(&write).filter_map(|(counter, _)| counter.key()) {
                    let entry = self.best(&key, now).await?;
                    loaded.insert(key, entry);
                }
                taken = self.take_in(&write, |key, ledger| {
                    let current = |entry: &&Entry| {
                        entry.cursor.revision >= ledger.caught_up.revision
                            && entry.mark >= ledger.settled
                    };
                    self.cache.get(key).or_else(|| loaded.get(key).filter(current).cloned())
                });
            }
            let (numbers, synced) = match taken? {
                Some(Taken::Journalled(numbers, synced)) => (numbers, synced),
                Some(Taken::Absent) => return Ok(Outcome::Declined(Declined::Absent)),
                Some(Taken::Direct) | None => {
                    return self.queue(Work::Steps(write, Access::FULL)).await;
                }
            };
            if synced.await != Ok(true) {
                // The adds are in the ledger and will count, but only a commit can make that certain.
                let flushed = self.queue(Work::FLUSH).await;
                drop(flushed.map_err(|error| {
                    Error::unknown(error).at("the counter journal failed, and so did the store")
                })?);
            }
            Ok(Outcome::Done(numbers))
        }
        .boxed()
    }

    /// Checks the adds and enters them in the ledger. The result is none if `entry` lacks a record.
    fn take_in(
        &self,
        write: &Write,
        entry: impl Fn(&Key, &Ledger) -> Option<Entry>,
    ) -> Result<Option<Taken>> {
        let Some(counters) = &self.counters else { return Ok(Some(Taken::Direct)) };
        let mut ledger = counters.ledger.lock();
        let journal_failing =
            ledger.journal_failed.is_some_and(|at| Tick::now().since(at) < JOURNAL_RETRY);
        if ledger.writable == Some(false) || journal_failing {
            return Ok(Some(Taken::Direct));
        } else if ledger.records() >= MAX_RECORDS {
            return Err(Error::unavailable(format!(
                "adds to {MAX_RECORDS} records are waiting for the store"
            )));
        }
        let (mut numbers, mut entered, mut drafts) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut seen = ledger.caught_up;
        for (counter, delta) in adds(write) {
            let Some(key) = counter.key() else { return Ok(Some(Taken::Direct)) };
            let Some(Entry { record, cursor, mark, .. }) = entry(&key, &ledger) else {
                return Ok(None);
            };
            let Some(record) = record else { return Ok(Some(Taken::Absent)) };
            if record.size() > limits::RECORD / 2 {
                // Only the store can tell whether a new field still fits.
                return Ok(Some(Taken::Direct));
            }
            let known = if write.steps.len() == 1 {
                ledger.known_counter(&key, counter, &record, mark, delta)
            } else {
                None
            };
            numbers.push(match known {
                Some(number) => number?,
                None => field::add(
                    ledger.draft(&mut drafts, &key, &record, mark),
                    counter,
                    2,
                    delta.into(),
                )?,
            });
            // Deletions up to `caught_up` are known, so all older revisions can share one sum.
            let ahead = cursor.revision > ledger.caught_up.revision;
            seen = if cursor.revision > seen.revision { cursor } else { seen };
            entered.push((
                key,
                counter.clone(),
                if ahead { cursor.revision } else { Revision(0) },
                delta,
            ));
        }
        counters.active.store(true, Ordering::Release);
        ledger.last += 1;
        ledger.waiting_since.get_or_insert_with(Tick::now);
        entered.into_iter().for_each(|(key, counter, seen, delta)| {
            ledger.open.add(key, counter, seen, delta.into())
        });
        let Ledger { last, settled, unwritten, .. } = &mut *ledger;
        journal::encode(unwritten, *last, *settled, seen, adds(write));
        drop(ledger);
        let (reply, synced) = oneshot::channel();
        // A refusal drops the sender, which reads as a journal that failed.
        drop(self.syncs.submit(reply, 1));
        Ok(Some(Taken::Journalled(numbers, synced)))
    }

    /// The journal stage's handler: one write and one sync for all who wait.
    pub(crate) fn sync_batch(&self, waiting: Vec<Synced>) {
        let synced = self.counters.as_ref().is_some_and(Counters::sync);
        waiting.into_iter().for_each(|reply| _ = reply.send(synced));
    }
}

impl Ledger {
    /// The new value of a counter that is stored or has adds, which spares unpacking its record.
    fn known_counter(
        &self,
        key: &Key,
        counter: &Path,
        record: &Packed,
        mark: u64,
        delta: i64,
    ) -> Option<Result<i64>> {
        let mut pending = None;
        for (path, delta) in self.below(key, counter, mark) {
            *pending.get_or_insert(0) += (path == counter).then_some(delta)?;
        }
        let stored = record.clone().get(counter.fields());
        let value = stored.as_ref().map_or(Some(&[][..]), Packed::value)?;
        (pending.is_some() || !value.is_empty())
            .then(|| field::counted(value, counter, pending.unwrap_or(0) + i128::from(delta)))
    }

    /// A record with its unflushed adds, and those of the same write so far.
    fn draft<'a>(
        &self,
        drafts: &'a mut BTreeMap<Key, Node>,
        key: &Key,
        record: &Packed,
        mark: u64,
    ) -> &'a mut Node {
        match drafts.entry(key.clone()) {
            btree_map::Entry::Occupied(draft) => draft.into_mut(),
            btree_map::Entry::Vacant(slot) => {
                let mut node = record.unpack();
                self.below(key, &key.path(), mark)
                    .for_each(|(counter, delta)| drop(field::add(&mut node, counter, 2, delta)));
                slot.insert(node)
            }
        }
    }
}

impl Counters {
    fn sync(&self) -> bool {
        let mut journal = self.journal.lock();
        let mut ledger = self.ledger.lock();
        let (mut frames, last, settled) =
            (std::mem::take(&mut ledger.unwritten), ledger.last, ledger.settled);
        drop(ledger);
        if frames.is_empty() {
            return true;
        }
        let appended = journal
            .append(&frames, last)
            .map_err(|error| Error::from(error).at(self.folder.display()));
        journal.trim(settled);
        self.journal_outage.note(&self.folder.to_string_lossy(), appended.as_ref().err());
        if appended.is_err() {
            let mut ledger = self.ledger.lock();
            frames.append(&mut ledger.unwritten);
            (ledger.unwritten, ledger.journal_failed) = (frames, Some(Tick::now()));
        }
        appended.is_ok()
    }
}
