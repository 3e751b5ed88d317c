//! A mount's cache, and the rule that keeps it true: what was read before a change never lands
//! after that change is known, and no later caller waits for it.

mod packed;
mod shelf;
mod sleeve;

use foldhash::HashMap;
use futures_util::{FutureExt, future::Shared};
pub use packed::Packed;
use parking_lot::Mutex;
use rosterd_plugin::{
    Key, Result,
    backend::{Changes, Cursor, Revision},
};
use shelf::Shelf;
use tokio::sync::oneshot;

use crate::clock::Tick;

/// What is known about one record.
#[derive(Clone)]
pub struct Entry {
    /// None if it is absent.
    pub record: Option<Packed>,
    /// The state of the store that it was read from.
    pub cursor: Cursor,
    /// The last `add` of this server that it includes.
    pub mark: u64,
    /// When the read began.
    pub read_at: Tick,
}

/// The result of a load, for all who wait for it.
pub type Loaded = Shared<oneshot::Receiver<Result<Entry>>>;

/// A load's right to put its result into the cache. A change to the record takes it away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

struct Loading {
    ticket: Ticket,
    /// When it began, and its result. None for a record that a scan has reserved.
    joinable: Option<(Tick, Loaded)>,
}

#[derive(Default)]
struct State {
    loading: HashMap<Key, Loading>,
    tickets: u64,
    /// The last revision whose changes were applied.
    followed: Revision,
    resyncs: u64,
}

pub struct Cache {
    shelf: Shelf,
    /// Held for every change to the shelf.
    state: Mutex<State>,
}

impl Cache {
    pub fn new(capacity: u64) -> Self {
        Self { shelf: Shelf::new(capacity), state: Mutex::default() }
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        self.shelf.get(key)
    }

    /// Says that a record is about to be read.
    pub fn prefetch(&self, key: &Key) {
        self.shelf.prefetch(key);
    }

    /// Its entries, and their bytes.
    pub fn size(&self) -> (u64, u64) {
        self.shelf.size()
    }

    /// Whether it is less than half full.
    pub fn has_room(&self) -> bool {
        !self.shelf.is_crowded()
    }

    /// Joins a load that `recent` accepts the start of, or else has `begin` start one.
    pub fn load(
        &self,
        key: &Key,
        recent: impl FnOnce(Tick) -> bool,
        begin: impl FnOnce(Ticket, oneshot::Sender<Result<Entry>>) -> Result<()>,
    ) -> Result<Loaded> {
        self.shelf.note_miss(key);
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = match state.loading.get(key) {
            Some(Loading { ticket, joinable: Some((began, loaded)) }) => {
                if recent(*began) {
                    return Ok(loaded.clone());
                }
                *ticket
            }
            _ => Ticket(state.tickets),
        };
        let (began, (reply, loaded)) = (Tick::now(), oneshot::channel());
        begin(ticket, reply)?;
        let loaded = loaded.shared();
        state
            .loading
            .insert(key.clone(), Loading { ticket, joinable: Some((began, loaded.clone())) });
        Ok(loaded)
    }

    /// A ticket for a record that nobody is loading. Nobody waits for it: a load takes it away.
    pub fn reserve(&self, key: &Key) -> Option<Ticket> {
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = Ticket(state.tickets);
        let loading =
            state.loading.entry(key.clone()).or_insert(Loading { ticket, joinable: None });
        (loading.ticket == ticket).then_some(ticket)
    }

    /// Ends a load, and keeps its entry if its ticket still holds.
    pub fn land(&self, key: &Key, ticket: Ticket, entry: Option<&Entry>) {
        let mut state = self.state.lock();
        if state.loading.get(key).is_some_and(|loading| loading.ticket == ticket) {
            state.loading.remove(key);
            if let Some(entry) = entry {
                self.shelf.insert(key, entry);
            }
        }
    }

    /// How often it was emptied. A commit notes this before it begins, for [`Cache::written`].
    pub fn resyncs(&self) -> u64 {
        self.state.lock().resyncs
    }

    /// This instance committed a record as `revision`. If it is cached, `entry` takes its place.
    pub fn written(
        &self,
        key: &Key,
        revision: Revision,
        resyncs: u64,
        entry: impl FnOnce() -> Option<Entry>,
    ) {
        let entry = self.shelf.get(key).and_then(|_| entry());
        let mut state = self.state.lock();
        state.loading.remove(key);
        let overtaken = state.resyncs != resyncs
            || state.followed > revision
            || self.shelf.get(key).is_some_and(|cached| cached.cursor.revision > revision);
        match entry.filter(|_| !overtaken) {
            Some(entry) => self.shelf.insert(key, &entry),
            None => self.shelf.remove(key),
        }
    }

    /// Forgets a record.
    pub fn invalidate(&self, key: &Key) {
        let mut state = self.state.lock();
        state.loading.remove(key);
        self.shelf.remove(key);
    }

    /// Forgets what a poll has shown to be out of date.
    pub fn follow(&self, polled: &Changes) {
        let Some(changes) = &polled.changes else {
            let mut state = self.state.lock();
            state.loading.clear();
            (state.followed, state.resyncs) = (polled.cursor.revision, state.resyncs + 1);
            return self.shelf.clear();
        };
        self.state.lock().followed = polled.cursor.revision;
        for changes in changes.chunks(256) {
            let mut state = self.state.lock();
            for change in changes {
                state.loading.remove(&change.key);
                if self
                    .shelf
                    .get(&change.key)
                    .is_some_and(|old| old.cursor.revision < change.revision)
                {
                    self.shelf.remove(&change.key);
                }
            }
        }
    }
}
