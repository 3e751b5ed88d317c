//! Every statement, written once for all dialects.

use std::fmt::Write;

use crate::Dialect;

/// Puts the dialect's parameters in place of `?`.
fn finish<D: Dialect>(sql: String) -> String {
    if !D::NUMBERED_PARAMETERS {
        return sql;
    }
    sql.split('?').enumerate().fold(String::new(), |mut numbered, (index, part)| {
        _ = if index == 0 {
            write!(numbered, "{part}")
        } else {
            write!(numbered, "${index}{part}")
        };
        numbered
    })
}

fn repeat(item: &str, count: usize) -> String {
    vec![item; count].join(", ")
}

/// The tables of schema version 1. Each statement may be repeated, and run by several at once.
pub fn create_tables<D: Dialect>() -> [String; 3] {
    let (name, text, key, options) = (D::NAME_TYPE, D::TEXT_TYPE, D::KEY_TYPE, D::TABLE_OPTIONS);
    [
        format!(
            "rosterd_records (collection {name} NOT NULL, name {name} NOT NULL, body {text} NOT NULL, \
             PRIMARY KEY (collection, name))"
        ),
        format!("rosterd_changes (revision {key} PRIMARY KEY, tag BIGINT NOT NULL, records {text} NOT NULL)"),
        "rosterd_head (id BIGINT PRIMARY KEY, version BIGINT NOT NULL)".to_owned(),
    ]
    .map(|table| format!("CREATE TABLE IF NOT EXISTS {table} {options}"))
}

pub const CREATE_HEAD: &str = "INSERT INTO rosterd_head (id, version) VALUES (1, 1)";

pub const VERSION: &str = "SELECT version FROM rosterd_head WHERE id = 1";

/// Begins a transaction, takes the write lock and selects the schema's version.
pub fn lock<D: Dialect>() -> String {
    format!("{}; {VERSION} {}", D::BEGIN, D::FOR_UPDATE)
}

/// Records, where `sizes` says how many names each collection has. Each row of the first collection
/// has the last revision and tag, and there is one with an empty name if none is found: MariaDB takes
/// a third longer over a `UNION`.
pub fn snapshot<D: Dialect>(sizes: &[usize]) -> String {
    let named = |&size: &usize| format!("collection = ? AND name IN ({})", repeat("?", size));
    let mut conditions = sizes.iter().map(named);
    let (records, joined) = match conditions.next() {
        Some(first) => (
            "COALESCE(collection, ''), COALESCE(name, ''), body",
            format!("LEFT JOIN rosterd_records ON {first}"),
        ),
        None => ("'', '', ''", String::new()),
    };
    let mut sql = format!(
        "SELECT revision, tag, {records} FROM rosterd_changes {joined} \
         WHERE revision = (SELECT MAX(revision) FROM rosterd_changes) AND {}",
        D::IS_PRIMARY
    );
    for condition in conditions {
        sql += " UNION ALL SELECT -1, 0, collection, name, body FROM rosterd_records WHERE ";
        sql += &condition;
    }
    finish::<D>(sql)
}

pub fn next_collection<D: Dialect>() -> String {
    finish::<D>(
        "SELECT collection FROM rosterd_records WHERE collection > ? ORDER BY collection LIMIT 1"
            .into(),
    )
}

pub fn page<D: Dialect>() -> String {
    finish::<D>("SELECT name, body FROM rosterd_records WHERE collection = ? AND name > ? ORDER BY name LIMIT ?".into())
}

/// The changes from a revision on. The first row is there for its tag alone.
pub fn changes<D: Dialect>() -> String {
    finish::<D>(format!(
        "SELECT revision, tag, CASE WHEN revision > ? THEN records ELSE '' END FROM rosterd_changes \
         WHERE revision >= ? AND {} ORDER BY revision",
        D::IS_PRIMARY
    ))
}

pub fn tag<D: Dialect>() -> String {
    finish::<D>("SELECT tag FROM rosterd_changes WHERE revision = ?".into())
}

pub fn delete<D: Dialect>(names: usize) -> String {
    finish::<D>(format!(
        "DELETE FROM rosterd_records WHERE collection = ? AND name IN ({})",
        repeat("?", names)
    ))
}

pub fn put<D: Dialect>(records: usize) -> String {
    let rows = repeat("(?, ?, ?)", records);
    finish::<D>(format!(
        "INSERT INTO rosterd_records (collection, name, body) VALUES {rows} {}",
        D::UPSERT
    ))
}

pub fn log_change<D: Dialect>() -> String {
    finish::<D>("INSERT INTO rosterd_changes (revision, tag, records) VALUES (?, ?, ?)".into())
}

pub fn prune<D: Dialect>() -> String {
    finish::<D>("DELETE FROM rosterd_changes WHERE revision < ?".into())
}
