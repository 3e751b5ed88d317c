//! What the steps of one write do beside changing records, noted as they run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rosterd_history::{Change, Moved};
use rosterd_plugin::{
    Key, Node, Path,
    fields::{Index, Schema},
};

use super::slot::Slot;
use crate::{
    actor::Actor,
    admission::{Need, Needs, identity},
};

pub struct Effects {
    schema: Arc<Schema>,
    /// None if the write has no history.
    actor: Option<Actor>,
    /// For the history.
    pub changes: Vec<Change>,
    /// The records whose entries in the indexes may have changed.
    pub to_index: Vec<Key>,
    is_undo: bool,
    /// The marks of the identities that no new user may get from now on.
    pub marks: BTreeSet<Key>,
    /// Those of them whose users went because their creation was undone.
    pub undone: BTreeSet<Key>,
    /// The users who have been given a fresh identity.
    pub new_owners: Vec<Key>,
    pub needs: Needs,
}

impl Effects {
    pub fn new(schema: &Arc<Schema>, actor: &Actor, notes_changes: bool) -> Self {
        let has_history = notes_changes && actor.name().is_some();
        Self {
            schema: Arc::clone(schema),
            actor: has_history.then(|| actor.clone()),
            changes: Vec::new(),
            to_index: Vec::new(),
            is_undo: actor.as_command().is_some_and(|command| command.undoes.is_some()),
            marks: BTreeSet::new(),
            undone: BTreeSet::new(),
            new_owners: Vec::new(),
            needs: Needs::new(),
        }
    }

    /// Notes that a record has left its name. If it is a user, whoever gets that name next must not get
    /// their mail and files. But taking back the creation of a user who was never used leaves no trace.
    pub fn note_departure(&mut self, slots: &BTreeMap<Key, Slot>, key: &Key, record: &Node) {
        if !identity::may_have_data_under_name(&self.schema, key, record) {
            return;
        }
        if !self.is_undo {
            self.marks.extend(identity::mark_of_user(key));
            return;
        }
        // The mark of an earlier, real deletion must stay as it is.
        if identity::has_been_used(&self.schema, key, record) && !self.is_used_name(slots, key) {
            self.marks.extend(identity::mark_of_user(key));
            self.undone.extend(identity::mark_of_user(key));
        }
    }

    /// Notes the identity that a user's record has been given, which no other user may get by their name.
    pub fn note_identity(&mut self, key: &Key, record: &Node) {
        if identity::is_user(key) {
            self.marks.extend(identity::stored(record).and_then(identity::mark));
        }
    }

    /// The identity that a new record must be given, if it is a user whose name has been used before.
    pub fn identity_for_new(
        &mut self,
        slots: &BTreeMap<Key, Slot>,
        key: &Key,
        record: &Node,
    ) -> Option<String> {
        if !self.is_used_name(slots, key) {
            return None;
        }
        // A mark that an undo left becomes an ordinary one, so that no import brings that user back.
        self.marks.extend(identity::mark_of_user(key));
        if identity::stored(record).is_some() {
            return None;
        }
        self.new_owners.push(key.clone());
        Some(identity::fresh(key.name()))
    }

    /// Whether a user's name has a mark. If that has not been read, it becomes a need.
    pub fn is_used_name(&mut self, slots: &BTreeMap<Key, Slot>, key: &Key) -> bool {
        let Some(mark) = identity::mark_of_user(key) else { return false };
        match slots.get(&mark) {
            _ if self.marks.contains(&mark) => true,
            Some(slot) => slot.exists(),
            None => {
                self.needs.insert(Need::Record(mark));
                false
            }
        }
    }

    pub fn has_history(&self) -> bool {
        self.actor.is_some()
    }

    /// Notes that `path` has been written, for the indexes alone.
    pub fn note_written(&mut self, key: &Key, path: &Path) {
        let field = path.fields().next();
        let mut indexes = Index::on(key.collection());
        if indexes.any(|index| field.is_none() || index.field() == field.as_deref()) {
            self.to_index.push(key.clone());
        }
    }

    /// Notes for the history that `new` has taken the place of `old` at `path`.
    pub fn note_change(&mut self, path: Path, old: Option<Node>, new: Option<Node>) {
        let Some(actor) = &self.actor else { return };
        let mut changes = Vec::new();
        Change::push_differences(&mut changes, path, old, new);
        if actor.as_command().is_none() {
            changes.retain(|change| !is_automatic(&self.schema, change));
        }
        changes.iter_mut().for_each(|change| change.note_secret_fields(&self.schema));
        self.changes.append(&mut changes);
    }

    /// Says that the changes after the first `count` were the two halves of a record's move.
    pub fn note_move(&mut self, count: usize, from: &Key, to: &Key) {
        if let [removal, creation] = &mut self.changes[count..] {
            removal.moved = Some(Moved::To(to.clone()));
            creation.moved = Some(Moved::From(from.clone()));
        }
    }
}

/// Whether a change touches only what servers keep up to date by themselves.
fn is_automatic(schema: &Schema, change: &Change) -> bool {
    let collection = change.path.collection().unwrap_or_default();
    if change.path.depth() == 2 && schema.has_login_fields(&collection) {
        // An account never comes or goes by itself.
        return false;
    }
    let place = schema.place(change.path.names());
    let mut sides = change.old.iter().chain(&change.new);
    sides.all(|node| place.holds_only(node, |field| field.is_automatic))
}
