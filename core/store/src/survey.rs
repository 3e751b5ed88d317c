//! Reading a whole collection in the background, once enough lookups have missed for that to pay.
//!
//! Lookups of names that do not exist bring a census; lookups of records that do warm the cache.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use rosterd_plugin::{Key, Name, Result, backend::Record};

use crate::{
    clock::{DEADLINE, Tick},
    mount::Mount,
    query::PAGE,
};

/// A survey begins after this many misses, plus one for every [`RECORDS_PER_MISS`] records that the
/// last one read: reading that many in a scan costs about what a miss does.
const MISSES: usize = 500;
const RECORDS_PER_MISS: usize = 20;
const MAX_SURVEYS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Census,
    Warming,
}

#[derive(Default)]
struct Tally {
    misses: usize,
    size: usize,
    running: bool,
    /// When the last survey began, if what it found still holds.
    began: Option<Tick>,
}

#[derive(Default)]
pub(crate) struct Surveys(Mutex<HashMap<(Purpose, Name), Tally>>);

impl Surveys {
    /// Counts a miss, and says whether a survey should begin now.
    fn miss(&self, survey: &(Purpose, Name), is_current: impl Fn(Tick) -> bool) -> bool {
        let mut tallies = self.0.lock();
        if tallies.len() >= MAX_SURVEYS && !tallies.contains_key(survey) {
            return false;
        }
        let tally = tallies.entry(survey.clone()).or_default();
        if tally.running || tally.began.is_some_and(is_current) {
            return false;
        }
        tally.misses += 1;
        tally.running = tally.misses > MISSES + tally.size / RECORDS_PER_MISS;
        if tally.running {
            (tally.misses, tally.began) = (0, Some(Tick::now()));
        }
        tally.running
    }

    fn finish(&self, survey: &(Purpose, Name), size: Option<usize>) {
        if let Some(tally) = self.0.lock().get_mut(survey) {
            (tally.running, tally.size) = (false, size.unwrap_or(tally.size));
            tally.began.take_if(|_| size.is_none());
        }
    }

    /// What they found is lost, as it is at a resync.
    pub fn forget(&self) {
        self.0.lock().values_mut().for_each(|tally| tally.began = None);
    }
}

impl Mount {
    /// A lookup had to read the store, and found a record there or none.
    pub(crate) fn note_miss(&self, key: &Key, found: bool, now: Tick) {
        if !self.follower.leases(now) || found && !self.cache.has_room() {
            return;
        }
        let survey =
            (if found { Purpose::Warming } else { Purpose::Census }, key.collection().into());
        if self.surveys.miss(&survey, |began| now.since(began) <= self.cache_ttl)
            && self.this.upgrade().is_none_or(|mount| mount.begin_survey(survey.clone()).is_err())
        {
            self.surveys.finish(&survey, None);
        }
    }

    fn begin_survey(self: Arc<Self>, survey: (Purpose, Name)) -> std::io::Result<()> {
        let run = move || {
            let size = match &survey {
                (Purpose::Census, collection) => self.take_census(collection),
                (Purpose::Warming, collection) => self.warm(collection),
            };
            self.surveys.finish(&survey, size.ok());
        };
        std::thread::Builder::new().name("survey".into()).spawn(run).map(drop)
    }

    /// Visits the records of a collection for as long as `visit` says so, and gives their number.
    pub(crate) fn each_page(
        &self,
        collection: &str,
        mut visit: impl FnMut(Vec<Record>) -> Result<bool>,
    ) -> Result<usize> {
        let (mut after, mut size) = (String::new(), 0);
        loop {
            // This is background work: it waits while lookups do.
            while self.reads.load().delay_seconds > 0.02 {
                std::thread::sleep(Duration::from_millis(100));
            }
            let deadline = Instant::now() + DEADLINE;
            let page =
                self.call(deadline, |backend| backend.scan(collection, &after, PAGE, deadline))?;
            let Some(last) = page.last() else { return Ok(size) };
            last.key.name().clone_into(&mut after);
            size += page.len();
            if !visit(page)? {
                return Ok(size);
            }
        }
    }
}
