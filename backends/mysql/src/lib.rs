//! The `mysql://` backend: the dialect of MySQL 8 and MariaDB, Galera clusters included.

use rosterd_plugin::{Answer, Error, Lookup, backend::Open};
use rosterd_sql::{Class, Dialect, Sql};
use sqlx::{
    ConnectOptions, Executor, MySqlConnection,
    error::DatabaseError,
    mysql::{MySqlConnectOptions, MySqlDatabaseError},
};

rosterd_plugin::export_backend!(mysql, Sql<MySql>);

/// One database on one server.
pub struct MySql {
    options: MySqlConnectOptions,
}

/// `/*M! */` is run by MariaDB alone. On Galera, `wsrep_sync_wait` makes a read wait for what other
/// nodes have committed.
const PREPARE: &str = "SET NAMES utf8mb4 COLLATE utf8mb4_bin, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
     autocommit = 1, completion_type = 0 /*M!, wsrep_sync_wait = 1 */; \
     SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

impl Dialect for MySql {
    type Database = sqlx::MySql;
    const NAME_TYPE: &str = "VARBINARY(1024)";
    const TEXT_TYPE: &str = "LONGTEXT";
    const TABLE_OPTIONS: &str =
        "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
    const UPSERT: &str = "ON DUPLICATE KEY UPDATE body = VALUES(body)";
    // The snapshot begins with the first plain read, which comes after the lock.
    const BEGIN: &str = "START TRANSACTION";
    const IS_PRIMARY: &str = "@@global.read_only IN ('0', 'OFF')";
    // The server drops a writer that is silent for 3 s, and with it the lock of a frozen instance.
    const PREPARE_WRITER: &str = "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, net_read_timeout = 3, \
         net_write_timeout = 3, wait_timeout = 3 /*M!, wait_timeout = DEFAULT, idle_transaction_timeout = 3 */";

    fn new(options: &Open) -> Answer<Self> {
        let known = ["socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"];
        let url =
            rosterd_sql::server_url(options, &known, &["socket", "ssl-ca", "ssl-cert", "ssl-key"])?;
        let options = MySqlConnectOptions::from_url(&url).map_err(Error::invalid)?;
        if options.get_database().is_none() {
            return Err(Error::invalid(
                "the URL names no database: write mysql://USER@HOST/DATABASE",
            ));
        }
        // sqlx would spend a round trip on settings that `PREPARE` makes.
        let options = options
            .set_names(false)
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None);
        Ok(Lookup::Found(Self { options: options.disable_statement_logging() }))
    }

    async fn connect(&self) -> sqlx::Result<MySqlConnection> {
        let mut connection = self.options.connect().await?;
        connection.execute(PREPARE).await?;
        Ok(connection)
    }

    fn classify(error: &dyn DatabaseError) -> Class {
        match error.try_downcast_ref().map(MySqlDatabaseError::number) {
            // Changed since read, duplicate key, lock wait timeout, deadlock or Galera conflict, new table.
            Some(1020 | 1062 | 1205 | 1213 | 1412) => Class::Conflict,
            Some(1146) => Class::NoTable,
            // A privilege is missing.
            Some(1142) => Class::Denied,
            // The table is full.
            Some(1114) => Class::Refused,
            _ => Class::Other,
        }
    }
}
