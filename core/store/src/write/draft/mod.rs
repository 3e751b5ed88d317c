//! The records of one commit, while the writes in it are applied.

mod slot;
mod step;

use std::collections::BTreeMap;

use rosterd_plugin::{
    Declined, Error, Key, Node, Outcome, Path, Result, Step, Write,
    backend::{Edits, Record},
    json,
};

use self::slot::{Content, Slot};
use super::field;
use crate::Access;

/// Why a step ended its write.
enum Stop {
    Declined(Declined),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct Draft {
    slots: BTreeMap<Key, Slot>,
    /// Whether each write saves its records first and checks their size afterwards. That costs a
    /// large record dearly, so a batch is first tried without.
    careful: bool,
    /// A write stopped midway in a draft that cannot undo it.
    spoiled: bool,
}

/// The records that a write reads or changes.
pub(super) fn keys(write: &Write) -> impl Iterator<Item = Key> {
    let ends = write.steps.iter().flat_map(|(path, step)| match step {
        Step::Move(to) => [path.key(), to.key()],
        _ => [path.key(), None],
    });
    ends.flatten()
}

impl Draft {
    pub fn new(keys: &[Key], records: &[Option<String>], careful: bool) -> Self {
        let slot = |json: &Option<String>| Slot {
            content: json.clone().map(Content::Json),
            stored: Some(json.clone()),
            ..Slot::default()
        };
        Self {
            slots: keys.iter().cloned().zip(records.iter().map(slot)).collect(),
            careful,
            spoiled: false,
        }
    }

    fn slot(&mut self, key: &Key) -> Result<&mut Slot> {
        self.slots.get_mut(key).ok_or_else(|| Error::unavailable("the backend left out a record"))
    }

    /// The record as it now stands, if it has been parsed.
    pub fn tree(&self, key: &Key) -> Option<&Node> {
        if let Some(Content::Tree(node)) = &self.slots.get(key)?.content {
            Some(node)
        } else {
            None
        }
    }

    /// Writes whole records.
    pub fn overwrite(&mut self, edits: &Edits) {
        for key in &edits.deletes {
            let slot = self.slots.entry(key.clone()).or_default();
            (slot.content, slot.deleted) = (None, true);
        }
        for Record { key, json } in &edits.puts {
            let slot = self.slots.entry(key.clone()).or_default();
            (slot.content, slot.changed) = (Some(Content::Json(json.clone())), true);
        }
    }

    /// Applies sums of adds that were acknowledged earlier. Gives the reason for each that does not fit.
    pub fn add_all<'a>(
        &mut self,
        key: &Key,
        sums: impl Iterator<Item = (&'a Path, i128)> + Clone,
    ) -> Vec<Error> {
        let lost = |(counter, delta): (&Path, i128), error: Error| {
            error.at(format_args!("{delta:+} to {counter}"))
        };
        let mut too_large = None;
        // If the new counters make the record too large, those that it has still count.
        for new_too in [true, false] {
            let added = self.whole_or_not([key.clone()].into_iter(), |draft| {
                let slot = draft.slot(key)?;
                slot.tree(key)?.ok_or_else(|| Error::invalid(format!("{key} no longer exists")))?;
                Ok(slot.change(key, |record| {
                    let mut add = |(counter, delta): (&Path, i128)| match too_large.clone() {
                        Some(error) if record.get(counter.fields()).is_none() => Err(error),
                        _ => field::add(record, counter, 2, delta),
                    };
                    Ok(sums
                        .clone()
                        .filter_map(|sum| add(sum).err().map(|error| lost(sum, error)))
                        .collect())
                })?)
            });
            match added {
                Err(Stop::Failed(error)) if new_too => too_large = Some(error),
                Err(Stop::Failed(error)) => {
                    return sums.map(|sum| lost(sum, error.clone())).collect();
                }
                added => return added.unwrap_or_default(),
            }
        }
        Vec::new()
    }

    /// Applies a write whole or not at all, and says whether it revokes a login.
    pub fn apply(&mut self, write: &Write, access: Access) -> Result<(Outcome, bool)> {
        let (mut revoking, mut changed) = (false, false);
        let numbers = self.whole_or_not(keys(write), |draft| {
            let each = write.steps.iter().map(|(path, step)| {
                changed |= matches!(step, Step::Move(_));
                let number = draft.step(path, step, access, &mut revoking)?;
                changed |= !step.is_condition();
                Ok(number)
            });
            each.collect()
        });
        self.spoiled |= numbers.is_err() && changed && !self.careful;
        match numbers {
            Ok(numbers) => Ok((Outcome::Done(numbers), revoking)),
            Err(Stop::Declined(why)) => Ok((Outcome::Declined(why), false)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// In a careful draft, undoes `change` if it fails or makes a record too large.
    fn whole_or_not<T>(
        &mut self,
        keys: impl Iterator<Item = Key>,
        change: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let mut saved = BTreeMap::new();
        for key in keys.filter(|_| self.careful) {
            if let Some(slot) = self.slots.get(&key) {
                saved.entry(key).or_insert_with(|| slot.clone());
            }
        }
        let changed = change(self).and_then(|result| {
            saved.keys().try_for_each(|key| self.slots[key].check_size(key))?;
            Ok(result)
        });
        if changed.is_err() {
            self.slots.extend(saved);
        }
        changed
    }

    /// What differs from the store. It fails if a record has grown too large.
    pub fn edits(&self) -> Result<Edits> {
        if self.spoiled {
            return Err(Error::invalid("a write stopped midway"));
        }
        let mut edits = Edits::default();
        for (key, slot) in &self.slots {
            if slot.deleted && slot.stored != Some(None) {
                edits.deletes.push(key.clone());
            }
            let json = match slot.content.as_ref().filter(|_| slot.changed) {
                Some(Content::Tree(node)) => json::record(node, key)?,
                Some(Content::Json(json)) => json.clone(),
                None => continue,
            };
            if slot.deleted || slot.stored.as_ref().and_then(Option::as_ref) != Some(&json) {
                edits.puts.push(Record { key: key.clone(), json });
            }
        }
        Ok(edits)
    }

    /// Runs `fill` on a draft and gives its edits; again with care if a write must be undone.
    pub fn run<T>(
        keys: &[Key],
        records: &[Option<String>],
        fill: impl Fn(&mut Self) -> T,
    ) -> Result<(Self, Edits, T)> {
        let attempt = |careful| {
            let mut draft = Self::new(keys, records, careful);
            let result = fill(&mut draft);
            draft.edits().map(|edits| (draft, edits, result))
        };
        attempt(false).or_else(|_| attempt(true))
    }
}
