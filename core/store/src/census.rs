//! Which names a collection has, so that one that was never seen is absent without a read.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet, quality::RandomState};
use parking_lot::RwLock;
use rosterd_plugin::{Key, Name, Result, backend::Changes};

use crate::{clock::Tick, mount::Mount};

/// A census ends when it would take more than 64 MiB, or once this many names were added since.
const MAX_NAMES: usize = 16 << 20;
const MAX_ADDED: usize = 1 << 20;

#[derive(Default)]
struct Roll {
    /// The sorted hashes of the names that a scan found, and when it began.
    found: Option<(Vec<u32>, Tick)>,
    /// The hashes of the names that were written since it began.
    added: HashSet<u32>,
}

#[derive(Default)]
pub(crate) struct Census {
    rolls: RwLock<HashMap<Name, Roll>>,
    hasher: RandomState,
}

impl Census {
    fn hash(&self, key: &Key) -> u32 {
        self.hasher.hash_one(key.name()) as u32
    }

    /// If the record is known not to exist: when that was established. It holds only under a lease.
    pub fn lacks(&self, key: &Key) -> Option<Tick> {
        let rolls = self.rolls.read();
        let Roll { found: Some((found, began)), added } = rolls.get(key.collection())? else {
            return None;
        };
        let hash = self.hash(key);
        (!added.contains(&hash) && found.binary_search(&hash).is_err()).then_some(*began)
    }

    /// Takes note of changes, before anyone is told of them.
    pub fn follow(&self, changes: &Changes) {
        let mut rolls = self.rolls.write();
        for change in changes.changes.iter().flatten() {
            if let Some(roll) = rolls.get_mut(change.key.collection()) {
                roll.added.insert(self.hash(&change.key));
            }
        }
        rolls.retain(|_, roll| changes.changes.is_some() && roll.added.len() <= MAX_ADDED);
    }
}

impl Mount {
    /// Scans a collection for its names, and gives their number. One at a time for each collection.
    pub(crate) fn take_census(&self, collection: &str) -> Result<usize> {
        self.census.rolls.write().insert(collection.into(), Roll::default());
        let (began, mut hashes) = (Tick::now(), Vec::new());
        let size = self.each_page(collection, |page| {
            hashes.extend(page.iter().map(|record| self.census.hash(&record.key)));
            Ok(hashes.len() <= MAX_NAMES)
        });
        hashes.sort_unstable();
        hashes.shrink_to_fit();
        let mut rolls = self.census.rolls.write();
        match rolls.get_mut(collection) {
            Some(roll) if size.is_ok() && hashes.len() <= MAX_NAMES => {
                roll.found = Some((hashes, began));
            }
            _ => drop(rolls.remove(collection)),
        }
        size
    }
}
