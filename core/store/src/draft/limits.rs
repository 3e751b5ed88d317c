//! Holding the writes of a draft to the limits of domains.

use std::collections::BTreeMap;

use rosterd_check::limits::{self, Customers, Resize};
use rosterd_plugin::{Key, Node, Result};

use super::slot::Slot;
use crate::admission::{Need, Needs, facts::Facts};

/// The counted parts of the records that a write changes. None stands for a record that is absent.
pub type CountedParts = BTreeMap<Key, Option<Node>>;

pub fn counted_parts(
    slots: &mut BTreeMap<Key, Slot>,
    keys: impl Iterator<Item = Key>,
) -> CountedParts {
    let mut parts = CountedParts::new();
    for key in keys.filter(limits::is_counted) {
        let Some(slot) = slots.get_mut(&key) else { continue };
        parts.entry(key).or_insert_with_key(|key| match slot.tree(key) {
            Ok(record) => record.map(|record| limits::counted_part(key, record)),
            // A record that cannot be read still takes its place.
            Err(_) => Some(Node::EMPTY),
        });
    }
    parts
}

/// The domains with limits, as the writes so far have left them.
pub struct LimitCheck {
    met_needs: Needs,
    customers: Result<Customers>,
    guards: Vec<Key>,
    /// Whether it has admitted a write that can take room.
    has_admitted: bool,
}

impl LimitCheck {
    pub fn new(facts: &Facts) -> Self {
        Self {
            met_needs: facts.needs.clone(),
            customers: facts.customers.clone(),
            guards: facts.guards.keys().cloned().collect(),
            has_admitted: false,
        }
    }

    /// The guards that the commit must raise.
    pub fn guards_to_raise(&self) -> Vec<Key> {
        if self.has_admitted { self.guards.clone() } else { Vec::new() }
    }

    /// Refuses a write that takes a domain over a limit. If that cannot be told yet, it adds to `needs`.
    pub fn admit(
        &mut self,
        before: CountedParts,
        after: CountedParts,
        needs: &mut Needs,
    ) -> Result<()> {
        let mut resizes = Vec::new();
        for ((key, before), after) in before.into_iter().zip(after.into_values()) {
            if before != after {
                resizes.push(Resize { key, before, after });
            }
        }
        let own_needs: Needs = resizes.iter().filter_map(need_of).collect();
        if !own_needs.is_subset(&self.met_needs) {
            needs.extend(own_needs);
            return Ok(());
        }
        let customers = match &mut self.customers {
            Ok(customers) => customers,
            Err(_) if own_needs.is_empty() => return Ok(()),
            Err(error) => return Err(error.clone().at("the domain's limits cannot be checked")),
        };
        for resize in resizes.iter().filter(|resize| customers.counts_for(&resize.key)) {
            let groups = resize.after.iter().flat_map(limits::groups_of);
            needs.extend(groups.filter(|group| !customers.knows_group(group)).map(Need::Group));
        }
        if !resizes.is_empty() {
            customers.admit(&resizes)?;
            self.has_admitted |= !own_needs.is_empty();
        }
        Ok(())
    }
}

/// What must be known to judge a change; none if no limit can refuse it.
fn need_of(resize: &Resize) -> Option<Need> {
    if !resize.can_take_room() {
        return None;
    }
    Some(match limits::domain_name(&resize.key) {
        Some(domain) => Need::Domain(domain),
        None => Need::DomainsOfMembers(resize.key.clone()),
    })
}
