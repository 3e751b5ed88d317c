//! Where cached entries lie: a sharded table for hits, with moka deciding what stays.
//!
//! A hit in moka costs more than the rest of a pipelined `GET` together, so hits go to the table
//! and moka hears of a sample of them. Every entry in the table has its weight in moka.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use moka::notification::RemovalCause;
use parking_lot::RwLock;
use rosterd_plugin::Key;

use super::{Entry, sleeve::Sleeve};

const SHARDS: usize = 64;
/// What moka and the table spend on an entry, beside its sleeve and long names.
const OVERHEAD: usize = 400;

#[derive(Default)]
#[repr(align(64))]
struct Shard(RwLock<HashTable<Sleeve>>);

struct Table {
    shards: [Shard; SHARDS],
    hasher: RandomState,
}

impl Table {
    fn hash(&self, (collection, name): (&[u8], &[u8])) -> u64 {
        self.hasher.hash_one((collection, name))
    }

    fn shard(&self, key: &Key) -> (&RwLock<HashTable<Sleeve>>, u64) {
        let hash = self.hash((key.collection().as_bytes(), key.name().as_bytes()));
        // The table itself uses the highest bits and the lowest.
        (&self.shards[(hash >> 40) as usize % SHARDS].0, hash)
    }

    fn get(&self, key: &Key) -> Option<Entry> {
        let (shard, hash) = self.shard(key);
        shard.read().find(hash, |sleeve| sleeve.is_for(key)).map(Sleeve::open)
    }

    fn insert(&self, key: &Key, sleeve: Sleeve) -> Option<Sleeve> {
        let (shard, hash) = self.shard(key);
        let mut shard = shard.write();
        if let Some(old) = shard.find_mut(hash, |old| old.is_for(key)) {
            return Some(std::mem::replace(old, sleeve));
        }
        shard.insert_unique(hash, sleeve, |sleeve| self.hash(sleeve.names()));
        None
    }

    fn remove(&self, key: &Key) -> bool {
        let (shard, hash) = self.shard(key);
        shard
            .write()
            .find_entry(hash, |sleeve| sleeve.is_for(key))
            .map(|found| found.remove().0)
            .is_ok()
    }
}

/// Callers make one change at a time; any number may read.
pub struct Shelf {
    table: Arc<Table>,
    weights: moka::sync::Cache<Key, u32, RandomState>,
    capacity: u64,
    /// Until the cache is half full nothing will be evicted soon, and hits need no counting.
    crowded: AtomicBool,
}

impl Shelf {
    pub fn new(capacity: u64) -> Self {
        let shards = std::array::from_fn(|_| Shard::default());
        let table = Arc::new(Table { shards, hasher: RandomState::default() });
        let evicted = Arc::clone(&table);
        let weights = moka::sync::Cache::builder()
            .max_capacity(capacity)
            .weigher(|_, weight: &u32| *weight)
            .eviction_listener(move |key: Arc<Key>, _, cause| {
                if cause == RemovalCause::Size {
                    evicted.remove(&key);
                }
            })
            .build_with_hasher(RandomState::default());
        Self { table, weights, capacity, crowded: AtomicBool::new(false) }
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        let entry = self.table.get(key);
        if entry.is_some() && self.is_crowded() && fastrand::u8(..) < 32 {
            self.weights.get(key);
        }
        entry
    }

    /// Counts toward letting a record in when the cache is full.
    pub fn note_miss(&self, key: &Key) {
        if self.is_crowded() {
            self.weights.get(key);
        }
    }

    pub fn insert(&self, key: &Key, entry: &Entry) {
        let names = key.collection().len() + key.name().len();
        let weight = |sleeve: &Sleeve| (OVERHEAD + names + sleeve.size()).next_multiple_of(64);
        let sleeve = Sleeve::new(key, entry);
        let new = weight(&sleeve);
        if self.table.insert(key, sleeve).is_none_or(|old| weight(&old) != new) {
            self.weights.insert(key.clone(), new as u32);
            if new > 64 << 10 {
                // moka evicts every few dozen inserts, which is too late for records of this size.
                self.weights.run_pending_tasks();
            }
            self.crowded.store(self.weights.weighted_size() > self.capacity / 2, Ordering::Relaxed);
        }
    }

    pub fn remove(&self, key: &Key) {
        if self.table.remove(key) {
            self.weights.invalidate(key);
        }
    }

    pub fn prefetch(&self, key: &Key) {
        let (shard, hash) = self.table.shard(key);
        shard.read().iter_hash(hash).next().inspect(|sleeve| sleeve.prefetch());
    }

    pub fn size(&self) -> (u64, u64) {
        self.weights.run_pending_tasks();
        (self.weights.entry_count(), self.weights.weighted_size())
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.crowded.store(false, Ordering::Relaxed);
        self.table.shards.iter().for_each(|shard| drop(std::mem::take(&mut *shard.0.write())));
        self.weights.invalidate_all();
    }
}
