//! Whole records as they are stored, for commands. This passes by the cache and the access rules,
//! and reaches the marks too.

use std::time::Instant;

use rosterd_plugin::{
    Answer, Key, Node, Result,
    backend::{Changes, Cursor, Edits, Record, Snapshot},
};

use crate::{Store, clock::DEADLINE, load::parse, query::PAGE, write::Work};

impl Store {
    /// The next records of a collection. Only an empty page is the end.
    pub async fn raw_page(&self, collection: &str, after: &str) -> Result<Vec<Record>> {
        self.route(collection)?.page(collection, after, PAGE, Ok).await
    }

    /// Records of one mount, the one that holds the first of them, as of one revision.
    pub async fn raw_get(&self, keys: Vec<Key>) -> Result<Snapshot> {
        let mount = self.route(keys.first().map_or("", Key::collection))?;
        mount.scan(move |backend, deadline| backend.get(&keys, deadline)).await
    }

    /// One record, read on the calling thread: to start another takes longer than the read. Blocks.
    pub fn raw_record(&self, key: &Key) -> Answer<Node> {
        let (keys, deadline) = (std::slice::from_ref(key), Instant::now() + DEADLINE);
        let mount = self.mount(key.collection())?;
        let json = mount.call(deadline, |backend| backend.get(keys, deadline))?.records.pop();
        Ok(json.flatten().map(|json| parse(key, &json)).transpose()?.into())
    }

    /// What was committed to the mount at `/` after `since`.
    pub async fn raw_changes(&self, since: Cursor) -> Result<Changes> {
        self.route("")?.scan(move |backend, deadline| backend.changes(since, deadline)).await
    }

    /// Refuses a collection that users cannot write to.
    pub fn check_writable(&self, collection: &str) -> Result<()> {
        self.mount(collection).map(drop)
    }

    /// Whether a commit rewrites a whole store, so that a load should be one commit. Blocks.
    pub fn rewrites_store(&self, collection: &str) -> Result<bool> {
        let deadline = Instant::now() + DEADLINE;
        Ok(self.route(collection)?.open(deadline)?.rewrites_store)
    }

    /// Queues edits at once, as one commit on each mount that they touch. The JSON must be valid.
    /// Follow the last batch with [`Store::await_revocation`].
    pub fn raw_write(&self, mut edits: Edits) -> impl Future<Output = Result<()>> + use<> {
        let mut commits = Vec::new();
        for mount in &self.mounts.all {
            let deletes =
                edits.deletes.extract_if(.., |key| self.holds(mount, key.collection())).collect();
            let puts =
                edits.puts.extract_if(.., |put| self.holds(mount, put.key.collection())).collect();
            let own = Edits { deletes, puts };
            if !own.is_empty() {
                commits.push(mount.queue(Work::Records(own)));
            }
        }
        let homeless = edits.deletes.first().or(edits.puts.first().map(|put| &put.key));
        let routed = homeless.map_or(Ok(()), |key| self.route(key.collection()).map(drop));
        async { futures_util::future::try_join_all(commits).await.and(routed) }
    }

    /// Waits until no server can use what was overwritten so far for a login.
    pub async fn await_revocation(&self) {
        crate::write::outlast_leases(crate::clock::Tick::now()).await;
    }
}
