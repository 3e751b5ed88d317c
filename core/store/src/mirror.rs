//! A copy of a whole collection in memory, which the follower keeps up to date.
//!
//! It is for a small collection that is searched at every login, such as the bans. A poll reads what has
//! changed before it renews the lease. So under a lease the copy is as fresh as the cache, and in an
//! outage it has all that was committed before the last poll.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use parking_lot::{Mutex, RwLock};
use rosterd_plugin::{Key, Node, Result, backend::Change};

use crate::{
    clock::DEADLINE,
    connection::Connection,
    record::{self, PAGE},
};

/// The form in which a [`Mirror`](crate::Mirror) holds its collection.
pub trait Mirrored: Default + Send + Sync + 'static {
    /// Takes in a record as it now stands; none if it has been deleted.
    fn set(&mut self, name: &str, record: Option<&Node>);
}

/// What a follower does with a copy.
pub trait Followed: Send + Sync {
    /// Notes what a poll has found; none is a resync.
    fn note_changes(&self, changes: Option<&[Change]>);
    /// Reads the records that have changed. After an error they are read by the next call. Blocks.
    fn read_changed(&self, connection: &Connection) -> Result<()>;
}

enum Outdated {
    Records(BTreeSet<Key>),
    Everything,
}

pub struct CollectionCopy<M> {
    collection: String,
    pub content: RwLock<M>,
    is_loaded: AtomicBool,
    outdated: Mutex<Outdated>,
}

impl<M: Mirrored> CollectionCopy<M> {
    pub fn new(collection: &str) -> Self {
        Self {
            collection: collection.into(),
            content: RwLock::default(),
            is_loaded: AtomicBool::new(false),
            outdated: Mutex::new(Outdated::Everything),
        }
    }

    /// Whether the collection has been read once.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded.load(Ordering::Acquire)
    }

    fn read_everything(&self, connection: &Connection) -> Result<()> {
        let mut content = M::default();
        let mut after = String::new();
        loop {
            let deadline = Instant::now() + DEADLINE;
            let page = connection
                .call(deadline, |backend| backend.scan(&self.collection, &after, PAGE, deadline))?;
            let Some(last) = page.last() else { break };
            after = last.key.name().to_owned();
            for record in &page {
                content.set(record.key.name(), Some(&parse(&record.key, &record.json)));
            }
        }
        *self.content.write() = content;
        self.is_loaded.store(true, Ordering::Release);
        Ok(())
    }

    fn read_records(&self, connection: &Connection, keys: &[Key]) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        let snapshot = connection.call(deadline, |backend| backend.get(keys, deadline))?;
        let mut content = self.content.write();
        for (key, json) in keys.iter().zip(snapshot.records) {
            content.set(key.name(), json.map(|json| parse(key, &json)).as_ref());
        }
        Ok(())
    }
}

/// A damaged record counts as one with no fields, since an error would fail every poll of its mount.
fn parse(key: &Key, json: &str) -> Node {
    record::parse(key, json).unwrap_or_default()
}

impl<M: Mirrored> Followed for CollectionCopy<M> {
    fn note_changes(&self, changes: Option<&[Change]>) {
        let mut outdated = self.outdated.lock();
        let (Outdated::Records(keys), Some(changes)) = (&mut *outdated, changes) else {
            *outdated = Outdated::Everything;
            return;
        };
        let changed = changes.iter().map(|change| &change.key);
        keys.extend(changed.filter(|key| key.collection() == self.collection).cloned());
        if keys.len() > PAGE {
            *outdated = Outdated::Everything;
        }
    }

    fn read_changed(&self, connection: &Connection) -> Result<()> {
        let mut outdated = self.outdated.lock();
        match &*outdated {
            Outdated::Everything => self.read_everything(connection)?,
            Outdated::Records(keys) if keys.is_empty() => {}
            Outdated::Records(keys) => {
                self.read_records(connection, &Vec::from_iter(keys.iter().cloned()))?;
            }
        }
        *outdated = Outdated::Records(BTreeSet::new());
        Ok(())
    }
}
