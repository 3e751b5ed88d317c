//! One commit: the write lock, the edits and their change entry.

use std::{
    ops::ControlFlow::Continue,
    time::{Duration, Instant},
};

use rosterd_plugin::{
    Error, Key, Result,
    backend::{Cursor, Edit, Edits},
};

use crate::{
    Class, Dialect, Sql,
    connection::{Fault, Link, Parameter},
    read::{CHUNK, name_list, same_collection},
    schema, statements,
};

/// The change entries that are kept. A follower that is further behind gets a resync.
const KEEP_CHANGES: u64 = 65_536;
/// Entries are pruned once in this many commits.
const PRUNE_EVERY: u64 = 256;
/// The JSON in one statement, which must fit a server's packet limit.
const STATEMENT_BYTES: usize = 2 << 20;
const TIME_PER_RECORD: Duration = Duration::from_micros(500);
const FREE_RECORDS: usize = 1000;
/// `COMMIT` may take this much past the deadline, since giving up on it leaves its outcome unknown.
const COMMIT_GRACE: Duration = Duration::from_millis(500);

impl<D: Dialect> Sql<D> {
    pub(crate) fn commit(
        &self,
        keys: &[Key],
        edit: &mut Edit,
        deadline: Instant,
    ) -> Result<Cursor> {
        // Commits whose reply was lost. The next attempt looks for their tags under the lock.
        let mut doubts = Vec::<Cursor>::new();
        let committed = self.writers.run(&self.dialect, deadline, |link| {
            link.transaction(|link| {
                schema::check(link.script(statements::lock::<D>())?)?;
                // The deadline is for waiting. With the lock, a large commit gets time for its size.
                link.deadline += TIME_PER_RECORD * keys.len().saturating_sub(FREE_RECORDS) as u32;
                let snapshot = link.snapshot(keys)?;
                let base = snapshot.cursor;
                for &doubt in &doubts {
                    if link.has(doubt)? {
                        return link.script("ROLLBACK").map(|_| doubt);
                    }
                }
                doubts.retain(|doubt| doubt.revision > base.revision);
                let (edits, cursor) = (edit(snapshot), base.next());
                if edits.is_empty() {
                    return link.script("ROLLBACK").map(|_| base);
                }
                link.write(&edits, cursor)?;
                link.deadline += COMMIT_GRACE;
                let committed = link.script("COMMIT").map(|_| cursor);
                committed.inspect_err(|fault| {
                    doubts.extend((fault.class == Class::Other).then_some(cursor))
                })
            })
        });
        committed.map_err(|error| {
            if doubts.is_empty() {
                error
            } else {
                Error::unknown(error).at("the commit may have happened")
            }
        })
    }
}

impl<D: Dialect> Link<D> {
    /// Runs `work`, which begins and ends a transaction, and rolls back if it fails midway.
    pub fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        work(self).map_err(|mut fault| {
            // `Refused` is the database saying that no transaction was open.
            if fault.class != Class::Other
                && self.script("ROLLBACK").is_err_and(|e| e.class != Class::Refused)
            {
                fault.class = Class::Other;
            }
            fault
        })
    }

    fn has(&mut self, commit: Cursor) -> Result<bool, Fault> {
        let mut found = false;
        self.query(
            statements::tag::<D>(),
            &[Parameter::Number(commit.revision.0.cast_signed())],
            &mut |row| {
                found = row.number(0)?.cast_unsigned() == commit.tag;
                Ok(Continue(()))
            },
        )?;
        Ok(found)
    }

    fn write(&mut self, edits: &Edits, cursor: Cursor) -> Result<(), Fault> {
        let deletes: Vec<_> = edits.deletes.iter().collect();
        for keys in deletes.chunk_by(same_collection).flat_map(|keys| keys.chunks(CHUNK)) {
            let mut parameters = Vec::new();
            self.execute(statements::delete::<D>(name_list(keys, &mut parameters)), &parameters)?;
        }
        let mut puts = edits.puts.as_slice();
        while !puts.is_empty() {
            let mut size = 0;
            let fitting = puts.iter().take(CHUNK).take_while(|put| {
                size += put.json.len();
                size <= STATEMENT_BYTES
            });
            let count = fitting.count().max(1);
            // Each count is a statement to prepare, so the large ones come in powers of two.
            let chunk;
            (chunk, puts) = puts.split_at(if count <= 32 { count } else { 1 << count.ilog2() });
            let parameters =
                chunk.iter().flat_map(|put| [put.key.collection(), put.key.name(), &put.json]);
            self.execute(
                statements::put::<D>(chunk.len()),
                &parameters.map(Parameter::Text).collect::<Vec<_>>(),
            )?;
        }
        let mut lines = String::new();
        for change in edits.changes(cursor.revision) {
            lines.extend([
                if change.deleted { "-" } else { "+" },
                change.key.collection(),
                "\t",
                change.key.name(),
                "\n",
            ]);
        }
        if lines.len() > 4 * STATEMENT_BYTES {
            // Too long for a packet. A line that names no record makes followers resync.
            lines = "*\n".into();
        }
        // The revision is the primary key: on a cluster, where the head row's lock is local to a
        // node, this is where the second of two writers fails.
        self.log_change(cursor, &lines)?;
        if cursor.revision.0.is_multiple_of(PRUNE_EVERY) && cursor.revision.0 > KEEP_CHANGES {
            let oldest = (cursor.revision.0 - KEEP_CHANGES).cast_signed();
            self.execute(statements::prune::<D>(), &[Parameter::Number(oldest)])?;
        }
        Ok(())
    }

    pub fn log_change(&mut self, cursor: Cursor, lines: &str) -> Result<(), Fault> {
        let [revision, tag] =
            [cursor.revision.0, cursor.tag].map(|n| Parameter::Number(n.cast_signed()));
        self.execute(statements::log_change::<D>(), &[revision, tag, Parameter::Text(lines)])
    }
}
