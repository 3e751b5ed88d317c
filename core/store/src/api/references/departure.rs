//! A record that leaves its name, and what becomes of the fields that name it. There is no I/O here.

use std::collections::BTreeSet;

use rosterd_plugin::{
    Key, Node, Path, Result, Step, Write, default_delimiter, domain_of,
    fields::{Index, Schema},
    untagged,
};

const USERS: &str = "users";
const GROUPS: &str = "groups";
const DOMAINS: &str = "domains";

/// What has left its name.
#[derive(Clone, Debug)]
pub enum Departure {
    Deleted(Key),
    Renamed {
        from: Key,
        to: Key,
    },
    /// The addresses in this domain that have no record are gone, since it or its target is.
    AddressesDeleted(Key),
}

impl Departure {
    /// The departure that a step brings about. A deleted group's members keep its name, since a group
    /// needs no record. So do those who name a deleted alias, which is often only being rewritten.
    pub fn by_step(path: &Path, step: &Step) -> Option<Self> {
        if !matches!(step, Step::Delete | Step::Move(_)) || path.depth() != 2 {
            return None;
        }
        let from = path.key()?;
        match (from.collection(), step) {
            (USERS | DOMAINS | GROUPS, Step::Move(to)) if to.parent() == path.parent() => {
                Some(Self::Renamed { from, to: to.key()? })
            }
            (USERS | DOMAINS, _) => Some(Self::Deleted(from)),
            _ => None,
        }
    }

    /// The record, under the name that it has left.
    pub fn key(&self) -> &Key {
        match self {
            Self::Deleted(key) | Self::Renamed { from: key, .. } | Self::AddressesDeleted(key) => {
                key
            }
        }
    }

    pub fn is_of_group(&self) -> bool {
        self.key().collection() == GROUPS
    }

    pub fn is_of_user(&self) -> bool {
        self.key().collection() == USERS
    }
}

/// A departure, with all the ways in which a field may name it.
pub struct Search {
    pub departure: Departure,
    /// The same address in each domain that is an alias of its own. Only an alias's target is that.
    pub in_alias_domains: Vec<String>,
    /// Whether the same write makes an alias of that name, so that mail to it still arrives.
    pub becomes_alias: bool,
    /// The records that are to stay as they are.
    pub spared: BTreeSet<Key>,
}

/// What a departure does to one record.
#[derive(Default)]
pub struct Edit {
    pub write: Write,
    /// Whether it is an alias that has lost its last target, and is deleted.
    pub deletes_alias: bool,
    /// What was taken out of it, for the log.
    pub removed: Vec<String>,
}

impl Search {
    pub fn new(departure: Departure) -> Self {
        Self {
            departure,
            in_alias_domains: Vec::new(),
            becomes_alias: false,
            spared: BTreeSet::new(),
        }
    }

    /// The indexes that find the records which must no longer name it.
    pub fn indexes(&self) -> impl Iterator<Item = Index> + use<> {
        let all = match &self.departure {
            Departure::AddressesDeleted(_) => Index::of_references_to(USERS),
            other => Index::of_references_to(other.key().collection()),
        };
        let spares_targets = self.becomes_alias;
        all.iter()
            .copied()
            .filter(move |&index| !(spares_targets && index == Index::AliasesToAddress))
    }

    /// Whether `address` is the very name that the record has left.
    pub fn is_own_name(&self, address: &str) -> bool {
        let index = Index::AliasesToAddress;
        index.term(address) == index.term(self.departure.key().name())
    }

    /// The terms by which `index` finds the records that name the departed one.
    pub fn terms(&self, index: Index) -> BTreeSet<String> {
        let own = match &self.departure {
            Departure::AddressesDeleted(domain) => index.term(&format!("@{}", domain.name())),
            other => index.term(other.key().name()),
        };
        let mut terms = BTreeSet::from([own]);
        if index == Index::AliasesToAddress {
            terms.extend(self.in_alias_domains.iter().map(|address| index.term(address)));
        }
        terms
    }

    /// Whether one item of the index's list names the departed record.
    fn is_named_by(&self, index: Index, item: &str) -> bool {
        !index.terms_of_item(item).is_disjoint(&self.terms(index))
    }

    /// The items in a record that are found by a tag, an alias domain or a whole domain. They name the
    /// departed record only if no other record answers for them.
    pub fn uncertain_items<'a>(&self, key: &Key, record: &'a Node) -> Vec<&'a str> {
        let mut uncertain = Vec::new();
        for index in self.indexes().filter(|index| index.collection() == key.collection()) {
            let items = list_of(index, record).map(items).unwrap_or_default();
            let in_list = items.into_iter().filter_map(|(_, item)| item.text());
            let in_map = map_of(index, record).into_iter().flat_map(|map| map.children().keys());
            let texts = in_list.chain(in_map.map(|name| name.as_str()));
            uncertain.extend(
                texts.filter(|text| self.is_named_by(index, text) && !self.is_own_name(text)),
            );
        }
        uncertain
    }

    /// The steps that take the departed name out of a record, or put the new one in its place. The items
    /// in `spared` stay as they are.
    pub fn edit(&self, schema: &Schema, key: &Key, record: &Node, spared: &[&str]) -> Result<Edit> {
        let mut edit = Edit::default();
        for index in self.indexes().filter(|index| index.collection() == key.collection()) {
            if index.map().is_some() {
                self.edit_map(index, key, record, spared, &mut edit)?;
                continue;
            }
            let Some(list) = list_of(index, record) else { continue };
            let is_named = |(_, item): &Item| {
                item.text()
                    .is_some_and(|text| self.is_named_by(index, text) && !spared.contains(&text))
            };
            let (named, others): (Vec<_>, Vec<_>) = items(list).into_iter().partition(is_named);
            if named.is_empty() {
                continue;
            }
            let path = key.path().child(index.field().unwrap_or_default())?;
            let mut write = edit.write.if_node(path.clone(), list.clone());
            if let Departure::Renamed { from, to } = &self.departure {
                for (name, item) in named {
                    let item = item.text().unwrap_or_default();
                    write = write.set(item_path(&path, name)?, renamed_reference(item, from, to));
                }
                edit.write = write;
                continue;
            }
            edit.removed.extend(named.iter().filter_map(|(_, item)| item.text().map(String::from)));
            if others.is_empty() && index == Index::AliasesToAddress {
                return Ok(Edit { write: write.delete(key.path()), deletes_alias: true, ..edit });
            }
            let is_valid = rosterd_check::in_record(schema, key, record).is_empty();
            if others.is_empty() {
                write = write.delete(path);
            } else if is_valid {
                write = write
                    .replace(path, Node::list(others.into_iter().map(|(_, item)| item.clone())));
            } else {
                // An item that is not valid would be refused under a new number, so this leaves gaps.
                for (name, _) in named {
                    write = write.delete(item_path(&path, name)?);
                }
            }
            edit.write = write;
        }
        Ok(edit)
    }

    /// Removes or renames the departed record's entry in a map by name, such as `rights/users`.
    fn edit_map(
        &self,
        index: Index,
        key: &Key,
        record: &Node,
        spared: &[&str],
        edit: &mut Edit,
    ) -> Result<()> {
        let (Some(field), Some(map_name)) = (index.field(), index.map()) else { return Ok(()) };
        let Some(map) = map_of(index, record) else { return Ok(()) };
        let is_departed = |name: &str| self.is_named_by(index, name) && !spared.contains(&name);
        let departed: Vec<_> =
            map.children().iter().filter(|(name, _)| is_departed(name)).collect();
        let Some(&(_, entry)) = departed.first() else { return Ok(()) };
        let new_name = match &self.departure {
            Departure::Renamed { to, .. } => Some(to.name()),
            _ => None,
        };
        let path = key.path().child(field)?.child(map_name)?;
        let mut write = std::mem::take(&mut edit.write).if_node(path.clone(), map.clone());
        for name in map.children().keys() {
            // An entry that the new name has already was not written for this record.
            let has_new_name = new_name.is_some_and(|new| index.term(new) == index.term(name));
            if is_departed(name) || has_new_name {
                write = write.delete(path.child(name)?);
            }
        }
        match new_name {
            Some(new_name) => write = write.replace(path.child(new_name)?, entry.clone()),
            None => edit.removed.extend(departed.iter().map(|(name, _)| name.to_string())),
        }
        edit.write = write;
        Ok(())
    }
}

/// An item of a list, with its name. A single value is a list of one item with no name.
type Item<'a> = (Option<&'a str>, &'a Node);

fn list_of(index: Index, record: &Node) -> Option<&Node> {
    if index.map().is_some() { None } else { record.get([index.field()?]) }
}

fn map_of(index: Index, record: &Node) -> Option<&Node> {
    record.get([index.field()?, index.map()?])
}

fn items(list: &Node) -> Vec<Item<'_>> {
    if list.value().is_some() {
        return vec![(None, list)];
    }
    list.ordered().into_iter().map(|(name, item)| (Some(name), item)).collect()
}

fn item_path(list: &Path, name: Option<&str>) -> Result<Path> {
    name.map_or_else(|| Ok(list.clone()), |name| list.child(name))
}

/// What a list's item becomes when the record that it names is renamed. It keeps a tag that it has added
/// to the old address.
pub fn renamed_reference(item: &str, from: &Key, to: &Key) -> String {
    let delimiter = default_delimiter();
    let has_added_tag = from.collection() == USERS && untagged(from.name(), &delimiter).is_none();
    let local_part = item.rsplit_once('@').map(|(local_part, _)| local_part);
    let tag =
        local_part.and_then(|local_part| local_part.split_once(&delimiter)).map(|(_, tag)| tag);
    match (tag, domain_of(to.name())) {
        (Some(tag), Some(domain)) if has_added_tag => {
            let local_part = &to.name()[..to.name().len() - domain.len() - 1];
            format!("{local_part}{delimiter}{tag}@{domain}")
        }
        _ => to.name().to_owned(),
    }
}
