//! The `hash` stage: verifying and making password hashes, on at most one thread a core.

use std::{
    cell::Cell,
    hint::black_box,
    sync::{Arc, LazyLock},
    time::Instant,
};

use foldhash::HashMap;
use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;
use rosterd_events::Events;
use rosterd_password::{CannotHash, Hash};
use rosterd_plugin::{Error, Path, Result, Write};
use rosterd_stage::{Limits, Stage};
use rosterd_store::{Actor, Store};
use tokio::sync::oneshot::{self, error::RecvError};

use crate::{
    fingerprint::Fingerprint,
    memory::{CheckResult, LoginMemory, ProvisionalFailure},
};

type Job = Box<dyn FnOnce() + Send>;

/// The position of the hash that a password matches, if there is one.
type Position = Result<Option<usize>, CannotHash>;

/// Every login that sent the same password waits on a clone.
type SharedCheck = Shared<oneshot::Receiver<Position>>;

pub struct Hashing {
    /// The stage is not made until it is needed, since counting the cores reads files.
    stage: LazyLock<Stage<Job>>,
    state: Arc<Mutex<State>>,
    store: Store,
    memory: Arc<LoginMemory>,
    events: Events,
}

#[derive(Default)]
struct State {
    /// The checks under way, by [`Fingerprint::password`]. A client that opens ten connections at
    /// once therefore costs one hash.
    checks: HashMap<u128, SharedCheck>,
    /// The last real hash. A login that has no hash is checked against it, and so takes as long.
    decoy: Option<Arc<Hash>>,
}

/// A stored hash that is to be replaced if it turns out to be weak.
pub struct Upgrade {
    pub field: Path,
    pub stored_hash: Vec<u8>,
}

impl Hashing {
    pub fn new(store: &Store, memory: Arc<LoginMemory>, events: Events) -> Self {
        // With a history, an upgrade would keep the weak hash that it is there to get rid of.
        let store = store.with_actor(Actor::NOBODY);
        Self { stage: LazyLock::new(new_stage), state: Arc::default(), store, memory, events }
    }

    pub fn start_thread(&self) -> std::io::Result<()> {
        self.stage.start_thread()
    }

    /// Makes the hash to store for a new password.
    pub async fn hash(&self, password: &[u8]) -> Result<String> {
        let password = password.to_vec();
        let (reply, hashed) = oneshot::channel();
        self.submit(move || _ = reply.send(rosterd_password::hash(&password)))?;
        hashed.await.map_err(job_was_dropped)?.map_err(Error::unavailable)
    }

    /// The position of the first of `hashes` that the password matches. With no hash there is none, but
    /// it takes as long. `upgrade` is for the first position.
    pub async fn verify(
        &self,
        login: Fingerprint,
        hashes: Vec<Option<Hash>>,
        password: &[u8],
        upgrade: Option<Upgrade>,
    ) -> Result<Option<usize>> {
        // An upgrade costs a second hash, so it is left to a login that finds the queue empty.
        let upgrade = if self.load().queued == 0 { upgrade } else { None };
        let hashes = hashes.into_iter().map(|hash| hash.map(Arc::new)).collect();
        let check = self.start_or_join_check(login, hashes, password.to_vec(), upgrade)?;
        let position = check.await.map_err(job_was_dropped)?.map_err(Error::unavailable)?;
        if position.is_some() {
            // A login that joined another's check has not yet made its own address familiar.
            _ = self.memory.recognize(&login, Instant::now());
        }
        Ok(position)
    }

    fn start_or_join_check(
        &self,
        login: Fingerprint,
        hashes: Vec<Option<Arc<Hash>>>,
        password: Vec<u8>,
        upgrade: Option<Upgrade>,
    ) -> Result<SharedCheck> {
        let mut state = self.state.lock();
        if let Some(check) = state.checks.get(&login.password) {
            return Ok(check.clone());
        }
        let unfinished = UnfinishedCheck::begin(Arc::clone(&self.memory), login)?;
        let main_hash = hashes.first().cloned().flatten();
        if main_hash.is_some() {
            state.decoy.clone_from(&main_hash);
        }
        let decoy = state.decoy.clone();
        let shared_state = Arc::clone(&self.state);
        let store = self.store.clone();
        let events = self.events.clone();
        let (reply, check) = oneshot::channel();
        self.submit(move || {
            let position = if hashes.iter().any(Option::is_some) {
                first_match(&hashes, &password)
            } else {
                check_against_decoy(decoy.as_deref(), &password)
            };
            // The memory learns the result first, so that a login which comes now either joins
            // this check or finds its result remembered.
            unfinished.finish(position);
            shared_state.lock().checks.remove(&login.password);
            _ = reply.send(position);
            if position == Ok(Some(0))
                && let Some(upgrade) = upgrade
                && main_hash.is_some_and(|hash| hash.should_upgrade(&password))
            {
                upgrade.queue(&store, &events, &password);
            }
        })?;
        let check = check.shared();
        state.checks.insert(login.password, check.clone());
        Ok(check)
    }

    fn submit(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        self.stage.submit(Box::new(job), 1).map_err(Error::unavailable)
    }

    pub fn load(&self) -> rosterd_stage::Load {
        self.stage.load()
    }

    pub fn close(&self) {
        self.stage.close();
    }
}

impl Upgrade {
    /// Queues the write of a new hash, and does not wait for it. If the user's password has been
    /// changed meanwhile, that write is declined.
    fn queue(self, store: &Store, events: &Events, password: &[u8]) {
        let Self { field, stored_hash } = self;
        let Ok(new_hash) = rosterd_password::hash(password) else { return };
        if let Some(user) = field.key() {
            events.note_upgrade(user, &stored_hash, new_hash.as_bytes());
        }
        let write = Write::new().if_value(field.clone(), stored_hash).set(field, new_hash);
        drop(store.write(write));
    }
}

/// Reports a check's result to the memory when it is dropped. That also covers a job that never
/// runs because the queue is full.
struct UnfinishedCheck {
    memory: Arc<LoginMemory>,
    login: Fingerprint,
    provisional: ProvisionalFailure,
    result: CheckResult,
}

impl UnfinishedCheck {
    fn begin(memory: Arc<LoginMemory>, login: Fingerprint) -> Result<Self> {
        let provisional = memory.begin_check(&login, Instant::now())?;
        Ok(Self { memory, login, provisional, result: CheckResult::NotChecked })
    }

    fn finish(mut self, position: Position) {
        self.result = match position {
            Ok(Some(position)) => CheckResult::Right(position),
            Ok(None) => CheckResult::Wrong,
            Err(CannotHash) => CheckResult::NotChecked,
        };
    }
}

impl Drop for UnfinishedCheck {
    fn drop(&mut self) {
        self.memory.finish_check(&self.login, self.provisional, self.result, Instant::now());
    }
}

fn new_stage() -> Stage<Job> {
    let threads = std::thread::available_parallelism().map_or(1, Into::into);
    let limits = Limits {
        queue: 256 * threads,
        burst: threads,
        batch: 1,
        threads: (threads, threads),
        gather: None,
    };
    Stage::new("hash", limits, |jobs: Vec<Job>| {
        lower_thread_priority_once();
        for job in jobs {
            job();
        }
    })
}

/// Keeps a flood of hashes from taking the processor away from cached lookups.
fn lower_thread_priority_once() {
    thread_local! {
        static IS_LOWERED: Cell<bool> = const { Cell::new(false) };
    }
    // Only on Linux does `nice` apply to one thread rather than to the whole process.
    if cfg!(target_os = "linux") && !IS_LOWERED.replace(true) {
        _ = rustix::process::nice(10);
    }
}

fn job_was_dropped(_: RecvError) -> Error {
    Error::unavailable("the password could not be checked; the log says why")
}

fn first_match(hashes: &[Option<Arc<Hash>>], password: &[u8]) -> Position {
    for (position, hash) in hashes.iter().enumerate() {
        if let Some(hash) = hash
            && hash.verify(password)?
        {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

/// Does as much work as a real check, and says that the password is wrong.
fn check_against_decoy(decoy: Option<&Hash>, password: &[u8]) -> Position {
    match decoy {
        Some(decoy) => _ = black_box(decoy.verify(password))?,
        None => _ = black_box(rosterd_password::hash(password))?,
    }
    Ok(None)
}
