//! Writes a panel's records in the order in which they were read, with the next batch filling while
//! the last one commits.
//!
//! They are written as whole records, and so are not held to the limits of their domains: a panel
//! has what it has, even if a limit was lowered since. Nor does a name that the store has had before
//! get a fresh identity, since the panel's users have their mail already.
//!
//! Each commit also remembers what the panel gave, for a later `apply`.

use std::{mem::take, pin::Pin, sync::Arc};

use rosterd_import::{Plan, Record, Role};
use rosterd_plugin::{Result, fields::IDENTITY};
use rosterd_store::{Records, Store};

use super::{
    departed::{Screen, Screened},
    report::Report,
    spool::Spool,
};
use crate::{
    apply::{ImportedMemory, ImportedSource},
    batches::RECORDS,
};

const DELETED: &str = "it has been deleted in the store; --replace imports it anyway";

struct Item {
    screened: Screened,
    /// Whether an apply would find it under the same key. If not, the apply must not learn of it, or it
    /// would take the record for one that the panel has dropped.
    has_panels_spelling: bool,
}

/// Records of one collection.
type Batch = Vec<Item>;

struct PendingCommit {
    batch: Arc<Batch>,
    plans: Pin<Box<dyn Future<Output = Result<Vec<Plan>>>>>,
}

struct Writer<'a> {
    store: &'a Store,
    replace: bool,
    report: &'a mut Report,
    /// Of the current collection. A file store has no place for it.
    memory: Option<ImportedMemory>,
    committing: Option<PendingCommit>,
}

pub async fn write(
    spool: Spool,
    source: &ImportedSource,
    replace: bool,
    screen: &mut Screen,
    store: &Store,
    report: &mut Report,
) -> Result<()> {
    let mut writer = Writer { store, replace, report, memory: None, committing: None };
    let written = writer.write_all(spool, source, screen).await;
    // After a failure a commit may still be on its way, and what it changes must be told.
    let committed = writer.await_commit().await;
    store.await_revocation().await;
    written.and(committed)
}

impl Writer<'_> {
    async fn write_all(
        &mut self,
        spool: Spool,
        source: &ImportedSource,
        screen: &mut Screen,
    ) -> Result<()> {
        let mut batch = Batch::new();
        let mut collection = String::new();
        let mut is_file_store = false;
        for spooled in spool.into_parsed_records()? {
            let (mut record, notes) = spooled?;
            let stored_key = self.store.stored_key(record.key.clone()).await?;
            let has_panels_spelling = stored_key == record.key;
            record.key = stored_key;
            if record.key.collection() != collection {
                self.commit(take(&mut batch)).await?;
                collection = record.key.collection().into();
                is_file_store = self.store.rewrites_store(&collection)?;
                self.memory =
                    if is_file_store { None } else { Some(source.memory_of(&collection)) };
                self.store.prepare_indexes(&collection).await?;
            }
            // A file store takes all its records at once, since each commit rewrites it.
            if batch.len() == RECORDS && !is_file_store {
                self.commit(take(&mut batch)).await?;
            }
            let screened = screen.check(record, notes, self.store).await?;
            batch.push(Item { screened, has_panels_spelling });
        }
        self.commit(batch).await
    }

    async fn commit(&mut self, batch: Batch) -> Result<()> {
        self.await_commit().await?;
        if batch.is_empty() {
            return Ok(());
        }
        let mut keys: Vec<_> = batch.iter().map(|item| item.screened.record.key.clone()).collect();
        let memory = self.memory.clone();
        if let Some(memory) = &memory {
            keys.append(&mut memory.keys(keys.iter())?);
        }
        let batch = Arc::new(batch);
        let to_write = Arc::clone(&batch);
        let replace = self.replace;
        let edit = move |stored: &mut Records| {
            let plans =
                to_write.iter().map(|item| put(&item.screened, replace, memory.as_ref(), stored));
            let plans = plans.collect::<Result<Vec<_>>>()?;
            if let Some(memory) = &memory {
                remember(memory, &to_write, &plans, stored)?;
            }
            Ok(plans)
        };
        let plans = Box::pin(self.store.rewrite(keys, edit));
        self.committing = Some(PendingCommit { batch, plans });
        Ok(())
    }

    async fn await_commit(&mut self) -> Result<()> {
        let Some(PendingCommit { batch, plans }) = self.committing.take() else { return Ok(()) };
        for (item, plan) in batch.iter().zip(plans.await?) {
            self.report.record(&item.screened.record, &plan, &item.screened.notes);
        }
        Ok(())
    }
}

/// Writes a record if its plan says so, and gives the plan for the report.
fn put(
    screened: &Screened,
    replace: bool,
    memory: Option<&ImportedMemory>,
    stored: &mut Records,
) -> Result<Plan> {
    let record = &screened.record;
    let plan = screened.plan(stored.get(&record.key)?, replace)?;
    if let (Plan::Create(_), Some(memory), false) = (&plan, memory, replace)
        && memory.has_from_an_apply(&record.key, stored)?
    {
        return Ok(Plan::Skip(DELETED));
    }
    if let Plan::Create(_) | Plan::Change(_) = plan {
        let mut new = record.node.clone();
        // A user who is replaced is still the same person.
        let identity = stored.get(&record.key)?.and_then(|old| old.get([IDENTITY]));
        if let (Some(identity), Some(fields)) = (identity, new.children_mut()) {
            fields.insert(IDENTITY.into(), identity.clone());
        }
        stored.put(&record.key, new);
    }
    Ok(plan)
}

/// Remembers the records that the store now holds as the panel gave them.
fn remember(
    memory: &ImportedMemory,
    batch: &Batch,
    plans: &[Plan],
    stored: &mut Records,
) -> Result<()> {
    let mut given = Vec::new();
    for (item, plan) in batch.iter().zip(plans) {
        let Record { key, node, role, .. } = &item.screened.record;
        let is_news = match plan {
            Plan::Create(_) | Plan::Change(_) => true,
            Plan::Unchanged => !memory.has(key, stored)?,
            Plan::Skip(_) => false,
        };
        if is_news && *role == Role::Whole && item.has_panels_spelling {
            given.push((key, node));
        }
    }
    memory.remember(&given, stored)
}
