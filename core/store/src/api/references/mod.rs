//! Writes that need lookups before they can be queued, and so run on a stage of their own.
//!
//! They remove, rename or suspend a record that others depend on, or spell a domain in a way that the
//! store may not. `heirs` protects the users who get rules from a group or a domain. `departure` says
//! what becomes of the fields that name a record, and `update` commits that.

mod departure;
mod heirs;
mod update;

use departure::Departure;
pub use departure::renamed_reference;
use futures_util::future::{BoxFuture, FutureExt};
use rosterd_plugin::{Error, Key, Node, Outcome, Path, Result, Step, Write};
use rosterd_stage::{Limits, Stage};
use tokio::sync::oneshot;

use super::Store;
use crate::{
    clock::Timestamp,
    connection::dropped,
    revocation::wait_for_leases_to_end,
    writer::{Committed, Work},
};

const LIMITS: Limits =
    Limits { queue: 1 << 16, burst: 4096, batch: 64, threads: (1, 1), gather: None };

pub(super) type Operation = BoxFuture<'static, ()>;

pub(super) fn stage() -> Stage<Operation> {
    Stage::new("references", LIMITS, |operations: Vec<Operation>| {
        operations.into_iter().for_each(pollster::block_on);
    })
}

impl Store {
    pub(super) fn needs_lookups(&self, write: &Write) -> bool {
        write.steps.iter().any(|(path, step)| self.may_be_spelt_otherwise(path, step))
            || self.concerns_others(write)
    }

    /// Whether a write removes, renames or suspends a record that others may depend on.
    fn concerns_others(&self, write: &Write) -> bool {
        let takes_record_away = |(path, step): &(Path, Step)| {
            self.heirs_at_stake(path, step).is_some() || Departure::by_step(path, step).is_some()
        };
        write.steps.iter().any(takes_record_away) || self.suspended_record(write).is_some()
    }

    pub(super) fn queue_with_lookups(&self, write: Write) -> BoxFuture<'static, Result<Outcome>> {
        let store = self.clone();
        let (reply, committed) = oneshot::channel();
        let operation = async move { drop(reply.send(store.write_with_lookups(write).await)) };
        let queued = self.shared.operations.submit(operation.boxed(), 1);
        async move {
            queued.map_err(Error::unavailable)?;
            let committed = committed.await.unwrap_or_else(|_| Err(dropped()))?;
            if let Some(revoked_at) = committed.revoked_at {
                wait_for_leases_to_end(revoked_at).await;
            }
            Ok(committed.outcome)
        }
        .boxed()
    }

    async fn write_with_lookups(&self, write: Write) -> Result<Committed> {
        let write = self.with_stored_spellings(write).await?;
        if !self.concerns_others(&write) {
            return self.commit_without_waiting(write).await;
        }
        let store = self.with_actor(self.actor().for_operation());
        let outcome = store.write_for_others(write).await?;
        Ok(Committed { outcome, revoked_at: Some(Timestamp::now()) })
    }

    /// Makes a write that concerns other records.
    async fn write_for_others(&self, write: Write) -> Result<Outcome> {
        let mut departures = Vec::new();
        for (path, step) in &write.steps {
            let departure = Departure::by_step(path, step);
            let takes_heirs_along = departure.as_ref().is_some_and(Departure::is_of_group);
            if !takes_heirs_along && self.heirs_at_stake(path, step).is_some() {
                self.refuse_lifting_rules(path, step, &write).await?;
            }
            departures.extend(departure);
        }
        if departures.is_empty() {
            return self.commit_or_create_suspended(write).await;
        }
        self.commit_with_references(write, departures).await
    }

    /// Commits one of an operation's writes. The operation waits once for all that they revoke.
    async fn commit_step(&self, write: Write) -> Result<Outcome> {
        Ok(self.commit_without_waiting(write).await?.outcome)
    }

    async fn commit_without_waiting(&self, write: Write) -> Result<Committed> {
        let Some(mount) = self.check_write(&write)? else {
            return Ok(Committed { outcome: Outcome::Done(Vec::new()), revoked_at: None });
        };
        mount.writer.queue_without_revoking(Work::Steps(write, self.caller.clone())).await
    }

    /// A record as the store has it now, and not the cache. One that is damaged counts as empty, so that
    /// it can be deleted.
    async fn stored_record(&self, key: &Key) -> Result<Option<Node>> {
        if !self.is_mounted(key.collection()) {
            return Ok(None);
        }
        let json = self.raw_get(vec![key.clone()]).await?.records.pop().flatten();
        Ok(json.map(|json| crate::record::parse(key, &json).unwrap_or_default()))
    }
}
