//! A census of a collection that many lookups miss: which names it has. A name that was never seen
//! is then absent without a read, and a second pass warms the cache.

use std::{hash::BuildHasher, sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet, quality::RandomState};
use parking_lot::RwLock;
use rosterd_plugin::{Key, Name, Result, backend::Changes};

use crate::{
    clock::{DEADLINE, Tick},
    mount::Mount,
    query::PAGE,
};

/// A census is taken after this many misses, plus one for every [`RECORDS_PER_MISS`] records that
/// the last one found: reading that many in a scan costs about what a miss does.
const MISSES: usize = 500;
const RECORDS_PER_MISS: usize = 20;
/// A census ends when it would take more than 64 MiB, or once this many names were added since.
const MAX_NAMES: usize = 16 << 20;
const MAX_ADDED: usize = 1 << 20;
const MAX_COLLECTIONS: usize = 16;

#[derive(Default)]
struct Roll {
    misses: usize,
    size: usize,
    /// The sorted hashes of the names that a scan found, and when it began.
    found: Option<(Vec<u32>, Tick)>,
    /// The hashes of the names that were written since it began. None if nobody is keeping track.
    added: Option<HashSet<u32>>,
    scanning: bool,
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
        let (rolls, hash) = (self.rolls.read(), self.hash(key));
        let Roll { found: Some((found, began)), added: Some(added), .. } =
            rolls.get(key.collection())?
        else {
            return None;
        };
        (!added.contains(&hash) && found.binary_search(&hash).is_err()).then_some(*began)
    }

    /// Takes note of changes, before anyone is told of them.
    pub fn follow(&self, changes: &Changes) {
        let mut rolls = self.rolls.write();
        for change in changes.changes.iter().flatten() {
            if let Some(Roll { added: Some(added), .. }) = rolls.get_mut(change.key.collection()) {
                added.insert(self.hash(&change.key));
            }
        }
        for roll in rolls.values_mut() {
            if changes.changes.is_none()
                || roll.added.as_ref().is_some_and(|added| added.len() > MAX_ADDED)
            {
                (roll.found, roll.added) = (None, None);
            }
        }
    }

    /// Counts a miss, and says whether a scan should begin now.
    fn miss(&self, collection: &str, is_current: impl Fn(Tick) -> bool) -> bool {
        let mut rolls = self.rolls.write();
        if rolls.len() < MAX_COLLECTIONS && !rolls.contains_key(collection) {
            rolls.insert(collection.into(), Roll::default());
        }
        let Some(roll) = rolls.get_mut(collection) else { return false };
        if roll.scanning || roll.found.as_ref().is_some_and(|found| is_current(found.1)) {
            return false;
        }
        roll.misses += 1;
        if roll.misses > MISSES + roll.size / RECORDS_PER_MISS {
            *roll = Roll {
                added: Some(HashSet::default()),
                scanning: true,
                size: roll.size,
                ..Roll::default()
            };
        }
        roll.scanning
    }

    fn finish(&self, collection: &str, size: usize, found: Option<(Vec<u32>, Tick)>) {
        if let Some(roll) = self.rolls.write().get_mut(collection) {
            (roll.scanning, roll.size, roll.found) =
                (false, size, found.filter(|_| roll.added.is_some()));
            roll.added.take_if(|_| roll.found.is_none());
        }
    }
}

impl Mount {
    pub(crate) fn note_miss(self: &Arc<Self>, key: &Key, now: Tick) {
        if self.follower.leases(now)
            && self.census.miss(key.collection(), |began| now.since(began) <= self.cache_ttl)
        {
            let (mount, collection) = (Arc::clone(self), Name::new(key.collection()));
            let scan = move || {
                let (began, mut hashes) = (Tick::now(), Vec::new());
                let counted = mount.each_page(&collection, |keys| {
                    hashes.extend(keys.iter().map(|key| mount.census.hash(key)));
                    hashes.len() <= MAX_NAMES
                });
                let whole = counted.is_ok() && hashes.len() <= MAX_NAMES;
                hashes.sort_unstable();
                hashes.shrink_to_fit();
                mount.census.finish(&collection, hashes.len(), whole.then_some((hashes, began)));
                drop(mount.each_page(&collection, |keys| mount.warm(keys)));
            };
            if std::thread::Builder::new().name("census".into()).spawn(scan).is_err() {
                self.census.finish(key.collection(), 0, None);
            }
        }
    }

    /// Visits the keys of a collection for as long as `visit` says so.
    fn each_page(&self, collection: &str, mut visit: impl FnMut(Vec<Key>) -> bool) -> Result<()> {
        let mut after = String::new();
        loop {
            // This is background work: it waits while lookups do.
            while self.reads.load().delay_seconds > 0.02 {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            let deadline = Instant::now() + DEADLINE;
            let page =
                self.call(deadline, |backend| backend.scan(collection, &after, PAGE, deadline))?;
            let Some(last) = page.last() else { break };
            last.key.name().clone_into(&mut after);
            if !visit(page.into_iter().map(|record| record.key).collect()) {
                break;
            }
        }
        Ok(())
    }
}
