//! Keeps an import from bringing back a user who has been deleted or renamed, or their forward.

use rosterd_import::{Plan, Record};
use rosterd_plugin::{Key, Result};
use rosterd_store::{DepartedUsers, Store};

use super::Options;
use crate::apply::identity_of;

/// What is done in place of creating such a record.
pub const SKIP: Plan =
    Plan::Skip("a user of this name has been deleted or renamed; --replace imports it anyway");

/// The users whom this import must not bring back.
pub async fn read(options: &Options, store: &Store) -> Result<DepartedUsers> {
    if options.replace {
        return Ok(DepartedUsers::default());
    }
    match store.departed_users().await {
        // The store may not exist yet. A dry run says so when it reads its first records.
        Err(_) if options.dry_run => Ok(DepartedUsers::default()),
        read => read,
    }
}

/// Whether a record must not be created if the store lacks it.
pub async fn would_revive(
    departed: &DepartedUsers,
    record: &Record,
    store: &Store,
) -> Result<bool> {
    let name = record.key.name();
    match record.key.collection() {
        "users" => Ok(departed.contains(name)),
        "aliases" if departed.contains(name) => {
            // The forward is right only for the first owner of the name, whom an undo may have restored.
            let key = store.stored_key(Key::new("users", name)?).await?;
            let user = store.get(&key.path()).await?.found();
            Ok(user.is_none_or(|user| identity_of(&key, &user).is_some()))
        }
        _ => Ok(false),
    }
}
