//! A mount's hold on its backend: opened when first needed, and again after each failure to open.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use parking_lot::{Mutex, RwLock};
use rosterd_plugin::{Backend, Error, ErrorKind, Result};

/// What a backend calls to ask for a poll.
pub type Signal = Arc<dyn Fn() + Send + Sync>;

/// Opens a mount's backend by a deadline.
pub type Connect = Box<dyn Fn(Signal, Instant) -> Result<Opened> + Send + Sync>;

/// An open backend.
#[derive(Clone)]
pub struct Opened {
    /// The backend.
    pub backend: Arc<dyn Backend>,
    /// Whether every commit rewrites the whole store.
    pub rewrites_store: bool,
}

pub(crate) struct Link {
    name: String,
    connect: Connect,
    signal: Signal,
    opened: RwLock<Option<Opened>>,
    /// Held while opening. True once the link is closed for good.
    opening: Mutex<bool>,
}

impl Link {
    pub fn new(name: String, connect: Connect, signal: Signal) -> Self {
        Self { name, connect, signal, opened: RwLock::default(), opening: Mutex::default() }
    }

    /// The store's URL, without its password.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The backend, if it is open.
    pub fn opened(&self) -> Option<Opened> {
        self.opened.read().clone()
    }

    /// The backend. No caller gets it until `prepare` has succeeded on it.
    pub fn open(
        &self,
        deadline: Instant,
        prepare: impl FnOnce(&dyn Backend) -> Result<()>,
    ) -> Result<Opened> {
        if let Some(opened) = self.opened() {
            return Ok(opened);
        }
        let closed = self.opening.try_lock_until(deadline);
        let closed = closed.ok_or_else(|| Error::unavailable("it is still being opened"))?;
        match self.opened() {
            Some(opened) => Ok(opened),
            None if *closed => Err(Error::unavailable("rosterd is stopping")),
            None => {
                let opened = (self.connect)(Arc::clone(&self.signal), deadline)?;
                prepare(&*opened.backend)?;
                Ok(self.opened.write().insert(opened).clone())
            }
        }
    }

    pub fn close(&self) {
        *self.opening.lock() = true;
        self.opened.write().take();
    }
}

/// Whether some kind of call is failing. It logs one line when that starts and one when it ends.
pub(crate) struct Outage {
    calls: &'static str,
    down: AtomicBool,
}

impl Outage {
    pub fn new(calls: &'static str) -> Self {
        Self { calls, down: AtomicBool::new(false) }
    }

    pub fn is_on(&self) -> bool {
        self.down.load(Ordering::Relaxed)
    }

    pub fn note(&self, store: &str, error: Option<&Error>) {
        match (self.down.swap(error.is_some(), Ordering::Relaxed), error) {
            (false, Some(error)) if error.kind() == ErrorKind::Unknown => {
                log::warn!("{} unavailable, and one's outcome is unknown: {error}", self.calls);
            }
            (false, Some(error)) => log::warn!("{} unavailable: {error}", self.calls),
            (true, None) => log::info!("{} available again: {store}", self.calls),
            _ => {}
        }
    }
}
