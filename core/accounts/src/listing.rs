//! A page of users, each with their defaults.

use std::collections::HashMap;

use rosterd_plugin::{Key, Node, Result, domain_of};

use crate::{Accounts, USERS};

impl Accounts {
    /// At most `limit` users who come after `after`, with those of `fields` that they have or inherit.
    /// Only an empty page is the end.
    pub async fn profiles_after(
        &self,
        after: &str,
        limit: usize,
        fields: &[&str],
    ) -> Result<Vec<(Key, Node)>> {
        let mut users = self.store.records_of(USERS, after, limit).await?;
        let schema = self.store.schema();
        let groups_field = self.groups_field();
        // Users with the same domain and the same groups have the same defaults.
        let mut known_defaults = HashMap::new();
        for (user, record) in &mut users {
            let groups = record.get([groups_field]);
            let domain = domain_of(user.name());
            let group_names: Vec<String> =
                groups.and_then(|list| list.decode().ok()).unwrap_or_default();
            let origin = (domain, group_names);
            let defaults = match known_defaults.get(&origin) {
                Some(defaults) => Node::clone(defaults),
                None => {
                    let defaults = self.defaults(user, groups, fields).await?;
                    known_defaults.insert(origin, defaults.clone());
                    defaults
                }
            };
            if record.value().is_some() {
                *record = Node::EMPTY;
            }
            if let Some(own) = record.children_mut() {
                own.retain(|name, _| fields.contains(&name.as_str()));
            }
            schema.inherit_from_group(record, defaults);
            schema.place([USERS, user.name()]).expand_sizes(record);
        }
        Ok(users)
    }

    /// What a user with this name and these groups, and with no other field, would have.
    async fn defaults(&self, user: &Key, groups: Option<&Node>, fields: &[&str]) -> Result<Node> {
        let mut defaults = Node::from_iter(groups.map(|list| (self.groups_field(), list.clone())));
        self.add_defaults(user, &mut defaults, fields).await?;
        if let Some(found) = defaults.children_mut() {
            found.remove(self.groups_field());
        }
        Ok(defaults)
    }
}
