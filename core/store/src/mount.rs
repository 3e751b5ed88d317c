//! One store in the tree: its settings, and its parts wired together.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rosterd_plugin::{Key, Result, backend::Changes};

use crate::{
    adder::Adder,
    admission::facts::{Source, Sources},
    cache::Cache,
    clock::{AnswerLimit, DEADLINE},
    connection::{Connect, Connection, Signal},
    counters::{Counters, folder},
    declared::Declared,
    follower::{Follower, Wakeup},
    index::{keeper::Keeper, lookup::Lookups},
    reader::Reader,
    scanner::Scanner,
    upkeep::Upkeep,
    writer::{Planner, Writer},
};

/// How to mount a store.
pub struct MountOptions {
    /// The collection that it holds; none for all that no other mount holds.
    pub collection: Option<String>,
    /// What to call it in messages: its URL, without the password.
    pub name: String,
    /// Opens it.
    pub connect: Connect,
    /// A record that was cached this long ago is read again.
    pub cache_ttl: Duration,
    /// The bytes that the cache may take.
    pub cache_size: u64,
    /// How soon an `add` reaches other servers.
    pub flush_every: Duration,
    /// How long into an outage logins go on from the cache.
    pub offline_logins: Duration,
    /// Whether writes are answered "unavailable", while the store is being moved.
    pub frozen: bool,
    /// How long its history is kept. With zero it has none.
    pub history: Duration,
    /// For a file that holds the users: opens another store, which takes the expiring records.
    pub beside_file: Option<Connect>,
}

impl MountOptions {
    /// A mount at `/` with the default settings.
    pub fn new(name: String, connect: Connect) -> Self {
        Self {
            collection: None,
            name,
            connect,
            cache_ttl: Duration::from_secs(300),
            cache_size: 256 << 20,
            flush_every: Duration::from_secs(1),
            offline_logins: Duration::ZERO,
            frozen: false,
            history: Duration::from_secs(90 * 24 * 3600),
            beside_file: None,
        }
    }
}

pub(crate) struct Mount {
    pub collection: Option<String>,
    pub upkeep: Arc<Upkeep>,
    pub lookups: Arc<Lookups>,
    /// Only a server that may write has an adder and counters.
    pub adder: Option<Arc<Adder>>,
    pub writer: Arc<Writer>,
    pub planner: Arc<Planner>,
    pub reader: Arc<Reader>,
    pub scanner: Scanner,
    pub follower: Arc<Follower>,
    pub counters: Option<Arc<Counters>>,
    pub cache: Arc<Cache>,
    pub connection: Arc<Connection>,
}

impl Mount {
    /// `mounted` are the collections that have a mount of their own. `publish` gets what each poll
    /// finds.
    pub fn new(
        options: MountOptions,
        journals: Option<&Path>,
        mounted: &[String],
        declared: &Arc<Declared>,
        sources: &Arc<Sources>,
        publish: impl Fn(Changes) + Send + Sync + 'static,
    ) -> Result<Self> {
        let MountOptions { collection, name, connect, frozen, .. } = options;
        let cache = Arc::new(Cache::new(options.cache_size));

        let mut counters = None;
        if let Some(journals) = journals
            && !frozen
        {
            let folder = folder::of_mount(journals, collection.as_deref());
            let other_mounts = if collection.is_none() { mounted.to_vec() } else { Vec::new() };
            let new = Counters::new(folder, other_mounts, cache.clone(), options.flush_every)?;
            counters = Some(Arc::new(new));
        }

        let wakeup = Arc::new(Wakeup::default());
        let connection = Arc::new(connection(name, connect, wakeup.clone(), counters.clone()));
        let follower =
            Follower::new(connection.clone(), cache.clone(), counters.clone(), wakeup, publish);
        let follower = Arc::new(follower);
        let scanner = Scanner::new(connection.clone());
        let reader = Arc::new(Reader::new(
            connection.clone(),
            cache.clone(),
            counters.clone(),
            follower.clone(),
            options.cache_ttl,
            options.offline_logins,
        ));
        let keeps_history = !options.history.is_zero();
        let planner = Arc::new(Planner::new(
            connection.clone(),
            counters.clone(),
            declared.clone(),
            sources.clone(),
            keeps_history,
        ));
        let writer = Writer::new(
            connection.clone(),
            cache.clone(),
            counters.clone(),
            follower.clone(),
            planner.clone(),
            frozen,
        );
        let writer = Arc::new(writer);
        let adder = counters.clone().map(|counters| {
            Arc::new(Adder::new(cache.clone(), counters, reader.clone(), writer.clone()))
        });
        let lookups = Arc::new(Lookups::new(follower.clone()));
        let upkeep = Arc::new(Upkeep {
            connection: connection.clone(),
            follower: follower.clone(),
            writer: writer.clone(),
            declared: declared.clone(),
            keeper: Mutex::new(Keeper::new(connection.clone(), lookups.clone(), writer.clone())),
            history: options.history,
            pruned_up_to: Mutex::default(),
        });
        Ok(Self {
            collection,
            upkeep,
            lookups,
            planner,
            adder,
            writer,
            reader,
            scanner,
            follower,
            counters,
            cache,
            connection,
        })
    }

    pub fn as_source(&self) -> Source {
        Source {
            collection: self.collection.clone(),
            connection: self.connection.clone(),
            follower: self.follower.clone(),
            lookups: self.lookups.clone(),
        }
    }

    /// Whether each commit rewrites the whole store. It opens the store to find out. Blocks.
    pub fn is_file(&self) -> Result<bool> {
        Ok(self.connection.open(Instant::now() + DEADLINE)?.rewrites_store)
    }

    /// Up to `limit` records after `after` that have unflushed adds.
    pub fn records_with_adds(&self, collection: &str, after: &str, limit: usize) -> BTreeSet<Key> {
        match &self.counters {
            Some(counters) => counters.records_with_adds(collection, after, limit),
            None => BTreeSet::new(),
        }
    }

    /// Starts the follower, unless it runs. Its polls are also the clock for flushes.
    pub fn follow(&self) -> Result<()> {
        let writer = self.writer.clone();
        let adder = self.adder.clone();
        self.follower.start(move || {
            writer.flush_if_due();
            if let Some(adder) = &adder {
                adder.trim_journal();
            }
        })
    }

    /// Starts the threads that a server must always have, since later the system may allow no more.
    pub fn start_threads(&self) -> Result<()> {
        // The first timer starts the thread that runs all of them.
        drop(AnswerLimit::start());
        if let Some(adder) = &self.adder {
            adder.start_threads()?;
        }
        self.writer.start_thread()?;
        self.reader.start_thread()?;
        self.scanner.start_thread()?;
        self.follow()
    }

    /// Finishes the writes in the queues, flushes the counters and closes the backend. Blocks.
    pub fn close(&self) {
        if let Some(adder) = &self.adder {
            adder.close();
        }
        self.writer.close();
        if let Some(counters) = &self.counters {
            counters.close();
        }
        self.follower.stop();
        self.reader.close();
        self.scanner.close();
        self.connection.close();
    }
}

impl Drop for Mount {
    /// The follower's thread holds the other parts, which go when it ends.
    fn drop(&mut self) {
        self.follower.stop();
    }
}

/// A connection whose backend can ask for a poll, and which recovers the counters when it opens.
fn connection(
    name: String,
    connect: Connect,
    wakeup: Arc<Wakeup>,
    counters: Option<Arc<Counters>>,
) -> Connection {
    let signal: Signal = Arc::new(move || wakeup.request_poll());
    Connection::new(name, move |deadline: Instant| {
        let opened = connect(signal.clone(), deadline)?;
        if let Some(counters) = &counters {
            counters.recover(&*opened.backend)?;
        }
        Ok(opened)
    })
}
