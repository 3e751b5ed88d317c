//! Tells the operator how logins end: in the log, and as counts for `status`.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rosterd_plugin::{Error, Login};

use crate::rules::Refusal;

/// In an outage every login is deferred, so only one is logged in this time.
const DEFERRAL_LOG_INTERVAL: Duration = Duration::from_secs(1);
/// The most lines in a second for refusals that cost no hash, which no throttle limits.
const CHEAP_REFUSALS_LOGGED: u32 = 50;
/// How many bytes of a client's own text go into the log.
const LOGGED_BYTES: usize = 128;

#[derive(Default)]
pub struct LoginReport {
    remembered: AtomicU64,
    accepted: AtomicU64,
    refused: AtomicU64,
    deferred: AtomicU64,
    last_deferral_logged: Mutex<Option<Instant>>,
    /// When the current second began, and how many cheap refusals it has had.
    cheap_refusals: Mutex<Option<(Instant, u32)>>,
}

impl LoginReport {
    pub fn accepted(&self, was_remembered: bool) {
        let count = if was_remembered { &self.remembered } else { &self.accepted };
        count.fetch_add(1, Ordering::Relaxed);
    }

    pub fn refused(&self, login: &Login, refusal: &Refusal) {
        let is_cheap =
            matches!(refusal, Refusal::Banned(_) | Refusal::Repeated(_) | Refusal::UnknownToken);
        if !is_cheap || self.count_cheap_refusal() <= CHEAP_REFUSALS_LOGGED {
            log::warn!("login failed: {}: {refusal}", describe(login));
        }
        self.refused.fetch_add(1, Ordering::Relaxed);
    }

    /// Gives how many there have been in this second.
    fn count_cheap_refusal(&self) -> u32 {
        let mut current = self.cheap_refusals.lock();
        current.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(1));
        let (_, count) = current.get_or_insert_with(|| (Instant::now(), 0));
        *count += 1;
        *count
    }

    /// Notes a login that was told to try later.
    pub fn deferred(&self, login: &Login, error: &Error) {
        let mut last_logged = self.last_deferral_logged.lock();
        if last_logged.is_none_or(|at| at.elapsed() > DEFERRAL_LOG_INTERVAL) {
            *last_logged = Some(Instant::now());
            drop(last_logged);
            log::warn!("login deferred: {}: {error}", describe(login));
        }
        self.deferred.fetch_add(1, Ordering::Relaxed);
    }

    /// How many logins have had each outcome.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("remembered", self.remembered.load(Ordering::Relaxed)),
            ("accepted", self.accepted.load(Ordering::Relaxed)),
            ("refused", self.refused.load(Ordering::Relaxed)),
            ("deferred", self.deferred.load(Ordering::Relaxed)),
        ]
    }
}

/// Describes a login for the log. The address comes first and the client's own text is quoted, so
/// that fail2ban can trust the line.
fn describe(login: &Login) -> String {
    let remote = match login.remote {
        Some(remote) => remote.to_string(),
        None => "-".into(),
    };
    let service = shortened(login.service.as_bytes());
    let user = shortened(login.user);
    format!("remote={remote} service={service:?} user={user:?}")
}

pub fn shortened(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(LOGGED_BYTES)]).into_owned()
}
