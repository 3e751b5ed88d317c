//! A stage: a bounded queue in front of a pool of threads that take work in batches.

mod controller;

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use controller::Controller;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A thread that has had no work for this long ends.
const IDLE: Duration = Duration::from_secs(5);
/// Beyond a burst, work that would not be done in this time is refused.
const MAX_DELAY: Duration = Duration::from_millis(500);

/// The size of a stage. Each job has a weight, in units of the stage's own choice.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The weight that may wait. An empty queue takes a job of any weight.
    pub queue: usize,
    /// The weight that may wait however slow the last batches were.
    pub burst: usize,
    /// The weight of one batch. A heavier job runs alone.
    pub batch: usize,
    /// The fewest and the most threads under load. A controller finds the best number between them.
    pub threads: (usize, usize),
    /// A batch that takes this long costs much the same whatever its size, as any commit does. It
    /// then pays to wait a moment for the callers of the last batch to come back.
    pub gather: Option<Duration>,
}

/// Why a job was not queued.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// Too much is waiting.
    #[error("the {0} stage is overloaded")]
    Overloaded(&'static str),
    /// The stage was closed.
    #[error("the {0} stage has stopped")]
    Closed(&'static str),
}

/// What a stage is doing.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Load {
    /// Its name.
    pub stage: &'static str,
    /// The jobs that wait.
    pub queued: usize,
    /// How long the oldest has waited.
    pub delay_seconds: f64,
    /// The threads that it has.
    pub threads: usize,
    /// The jobs that it has run.
    pub done: u64,
    /// The jobs that it has turned away.
    pub refused: u64,
}

/// A queue of jobs and the threads that run them. Threads start when there is work.
pub struct Stage<J>(Arc<Shared<J>>);

struct Shared<J> {
    name: &'static str,
    limits: Limits,
    handler: Box<dyn Fn(Vec<J>) + Send + Sync>,
    state: Mutex<State<J>>,
    work: Condvar,
    ended: Condvar,
}

struct State<J> {
    /// Each job with its weight and the time that it came.
    queue: VecDeque<(J, usize, Instant)>,
    controller: Controller,
    done: u64,
    refused: u64,
    weight: usize,
    threads: usize,
    busy: usize,
    /// The queue length that a gathering thread waits for.
    wanted: usize,
    /// How long a batch takes, smoothed.
    batch_time: Duration,
    closed: bool,
}

impl<J: Send + 'static> Stage<J> {
    /// A stage that passes batches to `handler`, oldest job first.
    pub fn new(
        name: &'static str,
        limits: Limits,
        handler: impl Fn(Vec<J>) + Send + Sync + 'static,
    ) -> Self {
        let state = Mutex::new(State {
            queue: VecDeque::new(),
            controller: Controller::new(limits.threads.0..=limits.threads.1, Instant::now()),
            done: 0,
            refused: 0,
            weight: 0,
            threads: 0,
            busy: 0,
            wanted: 0,
            batch_time: Duration::ZERO,
            closed: false,
        });
        let (handler, work, ended) = (Box::new(handler), Condvar::new(), Condvar::new());
        Self(Arc::new(Shared { name, limits, handler, state, work, ended }))
    }

    /// Queues a job, or refuses it at once.
    pub fn submit(&self, job: J, weight: usize) -> Result<(), Refused> {
        let Shared { name, limits, .. } = *self.0;
        let mut state = self.0.state.lock();
        if state.closed {
            return Err(Refused::Closed(name));
        }
        let rounds_ahead = state.weight as f64 / (limits.batch * state.controller.threads) as f64;
        let too_slow = state.weight >= limits.burst
            && state.batch_time.mul_f64(rounds_ahead + 1.0) > MAX_DELAY;
        if !state.queue.is_empty() && (too_slow || state.weight + weight > limits.queue) {
            state.refused += 1;
            return Err(Refused::Overloaded(name));
        }
        let idle = state.threads - state.busy;
        if idle * limits.batch <= state.weight && state.threads < state.controller.threads {
            let shared = Arc::clone(&self.0);
            match std::thread::Builder::new().name(name.into()).spawn(move || shared.work()) {
                Ok(_) => state.threads += 1,
                Err(_) if state.threads == 0 => return Err(Refused::Overloaded(name)),
                Err(_) => {}
            }
        }
        state.queue.push_back((job, weight, Instant::now()));
        state.weight += weight;
        let wake = state.queue.len() >= state.wanted;
        drop(state);
        if wake {
            self.0.work.notify_one();
        }
        Ok(())
    }

    /// What it is doing now.
    pub fn load(&self) -> Load {
        let state = self.0.state.lock();
        let State { ref queue, threads, done, refused, .. } = *state;
        let delay_seconds = queue.front().map_or(0.0, |job| job.2.elapsed().as_secs_f64());
        Load { stage: self.0.name, queued: queue.len(), delay_seconds, threads, done, refused }
    }

    /// Refuses new jobs, and waits until those in the queue are done.
    pub fn close(&self) {
        let mut state = self.0.shut();
        self.0.ended.wait_while(&mut state, |state| state.threads > 0);
    }
}

impl<J> Drop for Stage<J> {
    fn drop(&mut self) {
        drop(self.0.shut());
    }
}

impl<J> Shared<J> {
    fn shut(&self) -> MutexGuard<'_, State<J>> {
        let mut state = self.state.lock();
        state.closed = true;
        self.work.notify_all();
        state
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while state.threads <= state.controller.threads {
            self.work.wait_while_for(&mut state, |s| s.queue.is_empty() && !s.closed, IDLE);
            let came = state.queue.front().map(|job| job.2);
            let batch = state.take(self.limits.batch);
            let size = batch.len();
            if size == 0 {
                break;
            }
            state.busy += 1;
            let began = Instant::now();
            // A panic drops the batch, and with it each job's way to reply, which its caller sees.
            let run = || catch_unwind(AssertUnwindSafe(|| (self.handler)(batch)));
            if MutexGuard::unlocked(&mut state, run).is_err() {
                log::error!("a batch in the {} stage panicked", self.name);
            }
            state.busy -= 1;
            let now = Instant::now();
            state.batch_time = match state.done {
                0 => now - began,
                _ => (state.batch_time * 3 + (now - began)) / 4,
            };
            state.done += size as u64;
            state.controller.note(size as u32, began - came.unwrap_or(began), now);
            if self.limits.gather.is_some_and(|long| state.batch_time >= long) {
                self.gather(&mut state, size);
            }
        }
        state.threads -= 1;
        // Another thread may be asleep with jobs waiting for this one.
        self.work.notify_one();
        self.ended.notify_all();
    }

    /// Without this, callers that each wait for their reply split into two groups that take turns,
    /// and every commit carries half of what it could.
    fn gather(&self, state: &mut MutexGuard<State<J>>, answered: usize) {
        state.wanted = state.queue.len() + answered;
        let patience = state.batch_time.min(Duration::from_millis(1));
        self.work.wait_while_for(state, |s| s.queue.len() < s.wanted && !s.closed, patience);
        state.wanted = 0;
    }
}

impl<J> State<J> {
    fn take(&mut self, most: usize) -> Vec<J> {
        let (mut batch, mut total) = (Vec::new(), 0);
        while let Some((job, weight, _)) =
            self.queue.pop_front_if(|(_, weight, _)| batch.is_empty() || total + *weight <= most)
        {
            batch.push(job);
            total += weight;
        }
        self.weight -= total;
        batch
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// A stage whose handler reports each batch and then waits to be let go.
    fn held(limits: Limits) -> (Stage<u32>, mpsc::Receiver<Vec<u32>>, mpsc::Sender<()>) {
        let ((report, batches), (release, gate)) = (mpsc::channel(), mpsc::channel());
        let gate = Mutex::new(gate);
        let handler = move |batch: Vec<u32>| {
            assert_ne!(batch, [13]);
            report.send(batch).unwrap();
            let _ = gate.lock().recv();
        };
        (Stage::new("test", limits, handler), batches, release)
    }

    #[test]
    fn what_queues_during_one_batch_is_the_next_and_the_excess_is_refused() {
        let (stage, batches, release) = held(Limits {
            queue: 4,
            burst: 4,
            batch: 3,
            threads: (1, 1),
            gather: Some(Duration::ZERO),
        });
        stage.submit(0, 1).unwrap();
        assert_eq!(batches.recv().unwrap(), [0]);
        (1..=4).for_each(|job| stage.submit(job, 1).unwrap());
        assert_eq!(stage.submit(5, 1), Err(Refused::Overloaded("test")));
        drop(release);
        stage.close();
        assert_eq!(batches.try_iter().collect::<Vec<_>>(), [vec![1, 2, 3], vec![4]]);
        assert_eq!(stage.submit(6, 1), Err(Refused::Closed("test")));
    }

    #[test]
    fn after_a_slow_batch_only_a_burst_may_wait() {
        let (stage, batches, release) =
            held(Limits { queue: 99, burst: 3, batch: 1, threads: (1, 1), gather: None });
        stage.submit(0, 1).unwrap();
        batches.recv().unwrap();
        stage.0.state.lock().batch_time = 2 * MAX_DELAY;
        assert_eq!((1..9).filter(|&job| stage.submit(job, 1).is_ok()).count(), 3);
        drop(release);
    }

    #[test]
    fn a_panic_costs_one_batch() {
        let (stage, batches, _release) =
            held(Limits { queue: 9, burst: 9, batch: 1, threads: (1, 1), gather: None });
        [13, 14].into_iter().for_each(|job| stage.submit(job, 1).unwrap());
        assert_eq!(batches.recv().unwrap(), [14]);
    }
}
