//! Which records a search must look at.
//!
//! A plan may name too many, since each entry is tested in the end, but never too few. For example,
//! `(&(objectClass=person)(|(uid=amy)(mail=amy)))` gives the user amy and those whose `email` is amy.

use rosterd_plugin::fields::Index;

use super::{
    Attributes, Kind, Place, Test, Truth,
    attributes::{self as attribute, Id},
    entry::{GROUP_CLASSES, HAS_SSH_KEYS, POSIX_ACCOUNT, POSIX_GROUP, USER_CLASSES},
    fixed,
    syntax::Syntax,
};
use crate::wire::request::Scope;

pub enum Plan<'a> {
    Everything,
    /// The records that any of these finds.
    Only(Vec<Source<'a>>),
}

pub enum Source<'a> {
    Name(&'a str),
    Lookup(Index, &'a str),
    /// The members of the groups that an index finds, who inherit its term.
    MembersOfFound(Index, &'a str),
    TargetsOfAlias(&'a str),
    GroupsOfUser(&'a str),
    /// The user with this UUID. If none is known to have it, every user must be tried.
    Uuid(&'a str),
}

const NOTHING: Plan = Plan::Only(Vec::new());

impl Source<'_> {
    /// Roughly how many records it finds.
    fn size(&self) -> usize {
        match self {
            Self::Name(_) => 1,
            Self::Lookup(Index::MembersOfGroup | Index::UsersWithGid, _) => 10_000,
            Self::Uuid(_) => 100_000,
            _ => 10,
        }
    }
}

impl<'a> Plan<'a> {
    pub fn new(
        kind: Kind,
        place: &'a Place,
        scope: Scope,
        test: &'a Test,
        attributes: &Attributes,
    ) -> Self {
        let is_in_scope = match (kind, place) {
            (Kind::Fixed, _) => {
                let names = fixed::names_in(place, scope).iter().map(|name| Source::Name(name));
                return if excludes_fixed(test) { NOTHING } else { Self::Only(names.collect()) };
            }
            (Kind::User, Place::User(name)) | (Kind::Group, Place::Group(name))
                if matches!(scope, Scope::Base | Scope::Subtree) =>
            {
                return Self::Only(vec![Source::Name(name)]);
            }
            (_, Place::Root | Place::Base) => matches!(scope, Scope::Subtree | Scope::Children),
            (Kind::User, Place::Users) | (Kind::Group, Place::Groups) => scope != Scope::Base,
            _ => false,
        };
        if is_in_scope { Self::for_test(kind, test, attributes) } else { NOTHING }
    }

    pub fn is_empty(&self) -> bool {
        self.size() == 0
    }

    fn size(&self) -> usize {
        match self {
            Self::Everything => usize::MAX,
            Self::Only(sources) => sources.iter().map(Source::size).sum(),
        }
    }

    fn for_test(kind: Kind, test: &'a Test, attributes: &Attributes) -> Self {
        let plan = |part| Self::for_test(kind, part, attributes);
        match test {
            Test::Always(Truth::False | Truth::Undefined) => NOTHING,
            Test::Always(Truth::True) | Test::Not(_) | Test::InDn(..) => Self::Everything,
            Test::And(parts) => {
                parts.iter().map(plan).min_by_key(Self::size).unwrap_or(Self::Everything)
            }
            Test::Or(parts) => {
                let mut sources = Vec::new();
                for part in parts {
                    let Self::Only(more) = plan(part) else { return Self::Everything };
                    sources.extend(more);
                }
                Self::Only(sources)
            }
            Test::Present(id)
            | Test::Equal(id, ..)
            | Test::NamesPlace(id, ..)
            | Test::AtLeast(id, _)
            | Test::AtMost(id, _)
            | Test::Substrings(id, ..)
                if !can_have(kind, *id, attributes) =>
            {
                NOTHING
            }
            Test::Equal(id, syntax, value) if *syntax == attributes[*id].syntax => {
                if kind == Kind::User {
                    Self::users_with(*id, value)
                } else {
                    Self::groups_with(*id, value)
                }
            }
            Test::NamesPlace(id, place, _) => match (kind, *id, place) {
                (Kind::User, attribute::MEMBER_OF, Place::Group(group)) => {
                    Self::Only(vec![Source::Lookup(Index::MembersOfGroup, group)])
                }
                (Kind::Group, attribute::MEMBER, Place::User(user)) => {
                    Self::Only(vec![Source::GroupsOfUser(user)])
                }
                (Kind::User, attribute::ENTRY_DN, Place::User(name))
                | (Kind::Group, attribute::ENTRY_DN, Place::Group(name)) => {
                    Self::Only(vec![Source::Name(name)])
                }
                (Kind::User, attribute::MEMBER_OF, _)
                | (_, attribute::MEMBER | attribute::ENTRY_DN, _) => NOTHING,
                _ => Self::Everything,
            },
            _ => Self::Everything,
        }
    }

    fn users_with(id: Id, value: &'a str) -> Self {
        let own_or_inherited = |own, of_groups| {
            vec![Source::Lookup(own, value), Source::MembersOfFound(of_groups, value)]
        };
        Self::Only(match id {
            attribute::UID => vec![Source::Name(value)],
            attribute::MAIL => {
                vec![Source::Name(value), Source::Lookup(Index::UsersWithEmail, value)]
            }
            attribute::ALIASES => vec![Source::TargetsOfAlias(value)],
            attribute::UID_NUMBER => own_or_inherited(Index::UsersWithUid, Index::GroupsWithUid),
            attribute::GID_NUMBER => own_or_inherited(Index::UsersWithGid, Index::GroupsWithGid),
            attribute::UUID => vec![Source::Uuid(value)],
            attribute::OBJECT_CLASS
                if !is_among(value, &USER_CLASSES, &[POSIX_ACCOUNT, HAS_SSH_KEYS]) =>
            {
                Vec::new()
            }
            _ => return Self::Everything,
        })
    }

    fn groups_with(id: Id, value: &'a str) -> Self {
        Self::Only(match id {
            attribute::CN => vec![Source::Name(value)],
            attribute::GID_NUMBER => vec![Source::Lookup(Index::GroupsWithGid, value)],
            attribute::MEMBER_UID => vec![Source::GroupsOfUser(value)],
            attribute::OBJECT_CLASS if !is_among(value, &GROUP_CLASSES, &[POSIX_GROUP]) => {
                Vec::new()
            }
            _ => return Self::Everything,
        })
    }
}

fn is_among(class: &str, always: &[&str], sometimes: &[&str]) -> bool {
    always.iter().chain(sometimes).any(|known| known.eq_ignore_ascii_case(class))
}

/// Spares the commonest searches, those for a name or an address, the making of the fixed entries.
fn excludes_fixed(test: &Test) -> bool {
    match test {
        Test::Equal(attribute::UID | attribute::MAIL, Syntax::Name, _) => true,
        Test::And(parts) => parts.iter().any(excludes_fixed),
        _ => false,
    }
}

/// Whether an entry of this kind can have the attribute.
fn can_have(kind: Kind, id: Id, attributes: &Attributes) -> bool {
    let known = &attributes[id];
    let is_own = match kind {
        Kind::Group => {
            known.group_field.is_some() || [attribute::MEMBER, attribute::MEMBER_UID].contains(&id)
        }
        _ => known.user_field.is_some() || (attribute::UID..=attribute::ALIASES).contains(&id),
    };
    is_own || known.is_operational || [attribute::OBJECT_CLASS, attribute::CN].contains(&id)
}
