//! Records that servers keep for themselves, and that expire: sessions, automatic bans, the progress of
//! tasks. They have no history, and are no part of an export or a copy.
//!
//! Each kind has a reserved collection beside the users. If the users are in a file that people edit,
//! the collections are in another file, which the mount's options name.

use std::{marker::PhantomData, sync::Arc};

use jiff::Timestamp;
use rosterd_plugin::{Key, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, read::Freshness};
use crate::{
    actor::Actor,
    clock,
    expiry::{self, Kept},
    mount::Mount,
    record::PAGE,
    reserved,
};

/// The expiring records of one kind, whose values are `T`s. One that has expired is absent.
///
/// Release 0.1.0 shows the names of these records while it shares the store, so a name must be no
/// secret. It does not show the values.
pub struct Expiring<T> {
    store: Store,
    collection: Arc<str>,
    values: PhantomData<fn() -> T>,
}

impl<T> Clone for Expiring<T> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), collection: self.collection.clone(), values: PhantomData }
    }
}

/// What [`Expiring::update`] does to a record.
pub enum Update<T> {
    /// It stays as it is.
    Keep,
    /// It gets this value and expiry.
    Put(Kept<T>),
    /// It is removed.
    Delete,
}

impl Store {
    /// The expiring records of a kind, such as `"sessions"`. Access rules do not apply to them.
    pub fn expiring<T>(&self, kind: &str) -> Expiring<T> {
        Expiring {
            store: self.with_actor(Actor::NOBODY),
            collection: format!("{}{kind}", reserved::EXPIRING_PREFIX).into(),
            values: PhantomData,
        }
    }

    /// Removes every expiring record that has expired. A server does that by itself, little by little.
    pub async fn prune_expired(&self) -> Result<()> {
        let mount = self.mount_of_expiring();
        let upkeep = Arc::clone(&mount.upkeep);
        mount.scanner.run(move || upkeep.prune_expired(usize::MAX)).await
    }

    pub(super) fn mount_of_expiring(&self) -> &Mount {
        self.shared.beside_file.as_ref().unwrap_or(&self.shared.mounts[self.shared_mount_index()])
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Expiring<T> {
    /// The reserved collection that holds them, for [`Store::mirror`].
    pub fn collection(&self) -> &str {
        &self.collection
    }

    /// One record, from the cache if `freshness` allows that.
    pub async fn get(&self, name: &str, freshness: Freshness) -> Result<Option<Kept<T>>> {
        let key = self.key(name)?;
        let reader = &self.store.mount_of_expiring().reader;
        let entry = reader.entry(&key, clock::Timestamp::now(), freshness).await?;
        Ok(entry.record.and_then(|record| Kept::from_record(&record.unpack())))
    }

    /// Writes a record, whatever was there.
    pub async fn put(&self, name: &str, value: T, expires: Timestamp) -> Result<()>
    where
        T: Clone,
    {
        let kept = Kept { value, expires };
        self.update(name, move |_| Update::Put(kept.clone())).await.map(drop)
    }

    /// Writes a record unless there is one, and says whether it did. Of servers that race, one does.
    pub async fn put_if_absent(&self, name: &str, value: T, expires: Timestamp) -> Result<bool>
    where
        T: Clone,
    {
        let kept = Kept { value, expires };
        self.update(name, move |old| match old {
            Some(_) => Update::Keep,
            None => Update::Put(kept.clone()),
        })
        .await
    }

    /// Removes a record, and says whether there was one. Other servers may have it for 100 ms more.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        self.update(name, |old| if old.is_some() { Update::Delete } else { Update::Keep }).await
    }

    /// As [`Expiring::delete`], but it returns only when no server's read with [`Freshness::ForLogin`]
    /// can find the record any more.
    pub async fn revoke(&self, name: &str) -> Result<bool> {
        let existed = self.delete(name).await?;
        self.store.await_revocation().await;
        Ok(existed)
    }

    /// Changes a record as `decide` says, and no other write comes in between. Says whether it was put
    /// or deleted. `decide` may be called more than once, and only the last call counts.
    pub async fn update(
        &self,
        name: &str,
        decide: impl Fn(Option<Kept<T>>) -> Update<T> + Send + 'static,
    ) -> Result<bool> {
        let changed = self.update_all(vec![name.to_owned()], move |_, old| decide(old)).await?;
        Ok(changed > 0)
    }

    /// As [`Expiring::update`], for several records in one commit. `decide` is also given the place of
    /// each in `names`. The result is how many were put or deleted.
    pub async fn update_all(
        &self,
        names: Vec<String>,
        decide: impl Fn(usize, Option<Kept<T>>) -> Update<T> + Send + 'static,
    ) -> Result<usize> {
        let keys = names.iter().map(|name| self.key(name)).collect::<Result<Vec<_>>>()?;
        let mount = self.store.mount_of_expiring();
        let commit = self.store.rewrite_on(mount, keys.clone(), move |records| {
            // All that can fail comes first, since the commit may be shared with other writes.
            let mut changes = Vec::new();
            for (index, key) in keys.iter().enumerate() {
                match decide(index, records.get(key)?.and_then(Kept::from_record)) {
                    Update::Keep => {}
                    Update::Put(kept) => changes.push((key, Some(expiry::record(&kept)?))),
                    Update::Delete => changes.push((key, None)),
                }
            }
            let count = changes.len();
            for (key, record) in changes {
                match record {
                    Some(record) => records.put(key, record),
                    None => records.delete(key),
                }
            }
            Ok(count)
        });
        commit.await
    }

    /// The records whose names begin with `prefix`, in the order of their names. It reads the store.
    pub async fn list(&self, prefix: &str) -> Result<Vec<(String, Kept<T>)>> {
        let scanner = &self.store.mount_of_expiring().scanner;
        let mut records = Vec::new();
        if !prefix.is_empty() {
            // A scan gives only what comes after a name, so the prefix itself is read apart.
            let key = self.key(prefix)?;
            let keys = [key.clone()];
            let read = scanner.call(move |backend, deadline| backend.get(&keys, deadline)).await?;
            records.extend(read.records.into_iter().flatten().map(|json| (key.clone(), json)));
        }
        let mut after = prefix.to_owned();
        loop {
            let page = scanner.page(&self.collection, &after, PAGE, Ok).await?;
            let last = page.last().map(|record| record.key.name().to_owned());
            let matching = page.into_iter().filter(|record| record.key.name().starts_with(prefix));
            records.extend(matching.map(|record| (record.key, record.json)));
            match last {
                Some(last) if last.starts_with(prefix) => after = last,
                _ => break,
            }
        }
        let read = |(key, json): (Key, String)| {
            let record = crate::record::parse(&key, &json).ok()?;
            Some((key.name().to_owned(), Kept::from_record(&record)?))
        };
        Ok(records.into_iter().filter_map(read).collect())
    }

    fn key(&self, name: &str) -> Result<Key> {
        Key::new(&self.collection, name)
    }
}
