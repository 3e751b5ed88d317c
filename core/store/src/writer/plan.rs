//! What one commit reads, and what it then writes: the adds, the work, and with them the history and
//! the entries of the indexes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use rosterd_plugin::{
    Error, Key, Outcome, Path, Result, Step,
    backend::{Change, Edits, Snapshot},
    fields::IDENTITY,
};

use super::{history, work::Work};
use crate::{
    admission::{Needs, facts::Sources},
    connection::Connection,
    counters::{Counters, Flush, Selection, mark},
    declared::Declared,
    draft::{Applied, Draft, Rules},
    index::checkpoint,
    record,
};

/// The reserved record that a probe writes. It is pruned as a mark is.
const PROBE: &str = "probe";

/// What one commit is asked to do.
pub struct Request<'a> {
    pub works: &'a [&'a Work],
    pub selection: Option<&'a Selection>,
    /// The records that it reads, sorted.
    pub keys: Vec<Key>,
    pub deadline: Instant,
    rules: Rules,
    /// Whether it reads the checkpoint of the indexes under the lock, to move that on.
    moves_checkpoint: bool,
}

/// The work of a commit, applied to one snapshot of its records.
pub struct Plan {
    pub draft: Draft,
    pub applied: Vec<Result<Applied>>,
    pub flush: Option<Flush>,
    /// What it changes. The revision is filled in after the commit.
    pub changes: Vec<Change>,
    /// Why adds that were acknowledged no longer fit their records.
    dropped_adds: Vec<Error>,
    has_moved_checkpoint: bool,
}

/// What comes of applying a request to a snapshot.
pub enum Planned {
    Ready(Box<Plan>),
    /// The selected adds do not fit this snapshot.
    SelectAgain,
    /// The facts lack these needs, or others have changed what was counted since it was read.
    ReadAgain(Needs),
}

pub struct Planner {
    connection: Arc<Connection>,
    counters: Option<Arc<Counters>>,
    declared: Arc<Declared>,
    sources: Arc<Sources>,
    keeps_history: bool,
    has_committed: AtomicBool,
    /// Whether the last commit left the checkpoint of the indexes where it was.
    checkpoint_is_behind: AtomicBool,
}

impl Planner {
    pub fn new(
        connection: Arc<Connection>,
        counters: Option<Arc<Counters>>,
        declared: Arc<Declared>,
        sources: Arc<Sources>,
        keeps_history: bool,
    ) -> Self {
        let has_committed = AtomicBool::new(false);
        let checkpoint_is_behind = AtomicBool::new(false);
        Self {
            connection,
            counters,
            declared,
            sources,
            keeps_history,
            has_committed,
            checkpoint_is_behind,
        }
    }

    pub fn has_committed(&self) -> bool {
        self.has_committed.load(Ordering::Relaxed)
    }

    pub fn checkpoint_is_behind(&self) -> bool {
        self.checkpoint_is_behind.load(Ordering::Relaxed)
    }

    /// A file that people edit gets neither history nor entries.
    fn is_file(&self) -> bool {
        self.connection.rewrites_store()
    }

    /// Where a file store's changes go. Whoever runs a command knows what it changes.
    fn log_level(&self) -> log::Level {
        if self.counters.is_some() { log::Level::Info } else { log::Level::Debug }
    }

    /// Finds out what a commit must read. `has_follower` is false in a command. Blocks.
    pub fn request<'a>(
        &self,
        works: &'a [&'a Work],
        selection: Option<&'a Selection>,
        needs: &Needs,
        has_follower: bool,
        deadline: Instant,
    ) -> Result<Request<'a>> {
        self.update_schema(works, has_follower, deadline)?;
        let is_file = self.is_file();
        let notes_changes =
            if is_file { log::log_enabled!(self.log_level()) } else { self.keeps_history };
        let facts = self.sources.read(needs, self.declared.given(), &self.connection, deadline);
        let mut keys = Vec::from_iter(facts.keys().cloned());
        if let (Some(counters), Some(selection)) = (&self.counters, selection) {
            keys.extend(counters.mark_keys());
            keys.extend(selection.keys.iter().cloned());
        }
        for work in works {
            work.push_keys(&mut keys, !is_file || notes_changes);
        }
        // These commits are always made under the lock, and may have no server to follow them.
        let moves_checkpoint =
            !is_file && (!has_follower || works.iter().any(|work| work.is_bulk()));
        if moves_checkpoint {
            keys.push(checkpoint::key()?);
        }
        keys.sort_unstable();
        keys.dedup();
        let rules = Rules { schema: self.declared.schema(), notes_changes, facts };
        Ok(Request { works, selection, keys, deadline, rules, moves_checkpoint })
    }

    /// Reads what the checks of these writes need beyond the schema that the store was given.
    fn update_schema(&self, works: &[&Work], is_server: bool, deadline: Instant) -> Result<()> {
        let given = self.declared.given();
        let written = works.iter().flat_map(|work| match work {
            Work::Steps(write, _) => write.steps.as_slice(),
            _ => &[],
        });
        let mut unknown: Vec<&Path> = written.filter_map(written_path).collect();
        unknown.retain(|path| given.place(path.names()).field().is_none());
        if unknown.is_empty() {
            return Ok(());
        }
        match self.declared.refresh() {
            Ok(()) => {}
            // A server has its last copy, and one mount's outage must not stop the writes to another.
            Err(error) if is_server => {
                log::debug!("a write is checked without the latest declared fields: {error}");
            }
            Err(error) => return Err(error.at("the declared fields cannot be read")),
        }
        let mut collections: Vec<_> = unknown.iter().filter_map(|path| path.collection()).collect();
        collections.dedup();
        for collection in collections {
            let is_slip =
                |schema: &_| rosterd_check::in_collection_name(schema, &collection).is_some();
            if self.declared.with_schema(is_slip) {
                let first = |backend: &dyn rosterd_plugin::Backend| {
                    backend.scan(&collection, "", 1, deadline)
                };
                if !self.connection.call(deadline, first)?.is_empty() {
                    self.declared.allow_collection(&collection);
                }
            }
        }
        Ok(())
    }

    /// Applies the adds and then the work to a snapshot.
    pub fn plan(&self, request: &Request, snapshot: &Snapshot) -> Result<(Planned, Edits)> {
        for (guard, before_count) in &request.rules.facts.guards {
            if record::in_snapshot(&request.keys, snapshot, guard)? != before_count.as_deref() {
                return Ok((Planned::ReadAgain(Needs::new()), Edits::default()));
            }
        }
        let mut flush = None;
        if let (Some(counters), Some(selection)) = (&self.counters, request.selection) {
            flush = counters.prepare_flush(selection, &request.keys, snapshot)?;
            if flush.is_none() {
                return Ok((Planned::SelectAgain, Edits::default()));
            }
        }
        let apply_all = |draft: &mut Draft| {
            let dropped_adds = flush.as_ref().map(|flush| apply_flush(flush, draft));
            let applied =
                request.works.iter().map(|work| self.apply_if_allowed(work, draft)).collect();
            (dropped_adds.unwrap_or_default(), applied)
        };
        let (mut draft, mut edits, (dropped_adds, applied)) =
            Draft::run(&request.keys, &snapshot.records, &request.rules, apply_all)?;
        if !draft.needs.is_empty() {
            return Ok((Planned::ReadAgain(draft.needs), Edits::default()));
        }

        let mut has_moved_checkpoint = false;
        if !self.is_file() && !edits.is_empty() {
            let mut entries = draft.entry_edits()?;
            edits.deletes.append(&mut entries.deletes);
            edits.puts.append(&mut entries.puts);
            edits.puts.extend(history::rows(std::mem::take(&mut draft.recorded))?);
            has_moved_checkpoint =
                request.moves_checkpoint && move_checkpoint(request, snapshot, &mut edits)?;
            checkpoint::add_sign(&mut edits)?;
        }
        let changes = edits.changes(snapshot.cursor.revision).collect();
        let plan = Plan { draft, applied, flush, changes, dropped_adds, has_moved_checkpoint };
        Ok((Planned::Ready(Box::new(plan)), edits))
    }

    /// Sessions change every few seconds, so a file that people edit never takes them.
    fn apply_if_allowed(&self, work: &Work, draft: &mut Draft) -> Result<Applied> {
        let is_online =
            |path: &Path| path.collection().as_deref() == Some(rosterd_plugin::online::COLLECTION);
        if let Work::Steps(write, _) = work
            && self.is_file()
            && write.steps.iter().filter_map(written_path).any(is_online)
        {
            return Err(rosterd_plugin::Error::invalid("a file store does not hold sessions"));
        }
        apply_work(work, draft)
    }

    /// Notes and logs what a plan has done, now that the store has it.
    pub fn report(&self, plan: &Plan) {
        for error in &plan.dropped_adds {
            log::error!("an add was dropped: {error}");
        }
        if plan.changes.is_empty() {
            return;
        }
        for user in &plan.draft.new_owners {
            log::info!(
                "{user} has the name of an earlier user, and does not get their mail or files \
                 unless it is given their home; deleting {user}/{IDENTITY} hands over those that \
                 are kept under the name"
            );
        }
        self.declared.listener()(Some(&plan.changes));
        self.has_committed.store(true, Ordering::Relaxed);
        self.checkpoint_is_behind.store(!plan.has_moved_checkpoint, Ordering::Relaxed);
        history::log(&plan.draft.recorded, self.declared.given(), self.log_level());
    }
}

/// Where a step puts a value, if it does.
fn written_path((path, step): &(Path, Step)) -> Option<&Path> {
    match step {
        Step::Move(to) => Some(to),
        Step::Delete => None,
        _ if step.is_condition() => None,
        _ => Some(path),
    }
}

/// Moves the checkpoint on to the state that a commit starts from, if nothing is known to be missing
/// there. Says whether the commit now has a checkpoint.
fn move_checkpoint(request: &Request, snapshot: &Snapshot, edits: &mut Edits) -> Result<bool> {
    let key = checkpoint::key()?;
    if edits.puts.iter().any(|put| put.key == key) {
        return Ok(true);
    }
    let stored = checkpoint::read(record::in_snapshot(&request.keys, snapshot, &key)?);
    if !stored.is_some_and(|stored| checkpoint::is_current(stored, snapshot.cursor)) {
        return Ok(false);
    }
    edits.puts.push(checkpoint::record(snapshot.cursor)?);
    Ok(true)
}

/// Applies the adds and moves the mark. Gives the reason for each add that no longer fits.
fn apply_flush(flush: &Flush, draft: &mut Draft) -> Vec<Error> {
    draft.put(&flush.mark_key, mark::record(flush.through));
    let mut dropped_adds = Vec::new();
    for key in flush.deltas.keys() {
        dropped_adds.extend(draft.add_sums(key, flush.deltas.in_record(key)));
    }
    dropped_adds
}

fn apply_work(work: &Work, draft: &mut Draft) -> Result<Applied> {
    match work {
        Work::Steps(write, caller) => return draft.apply(write, caller),
        Work::Records(edits, kind, actor) => draft.overwrite(edits, *kind, actor)?,
        Work::Rewrite { keys, edit, actor } => draft.rewrite(keys, actor, edit)?,
        Work::Probe => draft.put(&mark::key(PROBE)?, mark::record(0)),
        Work::Flush | Work::FlushPath(_) | Work::FlushAll => {}
    }
    Ok(Applied { outcome: Outcome::Done(Vec::new()), revokes: false })
}
