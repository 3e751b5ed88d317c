//! Reading records, pages and changes.

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{Break, Continue},
};

use rosterd_plugin::{
    Key,
    backend::{Change, Changes, Cursor, Record, Revision, Snapshot, stored_key},
};

use crate::{
    Class, Dialect,
    connection::{Fault, Link, Parameter, Row},
    statements,
};

/// A page ends once it has this many bytes.
pub const PAGE_BYTES: usize = 4 << 20;
/// A follower that is further behind than this many bytes of names gets a resync.
const CHANGE_BYTES: usize = 16 << 20;
/// The keys in one statement.
pub const CHUNK: usize = 256;

fn cursor(row: &dyn Row) -> sqlx::Result<Cursor> {
    Ok(Cursor {
        revision: Revision(row.number(0)?.cast_unsigned()),
        tag: row.number(1)?.cast_unsigned(),
    })
}

/// A record that is not UTF-8 is passed on as one that is not JSON, so that it fails alone.
fn body(row: &dyn Row, column: usize) -> sqlx::Result<String> {
    Ok(str::from_utf8(row.bytes(column)?).unwrap_or("not UTF-8").to_owned())
}

/// Adds the parameters `collection, names...` for keys of one collection, and gives the number of
/// names. The last is repeated up to a power of two, so that few statements need preparing.
pub fn name_list<'a>(keys: &[&'a Key], parameters: &mut Vec<Parameter<'a>>) -> usize {
    let size = keys.len().next_power_of_two();
    parameters.push(Parameter::Text(keys[0].collection()));
    parameters
        .extend((0..size).map(|index| Parameter::Text(keys[index.min(keys.len() - 1)].name())));
    size
}

pub fn same_collection(a: &&Key, b: &&Key) -> bool {
    a.collection() == b.collection()
}

impl<D: Dialect> Link<D> {
    pub fn snapshot(&mut self, keys: &[Key]) -> Result<Snapshot, Fault> {
        let places: BTreeMap<_, _> =
            keys.iter().enumerate().map(|(at, key)| ((key.collection(), key.name()), at)).collect();
        let sorted: Vec<_> = places.values().map(|&at| &keys[at]).collect();
        let (mut records, mut first) = (vec![None; keys.len()], None);
        for chunk in sorted.chunks(CHUNK).chain(sorted.is_empty().then_some(&[][..])) {
            let (mut parameters, mut now) = (Vec::new(), None);
            let sizes: Vec<_> = chunk
                .chunk_by(same_collection)
                .map(|keys| name_list(keys, &mut parameters))
                .collect();
            self.query(statements::snapshot::<D>(&sizes), &parameters, &mut |row| {
                if now.is_none() && row.number(0)? >= 0 {
                    now = Some(cursor(row)?);
                }
                if let Some(&at) = places.get(&(row.text(2)?, row.text(3)?)) {
                    records[at] = Some(body(row, 4)?);
                }
                Ok(Continue(()))
            })?;
            let replica = || {
                Fault::new(
                    Class::Other,
                    "the server is a read-only replica, or rosterd_changes is empty",
                )
            };
            if *first.get_or_insert(now.ok_or_else(replica)?) != now.unwrap_or_default() {
                return Err(Fault::new(
                    Class::Conflict,
                    "the store changes too fast to read that many records at once",
                ));
            }
        }
        Ok(Snapshot { cursor: first.unwrap_or_default(), records })
    }

    /// A query of its own: with `IS_PRIMARY` in a scan, a replica would look like an empty store.
    fn refuse_replica(&mut self) -> Result<(), Fault> {
        self.snapshot(&[]).map(drop)
    }

    pub fn collections(&mut self) -> Result<Vec<String>, Fault> {
        self.refuse_replica()?;
        let mut names = Vec::<String>::new();
        loop {
            let (after, mut next) = (names.last().map_or("", String::as_str), None);
            self.query(
                statements::next_collection::<D>(),
                &[Parameter::Text(after)],
                &mut |row| {
                    next = Some(row.text(0)?.to_owned());
                    Ok(Continue(()))
                },
            )?;
            let Some(next) = next else { return Ok(names) };
            names.push(next);
        }
    }

    pub fn page(
        &mut self,
        collection: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Record>, Fault> {
        self.refuse_replica()?;
        let parameters =
            [Parameter::Text(collection), Parameter::Text(after), Parameter::Number(limit as i64)];
        let (mut page, mut size) = (Vec::new(), 0);
        self.query(statements::page::<D>(), &parameters, &mut |row| {
            let json = body(row, 1)?;
            size += json.len();
            page.push(stored_key(collection, row.text(0)?).map(|key| Record { key, json }));
            Ok(if size < 2 * PAGE_BYTES { Continue(()) } else { Break(()) })
        })?;
        Ok(page.into_iter().collect::<Result<_, _>>()?)
    }

    pub fn changes(&mut self, since: Cursor) -> Result<Changes, Fault> {
        let (mut last, mut changes, mut size) = (None::<Cursor>, Vec::new(), 0);
        let from = Parameter::Number(since.revision.0.cast_signed());
        if since != Cursor::default() {
            self.query(statements::changes::<D>(), &[from, from], &mut |row| {
                let (cursor, records) = (cursor(row)?, row.text(2)?);
                size += records.len();
                let follows =
                    last.map_or(cursor == since, |last| last.revision.0 + 1 == cursor.revision.0);
                let read = || {
                    records.lines().try_for_each(|line| {
                        changes.push(change(cursor.revision, line)?);
                        Some(())
                    })
                };
                last = (follows && size <= CHANGE_BYTES).then(read).flatten().map(|()| cursor);
                Ok(if last.is_some() { Continue(()) } else { Break(()) })
            })?;
        }
        Ok(match last {
            Some(cursor) => Changes { cursor, changes: Some(changes) },
            None => Changes { cursor: self.snapshot(&[])?.cursor, changes: None },
        })
    }
}

/// Reads a line of a change entry: `+` or `-`, the collection, a tab and the name.
fn change(revision: Revision, line: &str) -> Option<Change> {
    let (sign, key) = line.split_at_checked(1)?;
    let (collection, name) = key.split_once('\t')?;
    Some(Change { revision, key: Key::new(collection, name).ok()?, deleted: sign == "-" })
}
