//! The SQL layer: a whole backend, given a [`Dialect`]'s short list of differences.

mod connection;
mod pool;
mod read;
mod schema;
mod statements;
mod update;
mod url;

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

pub use connection::Driver;
use pool::Pool;
use rosterd_plugin::{
    Answer, Backend, Key, Lookup, Result,
    backend::{Changes, Cursor, Edit, Open, Record, Snapshot},
};
pub use url::server_url;

/// What differs between one database and the next.
pub trait Dialect: Send + Sync + Sized + 'static {
    /// The sqlx driver.
    type Database: Driver;
    /// The column type of a name: up to 1 KiB of UTF-8, compared and sorted as bytes.
    const NAME_TYPE: &str;
    /// The column type of a long UTF-8 text.
    const TEXT_TYPE: &str = "TEXT";
    /// The column type of a 64-bit primary key.
    const KEY_TYPE: &str = "BIGINT";
    /// What follows the columns in `CREATE TABLE`.
    const TABLE_OPTIONS: &str = "";
    /// What makes an `INSERT` of records replace the `body` of those that exist.
    const UPSERT: &str = "ON CONFLICT (collection, name) DO UPDATE SET body = excluded.body";
    /// Whether parameters are `$1`, `$2` rather than `?`.
    const NUMBERED_PARAMETERS: bool = false;
    /// Begins a transaction that writes.
    const BEGIN: &str;
    /// What makes a `SELECT` lock the head row.
    const FOR_UPDATE: &str = "FOR UPDATE";
    /// A condition that is false on a replica, which may lag.
    const IS_PRIMARY: &str;
    /// Run once on a connection before it writes: timeouts and durability.
    const PREPARE_WRITER: &str;

    /// Reads the URL. It is absent if the database is plainly not there and may not be created.
    fn new(options: &Open) -> Answer<Self>;

    /// Opens one connection.
    fn connect(&self) -> impl Future<Output = sqlx::Result<Connection<Self>>>;

    /// What the URL leads to now. Connections that were opened to something else are dropped.
    fn identity(&self) -> Result<u64> {
        Ok(0)
    }

    /// What an error from the database means.
    fn classify(error: &dyn sqlx::error::DatabaseError) -> Class;
}

/// A dialect's connection.
pub type Connection<D> = <<D as Dialect>::Database as sqlx::Database>::Connection;

/// What an error from the database means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Another writer was in the way, and nothing was committed: try again.
    Conflict,
    /// rosterd's tables are not there.
    NoTable,
    /// The database cannot take this now, and nothing was committed.
    Refused,
    /// The database does not let this user do it.
    Denied,
    /// Anything else. The connection is dropped, and a commit may have happened.
    Other,
}

/// A backend on the database that `D` describes.
pub struct Sql<D: Dialect> {
    dialect: D,
    readers: Pool<D>,
    /// Apart from the readers, so that a writer keeps its prepared statements and cached pages.
    writers: Pool<D>,
    /// The mean size of the records in the last page, which sizes the next.
    record_size: AtomicUsize,
}

impl<D: Dialect> Backend for Sql<D> {
    fn open(options: &Open, deadline: Instant) -> Answer<Self> {
        let Lookup::Found(dialect) = D::new(options)? else { return Ok(Lookup::Absent) };
        let (readers, writers) = (Pool::new(""), Pool::new(D::PREPARE_WRITER));
        let sql = Self { dialect, readers, writers, record_size: AtomicUsize::new(1) };
        Ok(sql.migrate(options.create, deadline)?.then_some(sql).into())
    }

    fn get(&self, keys: &[Key], deadline: Instant) -> Result<Snapshot> {
        self.readers.run(&self.dialect, deadline, |link| link.snapshot(keys))
    }

    fn collections(&self, deadline: Instant) -> Result<Vec<String>> {
        self.readers.run(&self.dialect, deadline, |link| link.collections())
    }

    fn scan(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<Vec<Record>> {
        let limit = limit.min(1 + read::PAGE_BYTES / self.record_size.load(Ordering::Relaxed));
        let page = self
            .readers
            .run(&self.dialect, deadline, |link| link.page(collection, after, limit))?;
        let size: usize = page.iter().map(|record| record.json.len()).sum();
        self.record_size.store(1 + size / page.len().max(1), Ordering::Relaxed);
        Ok(page)
    }

    fn update(&self, keys: &[Key], edit: &mut Edit, deadline: Instant) -> Result<Cursor> {
        self.commit(keys, edit, deadline)
    }

    fn changes(&self, since: Cursor, deadline: Instant) -> Result<Changes> {
        self.readers.run(&self.dialect, deadline, |link| link.changes(since))
    }
}
