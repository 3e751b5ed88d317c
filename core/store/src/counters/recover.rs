//! What a server does before it serves a mount: replay old journals, and prune old marks.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use rosterd_plugin::{
    Backend, Error, Key, Result,
    backend::{Cursor, Edits, Snapshot},
};

use super::{Counters, Flush, deltas::Deltas, journal, mark};
use crate::{
    RESERVED,
    clock::{DEADLINE, unix_time},
    query::PAGE,
    write::Draft,
};

/// A journal is given up this many seconds before its mark could be pruned, in case clocks differ.
const MARGIN: u64 = 24 * 3600;

/// A store that is too busy to answer the probe in this time is taken to be writable.
const PROBE: Duration = Duration::from_millis(100);

/// The part of a journal that a store lacks.
#[derive(Default)]
pub(super) struct Backlog {
    pub deltas: Deltas,
    pub through: u64,
    /// The store's state, and the time, at its first add.
    first: Option<(Cursor, u64)>,
}

impl Backlog {
    pub fn after(mark: u64) -> Self {
        Self { through: mark, ..Self::default() }
    }

    /// Frames can repeat after a failed write, so only the next in sequence counts.
    pub fn take_in(&mut self, frame: journal::Frame) {
        if frame.sequence > self.through && !frame.adds.is_empty() {
            self.through = frame.sequence;
            self.first.get_or_insert((frame.seen, frame.time));
            for (counter, delta) in frame.adds {
                if let Some(key) = counter.key() {
                    self.deltas.add(key, counter, frame.seen.revision, delta.into());
                }
            }
        }
    }
}

impl Counters {
    pub fn recover(&self, backend: &dyn Backend) -> Result<()> {
        for (writer, files) in journal::files(&self.folder)? {
            match replay(backend, &mark::key(&writer)?, &files, &self.elsewhere) {
                Ok(()) => files.iter().for_each(|file| drop(fs::remove_file(file))),
                Err(error) if error.kind().is_refusal() => {
                    log::error!(
                        "the journal {} waits for the next start: {error}",
                        files[0].display()
                    );
                }
                // The caller is a reader or a writer whose own request has not been tried.
                Err(error) => {
                    return Err(Error::unavailable(error).at("replaying the counter journal"));
                }
            }
        }
        // An update with no edits shows whether the store is read-only.
        let probe = backend.update(&[], &mut |_| Edits::default(), Instant::now() + PROBE);
        self.ledger.lock().read_only = probe.is_err_and(|error| error.kind().is_refusal());
        if let Err(error) = prune_marks(backend) {
            log::debug!("old counter marks stay: {error}");
        }
        Ok(())
    }
}

fn replay(
    backend: &dyn Backend,
    mark_key: &Key,
    files: &[PathBuf],
    elsewhere: &[String],
) -> Result<()> {
    let mut settled = 0;
    journal::read(files, mark_key.name(), |frame| settled = frame.settled.max(settled))?;
    for attempt in 0.. {
        let deadline = Instant::now() + DEADLINE;
        let stored = backend.get(std::slice::from_ref(mark_key), deadline)?.records.pop().flatten();
        let mut backlog = Backlog::after(mark::read(stored.as_deref())?.through.max(settled));
        journal::read(files, mark_key.name(), |frame| backlog.take_in(frame))?;
        let Some((seen, time)) = backlog.first else { break };
        if time + mark::LIFETIME < unix_time() + MARGIN {
            log::error!(
                "{} is too old to tell whether its adds were counted: set aside as .old",
                files[0].display()
            );
            return Ok(files
                .iter()
                .try_for_each(|file| fs::rename(file, file.with_extension("old")))?);
        }
        if let Some(key) =
            backlog.deltas.keys().find(|key| elsewhere.iter().any(|name| name == key.collection()))
        {
            return Err(Error::invalid(format!(
                "{key} is on another mount now: start once with the old mounts"
            )));
        }
        let since = backend.changes(seen, deadline)?;
        for change in since.changes.iter().flatten().filter(|change| change.deleted) {
            backlog.deltas.drop_deleted(&change.key, change.revision);
        }
        let keys: Vec<_> = [mark_key].into_iter().chain(backlog.deltas.keys()).cloned().collect();
        let flush =
            Flush { mark_key: mark_key.clone(), through: backlog.through, deltas: backlog.deltas };
        let mut lost = None;
        let mut edit = |snapshot: Snapshot| {
            // On a store that is never quiet, a deletion in this last instant is let pass.
            let caught_up = snapshot.cursor == since.cursor || attempt >= 3;
            let current = caught_up && snapshot.records.first() == Some(&stored);
            let run =
                current.then(|| Draft::run(&keys, &snapshot.records, |draft| flush.apply(draft)));
            let (edits, errors) = run
                .map(|run| run.map_or_else(|e| (Edits::default(), Err(e)), |r| (r.1, Ok(r.2))))
                .unzip();
            lost = errors;
            edits.unwrap_or_default()
        };
        backend.update(&keys, &mut edit, deadline + Duration::from_millis(keys.len() as u64))?;
        if let Some(lost) = lost {
            lost?.iter().for_each(|error| log::error!("an add was dropped: {error}"));
            log::info!(
                "replayed the unflushed adds to {} records from an earlier run",
                keys.len() - 1
            );
            break;
        }
    }
    Ok(())
}

fn prune_marks(backend: &dyn Backend) -> Result<()> {
    let deadline = Instant::now() + DEADLINE;
    let expired =
        |json: &str| mark::read(Some(json)).is_ok_and(|m| m.flushed + mark::LIFETIME < unix_time());
    let (mut keys, mut after) = (Vec::new(), String::new());
    loop {
        let page = backend.scan(RESERVED, &after, PAGE, deadline)?;
        let Some(last) = page.last() else { break };
        last.key.name().clone_into(&mut after);
        keys.extend(page.into_iter().filter(|mark| expired(&mark.json)).map(|mark| mark.key));
    }
    let mut edit = |snapshot: Snapshot| {
        let marks =
            keys.iter().zip(snapshot.records).filter(|mark| mark.1.as_deref().is_some_and(expired));
        Edits { deletes: marks.map(|mark| mark.0.clone()).collect(), puts: Vec::new() }
    };
    if keys.is_empty() { Ok(()) } else { backend.update(&keys, &mut edit, deadline).map(drop) }
}
