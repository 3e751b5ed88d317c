//! Taking a write in: its checks, and the choice between the adder and the writer.

use futures_util::future::{BoxFuture, FutureExt, join_all, ready};
use rosterd_plugin::{Error, Outcome, Path, Result, Step, Write, limits};

use super::Store;
use crate::{
    adder::{AddOrder, Adder, can_be_journalled},
    draft,
    mount::Mount,
    writer::{Work, Writer},
};

/// The queue that a write goes into. Each keeps the order of its own writes.
#[derive(Clone, Copy)]
enum Route<'a> {
    Adder(&'a Adder),
    Writer(&'a Writer),
    /// The write depends on other records, which are looked up first.
    Lookups,
    /// The write has no steps.
    Nowhere,
}

impl Route<'_> {
    fn is_same(self, other: Self) -> bool {
        match (self, other) {
            (Self::Adder(one), Self::Adder(other)) => std::ptr::eq(one, other),
            (Self::Writer(one), Self::Writer(other)) => std::ptr::eq(one, other),
            (Self::Lookups, Self::Lookups) => true,
            _ => false,
        }
    }
}

impl Store {
    /// Queues a write at once; the future gives its outcome once it is durable. It takes effect
    /// even if the future is dropped. For writes that must keep their order, see [`Store::write_all`].
    pub fn write(&self, write: Write) -> BoxFuture<'static, Result<Outcome>> {
        let write = self.with_cached_spellings(write);
        match self.route(&write) {
            Ok(route) => self.queue(route, write, &mut AddOrder::default()),
            Err(error) => ready(Err(error)).boxed(),
        }
    }

    /// As [`Store::write`], but it commits to the backend before it returns, even if every step is an add.
    pub async fn commit(&self, write: Write) -> Result<Outcome> {
        let write = self.with_cached_spellings(write);
        match self.check_write(&write)? {
            Some(_) if self.needs_lookups(&write) => self.queue_with_lookups(write).await,
            Some(mount) => mount.writer.queue(Work::Steps(write, self.caller.clone())).await,
            None => Ok(Outcome::Done(Vec::new())),
        }
    }

    /// Makes writes take effect in the order given, and gives the outcome of each. Each is atomic by
    /// itself, and they share commits where they can.
    pub async fn write_all(&self, writes: Vec<Write>) -> Vec<Result<Outcome>> {
        let mut outcomes = Vec::with_capacity(writes.len());
        let mut under_way = Vec::new();
        let mut current_route = Route::Nowhere;
        let mut add_order = AddOrder::default();
        for write in writes {
            let write = self.with_cached_spellings(write);
            let route = match self.route(&write) {
                Ok(route) => route,
                Err(error) => {
                    under_way.push(ready(Err(error)).boxed());
                    continue;
                }
            };
            if !route.is_same(current_route) {
                outcomes.extend(join_all(under_way.drain(..)).await);
                current_route = route;
                add_order = AddOrder::default();
            }
            under_way.push(self.queue(route, write, &mut add_order));
        }
        outcomes.extend(join_all(under_way).await);
        outcomes
    }

    /// Waits until the store has the adds that this instance has accepted at or below `path`.
    pub async fn flush(&self, path: &Path) -> Result<()> {
        for mount in self.mounts_at(path.collection().as_deref())? {
            if let Some(counters) = &mount.counters
                && counters.last_add_overlapping(path) > 0
            {
                drop(mount.writer.queue(Work::FlushPath(path.clone())).await?);
            }
        }
        Ok(())
    }

    /// Refuses a write that names a secret which this caller may not write. It reads nothing.
    pub fn allow(&self, write: &Write) -> Result<()> {
        self.check_write(write).map(drop)
    }

    /// Fails as a write to `path` would now for want of rights or of a store, but writes nothing.
    pub async fn check_can_write(&self, path: &Path) -> Result<()> {
        self.caller.access.allow(self.schema(), path, &Step::Delete)?;
        for mount in self.mounts_at(path.collection().as_deref())? {
            drop(mount.writer.queue(Work::Flush).await?);
        }
        Ok(())
    }

    fn queue(
        &self,
        route: Route,
        write: Write,
        add_order: &mut AddOrder,
    ) -> BoxFuture<'static, Result<Outcome>> {
        match route {
            Route::Adder(adder) => adder.add(write, add_order),
            Route::Writer(writer) => writer.queue(Work::Steps(write, self.caller.clone())).boxed(),
            Route::Lookups => self.queue_with_lookups(write),
            Route::Nowhere => ready(Ok(Outcome::Done(Vec::new()))).boxed(),
        }
    }

    fn route(&self, write: &Write) -> Result<Route<'_>> {
        let Some(mount) = self.check_write(write)? else { return Ok(Route::Nowhere) };
        let is_for_journal =
            || self.shared.declared.with_schema(|schema| can_be_journalled(write, schema));
        Ok(match &mount.adder {
            _ if self.needs_lookups(write) => Route::Lookups,
            Some(adder) if is_for_journal() => Route::Adder(adder),
            _ => Route::Writer(&mount.writer),
        })
    }

    /// Checks all that can be checked without the records, and finds the write's one mount.
    pub(super) fn check_write(&self, write: &Write) -> Result<Option<&Mount>> {
        let mut first: Option<(&Path, &Mount)> = None;
        for (path, step) in &write.steps {
            self.caller.access.allow(self.schema(), path, step)?;
            check_step(path, step, write.steps.len() == 1).map_err(|error| error.at(path))?;
            for path in draft::paths(path, step) {
                let mount = self.mount(&path.collection().unwrap_or_default())?;
                let (first_path, first_mount) = *first.get_or_insert((path, mount));
                if !std::ptr::eq(mount, first_mount) {
                    return Err(Error::invalid(format!(
                        "{first_path} and {path} are on different mounts, and cannot commit together"
                    )));
                }
            }
        }
        Ok(first.map(|(_, mount)| mount))
    }
}

fn check_step(path: &Path, step: &Step, is_only_step: bool) -> Result<()> {
    if path.depth() == 0 {
        return Err(Error::invalid("the whole tree cannot be written at once: name a collection"));
    }
    if let Step::Move(to) = step {
        if to.starts_with(path) || path.starts_with(to) {
            return Err(Error::invalid("one end of the move lies in the other"));
        }
        if (to.depth() == 1) != (path.depth() == 1) {
            return Err(Error::invalid("only a collection can move to a collection"));
        }
    }
    if path.depth() == 1 {
        check_collection_step(step, is_only_step)?;
    }
    match step {
        Step::Replace(node) => node.check(path.depth()),
        Step::Append(node) => node.check(path.depth() + 1),
        Step::Set(value) if value.len() > limits::RECORD => {
            Err(Error::invalid("the value is over the limit of 4 MiB a record"))
        }
        Step::Take(amount) if *amount < 0 => Err(Error::invalid("cannot take a negative amount")),
        _ => Ok(()),
    }
}

fn check_collection_step(step: &Step, is_only_step: bool) -> Result<()> {
    match step {
        Step::Delete | Step::Move(_) | Step::Replace(_) if !is_only_step => {
            Err(Error::invalid("a write to a whole collection can have no other step"))
        }
        Step::Delete | Step::Move(_) => Ok(()),
        Step::Replace(node) if node.is_empty() || node.value().is_none() => Ok(()),
        _ => Err(Error::invalid(
            "a collection holds records, not a value: write to /<collection>/<name>",
        )),
    }
}
