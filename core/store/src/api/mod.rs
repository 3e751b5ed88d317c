//! [`Store`]: the tree that callers see, and the routing of each collection to its mount.
//!
//! Each file here adds one family of calls. They hold no state of their own.

mod bulk;
mod cached_lookup;
pub mod departed;
pub mod expiring;
pub mod history;
pub mod lease;
mod limits;
mod lookup;
pub mod mirror;
mod mounts;
mod query;
pub mod raw_mount;
pub mod read;
pub mod references;
mod spelling;
pub mod status;
pub mod undo;
mod upkeep;
pub mod watch;
mod write;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rosterd_plugin::{
    Error, Result,
    backend::Changes,
    fields::{DECLARATIONS, Schema},
};
use rosterd_stage::Stage;

use crate::{
    access::Access,
    actor::{Actor, Caller},
    admission::facts::Sources,
    clock::{DEADLINE, Timestamp},
    counters::folder,
    declared::Declared,
    feed::Feed,
    index::cache::LookupCache,
    mount::{Mount, MountOptions},
    reserved,
    writer::Work,
};

/// The tree, as one caller may use it. Clones share everything but their [`Access`] and [`Actor`].
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    caller: Caller,
}

struct Shared {
    mounts: Vec<Mount>,
    /// The store of the expiring records, if the users are in a file. No collection is routed to it.
    beside_file: Option<Mount>,
    feed: Feed,
    declared: Arc<Declared>,
    lookup_cache: Arc<LookupCache>,
    sources: Arc<Sources>,
    operations: Stage<references::Operation>,
}

impl Store {
    /// A store with full access, whose known fields are those of `schema` and the operator's. No
    /// backend is opened until it is needed.
    ///
    /// A server gives `journals`, the folder for its counter journals, and then follows the other
    /// servers' changes. Without it, each `add` commits at once and the cache is not trusted.
    pub fn new(
        options: Vec<MountOptions>,
        schema: Arc<Schema>,
        journals: Option<PathBuf>,
    ) -> Result<Self> {
        if let Some(journals) = &journals {
            folder::report_strays(
                journals,
                options.iter().map(|mount| mount.collection.as_deref()),
            );
        }
        let feed = Feed::new();
        let mounted: Vec<_> = options.iter().filter_map(|mount| mount.collection.clone()).collect();
        let declared = Arc::new(Declared::new(schema));
        let sources = Arc::new(Sources::default());
        let lookup_cache = Arc::new(LookupCache::default());
        let mut mounts = Vec::new();
        let mut beside_file = None;
        for mut options in options {
            if let Some(connect) = options.beside_file.take() {
                let name = format!("the expiring records of {}", options.name);
                let options =
                    MountOptions { history: Duration::ZERO, ..MountOptions::new(name, connect) };
                beside_file = Some(Mount::new(options, None, &[], &declared, &sources, drop)?);
            }
            let tell_watches = feed.publisher(options.collection.clone());
            let tell_declared = declared.listener();
            let lookups = Arc::clone(&lookup_cache);
            let publish = move |polled: Changes| {
                tell_declared(polled.changes.as_deref());
                lookups.note_changes(polled.changes.as_deref());
                tell_watches(polled);
            };
            mounts.push(Mount::new(
                options,
                journals.as_deref(),
                &mounted,
                &declared,
                &sources,
                publish,
            )?);
        }
        sources.fill(mounts.iter().map(Mount::as_source).collect());
        let shared = Arc::new(Shared {
            mounts,
            beside_file,
            feed,
            declared,
            lookup_cache,
            sources,
            operations: references::stage(),
        });
        let caller = Caller { access: Access::FULL, actor: Actor::client("rosterd") };
        let store = Self { shared, caller };
        if let Ok(mount) = store.mount(DECLARATIONS[0]) {
            store.shared.declared.read_from(mount.connection.clone(), mount.follower.clone());
        }
        if journals.is_some() {
            store.all_mounts().try_for_each(Mount::start_threads)?;
        }
        Ok(store)
    }

    /// Follows the other instances' changes from now on, so that the cache can be trusted.
    pub fn follow(&self) -> Result<()> {
        self.shared.mounts.iter().try_for_each(Mount::follow)
    }

    /// The same store under other rules.
    #[must_use]
    pub fn with_access(&self, access: Access) -> Self {
        let caller = Caller { access, actor: self.caller.actor.clone() };
        Self { shared: Arc::clone(&self.shared), caller }
    }

    /// The same store, whose writes are made by `actor`.
    #[must_use]
    pub fn with_actor(&self, actor: Actor) -> Self {
        let caller = Caller { access: self.caller.access, actor };
        Self { shared: Arc::clone(&self.shared), caller }
    }

    /// Who makes the writes of this handle.
    pub fn actor(&self) -> &Actor {
        &self.caller.actor
    }

    /// The schema that the store was given. It lacks the operator's fields, which are only checked.
    pub fn schema(&self) -> &Arc<Schema> {
        self.shared.declared.given()
    }

    /// The schema with the fields that the operator has declared.
    pub async fn whole_schema(&self) -> Result<Arc<Schema>> {
        if let Ok(mount) = self.mount(DECLARATIONS[0]) {
            let declared = Arc::clone(&self.shared.declared);
            mount.scanner.run(move || declared.refresh()).await?;
        }
        Ok(self.shared.declared.schema())
    }

    /// As [`Store::whole_schema`], but it reads only if the declarations have changed. In an outage it
    /// gives the last that were read.
    pub async fn current_whole_schema(&self) -> Arc<Schema> {
        if !self.shared.declared.is_current() {
            drop(self.whole_schema().await);
        }
        self.last_whole_schema()
    }

    /// The whole schema, as it was last read.
    pub fn last_whole_schema(&self) -> Arc<Schema> {
        self.shared.declared.schema()
    }

    /// The rules of this handle.
    pub fn access(&self) -> Access {
        self.caller.access
    }

    /// Opens each mount and reads from it. Gives each store's name and how that went. Blocks.
    pub fn check(&self) -> Vec<(String, Result<()>)> {
        let check = |mount: &Mount| {
            let deadline = Instant::now() + DEADLINE;
            let read = mount.connection.call(deadline, |backend| backend.get(&[], deadline));
            (mount.connection.name().to_owned(), read.map(drop))
        };
        self.shared.mounts.iter().map(check).collect()
    }

    /// For a server: waits for a poll of each mount, and gives the errors of those that failed. It
    /// also waits for a first try at flushing the adds of earlier runs.
    pub async fn polled(&self) -> Vec<Error> {
        let polls = join_all(self.shared.mounts.iter().map(poll_and_flush_inherited)).await;
        polls.into_iter().filter_map(Result::err).collect()
    }

    /// Finishes the writes in the queues, flushes the counters and closes the backends. Blocks.
    pub fn close(&self) {
        self.shared.operations.close();
        self.all_mounts().for_each(Mount::close);
    }

    /// Whether some mount holds a collection.
    pub fn is_mounted(&self, collection: &str) -> bool {
        let mut mounted_at = self.shared.mounts.iter().map(|mount| mount.collection.as_deref());
        mounted_at.any(|at| at.is_none_or(|at| at == collection))
    }

    /// The mounts of the tree, and that of the expiring records.
    fn all_mounts(&self) -> impl Iterator<Item = &Mount> {
        self.shared.mounts.iter().chain(&self.shared.beside_file)
    }

    /// The place of the mount that servers share even if each has others of its own: that of `/users`,
    /// or else the first.
    fn shared_mount_index(&self) -> usize {
        let mut mounts = self.shared.mounts.iter();
        mounts.position(|mount| self.routes_to("users", &mount.collection)).unwrap_or(0)
    }

    /// The mount that holds a collection which callers may use.
    fn mount(&self, collection: &str) -> Result<&Mount> {
        if reserved::contains(collection) {
            return Err(Error::denied(format!("/{collection} is reserved for rosterd's own use")));
        }
        self.mount_of_any(collection)
    }

    /// The mount that holds a collection, which may be a reserved one.
    fn mount_of_any(&self, collection: &str) -> Result<&Mount> {
        let mounted_at =
            |at| self.shared.mounts.iter().find(|mount| mount.collection.as_deref() == at);
        mounted_at(Some(collection)).or_else(|| mounted_at(None)).ok_or_else(|| {
            Error::invalid(format!("no mount holds /{collection}: add one for it, or for /"))
        })
    }

    /// The mount of a collection, or all mounts if there is no collection.
    fn mounts_at(&self, collection: Option<&str>) -> Result<&[Mount]> {
        match collection {
            Some(collection) => Ok(std::slice::from_ref(self.mount(collection)?)),
            None => Ok(&self.shared.mounts),
        }
    }

    /// Whether requests for `collection` go to the mount at `mounted_at`.
    fn routes_to(&self, collection: &str, mounted_at: &Option<String>) -> bool {
        self.mount_of_any(collection).is_ok_and(|mount| mount.collection == *mounted_at)
    }
}

async fn poll_and_flush_inherited(mount: &Mount) -> Result<()> {
    mount.follower.catch_up(Timestamp::now()).await?;
    if mount.counters.as_ref().is_some_and(|counters| counters.has_inherited()) {
        // If this fails the adds stay in the ledger, where reads count them.
        drop(mount.writer.queue(Work::Flush).await);
    }
    Ok(())
}
