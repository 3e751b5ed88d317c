//! The users whom a panel still has, although they have been deleted or renamed in the store.
//!
//! Somebody else may have such a name by now, or get it later. For example, bob is deleted in the store and a
//! new bob is added there. The panel's forward must not send the new bob's mail away, and its lists must not
//! gain him.

use std::collections::HashSet;

use rosterd_plugin::{Key, Node, Result};
use rosterd_store::Store;

use super::{
    content::Content,
    memory::{Entry, Memory, identity_in},
    rules::{Rules, Versions, comparable},
};
use crate::user_references::{self, normalized, users_behind};

/// The names are [`normalized`].
#[derive(Default)]
pub struct AbsentUsers {
    names: HashSet<String>,
    /// Those of the names that the operator has kept as an alias, such as one that leads to a renamed user.
    kept_as_alias: HashSet<String>,
}

impl AbsentUsers {
    /// `users` is the memory of the source's users.
    pub async fn find(
        content: &Content,
        users: &Memory,
        rules: &Rules,
        store: &Store,
    ) -> Result<Self> {
        let mut absent = Self::default();
        if rules.departed.is_empty() {
            return Ok(absent);
        }
        for given in content.records()? {
            let given = given?;
            let key = &given.key;
            if key.collection() != "users" || !rules.departed.contains(key.name()) {
                continue;
            }
            let given = rules.entry(&given)?;
            let (stored, row) = users.read_with_row(key, store).await?;
            let row_key = users.row_key(key)?;
            let remembered = row.as_ref().map(|row| Entry::from_row(&row_key, row)).transpose()?;
            let remembered = remembered.map(|entry| comparable(key, entry, Some(&given)));
            let versions = Versions {
                key,
                stored: stored.as_ref(),
                remembered: remembered.as_ref(),
                remembered_identity: row.as_ref().and_then(identity_in),
                given: Some(&given),
            };
            if rules.is_somebody_else(versions) || rules.decide(versions).record.is_none() {
                absent.names.insert(normalized(key.name()));
                if stored.is_none() && has_alias(key.name(), store).await? {
                    absent.kept_as_alias.insert(normalized(key.name()));
                }
            }
        }
        Ok(absent)
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// What a record may become, if it is `stored` and the source would make it `wanted`.
    pub fn allow(&self, key: &Key, stored: Option<&Node>, wanted: Option<&Node>) -> Option<Node> {
        let is_forward =
            key.collection() == "aliases" && self.names.contains(&normalized(key.name()));
        if is_forward {
            return stored.cloned();
        }
        let stored_entries = stored.map(|stored| user_references::entries(key, stored));
        let stored_entries: HashSet<_> = stored_entries.into_iter().flatten().collect();
        let is_absent = |name| self.names.contains(&name) && !self.kept_as_alias.contains(&name);
        let is_withheld =
            |entry: &str| !stored_entries.contains(entry) && users_behind(entry).any(is_absent);
        user_references::without(key, wanted?.clone(), is_withheld)
    }
}

async fn has_alias(name: &str, store: &Store) -> Result<bool> {
    let alias = Key::new("aliases", name)?;
    Ok(store.is_mounted("aliases") && store.get(&alias.path()).await?.found().is_some())
}
