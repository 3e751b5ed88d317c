//! What is remembered about logins: successes, so that a repeat needs no hashing, and failures, so
//! that guessing can be throttled.
//!
//! The throttle comes first. Otherwise the remembered successes would be a cheap way to guess.
//!
//! A failure is counted for its user, and for its address. A proxy's address stands for many people, so
//! it has two buckets. One takes each user's first failure, which is mostly a typo, and the other takes
//! those that follow. For example, 60 people who each mistype once fill neither. Someone who keeps
//! guessing at a few users fills the second, which holds back no user without a failure. Together the
//! two drain as fast as the one bucket of any other address.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use ipnet::IpNet;
use parking_lot::Mutex;
use rosterd_plugin::{Error, Result};
use subtle::ConstantTimeEq;

use crate::{
    failures::{FailureCounts, Limit},
    fingerprint::Fingerprint,
    proxies::Proxies,
    recent_map::RecentMap,
};

const USER_LIMIT: Limit = Limit { burst: 10, interval: Duration::from_secs(30) };
/// A code has only six digits, and three are right at any time.
const CODE_LIMIT: Limit = Limit { burst: 10, interval: Duration::from_secs(15 * 60) };
const ADDRESS_LIMIT: Limit = Limit { burst: 50, interval: Duration::from_secs(2) };
const PROXY_FIRST_LIMIT: Limit = Limit { burst: 100, interval: Duration::from_secs(4) };
const PROXY_FURTHER_LIMIT: Limit = Limit { burst: 50, interval: Duration::from_secs(4) };

/// The bits that turn the MAC of a proxy's address into the names of its two buckets. A MAC with a bit
/// flipped is as unlike all others as the MAC itself.
const FIRST_FAILURES: u128 = 1;
const FURTHER_FAILURES: u128 = 2;

/// How many wrong passwords are remembered at the least.
const WRONG_PASSWORDS: usize = 110_000;
/// How many successes are remembered at the least.
const SUCCESSES: usize = 220_000;

pub struct LoginMemory(Mutex<State>);

struct State {
    /// For each account, the MAC of the password that last succeeded.
    successes: RecentMap<u128>,
    /// For the MAC of a password that succeeded among several candidates, which of them it matched.
    positions: RecentMap<usize>,
    /// The pairs of user and address that have logged in.
    familiar_addresses: RecentMap<()>,
    /// The MACs of the passwords that have been found wrong.
    wrong_passwords: RecentMap<()>,
    failures: FailureCounts,
    proxies: Proxies,
}

/// The buckets in which a login's failure is counted.
#[derive(Clone, Copy)]
struct Buckets {
    user: u128,
    address: Option<(u128, Limit)>,
}

/// A failure that is counted before the password has been checked, so that guesses which are made
/// at the same time cannot all pass the throttle.
#[derive(Clone, Copy)]
pub struct ProvisionalFailure {
    buckets: Buckets,
}

/// How the check of a password ended.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckResult {
    /// It matches the candidate at this position.
    Right(usize),
    Wrong,
    /// The hash queue was full, or the hash could not be computed.
    NotChecked,
}

/// What a login is told while guessing is held back.
pub fn throttled() -> Error {
    Error::unavailable("too many failed logins: try later")
}

impl LoginMemory {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            successes: RecentMap::new(SUCCESSES),
            positions: RecentMap::new(SUCCESSES),
            familiar_addresses: RecentMap::new(SUCCESSES),
            wrong_passwords: RecentMap::new(WRONG_PASSWORDS),
            failures: FailureCounts::new(),
            proxies: Proxies::default(),
        }))
    }

    pub fn set_proxies(&self, networks: &[IpNet]) {
        self.0.lock().proxies.set_named(networks.to_vec());
    }

    pub fn vouch_for_proxy(&self, address: IpAddr, now: Instant) {
        self.0.lock().proxies.vouch_for(address, now);
    }

    pub fn is_proxy(&self, address: IpAddr, now: Instant) -> bool {
        self.0.lock().proxies.contains(address, now)
    }

    /// Whether this server knows that a user has logged in from an address. `pair` is their MAC.
    pub fn is_familiar(&self, pair: u128) -> bool {
        self.0.lock().familiar_addresses.get(pair).is_some()
    }

    pub fn make_familiar(&self, pair: u128) {
        self.0.lock().familiar_addresses.insert(pair, ());
    }

    /// Whether a login comes from an address that is not known to be familiar, and shares a bucket with
    /// earlier failures. Only then does it matter whether the address is familiar after all.
    pub fn meets_failures(&self, login: &Fingerprint, now: Instant) -> bool {
        let mut state = self.0.lock();
        let Buckets { user, address: Some((address, _)) } = state.buckets(login, now) else {
            return false;
        };
        !state.failures.is_empty(user, now) || !state.failures.is_empty(address, now)
    }

    /// Whether this password has been found wrong for this account. To send it again is no new guess.
    pub fn is_known_wrong(&self, login: &Fingerprint) -> bool {
        self.0.lock().wrong_passwords.get(login.password).is_some()
    }

    /// Whether the login's address is no proxy, and has used up its allowance.
    pub fn is_address_exhausted(&self, login: &Fingerprint, now: Instant) -> bool {
        let Some(address) = login.address else { return false };
        let mut state = self.0.lock();
        !state.proxies.contains(address.remote, now)
            && state.failures.is_full(address.alone, ADDRESS_LIMIT, now)
    }

    /// Gives the login's address its whole allowance again.
    pub fn forget_failures_of_address(&self, login: &Fingerprint) {
        if let Some(address) = login.address {
            self.0.lock().failures.clear(address.alone);
        }
    }

    /// The position of the candidate that this password has matched before, if it has. The address then
    /// becomes familiar.
    ///
    /// While guessing is throttled this is an error even for the right password, since the answer
    /// would otherwise tell a guesser which password is right.
    pub fn recognize(&self, login: &Fingerprint, now: Instant) -> Result<Option<usize>> {
        let mut state = self.0.lock();
        state.check_throttle(login, now)?;
        let position = if login.has_several_candidates {
            state.positions.get(login.password)
        } else {
            let last = state.successes.get(login.account);
            let is_same = last.is_some_and(|last| last.ct_eq(&login.password).into());
            is_same.then_some(0)
        };
        if position.is_some() {
            state.make_address_familiar(login);
        }
        Ok(position)
    }

    /// Runs `check` on a second factor's code unless guessing is throttled, and counts a failure if that
    /// finds nothing.
    pub fn try_code<T>(
        &self,
        bucket: u128,
        now: Instant,
        check: impl FnOnce() -> Option<T>,
    ) -> Result<Option<T>> {
        let failures = &mut self.0.lock().failures;
        if failures.is_full(bucket, CODE_LIMIT, now) {
            return Err(throttled());
        }
        let found = check();
        if found.is_none() {
            failures.add_failure(bucket, CODE_LIMIT, now);
        }
        Ok(found)
    }

    /// Counts a failure for a password that is about to be checked, unless guessing is throttled.
    /// [`Self::finish_check`] must follow.
    pub fn begin_check(&self, login: &Fingerprint, now: Instant) -> Result<ProvisionalFailure> {
        let mut state = self.0.lock();
        let buckets = state.check_throttle(login, now)?;
        state.failures.add_failure(buckets.user, USER_LIMIT, now);
        Ok(ProvisionalFailure { buckets })
    }

    /// Confirms or removes the provisional failure, and remembers the result.
    pub fn finish_check(
        &self,
        login: &Fingerprint,
        provisional: ProvisionalFailure,
        result: CheckResult,
        now: Instant,
    ) {
        let mut state = self.0.lock();
        let is_failure = match result {
            CheckResult::Right(_) => false,
            CheckResult::Wrong => true,
            // A remembered password needs no check. So if there is one, "try later" has told the
            // client that its own password is another, and that counts as a guess.
            CheckResult::NotChecked => state.successes.get(login.account).is_some(),
        };
        if !is_failure {
            state.failures.remove_failure(provisional.buckets.user, USER_LIMIT, now);
        } else if let Some((address_bucket, limit)) = provisional.buckets.address {
            state.failures.add_failure(address_bucket, limit, now);
        }
        match result {
            CheckResult::Right(position) => {
                if login.has_several_candidates {
                    state.positions.insert(login.password, position);
                }
                state.successes.insert(login.account, login.password);
                state.make_address_familiar(login);
            }
            CheckResult::Wrong => state.wrong_passwords.insert(login.password, ()),
            CheckResult::NotChecked => {}
        }
    }
}

impl State {
    /// An address from which the user has logged in has one bucket for that pair, in place of the
    /// user's and the address's. An attack from elsewhere therefore does not lock it out.
    fn buckets(&mut self, login: &Fingerprint, now: Instant) -> Buckets {
        let Some(address) = login.address else {
            return Buckets { user: login.account, address: None };
        };
        if self.familiar_addresses.get(address.with_user).is_some() {
            return Buckets { user: address.with_account, address: None };
        }
        let address_bucket = if !self.proxies.contains(address.remote, now) {
            (address.alone, ADDRESS_LIMIT)
        } else if self.failures.is_empty(login.account, now) {
            (address.alone ^ FIRST_FAILURES, PROXY_FIRST_LIMIT)
        } else {
            (address.alone ^ FURTHER_FAILURES, PROXY_FURTHER_LIMIT)
        };
        Buckets { user: login.account, address: Some(address_bucket) }
    }

    /// Gives the login's buckets, or an error if one of them is full.
    fn check_throttle(&mut self, login: &Fingerprint, now: Instant) -> Result<Buckets> {
        let buckets = self.buckets(login, now);
        let failures = &mut self.failures;
        if failures.is_full(buckets.user, USER_LIMIT, now)
            || buckets.address.is_some_and(|(bucket, limit)| failures.is_full(bucket, limit, now))
        {
            return Err(throttled());
        }
        Ok(buckets)
    }

    fn make_address_familiar(&mut self, login: &Fingerprint) {
        if login.allowed_by_rules
            && let Some(address) = login.address
        {
            self.familiar_addresses.insert(address.with_user, ());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fingerprint::AddressFingerprint;

    fn guess(account: u128, address: Option<u128>) -> Fingerprint {
        let address = address.map(|alone| AddressFingerprint {
            remote: [192, 0, 2, 1].into(),
            alone,
            with_user: alone + account,
            with_account: alone ^ account,
        });
        Fingerprint {
            account,
            password: 0,
            address,
            allowed_by_rules: true,
            has_several_candidates: false,
        }
    }

    /// Makes wrong guesses at `now` until one is throttled, and says how many were checked.
    fn guesses_allowed(
        memory: &LoginMemory,
        now: Instant,
        mut next_guess: impl FnMut() -> Fingerprint,
    ) -> usize {
        for count in 0..1000 {
            let login = next_guess();
            let Ok(provisional) = memory.begin_check(&login, now) else { return count };
            memory.finish_check(&login, provisional, CheckResult::Wrong, now);
        }
        panic!("guessing is never throttled");
    }

    #[test]
    fn a_user_gets_one_more_guess_every_30_seconds_up_to_10() {
        let memory = LoginMemory::new();
        let start = Instant::now();
        for (seconds, allowed) in [(0, 10), (29, 0), (30, 1), (59, 0), (120, 3), (86_400, 10)] {
            let now = start + Duration::from_secs(seconds);
            assert_eq!(guesses_allowed(&memory, now, || guess(1, None)), allowed, "at {seconds} s");
        }
    }

    #[test]
    fn a_proxy_gets_as_many_guesses_an_hour_as_any_other_address() {
        let guesses_in_an_hour = |proxies: &[IpNet]| {
            let memory = LoginMemory::new();
            memory.set_proxies(proxies);
            let start = Instant::now();
            let mut fresh_account = 1 << 32;
            let mut total = 0;
            for second in (0..3600).step_by(2) {
                let now = start + Duration::from_secs(second);
                // The guesser uses both of a proxy's buckets, by trying each account until it is throttled.
                for _ in 0..100 {
                    fresh_account += 4;
                    total += guesses_allowed(&memory, now, || guess(fresh_account, Some(1 << 64)));
                }
            }
            total
        };
        assert_eq!(guesses_in_an_hour(&[]), 1849);
        assert_eq!(guesses_in_an_hour(&["192.0.2.0/24".parse().unwrap()]), 1948);
    }

    #[test]
    fn after_10_wrong_codes_there_is_one_more_try_every_15_minutes() {
        let memory = LoginMemory::new();
        let start = Instant::now();
        for (minutes, allowed) in [(0, 10), (14, 0), (15, 1), (60, 3)] {
            let now = start + Duration::from_secs(minutes * 60);
            let tries = (0..100).take_while(|_| memory.try_code(1, now, || None::<()>).is_ok());
            assert_eq!(tries.count(), allowed, "at {minutes} minutes");
        }
    }

    #[test]
    fn an_address_gets_one_more_guess_every_2_seconds_up_to_50() {
        let memory = LoginMemory::new();
        let start = Instant::now();
        let mut account = 0;
        let mut another_account = || {
            account += 1;
            guess(account, Some(1 << 64))
        };
        for (seconds, allowed) in [(0, 50), (1, 0), (2, 1), (3, 0), (12, 5), (86_400, 50)] {
            let now = start + Duration::from_secs(seconds);
            assert_eq!(
                guesses_allowed(&memory, now, &mut another_account),
                allowed,
                "at {seconds} s"
            );
        }
    }
}
