//! Whole records of a draft, for the work that reads and replaces them without checks.

use std::collections::BTreeMap;

use rosterd_plugin::{Error, Key, Node, Result, fields::IDENTITY};

use super::{
    effects::Effects,
    limits::{self, CountedParts},
    slot::{Content, Slot},
};
use crate::{admission::identity, record, reserved};

/// How a whole record takes the place of a user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// The store gets it byte for byte, as a copy must.
    Exactly,
    /// If it has no identity it gets the user's, so that they keep their mail.
    KeepingIdentities,
}

/// The records that [`Store::rewrite`](crate::Store::rewrite) has read under the write lock.
pub struct Records<'a> {
    pub(super) slots: &'a mut BTreeMap<Key, Slot>,
    pub(super) effects: &'a mut Effects,
    /// The records that are held to their domains' limits, as they were before the edit.
    pub(super) limited: CountedParts,
}

impl Records<'_> {
    /// Makes the edit fail if what it then does to these records takes a domain over a limit.
    pub fn hold_to_limits(&mut self, keys: impl Iterator<Item = Key>) {
        self.limited = limits::counted_parts(self.slots, keys);
    }

    /// A record as it now stands; none if it is absent.
    pub fn get(&mut self, key: &Key) -> Result<Option<&Node>> {
        let slot = self.slots.get_mut(key).ok_or_else(record::left_out)?;
        Ok(slot.tree(key)?.map(|record| &*record))
    }

    /// Writes a record.
    pub fn put(&mut self, key: &Key, record: Node) {
        self.effects.note_identity(key, &record);
        let for_history = self.has_history(key).then(|| record.clone());
        self.replace(key, Content::Tree(record), for_history);
    }

    /// Writes a record that is new, as opposed to one that is brought back. A user whose name has been
    /// used before gets a fresh identity.
    pub fn create(&mut self, key: &Key, mut record: Node) {
        if let Some(identity) = self.effects.identity_for_new(self.slots, key, &record)
            && let Some(fields) = record.children_mut()
        {
            fields.insert(IDENTITY.into(), identity.into());
        }
        self.put(key, record);
    }

    /// Whether `key` is the name of a user who has been deleted or renamed.
    pub fn is_used_name(&mut self, key: &Key) -> bool {
        self.effects.is_used_name(self.slots, key)
    }

    /// The reserved record that [`Records::create`] reads for `key`, if any. A commit that has it among
    /// its keys need not be planned twice.
    pub fn key_for_creating(key: &Key) -> Option<Key> {
        identity::mark_of_user(key)
    }

    /// Writes a record that is given as JSON.
    pub(super) fn put_json(&mut self, key: &Key, json: &str, kind: Overwrite) {
        if self.slots.get(key).is_some_and(|slot| slot.holds_json(json)) {
            return;
        }
        if kind == Overwrite::KeepingIdentities
            && identity::is_user(key)
            && let Ok(Some(old)) = self.get(key)
            && identity::stored(old).is_some()
            && let Ok(mut new) = record::parse(key, json)
        {
            identity::keep(old, &mut new);
            return self.put(key, new);
        }
        // The search in the text is only a quick way to rule most records out.
        if json.contains(IDENTITY) {
            self.effects.note_identity(key, &record::parse(key, json).unwrap_or_default());
        }
        let for_history =
            self.has_history(key).then(|| record::parse(key, json).unwrap_or_default());
        self.replace(key, Content::Json(json.to_owned()), for_history);
    }

    fn has_history(&self, key: &Key) -> bool {
        self.effects.has_history() && !reserved::contains(key.collection())
    }

    fn replace(&mut self, key: &Key, content: Content, for_history: Option<Node>) {
        let old = self.slots.entry(key.clone()).or_default().put(content);
        let path = key.path();
        self.effects.note_written(key, &path);
        if for_history.is_some() {
            self.effects.note_change(path, old.into_tree(key), for_history);
        }
    }

    /// Removes a record, if it exists.
    pub fn delete(&mut self, key: &Key) {
        let old = self.slots.entry(key.clone()).or_default().delete(key);
        if let Some(old) = &old {
            self.effects.note_departure(self.slots, key, old);
        }
        let path = key.path();
        self.effects.note_written(key, &path);
        if self.has_history(key) {
            self.effects.note_change(path, old, None);
        }
    }

    /// Gives a record a name that is free.
    pub fn rename(&mut self, from: &Key, to: &Key) -> Result<()> {
        let (Some(record), None) = (self.get(from)?.cloned(), self.get(to)?) else {
            return Err(Error::invalid(format!("{from} is absent, or {to} exists")));
        };
        let changes_before = self.effects.changes.len();
        self.delete(from);
        self.put(to, record);
        self.effects.note_move(changes_before, from, to);
        Ok(())
    }
}

impl rosterd_history::undo::Records for Records<'_> {
    fn get(&mut self, key: &Key) -> Result<Option<&Node>> {
        self.get(key)
    }

    fn put(&mut self, key: &Key, record: Node) {
        self.put(key, record);
    }

    fn delete(&mut self, key: &Key) {
        self.delete(key);
    }

    fn rename(&mut self, from: &Key, to: &Key) -> Result<()> {
        self.rename(from, to)
    }
}
