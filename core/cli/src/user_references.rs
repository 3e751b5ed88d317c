//! The lists in which a record names users: an alias's targets, and the `senders` of an address or a domain.

use std::collections::HashSet;

use rosterd_plugin::{Key, Node, default_delimiter, fields::Index, untagged};

const TARGETS: &str = "to";

/// The fields of a record that are such lists.
fn list_fields(key: &Key) -> impl Iterator<Item = &'static str> {
    let indexes = Index::of_references_to("users").iter();
    let lists =
        indexes.filter(|index| index.collection() == key.collection() && index.map().is_none());
    lists.filter_map(|index| index.field())
}

fn entries_of(record: &Node, field: &str) -> Vec<String> {
    record.get([field]).and_then(|list| list.decode().ok()).unwrap_or_default()
}

/// The entries of all the lists of a record.
pub fn entries(key: &Key, record: &Node) -> Vec<String> {
    list_fields(key).flat_map(|field| entries_of(record, field)).collect()
}

/// The one form of a name, whatever its letter case and however its domain is spelt.
pub fn normalized(name: &str) -> String {
    Index::AliasesToAddress.term(name)
}

/// The names of the users whom an entry may mean, [`normalized`]: as it stands, and without its tag.
pub fn users_behind(entry: &str) -> impl Iterator<Item = String> {
    let whole = normalized(entry);
    let untagged = untagged(&whole, &default_delimiter());
    [whole].into_iter().chain(untagged)
}

/// A record with each entry as `replace` gives it, and without those for which that gives none. The result
/// is none if an alias loses its last target.
pub fn replaced(
    key: &Key,
    mut record: Node,
    replace: impl Fn(&str) -> Option<String>,
) -> Option<Node> {
    for field in list_fields(key) {
        let old = entries_of(&record, field);
        let mut new: Vec<_> = old.iter().filter_map(|entry| replace(entry)).collect();
        if new == old {
            continue;
        }
        let mut seen = HashSet::new();
        new.retain(|entry| seen.insert(normalized(entry)));
        let fields = record.children_mut()?;
        if !new.is_empty() {
            fields.insert(field.into(), Node::list(new.into_iter().map(Node::from)));
        } else if field == TARGETS {
            return None;
        } else {
            fields.remove(field);
        }
    }
    Some(record)
}
