//! The thread that polls a mount for changes, and the lease that each poll renews.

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
use rosterd_plugin::{Error, Result, backend::Cursor};
use tokio::sync::watch;

use crate::{
    clock::{DEADLINE, LEASE, Tick},
    link::Outage,
    mount::Mount,
};

const INTERVAL: Duration = Duration::from_millis(50);
/// In an outage the interval doubles up to this, unless a request is waiting.
const MAX_INTERVAL: Duration = Duration::from_secs(1);
/// However many requests are waiting, a store that is away is not asked more often than this.
const MIN_RETRY: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Orders {
    wake: bool,
    stop: bool,
}

/// When the last poll began, and why it failed if it did.
type LastPoll = (Tick, Option<Error>);

pub(crate) struct Follower {
    running: AtomicBool,
    /// When the last poll that succeeded began.
    confirmed: AtomicU64,
    /// When the poll under way began; 0 between polls.
    polling: AtomicU64,
    last_poll: watch::Sender<LastPoll>,
    /// This instance's latest commit that no poll has passed yet.
    own_commit: Mutex<Option<Cursor>>,
    pub outage: Outage,
    orders: Mutex<Orders>,
    ordered: Condvar,
}

impl Default for Follower {
    fn default() -> Self {
        Self {
            running: AtomicBool::new(false),
            confirmed: AtomicU64::new(0),
            polling: AtomicU64::new(0),
            last_poll: watch::Sender::default(),
            own_commit: Mutex::default(),
            outage: Outage::new("store"),
            orders: Mutex::default(),
            ordered: Condvar::new(),
        }
    }
}

impl Follower {
    pub fn is_running(&self) -> bool {
        self.running.load(Ordering::Relaxed)
    }

    /// How long before `now` the cache was last confirmed.
    pub fn lag(&self, now: Tick) -> Duration {
        now.since(Tick(self.confirmed.load(Ordering::Acquire)))
    }

    /// Whether the cache is confirmed for a request that began at `now`.
    pub fn leases(&self, now: Tick) -> bool {
        self.lag(now) <= LEASE
    }

    /// Whether the store is keeping the follower waiting. If it is not, and yet the lease has run
    /// out, this process was paused and a poll is about to end.
    pub fn is_held_up(&self, now: Tick) -> bool {
        let polling = self.polling.load(Ordering::Relaxed);
        self.outage.is_on() || (polling != 0 && now.since(Tick(polling)) >= INTERVAL)
    }

    /// Waits until the cache is confirmed for a request that began at `now`.
    pub async fn renewed(&self, now: Tick) -> Result<()> {
        self.polled(now, || self.leases(now)).await
    }

    /// Waits until the changes that were committed before `now` are applied.
    pub async fn caught_up(&self, now: Tick) -> Result<()> {
        self.polled(now, || self.lag(now).is_zero()).await
    }

    async fn polled(&self, now: Tick, done: impl Fn() -> bool) -> Result<()> {
        let mut polls = self.last_poll.subscribe();
        self.wake();
        let ended = pin!(polls.wait_for(|(began, _)| done() || *began >= now));
        match select(ended, Delay::new(DEADLINE)).await {
            _ if done() => Ok(()),
            Either::Left((Ok(poll), _)) => poll.1.clone().map_or(Ok(()), Err),
            _ => Err(Error::unavailable("the store did not answer in time")),
        }
    }

    pub fn note_commit(&self, cursor: Cursor) {
        *self.own_commit.lock() = Some(cursor);
    }

    /// Asks for a poll now.
    pub fn wake(&self) {
        self.orders.lock().wake = true;
        self.ordered.notify_one();
    }

    pub fn stop(&self) {
        self.orders.lock().stop = true;
        self.ordered.notify_one();
    }

    fn run(&self, mount: &Weak<Mount>) {
        let (mut cursor, mut interval) = (Cursor::default(), INTERVAL);
        while let Some(mount) = mount.upgrade() {
            let began = Instant::now();
            let polled = self.poll(&mount, &mut cursor);
            if self.orders.lock().stop {
                return;
            }
            self.outage.note(mount.link.name(), polled.as_ref().err());
            if polled.is_ok() {
                interval = INTERVAL;
                mount.tend_counters();
            } else {
                interval = MAX_INTERVAL.min(interval * 2);
                std::thread::sleep(MIN_RETRY);
            }
            drop(mount);
            let mut orders = self.orders.lock();
            self.ordered.wait_while_until(&mut orders, |o| !o.wake && !o.stop, began + interval);
            if std::mem::take(&mut *orders).stop {
                return;
            }
        }
    }

    fn poll(&self, mount: &Mount, cursor: &mut Cursor) -> Result<()> {
        let (began, deadline) = (Tick::now(), Instant::now() + DEADLINE);
        self.polling.store(began.0, Ordering::Relaxed);
        let own_commit = *self.own_commit.lock();
        let polled = mount.call(deadline, |backend| backend.changes(*cursor, deadline));
        let polled = polled.map(|mut polled| {
            let now = polled.cursor;
            if own_commit.is_some_and(|own| own.revision >= now.revision && own != now) {
                // The store went back to a state after the cursor but before a cached write.
                polled.changes = None;
            }
            self.own_commit.lock().take_if(|own| Some(*own) == own_commit);
            if polled.changes.is_none() && *cursor != Cursor::default() {
                log::info!(
                    "{}: its changes cannot be listed, so the cache starts anew",
                    mount.link.name()
                );
                mount.surveys.forget();
            }
            let moved = now != *cursor;
            *cursor = now;
            if moved || polled.changes.is_none() {
                mount.census.follow(&polled);
                mount.cache.follow(&polled);
                mount.counters.iter().for_each(|counters| counters.follow(&polled));
                mount.publish(polled);
            }
            self.confirmed.store(began.0, Ordering::Release);
        });
        self.polling.store(0, Ordering::Relaxed);
        self.last_poll.send_replace((began, polled.clone().err()));
        polled
    }
}

impl Mount {
    /// Starts the follower, unless it runs.
    pub fn follow(self: &Arc<Self>) -> Result<()> {
        if !self.follower.running.swap(true, Ordering::Relaxed) {
            let (follower, mount) = (Arc::clone(&self.follower), Arc::downgrade(self));
            std::thread::Builder::new()
                .name("follower".into())
                .spawn(move || follower.run(&mount))?;
        }
        Ok(())
    }
}
