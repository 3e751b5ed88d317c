//! Keeps an import from another server from bringing back a user who has been deleted or renamed, and from
//! mixing them up with whoever has their name now.

use std::collections::HashSet;

use rosterd_import::{Plan, Record, Role};
use rosterd_plugin::{Key, Node, Result, fold_case};
use rosterd_store::{DepartedUsers, Store};

use super::Options;
use crate::{
    apply::{ImportedMemory, ImportedSource},
    owners::{self, identity_of},
    user_references::{self, users_behind},
};

const DEPARTED: &str =
    "a user of this name has been deleted or renamed; --replace imports it anyway";
const RENAMED: &str = "the user of this name has been renamed, and still has that mail";
const SEVERAL_USERS: &str =
    "this name has had more than one user, and the source may mean an earlier one";
const SEVERAL_USERS_IN_FILE: &str =
    "this name has had more than one user; if the file means the present one, give --replace";
const NO_TARGET: &str = "it leads only to users who have been deleted or renamed";

/// What kind of source is imported.
#[derive(Clone, Copy)]
pub enum SourceKind<'a> {
    /// Somebody may have just written it, and `--replace` then says that it means the present users.
    File,
    Query,
    /// Its users always get the mail under their name, and never a fresh identity.
    Panel(&'a ImportedSource),
}

pub struct UsedNames {
    departed: DepartedUsers,
    replaces: bool,
    is_file: bool,
    /// What the store remembers of the users, if the source is a panel.
    panel_users: Option<ImportedMemory>,
    /// The identities that users have in place of their names. They are read only if a panel's users may
    /// be brought back.
    stored_identities: HashSet<String>,
}

async fn read_record(collection: &str, name: &str, store: &Store) -> Result<Option<(Key, Node)>> {
    if !store.is_mounted(collection) {
        return Ok(None);
    }
    let key = store.stored_key(Key::new(collection, name)?).await?;
    Ok(store.get(&key.path()).await?.found().map(|record| (key, record)))
}

impl UsedNames {
    pub async fn read(options: &Options, source: SourceKind<'_>, store: &Store) -> Result<Self> {
        let departed = match store.departed_users().await {
            // The store may not exist yet. A dry run says so when it reads its first records.
            Err(_) if options.dry_run => DepartedUsers::default(),
            read => read?,
        };
        let panel_users = match source {
            SourceKind::Panel(panel) => Some(panel.memory_of("users")),
            SourceKind::File | SourceKind::Query => None,
        };
        let mut stored_identities = HashSet::new();
        if panel_users.is_some() && options.replace && !departed.is_empty() {
            let note = |_: &Key, identity: Option<&str>| {
                stored_identities.extend(identity.map(|identity| fold_case(identity).to_string()));
                Ok(())
            };
            owners::each_user(store, note).await?;
        }
        let is_file = matches!(source, SourceKind::File);
        Ok(Self { departed, replaces: options.replace, is_file, panel_users, stored_identities })
    }

    /// Takes the users whom this import does not bring out of a record's lists, with a note for each.
    /// Gives the reason if the record must not be written at all.
    pub async fn screen(
        &self,
        record: &mut Record,
        notes: &mut Vec<String>,
        store: &Store,
    ) -> Result<Option<&'static str>> {
        if self.departed.is_empty() || record.role != Role::Whole {
            return Ok(None);
        }
        // An alias with a user's name is their forward.
        if matches!(record.key.collection(), "users" | "aliases")
            && let Some(reason) = self.objection_to_user(record.key.name(), store).await?
        {
            return Ok(Some(reason));
        }
        let mut left_out = HashSet::new();
        for entry in user_references::entries(&record.key, &record.node) {
            if let Some(reason) = self.objection_to_entry(&entry, store).await? {
                notes.push(format!("{}: {entry} is left out: {reason}", record.key));
                left_out.insert(entry);
            }
        }
        if left_out.is_empty() {
            return Ok(None);
        }
        let keep = |entry: &str| if left_out.contains(entry) { None } else { Some(entry.into()) };
        match user_references::replaced(&record.key, record.node.clone(), keep) {
            Some(rest) => record.node = rest,
            None => return Ok(Some(NO_TARGET)),
        }
        Ok(None)
    }

    async fn objection_to_entry(&self, entry: &str, store: &Store) -> Result<Option<&'static str>> {
        for name in users_behind(entry) {
            let Some(reason) = self.objection_to_user(&name, store).await? else { continue };
            // The operator may have kept the address, as an alias that leads to a renamed user.
            let is_only_alias = read_record("users", &name, store).await?.is_none()
                && read_record("aliases", &name, store).await?.is_some();
            if !is_only_alias {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// Why the source's user of this name does not arrive, if that is so.
    async fn objection_to_user(&self, name: &str, store: &Store) -> Result<Option<&'static str>> {
        if !self.departed.contains(name) {
            return Ok(None);
        }
        let Some((key, user)) = read_record("users", name, store).await? else {
            return self.objection_to_return(name, store).await;
        };
        // One who has no identity of their own is the name's first user, back after an undo.
        if identity_of(&key, &user).is_none() {
            return Ok(None);
        }
        Ok(match (self.is_file, self.replaces) {
            (true, true) => None,
            (true, false) => Some(SEVERAL_USERS_IN_FILE),
            (false, _) => Some(SEVERAL_USERS),
        })
    }

    /// Why a user who has left this name must not come back, if that is so.
    async fn objection_to_return(&self, name: &str, store: &Store) -> Result<Option<&'static str>> {
        if !self.replaces {
            return Ok(Some(DEPARTED));
        }
        let Some(panel_users) = &self.panel_users else { return Ok(None) };
        if self.stored_identities.contains(&*fold_case(name)) {
            return Ok(Some(RENAMED));
        }
        // A later user of the name would come back with the first one's mail.
        if panel_users.had_own_identity(&Key::new("users", name)?, store).await? {
            return Ok(Some(SEVERAL_USERS));
        }
        Ok(None)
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
