//! The entry of a user or a group.

use std::borrow::Cow;

use jiff::Timestamp;
use rosterd_plugin::{
    Node,
    fields::{PUBLIC_KEYS, parse_date},
    is_set,
};

use super::{
    Directory, GROUPS, Kind, Needs, Record, USERS,
    attributes::{self as attribute, Id},
    fixed,
    syntax::Syntax,
    texts_at,
    tree::SUBSCHEMA,
    uuids,
};

/// The classes that every user has, the structural one last. So for a group.
pub const USER_CLASSES: [&str; 4] = ["top", "person", "organizationalPerson", "inetOrgPerson"];
pub const GROUP_CLASSES: [&str; 2] = ["top", "groupOfNames"];
pub const POSIX_ACCOUNT: &str = "posixAccount";
pub const POSIX_GROUP: &str = "posixGroup";
pub const HAS_SSH_KEYS: &str = "ldapPublicKey";

/// The field whose date locks a user as `disabled` does.
pub const EXPIRES: &str = "expires";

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

/// A date that cannot be read refuses logins too.
fn has_expired(user: &Node) -> bool {
    let Some(expires) = user.get([EXPIRES]) else { return false };
    match parse_date(expires.text().unwrap_or_default()) {
        Ok(end) => end <= Timestamp::now(),
        Err(_) => true,
    }
}

fn has_number(fields: &Node, field: &str) -> bool {
    texts_at(fields, field).any(|text| text.parse::<i64>().is_ok())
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

    /// Notes that a user's entry is being sent.
    pub fn note_sent(&self, user: &Record, entry: &Entry) {
        if let Some(uuid) = entry.values(attribute::UUID).next() {
            self.sent_uuids.remember(uuid, &user.name);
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
            if self.add_from_users_field(&mut entry, id, fields) {
                continue;
            }
            match id {
                attribute::OBJECT_CLASS => {
                    entry.add(id, USER_CLASSES);
                    let has_ids = has_number(fields, "uid") && has_number(fields, "gid");
                    entry.add(id, has_ids.then_some(POSIX_ACCOUNT));
                    entry.add(id, texts_at(fields, PUBLIC_KEYS).next().map(|_| HAS_SSH_KEYS));
                }
                attribute::UID | attribute::CN => entry.add(id, [name]),
                attribute::SN => entry.add(id, [surname]),
                attribute::GIVEN_NAME => entry.add(id, given_name),
                attribute::DISPLAY_NAME => entry.add(id, [full_name.unwrap_or(name)]),
                attribute::MAIL => entry.add(id, name.contains('@').then_some(name)),
                attribute::ALIASES => entry.add(id, related),
                attribute::UUID => entry.add(id, [uuids::derived(USERS, name, fields).to_string()]),
                _ => entry.add_operational(id, "inetOrgPerson", false),
            }
        }
        entry
    }

    /// Adds what a user's field gives an attribute, and says whether that was anything.
    fn add_from_users_field<'a>(&self, entry: &mut Entry<'a>, id: Id, fields: &'a Node) -> bool {
        let known = &self.attributes[id];
        let Some(field) = &known.user_field else { return false };
        match id {
            attribute::MEMBER_OF => {
                entry.add(id, texts_at(fields, field).map(|group| self.tree.group_dn(group)));
            }
            attribute::LOCKED => {
                let is_locked = is_set(fields.get([field])) || has_expired(fields);
                entry.add(id, is_locked.then_some("TRUE"));
            }
            _ => entry.add_field(id, known.syntax, fields, field),
        }
        entry.values.last().is_some_and(|(last, _)| *last == id)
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
                attribute::UUID => {
                    entry.add(id, [uuids::derived(GROUPS, name, fields).to_string()])
                }
                _ => entry.add_operational(id, "groupOfNames", false),
            }
        }
        entry
    }
}
