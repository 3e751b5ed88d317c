//! A server's status as Prometheus metrics.

use std::fmt::Write;

use serde_json::Value;

/// A field of the status, and its metric's name, type and meaning.
type Metric = [&'static str; 4];

/// Each section of the status, with its labels and metrics.
const METRICS: [(&str, &[&str], &[Metric]); 9] = [
    (
        "mounts",
        &["mount"],
        &[
            ["available", "mount_available", "gauge", "Whether the store's polls succeed."],
            [
                "writable",
                "mount_writable",
                "gauge",
                "Whether the store's last commit succeeded too.",
            ],
            [
                "lag_seconds",
                "mount_lag_seconds",
                "gauge",
                "How long ago the cache was last confirmed.",
            ],
            ["cache_records", "cache_records", "gauge", "The records in the cache."],
            ["cache_bytes", "cache_bytes", "gauge", "The memory that the cache takes."],
            [
                "unflushed_adds",
                "unflushed_adds",
                "gauge",
                "The adds that are in the journal alone.",
            ],
        ],
    ),
    (
        "stages",
        &["mount", "stage"],
        &[
            ["queued", "stage_queued", "gauge", "The jobs that wait."],
            [
                "delay_seconds",
                "stage_delay_seconds",
                "gauge",
                "How long the oldest job has waited.",
            ],
            ["threads", "stage_threads", "gauge", "The stage's threads."],
            ["done", "stage_done_total", "counter", "The jobs that were run."],
            ["refused", "stage_refused_total", "counter", "The jobs that were turned away."],
        ],
    ),
    (
        "listeners",
        &["plugin", "listen"],
        &[["connections", "connections", "gauge", "The clients that are connected."]],
    ),
    ("logins", &["outcome"], &[["count", "logins_total", "counter", "The logins, by outcome."]]),
    (
        "bans",
        &["kind"],
        &[
            ["count", "bans", "gauge", "The bans that hold now."],
            [
                "turned_away",
                "bans_turned_away_total",
                "counter",
                "The logins that bans turned away.",
            ],
        ],
    ),
    (
        "events",
        &["plugin", "event"],
        &[
            ["queued", "events_queued", "gauge", "The events that wait for a subscriber."],
            ["heard", "events_heard_total", "counter", "The events that it has taken."],
            ["missed", "events_missed_total", "counter", "The events that did not fit its queue."],
        ],
    ),
    (
        "vetoes",
        &["plugin", "question"],
        &[
            ["allowed", "veto_allowed_total", "counter", "The questions that a veto allowed."],
            ["refused", "veto_refused_total", "counter", "The questions that it refused."],
            ["failed", "veto_failed_total", "counter", "The questions that it did not answer."],
        ],
    ),
    (
        "jobs",
        &["plugin"],
        &[["threads", "job_threads", "gauge", "The threads of a plugin's jobs."]],
    ),
    (
        "leases",
        &["plugin", "lease"],
        &[["held", "lease_held", "gauge", "Whether this server holds the lease."]],
    ),
];

pub fn text(status: &Value) -> String {
    let mut text = String::new();
    for (section, labels, metrics) in METRICS {
        for [field, name, kind, help] in metrics {
            _ = writeln!(text, "# HELP rosterd_{name} {help}\n# TYPE rosterd_{name} {kind}");
            for row in status[section].as_array().into_iter().flatten() {
                let labels: Vec<_> =
                    labels.iter().map(|label| format!("{label}={}", row[label])).collect();
                if let Some(value) = row[field].as_f64().or(row[field].as_bool().map(f64::from)) {
                    _ = writeln!(text, "rosterd_{name}{{{}}} {value}", labels.join(","));
                }
            }
        }
    }
    text
}
