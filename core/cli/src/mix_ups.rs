//! Refuses an export that would give one person's mail and files to another, because users have been
//! renamed, or names used again, between its state and the store's.

use std::collections::HashMap;

use rosterd_plugin::{Error, Key, Result, backend::Record, fold_case};
use rosterd_store::Store;

use crate::owners::{self, identity_in_json};

/// A user in the export who has an `identity`, or whose name may be somebody else's identity.
struct Arriving {
    key: Key,
    line: u64,
    has_own_identity: bool,
}

/// Each record of the export comes with the number of its line, which is 0 if that is not known.
/// `is_compared` chooses among the stored users, by their key and their identity.
pub async fn refuse(
    export: impl Iterator<Item = Result<(u64, Record)>>,
    may_have_had_another_user: impl Fn(&str) -> bool,
    is_compared: impl Fn(&Key, Option<&str>) -> bool,
    store: &Store,
) -> Result<()> {
    let mut by_identity = HashMap::<String, Vec<Arriving>>::new();
    for numbered in export {
        let (line, record) = numbered?;
        if record.key.collection() != "users" {
            continue;
        }
        let own = identity_in_json(&record.key, &record.json);
        if own.is_some() || may_have_had_another_user(record.key.name()) {
            let identity = fold_case(own.as_deref().unwrap_or(record.key.name())).to_string();
            let user = Arriving { key: record.key, line, has_own_identity: own.is_some() };
            by_identity.entry(identity).or_default().push(user);
        }
    }
    if by_identity.is_empty() {
        return Ok(());
    }
    let compare_if_chosen = |user: &Key, identity: Option<&str>| {
        if is_compared(user, identity) { compare(&by_identity, user, identity) } else { Ok(()) }
    };
    owners::each_user(store, compare_if_chosen).await
}

fn refusal(line: u64, reason: String) -> Error {
    let error = Error::invalid(reason);
    if line == 0 { error } else { error.at(format_args!("line {line}")) }
}

/// Compares one of the store's users with those who arrive.
fn compare(
    by_identity: &HashMap<String, Vec<Arriving>>,
    user: &Key,
    identity: Option<&str>,
) -> Result<()> {
    let with_identity =
        |identity| by_identity.get(&*fold_case(identity)).map_or(&[][..], Vec::as_slice);
    // Two users whom the export itself gives one identity share it on purpose.
    let sharing = with_identity(identity.unwrap_or(user.name()));
    if let Some(Arriving { key, line, .. }) = sharing.first()
        && sharing.iter().all(|arriving| arriving.key != *user)
    {
        return Err(refusal(
            *line,
            format!(
                "{key} is called {} in the store, and the two would share their mail and \
             files; first rename that user to {}, or delete them",
                user.name(),
                key.name()
            ),
        ));
    }
    let is_by_name_alone = |arriving: &&Arriving| !arriving.has_own_identity;
    if let Some(identity) = identity
        && let Some(Arriving { line, .. }) =
            with_identity(user.name()).iter().find(is_by_name_alone)
    {
        return Err(refusal(
            *line,
            format!(
                "this may be the earlier user of {user}, who would get the present one's \
             mail and files; rename or delete the present one first or, if the line is theirs, add \
             \"identity\": {identity:?} to it"
            ),
        ));
    }
    Ok(())
}
