//! A page of the history.

use std::time::{Duration, Instant};

use rosterd_history::{Entry as StoredEntry, Id, Shown, row};
use rosterd_plugin::{
    Path, Pattern, Result,
    admin::history::{Change, Entry, History, HistoryPage},
    fields::Schema,
    may_be_international,
};

use super::{Answered, page_size};
use crate::{Answer, call::Call, reach::history::HistoryFilter};

/// The most changes that an entry shows. One import can have millions.
const CHANGES_PER_ENTRY: usize = 20;
/// The history has no index, so a page ends when its search has taken this long. The first is part of
/// other pages, and a later one was asked for.
const FIRST_PAGE_TIME: Duration = Duration::from_millis(25);
const LATER_PAGE_TIME: Duration = Duration::from_secs(1);
/// A first page searches this many bytes however long that takes. With a distant database, its time
/// would otherwise be over before the first row had come.
const MIN_BYTES: usize = 64 << 10;

/// A page while its rows are read.
struct Reading<'a> {
    schema: &'a Schema,
    pattern: Pattern,
    filter: Option<HistoryFilter<'a>>,
    entries: Vec<Entry>,
}

impl Answered for History {
    async fn answer(self, call: Call<'_>) -> Answer<HistoryPage> {
        call.require_grants("reads of the history")?;
        let pattern = self.path.unwrap_or_else(|| Path::root().into());
        let scope = pattern.prefix();
        if let (Some(reach), Some(key)) = (&call.reach, scope.key()) {
            reach.open(&key).await?;
        }
        let newest: Option<Id> = self.after.as_deref().map(str::parse).transpose()?;
        let part_of_name = part_of_name(&pattern);
        let limit = page_size(self.limit);
        let schema = call.schema();
        let filter = call.reach.as_ref().map(HistoryFilter::new);
        let mut reading = Reading { schema: &schema, pattern, filter, entries: Vec::new() };

        let mut rows = call.unchecked.history(&Path::root(), None)?;
        // A filter must see the newer entries too, since they say whose the older ones are.
        let can_skip = reading.filter.is_none();
        if let Some(newest) = newest.filter(|_| can_skip) {
            rows.skip_to(newest);
        }
        let mut began = Instant::now();
        let mut previous_id = None;
        let mut searched_bytes = 0;
        while let Some(row) = rows.next_row().await? {
            let id = row::first_id(row.key.name())?;
            let is_within_entry = previous_id.replace(id) == Some(id);
            if newest.is_some_and(|newest| id >= newest) {
                began = Instant::now();
            }
            let must_end = match newest {
                None => searched_bytes >= MIN_BYTES && began.elapsed() > FIRST_PAGE_TIME,
                Some(_) => began.elapsed() > LATER_PAGE_TIME && !is_within_entry,
            };
            if must_end || (reading.entries.len() >= limit && !is_within_entry) {
                return Ok(reading.end_before(id));
            }
            searched_bytes += row.json.len();
            let may_concern = match &reading.filter {
                Some(filter) => filter.may_concern(&row),
                None => row::may_mention(&row, &scope) && row.json.contains(&part_of_name),
            };
            if may_concern {
                // Pages end between rows, and a row's later entries have newer ids than its name.
                let is_on_earlier_page = newest.is_some_and(|newest| id > newest);
                for entry in row::read(&row)?.iter().rev() {
                    let lines = reading.lines_of(entry).await?;
                    if !lines.is_empty() && !is_on_earlier_page {
                        reading.add(entry, lines).await?;
                    }
                }
            }
            if can_skip && reading.entry_for(id).is_some_and(|entry| entry.is_cut_short) {
                rows.skip_to(id.previous());
            }
        }
        Ok(HistoryPage { entries: reading.entries, next: None })
    }
}

/// A text that a row must have to match a pattern such as `/*/amy@example.org`; empty if none is known.
/// It is the start of the record's name, or else of its domain, as far as that has only one spelling.
fn part_of_name(pattern: &Pattern) -> String {
    let name = pattern.as_str().split('/').nth(2).unwrap_or_default();
    let name = name.strip_prefix("*@").unwrap_or(name);
    if may_be_international(name) {
        return String::new();
    }
    let is_plain =
        |character: &char| character.is_ascii_lowercase() || "0123456789@.-_+".contains(*character);
    name.chars().take_while(is_plain).collect()
}

impl Reading<'_> {
    /// The last entry, if it has this id.
    fn entry_for(&mut self, id: Id) -> Option<&mut Entry> {
        self.entries.last_mut().filter(|entry| entry.id == id.to_string())
    }

    /// Ends the page before a row that begins with `id`.
    fn end_before(mut self, id: Id) -> HistoryPage {
        let next = match self.entry_for(id) {
            Some(begun) => {
                begun.is_cut_short = true;
                id.previous()
            }
            None => id,
        };
        HistoryPage { entries: self.entries, next: Some(next.to_string()) }
    }

    async fn add(&mut self, stored: &StoredEntry, lines: Vec<Shown>) -> Result<()> {
        if self.entry_for(stored.id).is_none() {
            let actor = match &self.filter {
                Some(filter) => filter.actor(stored).await?,
                None => stored.actor.clone(),
            };
            self.entries.push(Entry {
                id: stored.id.to_string(),
                time: stored.time.as_second(),
                actor,
                undoes: stored.undoes.map(|id| id.to_string()),
                changes: Vec::new(),
                is_cut_short: false,
            });
        }
        let Some(entry) = self.entries.last_mut() else { return Ok(()) };
        let change = |Shown { path, old, new }| Change { path: path.to_string(), old, new };
        entry.changes.extend(lines.into_iter().map(change));
        entry.is_cut_short |= entry.changes.len() > CHANGES_PER_ENTRY;
        entry.changes.truncate(CHANGES_PER_ENTRY);
        Ok(())
    }

    /// What the caller sees of an entry. It is one line more than an entry shows, at the most.
    async fn lines_of(&mut self, stored: &StoredEntry) -> Result<Vec<Shown>> {
        let shown = |change: &rosterd_history::Change| change.shown_at(&self.pattern, self.schema);
        let Some(filter) = &mut self.filter else {
            let lines = stored.changes.iter().rev().flat_map(shown);
            return Ok(lines.take(CHANGES_PER_ENTRY + 1).collect());
        };
        let changes = filter.changes_in(stored).await?;
        let filter = &*filter;
        let lines = changes.into_iter().flat_map(|(change, role)| {
            shown(change).into_iter().filter_map(move |line| filter.visible(role, line))
        });
        Ok(lines.take(CHANGES_PER_ENTRY + 1).collect())
    }
}
