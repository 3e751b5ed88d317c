//! Giving a file that has arrived its name and its record.

use rosterd_plugin::Write;

use super::{Upload, check_overwrite, settle::Claim};
use crate::{
    change::on_disk,
    locks::{Hold, Locks, Patience},
    record::{Earnings, Record, commit},
    refusal::{Refusal, Result},
    tally::{Tally, USAGE},
};

impl Upload<'_> {
    pub(super) async fn publish(&mut self) -> Result<()> {
        let (account, part) = (self.account, self.settlement.ticket.part());
        let mut locks = Locks::names(&account.root, &[self.place]).await?;
        // The folder may have been renamed, and the file replaced, while this one arrived.
        let (folder, name) = account.home.parent_of(self.place)?;
        let (new, old) = (self.folder.entry(&part)?, folder.occupant(name)?);
        if old != self.old {
            if self.offset > 0 || !self.moved.whole {
                return Err(Refusal::Busy);
            }
            check_overwrite(&self.terms, old, 0)?;
            (self.old, self.record) = (old, Record::read(account.host, self.place).await?);
        }
        locks.user(&account.name, Hold::Shared).await?;

        let patience = Patience::new();
        let (mut tally, write, recorded) = loop {
            locks.user(self.record.holder(&account.name), Hold::Shared).await?;
            self.reserve().await?;
            let (tally, write) = self.plan()?;
            let mut guarded = self.record.unchanged(Write::new())?;
            guarded.steps.extend_from_slice(&write.steps);
            match commit(account.host, &guarded).await {
                Ok(true) => break (tally, write, true),
                Ok(false) => patience.wait().await?,
                Err(refusal) if refusal.is_outage() => break (tally, write, false),
                Err(refusal) => return Err(refusal),
            }
            self.record = Record::read(account.host, self.place).await?;
        };
        let renamed = self.folder.rename(&part, &folder, name);
        on_disk(account.host, renamed, self.record.restore(Write::new())).await?;

        // Credits wait for the record, without which a delete could not take them back.
        let mut later = Tally::default();
        let credits = if recorded { &mut tally } else { &mut later };
        credits.credit(&account.name, &self.section, self.credits())?;
        self.settlement.claim = (!recorded).then(|| Claim {
            place: self.place.clone(),
            file: new,
            write,
            credits: later,
        });
        (self.settlement.tally, self.settlement.locks) = (tally, Some(locks));
        Ok(())
    }

    fn credits(&self) -> i64 {
        self.terms.ratio(&self.section).saturating_mul(self.moved.bytes)
    }

    /// What changes on users, but for new credits, and in the file's record.
    fn plan(&self) -> Result<(Tally, Write)> {
        let (user, mut tally) = (&self.account.name, Tally::default());
        let mut earnings = match self.old {
            Some(old) => self.record.retire(user, old, self.offset, &mut tally)?,
            None => Earnings::new(),
        };
        if self.credits() > 0 {
            let earned = earnings.entry(self.section.clone()).or_default();
            earned.credits = earned.credits.saturating_add(self.credits());
            earned.ratio = earned.ratio.max(self.terms.ratio(&self.section));
        }
        tally.add(user, USAGE, self.offset + self.moved.bytes)?;
        tally.transfer(user, &self.section, "uploaded", self.moved)?;
        let stamp = &self.settlement.ticket.name;
        Ok((tally, self.record.claim(user, stamp, &earnings, self.offset == 0)?))
    }
}
