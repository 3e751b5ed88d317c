//! Idle connections, and what is tried again when a call fails.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rosterd_plugin::Result;

use crate::{
    Class, Dialect,
    connection::{Fault, Link},
};

/// Holds as many connections as were ever in use at once, which the host's stages bound.
pub struct Pool<D: Dialect> {
    idle: Mutex<Vec<Link<D>>>,
    /// Run on each new connection.
    prepare: &'static str,
}

impl<D: Dialect> Pool<D> {
    pub fn new(prepare: &'static str) -> Self {
        Self { idle: Mutex::default(), prepare }
    }

    /// Runs `work` until it succeeds, fails for good or meets the deadline. After a failure that
    /// keeps the connection, `work` must have left no transaction open.
    pub fn run<T>(
        &self,
        dialect: &D,
        deadline: Instant,
        mut work: impl FnMut(&mut Link<D>) -> Result<T, Fault>,
    ) -> Result<T> {
        let (began, mut reconnects) = (Instant::now(), 0);
        loop {
            let mut connected = false;
            let attempt = self.take(dialect, deadline).and_then(|mut link| {
                connected = true;
                let result = work(&mut link);
                if result.as_ref().err().is_none_or(|fault| fault.class != Class::Other) {
                    self.idle.lock().push(link);
                }
                result
            });
            let fault = match attempt {
                Ok(result) => return Ok(result),
                Err(fault) => fault,
            };
            // Short and random: a lock that another server takes again at once is free only briefly.
            let pause = Duration::from_micros(fastrand::u64(50..300)) + (began.elapsed() / 200);
            match fault.class {
                _ if Instant::now() + pause + Duration::from_millis(20) >= deadline => {
                    return Err(fault.error);
                }
                Class::Conflict => std::thread::sleep(pause),
                // The server may have closed the connection, and then the other idle ones too.
                Class::Other if connected && reconnects < 2 => {
                    reconnects += 1;
                    self.idle.lock().clear();
                }
                _ => return Err(fault.error),
            }
        }
    }

    fn take(&self, dialect: &D, deadline: Instant) -> Result<Link<D>, Fault> {
        let identity = dialect.identity();
        let mut idle = self.idle.lock();
        let stale: Vec<_> = idle.extract_if(.., |link| identity != Ok(link.identity)).collect();
        let link = idle.pop();
        drop(idle);
        stale.into_iter().for_each(|link| link.close(deadline));
        if let Some(mut link) = link {
            link.deadline = deadline;
            return Ok(link);
        }
        let mut link = Link::open(dialect, identity?, deadline)?;
        if !self.prepare.is_empty() {
            link.script(self.prepare)?;
        }
        Ok(link)
    }
}

impl<D: Dialect> Drop for Pool<D> {
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        self.idle.get_mut().drain(..).for_each(|link| link.close(deadline));
    }
}
