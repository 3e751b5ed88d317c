//! An entry of an index, as it is stored.
//!
//! Its name is the index's letter, a checksum of the term, and the record's name. The entries of one
//! term therefore stand together, in the order of their records. Two terms with the same checksum
//! only cost a lookup some reads.

use std::collections::BTreeSet;

use rosterd_plugin::{
    Key, Node, Result,
    backend::{Edits, Record},
    fields::Index,
    json,
};
use sha2::{Digest, Sha256};

use crate::reserved;

/// The bytes in the letter and the checksum.
const PREFIX_BYTES: usize = 9;
/// A record's name that is longer does not fit into the name of its entry. That then has the start of
/// it and its hash, and the entry's content is the whole name.
const LONGEST_NAME: usize = 900;

/// How the names of a term's entries begin.
pub fn prefix(index: Index, term: &str) -> String {
    format!("{}{:08x}", index.letter(), checksum(term))
}

pub fn checksum(term: &str) -> u32 {
    crc32fast::hash(term.as_bytes())
}

/// The index and the checksum in an entry's name; none if this is no entry.
pub fn parse_prefix(name: &str) -> Option<(Index, u32)> {
    let index = Index::of_letter(name.chars().next()?)?;
    Some((index, u32::from_str_radix(name.get(1..PREFIX_BYTES)?, 16).ok()?))
}

/// The name of a record's entry among those that begin with `prefix`.
pub fn name(prefix: &str, record_name: &str) -> String {
    if record_name.len() <= LONGEST_NAME {
        return [prefix, record_name].concat();
    }
    let start = &record_name[..record_name.floor_char_boundary(LONGEST_NAME)];
    format!("{prefix}{start}{}", hex::encode(Sha256::digest(record_name)))
}

/// The names of the entries that a record should have. One that is absent has none.
pub fn names_for(key: &Key, record: Option<&Node>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(record) = record else { return names };
    for index in Index::on(key.collection()) {
        for term in index.terms(key.name(), record) {
            names.insert(name(&prefix(index, &term), key.name()));
        }
    }
    names
}

pub fn key(name: &str) -> Result<Key> {
    Key::new(reserved::INDEX, name)
}

/// The entry called `name` for the record `of`.
pub fn record(name: &str, of: &Key) -> Result<Record> {
    let content = if of.name().len() > LONGEST_NAME { of.name() } else { "" };
    Ok(Record { key: key(name)?, json: json::to_string(&content.into()) })
}

/// The record that an entry stands for; none if this is no entry.
pub fn record_of(entry: &Record) -> Option<Key> {
    let name = entry.key.name();
    let collection = Index::of_letter(name.chars().next()?)?.collection();
    let record_name = name.get(PREFIX_BYTES..)?;
    if record_name.len() <= LONGEST_NAME {
        return Key::new(collection, record_name).ok();
    }
    Key::new(collection, json::parse(entry.json.as_bytes()).ok()?.text()?).ok()
}

/// Adds the edits that take a record's entries from those of `old` to those of `new`.
pub fn update(edits: &mut Edits, of: &Key, old: Option<&Node>, new: Option<&Node>) -> Result<()> {
    let old = names_for(of, old);
    let new = names_for(of, new);
    for name in old.difference(&new) {
        edits.deletes.push(key(name)?);
    }
    for name in new.difference(&old) {
        edits.puts.push(record(name, of)?);
    }
    Ok(())
}
