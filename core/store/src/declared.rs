//! The schema that writes are checked against: the one that the store was given, and the fields that
//! the operator declares in the store itself.
//!
//! The declarations are read past the cache, so that a write never waits behind lookups.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use rosterd_check::is_declarations;
use rosterd_plugin::{
    Error, Key, Node, Result,
    backend::Change,
    fields::{DECLARATIONS, Schema},
};

use crate::{
    clock::DEADLINE,
    connection::{Connection, is_no_store},
    follower::Follower,
    record,
};

/// The declarations are read again after this long, in case they were changed with SQL.
const MAX_AGE: Duration = Duration::from_secs(60);

pub struct Declared {
    given: Arc<Schema>,
    /// The parts of the mount that holds the declarations, if one does.
    mount: OnceLock<(Arc<Connection>, Arc<Follower>)>,
    has_changed: Arc<AtomicBool>,
    sources: Mutex<Sources>,
    schema: RwLock<Arc<Schema>>,
}

/// What the schema was built from.
#[derive(Default)]
struct Sources {
    declarations: Node,
    read_at: Option<Instant>,
    /// Collections that resemble a known one, and already hold records.
    existing_collections: Vec<String>,
}

impl Sources {
    fn is_recent(&self) -> bool {
        self.read_at.is_some_and(|read_at| read_at.elapsed() < MAX_AGE)
    }
}

impl Declared {
    pub fn new(given: Arc<Schema>) -> Self {
        let schema = RwLock::new(Arc::clone(&given));
        Self {
            given,
            mount: OnceLock::new(),
            has_changed: Arc::default(),
            sources: Mutex::default(),
            schema,
        }
    }

    pub fn read_from(&self, connection: Arc<Connection>, follower: Arc<Follower>) {
        drop(self.mount.set((connection, follower)));
    }

    /// What is told of each poll's and each commit's changes, or of none for a resync.
    pub fn listener(&self) -> impl Fn(Option<&[Change]>) + Send + Sync + use<> {
        let has_changed = Arc::clone(&self.has_changed);
        move |changes| {
            if changes
                .is_none_or(|changes| changes.iter().any(|change| is_declarations(&change.key)))
            {
                has_changed.store(true, Ordering::Release);
            }
        }
    }

    /// The schema without the operator's fields. It alone says what is secret or decides a login.
    pub fn given(&self) -> &Arc<Schema> {
        &self.given
    }

    /// The whole schema, as of the last [`Declared::refresh`].
    pub fn schema(&self) -> Arc<Schema> {
        self.schema.read().clone()
    }

    /// Runs `read` on that schema. Unlike [`Declared::schema`] it changes no reference count.
    pub fn with_schema<T>(&self, read: impl FnOnce(&Schema) -> T) -> T {
        read(&self.schema.read())
    }

    /// Whether [`Declared::refresh`] would find nothing to do. It does not wait for one under way.
    pub fn is_current(&self) -> bool {
        let Some(sources) = self.sources.try_lock() else { return false };
        sources.is_recent() && !self.has_changed.load(Ordering::Acquire)
    }

    /// Reads the declarations again, unless a follower knows that they have not changed. Blocks.
    pub fn refresh(&self) -> Result<()> {
        let Some((connection, follower)) = self.mount.get() else { return Ok(()) };
        if follower.is_failing() {
            return Err(Error::unavailable("it does not answer").at(connection.name()));
        }
        let mut sources = self.sources.lock();
        let has_changed = self.has_changed.swap(false, Ordering::Acquire);
        if follower.is_running() && sources.is_recent() && !has_changed {
            return Ok(());
        }
        sources.read_at = None;
        let declarations = read(connection)?;
        sources.read_at = Some(Instant::now());
        if sources.declarations != declarations {
            sources.declarations = declarations;
            self.rebuild(&sources);
        }
        Ok(())
    }

    /// Allows the name of a collection, since it is not a new one.
    pub fn allow_collection(&self, collection: &str) {
        let mut sources = self.sources.lock();
        sources.existing_collections.push(collection.to_owned());
        self.rebuild(&sources);
    }

    fn rebuild(&self, sources: &Sources) {
        // `rosterd check` reports the declarations that are left out.
        let (mut schema, _) = rosterd_check::with_declarations(&self.given, &sources.declarations);
        for collection in &sources.existing_collections {
            schema.declare_collection(collection);
        }
        *self.schema.write() = Arc::new(schema);
    }
}

/// The record of the declarations. One that is absent or damaged declares nothing, and nor does a store
/// that has yet to be created.
fn read(connection: &Connection) -> Result<Node> {
    let [collection, name] = DECLARATIONS;
    let keys = [Key::new(collection, name)?];
    let deadline = Instant::now() + DEADLINE;
    let snapshot = match connection.call(deadline, |backend| backend.get(&keys, deadline)) {
        Err(error) if is_no_store(&error) => return Ok(Node::EMPTY),
        read => read?,
    };
    let json = record::in_snapshot(&keys, &snapshot, &keys[0])?;
    Ok(json.and_then(|json| record::parse(&keys[0], json).ok()).unwrap_or_default())
}
