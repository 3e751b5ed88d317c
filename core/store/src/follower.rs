//! The thread that polls a mount for changes, and the lease that each poll renews.
//!
//! # The lease
//!
//! Servers do not talk to each other, and yet a revoked login must fail everywhere once the revoking
//! write has returned. Two rules give that:
//!
//! 1. A server trusts its cache for a login, or to say "absent", only if a poll that *began* at most
//!    [`LEASE`] before the request has succeeded, and has removed what it found changed.
//! 2. A write that revokes a login is answered [`LEASE`] after its commit.
//!
//! For example, server A commits a new password at 0 ms, and answers at 100 ms. Server B last polled
//! at -10 ms, so it may accept the old password until 90 ms. Its poll at 40 ms finds the change and
//! removes the record. If B is paused instead, or cut off from the store, its lease runs out at
//! 90 ms, and a login at 101 ms waits for a new poll or is unavailable. If A crashes at 50 ms, the
//! write has not returned and nothing was promised; B finds the change all the same. A caller who
//! repeats the write waits the 100 ms again, although it changes nothing.

use std::{
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures_timer::Delay;
use futures_util::future::{Either, select};
use parking_lot::{Condvar, Mutex};
use rosterd_plugin::{
    Error, Result,
    backend::{Changes, Cursor},
};
use tokio::sync::watch;

use crate::{
    cache::Cache,
    clock::{DEADLINE, LEASE, Timestamp},
    connection::Connection,
    counters::Counters,
    mirror::Followed,
    outage::Outage,
};

const INTERVAL: Duration = Duration::from_millis(50);
/// In an outage the interval doubles up to this, unless a request is waiting.
const MAX_INTERVAL: Duration = Duration::from_secs(1);
/// However many requests are waiting, a store that is away is not asked more often than this.
const MIN_RETRY: Duration = Duration::from_millis(10);
/// A store whose poll takes less than this is on this machine, or next to it.
const NEAR: Duration = Duration::from_millis(2);

/// What the follower's thread sleeps on between polls.
#[derive(Default)]
pub struct Wakeup {
    requests: Mutex<Requests>,
    requested: Condvar,
    /// Others than the follower's thread wait on this, for the stop alone.
    stopped: Condvar,
}

#[derive(Default)]
struct Requests {
    poll: bool,
    stop: bool,
}

impl Wakeup {
    pub fn request_poll(&self) {
        self.requests.lock().poll = true;
        self.requested.notify_one();
    }

    fn request_stop(&self) {
        self.requests.lock().stop = true;
        self.requested.notify_one();
        self.stopped.notify_all();
    }

    fn is_stopped(&self) -> bool {
        self.requests.lock().stop
    }

    fn sleep_until(&self, next_poll: Instant) {
        let mut requests = self.requests.lock();
        let nothing_requested = |requests: &mut Requests| !requests.poll && !requests.stop;
        self.requested.wait_while_until(&mut requests, nothing_requested, next_poll);
        requests.poll = false;
    }
}

#[derive(Default)]
struct LastPoll {
    began: Timestamp,
    error: Option<Error>,
}

#[derive(Default)]
struct Cursors {
    /// The state of the store that the last poll found.
    polled: Cursor,
    /// This instance's latest commit, if no poll has passed it yet.
    own_commit: Option<Cursor>,
}

pub struct Follower {
    connection: Arc<Connection>,
    cache: Arc<Cache>,
    counters: Option<Arc<Counters>>,
    wakeup: Arc<Wakeup>,
    /// Tells the watches what a poll found.
    publish: Box<dyn Fn(Changes) + Send + Sync>,
    /// The copies of collections that each poll brings up to date.
    mirrors: Mutex<Vec<Weak<dyn Followed>>>,
    running: AtomicBool,
    /// Whether the next poll counts as a resync, whatever it finds.
    must_resync: AtomicBool,
    /// When the last poll that succeeded began; 0 if there was none.
    confirmed_at: AtomicU64,
    /// When the poll under way began; 0 between polls.
    polling_since: AtomicU64,
    is_near: AtomicBool,
    last_poll: watch::Sender<LastPoll>,
    cursors: Mutex<Cursors>,
    outage: Outage,
}

impl Follower {
    pub fn new(
        connection: Arc<Connection>,
        cache: Arc<Cache>,
        counters: Option<Arc<Counters>>,
        wakeup: Arc<Wakeup>,
        publish: impl Fn(Changes) + Send + Sync + 'static,
    ) -> Self {
        Self {
            connection,
            cache,
            counters,
            wakeup,
            publish: Box::new(publish),
            mirrors: Mutex::default(),
            running: AtomicBool::new(false),
            must_resync: AtomicBool::new(false),
            confirmed_at: AtomicU64::new(0),
            polling_since: AtomicU64::new(0),
            is_near: AtomicBool::new(false),
            last_poll: watch::Sender::default(),
            cursors: Mutex::default(),
            outage: Outage::new("store"),
        }
    }

    /// Starts the thread, unless it runs. The thread calls `after_poll` after each poll that succeeds.
    pub fn start(self: &Arc<Self>, after_poll: impl Fn() + Send + 'static) -> Result<()> {
        if self.running.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let follower = Arc::clone(self);
        let thread = std::thread::Builder::new().name("follower".into());
        if let Err(error) = thread.spawn(move || follower.run(after_poll)) {
            self.running.store(false, Ordering::Relaxed);
            return Err(error.into());
        }
        Ok(())
    }

    /// From the next poll on, keeps a copy up to date for as long as it is in use.
    pub fn keep_up_to_date(&self, mirror: Weak<dyn Followed>) {
        let mut mirrors = self.mirrors.lock();
        mirrors.retain(|mirror| mirror.strong_count() > 0);
        mirrors.push(mirror);
    }

    pub fn stop(&self) {
        self.wakeup.request_stop();
    }

    pub fn request_poll(&self) {
        self.wakeup.request_poll();
    }

    /// For whoever else has asked the backend for its changes and got a resync. A backend may report
    /// a restore only once, and that may have been the report.
    pub fn request_resync(&self) {
        self.cache.clear();
        self.must_resync.store(true, Ordering::Relaxed);
        self.request_poll();
    }

    /// Sleeps for `time`, or until the follower is stopped. Says whether it is still running.
    pub fn sleep_unless_stopped(&self, time: Duration) -> bool {
        let mut requests = self.wakeup.requests.lock();
        self.wakeup.stopped.wait_while_for(&mut requests, |requests| !requests.stop, time);
        !requests.stop
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Ordering::Relaxed)
    }

    /// Whether the last poll failed.
    pub fn is_failing(&self) -> bool {
        self.outage.is_on()
    }

    /// Whether the last poll that succeeded was so quick that round trips hardly count.
    pub fn store_is_near(&self) -> bool {
        self.is_near.load(Ordering::Relaxed)
    }

    /// Whether any poll has succeeded.
    pub fn has_polled(&self) -> bool {
        self.confirmed_at.load(Ordering::Acquire) != 0
    }

    /// How long before `now` the cache was last confirmed.
    pub fn lag(&self, now: Timestamp) -> Duration {
        now.since(Timestamp(self.confirmed_at.load(Ordering::Acquire)))
    }

    /// Whether the cache is confirmed for a request that began at `now`.
    pub fn has_lease(&self, now: Timestamp) -> bool {
        self.lag(now) <= LEASE
    }

    /// Whether the store is keeping the follower waiting. If it is not, and yet the lease has run
    /// out, this process was paused and a poll is about to end.
    pub fn is_delayed(&self, now: Timestamp) -> bool {
        let polling_since = self.polling_since.load(Ordering::Relaxed);
        let poll_is_slow = polling_since != 0 && now.since(Timestamp(polling_since)) >= INTERVAL;
        poll_is_slow || self.is_failing()
    }

    /// Waits until the cache is confirmed for a request that began at `now`.
    pub async fn wait_for_lease(&self, now: Timestamp) -> Result<()> {
        self.wait_for_poll(now, || self.has_lease(now)).await
    }

    /// Waits until the changes that were committed before `now` are applied.
    pub async fn catch_up(&self, now: Timestamp) -> Result<()> {
        self.wait_for_poll(now, || self.lag(now).is_zero()).await
    }

    /// Waits until `is_done`, or else until a poll that began after `now` has failed.
    async fn wait_for_poll(&self, now: Timestamp, is_done: impl Fn() -> bool) -> Result<()> {
        let mut polls = self.last_poll.subscribe();
        self.request_poll();
        let poll_ended = pin!(polls.wait_for(|poll| is_done() || poll.began >= now));
        let error = match select(poll_ended, Delay::new(DEADLINE)).await {
            Either::Left((Ok(poll), _)) => poll.error.clone(),
            _ => Some(Error::unavailable("the store did not answer in time")),
        };
        match error {
            Some(error) if !is_done() => Err(error),
            _ => Ok(()),
        }
    }

    /// This instance has committed, and is about to cache what it wrote.
    pub fn note_commit(&self, cursor: Cursor) {
        self.cursors.lock().own_commit = Some(cursor);
    }

    /// The latest state of the store that this instance knows of; none while polls do not succeed.
    pub fn latest_cursor(&self) -> Option<Cursor> {
        if !self.has_polled() || self.is_failing() {
            return None;
        }
        let cursors = self.cursors.lock();
        Some(cursors.own_commit.unwrap_or(cursors.polled))
    }

    fn run(&self, after_poll: impl Fn()) {
        let mut interval = INTERVAL;
        while !self.wakeup.is_stopped() {
            let began = Instant::now();
            if self.poll().is_ok() {
                interval = INTERVAL;
                after_poll();
            } else {
                interval = MAX_INTERVAL.min(interval * 2);
                std::thread::sleep(MIN_RETRY);
            }
            self.wakeup.sleep_until(began + interval);
        }
    }

    fn poll(&self) -> Result<()> {
        let began = Timestamp::now();
        self.polling_since.store(began.0, Ordering::Relaxed);
        let result = self.fetch_and_apply();
        match &result {
            Ok(()) => {
                // The lease is renewed only now that the cache has forgotten what changed.
                self.is_near.store(Timestamp::now().since(began) < NEAR, Ordering::Relaxed);
                self.confirmed_at.store(began.0, Ordering::Release);
                self.outage.note_success(self.connection.name());
            }
            Err(_) if self.wakeup.is_stopped() => {}
            Err(error) => self.outage.note_failure(error),
        }
        self.polling_since.store(0, Ordering::Relaxed);
        self.last_poll.send_replace(LastPoll { began, error: result.clone().err() });
        result
    }

    fn fetch_and_apply(&self) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        let own_commit = self.cursors.lock().own_commit;
        // Opening recovers the counters, which can decide where the first poll starts.
        self.connection.open(deadline)?;
        let since = self.start_of_next_poll();
        let mut polled = self.connection.call(deadline, |store| store.changes(since, deadline))?;

        let now = polled.cursor;
        if own_commit.is_some_and(|own| own.revision >= now.revision && own != now) {
            // The store went back to a state after `since`, but before a write that is cached.
            polled.changes = None;
        }
        if self.must_resync.swap(false, Ordering::Relaxed) {
            polled.changes = None;
        }
        let mut cursors = self.cursors.lock();
        cursors.polled = now;
        if cursors.own_commit == own_commit {
            cursors.own_commit = None;
        }
        drop(cursors);

        let is_resync = polled.changes.is_none();
        if is_resync && self.has_polled() {
            let store = self.connection.name();
            log::info!("{store}: its changes cannot be listed, so the cache starts anew");
        }
        let mirrors = Vec::from_iter(self.mirrors.lock().iter().filter_map(Weak::upgrade));
        if is_resync || now != since {
            for mirror in &mirrors {
                mirror.note_changes(polled.changes.as_deref());
            }
            self.cache.apply_changes(&polled);
            if let Some(counters) = &self.counters {
                counters.apply_changes(&polled);
            }
            (self.publish)(polled);
        }
        mirrors.iter().try_for_each(|mirror| mirror.read_changed(&self.connection))
    }

    /// The first poll starts where the recovered adds need it to, so that it misses no deletion.
    fn start_of_next_poll(&self) -> Cursor {
        match &self.counters {
            Some(counters) if !self.has_polled() => counters.caught_up(),
            _ => self.cursors.lock().polled,
        }
    }
}
