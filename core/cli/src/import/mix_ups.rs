//! Refuses an export that would give one person's mail and files to another, because users have been
//! renamed, or names used again, since it was made.

use std::collections::HashMap;

use rosterd_plugin::{Error, Key, Result, fold_case};
use rosterd_store::{DepartedUsers, Store};

use super::spool::Spool;
use crate::owners::{self, identity_in_json};

/// A user in the export whose identity has left its name in the store.
struct Returning {
    key: Key,
    line: u64,
    has_own_identity: bool,
}

pub async fn refuse(export: &mut Spool, departed: &DepartedUsers, store: &Store) -> Result<()> {
    if departed.is_empty() {
        return Ok(());
    }
    let mut by_identity = HashMap::new();
    for spooled in export.read_again()? {
        let (origin, record) = spooled?;
        if record.key.collection() != "users" {
            continue;
        }
        let own = identity_in_json(&record.key, &record.json);
        let identity = fold_case(own.as_deref().unwrap_or(record.key.name())).to_string();
        if departed.contains(&identity) {
            let has_own_identity = own.is_some();
            by_identity.insert(
                identity,
                Returning { key: record.key, line: origin.line, has_own_identity },
            );
        }
    }
    if by_identity.is_empty() {
        return Ok(());
    }
    owners::each_user(store, |user, identity| compare(&by_identity, user, identity)).await
}

/// Compares one of the store's users with those who are to return.
fn compare(
    by_identity: &HashMap<String, Returning>,
    user: &Key,
    identity: Option<&str>,
) -> Result<()> {
    let with_identity = |identity| by_identity.get(&*fold_case(identity));
    if let Some(Returning { key, line, .. }) = with_identity(identity.unwrap_or(user.name()))
        && key != user
    {
        return Err(Error::invalid(format!(
            "line {line}: {key} is called {} now, and the two would share their mail and files; \
             rename that user back, or leave this line out",
            user.name()
        )));
    }
    if let Some(identity) = identity
        && let Some(Returning { line, has_own_identity: false, .. }) = with_identity(user.name())
    {
        return Err(Error::invalid(format!(
            "line {line}: this may be the earlier user of {user}, who would get the present one's \
             mail and files; rename or delete the present one first or, if the line is theirs, add \
             \"identity\": {identity:?} to it"
        )));
    }
    Ok(())
}
