//! Reads and checks another server's file or database, and keeps its records in a spool.

use std::{collections::HashSet, mem::take};

use rosterd_import::{Item, NoteKind, Reader, Role};
use rosterd_panels::State;
use rosterd_plugin::{Error, Result};
use rosterd_store::Store;

use super::{
    Options,
    report::Report,
    spool::{Origin, Spool},
};
use crate::{database_source::DatabaseSource, progress};

pub fn check_file(
    options: &Options,
    reader: &Reader,
    store: &Store,
    report: &mut Report,
) -> Result<Spool> {
    // A master user who was given a domain looks like any other, so only the file's name tells.
    if options.file.ends_with("dovecot-masters.cf") {
        return Err(Error::invalid("master users may log in as anyone, and rosterd has none"));
    }
    let (input, bar) = options.open(&report.audience)?;
    report.bar = bar;
    let (spool, ()) = check(|sink| reader.read(input, sink), store, report)?;
    Ok(spool)
}

pub fn check_database(
    database: &DatabaseSource,
    store: &Store,
    report: &mut Report,
) -> Result<(Spool, State)> {
    let bar = report.audience.show(progress::records("read", None));
    report.bar = bar.clone();
    let read = |sink: Sink| {
        database.read(|item| {
            bar.inc(u64::from(matches!(item, Item::Record(_))));
            sink(item)
        })
    };
    check(read, store, report)
}

type Sink<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

/// Gives the records, and what `read` has returned.
fn check<T>(
    read: impl FnOnce(Sink) -> Result<T>,
    store: &Store,
    report: &mut Report,
) -> Result<(Spool, T)> {
    let mut spool = Spool::new()?;
    let mut domains = HashSet::new();
    // A record's notes are printed only once it is written. They would not be true of a record
    // that the store already has and keeps.
    let mut notes = Vec::new();
    let returned = read(&mut |item| {
        match item {
            Item::Note(note) if note.kind == NoteKind::Skipped => {
                notes.clear();
                report.skipped(note.line, note);
            }
            Item::Note(note) if note.key.is_none() => report.warn(note.line, note),
            Item::Note(note) => notes.push(note.to_string()),
            Item::Record(record) => {
                let origin =
                    Origin { line: record.line, role: record.role, notes: take(&mut notes) };
                let is_repeated_domain =
                    record.role == Role::Implied && !domains.insert(record.key.clone());
                if !is_repeated_domain {
                    let with_line = |error: Error| match record.line {
                        0 => error,
                        line => error.at(format_args!("line {line}")),
                    };
                    store.check_writable(record.key.collection()).map_err(with_line)?;
                    spool
                        .push(&origin, &record.name, &record.key, &record.node)
                        .map_err(with_line)?;
                }
            }
        }
        Ok(())
    })?;
    spool.refuse_duplicates()?;
    Ok((spool, returned))
}
