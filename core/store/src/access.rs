//! What a caller may see and write.

use rosterd_plugin::{
    Error, Node, Path, Result, Step,
    fields::{Known, Place, Schema},
};

/// The rules for one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Every write is refused.
    pub read_only: bool,
    /// Secret fields can be read and written.
    pub secrets: bool,
    /// Protected fields and the declarations of fields can be written, even without `secrets`.
    pub grants: bool,
}

impl Access {
    /// No limits.
    pub const FULL: Self = Self { read_only: false, secrets: true, grants: true };

    /// The rules of a listener with these two keys.
    pub fn of_listener(read_only: bool, secrets: bool) -> Self {
        Self { read_only, secrets, grants: secrets }
    }

    /// Whether a path is, or lies in, a field that this caller cannot see.
    pub(crate) fn hides(self, schema: &Schema, path: &Path) -> bool {
        !self.secrets && schema.is_secret(path)
    }

    /// Whether this caller cannot see what stands at `place`.
    pub(crate) fn hides_place(self, place: Place) -> bool {
        !self.secrets && place.is_secret()
    }

    /// Removes what this caller cannot see from the node that stands at `place`.
    pub fn conceal(self, place: Place, node: &mut Node) {
        if !self.secrets {
            place.remove_secrets(node);
        }
    }

    /// Refuses every write of a caller who may only read.
    pub fn allow_writing(self) -> Result<()> {
        if self.read_only { Err(Error::denied("this listener is read-only")) } else { Ok(()) }
    }

    /// Refuses what only a caller with `secrets: true` may do. `what` is that, in the plural.
    pub fn require_secrets(self, what: impl std::fmt::Display) -> Result<()> {
        if self.secrets {
            return Ok(());
        }
        Err(Error::denied(format!("{what} need `secrets: true` on this listener")))
    }

    /// Refuses a step that this caller may not make.
    pub(crate) fn allow(self, schema: &Schema, path: &Path, step: &Step) -> Result<()> {
        self.allow_writing()?;
        if self.secrets {
            return Ok(());
        }
        let writes_secret = match step {
            Step::Replace(node) => schema.place(path.names()).has_secret(node),
            Step::Append(node) => schema.place(path.names()).child("1").has_secret(node),
            Step::Move(to) => schema.is_secret(to),
            _ => false,
        };
        if writes_secret || schema.is_secret(path) {
            self.require_secrets(format_args!("{path}: password fields and other secrets"))?;
        }
        Ok(())
    }

    /// Refuses to change a protected field, as `new` taking the place of `old` at `path` may do.
    pub(crate) fn allow_protected(
        self,
        path: &Path,
        place: Place,
        old: Option<&Node>,
        new: Option<&Node>,
    ) -> Result<()> {
        if !self.grants && protected_part(place, old) != protected_part(place, new) {
            self.require_secrets(format_args!("{path}: changes to fields that grant access"))?;
        }
        Ok(())
    }

    /// Refuses a move after which this caller would see more of `node` than before, or less.
    pub(crate) fn allow_move(self, node: &Node, from: Place, to: Place) -> Result<()> {
        if self.secrets {
            return Ok(());
        }
        let [visible_before, visible_after] = [from, to].map(|place| {
            let mut visible = node.clone();
            place.remove_secrets(&mut visible);
            visible
        });
        if visible_before != visible_after {
            self.require_secrets("moves into or out of a secret field")?;
        }
        Ok(())
    }

    /// Carries what this caller cannot see from a subtree into the one that replaces it, and what they
    /// cannot change if they have left it out.
    pub(crate) fn keep_hidden(self, place: Place, old: &Node, new: &mut Node) -> Result<()> {
        if self.secrets {
            return Ok(());
        }
        for (name, old_child) in old.children() {
            let place = place.child(name);
            if !place.has_secret(old_child) && protected_part(place, Some(old_child)).is_none() {
                continue;
            }
            let Some(children) = new.children_mut() else {
                return Err(Error::denied("a value would replace hidden fields"));
            };
            if is_protected(place) && !place.is_secret() {
                children.entry(name.clone()).or_insert_with(|| old_child.clone());
                continue;
            }
            let new_child = children.entry(name.clone()).or_default();
            if place.is_secret() {
                *new_child = old_child.clone();
            } else {
                self.keep_hidden(place, old_child, new_child)?;
            }
        }
        Ok(())
    }
}

fn is_protected(place: Place) -> bool {
    place.field().is_some_and(|field| field.is_protected)
}

/// The protected fields in the node that stands at `place`; none if it has none.
fn protected_part(place: Place, node: Option<&Node>) -> Option<Node> {
    let node = node?;
    if is_protected(place) {
        return Some(node.clone());
    }
    if place.known() != Known::Parent {
        return None;
    }
    let children = node.children().iter();
    let part: Node = children
        .filter_map(|(name, child)| {
            Some((name.clone(), protected_part(place.child(name), Some(child))?))
        })
        .collect();
    if part.is_empty() { None } else { Some(part) }
}
