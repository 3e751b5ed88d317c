//! The `postgres://` backend: PostgreSQL's dialect of the SQL layer.

use rosterd_plugin::{Answer, Error, Lookup, backend::Open};
use rosterd_sql::{Class, Dialect, Sql};
use sqlx::{
    ConnectOptions, Executor, PgConnection, error::DatabaseError, postgres::PgConnectOptions,
};

rosterd_plugin::export_backend!(postgres, Sql<Postgres>);

/// One database on one server.
pub struct Postgres {
    options: PgConnectOptions,
}

/// Has a row if the database would refuse some UTF-8 text.
const MULTIBYTE: &str = "SELECT 1 WHERE getdatabaseencoding() <> 'UTF8' \
     AND pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) > 1";

/// With no conversion, a LATIN1 database keeps the bytes of any UTF-8 text. Every statement goes by
/// a primary key, so one plan serves it whatever its parameters and however small the table was.
const PREPARE: &str = "SELECT set_config('client_encoding', current_setting('server_encoding'), false); \
     SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; \
     SET enable_sort = off; SET jit = off; SET client_min_messages = error";

impl Dialect for Postgres {
    type Database = sqlx::Postgres;
    const NAME_TYPE: &str = r#"TEXT COLLATE "C""#;
    const NUMBERED_PARAMETERS: bool = true;
    // Each statement then sees what the last holder of the lock committed.
    const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
    const IS_PRIMARY: &str = "current_setting('transaction_read_only') = 'off'";
    // The server drops a writer that is silent for 3 s, and with it the lock of a frozen instance.
    const PREPARE_WRITER: &str = "SET lock_timeout = '1s'; SET idle_in_transaction_session_timeout = '3s'; \
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

    fn new(options: &Open) -> Answer<Self> {
        let files = ["sslrootcert", "sslcert", "sslkey"];
        let known =
            [&files[..], &["host", "port", "sslmode", "options", "application_name"]].concat();
        let url = rosterd_sql::server_url(options, &known, &files)?;
        let options = PgConnectOptions::from_url(&url).map_err(Error::invalid)?;
        Ok(Lookup::Found(Self { options: options.disable_statement_logging() }))
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.options.connect().await?;
        if !connection.fetch_all(sqlx::raw_sql(MULTIBYTE)).await?.is_empty() {
            return Err(sqlx::Error::Configuration(
                "the database's encoding must be UTF8 or a single-byte one".into(),
            ));
        }
        connection.execute(PREPARE).await?;
        Ok(connection)
    }

    fn classify(error: &dyn DatabaseError) -> Class {
        match error.code().as_deref() {
            // Serialization, deadlock, lock timeout; then what the second of two creators meets.
            Some("40001" | "40P01" | "55P03" | "23505" | "42P07" | "42710") => Class::Conflict,
            Some("42P01") => Class::NoTable,
            // A privilege is missing.
            Some("42501") => Class::Denied,
            _ => Class::Other,
        }
    }
}
