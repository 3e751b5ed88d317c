//! What a user gets from their groups and from their domain.

use super::{Field, Known, LoginRole, Place, Schema};
use crate::{Node, is_set};

impl Schema {
    /// Adds to a user's fields what they get from one of their groups. An earlier group wins, so the
    /// groups are given in their order.
    pub fn inherit_from_group(&self, user: &mut Node, mut group: Node) {
        let place = self.place(["users", "*"]);
        // A field that is not declared is inherited too.
        keep_fields(place, &mut group, |field| field.is_none_or(|field| field.is_inherited));
        merge(place, user, group);
    }

    /// Adds to a user's fields what they get from their domain, which comes after their groups. Those
    /// are the inherited fields that are declared for both users and domains.
    pub fn inherit_from_domain(&self, user: &mut Node, mut domain: Node) {
        let place = self.place(["users", "*"]);
        keep_fields(place, &mut domain, |field| {
            field.is_some_and(|field| field.is_inherited && field.is_on("domains"))
        });
        merge(place, user, domain);
    }
}

/// Removes the secrets from `node`, and each field whose declaration, or lack of one, is not `wanted`.
fn keep_fields(place: Place, node: &mut Node, wanted: fn(Option<&Field>) -> bool) {
    let Some(children) = node.children_mut() else { return };
    children.retain(|name, child| {
        let place = place.child(name);
        if place.is_secret() {
            return false;
        }
        let is_parent = place.field().is_none() && !child.children().is_empty();
        if is_parent {
            keep_fields(place, child, wanted);
            return !child.children().is_empty();
        }
        place.remove_secrets(child);
        wanted(place.field())
    });
}

/// Adds the fields that `own` lacks. Named fields are merged one by one, at any depth. A value, a
/// list or an empty field of its own hides the default as a whole, unless the default suspends.
fn merge(place: Place, own: &mut Node, defaults: Node) {
    let Some(own) = own.children_mut() else { return };
    for (name, default) in defaults.into_children() {
        let place = place.child(&name);
        match own.get_mut(&name) {
            Some(field) if suspends(place, &default) && !suspends(place, field) => *field = default,
            Some(field) if takes_named_fields(place, field) && default.has_named_fields() => {
                merge(place, field, default);
            }
            Some(_) => {}
            None => drop(own.insert(name, default)),
        }
    }
}

/// Deleting `quota/bytes` leaves an empty `quota`, which must not hide the default.
fn takes_named_fields(place: Place, node: &Node) -> bool {
    node.has_named_fields() || (node.is_empty() && place.known() == Known::Parent)
}

/// Whether this is a `disabled` that refuses logins, as it does unless it is a false flag.
fn suspends(place: Place, node: &Node) -> bool {
    let is_disabled = place.field().is_some_and(|field| field.login == Some(LoginRole::Disabled));
    is_disabled && is_set(Some(node))
}
