//! The attributes that a search asks for, and what must be read for it.

use rosterd_plugin::fields::{IDENTITY, PUBLIC_KEYS};

use super::{
    Attributes, Place, Test,
    attributes::{self as attribute, Id},
    syntax::Syntax,
};

/// For each attribute, whether it is sent.
pub struct Selection(Vec<bool>);

impl Selection {
    /// Unknown names are ignored, and so `1.1` asks for nothing.
    pub fn new(names: &[String], attributes: &Attributes) -> Self {
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let wants_ordinary = names.is_empty() || has("*");
        let wants_operational = has("+");
        let all = attributes.all().iter();
        let mut is_sent =
            Vec::from_iter(all.map(|known| {
                if known.is_operational { wants_operational } else { wants_ordinary }
            }));
        for id in names.iter().filter_map(|name| attributes.find(name)) {
            is_sent[id] = true;
        }
        Self(is_sent)
    }

    pub fn includes(&self, id: Id) -> bool {
        self.0[id]
    }
}

/// What is needed to test the entries and to send them.
pub struct Needs<'a> {
    pub attributes: Vec<Id>,
    /// The top-level fields that those come from.
    pub user_fields: Vec<&'a str>,
    pub group_fields: Vec<&'a str>,
    pub members: Members<'a>,
}

/// Which members of a group are needed. A group can have very many.
pub enum Members<'a> {
    All,
    /// Those of these users, whom the filter names, who are members.
    Among(Vec<&'a str>),
}

impl<'a> Needs<'a> {
    pub fn new(attributes: &'a Attributes, selection: &Selection, test: &'a Test) -> Self {
        let mut is_needed = selection.0.clone();
        let mut needs_all_members =
            is_needed[attribute::MEMBER] || is_needed[attribute::MEMBER_UID];
        let mut named = Vec::new();
        test.for_each_item(&mut |id, item| {
            is_needed[id] = true;
            match item {
                Test::Equal(attribute::MEMBER_UID, Syntax::Name, user)
                | Test::NamesPlace(attribute::MEMBER, Place::User(user), _) => {
                    named.push(user.as_str())
                }
                _ => needs_all_members |= [attribute::MEMBER, attribute::MEMBER_UID].contains(&id),
            }
        });
        let mut needs = Self {
            attributes: (0..is_needed.len()).filter(|id| is_needed[*id]).collect(),
            user_fields: Vec::new(),
            group_fields: Vec::new(),
            members: if needs_all_members { Members::All } else { Members::Among(named) },
        };
        for &id in &needs.attributes {
            let (for_users, for_groups): (&[&str], &[&str]) = match id {
                attribute::OBJECT_CLASS => (&["uid", "gid", PUBLIC_KEYS], &["gid"]),
                attribute::SN | attribute::GIVEN_NAME | attribute::DISPLAY_NAME => {
                    (&["fullname"], &[])
                }
                attribute::UUID => (&[IDENTITY], &[]),
                _ => (&[], &[]),
            };
            add_fields(&mut needs.user_fields, for_users, attributes[id].user_field.as_deref());
            add_fields(&mut needs.group_fields, for_groups, attributes[id].group_field.as_deref());
        }
        needs
    }

    pub fn has(&self, id: Id) -> bool {
        self.attributes.contains(&id)
    }
}

fn add_fields<'a>(fields: &mut Vec<&'a str>, derived_from: &[&'a str], own: Option<&'a str>) {
    let own = own.and_then(|path| path.split('/').next());
    for field in derived_from.iter().copied().chain(own) {
        if !fields.contains(&field) {
            fields.push(field);
        }
    }
}
