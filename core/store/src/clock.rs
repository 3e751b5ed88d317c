//! Time that goes on while the machine is suspended, as a lease needs.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Data is trusted for this long after a poll that confirmed it began.
pub const LEASE: Duration = Duration::from_millis(100);
/// How long a request may wait for a store. It leaves room to answer within five seconds.
pub const DEADLINE: Duration = Duration::from_secs(4);

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// A moment, in nanoseconds since boot. The default is long ago.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub u64);

impl Tick {
    pub fn now() -> Self {
        let now = clock_gettime(CLOCK);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    /// How long after `earlier` this is; zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Seconds since 1970, for ages that must survive a reboot.
pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
