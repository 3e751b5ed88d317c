//! Where the entries stand.

use rosterd_plugin::{Error, Result};

use super::{
    GROUPS, USERS,
    dn::{Dn, Rdn, escape},
    same_form,
};

pub const SUBSCHEMA: &str = "cn=Subschema";

pub struct Tree {
    pub base: Dn,
    pub base_text: String,
}

/// What a DN stands for. A user or a group need not exist.
#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    Root,
    Subschema,
    Base,
    Users,
    Groups,
    User(String),
    Group(String),
    Elsewhere,
}

fn is(part: &Rdn, attribute: &str, value: &str) -> bool {
    part.attribute == attribute
        && (part.value.eq_ignore_ascii_case(value) || same_form(&part.value) == same_form(value))
}

impl Tree {
    pub fn new(base: &str) -> Result<Self> {
        let parsed = Dn::parse(base).filter(|dn| !dn.0.is_empty());
        let Some(base) = parsed.filter(|dn| dn.0.iter().all(|part| !part.value.is_empty())) else {
            return Err(Error::invalid(format!(
                "base: expected a DN such as dc=example,dc=org, not {base:?}"
            )));
        };
        Ok(Self { base_text: base.to_text(), base })
    }

    pub fn place_of(&self, dn: &Dn) -> Place {
        match dn.0.as_slice() {
            [] => return Place::Root,
            [only] if is(only, "cn", "subschema") => return Place::Subschema,
            _ => {}
        }
        let Some(depth) = dn.0.len().checked_sub(self.base.0.len()) else {
            return Place::Elsewhere;
        };
        let (below, base) = dn.0.split_at(depth);
        if !base.iter().zip(&self.base.0).all(|(part, own)| is(part, &own.attribute, &own.value)) {
            return Place::Elsewhere;
        }
        match below {
            [] => Place::Base,
            [unit] if is(unit, "ou", USERS) => Place::Users,
            [unit] if is(unit, "ou", GROUPS) => Place::Groups,
            [own, unit] if own.attribute == "uid" && is(unit, "ou", USERS) => {
                Place::User(own.value.clone())
            }
            [own, unit] if own.attribute == "cn" && is(unit, "ou", GROUPS) => {
                Place::Group(own.value.clone())
            }
            _ => Place::Elsewhere,
        }
    }

    /// The user whom a client names: by their DN, or else by their name alone.
    pub fn user_in(&self, name: &[u8]) -> Option<String> {
        let name = str::from_utf8(name).ok()?;
        match Dn::parse(name).map(|dn| self.place_of(&dn)) {
            Some(Place::User(user)) => Some(user),
            Some(_) => None,
            None => Some(name.into()),
        }
    }

    pub fn user_dn(&self, name: &str) -> String {
        ["uid=", &escape(name), ",ou=users,", &self.base_text].concat()
    }

    pub fn group_dn(&self, name: &str) -> String {
        ["cn=", &escape(name), ",ou=groups,", &self.base_text].concat()
    }
}
