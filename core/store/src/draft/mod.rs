//! A draft: the records of one commit, while the writes in it are applied.

mod effects;
mod limits;
mod records;
mod slot;
mod step;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use effects::Effects;
use limits::{CountedParts, LimitCheck};
pub use records::{Overwrite, Records};
use rosterd_history::Change;
use rosterd_plugin::{
    Error, Key, Node, Outcome, Path, Result, Step, Write,
    backend::{Edits, Record},
    fields::Schema,
};
use slot::{Content, Slot};
use step::{StepRunner, Stop};

use crate::{
    actor::{Actor, Caller},
    admission::{Needs, facts::Facts, guard, identity},
    field::{self, RECORD_DEPTH},
    record,
};

/// What all the writes of a draft are made under.
pub struct Rules {
    pub schema: Arc<Schema>,
    /// Whether anybody wants to know what each write changed.
    pub notes_changes: bool,
    pub facts: Facts,
}

/// What one write changed.
pub struct Recorded {
    pub actor: Actor,
    pub changes: Vec<Change>,
}

/// How a write ended.
pub struct Applied {
    pub outcome: Outcome,
    /// Whether it revokes a login.
    pub revokes: bool,
}

pub struct Draft {
    slots: BTreeMap<Key, Slot>,
    schema: Arc<Schema>,
    notes_changes: bool,
    limits: LimitCheck,
    /// What its writes depend on and it was not given. Unless this is empty, it must not be committed.
    pub needs: Needs,
    /// The users who have been given a fresh identity.
    pub new_owners: Vec<Key>,
    /// The writes that changed something and have a history, in their order.
    pub recorded: Vec<Recorded>,
    /// The records whose entries in the indexes may have changed.
    to_index: BTreeSet<Key>,
    /// Whether each write copies its records first and checks their size afterwards. That is slow
    /// for a large record, so a batch is first tried without.
    can_undo: bool,
    /// Whether a write stopped midway and could not be undone.
    is_spoiled: bool,
}

/// The paths that a step at `path` reads or changes.
pub fn paths<'a>(path: &'a Path, step: &'a Step) -> impl Iterator<Item = &'a Path> {
    let destination = match step {
        Step::Move(to) => Some(to),
        _ => None,
    };
    std::iter::once(path).chain(destination)
}

/// The records that a write reads or changes.
pub fn keys(write: &Write) -> impl Iterator<Item = Key> {
    write.steps.iter().flat_map(|(path, step)| paths(path, step)).filter_map(Path::key)
}

impl Draft {
    /// Runs `apply` on a draft of these records, and gives the draft, its edits and that result.
    /// `apply` is run a second time if a write in it must be undone.
    pub fn run<T>(
        keys: &[Key],
        records: &[Option<String>],
        rules: &Rules,
        apply: impl Fn(&mut Self) -> T,
    ) -> Result<(Self, Edits, T)> {
        let mut draft = Self::new(keys, records, rules, false);
        let result = apply(&mut draft);
        draft.raise_guards()?;
        if !draft.is_spoiled
            && let Ok(edits) = draft.edits()
        {
            return Ok((draft, edits, result));
        }
        let mut draft = Self::new(keys, records, rules, true);
        let result = apply(&mut draft);
        draft.raise_guards()?;
        let edits = draft.edits()?;
        Ok((draft, edits, result))
    }

    fn new(keys: &[Key], records: &[Option<String>], rules: &Rules, can_undo: bool) -> Self {
        let slots = records.iter().map(|json| Slot::read(json.as_ref()));
        Self {
            slots: keys.iter().cloned().zip(slots).collect(),
            schema: Arc::clone(&rules.schema),
            notes_changes: rules.notes_changes,
            limits: LimitCheck::new(&rules.facts),
            needs: Needs::new(),
            new_owners: Vec::new(),
            recorded: Vec::new(),
            to_index: BTreeSet::new(),
            can_undo,
            is_spoiled: false,
        }
    }

    /// The record as it now stands, if it exists and has been parsed.
    pub fn tree(&self, key: &Key) -> Option<&Node> {
        self.slots.get(key)?.parsed()
    }

    /// Writes one of rosterd's own records, which need not have been read.
    pub fn put(&mut self, key: &Key, record: Node) {
        self.slots.entry(key.clone()).or_default().put(Content::Tree(record));
    }

    /// Deletes and writes whole records. Those that have a history or entries must have been read.
    pub fn overwrite(&mut self, edits: &Edits, kind: Overwrite, actor: &Actor) -> Result<()> {
        self.rewrite(&[], actor, |records| {
            for key in &edits.deletes {
                records.delete(key);
            }
            for Record { key, json } in &edits.puts {
                records.put_json(key, json, kind);
            }
            Ok(())
        })
    }

    /// Lets `edit` change the records of `keys`, whole or not at all.
    pub fn rewrite(
        &mut self,
        keys: &[Key],
        actor: &Actor,
        edit: impl FnOnce(&mut Records) -> Result<()>,
    ) -> Result<()> {
        let mut effects = Effects::new(&self.schema, actor, self.notes_changes);
        let change = |slots: &mut _| {
            let mut records =
                Records { slots, effects: &mut effects, limited: CountedParts::new() };
            edit(&mut records)?;
            let before = records.limited;
            let after = limits::counted_parts(slots, before.keys().cloned());
            self.limits.admit(before, after, &mut self.needs)
        };
        let result =
            whole_or_not_at_all(&mut self.slots, self.can_undo, keys.iter().cloned(), change);
        self.is_spoiled |= result.is_err() && !self.can_undo;
        result?;
        self.keep_effects(actor, effects);
        Ok(())
    }

    /// Applies a write whole or not at all.
    pub fn apply(&mut self, write: &Write, caller: &Caller) -> Result<Applied> {
        let mut has_changed = false;
        let mut effects = Effects::new(&self.schema, &caller.actor, self.notes_changes);
        let result = whole_or_not_at_all(&mut self.slots, self.can_undo, keys(write), |slots| {
            let before = limits::counted_parts(slots, keys(write));
            let mut runner = StepRunner::new(slots, &self.schema, caller.access, &mut effects);
            let numbers = runner.run_all(&write.steps);
            has_changed = runner.has_changed;
            let applied = Applied { outcome: Outcome::Done(numbers?), revokes: runner.revokes };
            let after = limits::counted_parts(slots, keys(write));
            self.limits.admit(before, after, &mut self.needs)?;
            Ok(applied)
        });
        self.is_spoiled |= result.is_err() && has_changed && !self.can_undo;
        match result {
            Ok(applied) => {
                self.keep_effects(&caller.actor, effects);
                Ok(applied)
            }
            Err(Stop::Declined(why)) => {
                Ok(Applied { outcome: Outcome::Declined(why), revokes: false })
            }
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    fn keep_effects(&mut self, actor: &Actor, effects: Effects) {
        if !effects.changes.is_empty() {
            self.recorded.push(Recorded { actor: actor.clone(), changes: effects.changes });
        }
        self.to_index.extend(effects.to_index);
        self.needs.extend(effects.needs);
        self.new_owners.extend(effects.new_owners);
        for mark in effects.marks {
            let is_undone = effects.undone.contains(&mark);
            self.put(&mark, if is_undone { identity::left_by_undo() } else { Node::EMPTY });
        }
    }

    /// Tells other servers that what they may have counted for a domain's limits is out of date.
    fn raise_guards(&mut self) -> Result<()> {
        for key in self.limits.guards_to_raise() {
            let slot = self.slots.get_mut(&key).ok_or_else(record::left_out)?;
            slot.ignore_damage(&key);
            let next = guard::next(slot.parsed());
            slot.put(Content::Tree(next));
        }
        Ok(())
    }

    /// What brings the entries of the indexes up to date with the records.
    pub fn entry_edits(&self) -> Result<Edits> {
        let mut edits = Edits::default();
        for key in &self.to_index {
            self.slots.get(key).ok_or_else(record::left_out)?.update_entries(key, &mut edits)?;
        }
        // A database writes rows faster in the order of their keys.
        edits.deletes.sort_unstable();
        edits.puts.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        Ok(edits)
    }

    /// Applies sums of adds that were acknowledged earlier, and so cannot be refused. Gives the
    /// reason for each that does not fit and is dropped.
    pub fn add_sums<'a>(
        &mut self,
        key: &Key,
        sums: impl Iterator<Item = (&'a Path, i128)> + Clone,
    ) -> Vec<Error> {
        let too_large = match self.try_add_sums(key, sums.clone(), None) {
            Ok(dropped) => return dropped,
            Err(error) => error,
        };
        // If new counters make the record too large, those that it has already still count.
        match self.try_add_sums(key, sums.clone(), Some(&too_large)) {
            Ok(dropped) => dropped,
            Err(error) => {
                sums.map(|(counter, sum)| dropped_sum(counter, sum, error.clone())).collect()
            }
        }
    }

    /// With `refuse_new`, a sum whose counter does not exist yet is dropped for that reason.
    fn try_add_sums<'a>(
        &mut self,
        key: &Key,
        sums: impl Iterator<Item = (&'a Path, i128)>,
        refuse_new: Option<&Error>,
    ) -> Result<Vec<Error>> {
        let add_each = |record: &mut Node| {
            let mut dropped = Vec::new();
            for (counter, sum) in sums {
                let added = match refuse_new {
                    Some(reason) if record.get(counter.fields()).is_none() => Err(reason.clone()),
                    _ => field::add(record, counter, RECORD_DEPTH, sum),
                };
                if let Err(error) = added {
                    dropped.push(dropped_sum(counter, sum, error));
                }
            }
            Ok(dropped)
        };
        whole_or_not_at_all(&mut self.slots, self.can_undo, [key.clone()].into_iter(), |slots| {
            let slot = slots.get_mut(key).ok_or_else(record::left_out)?;
            if slot.tree(key)?.is_none() {
                return Err(Error::invalid(format!("{key} no longer exists")));
            }
            slot.change(key, add_each)
        })
    }

    /// What differs from the store. It fails if a record has grown too large.
    fn edits(&self) -> Result<Edits> {
        let mut edits = Edits::default();
        for (key, slot) in &self.slots {
            if slot.needs_delete() {
                edits.deletes.push(key.clone());
            }
            if let Some(json) = slot.json_to_put(key)? {
                edits.puts.push(Record { key: key.clone(), json });
            }
        }
        Ok(edits)
    }
}

/// Runs `change`. With `can_undo`, the records of `keys` are put back if `change` fails or
/// makes one of them too large.
fn whole_or_not_at_all<T, E: From<Error>>(
    slots: &mut BTreeMap<Key, Slot>,
    can_undo: bool,
    keys: impl Iterator<Item = Key>,
    change: impl FnOnce(&mut BTreeMap<Key, Slot>) -> Result<T, E>,
) -> Result<T, E> {
    if !can_undo {
        return change(slots);
    }
    let mut saved = BTreeMap::new();
    for key in keys {
        if let Some(slot) = slots.get(&key) {
            saved.entry(key).or_insert_with(|| slot.clone());
        }
    }
    let result = change(slots).and_then(|result| {
        for key in saved.keys() {
            slots[key].check_size(key)?;
        }
        Ok(result)
    });
    if result.is_err() {
        slots.extend(saved);
    }
    result
}

fn dropped_sum(counter: &Path, sum: i128, reason: Error) -> Error {
    reason.at(format_args!("{sum:+} to {counter}"))
}
