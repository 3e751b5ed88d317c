//! Whole records as they are stored, for commands. This passes by the cache, the access rules and the
//! checks on fields, and reaches the reserved collections too.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use rosterd_plugin::{
    Answer, Error, Key, Lookup, Node, Result,
    backend::{Changes, Cursor, Edits, Record, Snapshot},
};

use super::Store;
use crate::{
    clock::{DEADLINE, Timestamp},
    draft::{Overwrite, Records},
    mount::Mount,
    record::{self, PAGE},
    reserved,
    revocation::wait_for_leases_to_end,
    writer::Work,
};

impl Store {
    /// Every collection that holds a record, the reserved ones included, but not those of expiring
    /// records.
    pub async fn raw_collections(&self) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for mount in self.shared.mounts.iter() {
            let names =
                mount.scanner.call(|backend, deadline| backend.collections(deadline)).await?;
            all.extend(names.into_iter().filter(|name| self.routes_to(name, &mount.collection)));
        }
        all.retain(|name| !reserved::is_expiring(name));
        Ok(all)
    }

    /// The next records of a collection. Only an empty page is the end.
    pub async fn raw_page(&self, collection: &str, after: &str) -> Result<Vec<Record>> {
        self.mount_of_any(collection)?.scanner.page(collection, after, PAGE, Ok).await
    }

    /// Where each mount is, and the name of its store. A mount is at a collection, or at `""` for `/`.
    pub fn mount_points(&self) -> impl Iterator<Item = (&str, &str)> {
        let mounts = self.shared.mounts.iter();
        mounts
            .map(|mount| (mount.collection.as_deref().unwrap_or_default(), mount.connection.name()))
    }

    /// Where the mount that holds a collection is.
    pub fn mount_point_of(&self, collection: &str) -> Result<&str> {
        Ok(self.mount(collection)?.collection.as_deref().unwrap_or_default())
    }

    /// As [`Store::raw_page`], for a reserved collection of the mount at `mount_point`.
    pub async fn raw_page_at(
        &self,
        mount_point: &str,
        collection: &str,
        after: &str,
    ) -> Result<Vec<Record>> {
        self.mount_of_any(mount_point)?.scanner.page(collection, after, PAGE, Ok).await
    }

    /// Records of one mount, the one that holds the first of them, as of one revision.
    pub async fn raw_get(&self, keys: Vec<Key>) -> Result<Snapshot> {
        let mount = self.mount_of_any(keys.first().map_or("", Key::collection))?;
        mount.scanner.call(move |backend, deadline| backend.get(&keys, deadline)).await
    }

    /// One record, in either spelling. It is read on the calling thread, since to start another takes
    /// longer than the read. Blocks.
    pub fn raw_record(&self, key: &Key) -> Answer<Node> {
        let keys = Vec::from_iter(key.clone().spellings());
        let deadline = Instant::now() + DEADLINE;
        let connection = &self.mount(key.collection())?.connection;
        let snapshot = connection.call(deadline, |backend| backend.get(&keys, deadline))?;
        if snapshot.records.len() < keys.len() {
            return Err(record::left_out());
        }
        let json = snapshot.records.into_iter().flatten().next();
        Lookup::from(json).try_map(|json| record::parse(key, &json))
    }

    /// What was committed to the mount at `/` after `since`.
    pub async fn raw_changes(&self, since: Cursor) -> Result<Changes> {
        let scanner = &self.mount_of_any("")?.scanner;
        scanner.call(move |backend, deadline| backend.changes(since, deadline)).await
    }

    /// Refuses a collection that users cannot write to.
    pub fn check_writable(&self, collection: &str) -> Result<()> {
        self.mount(collection).map(drop)
    }

    /// Whether a commit rewrites a whole store, so that a load should be one commit. Blocks.
    pub fn rewrites_store(&self, collection: &str) -> Result<bool> {
        self.mount_of_any(collection)?.is_file()
    }

    /// Queues edits at once, as one commit on each mount that they touch. The JSON must be valid.
    /// Follow the last batch with [`Store::await_revocation`].
    pub fn raw_write(
        &self,
        mut edits: Edits,
        kind: Overwrite,
    ) -> impl Future<Output = Result<()>> + use<> {
        let mut commits = Vec::new();
        for mount in self.shared.mounts.iter() {
            let belongs_here = |key: &Key| self.routes_to(key.collection(), &mount.collection);
            let deletes = edits.deletes.extract_if(.., |key| belongs_here(key)).collect();
            let puts = edits.puts.extract_if(.., |put| belongs_here(&put.key)).collect();
            let own_edits = Edits { deletes, puts };
            if !own_edits.is_empty() {
                commits.push(mount.writer.queue(Work::Records(
                    own_edits,
                    kind,
                    self.actor().clone(),
                )));
            }
        }
        // What is left belongs to no mount.
        let all_routed = match edits.deletes.first().or(edits.puts.first().map(|put| &put.key)) {
            Some(key) => self.mount_of_any(key.collection()).map(drop),
            None => Ok(()),
        };
        async {
            try_join_all(commits).await?;
            all_routed
        }
    }

    /// Queues a commit at once, in which `edit` changes records that were read under the write lock.
    /// It can read only those of `keys`, and may be run more than once. The keys must be on one mount,
    /// where those of reserved collections are too. Follow the last one with
    /// [`Store::await_revocation`].
    pub fn rewrite<T: Send + 'static, E: Fn(&mut Records) -> Result<T> + Send + 'static>(
        &self,
        keys: Vec<Key>,
        edit: E,
    ) -> impl Future<Output = Result<T>> + use<T, E> {
        let ordinary = keys.iter().map(Key::collection).find(|name| !reserved::contains(name));
        let collection = ordinary.unwrap_or_default().to_owned();
        self.rewrite_at(&collection, keys, edit)
    }

    /// As [`Store::rewrite`], on the mount that holds `collection`, even if all the keys are reserved.
    pub fn rewrite_at<T: Send + 'static, E: Fn(&mut Records) -> Result<T> + Send + 'static>(
        &self,
        collection: &str,
        keys: Vec<Key>,
        edit: E,
    ) -> impl Future<Output = Result<T>> + use<T, E> {
        let commit = match self.mount_of_any(collection) {
            Ok(mount) => Ok(self.rewrite_on(mount, keys, edit)),
            Err(error) => Err(error),
        };
        async { commit?.await }
    }

    pub(super) fn rewrite_on<
        T: Send + 'static,
        E: Fn(&mut Records) -> Result<T> + Send + 'static,
    >(
        &self,
        mount: &Mount,
        keys: Vec<Key>,
        edit: E,
    ) -> impl Future<Output = Result<T>> + use<T, E> {
        let last_result = Arc::new(Mutex::new(None));
        let result = Arc::clone(&last_result);
        let edit = Box::new(move |records: &mut Records| {
            *result.lock() = Some(edit(records)?);
            Ok(())
        });
        let commit = mount.writer.queue(Work::Rewrite { keys, edit, actor: self.actor().clone() });
        async move {
            drop(commit.await?);
            last_result.lock().take().ok_or_else(|| Error::unknown("the edit was never run"))
        }
    }

    /// Waits until no server can use what was overwritten so far for a login.
    pub async fn await_revocation(&self) {
        wait_for_leases_to_end(Timestamp::now()).await;
    }
}
