//! The core of rosterd: mounts, cache, sync between servers, counters and queries.
//!
//! It knows no backend and no protocol. Its futures need no particular runtime.

mod access;
mod bulk;
mod cache;
mod census;
mod clock;
mod counters;
mod follower;
mod link;
mod load;
mod mount;
mod query;
mod read;
mod status;
mod survey;
mod warm;
mod watch;
mod write;

use std::{path::PathBuf, sync::Arc};

pub use access::Access;
pub use link::{Connect, Opened, Signal};
use mount::Mount;
pub use mount::MountOptions;
pub use read::Freshness;
use rosterd_plugin::{Error, Result};
pub use status::MountStatus;
pub use watch::Watch;

/// The collection in which each mount keeps the marks of counter journals.
const RESERVED: &str = ".rosterd";

/// The tree, as one caller may use it. Clones share everything but their [`Access`].
#[derive(Clone)]
pub struct Store {
    mounts: Arc<Mounts>,
    access: Access,
}

struct Mounts {
    all: Vec<Arc<Mount>>,
    news: watch::Sender,
}

impl Store {
    /// A store with full access. No backend is opened until it is needed.
    ///
    /// A server gives `journals`, the folder for its counter journals, and then follows the other
    /// servers' changes. Without it, each `add` commits at once and the cache is not trusted.
    pub fn new(mounts: Vec<MountOptions>, journals: Option<PathBuf>) -> Result<Self> {
        let news = watch::channel();
        let points: Vec<_> = mounts.iter().filter_map(|mount| mount.collection.clone()).collect();
        if let Some(journals) = &journals {
            counters::report_strays(
                journals,
                mounts.iter().map(|mount| mount.collection.as_deref()),
            );
        }
        let mount = |options| Mount::new(options, journals.as_deref(), &points, news.clone());
        let all = mounts.into_iter().map(mount).collect::<Result<Vec<_>>>()?;
        let store = Self { mounts: Arc::new(Mounts { all, news }), access: Access::FULL };
        journals.map_or(Ok(()), |_| store.follow())?;
        Ok(store)
    }

    /// Follows the other instances' changes from now on, so that the cache can be trusted.
    pub fn follow(&self) -> Result<()> {
        self.mounts.all.iter().try_for_each(Mount::follow)
    }

    /// The same store under other rules.
    #[must_use]
    pub fn with_access(&self, access: Access) -> Self {
        Self { mounts: Arc::clone(&self.mounts), access }
    }

    /// The rules of this handle.
    pub fn access(&self) -> Access {
        self.access
    }

    /// Opens each mount and reads from it. Gives each store's name and how that went. Blocks.
    pub fn check(&self) -> Vec<(String, Result<()>)> {
        self.mounts.all.iter().map(|mount| (mount.link.name().to_owned(), mount.check())).collect()
    }

    /// For a server: waits for a poll of each mount, and gives the errors of those that failed.
    pub async fn polled(&self) -> Vec<Error> {
        let polls =
            self.mounts.all.iter().map(|mount| mount.follower.caught_up(clock::Tick::now()));
        futures_util::future::join_all(polls).await.into_iter().filter_map(Result::err).collect()
    }

    /// Finishes the writes in the queues, flushes the counters and closes the backends. Blocks.
    pub fn close(&self) {
        self.mounts.all.iter().for_each(|mount| mount.close());
    }

    /// The mount that holds a collection.
    fn mount(&self, collection: &str) -> Result<&Arc<Mount>> {
        if collection == RESERVED {
            return Err(Error::denied(format!("/{RESERVED} is reserved for rosterd's own use")));
        }
        self.route(collection)
    }

    fn route(&self, collection: &str) -> Result<&Arc<Mount>> {
        let holding = |wanted| self.mounts.all.iter().find(|m| m.collection.as_deref() == wanted);
        holding(Some(collection)).or_else(|| holding(None)).ok_or_else(|| {
            Error::invalid(format!("no mount holds /{collection}: add one for it, or for /"))
        })
    }
}
