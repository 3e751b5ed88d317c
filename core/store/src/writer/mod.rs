//! The write stage: a queue of writes in front of the one thread that commits them.

mod batch;
mod collection;
mod commit;
mod history;
mod plan;
mod work;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

pub use batch::Committed;
use batch::{BatchWriter, Job};
use commit::Committer;
use futures_util::FutureExt;
use parking_lot::Mutex;
pub use plan::Planner;
use rosterd_plugin::{Error, Outcome, Result};
use rosterd_stage::{Limits, Load, Stage};
use tokio::sync::oneshot;
pub use work::{MAX_WEIGHT, Work};

use crate::{
    cache::Cache,
    clock::{AnswerLimit, DEADLINE},
    connection::Connection,
    counters::Counters,
    follower::Follower,
    revocation::wait_for_leases_to_end,
};

const LIMITS: Limits = Limits {
    queue: 64 * work::MAX_WEIGHT,
    // The upkeep of the indexes and the history counts as a whole commit, however small it is. It must
    // not make a slow store refuse the few clients that write beside it.
    burst: 3 * work::MAX_WEIGHT,
    batch: work::MAX_WEIGHT,
    threads: (1, 1),
    gather: Some(Duration::ZERO),
};
/// While writes fail, one is tried this often to find out when they work again.
const PROBE_EVERY: Duration = Duration::from_secs(1);

pub struct Writer {
    connection: Arc<Connection>,
    counters: Option<Arc<Counters>>,
    frozen: bool,
    batch_writer: Arc<BatchWriter>,
    stage: Stage<Job>,
    /// The last flush or probe that was queued by the clock, until it has ended.
    upkeep: Mutex<Upkeep>,
}

#[derive(Default)]
struct Upkeep {
    under_way: Option<oneshot::Receiver<Result<Committed>>>,
    last_probe: Option<Instant>,
}

impl Writer {
    pub fn new(
        connection: Arc<Connection>,
        cache: Arc<Cache>,
        counters: Option<Arc<Counters>>,
        follower: Arc<Follower>,
        planner: Arc<Planner>,
        frozen: bool,
    ) -> Self {
        let committer =
            Committer::new(connection.clone(), cache, counters.clone(), follower.clone(), planner);
        let batch_writer =
            Arc::new(BatchWriter::new(connection.clone(), counters.clone(), follower, committer));
        let stage_writer = Arc::clone(&batch_writer);
        let stage = Stage::new("write", LIMITS, move |jobs| stage_writer.write(jobs));
        Self { connection, counters, frozen, batch_writer, stage, upkeep: Mutex::default() }
    }

    /// Queues work at once. The future gives its outcome when it is durable, and any login that it
    /// revokes is revoked on every server.
    pub fn queue(&self, work: Work) -> impl Future<Output = Result<Outcome>> + use<> {
        let committed = self.queue_without_revoking(work);
        async move {
            let Committed { outcome, revoked_at } = committed.await?;
            if let Some(revoked_at) = revoked_at {
                wait_for_leases_to_end(revoked_at).await;
            }
            Ok(outcome)
        }
    }

    /// As [`Writer::queue`], but it is left to the caller to wait until a revocation holds.
    pub fn queue_without_revoking(
        &self,
        work: Work,
    ) -> impl Future<Output = Result<Committed>> + use<> {
        // Only a server, which has counters, promises an answer in a fixed time. A command waits for
        // the outcome, and so does a large write.
        let has_limit = self.counters.is_some() && work.weight() < work::MAX_WEIGHT;
        let limit = has_limit.then(AnswerLimit::start);
        let has_begun = Arc::new(AtomicBool::new(false));
        let queued = self.submit(work, Arc::clone(&has_begun));
        async move {
            let reply = match limit {
                Some(limit) => limit.wait_for(queued?).await,
                None => Some(queued?.await),
            };
            match reply {
                Some(Ok(committed)) => committed,
                Some(Err(_)) => Err(Error::unknown("the write was dropped; the log says why")),
                None if has_begun.load(Ordering::SeqCst) => {
                    Err(Error::unknown("the commit did not end in time, and may yet happen"))
                }
                // Its deadline has passed, so the stage will not begin it.
                None => Err(Error::unavailable("an earlier commit did not end in time")),
            }
        }
    }

    fn submit(
        &self,
        work: Work,
        has_begun: Arc<AtomicBool>,
    ) -> Result<oneshot::Receiver<Result<Committed>>> {
        if self.frozen {
            return Err(Error::unavailable("the mount is frozen").at(self.connection.name()));
        }
        let weight = work.weight();
        let deadline = Instant::now() + work.time_limit();
        let (reply, committed) = oneshot::channel();
        let job = Job { work, deadline, has_begun, reply };
        self.stage.submit(job, weight).map_err(Error::unavailable)?;
        Ok(committed)
    }

    /// Queues a commit that no caller has asked for, if the adds or a failing store need one.
    pub fn flush_if_due(&self) {
        let Some(counters) = &self.counters else { return };
        let mut upkeep = self.upkeep.lock();
        if let Some(reply) = &mut upkeep.under_way
            && reply.now_or_never().is_none()
        {
            return;
        }
        upkeep.under_way = None;
        let work = if counters.flush_is_due(self.batch_writer.records_per_flush()) {
            Work::Flush
        } else if self.needs_probe(upkeep.last_probe) {
            upkeep.last_probe = Some(Instant::now());
            Work::Probe
        } else {
            return;
        };
        upkeep.under_way = self.submit(work, Arc::default()).ok();
    }

    /// A file that people edit gets no probe, which would leave a record in it.
    fn needs_probe(&self, last_probe: Option<Instant>) -> bool {
        self.is_failing()
            && !self.connection.rewrites_store()
            && last_probe.is_none_or(|at| at.elapsed() >= PROBE_EVERY)
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Whether the last commit failed although the store can be read.
    pub fn is_failing(&self) -> bool {
        self.batch_writer.is_failing()
    }

    pub fn start_thread(&self) -> std::io::Result<()> {
        self.stage.start_thread()
    }

    pub fn load(&self) -> Load {
        self.stage.load()
    }

    /// Finishes the writes that are queued, and flushes for the last time. Blocks.
    pub fn close(&self) {
        self.stage.close();
        if let Err(error) = self.batch_writer.flush_all(Instant::now() + DEADLINE) {
            log::warn!("unflushed adds stay in the journal until the next start: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread::sleep};

    use super::*;

    #[test]
    fn a_slow_store_takes_a_write_that_queues_behind_its_upkeep() {
        let (report, begun) = mpsc::channel();
        let slow_commit = move |_: Vec<()>| {
            _ = report.send(());
            sleep(Duration::from_millis(600));
        };
        let stage = Stage::new("write", LIMITS, slow_commit);
        // When the second commit begins, the stage knows how long the first one took.
        for _ in 0..2 {
            stage.submit((), 1).unwrap();
            begun.recv().unwrap();
        }
        assert_eq!(stage.submit((), MAX_WEIGHT), Ok(()));
        assert_eq!(stage.submit((), 1), Ok(()));
    }
}
