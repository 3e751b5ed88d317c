//! One version of a source: its records in order, whatever kind of source gave them.

use std::collections::BTreeMap;

use rosterd_plugin::{Key, Node, Result, fields::DECLARATIONS, json::parse};
use rosterd_store::{is_mark_of_used_name, reserved};
use sha2::{Digest, Sha256};

use super::{
    database::DatabaseState,
    memory::short_name,
    sorter::{Lines, Sorted, Sorter, columns},
};

/// A record as a source gives it. It has no `Debug`, since it may hold a password.
pub struct Given {
    pub key: Key,
    /// Its fields on one line, with any `null` and any unit still in them.
    pub json: String,
    pub line: Option<u64>,
    /// Whether the source says only that it must exist, as a file of mailboxes says of their domain.
    pub is_implied: bool,
}

/// Collections are worked through in the order of this. The declarations come first, since the other
/// records are checked against them.
pub fn collection_order(collection: &str) -> (u8, &str) {
    (u8::from(collection != DECLARATIONS[0]), collection)
}

/// Takes a source's records, in any order.
#[derive(Default)]
pub struct Collector {
    sorter: Sorter,
    digests: BTreeMap<String, u128>,
    marks_of_used_names: Vec<(Key, Node)>,
}

impl Collector {
    pub fn push(&mut self, given: Given) -> Result<()> {
        let Given { key, json, line, is_implied } = given;
        if is_mark_of_used_name(&key) {
            self.marks_of_used_names.push((key, parse(json.as_bytes())?));
            return Ok(());
        }
        if reserved::contains(key.collection()) {
            return Ok(());
        }
        let name = key.name();
        let implied = if is_implied { "1" } else { "0" };
        let hash = Sha256::new().chain_update(name).chain_update("\t").chain_update(implied);
        let hash = hash.chain_update(&json).finalize();
        let hash = u128::from_le_bytes(std::array::from_fn(|index| hash[index]));
        // A sum does not depend on the order of the records.
        let digest = self.digests.entry(key.collection().into()).or_default();
        *digest = digest.wrapping_add(hash);

        // A tab sorts before any character of a name.
        let (rank, collection) = collection_order(key.collection());
        let rank = if rank == 0 { "0" } else { "1" };
        let line = line.map(|line| format!("{line:012}")).unwrap_or_default();
        self.sorter
            .push([rank, collection, &short_name(name), implied, &line, name, &json].join("\t"))
    }

    pub fn finish(self, has_skipped: bool) -> Content {
        let Self { sorter, digests, marks_of_used_names } = self;
        Content {
            sorted: sorter.finish(),
            digests,
            marks_of_used_names,
            has_skipped,
            database: None,
        }
    }
}

pub struct Content {
    sorted: Sorted,
    /// For each collection, a number that changes if any of its records does.
    pub digests: BTreeMap<String, u128>,
    /// Those that an export of a whole store has.
    pub marks_of_used_names: Vec<(Key, Node)>,
    /// Whether an entry could not be read. It may have been a record that now seems to be dropped.
    pub has_skipped: bool,
    /// Set if the source is a database.
    pub database: Option<DatabaseState>,
}

impl Content {
    pub fn records(&self) -> Result<Records<'_>> {
        let mut records = Records { lines: self.sorted.lines()?, next: None };
        records.next = records.read()?;
        Ok(records)
    }
}

/// The records by [`collection_order`], and then by [`short_name`]. Among those of one name, the
/// implied ones come last.
pub struct Records<'a> {
    lines: Lines<'a>,
    next: Option<Given>,
}

impl Iterator for Records<'_> {
    type Item = Result<Given>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_if(|_| true).transpose()
    }
}

impl Records<'_> {
    pub fn peek(&self) -> Option<&Given> {
        self.next.as_ref()
    }

    /// The next record, if `is_wanted` holds for it.
    pub fn next_if(&mut self, is_wanted: impl Fn(&Given) -> bool) -> Result<Option<Given>> {
        let Some(given) = self.next.take_if(|given| is_wanted(given)) else { return Ok(None) };
        self.next = self.read()?;
        Ok(Some(given))
    }

    fn read(&mut self) -> Result<Option<Given>> {
        let Some(text) = self.lines.next_line()? else { return Ok(None) };
        let [_, collection, _, implied, line, name, json] = columns(&text);
        Ok(Some(Given {
            key: Key::new(collection, name)?,
            json: json.to_owned(),
            line: line.parse().ok(),
            is_implied: implied == "1",
        }))
    }
}
