//! Tells the operator what an import from another server did, line by line and in sum.

use std::{collections::BTreeMap, fmt::Display};

use indicatif::ProgressBar;
use rosterd_import::{Plan, Record};

use super::Audience;
use crate::database_source::place;

pub struct Report {
    source: String,
    pub audience: Audience,
    /// The current progress bar, which is hidden while a message is printed.
    pub bar: ProgressBar,
    /// New records, by their collection.
    created: BTreeMap<String, u64>,
    changed: u64,
    disabled: u64,
    unchanged: u64,
    skipped: u64,
}

impl Report {
    pub fn new(source: String, audience: Audience) -> Self {
        Self {
            source,
            audience,
            bar: ProgressBar::hidden(),
            created: BTreeMap::new(),
            changed: 0,
            disabled: 0,
            unchanged: 0,
            skipped: 0,
        }
    }

    pub fn warn(&self, line: u64, message: impl Display) {
        self.audience.warn(&self.bar, format_args!("{}: {message}", place(&self.source, line)));
    }

    pub fn skipped(&mut self, line: u64, message: impl Display) {
        self.skipped += 1;
        self.warn(line, message);
    }

    /// Counts a record whose plan has been carried out.
    pub fn record(&mut self, record: &Record, plan: &Plan, notes: &[String]) {
        let Record { line, key, node, .. } = record;
        let disabled = node.get(["disabled"]).is_some();
        self.bar.inc(1);
        match plan {
            Plan::Create(_) => *self.created.entry(key.collection().into()).or_default() += 1,
            Plan::Change(_) => self.changed += 1,
            Plan::Unchanged => {
                self.unchanged += 1;
                return;
            }
            Plan::Skip(reason) => {
                let although = if disabled { ", although the file disables it" } else { "" };
                self.skipped(*line, format_args!("{key}: skipped{although}: {reason}"));
                return;
            }
        }
        self.disabled += u64::from(disabled);
        for note in notes {
            self.warn(*line, note);
        }
    }

    pub fn summarise(&self, dry_run: bool) -> String {
        let Self { created, changed, disabled, unchanged, skipped, .. } = self;
        let total: u64 = created.values().sum();
        let each: Vec<_> =
            created.iter().map(|(name, count)| format!("{count} in /{name}")).collect();
        let each = if total == 0 { String::new() } else { format!(" ({})", each.join(", ")) };
        let records = if total == 1 { "record" } else { "records" };
        let verb = if dry_run { "would import" } else { "imported" };
        self.bar.finish_and_clear();
        format!(
            "{verb} {total} new {records}{each}; {changed} changed, {disabled} disabled, \
             {unchanged} unchanged, {skipped} skipped"
        )
    }
}
