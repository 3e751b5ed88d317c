//! Adds that are not in the store yet, summed for each counter.

use std::collections::BTreeMap;

use rosterd_plugin::{Error, Key, Path, backend::Revision};

use crate::write::Draft;

/// For each counter, the sum of the adds that were made on the record as of one revision. A
/// deletion after that revision takes them with it.
type Sums = BTreeMap<(Path, Revision), i128>;

#[derive(Clone, Default)]
pub struct Deltas {
    records: BTreeMap<Key, Sums>,
}

impl Deltas {
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.records.keys()
    }

    /// The records of a collection whose names come after `after`.
    pub fn keys_after<'a>(
        &'a self,
        collection: &'a str,
        after: &'a str,
    ) -> impl Iterator<Item = &'a Key> {
        // No name is empty, and a space sorts before every other.
        let from = Key::new(collection, if after.is_empty() { " " } else { after }).ok();
        let keys =
            from.into_iter().flat_map(|from| self.records.range(from..)).map(|record| record.0);
        keys.take_while(move |key| key.collection() == collection)
            .filter(move |key| key.name() > after)
    }

    pub fn add(&mut self, key: Key, counter: Path, seen: Revision, delta: i128) {
        *self.records.entry(key).or_default().entry((counter, seen)).or_default() += delta;
    }

    /// The adds at or below `path`.
    pub fn below<'a>(
        &'a self,
        key: &Key,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a Path, i128)> + use<'a> {
        let sums = self
            .records
            .get(key)
            .into_iter()
            .flat_map(|sums| sums.range((path.clone(), Revision(0))..));
        sums.map(|((counter, _), delta)| (counter, *delta))
            .take_while(|(counter, _)| counter.as_str().starts_with(path.as_str()))
            .filter(|(counter, _)| counter.starts_with(path))
    }

    /// Takes in `other`, with each revision passed through `seen`.
    pub fn merge(&mut self, other: Self, seen: impl Fn(Revision) -> Revision) {
        for (key, sums) in other.records {
            let into = self.records.entry(key).or_default();
            for ((counter, revision), delta) in sums {
                *into.entry((counter, seen(revision))).or_default() += delta;
            }
        }
    }

    /// Drops the adds that were made before a record was deleted, and says whether there were any.
    pub fn drop_deleted(&mut self, key: &Key, deleted_at: Revision) -> bool {
        let Some(sums) = self.records.get_mut(key) else { return false };
        let dropped = sums.extract_if(.., |(_, seen), _| *seen < deleted_at).count();
        if sums.is_empty() {
            self.records.remove(key);
        }
        dropped > 0
    }

    /// Applies every sum, and gives the reason for each that no longer fits its record.
    pub fn apply(&self, draft: &mut Draft) -> Vec<Error> {
        let mut lost = Vec::new();
        for (key, sums) in &self.records {
            for ((counter, _), delta) in sums {
                let added = draft.add(key, counter, *delta);
                lost.extend(
                    added.err().map(|error| error.at(format_args!("{delta:+} to {counter}"))),
                );
            }
        }
        lost
    }
}
