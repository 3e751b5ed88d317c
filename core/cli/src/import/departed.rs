//! Keeps an import from another server from bringing back a user who has been deleted or renamed, and from
//! mixing them up with whoever has their name now.

use std::collections::HashMap;

use rosterd_accounts::names;
use rosterd_import::{Plan, Record, Role};
use rosterd_plugin::{Key, Node, Result, fold_case};
use rosterd_store::{DepartedUsers, Store, renamed_reference};

use super::Options;
use crate::{
    apply::{ImportedMemory, ImportedSource},
    owners::{self, identity_of},
    user_references::{self, AliasDomains, Reference},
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

/// Decides which of a source's records and references may pass.
pub struct Screen {
    departed: DepartedUsers,
    alias_domains: AliasDomains,
    replaces: bool,
    is_file: bool,
    /// What the store remembers of the users, if the source is a panel.
    panel_users: Option<ImportedMemory>,
    /// The users who have an identity in place of their name, by that identity. They are read only if a
    /// panel's users may be brought back.
    users_by_identity: HashMap<String, Key>,
}

/// A record of the source, ready to be planned.
pub struct Screened {
    pub record: Record,
    /// What to say once it is written.
    pub notes: Vec<String>,
    /// Why it must not be written, if it is about a name that has been used before.
    objection: Option<&'static str>,
}

impl Screened {
    /// What is done with it, given what is stored under its key.
    pub fn plan(&self, stored: Option<&Node>, replace: bool) -> Result<Plan> {
        Ok(match (self.record.plan(stored, replace)?, self.objection) {
            (Plan::Unchanged, _) => Plan::Unchanged,
            (_, Some(reason)) => Plan::Skip(reason),
            (plan, None) => plan,
        })
    }
}

/// What becomes of a name in one of a record's lists.
enum Listed {
    Stays,
    LeftOut(&'static str),
    Becomes(String),
}

impl Screen {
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
        let mut users_by_identity = HashMap::new();
        if panel_users.is_some() && options.replace && !departed.is_empty() {
            let note = |user: &Key, identity: Option<&str>| {
                if let Some(identity) = identity {
                    let identity = fold_case(identity).into_owned();
                    users_by_identity.entry(identity).or_insert_with(|| user.clone());
                }
                Ok(())
            };
            owners::each_user(store, note).await?;
        }
        let is_file = matches!(source, SourceKind::File);
        let alias_domains = if departed.is_empty() {
            AliasDomains::default()
        } else {
            AliasDomains::read(store).await?
        };
        Ok(Self {
            departed,
            alias_domains,
            replaces: options.replace,
            is_file,
            panel_users,
            users_by_identity,
        })
    }

    /// Takes the users whom this import does not bring out of a record's lists, with a note for each. It
    /// must see every record, in the order of the source.
    pub async fn check(
        &mut self,
        mut record: Record,
        mut notes: Vec<String>,
        store: &Store,
    ) -> Result<Screened> {
        if self.departed.is_empty() || record.role != Role::Whole {
            return Ok(Screened { record, notes, objection: None });
        }
        self.alias_domains.add_if_alias_domain(&record.key, &record.node);
        let mut objection = None;
        // An alias with a user's name is their forward.
        if matches!(record.key.collection(), "users" | "aliases") {
            objection = self.objection_to_user(record.key.name(), store).await?;
        }
        if objection.is_none() {
            objection = self.screen_references(&mut record, &mut notes, store).await?;
        }
        Ok(Screened { record, notes, objection })
    }

    /// Gives the reason if nothing is left of the record.
    async fn screen_references(
        &self,
        record: &mut Record,
        notes: &mut Vec<String>,
        store: &Store,
    ) -> Result<Option<&'static str>> {
        let key = &record.key;
        let mut new_names = HashMap::new();
        for reference in user_references::all(key, &record.node) {
            let name = &reference.name;
            match self.listed_as(name, store).await? {
                Listed::Stays => {}
                Listed::LeftOut(reason) => {
                    notes.push(format!("{key}: {name} is left out: {reason}"));
                    new_names.insert(reference, None);
                }
                Listed::Becomes(new_name) => {
                    notes.push(format!("{key}: {name} becomes {new_name}, as in the store"));
                    new_names.insert(reference, Some(new_name));
                }
            }
        }
        if new_names.is_empty() {
            return Ok(None);
        }
        let replace = |reference: &Reference| match new_names.get(reference) {
            Some(new_name) => new_name.clone(),
            None => Some(reference.name.clone()),
        };
        match user_references::replaced(key, record.node.clone(), replace) {
            Some(rest) => record.node = rest,
            None => return Ok(Some(NO_TARGET)),
        }
        Ok(None)
    }

    async fn listed_as(&self, entry: &str, store: &Store) -> Result<Listed> {
        let behind = self.alias_domains.users_behind(entry);
        if !behind.iter().any(|name| self.departed.contains(name)) {
            return Ok(Listed::Stays);
        }
        for name in behind {
            let objection = self.objection_to_user(&name, store).await?;
            let has_user = names::read(store, "users", &name).await?.is_some();
            let has_alias = names::read(store, "aliases", &name).await?.is_some();
            let reason = match objection {
                // The operator may have kept the address, as an alias that leads to a renamed user.
                Some(reason) if has_user || !has_alias => reason,
                _ if has_user || has_alias => break,
                _ => continue,
            };
            if reason == RENAMED
                && let Some(renamed) = self.users_by_identity.get(&*fold_case(&name))
            {
                let old = Key::new("users", &name)?;
                return Ok(Listed::Becomes(renamed_reference(entry, &old, renamed)));
            }
            return Ok(Listed::LeftOut(reason));
        }
        Ok(Listed::Stays)
    }

    /// Why the source's user of this name does not arrive, if that is so.
    async fn objection_to_user(&self, name: &str, store: &Store) -> Result<Option<&'static str>> {
        if !self.departed.contains(name) {
            return Ok(None);
        }
        let key = store.stored_key(Key::new("users", name)?).await?;
        let Some(user) = names::read(store, "users", key.name()).await? else {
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
        // A later user of the name would come back with the first one's mail.
        if panel_users.had_own_identity(&Key::new("users", name)?, store).await? {
            return Ok(Some(SEVERAL_USERS));
        }
        if self.users_by_identity.contains_key(&*fold_case(name)) {
            return Ok(Some(RENAMED));
        }
        Ok(None)
    }
}
