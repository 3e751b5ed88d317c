//! The suite that defines what a backend is. `rosterd plugin test URL` runs it through the ABI, and
//! a backend's own tests can call [`check`].

mod alone;
mod handle;
mod memory;
mod together;

use std::{path::PathBuf, sync::Arc, time::Instant};

use handle::{Handle, deadline};
pub use memory::Memory;
use rosterd_plugin::{Answer, Backend, Error, Result, backend::Open, export::guard};

/// Opens the store under test.
pub type Opener<'a> = dyn Fn(&Open, Instant) -> Answer<Box<dyn Backend>> + Sync + 'a;

/// Each check begins with an empty store.
type Check = fn(&Subject) -> Result<()>;

const CHECKS: [(&str, Check); 12] = [
    ("records come back as they were written", alone::records_round_trip),
    ("names are exact", alone::names_are_exact),
    ("the longest name and the largest record fit", alone::limits_fit),
    ("pages come in name order", alone::pages_are_ordered),
    ("each commit is the next revision", alone::revisions_count_commits),
    ("every change is reported", alone::changes_are_complete),
    ("an unknown cursor is a resync", alone::unknown_cursors_resync),
    ("records outlive the instance that wrote them", together::reopening_keeps_records),
    ("an instance sees another's writes", together::instances_share_the_store),
    ("no update is lost", together::no_update_is_lost),
    ("a read is as of one revision", together::reads_are_snapshots),
    ("a follower skips no change", together::followers_skip_nothing),
];

struct Subject<'a> {
    opener: &'a Opener<'a>,
    options: Open,
}

impl Subject<'_> {
    fn open(&self) -> Result<Handle> {
        let opened = (self.opener)(&self.options, deadline())?.found();
        opened
            .map(Handle)
            .ok_or_else(|| Error::invalid("a store that exists was reported as absent"))
    }
}

/// Runs the suite on a store that it creates or finds empty, and leaves it empty. Each check's name
/// and result goes to `report`. It is an error if the store holds data or cannot be opened.
pub fn run(url: &str, opener: &Opener, mut report: impl FnMut(&str, Result<()>)) -> Result<()> {
    let options =
        Open { url: url.into(), folder: PathBuf::new(), create: true, signal: Arc::new(|| {}) };
    let mut subject = Subject { opener, options };
    if let Some(collection) = subject.open()?.0.collections(deadline())?.first() {
        return Err(Error::invalid(format!(
            "the store holds data, in /{collection}: the suite needs an empty one"
        )));
    }
    subject.options.create = false;
    for (name, check) in CHECKS {
        let checked = guard(|| check(&subject));
        report(name, checked.and(guard(|| subject.open()?.clear())));
    }
    Ok(())
}

/// Runs the suite on `B`, without the ABI. An error lists the checks that failed.
pub fn check<B: Backend>(url: &str) -> Result<()> {
    let opener = |options: &Open, deadline| {
        Ok(B::open(options, deadline)?.map(|opened| Box::new(opened) as _))
    };
    let mut failures = Vec::new();
    run(url, &opener, |name, result| {
        failures.extend(result.err().map(|error| format!("{name}: {error}")))
    })?;
    if failures.is_empty() { Ok(()) } else { Err(Error::invalid(failures.join("\n"))) }
}
