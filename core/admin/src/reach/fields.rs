//! Which fields of a record are open to a role. There is no I/O here.

use std::collections::BTreeSet;

use rosterd_plugin::{
    Error, Key, Node, Path, Result,
    fields::{ADMIN_MAY_ENABLE, Field, Known, Place, Role, Schema},
    is_set, parse_flag,
};

use crate::{DOMAINS, USERS};

pub const DISABLED: &str = "disabled";

/// A record that is the caller's, and their role towards it.
pub struct Opened<'a> {
    pub schema: &'a Schema,
    pub key: Key,
    pub role: Role,
    /// All of it, secrets included; none if it is absent.
    pub stored: Option<Node>,
}

/// A field, and what it is to hold; none removes it.
pub type FieldWrite = (Path, Option<Node>);

pub fn closed(path: &Path) -> Error {
    Error::denied(format!("{path} is closed to you"))
}

impl Opened<'_> {
    pub fn place(&self) -> Place<'_> {
        self.schema.place([self.key.collection(), self.key.name()])
    }

    pub fn can_see(&self, field: &Field) -> bool {
        !field.is_secret && field.shown_to <= self.role
    }

    /// What a domain gives its users as defaults are the customer's terms, so it is never theirs to edit.
    pub fn can_edit(&self, field: &Field) -> bool {
        let is_default =
            self.key.collection() == DOMAINS && field.is_inherited && field.is_on(USERS);
        !field.is_secret && field.edited_by <= self.role && !is_default
    }

    /// Whether the caller can see anything at or below `place`.
    pub fn can_see_in(&self, place: Place) -> bool {
        match place.field() {
            _ if place.is_secret() => false,
            Some(field) => self.can_see(field),
            None => place.known_names().any(|name| self.can_see_in(place.child(name))),
        }
    }

    pub fn allow_reading(&self, path: &Path) -> Result<()> {
        if self.can_see_in(self.schema.place(path.names())) { Ok(()) } else { Err(closed(path)) }
    }

    /// What the caller sees of the record; none if it is absent.
    pub fn visible(&self) -> Option<Node> {
        self.stored.as_ref().map(|stored| self.visible_in_record(stored))
    }

    /// What they see of `record`, which may be the stored one with its defaults, or an earlier one.
    pub fn visible_in_record(&self, record: &Node) -> Node {
        self.visible_part(self.place(), record).unwrap_or_default()
    }

    /// What they see of `node`, which stands at `place`; none if that is nothing.
    pub fn visible_part(&self, place: Place, node: &Node) -> Option<Node> {
        if !self.can_see_in(place) {
            return None;
        }
        if place.field().is_some() {
            let mut node = node.clone();
            place.remove_secrets(&mut node);
            return Some(node);
        }
        let children = node.children().iter();
        let part: Node = children
            .filter_map(|(name, child)| {
                Some((name.clone(), self.visible_part(place.child(name), child)?))
            })
            .collect();
        if part.is_empty() { None } else { Some(part) }
    }

    pub fn stored_at(&self, path: &Path) -> Option<&Node> {
        self.stored.as_ref()?.get(path.fields())
    }

    /// Whether it is disabled, and not by one of its domain's admins.
    pub fn is_disabled_by_operator(&self) -> bool {
        let Some(stored) = &self.stored else { return false };
        let may_enable = stored.get([ADMIN_MAY_ENABLE]).and_then(Node::value);
        is_set(stored.get([DISABLED])) && may_enable.is_none_or(|flag| parse_flag(flag) != Ok(true))
    }

    /// Adds the writes that make `path` hold `new`, as far as the caller can change it. A field that they
    /// cannot change stays if `new` leaves it out, or repeats what they see there.
    pub fn plan_replacing(
        &self,
        path: &Path,
        new: Option<&Node>,
        writes: &mut Vec<FieldWrite>,
    ) -> Result<()> {
        let place = self.schema.place(path.names());
        let old = self.stored_at(path);
        if place.known() == Known::Parent {
            if new.and_then(Node::value).is_some_and(|value| !value.is_empty()) {
                return Err(Error::invalid(format!("{path} holds fields, not one value")));
            }
            let names: BTreeSet<_> =
                old.into_iter().chain(new).flat_map(|node| node.children().keys()).collect();
            for name in names {
                let new_child = new.and_then(|new| new.get([name]));
                self.plan_replacing(&path.child(name)?, new_child, writes)?;
            }
            return Ok(());
        }
        let is_editable = place.field().is_some_and(|field| self.can_edit(field));
        let is_unchanged = self.can_see_in(place) && old == new;
        if is_unchanged || (!is_editable && new.is_none()) {
            return Ok(());
        }
        if !is_editable {
            return Err(closed(path));
        }
        writes.push((path.clone(), new.cloned()));
        Ok(())
    }
}
