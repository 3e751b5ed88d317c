//! Taking a change back, as far as the caller could do that by hand.

use std::collections::{BTreeMap, BTreeSet};

use rosterd_accounts::Suspension;
use rosterd_history::{Change, Id, row};
use rosterd_plugin::{
    Error, Key, Path, Result,
    admin::{
        Failure, FailureKind,
        history::{Undo, Undone},
    },
    fields::{ADMIN_MAY_ENABLE, IDENTITY, Known},
};

use super::Answered;
use crate::{
    Answer,
    call::Call,
    reach::{
        DISABLED, Opened, Reach,
        history::{HistoryFilter, former_name},
    },
};

/// The most fields that a reply names as kept.
const MAX_KEPT: usize = 100;

/// The records in which the caller can see a change, each with all that the change did to it. An undo
/// takes back what they cannot see in such a record too, so that must pass the rules as well.
#[derive(Default)]
struct Theirs {
    changes: BTreeMap<Key, Vec<Change>>,
    /// Whether the caller made it, or someone whom they manage.
    is_by_one_of_them: bool,
}

impl Answered for Undo {
    async fn answer(self, call: Call<'_>) -> Answer<Undone> {
        call.require_writing()?;
        call.require_grants("undos")?;
        if self.credentials {
            call.require_operator()?;
        }
        let id: Id = self.id.parse()?;
        let unknown =
            || Failure::new(FailureKind::Absent, format!("the history has no change {id}"));
        let only = match &call.reach {
            Some(reach) => {
                let theirs = find_theirs(&call, reach, id).await?;
                if theirs.changes.is_empty() {
                    return Err(unknown());
                }
                Some(allow(reach, &theirs).await?)
            }
            None => None,
        };
        let mut kept = Vec::new();
        let schema = call.schema();
        let undone = call.unchecked.undo_in(only.as_ref(), id, self.credentials, |batch| {
            for field in batch.kept.iter().take(MAX_KEPT - kept.len()) {
                // The name of a closed field is not theirs to learn, so its record stands for it.
                let is_closed = only.is_some()
                    && schema
                        .place(field.path.names())
                        .field()
                        .is_none_or(|field| !field.is_secret && field.shown_to > call.role());
                match field.path.key().filter(|_| is_closed) {
                    Some(record) => kept.push(format!("{record}: {}", field.reason)),
                    None => kept.push(field.to_string()),
                }
            }
        });
        let summary = undone.await?.found().ok_or_else(unknown)?;
        call.admin.accounts.end_sessions_after(Suspension::OF_ANYBODY).await;
        Ok(Undone { id: summary.id.map(|id| id.to_string()), records: summary.records, kept })
    }
}

async fn find_theirs(call: &Call<'_>, reach: &Reach, id: Id) -> Result<Theirs> {
    let mut filter = HistoryFilter::new(reach);
    let mut theirs = Theirs::default();
    let mut seen = BTreeSet::new();
    let mut rows = call.unchecked.history(&Path::root(), None)?;
    while let Some(row) = rows.next_row().await? {
        if filter.may_concern(&row) {
            for entry in row::read(&row)?.iter().rev() {
                let changes = filter.changes_in(entry).await?;
                if entry.id != id {
                    continue;
                }
                theirs.is_by_one_of_them = filter.actor_in_reach(entry).await?.is_some();
                seen.extend(changes.iter().filter_map(|(change, _)| change.path.key()));
                for change in entry.changes.iter().rev() {
                    let Some(key) = change.path.key().filter(|key| reach.has_name(key)) else {
                        continue;
                    };
                    theirs.changes.entry(key).or_default().push(change.clone());
                }
            }
        }
        // A row is named for its first id, so this one is the last that can hold the change.
        if row::first_id(row.key.name())? < id {
            break;
        }
    }
    theirs.changes.retain(|key, _| seen.contains(key));
    Ok(theirs)
}

/// Refuses the undo unless the caller may take back all of their part. Gives its records.
async fn allow(reach: &Reach, theirs: &Theirs) -> Result<BTreeSet<Key>> {
    for (key, changes) in &theirs.changes {
        reach.catch_up(key).await?;
        let record = reach.open(key).await?;
        reach.allow_change_in(&record).await?;
        for change in changes {
            allow_change(reach, &record, change, theirs.is_by_one_of_them).await?;
        }
    }
    Ok(theirs.changes.keys().cloned().collect())
}

async fn allow_change(
    reach: &Reach,
    record: &Opened<'_>,
    change: &Change,
    is_by_one_of_them: bool,
) -> Result<()> {
    let operators_alone =
        || Error::denied(format!("only an operator can take this back in {}", record.key));
    let is_whole_record = change.creates_record() || change.deletes_record();
    if is_whole_record && !is_by_one_of_them {
        return Err(operators_alone());
    }
    if let Some(former) = former_name(change) {
        let former = reach.open(former).await.map_err(|_| operators_alone())?;
        return reach.allow_rename(record, &former).await;
    }
    if change.creates_record() {
        return reach.allow_removal(record).await;
    }
    if change.deletes_record() {
        return Ok(());
    }
    let name = change.path.fields().next().unwrap_or_default();
    if name == IDENTITY && is_by_one_of_them {
        // A rename sets it.
        return Ok(());
    }
    if name == ADMIN_MAY_ENABLE {
        return reach.allow_field(record, &record.key.path().child(DISABLED)?, None);
    }
    allow_fields(reach, record, &change.path, change)
}

/// Checks each field at or below `path` that the change wrote, as a write of what it held before.
fn allow_fields(reach: &Reach, record: &Opened, path: &Path, change: &Change) -> Result<()> {
    let below = || path.names().skip(change.path.depth());
    let [old, new] = [&change.old, &change.new].map(|side| side.as_ref()?.get(below()));
    if record.schema.place(path.names()).known() != Known::Parent {
        return reach.allow_field(record, path, old);
    }
    for name in old.into_iter().chain(new).flat_map(|side| side.children().keys()) {
        allow_fields(reach, record, &path.child(name)?, change)?;
    }
    Ok(())
}
