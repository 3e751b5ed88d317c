//! The work on a mount that no caller asks for: keeping its indexes complete, and pruning its history
//! and its expired records.
//!
//! A server has a thread for it. A command that has written does it once, before it ends.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pollster::block_on;
use rosterd_history::{Id, row};
use rosterd_plugin::{Key, Result, backend::Edits};

use crate::{
    actor::Actor,
    clock::DEADLINE,
    connection::Connection,
    declared::Declared,
    draft::{Overwrite, Records},
    expiry,
    follower::Follower,
    index::keeper::{Build, Keeper},
    record::PAGE,
    reserved,
    writer::{Work, Writer},
};

const INTERVAL: Duration = Duration::from_millis(200);
/// How long a server waits after a failure, which is mostly an outage that the follower reports.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const LONGEST_PRUNE_INTERVAL: Duration = Duration::from_secs(600);
/// The rows of history that one commit removes.
const ROWS_PER_PRUNE: usize = 256;
/// A server looks for expired records this often, and then reads this many pages of each kind.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);
const PAGES_PER_EXPIRY: usize = 8;

pub struct Upkeep {
    pub connection: Arc<Connection>,
    pub follower: Arc<Follower>,
    pub writer: Arc<Writer>,
    pub declared: Arc<Declared>,
    pub keeper: Mutex<Keeper>,
    /// How long history is kept.
    pub history: Duration,
    /// For each collection of expiring records, the name after which the next pruning goes on.
    pub pruned_up_to: Mutex<BTreeMap<String, String>>,
}

impl Upkeep {
    /// Starts a server's thread, which ends when the follower is stopped.
    pub fn start_thread(self: &Arc<Self>) -> std::io::Result<()> {
        let upkeep = Arc::clone(self);
        std::thread::Builder::new().name("upkeep".into()).spawn(move || upkeep.run()).map(drop)
    }

    fn run(&self) {
        let mut next_prune = Instant::now();
        let mut next_expiry = Instant::now() + EXPIRY_INTERVAL;
        let mut wait = INTERVAL;
        while self.follower.sleep_unless_stopped(wait) {
            wait = INTERVAL;
            if let Err(error) = self.run_once(&mut next_prune) {
                log::debug!("the upkeep of the indexes and the history waits: {error}");
                wait = AFTER_FAILURE;
            }
            if Instant::now() >= next_expiry {
                if let Err(error) = self.prune_expired(PAGES_PER_EXPIRY) {
                    log::debug!("the expired records stay for now: {error}");
                }
                next_expiry = Instant::now() + EXPIRY_INTERVAL;
            }
        }
    }

    fn run_once(&self, next_prune: &mut Instant) -> Result<()> {
        let Some(now) = self.follower.latest_cursor() else { return Ok(()) };
        // An `add` is checked against the declarations that were read last.
        drop(self.declared.refresh());
        if self.connection.rewrites_store() {
            return Ok(());
        }
        let mut keeper = self.keeper.lock();
        if !keeper.has_seen(now) {
            keeper.catch_up(Build::Always)?;
        }
        drop(keeper);
        if Instant::now() >= *next_prune {
            self.prune_history()?;
            *next_prune = Instant::now() + LONGEST_PRUNE_INTERVAL.min(self.history / 10);
        }
        Ok(())
    }

    /// Removes the expired records among the next `pages` of each kind. Blocks.
    pub fn prune_expired(&self, pages: usize) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        let collections =
            self.connection.call(deadline, |backend| backend.collections(deadline))?;
        let mut pruned_up_to = self.pruned_up_to.lock();
        for collection in collections.into_iter().filter(|name| reserved::is_expiring(name)) {
            let after = pruned_up_to.entry(collection.clone()).or_default();
            for _ in 0..pages {
                let deadline = Instant::now() + DEADLINE;
                let page = self
                    .connection
                    .call(deadline, |backend| backend.scan(&collection, after, PAGE, deadline))?;
                let Some(last) = page.last().map(|record| record.key.name().to_owned()) else {
                    after.clear();
                    break;
                };
                let expired =
                    page.into_iter().filter(|record| expiry::json_has_expired(&record.json));
                self.delete_if_expired(expired.map(|record| record.key).collect())?;
                *after = last;
            }
        }
        Ok(())
    }

    /// Each record is looked at again in the commit, since another server may have renewed it.
    fn delete_if_expired(&self, keys: Vec<Key>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let candidates = keys.clone();
        let edit = Box::new(move |records: &mut Records| {
            for key in &candidates {
                if records.get(key)?.is_some_and(expiry::has_expired) {
                    records.delete(key);
                }
            }
            Ok(())
        });
        block_on(self.writer.queue(Work::Rewrite { keys, edit, actor: Actor::NOBODY })).map(drop)
    }

    /// Removes the history that is older than the mount keeps. Blocks.
    pub fn prune_history(&self) -> Result<()> {
        let Ok(oldest_kept) = jiff::Timestamp::now().checked_sub(self.history) else {
            return Ok(());
        };
        let start = row::start_of(Id::first_at(oldest_kept));
        loop {
            let deadline = Instant::now() + DEADLINE;
            let expired = self.connection.call(deadline, |backend| {
                backend.scan(reserved::HISTORY, &start, ROWS_PER_PRUNE, deadline)
            })?;
            if expired.is_empty() {
                return Ok(());
            }
            let deletes = expired.into_iter().map(|row| row.key).collect();
            let edits = Edits { deletes, puts: Vec::new() };
            drop(block_on(self.writer.queue(Work::Records(
                edits,
                Overwrite::Exactly,
                Actor::NOBODY,
            )))?);
        }
    }
}
