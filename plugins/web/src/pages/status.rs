//! How this server is doing.

use axum::Extension;
use rosterd_plugin::admin::{Failure, server::Status};
use serde_json::Value;

use crate::{
    samples::{self, Sample, rows},
    view::{Badge, Card, Cell, Chart, Facts, Link, Page, Paragraph, Table, count, size},
    visit::{Reply, Visit},
};

/// A table of the status: its title, its name there, and each column's heading and name.
type Section = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const SECTIONS: [Section; 3] = [
    (
        "Stores",
        "mounts",
        &[
            ("Mount", "mount"),
            ("Store", "store"),
            ("Available", "available"),
            ("Writable", "writable"),
            ("Cached records", "cache_records"),
            ("Cache", "cache_bytes"),
            ("Unflushed adds", "unflushed_adds"),
        ],
    ),
    (
        "Listeners",
        "listeners",
        &[("Plugin", "plugin"), ("Address", "listen"), ("Connections", "connections")],
    ),
    (
        "Queues",
        "stages",
        &[
            ("Stage", "stage"),
            ("Mount", "mount"),
            ("Waiting", "queued"),
            ("Done", "done"),
            ("Refused", "refused"),
        ],
    ),
];

pub async fn show(visit: Extension<Visit>) -> Reply {
    let status = visit.call(&Status {}).await?;
    let mut page =
        Page::new("Status").badges(vec![health(&status)]).with(charts(&visit.site.samples.all()));
    for (title, name, columns) in SECTIONS {
        let headings = Vec::from_iter(columns.iter().map(|(heading, _)| *heading));
        let mut table = Table::new(&headings, "There are none.");
        for row in rows(&status, name) {
            table.add_row(columns.iter().map(|(_, column)| cell(column, &row[column])));
        }
        page = page.with(Card::new(title).with(table));
    }
    Ok(visit.show(page))
}

/// The status in a few facts, for the overview.
pub async fn summary(visit: &Visit) -> Result<Card, Failure> {
    let status = visit.call(&Status {}).await?;
    let now = Sample::of(&status);
    let mut facts = Facts::default();
    facts.add("State", Cell::part(health(&status)));
    facts.add("Connections", Cell::text(count(now.connections)));
    facts.add("Logins since the start", Cell::text(count(now.accepted_logins)));
    facts.add("Failed logins", Cell::text(count(now.failed_logins)));
    facts.add("Version", cell("version", &status["version"]));
    Ok(Card::new("This server").with(facts).with(Link::new("Its status and charts", "/status")))
}

fn health(status: &Value) -> Badge {
    if status["healthy"] != true {
        Badge::bad("A store is unavailable")
    } else if status["writable"] != true {
        Badge::bad("A store refuses writes")
    } else {
        Badge::good("Healthy")
    }
}

fn cell(column: &str, value: &Value) -> Cell {
    match (value, value.as_u64()) {
        (Value::Bool(true), _) => Cell::text("yes"),
        (Value::Bool(false), _) => Cell::part(Badge::bad("no")),
        (_, Some(bytes)) if column.ends_with("_bytes") => Cell::text(size(bytes)),
        (_, Some(number)) => Cell::text(count(number)),
        _ => Cell::text(value.as_str().unwrap_or_default()),
    }
}

fn charts(samples: &[Sample]) -> Card {
    let card = Card::new("Load").live_if(true);
    if samples.len() < 3 {
        return card.with(Paragraph(
            "The server has just started. The charts appear in a few seconds.".into(),
        ));
    }
    let interval = samples::INTERVAL.as_secs();
    let seconds = (samples.len() as u64 - 1) * interval;
    let span = || {
        if seconds < 120 {
            format!("{seconds} seconds")
        } else {
            format!("{} minutes", seconds / 60)
        }
    };
    let per_minute = |total: fn(&Sample) -> u64| {
        let rate =
            |pair: &[Sample]| total(&pair[1]).saturating_sub(total(&pair[0])) * 60 / interval;
        samples.windows(2).map(rate).collect()
    };
    let logins = [
        ("Accepted", per_minute(|sample| sample.accepted_logins)),
        ("Failed", per_minute(|sample| sample.failed_logins)),
    ];
    let store = [
        ("Reads", per_minute(|sample| sample.store_reads)),
        ("Writes", per_minute(|sample| sample.store_writes)),
    ];
    let connections = [("Open", samples.iter().map(|sample| sample.connections).collect())];
    card.with(Chart::new("Logins a minute", span(), &logins))
        .with(Chart::new("Requests to the store a minute", span(), &store))
        .with(Chart::new("Connections", span(), &connections))
}
