//! The users whom a source still names, although they have been deleted or renamed in the store.
//!
//! Somebody else may have such a name by now, or get it later, and must not get the mail or the rights that
//! the source gives to it. So both versions of the source's record are put into the store's terms before they
//! are merged.
//!
//! For example, the source's list was `[amy, bob]` and is now `[amy, bob, zoe]`. If bob has been deleted in the
//! store, the change to merge is from `[amy]` to `[amy, zoe]`. If he has been renamed to rob, it is from
//! `[amy, rob]` to `[amy, rob, zoe]`. The store still remembers the list as the source gave it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem::take,
    sync::Arc,
};

use rosterd_plugin::{Key, Node, Result, json};
use rosterd_store::{DepartedUsers, Store, parse_record, renamed_reference};

use super::{
    content::{Content, Given},
    memory::{Entry, Memory, identity_in},
    rules::{Rules, Versions, remembered_in},
    target::Target,
};
use crate::{
    owners::user_with_identity,
    user_references::{self, AliasDomains, Reference, normalized},
};

const USERS_AT_ONCE: usize = 512;

/// What has become of one of the source's users.
enum Fate {
    /// They have their name in the store, or get it by this apply.
    Present,
    Deleted,
    RenamedTo(Key),
}

/// Every name in it is [`normalized`].
#[derive(Default)]
pub struct FormerUsers {
    departed: Arc<DepartedUsers>,
    alias_domains: AliasDomains,
    /// The source's users whose names somebody has left in the store.
    fates: HashMap<String, Fate>,
    /// For the other such names in the source, the first user of that name, if they have been renamed.
    first_owners: HashMap<String, Key>,
}

/// The versions of a source's record, in the store's terms. An alias that has lost all its targets is none.
pub struct Translated {
    pub remembered: Option<Entry>,
    pub given: Option<Entry>,
}

impl FormerUsers {
    /// `users` is the memory of the source's users.
    pub async fn find(
        content: &Content,
        users: &Memory,
        rules: &Rules,
        target: &Target<'_>,
    ) -> Result<Self> {
        let mut found = Self { departed: Arc::clone(&rules.departed), ..Self::default() };
        if found.departed.is_empty() {
            return Ok(found);
        }
        let store = target.store;
        if !target.is_missing("domains") {
            found.alias_domains = AliasDomains::read(store).await?;
        }
        let mut with_used_names = Vec::new();
        for given in content.records()? {
            let given = given?;
            if given.key.collection() == "domains" {
                let domain = json::parse(given.json.as_bytes())?;
                found.alias_domains.add_if_alias_domain(&given.key, &domain);
            } else if given.key.collection() == "users" && found.departed.contains(given.key.name())
            {
                with_used_names.push(given);
            }
            if with_used_names.len() == USERS_AT_ONCE {
                found.add_fates(&take(&mut with_used_names), users, rules, store).await?;
            }
        }
        if !with_used_names.is_empty() {
            found.add_fates(&with_used_names, users, rules, store).await?;
        }
        found.add_first_owners(content, store).await?;
        Ok(found)
    }

    async fn add_fates(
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
            let fate =
                if !rules.is_somebody_else(versions) && rules.decide(versions).record.is_some() {
                    Fate::Present
                } else if let Some(row) = &row
                    && let Some(renamed) = user_remembered_in(row, key, store).await?
                {
                    Fate::RenamedTo(renamed)
                } else {
                    // Without a row, nothing says which of the name's users the source means.
                    Fate::Deleted
                };
            self.fates.insert(normalized(key.name()), fate);
        }
        Ok(())
    }

    async fn add_first_owners(&mut self, content: &Content, store: &Store) -> Result<()> {
        let mut names = BTreeSet::new();
        for given in content.records()? {
            let Given { key, json, .. } = given?;
            for reference in user_references::all_in_json(&key, &json)? {
                let mut behind = self.alias_domains.users_behind(&reference.name);
                behind
                    .retain(|name| !self.fates.contains_key(name) && self.departed.contains(name));
                names.extend(behind);
            }
        }
        for name in names {
            if let Some(renamed) = user_with_identity(&name, store).await? {
                self.first_owners.insert(name, renamed);
            }
        }
        Ok(())
    }

    /// Whether a record is the forward of one of the source's users who has left that name.
    pub fn is_forward_of_former_user(&self, key: &Key) -> bool {
        key.collection() == "aliases"
            && matches!(self.fate_of(key), Some(Fate::Deleted | Fate::RenamedTo(_)))
    }

    /// Whether a record is an alias whose name a user has left, and the source has no user of that name.
    pub fn may_be_forward_of_new_user(&self, key: &Key) -> bool {
        key.collection() == "aliases"
            && self.departed.contains(key.name())
            && self.fate_of(key).is_none()
    }

    fn fate_of(&self, key: &Key) -> Option<&Fate> {
        if self.fates.is_empty() { None } else { self.fates.get(&normalized(key.name())) }
    }

    /// The result is none if there is nothing to translate. A record that the source drops goes as a whole,
    /// whomever it names.
    pub fn translate(&self, versions: Versions) -> Option<Translated> {
        let Versions { key, stored, remembered, given: Some(given), .. } = versions else {
            return None;
        };
        if self.departed.is_empty() {
            return None;
        }
        let references_of = |record: Option<&Node>| -> HashSet<Reference> {
            let all = record.map(|record| user_references::all(key, record));
            all.iter().flatten().map(Reference::normalized).collect()
        };
        let in_remembered = references_of(remembered.map(|entry| &entry.value));
        if in_remembered.is_empty() && references_of(Some(&given.value)).is_empty() {
            return None;
        }
        let in_store = references_of(stored);
        let translate = |entry: &Entry| {
            let replace = |reference: &_| self.name_in_store(reference, &in_store, &in_remembered);
            let value = user_references::replaced(key, entry.value.clone(), replace)?;
            Some(Entry { value, is_implied: entry.is_implied })
        };
        Some(Translated { remembered: remembered.and_then(translate), given: translate(given) })
    }

    /// What the store calls the user whom a reference means; none if they are to be left out.
    fn name_in_store(
        &self,
        reference: &Reference,
        in_store: &HashSet<Reference>,
        in_remembered: &HashSet<Reference>,
    ) -> Option<String> {
        let own = reference.normalized();
        if in_store.contains(&own) {
            return Some(reference.name.clone());
        }
        for name in self.alias_domains.users_behind(&reference.name) {
            let renamed_to = |new: &Key| {
                Some(renamed_reference(&reference.name, &Key::new("users", &name).ok()?, new))
            };
            match self.fates.get(&name) {
                Some(Fate::Present) => break,
                Some(Fate::Deleted) => return None,
                Some(Fate::RenamedTo(new)) => return renamed_to(new),
                // The source has no such user. It gave this name before and the store has dropped it, so
                // it means a user who has left. Only the stored record can confirm which one.
                None if in_remembered.contains(&own) && self.departed.contains(&name) => {
                    let name = renamed_to(self.first_owners.get(&name)?)?;
                    let renamed = Reference { field: reference.field, name };
                    return in_store.contains(&renamed.normalized()).then_some(renamed.name);
                }
                None => {}
            }
        }
        Some(reference.name.clone())
    }
}

/// The user for whom a source's row was written, if they now have a stored identity, as after a rename.
pub async fn user_remembered_in(row: &Node, key: &Key, store: &Store) -> Result<Option<Key>> {
    user_with_identity(identity_in(row).unwrap_or(key.name()), store).await
}
