//! Keeps an import from another server from bringing back a user who has been deleted or renamed, and from
//! mixing them up with whoever has their name now.

use std::collections::HashSet;

use rosterd_accounts::names::targets_in;
use rosterd_import::{Plan, Record, Role};
use rosterd_plugin::{Key, Result, fold_case};
use rosterd_store::{DepartedUsers, Store};

use super::Options;
use crate::owners::{self, identity_of, user_behind};

const DEPARTED: &str =
    "a user of this name has been deleted or renamed; --replace imports it anyway";
const RENAMED: &str = "the user of this name has been renamed, and still has that mail";
const OTHER_OWNER: &str =
    "a name here has had more than one user, and the source may mean an earlier one";

pub struct UsedNames {
    departed: DepartedUsers,
    replaces: bool,
    /// A panel's user always gets the mail under their name, and never a fresh identity.
    is_panel: bool,
    /// The identities that users have in place of their names. They are read only if a panel's users may
    /// be brought back.
    stored_identities: HashSet<String>,
}

/// Who has a name that a user has left.
#[derive(PartialEq)]
enum Owner {
    Nobody,
    /// That user is back, as after an undo.
    Same,
    Other,
}

async fn owner_of(name: &str, store: &Store) -> Result<Owner> {
    let key = store.stored_key(Key::new("users", name)?).await?;
    Ok(match store.get(&key.path()).await?.found() {
        None => Owner::Nobody,
        Some(user) if identity_of(&key, &user).is_none() => Owner::Same,
        Some(_) => Owner::Other,
    })
}

impl UsedNames {
    pub async fn read(options: &Options, is_panel: bool, store: &Store) -> Result<Self> {
        let departed = match store.departed_users().await {
            // The store may not exist yet. A dry run says so when it reads its first records.
            Err(_) if options.dry_run => DepartedUsers::default(),
            read => read?,
        };
        let mut stored_identities = HashSet::new();
        if is_panel && options.replace && !departed.is_empty() {
            let note = |_: &Key, identity: Option<&str>| {
                stored_identities.extend(identity.map(|identity| fold_case(identity).to_string()));
                Ok(())
            };
            owners::each_user(store, note).await?;
        }
        Ok(Self { departed, replaces: options.replace, is_panel, stored_identities })
    }

    /// Why a user or an alias must not be written, if that is so.
    pub async fn objection(&self, record: &Record, store: &Store) -> Result<Option<&'static str>> {
        let is_alias = record.key.collection() == "aliases";
        let is_user = record.key.collection() == "users";
        if self.departed.is_empty() || record.role != Role::Whole || !(is_user || is_alias) {
            return Ok(None);
        }
        // In a file that somebody wrote, --replace says that it means the present users.
        let may_mean_earlier_user = self.is_panel || (is_alias && !self.replaces);
        if is_alias && may_mean_earlier_user {
            for name in targets_in(&record.node).iter().map(|target| user_behind(target)) {
                if self.departed.contains(&name) && owner_of(&name, store).await? == Owner::Other {
                    return Ok(Some(OTHER_OWNER));
                }
            }
        }
        let name = record.key.name();
        if !self.departed.contains(name) {
            return Ok(None);
        }
        Ok(match owner_of(name, store).await? {
            Owner::Other if may_mean_earlier_user => Some(OTHER_OWNER),
            Owner::Nobody if !self.replaces => Some(DEPARTED),
            Owner::Nobody if self.stored_identities.contains(&*fold_case(name)) => Some(RENAMED),
            Owner::Nobody | Owner::Same | Owner::Other => None,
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
