//! What each step of a write does to the records of a draft, and the checks on what it writes.

use std::collections::BTreeMap;

use rosterd_plugin::{
    Declined, Error, Key, Node, Path, Result, Step,
    fields::{Field, IDENTITY, LoginRole, Place, Schema},
};

use super::{effects::Effects, slot::Slot};
use crate::{
    access::Access,
    admission::identity,
    field::{self, RECORD_DEPTH},
    record,
    revocation::revokes,
};

/// Why a step ended its write.
pub enum Stop {
    Declined(Declined),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What kind of change a step makes.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It is checked, and is on record.
    Ordinary,
    /// An `add` or a `take` on a counter: it is checked, and has no history.
    Counting,
    /// A record gets another name in its collection, with values that are stored already and not checked.
    MovedRecord,
    /// A user who is renamed is given their old name as their identity, whoever the caller is.
    KeptIdentity,
    /// A new user is given a fresh identity. It has no history, so that no undo takes it away.
    FreshIdentity,
}

impl Kind {
    /// For an `add` or a `take`. On a setting, such as a quota or `disabled`, that is a change like any other.
    fn of_count(place: Place) -> Self {
        if place.field().is_none_or(Field::is_plain_counter) {
            Self::Counting
        } else {
            Self::Ordinary
        }
    }
}

/// Applies the steps of one write.
pub struct StepRunner<'a> {
    slots: &'a mut BTreeMap<Key, Slot>,
    schema: &'a Schema,
    access: Access,
    effects: &'a mut Effects,
    /// Whether a step so far revokes a login.
    pub revokes: bool,
    /// Whether a step so far has changed a record.
    pub has_changed: bool,
    /// The records that came to be because one of their fields was written.
    created_for_field: Vec<Key>,
    /// The users that came to be in any way.
    created_users: Vec<Key>,
}

fn require(holds: bool, otherwise: Declined) -> Result<i64, Stop> {
    if holds { Ok(0) } else { Err(Stop::Declined(otherwise)) }
}

impl<'a> StepRunner<'a> {
    pub fn new(
        slots: &'a mut BTreeMap<Key, Slot>,
        schema: &'a Schema,
        access: Access,
        effects: &'a mut Effects,
    ) -> Self {
        Self {
            slots,
            schema,
            access,
            effects,
            revokes: false,
            has_changed: false,
            created_for_field: Vec::new(),
            created_users: Vec::new(),
        }
    }

    /// Applies the steps, and gives the number of each.
    pub fn run_all(&mut self, steps: &[(Path, Step)]) -> Result<Vec<i64>, Stop> {
        let mut numbers = Vec::with_capacity(steps.len());
        for (path, step) in steps {
            numbers.push(self.run(path, step)?);
            if !step.is_condition() {
                self.reset_after_writing(path)?;
            }
        }
        self.refuse_missed_suspensions()?;
        self.give_fresh_identities()?;
        Ok(numbers)
    }

    /// Removes the field that the one at `path` resets, if there is one.
    fn reset_after_writing(&mut self, path: &Path) -> Result<()> {
        let field = self.schema.place(path.names()).field();
        if let Some(other) = field.and_then(|field| field.resets.as_ref())
            && let Some(key) = path.key()
        {
            self.delete(&key, &key.path().child(other)?)?;
        }
        Ok(())
    }

    /// Gives an identity to each new user whose name has been used before.
    fn give_fresh_identities(&mut self) -> Result<()> {
        for key in std::mem::take(&mut self.created_users) {
            let Some(user) = self.slots.get(&key).and_then(Slot::parsed) else { continue };
            if let Some(identity) = self.effects.identity_for_new(self.slots, &key, user) {
                self.set_identity(&key, identity, Kind::FreshIdentity)?;
            }
        }
        Ok(())
    }

    /// A record that is a single value can hold no identity, and is no account.
    fn set_identity(&mut self, key: &Key, identity: String, kind: Kind) -> Result<()> {
        let user = self.slot(key)?.tree(key)?;
        if user.is_some_and(|user| user.children_mut().is_some()) {
            self.put(key, &key.path().child(IDENTITY)?, identity.into(), kind)?;
        }
        Ok(())
    }

    fn slot(&mut self, key: &Key) -> Result<&mut Slot> {
        self.slots.get_mut(key).ok_or_else(record::left_out)
    }

    fn run(&mut self, path: &Path, step: &Step) -> Result<i64, Stop> {
        let Some(key) = &path.key() else {
            return Err(Error::invalid(format!("{path} is not in a record")).into());
        };
        let (schema, access) = (self.schema, self.access);
        if !access.grants && !step.is_condition() && rosterd_check::is_declarations(key) {
            access.require_secrets(format_args!("writes to {key}"))?;
        }
        let slot = self.slots.get_mut(key).ok_or_else(record::left_out)?;
        if path.depth() == RECORD_DEPTH && matches!(step, Step::IfPresent | Step::IfAbsent) {
            // A record that is damaged exists all the same.
            return require(slot.exists() == (*step == Step::IfPresent), Declined::Mismatch);
        }
        let needs_no_old_fields = match step {
            Step::Delete => true,
            Step::Replace(_) => access.secrets,
            _ => false,
        };
        if path.depth() == RECORD_DEPTH && needs_no_old_fields {
            slot.ignore_damage(key);
        }
        let record = slot.tree(key)?.map(|record| &*record);
        self.revokes |= revokes(schema, key, path, step, record);
        let current = record.and_then(|record| record.get(path.fields()));
        let place = schema.place(path.names());

        match step {
            Step::IfValue(value) => {
                require(current.and_then(Node::value) == Some(value), Declined::Mismatch)
            }
            Step::IfNode(expected) => {
                let mut visible = current.ok_or(Stop::Declined(Declined::Mismatch))?.clone();
                access.conceal(place, &mut visible);
                require(visible == *expected, Declined::Mismatch)
            }
            Step::IfAbsent => require(current.is_none(), Declined::Mismatch),
            Step::IfPresent => require(current.is_some(), Declined::Mismatch),
            Step::Set(value) => {
                if let Some(record) = record {
                    // This refuses a path that has children.
                    field::value(record, path, RECORD_DEPTH)?;
                }
                let mut new = Node::from(value.as_slice());
                place.expand_sizes(&mut new);
                self.put(key, path, new, Kind::Ordinary)?;
                Ok(0)
            }
            Step::Replace(new) => {
                let without_nulls = place.without_nulls(new.clone());
                let was_all_null = without_nulls.is_none();
                let mut new = without_nulls.unwrap_or_default();
                place.expand_sizes(&mut new);
                if let Some(old) = current {
                    access.keep_hidden(place, old, &mut new).map_err(|error| error.at(path))?;
                    if path.depth() == RECORD_DEPTH && identity::is_user(key) {
                        identity::keep(old, &mut new);
                    }
                }
                if was_all_null && new.is_empty() {
                    self.delete(key, path)?;
                } else {
                    self.put(key, path, new, Kind::Ordinary)?;
                }
                Ok(0)
            }
            Step::Append(item) => {
                let number = field::next_item(record, path)?;
                let name = number.to_string();
                let mut item = item.clone();
                place.child(&name).expand_sizes(&mut item);
                self.put(key, &path.child(&name)?, item, Kind::Ordinary)?;
                Ok(number)
            }
            Step::Delete => {
                if path.depth() > RECORD_DEPTH {
                    access.allow_protected(path, place, current, None)?;
                }
                Ok(self.delete(key, path)?.into())
            }
            Step::Add(delta) => {
                let record = record.ok_or(Stop::Declined(Declined::Absent))?;
                let counter = field::counter_after(record, path, place, i128::from(*delta))?;
                self.put(key, path, counter.into(), Kind::of_count(place))?;
                Ok(counter)
            }
            Step::Take(amount) => {
                let record = record.ok_or(Stop::Declined(Declined::Absent))?;
                let held = field::counter_after(record, path, place, 0)?;
                require(held >= *amount, Declined::TooFew)?;
                let counter = held - amount;
                self.put(key, path, counter.into(), Kind::of_count(place))?;
                Ok(counter)
            }
            Step::Move(to) => {
                let moved = current.ok_or(Stop::Declined(Declined::Absent))?;
                let moves_record = path.depth() == RECORD_DEPTH && to.depth() == RECORD_DEPTH;
                if moves_record && identity::may_have_data_under_name(schema, key, moved) {
                    self.set_identity(key, key.name().into(), Kind::KeptIdentity)?;
                }
                let record = self.slot(key)?.tree(key)?;
                let moved = record.and_then(|record| record.get(path.fields())).cloned();
                self.move_node(path, to, moved.ok_or_else(record::left_out)?)
            }
        }
    }

    /// Puts `new` at `path`, whatever is there.
    fn put(&mut self, key: &Key, path: &Path, new: Node, kind: Kind) -> Result<()> {
        let slot = self.slots.get_mut(key).ok_or_else(record::left_out)?;
        let record = slot.tree(key)?.map(|record| &*record);
        // The change is at the first name that is new, so that undoing it leaves no empty parent.
        let changed = field::first_absent(record, path)?.unwrap_or_else(|| path.clone());
        let creates_record = record.is_none();
        if matches!(kind, Kind::Ordinary | Kind::Counting) {
            let old = record.and_then(|record| record.get(path.fields()));
            let place = self.schema.place(path.names());
            self.access.allow_protected(path, place, old, Some(&new))?;
        }
        let old_identity = record.and_then(identity::stored).map(str::to_owned);
        let old = self
            .slot(key)?
            .change(key, |record| field::replace(record, path, RECORD_DEPTH, new))?;
        // A new record starts out empty, which is not what was there.
        let old = if creates_record { None } else { old };
        self.has_changed = true;
        if creates_record && path.depth() > RECORD_DEPTH {
            self.created_for_field.push(key.clone());
        }

        let record = self.slots.get(key).and_then(Slot::parsed).ok_or_else(record::left_out)?;
        let new = record.get(changed.fields()).ok_or_else(record::left_out)?;
        if identity::stored(record) != old_identity.as_deref() {
            self.effects.note_identity(key, record);
            if !creates_record && old_identity.is_none() {
                // Until now their mail went to the folder of their name.
                self.effects.marks.extend(identity::mark_of_user(key));
            }
        }
        if creates_record && identity::is_user(key) {
            self.created_users.push(key.clone());
        }
        let mut problems = Vec::new();
        if creates_record {
            problems.extend(rosterd_check::in_collection_name(self.schema, key.collection()));
        }
        if rosterd_check::is_declarations(key) {
            // One declaration can be at odds with another, so they are checked as a whole.
            let all = rosterd_check::in_record(self.schema, key, record).into_iter();
            problems.extend(all.filter(|problem| {
                problem.path.starts_with(&changed) || changed.starts_with(&problem.path)
            }));
        } else if kind != Kind::MovedRecord {
            problems.extend(rosterd_check::in_change(self.schema, &changed, old.as_ref(), new));
            problems.extend(rosterd_check::in_alias_item(&changed, old.as_ref(), record));
        }
        if let Some(problem) = problems.into_iter().next() {
            return Err(problem.into());
        }
        self.effects.note_written(key, &changed);
        if !matches!(kind, Kind::Counting | Kind::FreshIdentity) && self.effects.has_history() {
            self.effects.note_change(changed, old, Some(new.clone()));
        }
        Ok(())
    }

    /// Removes what is at `path`, and says whether there was anything.
    fn delete(&mut self, key: &Key, path: &Path) -> Result<bool> {
        let slot = self.slot(key)?;
        let removed = if path.depth() == RECORD_DEPTH {
            slot.delete(key)
        } else if slot.tree(key)?.is_some_and(|record| record.get(path.fields()).is_some()) {
            slot.change(key, |record| Ok(field::remove(record, path)))?
        } else {
            None
        };
        let Some(removed) = removed else { return Ok(false) };
        if path.depth() == RECORD_DEPTH {
            self.effects.note_departure(self.slots, key, &removed);
        }
        self.has_changed = true;
        self.effects.note_written(key, path);
        self.effects.note_change(path.clone(), Some(removed), None);
        Ok(true)
    }

    fn move_node(&mut self, from: &Path, to: &Path, moved: Node) -> Result<i64, Stop> {
        moved.check(to.depth()).map_err(|error| error.at(to))?;
        let [from_place, to_place] = [from, to].map(|path| self.schema.place(path.names()));
        self.access.allow_move(&moved, from_place, to_place).map_err(|error| error.at(from))?;
        if let Err(Stop::Declined(_)) = self.run(to, &Step::IfAbsent) {
            return Err(Error::invalid(format!("{to} exists: delete it first")).into());
        }
        let changes_before = self.effects.changes.len();
        self.run(from, &Step::Delete)?;
        match (from.key(), to.key()) {
            (Some(from_key), Some(to_key))
                if from.depth() == RECORD_DEPTH
                    && to.depth() == RECORD_DEPTH
                    && !rosterd_check::is_declarations(&to_key) =>
            {
                self.revokes |=
                    revokes(self.schema, &to_key, to, &Step::Replace(moved.clone()), None);
                let stays_in_collection = from_key.collection() == to_key.collection();
                let kind = if stays_in_collection { Kind::MovedRecord } else { Kind::Ordinary };
                self.put(&to_key, to, moved, kind)?;
                self.effects.note_move(changes_before, &from_key, &to_key);
                Ok(0)
            }
            _ => self.run(to, &Step::Replace(moved)),
        }
    }

    /// Refuses a write that has made a record which holds nothing but its `disabled` flag.
    fn refuse_missed_suspensions(&self) -> Result<()> {
        for key in &self.created_for_field {
            let Some(record) = self.slots.get(key).and_then(Slot::parsed) else { continue };
            let place = self.schema.place([key.collection(), key.name()]);
            let is_suspension = |name: &str| {
                place
                    .child(name)
                    .field()
                    .is_some_and(|field| field.login == Some(LoginRole::Disabled))
            };
            if !record.is_empty() && record.children().keys().all(|name| is_suspension(name)) {
                return Err(Error::invalid(format!(
                    "{key} does not exist, so there is nothing to disable: check its name, or create it first"
                )));
            }
        }
        Ok(())
    }
}
