//! Taking a write in: its checks, and the choice between the journal and the write stage.

mod collection;
mod commit;
mod draft;
pub(crate) mod field;
mod revocation;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use draft::Draft;
use futures_util::future::{BoxFuture, FutureExt, ready};
pub(crate) use revocation::{decides_logins, outlast_leases};
use rosterd_plugin::{Error, Node, Outcome, Path, Result, Step, Write, backend::Edits, limits};
use tokio::sync::oneshot;

use crate::{
    Access, Store,
    clock::{DEADLINE, Tick},
    mount::{Mount, refused},
};

/// The weight of one commit. A step weighs 1, and 1 more for each KiB in it.
pub(crate) const BATCH: usize = 4096;
/// How long an import waits for the store.
const BULK_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) enum Work {
    Steps(Write, Access),
    /// Whole records, which are written without being read.
    Records(Edits),
}

/// A job of the write stage.
pub(crate) struct Job {
    work: Work,
    deadline: Instant,
    reply: oneshot::Sender<Result<Committed>>,
}

struct Committed {
    outcome: Outcome,
    /// When it was committed, if it revokes a login.
    revoked_at: Option<Tick>,
}

impl Work {
    /// No steps: the commit carries only the unflushed counters.
    pub const FLUSH: Self = Self::Steps(Write { steps: Vec::new() }, Access::FULL);

    fn is_bulk(&self) -> bool {
        match self {
            Self::Steps(write, _) => write.steps.iter().any(|(path, _)| path.depth() < 2),
            Self::Records(_) => true,
        }
    }

    fn weight(&self) -> usize {
        fn size(node: &Node) -> usize {
            let children =
                node.children().iter().map(|(name, child)| 64 + name.len() + size(child));
            node.value().map_or_else(|| children.sum(), <[u8]>::len)
        }
        let weigh = |(_, step): &(Path, Step)| match step {
            Step::Set(value) | Step::IfValue(value) => 1 + value.len() / 1024,
            Step::Replace(node) | Step::Append(node) | Step::IfNode(node) => 1 + size(node) / 1024,
            _ => 1,
        };
        match self {
            Self::Steps(write, _) if !self.is_bulk() => {
                write.steps.iter().map(weigh).sum::<usize>().max(1)
            }
            _ => BATCH,
        }
    }
}

impl Mount {
    /// Queues work at once; the future gives its outcome.
    pub(crate) fn queue(&self, work: Work) -> impl Future<Output = Result<Outcome>> + use<> {
        let (weight, (reply, committed)) = (work.weight(), oneshot::channel());
        let deadline = Instant::now()
            + if matches!(work, Work::Records(_)) { BULK_DEADLINE } else { DEADLINE };
        let queued = if self.frozen {
            Err(Error::unavailable("the mount is frozen").at(self.link.name()))
        } else {
            self.writes.submit(Job { work, deadline, reply }, weight).map_err(refused)
        };
        async {
            queued?;
            let dropped = |_| Err(Error::unknown("the write was dropped; the log says why"));
            let Committed { outcome, revoked_at } = committed.await.unwrap_or_else(dropped)?;
            if let Some(revoked_at) = revoked_at {
                outlast_leases(revoked_at).await;
            }
            Ok(outcome)
        }
    }
}

impl Store {
    /// Queues a write at once; the future gives its outcome once it is durable.
    ///
    /// Writes that are queued one after the other commit in that order, except that a write made
    /// only of adds goes by the journal: wait for the one kind before queueing the other.
    pub fn write(&self, write: Write) -> BoxFuture<'static, Result<Outcome>> {
        match self.admit(&write) {
            Err(error) => ready(Err(error)).boxed(),
            Ok(None) => ready(Ok(Outcome::Done(Vec::new()))).boxed(),
            Ok(Some(mount)) if mount.journals(&write) => Arc::clone(mount).add(write),
            Ok(Some(mount)) => mount.queue(Work::Steps(write, self.access)).boxed(),
        }
    }

    /// Checks all that can be checked without the records, and finds the one mount.
    fn admit(&self, write: &Write) -> Result<Option<&Arc<Mount>>> {
        let mut first: Option<(&Path, &Arc<Mount>)> = None;
        for (path, step) in &write.steps {
            self.access.allow(path, step)?;
            check(path, step, write.steps.len() == 1).map_err(|error| error.at(path))?;
            let destination = if let Step::Move(to) = step { Some(to) } else { None };
            for path in [Some(path), destination].into_iter().flatten() {
                let mount = self.mount(&path.collection().unwrap_or_default())?;
                let (other, other_mount) = *first.get_or_insert((path, mount));
                if !Arc::ptr_eq(mount, other_mount) {
                    let reason = format!(
                        "{other} and {path} are on different mounts, and cannot commit together"
                    );
                    return Err(Error::invalid(reason));
                }
            }
        }
        Ok(first.map(|(_, mount)| mount))
    }
}

fn check(path: &Path, step: &Step, alone: bool) -> Result<()> {
    let fault = match step {
        _ if path.depth() == 0 => "the whole tree cannot be written at once: name a collection",
        Step::Move(to) if to.starts_with(path) || path.starts_with(to) => {
            "one end of the move lies in the other"
        }
        Step::Move(to) if (to.depth() == 1) != (path.depth() == 1) => {
            "only a collection can move to a collection"
        }
        Step::Delete | Step::Move(_) | Step::Replace(_) if path.depth() == 1 && !alone => {
            "a write to a whole collection can have no other step"
        }
        Step::Delete | Step::Move(_) => return Ok(()),
        Step::Replace(node) if path.depth() > 1 || node.is_empty() || node.value().is_none() => {
            return node.check(path.depth());
        }
        _ if path.depth() == 1 => {
            "a collection holds records, not a value: write to /<collection>/<name>"
        }
        Step::Append(node) => return node.check(path.depth() + 1),
        Step::Set(value) if value.len() > limits::RECORD => {
            "the value is over the limit of 4 MiB a record"
        }
        Step::Take(amount) if *amount < 0 => "cannot take a negative amount",
        _ => return Ok(()),
    };
    Err(Error::invalid(fault))
}
