//! Finds out what has become of each name in a source that a user has left in the store.

use std::collections::{BTreeSet, HashMap, HashSet};

use rosterd_plugin::{Key, Node, Result, json};
use rosterd_store::{Store, parse_record};

use super::{
    content::{Content, Given},
    memory::{Memory, identity_in},
    rules::{Rules, Versions, remembered_in},
    target::Target,
};
use crate::{
    owners::users_with_identities,
    user_references::{self, AliasDomains, Reference, normalized},
};

const READS_AT_ONCE: usize = 512;

/// What has become of one of the source's users.
pub enum Fate {
    /// They have their name in the store, or get it by this apply.
    Present,
    Deleted,
    RenamedTo(Key),
}

/// What answers for a name, in the store or in the source.
#[derive(Default)]
pub struct Holders {
    pub has_user: bool,
    pub has_alias: bool,
    /// Whether the source had a user of this name at its last apply.
    pub was_user_of_source: bool,
    /// The present name of a user who had this one, and whom the source may have meant by it.
    pub renamed_to: Option<Key>,
}

/// Every name in it is [`normalized`].
#[derive(Default)]
pub struct UsedNames {
    pub alias_domains: AliasDomains,
    /// For each user whom the source gives under a used name.
    pub fates: HashMap<String, Fate>,
    /// For the used names that stand only in the source's lists and aliases, and for the names that would
    /// answer in their place.
    pub holders: HashMap<String, Holders>,
}

pub struct UsedNameSearch<'a> {
    pub content: &'a Content,
    pub rules: &'a Rules,
    pub target: &'a Target<'a>,
    /// The memory of the source's users.
    pub users: &'a Memory,
    /// The memories of the collections that have changed in the source since its last apply.
    pub changed: Vec<&'a Memory>,
}

impl UsedNameSearch<'_> {
    pub async fn run(&self) -> Result<UsedNames> {
        let mut found = UsedNames::default();
        if self.rules.departed.is_empty() {
            return Ok(found);
        }
        if !self.target.is_missing("domains") {
            found.alias_domains = AliasDomains::read(self.target.store).await?;
        }
        let mut users = Vec::new();
        let mut references = BTreeSet::new();
        for given in self.content.records()? {
            let given = given?;
            let key = &given.key;
            let in_record = user_references::all_in_json(key, &given.json)?;
            references.extend(in_record.into_iter().map(|reference| reference.name));
            if key.collection() == "domains" {
                found.alias_domains.add_if_alias_domain(key, &json::parse(given.json.as_bytes())?);
            } else if key.collection() == "users" && self.rules.has_departed(key) {
                users.push(given);
            }
        }
        self.add_remembered_names(&mut references).await?;
        found.fates = self.fates(&users).await?;

        let mut names = BTreeSet::new();
        for reference in &references {
            let behind = found.alias_domains.users_behind(reference);
            if behind.iter().any(|name| self.rules.departed.contains(name)) {
                names.extend(behind.into_iter().filter(|name| !found.fates.contains_key(name)));
            }
        }
        found.holders = self.holders(&names).await?;
        Ok(found)
    }

    /// Adds the names that matter even if the source has just dropped them: those of its aliases, which may
    /// be forwards, and those in the rights on folders.
    async fn add_remembered_names(&self, names: &mut BTreeSet<String>) -> Result<()> {
        for memory in &self.changed {
            if !matches!(memory.collection.as_str(), "aliases" | "files") {
                continue;
            }
            let mut rows = memory.rows(self.target.store);
            while let Some(row) = rows.next().await? {
                let (key, entry) = memory.read(&row)?;
                if key.collection() == "files" {
                    let references = user_references::all(&key, &entry.value);
                    names.extend(references.into_iter().map(|Reference { name, .. }| name));
                } else if self.rules.has_departed(&key) {
                    names.insert(key.name().into());
                }
            }
        }
        Ok(())
    }

    async fn fates(&self, users: &[Given]) -> Result<HashMap<String, Fate>> {
        let store = self.target.store;
        let keys: Vec<_> = users.iter().map(|given| given.key.clone()).collect();
        let rows = read_rows(&keys, self.users, store).await?;
        let mut renamed = renamed_users(&keys, &rows, store).await?;
        forget_followed_renames(&mut renamed, self.content)?;
        let mut fates = HashMap::new();
        for ((given, json), row) in users.iter().zip(self.read_records(&keys).await?).zip(rows) {
            let key = &given.key;
            let given = self.rules.entry(given)?;
            let record = json.map(|json| parse_record(key, &json)).transpose()?;
            let row_key = self.users.row_key(key)?;
            let remembered = remembered_in(&row_key, row.as_ref(), key, Some(&given))?;
            let versions = Versions {
                key,
                stored: record.as_ref(),
                remembered: remembered.as_ref(),
                remembered_identity: row.as_ref().and_then(identity_in),
                given: Some(&given),
            };
            let is_somebody_else = self.rules.is_somebody_else(versions);
            // Without a row, nothing says which of the name's users the source means.
            let new_name = renamed.remove(key).filter(|_| row.is_some());
            let fate = match new_name {
                _ if record.is_some() && !is_somebody_else => Fate::Present,
                Some(new_name) => Fate::RenamedTo(new_name),
                None if is_somebody_else => Fate::Deleted,
                None if self.rules.decide(versions).record.is_some() => Fate::Present,
                None => Fate::Deleted,
            };
            fates.insert(normalized(key.name()), fate);
        }
        Ok(fates)
    }

    async fn holders(&self, names: &BTreeSet<String>) -> Result<HashMap<String, Holders>> {
        let mut all = HashMap::<String, Holders>::new();
        if names.is_empty() {
            return Ok(all);
        }
        let keys_in = |collection| {
            Vec::from_iter(names.iter().filter_map(|name| Key::new(collection, name).ok()))
        };
        let users = keys_in("users");
        let rows = read_rows(&users, self.users, self.target.store).await?;
        let mut renamed = renamed_users(&users, &rows, self.target.store).await?;
        for (key, row) in users.iter().zip(rows) {
            let holders = all.entry(normalized(key.name())).or_default();
            holders.was_user_of_source = row.is_some();
            holders.renamed_to = renamed.remove(key);
        }
        let mut records = self.stored_among(users).await?;
        if self.target.store.is_mounted("aliases") {
            records.append(&mut self.stored_among(keys_in("aliases")).await?);
        }
        for given in self.content.records()? {
            let key = given?.key;
            if names.contains(&normalized(key.name())) {
                records.push(key);
            }
        }
        for key in records {
            let holders = all.entry(normalized(key.name())).or_default();
            holders.has_user |= key.collection() == "users";
            holders.has_alias |= key.collection() == "aliases";
        }
        Ok(all)
    }

    /// The stored records that have one of `keys`, in either spelling.
    async fn stored_among(&self, keys: Vec<Key>) -> Result<Vec<Key>> {
        let spellings: Vec<_> = keys.into_iter().flat_map(Key::spellings).collect();
        let mut stored = Vec::new();
        for (key, json) in spellings.iter().zip(self.read_records(&spellings).await?) {
            if json.is_some() {
                stored.push(key.clone());
            }
        }
        Ok(stored)
    }

    /// The JSON of any number of records of one collection.
    async fn read_records(&self, keys: &[Key]) -> Result<Vec<Option<String>>> {
        let mut records = Vec::new();
        for keys in keys.chunks(READS_AT_ONCE) {
            records.extend(self.target.get(keys.to_vec()).await?);
        }
        Ok(records)
    }
}

/// [`Memory::read_rows`] for any number of keys.
pub async fn read_rows(keys: &[Key], memory: &Memory, store: &Store) -> Result<Vec<Option<Node>>> {
    let mut rows = Vec::new();
    for keys in keys.chunks(READS_AT_ONCE) {
        rows.extend(memory.read_rows(keys, store).await?);
    }
    Ok(rows)
}

/// The present names of those of `names` whose user has been renamed. That is the user whom the name's entry
/// in `rows` remembers, or else the name's first user.
pub async fn renamed_users(
    names: &[Key],
    rows: &[Option<Node>],
    store: &Store,
) -> Result<HashMap<Key, Key>> {
    let mut identities = Vec::new();
    for (key, row) in names.iter().zip(rows) {
        identities.push(normalized(row.as_ref().and_then(identity_in).unwrap_or(key.name())));
    }
    let owners = users_with_identities(identities.iter().cloned().collect(), store).await?;
    let mut renamed = HashMap::new();
    for (key, identity) in names.iter().zip(&identities) {
        if let Some(owner) = owners.get(identity).filter(|&owner| owner != key) {
            renamed.insert(key.clone(), owner.clone());
        }
    }
    Ok(renamed)
}

/// Takes the users whom the source gives under their new name out of a result of [`renamed_users`].
pub fn forget_followed_renames(renamed: &mut HashMap<Key, Key>, content: &Content) -> Result<()> {
    if renamed.is_empty() {
        return Ok(());
    }
    let mut not_given: HashSet<_> = renamed.values().cloned().collect();
    for given in content.records()? {
        not_given.remove(&given?.key);
    }
    renamed.retain(|_, new| not_given.contains(new));
    Ok(())
}
