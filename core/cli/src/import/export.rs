//! Importing what `export` wrote.

use std::sync::Arc;

use rosterd_import::Role;
use rosterd_plugin::{Key, Node, Result, fields::Schema};
use rosterd_store::{Overwrite, Store, is_mark_of_used_name, is_no_store, reserved};

use super::{
    Options,
    audience::Audience,
    jsonl,
    problems::Problems,
    spool::{Origin, Spool},
};
use crate::{batches::Batches, mix_ups, owners::identity_of, progress};

/// An export that has been read and checked.
struct Export {
    records: Spool,
    marks_of_used_names: Vec<(Key, Node)>,
    /// Whether any user has an identity that is not their name.
    has_identities: bool,
}

pub async fn import(
    options: &Options,
    store: &Store,
    schema: Arc<Schema>,
    audience: &Audience,
) -> Result<String> {
    let refused = |error| options.nothing_imported(error);
    let mut export = check(options, store, schema, audience).map_err(refused)?;
    match refuse_mix_ups(&mut export, store).await {
        Err(error) if options.dry_run && is_no_store(&error) => {}
        compared => compared.map_err(refused)?,
    }
    if options.dry_run {
        return Ok(format!("would import {}", progress::count(export.records.records(), "record")));
    }
    store.restore_marks_of_used_names(&export.marks_of_used_names).await?;
    restore(export.records, store, audience).await
}

/// An export may be a backup, so a value that rosterd cannot use is reported and kept.
fn check(
    options: &Options,
    store: &Store,
    schema: Arc<Schema>,
    audience: &Audience,
) -> Result<Export> {
    let mut records = Spool::new()?;
    let mut marks_of_used_names = Vec::new();
    let mut has_identities = false;
    let (input, bar) = options.open(audience)?;
    let mut problems = Problems::new(&options.file, bar, schema, audience.clone());
    jsonl::read(input, |line, written, key, node| {
        if is_mark_of_used_name(&key) {
            marks_of_used_names.push((key, node));
            return Ok(());
        }
        if is_upkeep_of_shared_store(&key) {
            return Ok(());
        }
        let (key, node) = options.reading.complete(key, node)?;
        store.check_writable(key.collection())?;
        let place = store.schema().place([key.collection(), key.name()]);
        let node = place.without_nulls(node).unwrap_or_default();
        has_identities |= identity_of(&key, &node).is_some();
        problems.check(line, &key, &node);
        records.push(&Origin { line, role: Role::Whole, notes: Vec::new() }, written, &key, &node)
    })?;
    records.refuse_duplicates()?;
    problems.summarise();
    Ok(Export { records, marks_of_used_names, has_identities })
}

async fn refuse_mix_ups(export: &mut Export, store: &Store) -> Result<()> {
    let departed = store.departed_users().await?;
    if departed.is_empty() && !export.has_identities {
        return Ok(());
    }
    let spooled = export.records.read_again()?;
    let numbered = spooled.map(|spooled| spooled.map(|(origin, record)| (origin.line, record)));
    mix_ups::refuse(numbered, |name| departed.contains(name), |_, _| true, store).await
}

/// Release 0.1.0 exports the history and the indexes of a store that it shares with this version.
fn is_upkeep_of_shared_store(key: &Key) -> bool {
    reserved::contains(key.collection()) && key.collection() != reserved::MARKS
}

/// Writes the records of an export over whatever the store holds.
async fn restore(spool: Spool, store: &Store, audience: &Audience) -> Result<String> {
    let total = spool.records();
    let mut batches = Batches::new(store, Overwrite::KeepingIdentities);
    let bar = audience.show(progress::records("importing", Some(total)));
    let commit = async {
        for spooled in spool.into_records()? {
            let (_, record) = spooled?;
            batches.put(record).await?;
            bar.inc(1);
        }
        batches.finish().await
    };
    let committed = commit.await;
    bar.finish_and_clear();
    committed.map_err(|error| {
        error.at(format_args!("stopped after {} of {total} records", batches.committed))
    })?;
    Ok(format!("imported {}", progress::count(total, "record")))
}
