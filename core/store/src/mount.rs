//! One store in the tree, with its own cache, stages, follower and counters.

use std::{
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rosterd_plugin::{Backend, Error, Result};
use rosterd_stage::{Limits, Refused, Stage};
use tokio::sync::oneshot;

use crate::{
    cache::Cache,
    census::Census,
    clock::DEADLINE,
    counters::{Counters, Synced},
    follower::Follower,
    link::{Connect, Link, Opened, Outage},
    load::Load,
    survey::Surveys,
    watch,
    write::{self, Job},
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
        }
    }
}

pub(crate) type Scan = Box<dyn FnOnce(&Mount) + Send>;

pub(crate) struct Mount {
    pub collection: Option<String>,
    pub cache_ttl: Duration,
    pub offline_logins: Duration,
    pub frozen: bool,
    pub link: Link,
    pub this: Weak<Self>,
    pub cache: Cache,
    pub census: Census,
    pub surveys: Surveys,
    pub follower: Arc<Follower>,
    /// Only a server has a journal.
    pub counters: Option<Counters>,
    pub news: watch::Sender,
    pub write_outage: Outage,
    pub reads: Stage<Load>,
    pub writes: Stage<Job>,
    pub syncs: Stage<Synced>,
    /// Apart from `reads`, so that a query never holds up a lookup.
    pub scans: Stage<Scan>,
}

fn stage<J: Send + 'static>(
    mount: &Weak<Mount>,
    name: &'static str,
    limits: Limits,
    handler: fn(&Mount, Vec<J>),
) -> Stage<J> {
    let mount = Weak::clone(mount);
    Stage::new(name, limits, move |batch| {
        if let Some(mount) = mount.upgrade() {
            handler(&mount, batch);
        }
    })
}

impl Mount {
    pub fn new(
        options: MountOptions,
        journals: Option<&Path>,
        points: &[String],
        news: watch::Sender,
    ) -> Result<Arc<Self>> {
        let MountOptions { collection, cache_ttl, offline_logins, frozen, .. } = options;
        let counters = journals.filter(|_| !frozen);
        let counters = counters
            .map(|at| Counters::open(at, collection.as_deref(), points, options.flush_every));
        let counters = counters.transpose()?;
        let follower = Arc::new(Follower::default());
        let signalled = Arc::clone(&follower);
        let link = Link::new(options.name, options.connect, Arc::new(move || signalled.wake()));
        let distant = Some(Duration::from_millis(2));
        let reads =
            Limits { queue: 65_536, burst: 512, batch: 64, threads: (1, 32), gather: distant };
        let writes = Limits {
            queue: 64 * write::BATCH,
            burst: write::BATCH,
            batch: write::BATCH,
            threads: (1, 1),
            gather: Some(Duration::ZERO),
        };
        let syncs = Limits {
            queue: 1 << 20,
            burst: 1 << 20,
            batch: 1 << 20,
            threads: (1, 1),
            gather: Some(Duration::ZERO),
        };
        let scans = Limits { queue: 256, burst: 8, batch: 1, threads: (2, 8), gather: None };
        Ok(Arc::new_cyclic(|this| Self {
            collection,
            cache_ttl,
            offline_logins,
            frozen,
            link,
            cache: Cache::new(options.cache_size),
            this: Weak::clone(this),
            census: Census::default(),
            surveys: Surveys::default(),
            follower,
            counters,
            news,
            write_outage: Outage::new("writes"),
            reads: stage(this, "read", reads, Self::load_batch),
            writes: stage(this, "write", writes, Self::commit_batch),
            syncs: stage(this, "journal", syncs, Self::sync_batch),
            scans: stage(this, "scan", scans, |mount, scans| {
                scans.into_iter().for_each(|s| s(mount))
            }),
        }))
    }

    /// The backend, with the journals of earlier runs replayed into it. Blocks.
    pub fn open(&self, deadline: Instant) -> Result<Opened> {
        let recover =
            |backend: &dyn Backend| self.counters.as_ref().map_or(Ok(()), |c| c.recover(backend));
        self.link.open(deadline, recover).map_err(|error| error.at(self.link.name()))
    }

    /// Makes one blocking call to the backend. An error names the store.
    pub fn call<T>(
        &self,
        deadline: Instant,
        call: impl FnOnce(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        let backend = self.open(deadline)?.backend;
        if Instant::now() < deadline {
            call(&*backend)
        } else {
            Err(Error::unavailable("it did not answer in time"))
        }
        .map_err(|error| error.at(self.link.name()))
    }

    /// Runs a call that bypasses the cache on the scan stage.
    pub async fn scan<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Backend, Instant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (deadline, (reply, answer)) = (Instant::now() + DEADLINE, oneshot::channel());
        let scan =
            move |mount: &Self| drop(reply.send(mount.call(deadline, |b| call(b, deadline))));
        self.scans.submit(Box::new(scan), 1).map_err(refused)?;
        answer.await.unwrap_or_else(|_| Err(dropped()))
    }

    pub fn check(&self) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        self.call(deadline, |backend| backend.get(&[], deadline)).map(drop)
    }

    pub fn close(&self) {
        self.syncs.close();
        self.writes.close();
        self.flush_at_exit();
        self.follower.stop();
        self.reads.close();
        self.scans.close();
        self.link.close();
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.follower.stop();
    }
}

pub(crate) fn refused(refused: Refused) -> Error {
    Error::unavailable(refused)
}

/// The answer to a request that its stage dropped.
pub(crate) fn dropped() -> Error {
    Error::unavailable("the request was dropped; the log says why")
}
