//! Reading the history: backwards from now, or forwards as it is written.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_timer::Delay;
use jiff::Timestamp;
use rosterd_history::{Entry, Id, row};
use rosterd_plugin::{Key, Path, Result, backend::Record};
use tokio::sync::broadcast;

use super::Store;
use crate::{feed::Polled, mount::Mount, record::PAGE, reserved};

/// The rows in the first read, and the fewest in any. The rows of an import are large.
const FEWEST_ROWS: usize = 4;
/// The rows that a watch reads at once.
const ROWS_PER_WATCH: usize = 16;
/// The bytes that a read aims at.
const READ_BYTES: usize = 2 << 20;
/// A row's time is by its server's clock, and from before its commit. A follower that has missed
/// polls therefore looks this much further back than the last row that it saw.
const TIME_MARGIN: Duration = Duration::from_secs(15);
/// A row is named for the start of its command, which may have been this long before the commit.
const LONGEST_COMMAND: Duration = Duration::from_secs(6 * 3600);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The rows of one mount, newest first.
pub(super) struct Rows<'a> {
    mount: &'a Mount,
    after: String,
    limit: usize,
    buffered: VecDeque<Record>,
    has_ended: bool,
}

impl<'a> Rows<'a> {
    /// Starts with the rows whose first id is `newest` or older, or else with the newest of all.
    pub fn new(mount: &'a Mount, newest: Option<Id>) -> Self {
        let after = newest.map(row::start_of).unwrap_or_default();
        Self { mount, after, limit: FEWEST_ROWS, buffered: VecDeque::new(), has_ended: false }
    }

    async fn peek(&mut self) -> Result<Option<&Record>> {
        if self.buffered.is_empty() && !self.has_ended {
            let page =
                self.mount.scanner.page(reserved::HISTORY, &self.after, self.limit, Ok).await?;
            match page.last() {
                Some(last) => last.key.name().clone_into(&mut self.after),
                None => self.has_ended = true,
            }
            let bytes: usize = page.iter().map(|row| row.json.len()).sum();
            let fitting = READ_BYTES * page.len() / bytes.max(1);
            self.limit = fitting.min(4 * self.limit).clamp(FEWEST_ROWS, PAGE);
            self.buffered = page.into();
        }
        Ok(self.buffered.front())
    }

    pub async fn next(&mut self) -> Result<Option<Record>> {
        self.peek().await?;
        Ok(self.buffered.pop_front())
    }
}

/// Whether this row, or one after it in a scan, may have been committed at `time` or later.
fn may_be_from(row: &Record, time: Timestamp) -> bool {
    let oldest = Id::first_at(time.saturating_sub(LONGEST_COMMAND).unwrap_or_default());
    row::first_id(row.key.name()).is_ok_and(|id| id >= oldest)
}

/// The history of some mounts, newest first.
pub struct History<'a> {
    mounts: Vec<Rows<'a>>,
    scope: Path,
    since: Option<Timestamp>,
    /// What is left of the current row, oldest first.
    entries: Vec<Entry>,
}

impl History<'_> {
    /// The next older entry. It may have changes outside the path that was asked for, or only such.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        while self.entries.is_empty() {
            let Some(row) = self.next_row().await? else { return Ok(None) };
            if self.since.is_some_and(|since| !may_be_from(&row, since)) {
                return Ok(None);
            }
            if row::may_mention(&row, &self.scope) {
                self.entries = row::read(&row)?;
                self.entries.retain(|entry| self.since.is_none_or(|since| entry.time >= since));
            }
        }
        Ok(self.entries.pop())
    }

    /// The next older row, whatever it is about. Use either this or [`History::next`].
    pub async fn next_row(&mut self) -> Result<Option<Record>> {
        let mut newest: Option<(Key, usize)> = None;
        for (index, rows) in self.mounts.iter_mut().enumerate() {
            if let Some(row) = rows.peek().await?
                && newest.as_ref().is_none_or(|(key, _)| row.key < *key)
            {
                newest = Some((row.key.clone(), index));
            }
        }
        match newest {
            Some((_, index)) => self.mounts[index].next().await,
            None => Ok(None),
        }
    }

    /// Goes on with the rows whose first id is `newest` or older, and reads none in between.
    pub fn skip_to(&mut self, newest: Id) {
        for rows in &mut self.mounts {
            *rows = Rows::new(rows.mount, Some(newest));
        }
    }
}

/// The history as it is written, in commit order within each mount.
pub struct HistoryWatch<'a> {
    mounts: &'a [Mount],
    polls: broadcast::Receiver<Arc<Polled>>,
    /// The rows to read, oldest first.
    waiting: VecDeque<(&'a Mount, Key)>,
    /// Whether polls were missed, so that the rows must be searched for.
    must_search: bool,
    /// Nothing from before this is wanted.
    start: Timestamp,
    /// The time of each row that was given out lately.
    recent: HashMap<(Option<String>, Key), Timestamp>,
    /// For each mount, the time of the latest such row.
    latest: HashMap<Option<String>, Timestamp>,
}

impl Store {
    /// Whether all that lies at or below `scope` is in file stores, which keep no history. Blocks.
    pub fn is_only_in_files(&self, scope: &Path) -> Result<bool> {
        for mount in self.mounts_at(scope.collection().as_deref())? {
            if !mount.is_file()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The history that may concern `scope`, back to `since` or else to its start. Entries hold
    /// secrets, which `Change::shown` masks.
    pub fn history(&self, scope: &Path, since: Option<Timestamp>) -> Result<History<'_>> {
        self.caller.access.require_secrets("reads of the history")?;
        let mounts = self.mounts_at(scope.collection().as_deref())?;
        let mounts = mounts.iter().map(|mount| Rows::new(mount, None)).collect();
        Ok(History { mounts, scope: scope.clone(), since, entries: Vec::new() })
    }

    /// Follows the history that may concern `scope`, from `since` on or else from now on.
    pub async fn watch_history(
        &self,
        scope: &Path,
        since: Option<Timestamp>,
    ) -> Result<HistoryWatch<'_>> {
        self.caller.access.require_secrets("reads of the history")?;
        let start = since.unwrap_or_else(Timestamp::now);
        // The first poll is a resync, after which the rows since the start are searched for.
        let polls = self.shared.feed.subscribe();
        self.catch_up(scope).await?;
        Ok(HistoryWatch {
            mounts: self.mounts_at(scope.collection().as_deref())?,
            polls,
            waiting: VecDeque::new(),
            must_search: true,
            start,
            recent: HashMap::new(),
            latest: HashMap::new(),
        })
    }
}

impl<'a> HistoryWatch<'a> {
    /// Waits for the next entries. In an outage it waits for the store, and loses none. A damaged row is
    /// logged and passed over.
    pub async fn next(&mut self) -> Vec<Entry> {
        loop {
            match self.read_waiting().await {
                Ok(Some(rows)) => return self.entries_of(rows),
                Ok(None) => self.wait_for_poll().await,
                Err(error) => {
                    log::debug!("the history cannot be read now: {error}");
                    Delay::new(RETRY_AFTER).await;
                }
            }
        }
    }

    async fn wait_for_poll(&mut self) {
        let Ok(polled) = self.polls.recv().await else { return self.must_search = true };
        let Some(mount) = self.mounts.iter().find(|mount| mount.collection == polled.mount) else {
            return;
        };
        let Some(changes) = &polled.changes else { return self.must_search = true };
        for change in changes {
            if change.key.collection() == reserved::HISTORY && !change.deleted {
                self.waiting.push_back((mount, change.key.clone()));
            }
        }
    }

    /// Reads the next rows of one mount; none if no row is waiting.
    async fn read_waiting(&mut self) -> Result<Option<Vec<(&'a Mount, Record)>>> {
        if self.must_search {
            self.waiting = self.search().await?;
            self.must_search = false;
        }
        let Some(&(mount, _)) = self.waiting.front() else { return Ok(None) };
        let of_mount = self.waiting.iter().take_while(|(other, _)| std::ptr::eq(*other, mount));
        let keys: Vec<_> = of_mount.take(ROWS_PER_WATCH).map(|(_, key)| key.clone()).collect();
        let mut distinct = keys.clone();
        distinct.sort_unstable();
        distinct.dedup();
        let asked = distinct.clone();
        let snapshot = mount.scanner.call(move |backend, deadline| backend.get(&asked, deadline));
        let mut bodies: HashMap<_, _> = distinct.into_iter().zip(snapshot.await?.records).collect();
        self.waiting.drain(..keys.len());
        let row = |key: Key| Some((mount, Record { json: bodies.remove(&key)??, key }));
        Ok(Some(keys.into_iter().filter_map(row).collect()))
    }

    /// Finds the rows that may not have been given out, in the order of their times.
    async fn search(&self) -> Result<VecDeque<(&'a Mount, Key)>> {
        let mut found = Vec::new();
        for mount in self.mounts {
            let earliest = self.earliest_unseen(&mount.collection);
            let mut rows = Rows::new(mount, None);
            while let Some(row) = rows.next().await?
                && may_be_from(&row, earliest)
            {
                if let Some(time) = row::time(&row).filter(|time| *time >= earliest) {
                    found.push((time, mount, row.key));
                }
            }
        }
        found.reverse();
        found.sort_by_key(|(time, ..)| *time);
        Ok(found.into_iter().map(|(_, mount, key)| (mount, key)).collect())
    }

    fn earliest_unseen(&self, mount: &Option<String>) -> Timestamp {
        let latest = self.latest.get(mount).unwrap_or(&self.start);
        latest.saturating_sub(TIME_MARGIN).unwrap_or_default().max(self.start)
    }

    fn entries_of(&mut self, rows: Vec<(&Mount, Record)>) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (mount, row) in rows {
            let of_row = row::read(&row).unwrap_or_else(|error| {
                log::error!("some changes are missed: {error}");
                Vec::new()
            });
            let Some(time) = of_row.first().map(|entry| entry.time) else { continue };
            if self.recent.insert((mount.collection.clone(), row.key), time).is_none() {
                let latest = self.latest.entry(mount.collection.clone()).or_insert(self.start);
                // A server whose clock runs ahead must not make the others' rows look old.
                *latest = time.min(Timestamp::now()).max(*latest);
                entries.extend(of_row);
            }
        }
        // Only the polls that are still queued can repeat a row that is older than the margin.
        if self.polls.is_empty() && self.recent.len() + ROWS_PER_WATCH >= self.recent.capacity() {
            let mut recent = std::mem::take(&mut self.recent);
            recent.retain(|(mount, _), time| *time >= self.earliest_unseen(mount));
            self.recent = recent;
        }
        entries
    }
}
