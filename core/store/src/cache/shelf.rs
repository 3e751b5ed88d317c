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

use foldhash::{HashMap, fast::RandomState};
use moka::notification::RemovalCause;
use parking_lot::RwLock;
use rosterd_plugin::Key;

use super::Entry;

const SHARDS: usize = 64;
/// What moka and the table spend on an entry, beside its record and long names.
const OVERHEAD: usize = 640;

#[derive(Default)]
#[repr(align(64))]
struct Shard(RwLock<HashMap<Key, Entry>>);

struct Table {
    shards: [Shard; SHARDS],
    hasher: RandomState,
}

impl Table {
    fn shard(&self, key: &Key) -> &RwLock<HashMap<Key, Entry>> {
        &self.shards[self.hasher.hash_one(key.name()) as usize % SHARDS].0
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
                    evicted.shard(&key).write().remove(&*key);
                }
            })
            .build_with_hasher(RandomState::default());
        Self { table, weights, capacity, crowded: AtomicBool::new(false) }
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        let entry = self.table.shard(key).read().get(key).cloned();
        if self.crowded.load(Ordering::Relaxed) && (entry.is_none() || fastrand::u8(..) < 32) {
            self.weights.get(key);
        }
        entry
    }

    pub fn insert(&self, key: &Key, entry: Entry) {
        let weight = |entry: &Entry| {
            let record = entry.record.as_ref().map_or(0, |record| record.size());
            (OVERHEAD + 2 * (key.collection().len() + key.name().len()) + record)
                .next_multiple_of(64)
        };
        let new = weight(&entry);
        let old = self.table.shard(key).write().insert(key.clone(), entry);
        if old.is_none_or(|old| weight(&old) != new) {
            self.weights.insert(key.clone(), new as u32);
            if new > 64 << 10 {
                // moka evicts every few dozen inserts, which is too late for records of this size.
                self.weights.run_pending_tasks();
            }
            self.crowded.store(self.weights.weighted_size() > self.capacity / 2, Ordering::Relaxed);
        }
    }

    pub fn remove(&self, key: &Key) {
        if self.table.shard(key).write().remove(key).is_some() {
            self.weights.invalidate(key);
        }
    }

    pub fn clear(&self) {
        self.table.shards.iter().for_each(|shard| drop(std::mem::take(&mut *shard.0.write())));
        self.weights.invalidate_all();
    }
}
