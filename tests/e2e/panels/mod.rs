//! `import` and `apply` from the databases of other programs.

mod credentials;
mod follow;
mod iredmail;
mod ispmail;
mod mailcow;
mod mailu;
mod postfixadmin;
mod query;
mod reading;

use rosterd_tests::{Database, Engine, PostfixAdmin, Site};
use serde_json::{Value, json};

const HASH: &str = PostfixAdmin::HASH;
/// The key of a second factor, in base 32.
const TOTP_KEY: &str = "ROSTERD234567ROSTERD2345";

/// A site, and the database of a panel that is to move into it.
struct Move {
    site: Site,
    /// Without a server, the panel's database is the SQLite file `panel.db`.
    server: Option<Database>,
}

impl Move {
    fn from_sqlite() -> Self {
        Self { site: Site::default(), server: None }
    }

    fn from_server(engine: Engine) -> Self {
        Self { site: Site::default(), server: Some(Database::new(engine, &[])) }
    }

    fn url(&self) -> String {
        self.server.as_ref().map_or("sqlite:panel.db".into(), Database::url)
    }

    /// Runs SQL in the panel's database. `HASH` stands for the hash of `secret`, `TOTP_KEY` for
    /// that key, and a name may stand in backticks.
    fn sql(&self, sql: &str) {
        let sql = sql.replace("HASH", HASH).replace("TOTP_KEY", TOTP_KEY);
        match &self.server {
            Some(server) if server.engine == Engine::Postgres => {
                let sql = sql.replace('`', "\"");
                server.sql(&format!("SET client_encoding = UTF8; SET ROLE roster; {sql}"));
            }
            Some(server) => {
                drop(server.sql(&format!("SET NAMES utf8mb4, time_zone = '+00:00'; {sql}")))
            }
            None => self.sqlite().execute_batch(&sql).unwrap(),
        }
    }

    fn sqlite(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.site.path("panel.db")).unwrap();
        connection.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
        connection
    }

    /// Imports the panel, and gives what was printed.
    #[track_caller]
    fn import(&self, format: &str, options: &[&str]) -> String {
        let ran = self.site.run(&[&["import", "--format", format, &self.url()], options].concat());
        assert_eq!(ran.status, 0, "{}", ran.err);
        assert!(!ran.err.contains("p%40ss") && !ran.err.contains(HASH), "{}", ran.err);
        ran.err
    }

    /// Every record in the store, by its path.
    fn records(&self) -> Value {
        let record = |line: &str| {
            let line: Value = serde_json::from_str(line).unwrap();
            (line["path"].as_str().unwrap().to_owned(), line["value"].clone())
        };
        Value::Object(self.site.exported_records().lines().map(record).collect())
    }

    #[track_caller]
    fn assert_records(&self, expected: &Value) {
        let records = self.records();
        let paths = |records: &Value| Vec::from_iter(records.as_object().unwrap().keys().cloned());
        assert_eq!(paths(&records), paths(expected));
        for path in paths(expected) {
            assert_eq!(records[&path], expected[&path], "{path}");
        }
    }

    #[track_caller]
    fn logs_in(&self, name: &str, password: &str) -> bool {
        let ran = self.site.run_with(&["user", "check", name, "--password-stdin"], password);
        assert!(matches!(ran.status, 0 | 1), "{}", ran.err);
        ran.status == 0
    }
}

/// `record` with other fields, and without those that are null in `changes`.
fn with(record: &Value, changes: Value) -> Value {
    let mut fields = record.as_object().unwrap().clone();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    fields.into()
}

fn totp() -> Value {
    json!({"password": format!("$totp$sha1${TOTP_KEY}")})
}

/// An app password for every mail service.
fn app_password(hash: &str) -> Value {
    json!({"password": hash, "services": ["imap", "pop3", "smtp", "submission", "sieve"]})
}

fn admin(manages: &[&str]) -> Value {
    json!({"password": HASH, "manages": manages, "services": ["web", "http"], "incoming": "reject"})
}

/// The tables' prefixes differ, so that one server does for all the panels.
fn every_panel_arrives(engine: Engine) {
    let mut panel = Move::from_server(engine);
    let checks =
        [postfixadmin::check, mailcow::check, iredmail::check, mailu::check, ispmail::check];
    for check in checks.into_iter().chain([query::check as fn(&Move)]) {
        panel.site = Site::default();
        check(&panel);
    }
}

#[test]
#[ignore = "needs MariaDB"]
fn every_panel_arrives_from_mariadb() {
    every_panel_arrives(Engine::MariaDb);
}

#[test]
#[ignore = "needs MySQL"]
fn every_panel_arrives_from_mysql() {
    every_panel_arrives(Engine::MySql);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_panel_arrives_from_postgres() {
    every_panel_arrives(Engine::Postgres);
}
