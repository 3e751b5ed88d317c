//! Keeps a panel's aliases away from whoever has since got one of its users' names in the store.
//!
//! For example, bob is deleted in the store and a new bob is added there, while the panel still has the old
//! one. The panel's forward must not send the new bob's mail away, and its lists must not gain him.

use std::collections::HashSet;

use rosterd_accounts::names::targets_in;
use rosterd_plugin::{Key, Node, Result, json};

use super::{
    memory::{Memory, identity_in},
    pairs::Pair,
    rules::Rules,
    target::Target,
};
use crate::owners::{identity_in_json, user_behind};

/// The names that mean one user in the source, and another in the store.
#[derive(Clone, Default)]
pub struct Strangers(HashSet<String>);

impl Strangers {
    /// Finds those that these aliases are named after, or lead to. `users` is the memory of the users.
    pub async fn find_in(
        aliases: &[Pair],
        users: &Memory,
        rules: &Rules,
        target: &Target<'_>,
    ) -> Result<Self> {
        let mut names = HashSet::new();
        for alias in aliases {
            names.insert(alias.key.name().to_owned());
            if let Some(given) = &alias.given {
                let record = json::parse(given.json.as_bytes())?;
                names.extend(targets_in(&record).iter().map(|name| user_behind(name)));
            }
        }
        let mut strangers = Self::default();
        for name in names.into_iter().filter(|name| rules.departed.contains(name)) {
            let Ok(user) = Key::new("users", &name) else { continue };
            let stored = target.get(vec![user.clone(), users.row_key(&user)?]).await?;
            let [Some(record), row] = &stored[..] else { continue };
            let Some(identity) = identity_in_json(&user, record) else { continue };
            let is_stranger = match row {
                Some(row) => identity_in(&json::parse(row.as_bytes())?) != Some(&identity),
                None => rules.is_first_apply,
            };
            if is_stranger {
                strangers.0.insert(name);
            }
        }
        Ok(strangers)
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// What an alias may become, if it is `stored` and the source would make it `wanted`.
    pub fn allow(&self, alias: &Key, stored: Option<&Node>, wanted: Option<&Node>) -> Option<Node> {
        if self.0.contains(alias.name()) {
            return stored.cloned();
        }
        let mut wanted = wanted?.clone();
        let old = stored.map(targets_in).unwrap_or_default();
        let new = targets_in(&wanted);
        let mut allowed = new.clone();
        allowed.retain(|name| old.contains(name) || !self.0.contains(&user_behind(name)));
        if allowed.len() == new.len() {
            return Some(wanted);
        }
        if allowed.is_empty() {
            return None;
        }
        let list = Node::list(allowed.into_iter().map(Node::from));
        wanted.children_mut()?.insert("to".into(), list);
        Some(wanted)
    }
}
