//! How many threads a stage should have: found by trying, since that depends on what a batch waits for.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

/// Throughput is compared between windows of at least this length, and so many batches a thread.
const WINDOW: Duration = Duration::from_millis(200);
const BATCHES: usize = 4;
/// More threads must bring this much more, and fewer may bring no less than its inverse.
const GAIN: f64 = 1.08;
/// The windows to rest after a trial that brought nothing.
const REST: u32 = 4;
/// Jobs that wait less than this, on average, do not need another thread.
const WAITING: Duration = Duration::from_millis(1);

pub struct Controller {
    pub threads: usize,
    range: RangeInclusive<usize>,
    began: Instant,
    batches: usize,
    done: u32,
    waited: Duration,
    /// During a trial: the size before it, and the throughput then.
    trial: Option<(usize, f64)>,
    rest: u32,
    /// Whether the last trial that failed was one of more threads.
    grew_in_vain: bool,
}

impl Controller {
    pub fn new(range: RangeInclusive<usize>, now: Instant) -> Self {
        Self {
            threads: *range.start(),
            range,
            began: now,
            batches: 0,
            done: 0,
            waited: Duration::ZERO,
            trial: None,
            rest: 0,
            grew_in_vain: false,
        }
    }

    /// A batch of `jobs` ended, the oldest of which had waited so long in the queue.
    pub fn note(&mut self, jobs: u32, waited: Duration, now: Instant) {
        (self.done, self.waited) = (self.done + jobs, self.waited + waited * jobs);
        let window = now - self.began;
        self.batches += 1;
        if window >= WINDOW && self.batches >= BATCHES * self.threads {
            self.decide(
                f64::from(self.done) / window.as_secs_f64(),
                self.waited / self.done > WAITING,
            );
            (self.began, self.batches, self.done, self.waited) = (now, 0, 0, Duration::ZERO);
        }
    }

    fn decide(&mut self, throughput: f64, waiting: bool) {
        if let Some((before, then)) = self.trial.take() {
            let grew = self.threads > before;
            if throughput < then * if grew { GAIN } else { 1.0 / GAIN } {
                (self.threads, self.rest, self.grew_in_vain) = (before, REST, grew);
                return;
            }
            self.grew_in_vain = !grew;
        } else if self.rest > 0 {
            self.rest -= 1;
            return;
        }
        let (fewest, most) = (*self.range.start(), *self.range.end());
        let grows =
            waiting && self.threads < most && (!self.grew_in_vain || self.threads == fewest);
        let next = if grows { self.threads * 2 } else { self.threads / 2 }.clamp(fewest, most);
        self.trial = (next != self.threads).then_some((self.threads, throughput));
        self.threads = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes that it chooses under full load, when threads beyond `useful` add nothing.
    fn sizes(controller: &mut Controller, useful: usize) -> Vec<usize> {
        let window = |_| {
            controller.batches = BATCHES * controller.threads;
            let jobs = 100 * controller.threads.min(useful) as u32;
            controller.note(jobs, Duration::from_millis(10), controller.began + WINDOW);
            controller.threads
        };
        (0..60).map(window).skip(20).collect()
    }

    #[test]
    fn it_grows_while_that_helps_and_gives_the_threads_back() {
        let mut controller = Controller::new(2..=32, Instant::now());
        for useful in [2, 8, 32, 2] {
            let sizes = sizes(&mut controller, useful);
            assert!(
                sizes.iter().filter(|&&size| size == useful).count() >= 30,
                "{useful}: {sizes:?}"
            );
        }
    }
}
