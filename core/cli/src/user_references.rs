//! The places where a record names users: an alias's targets, the `senders` of an address or a domain, and
//! the rights on a folder.

use std::collections::{HashMap, HashSet};

use rosterd_plugin::{Key, Node, Result, default_delimiter, fields::Index, json, untagged};
use rosterd_store::Store;

use crate::listing::Listing;

const DOMAINS: &str = "domains";

/// One name in one field.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    pub field: &'static str,
    pub name: String,
    /// Whether it is the right `none`, which keeps the user out of a folder.
    pub is_denial: bool,
}

impl Reference {
    /// Whether it is a target of an alias.
    pub fn is_target(&self) -> bool {
        Some(self.field) == Index::AliasesToAddress.field()
    }

    /// What two references have in common if they name the same user in the same field.
    pub fn id(&self) -> (&'static str, String) {
        (self.field, normalized(&self.name))
    }
}

/// The one form of a name, whatever its letter case and however its domain is spelt.
pub fn normalized(name: &str) -> String {
    Index::AliasesToAddress.term(name)
}

/// The indexes of the fields in which a record can name users.
fn indexes_on(key: &Key) -> impl Iterator<Item = Index> {
    let all = Index::of_references_to("users").iter().copied();
    all.filter(|index| index.collection() == key.collection())
}

fn references_in(index: Index, record: &Node) -> Vec<Reference> {
    let field = index.field().unwrap_or_default();
    let Some(map) = index.map() else {
        let names: Option<Vec<String>> = record.get([field]).and_then(|list| list.decode().ok());
        let reference = |name| Reference { field, name, is_denial: false };
        return names.into_iter().flatten().map(reference).collect();
    };
    let mut references = Vec::new();
    for (name, rights) in record.get([field, map]).into_iter().flat_map(Node::children) {
        let rights: Vec<String> = rights.decode().unwrap_or_default();
        let is_denial = rights.iter().all(|right| right.eq_ignore_ascii_case("none"));
        references.push(Reference { field, name: name.to_string(), is_denial });
    }
    references
}

/// All the references of a record.
pub fn all(key: &Key, record: &Node) -> Vec<Reference> {
    indexes_on(key).flat_map(|index| references_in(index, record)).collect()
}

/// As [`all`], for a record that has not been parsed.
pub fn all_in_json(key: &Key, text: &str) -> Result<Vec<Reference>> {
    // The search in the text is only a quick way to rule most records out.
    if !indexes_on(key).filter_map(Index::field).any(|field| text.contains(field)) {
        return Ok(Vec::new());
    }
    Ok(all(key, &json::parse(text.as_bytes())?))
}

/// A record with the name that `replace` gives for each reference, and without those for which that gives
/// none. The result is none if an alias loses its last target.
pub fn replaced(
    key: &Key,
    mut record: Node,
    replace: impl Fn(&Reference) -> Option<String>,
) -> Option<Node> {
    for index in indexes_on(key) {
        let old = references_in(index, &record);
        let new: Vec<_> = old.iter().map(&replace).collect();
        if old.iter().zip(&new).all(|(old, new)| new.as_ref() == Some(&old.name)) {
            continue;
        }
        let field = index.field().unwrap_or_default();
        let fields = record.children_mut()?;
        if let Some(map) = index.map() {
            replace_in_map(fields.get_mut(field)?, map, &old, new);
            continue;
        }
        let mut seen = HashSet::new();
        let mut names: Vec<_> = new.into_iter().flatten().collect();
        names.retain(|name| seen.insert(normalized(name)));
        if let ([name], Some(_)) = (&names[..], fields.get(field).and_then(Node::value)) {
            // A single value stays one, as it does in the store.
            fields.insert(field.into(), name.as_str().into());
        } else if !names.is_empty() {
            fields.insert(field.into(), Node::list(names.into_iter().map(Node::from)));
        } else if index == Index::AliasesToAddress {
            return None;
        } else {
            fields.remove(field);
        }
    }
    Some(record)
}

/// Renames or removes the entries of the map called `map` in `parent`.
fn replace_in_map(parent: &mut Node, map: &str, old: &[Reference], new: Vec<Option<String>>) {
    let Some(maps) = parent.children_mut() else { return };
    let mut entries = maps.remove(map).unwrap_or_default().into_children();
    for (old, new) in old.iter().zip(new) {
        if let (Some(entry), Some(new)) = (entries.remove(old.name.as_str()), new) {
            entries.entry(new.into()).or_insert(entry);
        }
    }
    if !entries.is_empty() {
        maps.insert(map.into(), entries.into());
    }
}

/// The domains through which an address can lead to a user of another domain.
#[derive(Default)]
pub struct AliasDomains {
    /// For each of them, the domain that it is an alias of. Both are [`normalized`].
    targets: HashMap<String, String>,
}

impl AliasDomains {
    pub async fn read(store: &Store) -> Result<Self> {
        let mut all = Self::default();
        if !store.is_mounted(DOMAINS) {
            return Ok(all);
        }
        let mut listing = Listing::new(store, DOMAINS, []);
        while let Some(page) = listing.next_page().await? {
            for (key, record) in &page {
                all.add_if_alias_domain(key, record);
            }
        }
        Ok(all)
    }

    pub fn add_if_alias_domain(&mut self, key: &Key, record: &Node) {
        let index = Index::AliasDomains;
        if key.collection() == DOMAINS
            && let Some(target) = index.terms(key.name(), record).pop_first()
        {
            self.targets.insert(index.term(key.name()), target);
        }
    }

    /// The names that may answer for a name, in their order and [`normalized`]: as it stands, without its tag, and
    /// each of those in the domain that its own is an alias of.
    pub fn users_behind(&self, name: &str) -> Vec<String> {
        let whole = normalized(name);
        let untagged = untagged(&whole, &default_delimiter());
        let own = Vec::from_iter([whole].into_iter().chain(untagged));
        let in_target = own.iter().filter_map(|address| {
            let (local_part, domain) = address.rsplit_once('@')?;
            Some(format!("{local_part}@{}", self.targets.get(domain)?))
        });
        own.iter().cloned().chain(in_target).collect()
    }
}
