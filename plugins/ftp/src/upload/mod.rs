//! Receiving a file under a hidden name, within the quota.

mod publish;
mod settle;

use std::{
    fs::File,
    io::{self, Read, Write},
    time::Duration,
};

use rosterd_ftp_user::Right;
use rustix::fs::OFlags;

use self::settle::Settlement;
use crate::{
    account::{Account, Terms},
    browse,
    disk::{Entry, Folder, optional},
    place::Place,
    quota::Reservation,
    record::{Record, commit},
    refusal::{Refusal, Result},
    sections::Sections,
    tally::{Moved, if_exists},
    ticket::Ticket,
    transfer::Transfer,
};

/// How much is written to the file at a time.
const CHUNK: usize = 256 << 10;

/// How much of the file that is there an upload keeps.
pub enum Start {
    At(u64),
    End,
}

struct Upload<'a> {
    account: &'a Account,
    terms: Terms,
    section: String,
    place: &'a Place,
    /// Where the file is while it arrives.
    folder: Folder,
    /// How much of the old file is kept.
    offset: i64,
    /// The file under the final name and its record, as last seen.
    old: Option<Entry>,
    record: Record,
    moved: Moved,
    settlement: Settlement,
}

pub async fn receive(
    account: &Account,
    place: &Place,
    start: Start,
    transfer: Transfer<'_>,
) -> Result<()> {
    let terms = account.permit(Right::Upload).await?;
    browse::refuse_message_name(place)?;
    let (folder, name) = account.home.parent_of(place)?;
    let old = folder.occupant(name)?;
    let size = old.map_or(0, |old| old.size);
    let offset = if let Start::At(offset) = start { offset } else { size };
    let offset = (offset <= size).then_some(offset.cast_signed()).ok_or(Refusal::PastEnd)?;
    check_overwrite(&terms, old, offset)?;
    let section = Sections::read(account.host).await?.of(place).to_owned();
    let record = Record::read(account.host, place).await?;
    if old.is_some() && record.holder(&account.name) != account.name {
        // Adding to a file takes it from its owner, as deleting it would.
        terms.require(Right::Delete)?;
    }
    // A read-only listener, a frozen mount or an outage shows only in a write.
    commit(account.host, &if_exists(&account.name)?).await?;
    let ticket = Ticket::issue(&account.root, &account.name)?;
    let reservation = Reservation::new(account, terms.quota(), &ticket.name).await?;
    let (settlement, moved) = (Settlement::new(ticket, reservation), Moved::default());
    let mut upload =
        Upload { account, terms, section, place, folder, offset, old, record, moved, settlement };

    let server = &transfer.connection.server;
    let stored = upload.store(transfer).await;
    if stored.is_err() {
        optional(upload.folder.remove_file(&upload.settlement.ticket.part()))?;
    }
    let Upload { moved, settlement, .. } = upload;
    settlement.close(server).await?;
    stored?;
    if moved.whole { Ok(()) } else { Err(Refusal::Broken) }
}

/// Writing over bytes destroys them as surely as deleting them does.
fn check_overwrite(terms: &Terms, old: Option<Entry>, offset: i64) -> Result<()> {
    if old.is_some_and(|old| old.bytes() > offset) { terms.require(Right::Delete) } else { Ok(()) }
}

impl Upload<'_> {
    async fn store(&mut self, transfer: Transfer<'_>) -> Result<()> {
        let (mut part, mut chunk) = (self.begin()?, Vec::with_capacity(CHUNK));
        let (server, mut data) = (&transfer.connection.server, transfer.open().await?);
        let grace = Duration::from_millis(if self.replaces_bytes() { 10 } else { 1 });
        // What arrived is kept to be resumed, unless it would replace something or the user is barred.
        let resumable =
            |refusal: &Refusal| matches!(refusal, Refusal::Broken) || *server.stopping.borrow();
        while !self.moved.whole {
            chunk.clear();
            match data.receive(&mut chunk, grace).await {
                Ok(whole) => self.moved.whole = whole,
                Err(refusal)
                    if resumable(&refusal) && self.moved.bytes > 0 && !self.replaces_bytes() =>
                {
                    break;
                }
                Err(refusal) => return Err(refusal),
            }
            self.moved.bytes += chunk.len() as i64;
            self.reserve().await?;
            part.write_all(&chunk)?;
        }
        // Closing first sends the data to a network file system, which may change the file's time.
        drop(part);
        self.publish().await
    }

    /// Makes the hidden file. A resumed one starts as a copy, so the old stays whole until the end.
    fn begin(&self) -> Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut part = self.folder.open(&self.settlement.ticket.part(), flags)?;
        if self.offset > 0 {
            let (old, entry) = self.folder.read(self.place)?;
            if Some(entry) != self.old {
                return Err(Refusal::Busy);
            }
            io::copy(&mut old.take(self.offset.cast_unsigned()), &mut part)?;
        }
        Ok(part)
    }

    fn replaces_bytes(&self) -> bool {
        self.old.is_some_and(|old| old.bytes() > self.offset)
    }

    /// Holds what the file so far will add to the usage.
    async fn reserve(&mut self) -> Result<()> {
        let own = self.old.filter(|_| self.record.owner() == Some(&self.account.name));
        let growth = self.offset + self.moved.bytes - own.map_or(0, |old| old.bytes());
        self.settlement.reservation.cover(growth).await
    }
}
