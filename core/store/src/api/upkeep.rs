//! The upkeep of the indexes and the history: by a server, and by commands, since a store may have no
//! server.

use std::{sync::Arc, time::Instant};

use rosterd_plugin::Result;

use super::Store;
use crate::{clock::DEADLINE, index::keeper::Build, mount::Mount, upkeep::Upkeep};

impl Store {
    /// For a server: keeps the indexes complete and the history pruned, until the store is closed.
    pub fn start_upkeep(&self) -> Result<()> {
        for mount in self.all_mounts().filter(|mount| !mount.writer.is_frozen()) {
            mount.upkeep.start_thread()?;
        }
        Ok(())
    }

    /// Brings the indexes up to date on the mount that holds `collection`. Before many commits this
    /// saves catching up with them afterwards.
    pub async fn prepare_indexes(&self, collection: &str) -> Result<()> {
        let prepare = |upkeep: &Upkeep| upkeep.keeper.lock().make_current();
        unless_in_file(self.mount_of_any(collection)?, prepare).await
    }

    /// Brings the indexes up to date on each mount that this instance has written to. With
    /// `prune_history` it also removes the history there that is too old.
    pub async fn finish_writing(&self, prune_history: bool) -> Result<()> {
        for mount in self.shared.mounts.iter().filter(|mount| mount.planner.has_committed()) {
            if mount.planner.checkpoint_is_behind() {
                unless_in_file(mount, |upkeep| upkeep.keeper.lock().catch_up(Build::IfSmall))
                    .await?;
            }
            if prune_history {
                unless_in_file(mount, Upkeep::prune_history).await?;
            }
        }
        Ok(())
    }

    /// Compares the indexes of each mount with its records and corrects them. Gives how many entries
    /// it added or removed.
    pub async fn repair_indexes(&self) -> Result<u64> {
        let mut corrected = 0;
        for mount in self.shared.mounts.iter().filter(|mount| !mount.writer.is_frozen()) {
            corrected += unless_in_file(mount, |upkeep| upkeep.keeper.lock().repair()).await?;
        }
        Ok(corrected)
    }
}

/// Does some upkeep on the scan stage, since it blocks. A file store needs none.
async fn unless_in_file<T: Default + Send + 'static>(
    mount: &Mount,
    work: fn(&Upkeep) -> Result<T>,
) -> Result<T> {
    let upkeep = Arc::clone(&mount.upkeep);
    let run = move || {
        let is_file = upkeep.connection.open(Instant::now() + DEADLINE)?.rewrites_store;
        if is_file { Ok(T::default()) } else { work(&upkeep) }
    };
    mount.scanner.run(run).await
}
