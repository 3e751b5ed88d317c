//! When a flush comes: by the clock, by size, and at exit.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::{Ledger, journal};
use crate::{clock::Tick, mount::Mount, write::Work};

/// With adds on this many records a flush comes early, so that it holds the write lock briefly.
const EARLY_FLUSH: usize = 10_000;

impl Mount {
    /// After each poll: queues a flush if one is due, and notes in the journal when all is flushed.
    pub(crate) fn tend_counters(&self) {
        let Some(counters) = &self.counters else { return };
        let mut ledger = counters.ledger.lock();
        // The commit and the other servers' polls must fit into `flush_every` too.
        let wait =
            counters.flush_every - (counters.flush_every / 2).min(Duration::from_millis(200));
        let due = ledger.waiting_since.is_some_and(|since| Tick::now().since(since) >= wait);
        let large = ledger.records() >= EARLY_FLUSH
            && self.link.opened().is_some_and(|open| !open.rewrites_store);
        if (due || large) && !ledger.flush_queued {
            ledger.flush_queued = self.queue_flush();
        } else if ledger.settled == ledger.last && ledger.noted < ledger.settled {
            ledger.noted = ledger.settled;
            let Ledger { unwritten, settled, caught_up, .. } = &mut *ledger;
            journal::encode(
                unwritten,
                counters.writer(),
                *settled,
                *settled,
                *caught_up,
                std::iter::empty(),
            );
            drop(self.syncs.submit(oneshot::channel().0, 1));
        }
    }

    fn queue_flush(&self) -> bool {
        !matches!(self.queue(Work::FLUSH).now_or_never(), Some(Err(_)))
    }

    /// Flushes for the last time. What cannot be flushed stays in the journal for the next start.
    pub(crate) fn flush_at_exit(&self) {
        let Some(counters) = &self.counters else { return };
        if counters.active.load(Ordering::Acquire)
            && let Err(error) = self.flush_now()
        {
            log::warn!("unflushed adds stay in the journal until the next start: {error}");
        }
        counters.journal.lock().close(counters.settled());
    }
}
