//! The `hash` stage: verifying and making password hashes, on at most one thread a core.

use std::{
    cell::LazyCell,
    hint::black_box,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;
use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;
use rosterd_password::{CannotHash, Hash};
use rosterd_plugin::{Error, Key, Result, Write};
use rosterd_stage::{Limits, Stage};
use rosterd_store::Store;
use tokio::sync::oneshot;

use crate::guard::{Attempt, Charge, Guard};

type Job = Box<dyn FnOnce() + Send>;
/// Whether the password is right, for all who wait to hear it.
type Check = Shared<oneshot::Receiver<Result<bool, CannotHash>>>;

#[derive(Default)]
struct State {
    /// The checks under way, so that a client that opens ten connections at once costs one.
    checking: HashMap<u128, Check>,
    /// The last real hash. A login with none is checked against it, and so takes as long.
    decoy: Option<Arc<Hash>>,
}

pub struct Hashing {
    /// Not made until needed, since counting the cores reads files.
    stage: LazyLock<Stage<Job>>,
    state: Arc<Mutex<State>>,
    store: Store,
    guard: Arc<Guard>,
}

fn stage() -> Stage<Job> {
    thread_local! {
        /// A flood of hashes must not take the processor from cached lookups.
        static YIELDING: LazyCell<()> = LazyCell::new(|| _ = rustix::process::nice(if cfg!(target_os = "linux") { 10 } else { 0 }));
    }
    let threads = std::thread::available_parallelism().map_or(1, Into::into);
    Stage::new(
        "hash",
        Limits {
            queue: 256 * threads,
            burst: threads,
            batch: 1,
            threads: (threads, threads),
            gather: None,
        },
        |jobs: Vec<Job>| {
            YIELDING.with(|yielding| **yielding);
            jobs.into_iter().for_each(|job| job());
        },
    )
}

fn dropped<T>(_: T) -> Error {
    Error::unavailable("the password could not be checked; the log says why")
}

/// Does the work of a check that has no hash.
fn take_as_long(decoy: Option<&Hash>, password: &[u8]) -> Result<(), CannotHash> {
    match decoy {
        Some(decoy) => black_box(decoy.verify(password)).map(drop),
        None => black_box(rosterd_password::hash(password)).map(drop),
    }
}

/// Queues a new hash in place of `stored`, without waiting. It yields to a password that was set
/// meanwhile.
fn replace_hash(store: &Store, user: &Key, stored: Vec<u8>, password: &[u8]) {
    if let (Ok(field), Ok(new)) = (user.path().child("password"), rosterd_password::hash(password))
    {
        drop(store.write(Write::new().if_value(field.clone(), stored).set(field, new)));
    }
}

impl Hashing {
    pub fn new(store: Store, guard: Arc<Guard>) -> Self {
        Self { stage: LazyLock::new(stage), state: Arc::default(), store, guard }
    }

    pub async fn hash(&self, password: &[u8]) -> Result<String> {
        let (password, (reply, hashed)) = (password.to_vec(), oneshot::channel());
        let job = move || drop(reply.send(rosterd_password::hash(&password)));
        self.stage.submit(Box::new(job), 1).map_err(Error::unavailable)?;
        hashed.await.map_err(dropped)?.map_err(Error::unavailable)
    }

    /// Whether the password fits `hash`; with no hash it does not, but takes as long to say so.
    /// A weak hash is replaced if `upgrade` gives its user and its stored text.
    pub async fn verify(
        &self,
        attempt: Attempt,
        hash: Option<Hash>,
        password: &[u8],
        upgrade: Option<(Key, Vec<u8>)>,
    ) -> Result<bool> {
        // An upgrade costs a second hash, and can wait for a quieter login.
        let upgrade = upgrade.filter(|_| self.load().queued == 0);
        let checked = self.begin(attempt, hash.map(Arc::new), password.to_vec(), upgrade)?;
        let right = checked.await.map_err(dropped)?.map_err(Error::unavailable)?;
        if right {
            // This notes the address of a caller that shared another's check.
            _ = self.guard.recall(&attempt);
        }
        Ok(right)
    }

    fn begin(
        &self,
        attempt: Attempt,
        hash: Option<Arc<Hash>>,
        password: Vec<u8>,
        upgrade: Option<(Key, Vec<u8>)>,
    ) -> Result<Check> {
        let mut state = self.state.lock();
        if let Some(checking) = state.checking.get(&attempt.secret) {
            return Ok(checking.clone());
        }
        let mut ending = Ending {
            guard: Arc::clone(&self.guard),
            charge: Some(self.guard.charge(&attempt)?),
            attempt,
            right: None,
        };
        if hash.is_some() {
            state.decoy.clone_from(&hash);
        }
        let (decoy, (reply, checked)) = (state.decoy.clone(), oneshot::channel());
        let (shared, store) = (Arc::clone(&self.state), self.store.clone());
        let job = move || {
            let right = match &hash {
                Some(hash) => hash.verify(&password),
                None => take_as_long(decoy.as_deref(), &password).map(|()| false),
            };
            ending.right = right.ok();
            drop(ending);
            shared.lock().checking.remove(&attempt.secret);
            _ = reply.send(right);
            if right == Ok(true)
                && let Some((user, stored)) = upgrade
                && hash.is_some_and(|hash| hash.should_upgrade(&password))
            {
                replace_hash(&store, &user, stored, &password);
            }
        };
        self.stage.submit(Box::new(job), 1).map_err(Error::unavailable)?;
        Ok(state.checking.entry(attempt.secret).or_insert(checked.shared()).clone())
    }

    pub fn load(&self) -> rosterd_stage::Load {
        self.stage.load()
    }

    pub fn close(&self) {
        self.stage.close();
    }
}

/// Settles an attempt with the guard, whether its job runs or is refused.
struct Ending {
    guard: Arc<Guard>,
    attempt: Attempt,
    charge: Option<Charge>,
    right: Option<bool>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        if let Some(charge) = self.charge.take() {
            self.guard.settle(&self.attempt, charge, self.right);
        }
    }
}
