//! What the import of a panel leaves for the first apply of that panel.
//!
//! The import writes the [`memory`](super::memory) that an apply would have written, in the same commits
//! as the records. So the first apply knows what the panel has changed since, as any later one does.
//! Once an apply has finished, the memory is the apply's alone, and an import no longer writes to it.

use rosterd_panels::State;
use rosterd_plugin::{Key, Node, Result};
use rosterd_store::{Records, Store};

use super::{
    database::{source_name, tables_version},
    memory::{Entry, Memory, identity_in},
};
use crate::{database_source::DatabaseSource, owners::identity_of};

/// A panel, as an apply will know it.
pub struct ImportedSource {
    name: String,
    tables_version: String,
}

impl ImportedSource {
    /// `name` is the one that the command line gives.
    pub fn new(name: Option<&str>, panel: &DatabaseSource, state: &State) -> Result<Self> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => source_name(panel)?,
        };
        Ok(Self { name, tables_version: tables_version(state) })
    }

    pub fn memory_of(&self, collection: &str) -> ImportedMemory {
        let mut memory = Memory::new(&self.name, collection);
        memory.tables_version = Some(self.tables_version.clone());
        ImportedMemory(memory)
    }
}

/// What the import remembers of one collection.
#[derive(Clone)]
pub struct ImportedMemory(Memory);

impl ImportedMemory {
    /// What a commit must read to remember the records of `keys`.
    pub fn keys<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Result<Vec<Key>> {
        keys.map(|key| self.0.row_key(key)).chain([self.0.header_key()]).collect()
    }

    /// Whether the source has given this record before.
    pub fn has(&self, key: &Key, records: &mut Records) -> Result<bool> {
        Ok(records.get(&self.0.row_key(key)?)?.is_some())
    }

    /// Whether the source has given this record, and has been applied since. Until then, a record that the
    /// store lacks may be gone because its import was undone.
    pub fn has_from_an_apply(&self, key: &Key, records: &mut Records) -> Result<bool> {
        Ok(self.has(key, records)? && !self.with_stored_header(records)?.is_initial())
    }

    fn with_stored_header(&self, records: &mut Records) -> Result<Memory> {
        let mut memory = self.0.clone();
        memory.header = records.get(&memory.header_key()?)?.cloned();
        Ok(memory)
    }

    /// Whether the user to whom the source last gave this record had an identity other than their name.
    pub async fn had_own_identity(&self, user: &Key, store: &Store) -> Result<bool> {
        let row = self.0.read_row(user, store).await?;
        Ok(row.as_ref().and_then(identity_in).is_some())
    }

    /// Remembers that the panel gave these records, which the store now holds.
    pub fn remember(&self, given: &[(&Key, &Node)], records: &mut Records) -> Result<()> {
        if given.is_empty() {
            return Ok(());
        }
        let memory = self.with_stored_header(records)?;
        let Some(header) = memory.header_after_import() else { return Ok(()) };
        records.put(&memory.header_key()?, header);
        for &(key, value) in given {
            let identity = records.get(key)?.and_then(|stored| identity_of(key, stored));
            let row = Entry { value: value.clone(), is_implied: false }.to_row(key, identity);
            records.put(&memory.row_key(key)?, row);
        }
        Ok(())
    }
}
