//! The `sqlite:FILE` backend: SQLite's dialect of the SQL layer.

use std::{io, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use rosterd_plugin::{
    Answer, Error, Lookup, Result,
    backend::{Open, create_file},
};
use rosterd_sql::{Class, Dialect, Sql};
use sqlx::{ConnectOptions, SqliteConnection, error::DatabaseError, sqlite::SqliteConnectOptions};

rosterd_plugin::export_backend!(sqlite, Sql<Sqlite>);

/// One SQLite file.
pub struct Sqlite {
    file: PathBuf,
}

impl Dialect for Sqlite {
    type Database = sqlx::Sqlite;
    const NAME_TYPE: &str = "TEXT";
    // Only this spelling makes the key the row id, which saves an index.
    const KEY_TYPE: &str = "INTEGER";
    const BEGIN: &str = "BEGIN IMMEDIATE";
    const FOR_UPDATE: &str = "";
    const IS_PRIMARY: &str = "1";
    const PREPARE_WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216; \
         PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -16384";

    fn new(options: &Open) -> Answer<Self> {
        let file = options.file()?;
        if options.create {
            create_file(&file).map_err(|error| Error::from(error).at("cannot create the file"))?;
        }
        Ok(if file.try_exists()? { Lookup::Found(Self { file }) } else { Lookup::Absent })
    }

    async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        let options = SqliteConnectOptions::new().filename(&self.file).disable_statement_logging();
        // SQLite's own waiting sleeps for up to 100 ms, which starves one server behind another.
        options.busy_timeout(Duration::ZERO).statement_cache_capacity(200).connect().await
    }

    /// An open connection would go on using a file that was deleted or replaced.
    fn identity(&self) -> Result<u64> {
        self.file.metadata().map(|file| file.ino()).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::unavailable("the file is missing"),
            _ => error.into(),
        })
    }

    fn classify(error: &dyn DatabaseError) -> Class {
        match error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
            // BUSY, LOCKED, PROTOCOL, CONSTRAINT
            Some(5 | 6 | 15 | 19) => Class::Conflict,
            Some(1) if error.message().starts_with("no such table") => Class::NoTable,
            // ERROR, FULL
            Some(1 | 13) => Class::Refused,
            _ => Class::Other,
        }
    }
}
