//! Reads another program's database for an apply.

use std::{cell::RefCell, collections::HashSet, hash::BuildHasher};

use foldhash::quality::FixedState;
use rosterd_import::Item;
use rosterd_panels::State;
use rosterd_plugin::{Error, Result};
use sha2::{Digest, Sha256};

use super::{
    content::{Collector, Content},
    file::{full_path, given},
};
use crate::database_source::{DatabaseSource, place};

pub struct Database {
    source: DatabaseSource,
    /// The hashes of the notes of the last read. A follower logs only those that are new.
    last_notes: RefCell<HashSet<u64>>,
}

/// What a database has said of itself beside its records.
#[derive(Clone, PartialEq)]
pub struct DatabaseState {
    /// It changes when a table is created again, as a restore does.
    pub tables_version: String,
    /// Whether there was no mailbox at all.
    pub is_empty: bool,
}

impl Database {
    pub fn new(source: DatabaseSource) -> Self {
        Self { source, last_notes: RefCell::default() }
    }

    pub fn name(&self) -> Result<String> {
        source_name(&self.source)
    }

    pub fn shown(&self) -> String {
        self.source.shown()
    }

    pub fn read(&self) -> Result<Content> {
        let shown = self.source.shown();
        let mut collector = Collector::default();
        let mut notes = HashSet::new();
        let state = self.source.read(|item| match item {
            Item::Record(record) => {
                collector.push(given(record.line, record.key, &record.node, record.role)?)
            }
            Item::Note(note) => {
                let hash = FixedState::default().hash_one(note.to_string());
                if !self.last_notes.borrow().contains(&hash) {
                    log::warn!("{}: {note}", place(&shown, note.line));
                }
                notes.insert(hash);
                Ok(())
            }
        })?;
        self.last_notes.replace(notes);
        let tables_version = tables_version(&state);
        let mut content = collector.finish(state.has_unusable_account);
        content.database = Some(DatabaseState { tables_version, is_empty: state.is_empty });
        Ok(content)
    }
}

/// What the store remembers a database by, unless it is given a name.
pub fn source_name(source: &DatabaseSource) -> Result<String> {
    // Named by their URL, two queries would delete each other's users. Named by its text, a query
    // would lose track of its users at each edit.
    if !source.is_panel() {
        return Err(Error::invalid("give the --query a --name that no other source has"));
    }
    let url = match source.file()? {
        Some(file) => format!("sqlite:{}", full_path(&file)?.display()),
        None => source.shown(),
    };
    Ok(match source.table_prefix() {
        Some(prefix) if !prefix.is_empty() => format!("{url} {prefix}"),
        _ => url,
    })
}

/// The version of a database's tables, as the store remembers it.
pub fn tables_version(state: &State) -> String {
    hex::encode(&Sha256::digest(&state.tables_version)[..12])
}
