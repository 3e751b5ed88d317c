//! `status`: the running server's state, as tables or JSON.

use std::io::Write;

use rosterd_host::Config;
use serde_json::Value;

use crate::exit::{Ended, Out, Stop};

const TABLES: [(&str, &[&str]); 5] = [
    (
        "mounts",
        &[
            "mount",
            "store",
            "available",
            "writable",
            "lag_seconds",
            "cache_records",
            "cache_bytes",
            "unflushed_adds",
        ],
    ),
    ("stages", &["stage", "mount", "queued", "delay_seconds", "threads", "done", "refused"]),
    ("listeners", &["plugin", "listen", "connections"]),
    ("logins", &["outcome", "count"]),
    ("bans", &["kind", "count", "turned_away"]),
];

/// These are printed only if they have a row.
const PLUGIN_TABLES: [(&str, &[&str]); 4] = [
    ("events", &["plugin", "event", "queued", "heard", "missed"]),
    ("vetoes", &["plugin", "question", "allowed", "refused", "failed"]),
    ("jobs", &["plugin", "threads"]),
    ("leases", &["plugin", "lease", "held"]),
];

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => {
            format!("{:.3}", number.as_f64().unwrap_or_default())
        }
        Value::Null => "-".into(),
        other => other.to_string(),
    }
}

fn print_table(section: &Value, columns: &[&str], out: &mut Out) -> Ended {
    let mut rows = vec![Vec::from_iter(columns.iter().map(|column| column.to_uppercase()))];
    for row in section.as_array().into_iter().flatten() {
        rows.push(columns.iter().map(|column| cell(&row[column])).collect());
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let padded =
            row.iter().enumerate().map(|(column, text)| format!("{text:0$}  ", width(column)));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(writeln!(out)?)
}

pub fn run(config: &Config, as_json: bool, out: &mut Out) -> Ended {
    let status = rosterd_host::ask_status(config)?;
    if as_json {
        writeln!(out, "{status}")?;
    } else {
        for (section, columns) in TABLES {
            print_table(&status[section], columns, out)?;
        }
        for (section, columns) in PLUGIN_TABLES {
            if status[section].get(0).is_some() {
                print_table(&status[section], columns, out)?;
            }
        }
    }
    if status["healthy"] != true {
        return Err(Stop::No("a store is unavailable".into()));
    }
    if status["writable"] == false {
        return Err(Stop::No("writes to a store are failing; the server's log says why".into()));
    }
    Ok(())
}
