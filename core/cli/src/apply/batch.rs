//! One commit of an apply. Its records are merged again under the write lock, so that what others
//! have written since the plan is not lost.

use rosterd_plugin::{Key, Node, Result};
use rosterd_store::Records;

use super::{
    memory::{Entry, deletions_row, identity_in},
    report::Counts,
    rules::{Rules, Versions, remembered_in},
};
use crate::owners::identity_of;

/// A batch ends at this many records or bytes, so that other writers are not held up.
pub const RECORDS: usize = 2048;
const BYTES: usize = 1 << 20;

pub struct RecordEdit {
    pub key: Key,
    /// The row that remembers it.
    pub row_key: Key,
    pub given: Option<Entry>,
}

pub struct HeaderEdit {
    pub key: Key,
    pub expected: Option<Node>,
    pub new: Option<Node>,
}

#[derive(Default)]
pub struct Batch {
    pub headers: Vec<HeaderEdit>,
    pub records: Vec<RecordEdit>,
    pub bytes: usize,
}

/// What a commit did.
#[derive(Default)]
pub struct Done {
    pub lines: Vec<String>,
    pub counts: Counts,
    deleted_users: Vec<Key>,
    /// The users who have got a name that was used before.
    pub new_owners: Vec<Key>,
}

pub enum Outcome {
    Done(Done),
    /// Another apply of the same source has written since the plan, so nothing was changed.
    Overtaken,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.records.len() >= RECORDS || self.bytes >= BYTES
    }

    pub fn keys(&self) -> Vec<Key> {
        let of_records = self.records.iter().flat_map(|edit| [&edit.key, &edit.row_key]);
        let of_headers = self.headers.iter().map(|header| &header.key);
        let for_creating =
            self.records.iter().filter_map(|edit| Records::key_for_creating(&edit.key));
        of_headers.chain(of_records).cloned().chain(for_creating).collect()
    }

    pub fn run(&self, rules: &Rules, records: &mut Records) -> Result<Outcome> {
        for header in &self.headers {
            if records.get(&header.key)? != header.expected.as_ref() {
                return Ok(Outcome::Overtaken);
            }
        }
        for header in &self.headers {
            write(records, &header.key, header.new.clone());
        }
        let mut done = Done::default();
        for edit in &self.records {
            edit.run(rules, records, &mut done)?;
        }
        let first_deleted = done.deleted_users.first();
        if let Some(first) = self.records.iter().find(|edit| Some(&edit.key) == first_deleted) {
            let (key, row) = deletions_row(&first.row_key, &done.deleted_users)?;
            records.put(&key, row);
        }
        Ok(Outcome::Done(done))
    }
}

impl RecordEdit {
    fn run(&self, rules: &Rules, records: &mut Records, done: &mut Done) -> Result<()> {
        let Self { key, row_key, given } = self;
        let given = given.as_ref();
        let row = records.get(row_key)?.cloned();
        let remembered = remembered_in(row_key, row.as_ref(), key, given)?;
        let remembered_identity = row.as_ref().and_then(identity_in);
        let is_new_owner = rules.creates_new_users() && records.is_used_name(key);

        let stored = records.get(key)?;
        let remembered = remembered.as_ref();
        let versions = Versions { key, stored, remembered, remembered_identity, given };
        let is_somebody_else = rules.is_somebody_else(versions);
        let mut decision = rules.decide(versions);
        if let (None, Some(new), true) = (stored, &mut decision.record, is_new_owner) {
            rules.remove_earlier_owners_place(new);
        }
        done.lines.extend(rules.describe(versions, &decision));
        done.counts.add(stored, &decision);
        let to_remember = rules.to_remember(versions);
        match (stored, decision.record) {
            (None, Some(new)) if is_new_owner => {
                records.create(key, new);
                done.new_owners.push(key.clone());
            }
            (Some(_), None) if key.collection() == "users" => {
                records.delete(key);
                done.deleted_users.push(key.clone());
            }
            (stored, record) if stored != record.as_ref() => write(records, key, record),
            _ => {}
        }
        // A user who was deleted or renamed in the store is still the one whom the source means.
        let identity = match records.get(key)? {
            Some(user) if !is_somebody_else => identity_of(key, user),
            _ => remembered_identity,
        };
        let row = to_remember.map(|entry| entry.to_row(key, identity));
        write(records, row_key, row);
        Ok(())
    }
}

fn write(records: &mut Records, key: &Key, record: Option<Node>) {
    match record {
        Some(record) => records.put(key, record),
        None => records.delete(key),
    }
}
