//! Group commit: all the writes that queued, and the unflushed counters, in one update.

use std::time::Instant;

use rosterd_plugin::{
    Error, ErrorKind, Key, Outcome, Result,
    backend::{Change, Changes, Cursor, Edits, Snapshot},
};

use super::{Committed, Draft, Job, Work, collection, draft};
use crate::{
    cache::{Entry, Packed},
    clock::{DEADLINE, Tick},
    counters::Flush,
    mount::Mount,
};

/// How one write ended, and whether it revokes a login.
type Applied = Result<(Outcome, bool)>;

/// One run of `edit`.
struct Attempt {
    base: Cursor,
    draft: Draft,
    changes: Vec<Change>,
    applied: Vec<Applied>,
    flush: Option<Flush>,
    /// The adds that could not be applied.
    lost: Vec<Error>,
}

impl Mount {
    /// The write stage's handler.
    pub(crate) fn commit_batch(&self, mut jobs: Vec<Job>) {
        let deadline = jobs.iter().map(|job| job.deadline).min().unwrap_or_else(Instant::now);
        let applied = match &jobs[..] {
            [Job { work: work @ Work::Steps(write, access), .. }] if work.is_bulk() => {
                let ((path, step), began) = (&write.steps[0], Instant::now());
                let each = self.call(deadline, |backend| collection::expand(backend, path, step));
                let applied = each.and_then(|each| {
                    self.commit(&[&Work::Steps(each, *access)], deadline + began.elapsed())
                });
                applied.map(|applied| applied.into_iter().map(as_one_step).collect())
            }
            _ => self.commit(&jobs.iter().map(|job| &job.work).collect::<Vec<_>>(), deadline),
        };
        let now = Tick::now();
        match applied {
            Ok(applied) => jobs.into_iter().zip(applied).for_each(|(job, applied)| {
                let committed = |(outcome, revoking): (_, bool)| Committed {
                    outcome,
                    revoked_at: revoking.then_some(now),
                };
                drop(job.reply.send(applied.map(committed)));
            }),
            Err(error) if jobs.len() > 1 && error.kind() == ErrorKind::Invalid => {
                // The backend refused something in the batch: find out what, so that it fails alone.
                let second = jobs.split_off(jobs.len() / 2);
                self.commit_batch(jobs);
                self.commit_batch(second);
            }
            Err(error) => jobs.into_iter().for_each(|job| drop(job.reply.send(Err(error.clone())))),
        }
    }

    /// Commits the unflushed counters, from the calling thread.
    pub(crate) fn flush_now(&self) -> Result<()> {
        self.commit(&[], Instant::now() + DEADLINE).map(drop)
    }

    fn commit(&self, works: &[&Work], deadline: Instant) -> Result<Vec<Applied>> {
        let mut keys = self.counters.as_ref().map(|counters| counters.seal()).unwrap_or_default();
        let flushing = !keys.is_empty();
        for work in works {
            if let Work::Steps(write, _) = work {
                keys.extend(draft::keys(write));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        let committed = loop {
            match self.update(&keys, works, flushing, deadline).transpose() {
                Some(committed) => break committed,
                None => self
                    .counters
                    .iter()
                    .for_each(|counters| counters.await_poll(&self.follower, deadline)),
            }
        };
        let failure = committed.as_ref().err();
        let refused = failure.is_some_and(|e| e.kind().is_refusal());
        if let Some(counters) = &self.counters {
            counters.note_commit(failure.is_none(), refused);
            if (flushing || !refused) && !self.follower.outage.is_on() {
                self.write_outage.note(self.link.name(), failure);
            }
        }
        committed
    }

    /// One update. The result is none if the counters must first hear of other servers' deletions.
    fn update(
        &self,
        keys: &[Key],
        works: &[&Work],
        flushing: bool,
        deadline: Instant,
    ) -> Result<Option<Vec<Applied>>> {
        let (resyncs, read_at) = (self.cache.resyncs(), Tick::now());
        let mut last = Ok(None);
        let mut edit = |snapshot: Snapshot| {
            let attempt = self.attempt(keys, &snapshot, works, flushing);
            let mut edits = Edits::default();
            last = attempt.map(|attempt| {
                let attempt = attempt?;
                edits = attempt.1;
                Some(attempt.0)
            });
            edits
        };
        let updated = self.call(deadline, |backend| backend.update(keys, &mut edit, deadline));
        let Some(Attempt { base, draft, changes, applied, flush, lost }) = last? else {
            return updated.map(|_| None);
        };
        // After an unknown outcome the cache stays: if the commit happened, the follower sees it.
        let cursor = updated?;
        let mark = flush.as_ref().map(|flush| flush.through);
        let mark =
            mark.or_else(|| self.counters.as_ref().map(|counters| counters.settled())).unwrap_or(0);
        if !changes.is_empty() {
            self.follower.note_commit(cursor);
        }
        let changes = Changes { cursor, changes: Some(changes) };
        self.census.follow(&changes);
        // Records that were only read count too: the write's answer rests on them, and a later read
        // through this server must not go back to an older state.
        let changed_blindly = changes
            .changes
            .iter()
            .flatten()
            .map(|change| &change.key)
            .filter(|key| keys.binary_search(key).is_err());
        for key in keys.iter().chain(changed_blindly) {
            let entry = |node| Entry { record: Some(Packed::new(node)), cursor, mark, read_at };
            self.cache.written(key, cursor.revision, resyncs, || draft.tree(key).map(entry));
        }
        if let Some(counters) = &self.counters {
            counters.committed(base, mark, &changes);
        }
        lost.iter().for_each(|error| log::error!("an add was dropped: {error}"));
        Ok(Some(applied))
    }

    fn attempt(
        &self,
        keys: &[Key],
        snapshot: &Snapshot,
        works: &[&Work],
        flushing: bool,
    ) -> Result<Option<(Attempt, Edits)>> {
        let flush = match self.counters.as_ref().filter(|_| flushing) {
            Some(counters) => {
                match counters.begin_flush(keys, snapshot, &self.follower, &self.cache)? {
                    None => return Ok(None),
                    flush => flush,
                }
            }
            None => None,
        };
        let (draft, edits, (lost, applied)) = Draft::run(keys, &snapshot.records, |draft| {
            let lost = flush.as_ref().map(|flush| flush.apply(draft)).unwrap_or_default();
            let applied = works.iter().map(|work| match work {
                Work::Steps(write, access) => draft.apply(write, *access),
                Work::Records(edits) => {
                    draft.overwrite(edits);
                    Ok((Outcome::Done(Vec::new()), false))
                }
            });
            (lost, applied.collect())
        })?;
        let changes = edits.changes(snapshot.cursor.next().revision).collect();
        Ok(Some((Attempt { base: snapshot.cursor, draft, changes, applied, flush, lost }, edits)))
    }
}

/// The outcome of the steps on each record, as that of one step on their collection.
fn as_one_step(applied: Applied) -> Applied {
    applied.map(|(outcome, revoking)| match outcome {
        Outcome::Done(numbers) => {
            (Outcome::Done(vec![numbers.into_iter().max().unwrap_or(0)]), revoking)
        }
        declined => (declined, revoking),
    })
}
