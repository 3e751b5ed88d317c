//! Adds that are not in the store yet, summed for each counter.

use std::collections::BTreeMap;

use rosterd_plugin::{Error, Key, Path, backend::Revision};

use crate::write::Draft;

/// For each counter, the sum of the adds that were made on the record as of one revision. A
/// deletion after that revision takes them with it.
#[derive(Clone, Default)]
struct Sums {
    by_counter: BTreeMap<(Path, Revision), i128>,
    /// What they take in memory, which is also more than they can add to their record.
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct Deltas {
    records: BTreeMap<Key, Sums>,
    bytes: usize,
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

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn bytes_in(&self, key: &Key) -> usize {
        self.records.get(key).map_or(0, |sums| sums.bytes)
    }

    pub fn add(&mut self, key: Key, counter: Path, seen: Revision, delta: i128) {
        let (Sums { by_counter, bytes }, size) =
            (self.records.entry(key).or_default(), 160 + counter.as_str().len());
        *by_counter.entry((counter, seen)).or_insert_with(|| {
            (*bytes, self.bytes) = (*bytes + size, self.bytes + size);
            0
        }) += delta;
    }

    pub fn has(&self, key: &Key, counter: &Path) -> bool {
        self.below(key, counter).next().is_some_and(|(first, _)| first == counter)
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
            .flat_map(|sums| sums.by_counter.range((path.clone(), Revision(0))..));
        sums.map(|((counter, _), delta)| (counter, *delta))
            .take_while(|(counter, _)| counter.as_str().starts_with(path.as_str()))
            .filter(|(counter, _)| counter.starts_with(path))
    }

    /// Takes in `other`, with each revision passed through `seen`.
    pub fn merge(&mut self, other: Self, seen: impl Fn(Revision) -> Revision) {
        for (key, sums) in other.records {
            for ((counter, revision), delta) in sums.by_counter {
                self.add(key.clone(), counter, seen(revision), delta);
            }
        }
    }

    /// Drops the adds that were made before a record was deleted, and says whether there were any.
    pub fn drop_deleted(&mut self, key: &Key, deleted_at: Revision) -> bool {
        let Some(sums) = self.records.remove(key) else { return false };
        self.bytes -= sums.bytes;
        let (dropped, kept): (Vec<_>, Vec<_>) =
            sums.by_counter.into_iter().partition(|((_, seen), _)| *seen < deleted_at);
        kept.into_iter()
            .for_each(|((counter, seen), delta)| self.add(key.clone(), counter, seen, delta));
        !dropped.is_empty()
    }

    /// Applies every sum, and gives the reason for each that no longer fits its record.
    pub fn apply(&self, draft: &mut Draft) -> Vec<Error> {
        let each = self.records.iter().flat_map(|(key, sums)| {
            draft
                .add_all(key, sums.by_counter.iter().map(|((counter, _), delta)| (counter, *delta)))
        });
        each.collect()
    }
}
