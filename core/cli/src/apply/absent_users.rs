//! The users whom a source still has, although they have been deleted or renamed in the store.
//!
//! Somebody else may have such a name by now, or get it later. For example, bob is deleted in the store and a
//! new bob is added there. The source's forward must not send the new bob's mail away, and its lists must not
//! gain him. If the old bob was renamed instead, the lists get his new name.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
};

use rosterd_plugin::{Key, Node, Result, fields::Index};
use rosterd_store::{Store, parse_record};

use super::{
    content::{Content, Given},
    memory::{Memory, identity_in},
    rules::{Rules, Versions, remembered_in},
};
use crate::user_references::{self, normalized, users_behind};

const USERS_AT_ONCE: usize = 512;

#[derive(Default)]
pub struct AbsentUsers {
    /// By their [`normalized`] name in the source. One who was renamed has their name in the store.
    new_names: HashMap<String, Option<String>>,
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
        let mut with_used_names = Vec::new();
        for given in content.records()? {
            let given = given?;
            if given.key.collection() == "users" && rules.departed.contains(given.key.name()) {
                with_used_names.push(given);
            }
            if with_used_names.len() == USERS_AT_ONCE {
                absent.add_among(&take(&mut with_used_names), users, rules, store).await?;
            }
        }
        if !with_used_names.is_empty() {
            absent.add_among(&with_used_names, users, rules, store).await?;
        }
        Ok(absent)
    }

    async fn add_among(
        &mut self,
        candidates: &[Given],
        users: &Memory,
        rules: &Rules,
        store: &Store,
    ) -> Result<()> {
        let keys: Vec<_> = candidates.iter().map(|given| given.key.clone()).collect();
        let records = store.raw_get(keys.clone()).await?.records;
        let rows = users.read_rows(&keys, store).await?;
        for ((given, json), row) in candidates.iter().zip(records).zip(rows) {
            let key = &given.key;
            let given = rules.entry(given)?;
            let record = json.map(|json| parse_record(key, &json)).transpose()?;
            let remembered = remembered_in(&users.row_key(key)?, row.as_ref(), key, Some(&given))?;
            let versions = Versions {
                key,
                stored: record.as_ref(),
                remembered: remembered.as_ref(),
                remembered_identity: row.as_ref().and_then(identity_in),
                given: Some(&given),
            };
            if !rules.is_somebody_else(versions) && rules.decide(versions).record.is_some() {
                continue;
            }
            let new_name = match &row {
                Some(row) => {
                    name_of_user_with(identity_in(row).unwrap_or(key.name()), store).await?
                }
                // Nothing says which of the name's users the source means.
                None => None,
            };
            self.new_names.insert(normalized(key.name()), new_name);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.new_names.is_empty()
    }

    /// What a record may become, if it is `stored` and the source would make it `wanted`.
    pub fn allow(&self, key: &Key, stored: Option<&Node>, wanted: Option<&Node>) -> Option<Node> {
        let is_forward =
            key.collection() == "aliases" && self.new_names.contains_key(&normalized(key.name()));
        if is_forward {
            return stored.cloned();
        }
        let stored_entries = stored.map(|stored| user_references::entries(key, stored));
        let stored_entries: HashSet<_> = stored_entries.into_iter().flatten().collect();
        let replace = |entry: &str| {
            let absent = users_behind(entry).find_map(|name| self.new_names.get(&name));
            match absent {
                Some(new_name) if !stored_entries.contains(entry) => new_name.clone(),
                _ => Some(entry.to_owned()),
            }
        };
        user_references::replaced(key, wanted?.clone(), replace)
    }
}

async fn name_of_user_with(identity: &str, store: &Store) -> Result<Option<String>> {
    let users = store.lookup_first(Index::UsersWithIdentity, identity, 1).await?.records;
    Ok(users.first().map(|(key, _)| key.name().to_owned()))
}
