//! `undo`: finding a change in the history, and taking it back in batches.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use rosterd_history::{
    Change, Entry, Id, Later, row,
    undo::{Kept, Undo, Undone},
};
use rosterd_plugin::{Answer, Key, Lookup, Path, Result};

use super::{Store, history::Rows};
use crate::{draft::Records, mount::Mount, writer::MAX_WEIGHT};

/// A batch ends at this many changes, or when they have come from this many bytes of history.
const CHANGES_PER_COMMIT: usize = 4096;
const BYTES_PER_COMMIT: usize = 2 << 20;
const HAS_MEMBERS: &str =
    "it has members, who would lose its rules: take them out, or delete the rules";

/// What came of an undo.
#[derive(Debug, Default)]
pub struct UndoSummary {
    /// The records that it changed, brought back or removed.
    pub records: u64,
    /// The fields and records that it left as they are.
    pub kept: u64,
    /// Whether it takes `credentials` to undo it in turn.
    pub has_taken_credential: bool,
    /// Its own id, if it changed anything.
    pub id: Option<Id>,
}

/// The entries of one mount that have an id, newest first.
struct Entries<'a> {
    id: Id,
    mount: &'a Mount,
    rows: Rows<'a>,
}

impl Entries<'_> {
    /// The next entry, and the size of its row.
    async fn next(&mut self) -> Result<Option<(Entry, usize)>> {
        while let Some(row) = self.rows.next().await? {
            // The writes that share a row have consecutive ids, from that in its name on.
            let distance = self.id.distance_from(row::first_id(row.key.name())?);
            if distance > MAX_WEIGHT as u128 {
                break;
            }
            if let Some(entry) = row::read(&row)?.into_iter().find(|entry| entry.id == self.id) {
                return Ok(Some((entry, row.json.len())));
            }
        }
        Ok(None)
    }
}

/// What an undo does last, once the records that depend on others are dealt with.
#[derive(Default)]
struct Postponed {
    /// For each group that the change created: that creation, and its older changes.
    created: BTreeMap<Key, Vec<Change>>,
    /// As [`Undone::renamed`].
    renamed: Vec<(Key, Key)>,
}

/// One undo, while it goes through the mounts.
struct Run<'a, R> {
    store: Store,
    undo: Arc<Undo>,
    only: Option<&'a BTreeSet<Key>>,
    postponed: Postponed,
    summary: UndoSummary,
    report: &'a mut R,
}

impl<R: FnMut(&Undone)> Run<'_, R> {
    fn note(&mut self, mut undone: Undone) {
        self.summary.records += undone.records;
        self.summary.kept += undone.kept.len() as u64;
        self.summary.has_taken_credential |= undone.has_taken_credential;
        self.postponed.renamed.append(&mut undone.renamed);
        (self.report)(&undone);
    }

    /// Takes back the entries of one mount, from `first` on.
    async fn undo_on_mount(&mut self, first: (Entry, usize), mut rest: Entries<'_>) -> Result<()> {
        let mut next = Some(first);
        let mut committing = None;
        while next.is_some() {
            // The next batch is read while the last one commits.
            let mut changes = Vec::new();
            let mut bytes = 0;
            while changes.len() < CHANGES_PER_COMMIT
                && bytes < BYTES_PER_COMMIT
                && let Some((entry, size)) = next.take()
            {
                for change in entry.changes.into_iter().rev() {
                    if self.is_wanted(&change) {
                        changes.extend(self.unless_postponed(rest.mount, change));
                    }
                }
                bytes += size;
                next = rest.next().await?;
            }
            if let Some(commit) = committing.take() {
                self.note(commit.await?);
            }
            let undo = Arc::clone(&self.undo);
            committing = Some(self.store.take_back(rest.mount, changes, undo, self.only.is_some()));
        }
        if let Some(commit) = committing {
            self.note(commit.await?);
        }
        Ok(())
    }

    fn is_wanted(&self, change: &Change) -> bool {
        self.only.is_none_or(|only| change.keys().all(|key| only.contains(&key)))
    }

    /// Gives the change back, unless it must wait for the end.
    fn unless_postponed(&mut self, mount: &Mount, change: Change) -> Option<Change> {
        let key = change.path.key()?;
        let creates_group = change.creates_record()
            && self.store.schema().index_of_members(key.collection()).is_some()
            && self.store.routes_to(key.collection(), &mount.collection);
        if change.moved.is_some() || !(creates_group || self.postponed.created.contains_key(&key)) {
            return Some(change);
        }
        self.postponed.created.entry(key).or_default().push(change);
        None
    }

    async fn finish_postponed(&mut self) -> Result<()> {
        let Postponed { created, renamed } = std::mem::take(&mut self.postponed);
        for (from, to) in renamed {
            // These are the records that have named it since.
            self.store.rename_references(from, to).await?;
        }
        for (key, changes) in created {
            let would_go = changes.last().is_some_and(Change::creates_record);
            if would_go && self.store.is_needed(&key).await? {
                let kept = vec![Kept { path: key.path(), reason: HAS_MEMBERS }];
                self.note(Undone { kept, ..Undone::default() });
                continue;
            }
            let mount = self.store.mount(key.collection())?;
            let undo = Arc::clone(&self.undo);
            let commit = self.store.take_back(mount, changes, undo, self.only.is_some());
            self.note(commit.await?);
        }
        Ok(())
    }
}

impl Store {
    /// Takes the change `id` back. With `credentials`, that includes a credential which it replaced
    /// or removed. `report` hears how each batch went. It is absent if there is no such change.
    pub async fn undo(
        &self,
        id: Id,
        credentials: bool,
        report: impl FnMut(&Undone),
    ) -> Answer<UndoSummary> {
        self.undo_in(None, id, credentials, report).await
    }

    /// As [`Store::undo`]. If `only` is given, what the change did to other records stays, and the
    /// undo is held to the limits of domains as an ordinary write is.
    pub async fn undo_in(
        &self,
        only: Option<&BTreeSet<Key>>,
        id: Id,
        credentials: bool,
        mut report: impl FnMut(&Undone),
    ) -> Answer<UndoSummary> {
        self.caller.access.allow_writing()?;
        self.caller.access.require_secrets("undos")?;
        let mut found = Vec::new();
        for mount in &self.shared.mounts {
            let mut entries = Entries { id, mount, rows: Rows::new(mount, Some(id)) };
            if let Some(first) = entries.next().await? {
                found.push((first, entries));
            }
        }
        if found.is_empty() {
            return Ok(Lookup::Absent);
        }
        let undo = Undo {
            schema: Arc::clone(self.schema()),
            later: self.changes_after(id).await?,
            credentials,
            groups_without_history: self.groups_without_history().await?,
        };
        let mut run = Run {
            store: self.with_actor(self.actor().undoing(id)),
            undo: Arc::new(undo),
            only,
            postponed: Postponed::default(),
            summary: UndoSummary::default(),
            report: &mut report,
        };
        for (first, rest) in found {
            run.undo_on_mount(first, rest).await?;
        }
        run.finish_postponed().await?;
        self.await_revocation().await;
        Ok(Lookup::Found(UndoSummary { id: run.store.actor().id(), ..run.summary }))
    }

    /// What has happened since the change `id`.
    async fn changes_after(&self, id: Id) -> Result<Later> {
        let mut later = Later::new(id);
        for mount in &self.shared.mounts {
            let mut rows = Rows::new(mount, None);
            while let Some(row) = rows.next().await? {
                let first_id = row::first_id(row.key.name())?;
                for entry in row::read(&row)?.iter().rev().filter(|entry| entry.id > id) {
                    later.note(entry, self.schema());
                }
                if first_id <= id {
                    break;
                }
            }
        }
        Ok(later)
    }

    /// See [`Undo::groups_without_history`].
    async fn groups_without_history(&self) -> Result<HashMap<String, BTreeSet<Key>>> {
        let mut all = HashMap::new();
        for collection in self.schema().fields().filter_map(|field| field.refers_to.as_ref()) {
            let holds_groups = self.schema().index_of_members(collection).is_some();
            if !holds_groups || !self.is_mounted(collection) || self.keeps_history(collection)? {
                continue;
            }
            let mut groups = BTreeSet::new();
            loop {
                let page = self.raw_page(collection, groups.last().map_or("", Key::name)).await?;
                if page.is_empty() {
                    break;
                }
                groups.extend(page.into_iter().map(|record| record.key));
            }
            all.insert(collection.clone(), groups);
        }
        Ok(all)
    }

    /// Queues the commit that takes `changes` back. They are newest first.
    fn take_back(
        &self,
        mount: &Mount,
        mut changes: Vec<Change>,
        undo: Arc<Undo>,
        is_held_to_limits: bool,
    ) -> impl Future<Output = Result<Undone>> + use<> {
        let is_here =
            |path: &Path| self.routes_to(&path.collection().unwrap_or_default(), &mount.collection);
        let elsewhere = changes.extract_if(.., |change| !is_here(&change.path));
        let reason = "its collection is on another mount now";
        let elsewhere: Vec<_> =
            elsewhere.map(|change| Kept { path: change.path, reason }).collect();
        let keys = changes.iter().flat_map(Change::keys).collect();
        let commit = self.rewrite_on(mount, keys, move |records: &mut Records| {
            if is_held_to_limits {
                records.hold_to_limits(changes.iter().flat_map(Change::keys));
            }
            undo.take_back(&changes, records)
        });
        async move {
            let mut undone = commit.await?;
            undone.kept.extend(elsewhere);
            Ok(undone)
        }
    }
}
