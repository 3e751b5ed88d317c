//! Idle connections, and what is tried again when a request fails.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rosterd_plugin::Result;

use crate::{
    connection::{Connection, Failure},
    connector::Connector,
    dialect::{Class, Dialect},
};

const MAX_RECONNECTS: usize = 2;
/// No try begins with less time than this left.
const TIME_FOR_A_TRY: Duration = Duration::from_millis(20);

/// Holds as many connections as were ever in use at once, which the host's stages bound.
pub struct Pool<D: Dialect> {
    idle: Mutex<Vec<Connection<D>>>,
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
        connector: &dyn Connector<Dialect = D>,
        deadline: Instant,
        mut work: impl FnMut(&mut Connection<D>) -> Result<T, Failure>,
    ) -> Result<T> {
        let began = Instant::now();
        let mut reconnects = 0;
        let mut last_conflict = None;
        loop {
            let (result, was_connected) = match self.take(dialect, connector, deadline) {
                Ok(connection) => (self.run_on(connection, &mut work), true),
                Err(failure) => (Err(failure), false),
            };
            let failure = match result {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            // The pause is short and random, since a lock that another server keeps taking is free
            // only briefly.
            let pause = Duration::from_micros(fastrand::u64(50..300)) + began.elapsed() / 200;
            if Instant::now() + pause + TIME_FOR_A_TRY >= deadline {
                // If the last try only ran out of time, the conflicts before it are the real cause.
                return Err(match last_conflict {
                    Some(conflict) if failure.class == Class::Other => failure.error.at(conflict),
                    _ => failure.error,
                });
            }
            match failure.class {
                Class::Conflict => {
                    last_conflict = Some(failure.error);
                    std::thread::sleep(pause);
                }
                // The server may have closed the connection, and then the other idle ones too.
                Class::Aborted | Class::Other if was_connected && reconnects < MAX_RECONNECTS => {
                    reconnects += 1;
                    self.idle.lock().clear();
                }
                _ => return Err(failure.error),
            }
        }
    }

    /// Runs `work`, and keeps the connection if it can be used again.
    fn run_on<T>(
        &self,
        mut connection: Connection<D>,
        work: impl FnOnce(&mut Connection<D>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let result = work(&mut connection);
        let is_broken = result.as_ref().is_err_and(|failure| failure.class.drops_connection());
        if !is_broken && !connection.has_unread_rows {
            self.idle.lock().push(connection);
        }
        result
    }

    fn take(
        &self,
        dialect: &D,
        connector: &dyn Connector<Dialect = D>,
        deadline: Instant,
    ) -> Result<Connection<D>, Failure> {
        let identity = connector.identity();
        let mut idle = self.idle.lock();
        let outdated: Vec<_> = idle.extract_if(.., |idle| identity != Ok(idle.identity)).collect();
        let reused = idle.pop();
        drop(idle);
        for connection in outdated {
            connection.close(deadline);
        }
        if let Some(mut connection) = reused {
            connection.deadline = deadline;
            return Ok(connection);
        }
        let mut connection = Connection::open(dialect, connector, identity?, deadline)?;
        if !self.prepare.is_empty() {
            connection.execute(self.prepare)?;
        }
        Ok(connection)
    }
}

impl<D: Dialect> Drop for Pool<D> {
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        for connection in self.idle.get_mut().drain(..) {
            connection.close(deadline);
        }
    }
}
