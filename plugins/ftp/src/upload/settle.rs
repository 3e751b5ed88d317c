//! Bringing the store up to date after an upload, at once or when an outage is over.

use std::{sync::Arc, time::Duration};

use rosterd_plugin::Write;

use crate::{
    Server,
    disk::{Entry, Folder, optional},
    locks::Locks,
    place::Place,
    quota::Reservation,
    record::commit,
    refusal::{Refusal, Result},
    tally::Tally,
    ticket::Ticket,
};

/// What an upload owes the store, whether it succeeded or not.
pub struct Settlement {
    pub ticket: Ticket,
    pub reservation: Reservation,
    pub tally: Tally,
    pub claim: Option<Claim>,
    /// Held until the store has the tally, so that a recount never sees a file without it.
    pub locks: Option<Locks>,
}

/// A record that could not be written when its file got its name.
pub struct Claim {
    pub place: Place,
    pub file: Entry,
    pub write: Write,
    pub credits: Tally,
}

impl Settlement {
    pub fn new(ticket: Ticket, reservation: Reservation) -> Self {
        Self { ticket, reservation, tally: Tally::default(), claim: None, locks: None }
    }

    pub async fn close(mut self, server: &Arc<Server>) -> Result<()> {
        self.reservation.release(&mut self.tally)?;
        self.tally.post(server.host).await;
        if self.claim.is_some() || !self.attempt(server).await {
            self.locks = None;
            let owner = Arc::clone(server);
            server.background.spawn(async move {
                while !self.attempt(&owner).await {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            });
        }
        Ok(())
    }

    /// False if it should be tried again. Any other failure leaves the ticket to the sweep.
    async fn attempt(&mut self, server: &Server) -> bool {
        match self.finish(server).await {
            Err(refusal) if refusal.is_outage() || matches!(refusal, Refusal::Busy) => {
                return false;
            }
            Err(refusal) => log::error!("ftp: an upload by {:?}: {refusal}", self.ticket.user),
            Ok(()) => {}
        }
        true
    }

    async fn finish(&mut self, server: &Server) -> Result<()> {
        // This comes first so that no lock is taken while the outage lasts.
        self.tally.flush(server.host).await?;
        if let Some(claim) = &self.claim {
            let root = Folder::root(&server.config.root)?;
            let _locks = Locks::names(&root, &[&claim.place]).await?;
            let file = optional(root.read(&claim.place))?.map(|(_, entry)| entry);
            if file == Some(claim.file) && commit(server.host, &claim.write).await? {
                claim.credits.post(server.host).await;
            }
            self.claim = None;
        }
        self.reservation.erase().await?;
        self.ticket.void()
    }
}
