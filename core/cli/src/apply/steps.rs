//! The records that an apply is going to write, in an order that revokes before it grants.
//!
//! A small apply is one commit on each mount. A large one is many, and may stop after any of them.

use rosterd_plugin::{
    Key, Node, Result,
    fields::{Index, LoginRole},
    json,
};

use super::{
    memory::Entry,
    rules::{Rules, is_suspension},
    sorter::{Sorter, columns},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Removals,
    /// A group has its new rules before anybody joins it.
    GroupRules,
    /// Suspensions, new passwords and other new rules for logins.
    LoginRules,
    Rest,
    /// A group or a domain goes only after its users have left it.
    GroupRemovals,
    /// Nothing is written, but there is something to tell.
    Reports,
}

impl Stage {
    const ALL: [Self; 6] = [
        Self::Removals,
        Self::GroupRules,
        Self::LoginRules,
        Self::Rest,
        Self::GroupRemovals,
        Self::Reports,
    ];

    /// When a record is turned from `old` into `new`.
    pub fn of(rules: &Rules, key: &Key, old: Option<&Node>, new: Option<&Node>) -> Self {
        let is_group = rules.schema.index_of_members(key.collection()).is_some();
        match (old, new) {
            (Some(_), None) if Index::of_heirs(key.collection()).is_some() => Self::GroupRemovals,
            (Some(_), None) => Self::Removals,
            (None, Some(_)) if is_group => Self::GroupRules,
            (Some(old), Some(new)) if may_revoke(rules, key, old, new) => {
                if is_group {
                    Self::GroupRules
                } else {
                    Self::LoginRules
                }
            }
            _ => Self::Rest,
        }
    }
}

/// Whether a change may refuse a login that was allowed before.
fn may_revoke(rules: &Rules, key: &Key, old: &Node, new: &Node) -> bool {
    rules.schema.login_fields(key.collection()).any(|field| {
        let name = field.top_name();
        let value = new.get([name]);
        if value == old.get([name]) {
            return false;
        }
        match field.login {
            Some(LoginRole::Password) => true,
            Some(LoginRole::Disabled | LoginRole::Expires) => {
                is_suspension(rules.place(key).child(name), value)
            }
            _ => value.is_some(),
        }
    })
}

pub struct Step {
    pub stage: Stage,
    pub key: Key,
    pub action: Action,
}

pub enum Action {
    /// Bring the record up to date with this, which is none if the source has dropped it.
    Write(Option<Entry>),
    /// Print these lines. None holds a control character.
    Print(Vec<String>),
}

impl Step {
    pub fn push_to(&self, sorter: &mut Sorter) -> Result<()> {
        let (kind, rest) = match &self.action {
            Action::Write(None) => ("dropped", String::new()),
            Action::Write(Some(Entry { value, is_implied })) => {
                (if *is_implied { "implied" } else { "given" }, json::to_string(value))
            }
            Action::Print(lines) => ("print", lines.join("\t")),
        };
        let stage = (self.stage as usize).to_string();
        sorter.push([&stage, self.key.collection(), self.key.name(), kind, &rest].join("\t"))
    }

    /// Reads a line that [`Step::push_to`] has made.
    pub fn parse(line: &str) -> Result<Self> {
        let [stage, collection, name, kind, rest] = columns(line);
        let stage = Stage::ALL.into_iter().find(|known| stage.parse() == Ok(*known as usize));
        let action = match kind {
            "dropped" => Action::Write(None),
            "print" => Action::Print(rest.split_terminator('\t').map(str::to_owned).collect()),
            _ => {
                let value = json::parse(rest.as_bytes())?;
                Action::Write(Some(Entry { value, is_implied: kind == "implied" }))
            }
        };
        Ok(Self { stage: stage.unwrap_or(Stage::Rest), key: Key::new(collection, name)?, action })
    }
}
