//! The store that is applied to: which of its mounts can take a source, and which do not exist yet.

use rosterd_plugin::{Error, Key, Result};
use rosterd_store::{Store, is_no_store};

use super::{file::file_store_format, memory::Memory};

pub struct Target<'a> {
    pub store: &'a Store,
    /// The mount points of the file stores.
    files: Vec<&'a str>,
    /// The mount points whose stores have yet to be created. They count as empty.
    missing: Vec<&'a str>,
}

impl<'a> Target<'a> {
    /// A store that does not exist is unavailable, unless `may_be_new`. Blocks.
    pub fn new(store: &'a Store, may_be_new: bool) -> Result<Self> {
        let mut target = Self { store, files: Vec::new(), missing: Vec::new() };
        for (mount_point, url) in store.mount_points() {
            // One of these is not opened, so that it can be missing or broken.
            if file_store_format(url).is_some() {
                target.files.push(mount_point);
                continue;
            }
            match store.rewrites_store(mount_point) {
                Ok(true) => target.files.push(mount_point),
                Ok(false) => {}
                Err(error) if may_be_new && is_no_store(&error) => {
                    target.missing.push(mount_point);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(target)
    }

    /// Whether the store that is to hold `collection` has yet to be created.
    pub fn is_missing(&self, collection: &str) -> bool {
        self.store.mount_point_of(collection).is_ok_and(|point| self.missing.contains(&point))
    }

    /// Whether a database that exists holds `collection`.
    pub fn has_database_for(&self, collection: &str) -> bool {
        let Ok(point) = self.store.mount_point_of(collection) else { return false };
        !self.files.contains(&point) && !self.missing.contains(&point)
    }

    pub fn refuse_file_store(&self, collection: &str) -> Result<()> {
        if self.files.contains(&self.store.mount_point_of(collection)?) {
            return Err(Error::invalid(format!(
                "/{collection} is in a file store, which has no place to remember a source: mount \
                 it on a database, such as sqlite:roster.db"
            )));
        }
        Ok(())
    }

    /// For each collection to which `source` has given records.
    pub async fn memories(&self, source: &str) -> Result<Vec<Memory>> {
        let mut memories = Vec::new();
        for (mount_point, _) in self.store.mount_points() {
            if !self.files.contains(&mount_point) && !self.missing.contains(&mount_point) {
                memories.extend(Memory::all_at(self.store, mount_point, source).await?);
            }
        }
        Ok(memories)
    }

    /// The JSON of records of one collection.
    pub async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<String>>> {
        if keys.first().is_none_or(|key| self.is_missing(key.collection())) {
            return Ok(vec![None; keys.len()]);
        }
        Ok(self.store.raw_get(keys).await?.records)
    }

    pub async fn has_records(&self, collection: &str) -> Result<bool> {
        Ok(!self.is_missing(collection) && !self.store.raw_page(collection, "").await?.is_empty())
    }
}
