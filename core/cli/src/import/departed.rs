//! Keeps an import from another server from bringing back a user who has been deleted or renamed, and from
//! mixing them up with whoever has their name now.

use std::collections::HashSet;

use rosterd_import::{Plan, Record, Role};
use rosterd_plugin::{Key, Result, fold_case};
use rosterd_store::{DepartedUsers, Store};

use super::Options;
use crate::owners::{self, identity_of};

const DEPARTED: &str =
    "a user of this name has been deleted or renamed; --replace imports it anyway";
const RENAMED: &str = "the user of this name has been renamed, and still has that mail";
const OTHER_OWNER: &str =
    "this name has had more than one user, and the source may mean an earlier one";

pub struct UsedNames {
    departed: DepartedUsers,
    replaces: bool,
    /// A panel's user always gets the mail under their name, and never a fresh identity.
    is_panel: bool,
    /// The identities of renamed users. They are read only if a panel's users may be brought back.
    of_renamed_users: HashSet<String>,
}

/// The names that users have left. The store of a dry run may not exist yet, and then has none.
pub async fn read(options: &Options, store: &Store) -> Result<DepartedUsers> {
    match store.departed_users().await {
        Err(_) if options.dry_run => Ok(DepartedUsers::default()),
        read => read,
    }
}

impl UsedNames {
    pub async fn read(options: &Options, is_panel: bool, store: &Store) -> Result<Self> {
        let departed = read(options, store).await?;
        let mut of_renamed_users = HashSet::new();
        if is_panel && options.replace && !departed.is_empty() {
            owners::each_user(store, |_, identity| {
                of_renamed_users.extend(identity.map(|identity| fold_case(identity).to_string()));
                Ok(())
            })
            .await?;
        }
        Ok(Self { departed, replaces: options.replace, is_panel, of_renamed_users })
    }

    /// Why a user or their forward must not be written, if that is so.
    pub async fn objection(&self, record: &Record, store: &Store) -> Result<Option<&'static str>> {
        let name = record.key.name();
        let is_user = record.key.collection() == "users";
        let is_about_user = is_user || record.key.collection() == "aliases";
        if !is_about_user || record.role != Role::Whole || !self.departed.contains(name) {
            return Ok(None);
        }
        let key = store.stored_key(Key::new("users", name)?).await?;
        Ok(match store.get(&key.path()).await?.found() {
            // The first owner of the name is back, as after an undo.
            Some(user) if identity_of(&key, &user).is_none() => None,
            Some(_) if self.is_panel || (!is_user && !self.replaces) => Some(OTHER_OWNER),
            Some(_) => None,
            None if !self.replaces => Some(DEPARTED),
            None if is_user && self.of_renamed_users.contains(&*fold_case(name)) => Some(RENAMED),
            None => None,
        })
    }
}

/// What is done with a record that has this plan and this objection.
pub fn overrule(plan: Plan, objection: Option<&'static str>) -> Plan {
    match (plan, objection) {
        (Plan::Unchanged, _) => Plan::Unchanged,
        (_, Some(reason)) => Plan::Skip(reason),
        (plan, None) => plan,
    }
}
