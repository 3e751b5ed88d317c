//! Searching a small collection in memory, as fresh as a login needs it.

use std::{pin::pin, sync::Arc};

use futures_timer::Delay;
use futures_util::future::select;
use rosterd_plugin::Result;

use super::Store;
use crate::{
    clock::{LEASE, Timestamp},
    mirror::{CollectionCopy, Mirrored},
    mount::Mount,
    reserved,
};

/// A whole collection in memory. Access rules do not apply to it.
pub struct Mirror<M> {
    store: Store,
    /// The place of its mount in [`Store::all_mounts`].
    mount_index: usize,
    copy: Arc<CollectionCopy<M>>,
}

impl Store {
    /// A mirror of a collection, which the next poll fills; none if no mount holds the collection.
    pub fn mirror<M: Mirrored>(&self, collection: &str) -> Option<Mirror<M>> {
        let mount = if reserved::is_expiring(collection) {
            self.mount_of_expiring()
        } else {
            self.mount(collection).ok()?
        };
        let mount_index = self.all_mounts().position(|other| std::ptr::eq(other, mount))?;
        let copy = Arc::new(CollectionCopy::new(collection));
        mount.follower.keep_up_to_date(Arc::downgrade(&copy) as _);
        Some(Mirror { store: self.clone(), mount_index, copy })
    }
}

impl<M: Mirrored> Mirror<M> {
    /// Searches the collection as it was last read.
    pub fn read<T>(&self, search: impl FnOnce(&M) -> T) -> T {
        search(&self.copy.content.read())
    }

    /// Waits until the mirror has what was committed up to 100 ms ago. In an outage it stays as it was
    /// last read, and this fails only if it was never read.
    pub async fn confirm(&self) -> Result<()> {
        let mount = self.mount();
        let now = Timestamp::now();
        if self.copy.is_loaded() && mount.follower.has_lease(now) {
            return Ok(());
        }
        // The box keeps the future of a login small.
        Box::pin(self.wait_for_poll(now)).await
    }

    /// Waits until the collection has been read once, unless its store is known to be away.
    pub async fn wait_for_first_read(&self) {
        if !self.copy.is_loaded() && !self.mount().follower.is_failing() {
            drop(self.confirm().await);
        }
    }

    async fn wait_for_poll(&self, now: Timestamp) -> Result<()> {
        let mount = self.mount();
        if !self.copy.is_loaded() {
            mount.follow()?;
            return mount.follower.catch_up(now).await;
        }
        let lease = pin!(mount.follower.wait_for_lease(now));
        if !mount.follower.is_failing() {
            drop(lease.await);
        } else if !mount.reader.allows_offline_logins(now) {
            // The store may have come back just now.
            select(lease, Delay::new(LEASE)).await;
        }
        Ok(())
    }

    fn mount(&self) -> &Mount {
        let mounts = &self.store.shared.mounts;
        mounts.get(self.mount_index).unwrap_or_else(|| self.store.mount_of_expiring())
    }
}
