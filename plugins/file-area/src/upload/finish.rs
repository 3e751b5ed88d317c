//! The end of an upload: the file gets its name and its record, or is discarded.

use tokio::time::sleep;

use super::{destination::Install, replacement, writing::Upload};
use crate::{
    account::Account,
    attributes::where_permitted,
    counters::{RETRY_AFTER, user_field},
    disk::{Entry, Folder},
    error::{FileError, Result},
    intent::{Action, WrittenIntent},
    locks::{LockMode, Locks},
    partial,
    path::AreaPath,
    report::UploadSummary,
};

/// Makes the name of a file that has been published durable.
fn sync_name(account: &Account, path: &AreaPath) -> Result<()> {
    let (folder, _) = account.root.parent_of(path)?;
    folder.sync()
}

impl<'a> Upload<'a> {
    /// Does the slow part of storing the file, which needs no lock and can still be discarded.
    pub fn flush(&mut self) -> Result<()> {
        self.destination.flush()?;
        // Bytes that are to be copied into the old file are synced there.
        if self.destination.is_in_place() || self.content.surviving() == 0 {
            self.destination.sync()?;
        }
        Ok(())
    }

    /// Ends the upload. `received` says whether all of it has arrived, and the result whether all of
    /// it is stored. A part is kept to be resumed if the connection broke or the server is stopping,
    /// unless it would replace something.
    pub async fn finish(self, received: Result<()>) -> Result<()> {
        let mut summary = UploadSummary::default();
        let stored = self.store(received, &mut summary).await;
        summary.announce(stored.is_ok());
        stored
    }

    /// As [`Upload::finish`], but it only adds to `summary`, since more of the file may follow.
    pub(crate) async fn store(
        mut self,
        received: Result<()>,
        summary: &mut UploadSummary<'a>,
    ) -> Result<()> {
        self.is_continuation = summary.has_stored();
        let account = self.account;
        let published = match received {
            Ok(()) => {
                self.progress.complete = true;
                self.publish().await
            }
            Err(error) if self.keeps_bytes_after(&error) => self.publish_part().await,
            Err(error) => Err(error),
        };
        if published.is_err() {
            self.progress.complete = false;
        }
        let stored_size = published.is_ok().then_some(self.content.size);
        self.report.path = self.plan.location.path.clone();
        summary.add(self.report, self.progress.bytes, stored_size);
        let mut counters = account.counters();
        self.reservation.release(&mut counters);

        // The locks are held until the store has the counters, so that no recount sees the new file
        // with the old usage.
        let (stored, is_settled) = match published {
            Ok((_locks, intent)) => {
                self.registration = None;
                let synced = if self.destination.is_in_place() {
                    Ok(())
                } else {
                    sync_name(account, &self.plan.location.path)
                };
                let is_settled = account.settle(intent, &counters).await;
                self.plan.location.remember().await;
                (synced, is_settled)
            }
            Err(error) => {
                // If this fails, the marker stays, and a recount cleans up.
                self.destination.discard(&self.content)?;
                self.registration = None;
                if let Some(intent) = self.intent.take() {
                    intent.marker.remove()?;
                }
                (Err(error), counters.save(account.host).await.is_ok())
            }
        };
        if is_settled && self.reservation.is_exact() {
            self.marker.remove()?;
        } else {
            // The marker is left for a recount, once the store has what was reserved in the outage.
            let host = account.host;
            let record = user_field(account.name(), &[])?;
            let marker = self.marker;
            account.area.runtime.spawn(async move {
                while host.flush(&record).await.is_err_and(|error| !error.kind().is_refusal()) {
                    sleep(RETRY_AFTER).await;
                }
                drop(marker);
            });
        }
        stored?;
        if self.progress.complete { Ok(()) } else { Err(FileError::Interrupted) }
    }

    fn keeps_bytes_after(&self, error: &FileError) -> bool {
        let was_cut_off = match error {
            FileError::Interrupted => true,
            FileError::SessionEnded => *self.account.area.stopping.borrow(),
            _ => false,
        };
        let has_new_bytes = self.content.size_without_holes() > self.content.kept;
        was_cut_off && has_new_bytes && !self.destroys_old_bytes()
    }

    /// A client resumes at the end of what it finds, so that must have no holes. Nor does a part get
    /// the time and the mode of the whole file.
    async fn publish_part(&mut self) -> Result<(Locks, WrittenIntent)> {
        let size = self.content.size_without_holes();
        if size < self.content.size {
            self.set_size(size).await?;
        }
        self.attributes = Default::default();
        self.publish().await
    }

    async fn publish(&mut self) -> Result<(Locks, WrittenIntent)> {
        self.flush()?;
        let root = &self.account.root;
        let lock = async |path: &AreaPath| Locks::names(root, &[path]).await;
        let locks = self.plan.location.lock_claimed_name(Some(&self.marker.id), lock).await?;
        let path = self.plan.location.path.clone();
        // The folder may have been renamed while the file arrived, so it is opened again.
        let (folder, name) = root.parent_of(&path)?;
        self.check_old_file(&folder, name).await?;
        let install = match self.plan.old {
            Some(_) => self.destination.prepare_for(&folder, name, &self.content)?,
            None => self.destination.prepare_as_new(&folder, self.plan.location.creation()?)?,
        };
        let will_copy = matches!(install, Install::CopyInto(_));
        if will_copy && let Some(old) = self.plan.old {
            partial::refuse_during_append(root, &path, old)?;
        }
        self.reserve(will_copy).await?;
        for user in [self.plan.location.user()].into_iter().chain(self.plan.record.owner()) {
            locks.user(user, LockMode::Shared).await?;
        }
        let intent = self.install(&install, &folder, name)?;
        if let Some(old) = self.plan.old {
            // A note that stays is about a version that is gone, and is removed in time.
            drop(replacement::end(root, self.plan.location.user(), old));
        }
        Ok((locks, intent))
    }

    /// Looks at what has the final name now, which may have changed while the file arrived. Only a
    /// complete upload of a whole file can go on if it has.
    async fn check_old_file(&mut self, folder: &Folder, name: &str) -> Result<()> {
        if self.destination.is_in_place() {
            return self.destination.check_is_at(folder, name);
        }
        let plan = &mut self.plan;
        let current = partial::accounted_file(&self.account.root, &plan.location.path)?;
        if current != plan.old {
            if !plan.start.is_whole_file() || !self.progress.complete {
                return Err(FileError::Busy);
            }
            plan.old = current;
            plan.record = plan.location.record().await?;
            self.content.old_size = plan.old_size();
        }
        match current {
            Some(_) => plan.check_write(self.content.destroys_old_bytes()).await,
            None => Ok(()),
        }
    }

    fn install(&mut self, install: &Install, folder: &Folder, name: &str) -> Result<WrittenIntent> {
        let file = match install {
            Install::CopyInto(target) => {
                // The file keeps its inode, so an intent could not tell whether this has happened.
                self.destination.copy_into(target, &self.content)?;
                target
            }
            Install::Nothing | Install::Rename => &*self.destination.file,
        };
        where_permitted(self.attributes.apply(file))?;
        let change = Action::Upload(self.describe(Entry::of(file)?.inode));
        if let Some(mut intent) = self.intent.take() {
            intent.update(change)?;
            return Ok(intent);
        }
        let intent = WrittenIntent::create(&self.account.root, &self.account.user, change)?;
        match install {
            Install::Rename => intent.carry_out(|_| self.destination.rename_to(folder, name)),
            Install::Nothing | Install::CopyInto(_) => Ok(intent),
        }
    }
}
