//! The entry of a user or a group.

use std::borrow::Cow;

use rosterd_plugin::{Node, fields::IDENTITY, is_set};
use sha2::{Digest, Sha256};

use super::{
    Directory, GROUPS, Kind, Needs, Record, USERS,
    attributes::{self as attribute, Id},
    fixed, same_form,
    syntax::Syntax,
    texts_at,
    tree::SUBSCHEMA,
};

/// The classes that every user has, the structural one last. So for a group.
pub const USER_CLASSES: [&str; 4] = ["top", "person", "organizationalPerson", "inetOrgPerson"];
pub const GROUP_CLASSES: [&str; 2] = ["top", "groupOfNames"];
pub const POSIX_ACCOUNT: &str = "posixAccount";
pub const POSIX_GROUP: &str = "posixGroup";
pub const HAS_SSH_KEYS: &str = "ldapPublicKey";

pub struct Entry<'a> {
    pub dn: String,
    /// The values of one attribute stand together.
    values: Vec<(Id, Cow<'a, str>)>,
}

impl<'a> Entry<'a> {
    pub fn new(dn: String) -> Self {
        Self { dn, values: Vec::with_capacity(24) }
    }

    pub fn add<V: Into<Cow<'a, str>>>(&mut self, id: Id, values: impl IntoIterator<Item = V>) {
        self.values.extend(values.into_iter().map(|value| (id, value.into())));
    }

    pub fn values(&self, id: Id) -> impl Iterator<Item = &str> {
        self.values.iter().filter(move |(own, _)| *own == id).map(|(_, value)| &**value)
    }

    pub fn attributes(&self) -> impl Iterator<Item = (Id, impl Iterator<Item = &str>)> {
        let runs = self.values.chunk_by(|one, other| one.0 == other.0);
        runs.map(|run| (run[0].0, run.iter().map(|(_, value)| &**value)))
    }

    /// Adds those of the operational attributes that are alike for all entries.
    pub fn add_operational(&mut self, id: Id, structural_class: &'a str, has_children: bool) {
        match id {
            attribute::ENTRY_DN => self.add(id, [self.dn.clone()]),
            attribute::STRUCTURAL_CLASS => self.add(id, [structural_class]),
            attribute::HAS_SUBORDINATES => self.add(id, [boolean(has_children)]),
            attribute::SUBSCHEMA_SUBENTRY => self.add(id, [SUBSCHEMA]),
            _ => {}
        }
    }

    /// Adds the values of a field that fit the attribute's syntax, each once.
    fn add_field(&mut self, id: Id, syntax: Syntax, fields: &'a Node, field: &str) {
        if syntax == Syntax::Boolean {
            let flag = fields.get(field.split('/')).filter(|flag| !flag.is_null());
            return self.add(id, flag.map(|flag| boolean(is_set(Some(flag)))));
        }
        let first = self.values.len();
        for text in texts_at(fields, field) {
            let value = match syntax {
                Syntax::Integer | Syntax::Uuid => syntax.normalize(text),
                _ => Some(text.into()),
            };
            if let Some(value) = value
                && !self.values[first..].iter().any(|(_, earlier)| *earlier == value)
            {
                self.values.push((id, value));
            }
        }
    }
}

fn boolean(is_true: bool) -> &'static str {
    if is_true { "TRUE" } else { "FALSE" }
}

fn has_number(fields: &Node, field: &str) -> bool {
    texts_at(fields, field).any(|text| text.parse::<i64>().is_ok())
}

/// A UUID that follows from a record's identity. It is the same on every server, and a user keeps it
/// through a rename.
fn derived_uuid(collection: &str, record: &Record) -> String {
    let identity = texts_at(&record.fields, IDENTITY).next().unwrap_or(&record.name);
    let hash = Sha256::digest([collection, "/", &same_form(identity)].concat());
    let bytes = std::array::from_fn(|position| hash[position]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid().to_string()
}

impl Directory<'_> {
    /// The entry of a record, with at least the attributes that are needed.
    pub fn entry<'a>(&'a self, kind: Kind, record: &'a Record, needs: &Needs) -> Entry<'a> {
        match kind {
            Kind::Fixed => fixed::entry(&record.name, self.tree, &self.attributes),
            Kind::User => self.user_entry(record, needs),
            Kind::Group => self.group_entry(record, needs),
        }
    }

    fn user_entry<'a>(&self, user: &'a Record, needs: &Needs) -> Entry<'a> {
        let Record { name, fields, related } = user;
        let name = name.as_str();
        let mut entry = Entry::new(self.tree.user_dn(name));
        let full_name =
            texts_at(fields, "fullname").next().map(str::trim).filter(|text| !text.is_empty());
        let (given_name, surname) = match full_name.and_then(|text| text.rsplit_once(' ')) {
            Some((given_name, surname)) => (Some(given_name.trim_end()), surname),
            None => (None, full_name.unwrap_or(name)),
        };
        for &id in &needs.attributes {
            let known = &self.attributes[id];
            let count_before = entry.values.len();
            match (id, &known.user_field) {
                (attribute::MEMBER_OF, Some(field)) => {
                    entry.add(id, texts_at(fields, field).map(|group| self.tree.group_dn(group)));
                }
                (attribute::LOCKED, Some(field)) => {
                    entry.add(id, is_set(fields.get([field])).then_some("TRUE"));
                }
                (_, Some(field)) => entry.add_field(id, known.syntax, fields, field),
                (_, None) => {}
            }
            if entry.values.len() > count_before {
                continue;
            }
            match id {
                attribute::OBJECT_CLASS => {
                    entry.add(id, USER_CLASSES);
                    let has_ids = has_number(fields, "uid") && has_number(fields, "gid");
                    entry.add(id, has_ids.then_some(POSIX_ACCOUNT));
                    entry.add(id, texts_at(fields, "public_keys").next().map(|_| HAS_SSH_KEYS));
                }
                attribute::UID | attribute::CN => entry.add(id, [name]),
                attribute::SN => entry.add(id, [surname]),
                attribute::GIVEN_NAME => entry.add(id, given_name),
                attribute::DISPLAY_NAME => entry.add(id, [full_name.unwrap_or(name)]),
                attribute::MAIL => entry.add(id, name.contains('@').then_some(name)),
                attribute::ALIASES => entry.add(id, related),
                attribute::UUID => entry.add(id, [derived_uuid(USERS, user)]),
                _ => entry.add_operational(id, "inetOrgPerson", false),
            }
        }
        entry
    }

    fn group_entry<'a>(&self, group: &'a Record, needs: &Needs) -> Entry<'a> {
        let Record { name, fields, related } = group;
        let mut entry = Entry::new(self.tree.group_dn(name));
        for &id in &needs.attributes {
            let known = &self.attributes[id];
            let count_before = entry.values.len();
            if let Some(field) = known.group_field.as_ref().filter(|_| id != attribute::CN) {
                entry.add_field(id, known.syntax, fields, field);
            }
            if entry.values.len() > count_before {
                continue;
            }
            match id {
                attribute::OBJECT_CLASS => {
                    entry.add(id, GROUP_CLASSES);
                    entry.add(id, has_number(fields, "gid").then_some(POSIX_GROUP));
                }
                attribute::CN => entry.add(id, [name]),
                attribute::MEMBER => {
                    entry.add(id, related.iter().map(|user| self.tree.user_dn(user)))
                }
                attribute::MEMBER_UID => entry.add(id, related),
                attribute::UUID => entry.add(id, [derived_uuid(GROUPS, group)]),
                _ => entry.add_operational(id, "groupOfNames", false),
            }
        }
        entry
    }
}
