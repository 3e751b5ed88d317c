//! What the write stage can be asked to do.

use std::time::Duration;

use rosterd_check::{is_declarations, limits};
use rosterd_plugin::{Key, Node, Path, Result, Step, Write, backend::Edits};

use crate::{
    actor::{Actor, Caller},
    admission::{self, Needs},
    clock::{BULK_DEADLINE, DEADLINE},
    draft::{self, Overwrite, Records},
    reserved,
};

/// The weight of one commit. A step weighs 1, and 1 more for each KiB in it.
pub const MAX_WEIGHT: usize = 4096;
/// What a field takes beside its name and its value.
const FIELD_BYTES: usize = 64;

/// It may be run more than once, and only the last run counts.
pub type Edit = Box<dyn Fn(&mut Records) -> Result<()> + Send>;

/// Every commit also carries the oldest unflushed adds, so some kinds need no edits of their own.
pub enum Work {
    Steps(Write, Caller),
    /// Whole records, which are written as they are.
    Records(Edits, Overwrite, Actor),
    /// What `edit` makes of the records of `keys`, which are read under the lock.
    Rewrite {
        keys: Vec<Key>,
        edit: Edit,
        actor: Actor,
    },
    /// Any one commit.
    Flush,
    /// The commit after which the store has this server's adds at or below a path.
    FlushPath(Path),
    /// The commit after which the store has all of this server's adds.
    FlushAll,
    /// A commit that changes a reserved record, to see whether the store takes writes.
    Probe,
}

impl Work {
    /// The one step of a write to a whole collection.
    pub fn collection_step(&self) -> Option<(&Path, &Step, &Caller)> {
        match self {
            Self::Steps(Write { steps }, caller) => match &steps[..] {
                [(path, step)] if path.depth() < 2 => Some((path, step, caller)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether it writes whole records, and maybe many. Expiring records are written as requests
    /// come, so they share commits and are answered in time as other writes are.
    pub fn is_bulk(&self) -> bool {
        match self {
            Self::Rewrite { keys, .. } => {
                !keys.first().is_some_and(|key| reserved::is_expiring(key.collection()))
            }
            _ => matches!(self, Self::Records(..)),
        }
    }

    /// Adds the records that it reads. With `reads_overwritten`, those include the ones that it only
    /// replaces, whose old content the history and the indexes need.
    pub fn push_keys(&self, keys: &mut Vec<Key>, reads_overwritten: bool) {
        match self {
            Self::Steps(write, _) => keys.extend(draft::keys(write)),
            Self::Rewrite { keys: own, .. } => keys.extend_from_slice(own),
            Self::Records(edits, kind, _)
                if reads_overwritten || *kind == Overwrite::KeepingIdentities =>
            {
                let written = edits.puts.iter().map(|put| &put.key).chain(&edits.deletes);
                keys.extend(written.filter(|key| !reserved::contains(key.collection())).cloned());
            }
            Self::Records(..) | Self::Flush | Self::FlushPath(_) | Self::FlushAll | Self::Probe => {
            }
        }
    }

    /// Adds what it is certain to need beside its records.
    pub fn add_expected_needs(&self, needs: &mut Needs) {
        if let Self::Steps(write, _) = self {
            admission::add_expected_needs(write, needs);
        }
    }

    /// Work of [`MAX_WEIGHT`] or more has a commit to itself.
    pub fn weight(&self) -> usize {
        match self {
            Self::Steps(..) if self.collection_step().is_some() => MAX_WEIGHT,
            Self::Steps(write, _) if write.steps.iter().any(changes_rules) => MAX_WEIGHT,
            Self::Steps(write, _) => {
                write.steps.iter().map(|(_, step)| step_weight(step)).sum::<usize>().max(1)
            }
            Self::Rewrite { keys, .. } if !self.is_bulk() => keys.len(),
            Self::Records(..) | Self::Rewrite { .. } => MAX_WEIGHT,
            Self::Flush | Self::FlushPath(_) | Self::FlushAll | Self::Probe => 1,
        }
    }

    /// How long it may wait for the store.
    pub fn time_limit(&self) -> Duration {
        if self.is_bulk() { BULK_DEADLINE } else { DEADLINE }
    }

    /// The paths whose unflushed adds must be in the store before this work, or in its commit.
    pub fn paths_after_adds(&self) -> Vec<Path> {
        let write = match self {
            Self::Steps(write, _) => write,
            Self::FlushPath(path) => return vec![path.clone()],
            Self::FlushAll => return vec![Path::root()],
            Self::Rewrite { keys, .. } => return keys.iter().map(Key::path).collect(),
            Self::Records(..) | Self::Flush | Self::Probe => return Vec::new(),
        };
        let mut paths = Vec::new();
        for (path, step) in &write.steps {
            match step {
                // A deleted record takes its unflushed adds with it.
                Step::Delete if path.depth() <= 2 => {}
                Step::Move(to) => paths.extend([path.clone(), to.clone()]),
                _ => paths.push(path.clone()),
            }
        }
        paths
    }
}

/// Whether a step changes what the writes that are queued after it must be checked against: the
/// declared fields, or a domain's limits.
fn changes_rules((path, step): &(Path, Step)) -> bool {
    draft::paths(path, step).any(|path| {
        path.key().is_some_and(|key| is_declarations(&key)) || limits::can_hold_limits(path)
    })
}

fn step_weight(step: &Step) -> usize {
    let bytes = match step {
        Step::Set(value) | Step::IfValue(value) => value.len(),
        Step::Replace(node) | Step::Append(node) | Step::IfNode(node) => node_bytes(node),
        _ => 0,
    };
    1 + bytes / 1024
}

fn node_bytes(node: &Node) -> usize {
    if let Some(value) = node.value() {
        return value.len();
    }
    node.children().iter().map(|(name, child)| FIELD_BYTES + name.len() + node_bytes(child)).sum()
}
