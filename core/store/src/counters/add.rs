//! Taking an `add` in: checked against the cached record, then made durable by a shared sync.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::{BoxFuture, FutureExt, try_join_all};
use rosterd_plugin::{
    Declined, Error, Key, Outcome, Path, Result, Step, Write, backend::Revision, limits,
};
use tokio::sync::oneshot;

use super::{Counters, Ledger, deltas::Deltas, journal};
use crate::{
    Access,
    cache::{Entry, Packed},
    clock::Tick,
    mount::Mount,
    write::{Work, decides_logins, field},
};

/// With sums of about this many bytes waiting, more adds are refused.
const MAX_BYTES: usize = 64 << 20;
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
    /// Whether a write goes by the journal. One that may revoke a login cannot wait for a flush.
    pub(crate) fn journals(&self, write: &Write) -> bool {
        self.counters.is_some()
            && adds(write).filter(|(counter, _)| !decides_logins(counter)).count()
                == write.steps.len()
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
                let load = async |key| Ok::<_, Error>((self.best(&key, now).await?, key));
                let keys: Vec<_> = adds(&write).filter_map(|(counter, _)| counter.key()).collect();
                let mut loaded = BTreeMap::new();
                for keys in keys.chunks(255) {
                    let mut loads = Vec::new();
                    for key in keys {
                        loads.push(load(key.clone()));
                    }
                    loaded.extend(
                        try_join_all(loads).await?.into_iter().map(|(entry, key)| (key, entry)),
                    );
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
        if ledger.read_only || journal_failing {
            return Ok(Some(Taken::Direct));
        } else if ledger.bytes() >= MAX_BYTES {
            return Err(Error::unavailable("too many counters are waiting for the store"));
        }
        let (mut numbers, mut own, mut seen) = (Vec::new(), Deltas::default(), ledger.caught_up);
        for (counter, delta) in adds(write) {
            let Some(key) = counter.key() else { return Ok(Some(Taken::Direct)) };
            let Some(Entry { record, cursor, mark, .. }) = entry(&key, &ledger) else {
                return Ok(None);
            };
            let Some(record) = record else { return Ok(Some(Taken::Absent)) };
            let lacking = ledger
                .generations()
                .filter(|(through, _)| *through > mark)
                .map(|(_, deltas)| deltas);
            let Some(number) = predict(&key, counter, record, lacking.chain([&own]), delta) else {
                return Ok(Some(Taken::Direct));
            };
            numbers.push(number?);
            // Deletions up to `caught_up` are known, so all older revisions can share one sum.
            let ahead = cursor.revision > ledger.caught_up.revision;
            seen = if ahead && cursor.revision > seen.revision { cursor } else { seen };
            own.add(
                key,
                counter.clone(),
                if ahead { cursor.revision } else { Revision(0) },
                delta.into(),
            );
        }
        counters.active.store(true, Ordering::Release);
        ledger.last += 1;
        ledger.waiting_since.get_or_insert_with(Tick::now);
        ledger.open.merge(own, |seen| seen);
        let Ledger { last, settled, unwritten, .. } = &mut *ledger;
        journal::encode(unwritten, counters.writer(), *last, *settled, seen, adds(write));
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

/// A counter's value after an add, given its record and the adds that this lacks. It is none if only
/// the store can tell: a value and fields are in each other's way, or the record may grow too large.
fn predict<'a>(
    key: &Key,
    counter: &'a Path,
    record: Packed,
    lacking: impl Iterator<Item = &'a Deltas> + Clone,
    delta: i64,
) -> Option<Result<i64>> {
    let growth: usize = lacking.clone().map(|deltas| deltas.bytes_in(key)).sum();
    let mut pending = (record.size() + growth <= limits::RECORD / 2).then_some(None)?;
    for (path, delta) in lacking.clone().flat_map(|deltas| deltas.below(key, counter)) {
        *pending.get_or_insert(0) += (path == counter).then_some(delta)?;
    }
    let mut stored = Some(record);
    for name in counter.fields() {
        let holds_value =
            stored.as_ref().and_then(Packed::value).is_some_and(|value| !value.is_empty());
        stored = (!holds_value).then_some(stored)?.and_then(|node| node.get([name].into_iter()));
    }
    let value = stored.as_ref().map_or(Some(&[][..]), Packed::value)?;
    if pending.is_none() && value.is_empty() {
        let mut above =
            std::iter::successors(counter.parent(), Path::parent).take(counter.depth() - 2);
        above.all(|path| lacking.clone().all(|deltas| !deltas.has(key, &path))).then_some(())?;
    }
    Some(field::counted(value, counter, pending.unwrap_or(0) + i128::from(delta)))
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
