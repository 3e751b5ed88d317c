//! Where each user has logged in from lately. Users see it, and it tells every server which addresses
//! are familiar.
//!
//! A login only leaves a note, at most once an hour for one service and address, and a thread of its own
//! writes the notes. They go into one expiring record for each identity, so a rename keeps them and a
//! name that is used again does not get them.

use std::{cmp::Reverse, hash::BuildHasher, net::IpAddr, sync::Arc, time::Duration};

use foldhash::{HashMap, quality::RandomState};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rosterd_plugin::{Login, Result, admin::logins::RecentLogin};
use rosterd_stage::{Limits, Stage};
use rosterd_store::{Expiring, Freshness, Kept, Store, Update};

use crate::{LastLogin, bans::network, recent_map::RecentMap, report::shortened, secrets};

/// How many logins are kept for a user, and for how long.
const MAX_LOGINS: usize = 12;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
/// One service and address is written at most once in this many seconds for each user.
const PRECISION: i64 = 3600;
/// Notes are gathered for this long, so that many share a commit.
const GATHER: Duration = Duration::from_millis(250);
/// Beyond this many users a login leaves no note. Its user's next login will.
const MAX_NOTED_USERS: usize = 100_000;
/// How many notes are remembered at the least, so that they are not left again.
const REMEMBERED_NOTES: usize = 220_000;
/// The users in one commit. Few enough that other writes do not wait long behind it.
const USERS_PER_COMMIT: usize = 256;

const LIMITS: Limits = Limits { queue: 16, burst: 16, batch: 16, threads: (1, 1), gather: None };

pub struct RecentLogins {
    is_off: bool,
    notes: Arc<Notes>,
    stage: Stage<()>,
}

struct Notes {
    records: Expiring<Vec<RecentLogin>>,
    hasher: RandomState,
    state: Mutex<State>,
}

struct State {
    /// When each combination of identity, service and address was last noted, by its hash.
    noted_at: RecentMap<i64>,
    /// The notes that are not written yet, by identity.
    unwritten: HashMap<String, Vec<RecentLogin>>,
}

impl RecentLogins {
    pub fn new(store: &Store, setting: LastLogin) -> Self {
        let state =
            State { noted_at: RecentMap::new(REMEMBERED_NOTES), unwritten: HashMap::default() };
        let notes = Arc::new(Notes {
            records: store.expiring("logins"),
            hasher: RandomState::default(),
            state: Mutex::new(state),
        });
        let stage_notes = Arc::clone(&notes);
        let stage = Stage::new("recent logins", LIMITS, move |_: Vec<()>| {
            std::thread::sleep(GATHER);
            stage_notes.write();
        });
        Self { is_off: setting == LastLogin::Never, notes, stage }
    }

    /// Notes an accepted login.
    pub fn note(&self, identity: &str, login: &Login) {
        if self.is_off {
            return;
        }
        let time = Timestamp::now().as_second();
        let hash = self.notes.hash(identity, login.service, login.remote);
        let mut state = self.notes.state.lock();
        let is_noted = state.noted_at.get(hash).is_some_and(|at| (time - at).abs() < PRECISION);
        if is_noted || state.unwritten.len() >= MAX_NOTED_USERS {
            return;
        }
        if state.unwritten.is_empty() && self.stage.submit((), 1).is_err() {
            return;
        }
        state.noted_at.insert(hash, time);
        let service = shortened(login.service.as_bytes());
        let address = login.remote.map(|remote| remote.to_canonical());
        add(
            state.unwritten.entry(identity.into()).or_default(),
            &RecentLogin { time, service, address },
        );
    }

    /// The logins of an identity, newest first.
    pub async fn of(&self, identity: &str, freshness: Freshness) -> Result<Vec<RecentLogin>> {
        let unwritten = self.notes.state.lock().unwritten.get(identity).cloned();
        let stored = self.notes.records.get(&record_name(identity), freshness).await?;
        let mut logins = stored.map(|stored| stored.value).unwrap_or_default();
        for login in unwritten.iter().flatten() {
            add(&mut logins, login);
        }
        let oldest_kept = (Timestamp::now() - KEPT_FOR).as_second();
        logins.retain(|login| login.time >= oldest_kept);
        Ok(logins)
    }

    /// Whether an identity has logged in from an address, or from its IPv6 /64.
    pub async fn has_address(&self, identity: &str, address: IpAddr) -> Result<bool> {
        let logins = self.of(identity, Freshness::ForDefaults).await?;
        Ok(logins.iter().any(|login| is_same_client(login.address, Some(address))))
    }

    /// Writes the notes that are left. Blocks.
    pub fn close(&self) {
        self.stage.close();
    }
}

impl Notes {
    fn hash(&self, identity: &str, service: &str, address: Option<IpAddr>) -> u128 {
        self.hasher.hash_one((identity, service, address.map(network::of_client))).into()
    }

    fn write(&self) {
        let unwritten = Vec::from_iter(std::mem::take(&mut self.state.lock().unwritten));
        let mut chunks = unwritten.chunks(USERS_PER_COMMIT);
        while let Some(users) = chunks.next() {
            if let Err(error) = self.commit(users) {
                log::debug!("the recent logins are not written: {error}");
                self.forget(users.iter().chain(chunks.flatten()));
                return;
            }
        }
    }

    fn commit(&self, users: &[(String, Vec<RecentLogin>)]) -> Result<()> {
        let names = users.iter().map(|(identity, _)| record_name(identity)).collect();
        let new_logins = Vec::from_iter(users.iter().map(|(_, logins)| logins.clone()));
        let expires = Timestamp::now() + KEPT_FOR;
        let commit = self.records.update_all(names, move |index, stored| {
            let mut logins = stored.map(|stored| stored.value).unwrap_or_default();
            let mut has_changed = false;
            for login in &new_logins[index] {
                has_changed |= add(&mut logins, login);
            }
            if has_changed { Update::Put(Kept { value: logins, expires }) } else { Update::Keep }
        });
        pollster::block_on(commit).map(drop)
    }

    /// Lets the next login leave each of these notes again.
    fn forget<'a>(&self, users: impl Iterator<Item = &'a (String, Vec<RecentLogin>)>) {
        for (identity, logins) in users {
            let mut state = self.state.lock();
            for login in logins {
                state.noted_at.remove(self.hash(identity, &login.service, login.address));
            }
        }
    }
}

/// An identity can be longer than a record's name may be, so the name is its hash.
fn record_name(identity: &str) -> String {
    secrets::digest(&[identity.as_bytes()])
}

fn is_same_client(one: Option<IpAddr>, other: Option<IpAddr>) -> bool {
    one.map(network::of_client) == other.map(network::of_client)
}

/// Puts a login into a list that is newest first, in place of an older one to the same service from the
/// same client. Says whether the list has changed.
fn add(logins: &mut Vec<RecentLogin>, new: &RecentLogin) -> bool {
    let is_same =
        |old: &RecentLogin| old.service == new.service && is_same_client(old.address, new.address);
    if logins.iter().any(|old| is_same(old) && new.time - old.time < PRECISION) {
        return false;
    }
    logins.retain(|old| !is_same(old));
    logins.insert(0, new.clone());
    logins.sort_by_key(|login| Reverse(login.time));
    logins.truncate(MAX_LOGINS);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(time: i64, address: &str) -> RecentLogin {
        RecentLogin { time, service: "imap".into(), address: Some(address.parse().unwrap()) }
    }

    fn times(logins: &[RecentLogin]) -> Vec<i64> {
        logins.iter().map(|login| login.time).collect()
    }

    #[test]
    fn one_client_has_one_entry_which_changes_at_most_hourly() {
        let mut logins = vec![login(0, "2001:db8::1")];
        assert!(!add(&mut logins, &login(3599, "2001:db8::2")));
        assert!(add(&mut logins, &login(3600, "2001:db8::2")));
        assert_eq!(times(&logins), [3600]);
    }

    #[test]
    fn only_the_newest_logins_are_kept() {
        let mut logins = Vec::new();
        for number in 0..100 {
            add(&mut logins, &login(number, &format!("192.0.2.{number}")));
        }
        assert_eq!(times(&logins), Vec::from_iter((88..100).rev()));
    }
}
