//! Adds another server's records to what the store holds: read a batch, plan it, commit it.

use std::collections::{BTreeMap, HashMap};

use rosterd_check::limits::Allocation;
use rosterd_import::{Plan, Role};
use rosterd_plugin::{Error, Key, Node, Outcome, Result, Write, domain_of, json};
use rosterd_store::{Store, is_no_store};

use super::{
    Options,
    departed::{Screen, Screened},
    report::Report,
    spool::Spool,
};

/// A record takes two steps, so this fills one commit.
const RECORDS: usize = 2048;
/// How often a batch is planned, if others keep creating or deleting its records.
const MAX_TRIES: usize = 5;

/// Records of one collection, and so of one mount.
#[derive(Default)]
struct Batch {
    records: Vec<Screened>,
    roles: BTreeMap<Key, Role>,
}

struct Merge<'a> {
    options: &'a Options,
    store: &'a Store,
    /// Whether a dry run has found that it cannot read the store, which may not exist yet.
    store_is_unreadable: bool,
    /// The users and aliases that a dry run would add, by domain.
    additions: BTreeMap<String, Allocation>,
}

pub async fn run(
    spool: Spool,
    options: &Options,
    screen: &mut Screen,
    store: &Store,
    report: &mut Report,
) -> Result<()> {
    let mut merge =
        Merge { options, store, store_is_unreadable: false, additions: BTreeMap::new() };
    let mut batches = BTreeMap::<String, Batch>::new();
    for spooled in spool.into_parsed_records()? {
        let (mut record, notes) = spooled?;
        record.key = store.stored_key(record.key).await?;
        let screened = screen.check(record, notes, store).await?;
        let key = &screened.record.key;
        let batch = batches.entry(key.collection().into()).or_default();
        // A file store takes all its records at once, since each commit rewrites it.
        let full = batch.records.len() == RECORDS
            && (options.dry_run || !store.rewrites_store(key.collection()).unwrap_or(false));
        // An addition to a record must be planned after that record is written.
        let adds_to_batched_record = batch.roles.get(key) == Some(&Role::Whole);
        if full || adds_to_batched_record {
            merge.commit(std::mem::take(batch), report).await?;
        }
        batch.roles.insert(key.clone(), screened.record.role);
        batch.records.push(screened);
    }
    for batch in batches.into_values() {
        merge.commit(batch, report).await?;
    }
    merge.warn_of_full_domains(report).await
}

impl Merge<'_> {
    async fn commit(&mut self, batch: Batch, report: &mut Report) -> Result<()> {
        for _ in 0..MAX_TRIES {
            let stored = self.stored(&batch, report).await?;
            let mut plans = Vec::new();
            let mut write = Write::new();
            for screened in &batch.records {
                let mut plan =
                    screened.plan(stored.get(&screened.record.key), self.options.replace)?;
                if let Plan::Create(own) | Plan::Change(own) = &mut plan {
                    write.steps.append(&mut own.steps);
                }
                plans.push(plan);
            }
            if self.options.dry_run || matches!(self.store.write(write).await?, Outcome::Done(_)) {
                for (Screened { record, notes, .. }, plan) in batch.records.iter().zip(&plans) {
                    report.record(record, plan, notes);
                    if self.options.dry_run && matches!(plan, Plan::Create(_)) {
                        self.count_addition(&record.key);
                    }
                }
                return Ok(());
            }
        }
        Err(Error::unavailable("others keep creating or deleting the same records"))
    }

    fn count_addition(&mut self, key: &Key) {
        let Some(domain) = domain_of(key.name()) else { return };
        let added = self.additions.entry(domain.into()).or_default();
        added.users += u64::from(key.collection() == "users");
        added.aliases += u64::from(key.collection() == "aliases");
    }

    /// Tells a dry run of each domain that has no room for the users or aliases that it would get.
    async fn warn_of_full_domains(&self, report: &Report) -> Result<()> {
        if self.store_is_unreadable || !self.store.is_mounted("domains") {
            return Ok(());
        }
        for (name, added) in &self.additions {
            let domain = self.store.stored_key(Key::new("domains", name)?).await?;
            let record = self.store.get(&domain.path()).await?.found();
            let Some(record) = record.filter(|record| record.get(["limits"]).is_some()) else {
                continue;
            };
            let (limits, before) = self.store.allocation(&domain, &record).await?;
            let after = Allocation {
                users: before.users + added.users,
                aliases: before.aliases + added.aliases,
                ..before
            };
            if let Some(excess) = after.excess(before, limits) {
                report.audience.warn(
                    &report.bar,
                    format_args!("this would go over a limit of {domain}: {excess}"),
                );
            }
        }
        Ok(())
    }

    /// Those of the batch's records that the store holds.
    async fn stored(&mut self, batch: &Batch, report: &Report) -> Result<HashMap<Key, Node>> {
        let mut stored = HashMap::new();
        if self.store_is_unreadable {
            return Ok(stored);
        }
        let keys: Vec<_> = batch.roles.keys().cloned().collect();
        let snapshot = match self.store.raw_get(keys.clone()).await {
            Ok(snapshot) => snapshot,
            Err(error) if self.options.dry_run => {
                let reason = if is_no_store(&error) {
                    "it does not exist, and the import would create it".into()
                } else {
                    error.to_string()
                };
                report
                    .audience
                    .warn(&report.bar, format_args!("taking the store to be empty: {reason}"));
                self.store_is_unreadable = true;
                return Ok(stored);
            }
            Err(error) => return Err(error),
        };
        for (key, text) in keys.into_iter().zip(snapshot.records) {
            if let Some(text) = text {
                stored.insert(key, json::parse(text.as_bytes())?);
            }
        }
        Ok(stored)
    }
}
