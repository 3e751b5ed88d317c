//! An upload while its bytes arrive.

use std::{
    io,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use super::{
    content::Content,
    destination::Destination,
    plan::{Plan, Start},
};
use crate::{
    account::Account,
    attributes::NewAttributes,
    counters::{Direction, Progress},
    disk::Entry,
    error::{FileError, Result},
    intent::{Action, Uploaded, WrittenIntent},
    marker::{Marker, UPLOADS},
    partial::Registration,
    quota::Reservation,
    report::TransferReport,
};

/// No file gets longer than this, so that the sizes of a user's files add up within a counter.
const MAX_SIZE: u64 = 1 << 46;

/// The most separate ranges that one upload writes.
const MAX_RANGES: usize = 1024;

/// A file that is arriving. It must be [finished](Upload::finish).
pub struct Upload<'a> {
    pub(super) account: &'a Account,
    pub(super) plan: Plan<'a>,
    pub(super) content: Content,
    pub(super) destination: Destination,
    /// Present while other connections can find the upload in order to resume it.
    pub(super) registration: Option<Registration>,
    pub(super) marker: Marker,
    pub(super) reservation: Reservation,
    /// An append in place has one from its start, since its bytes stay if the server is killed.
    pub(super) intent: Option<WrittenIntent>,
    pub(super) progress: Progress,
    pub(super) attributes: NewAttributes,
    pub(super) report: TransferReport<'a>,
    /// Whether an earlier part of the same open file has been stored, and counted as the file.
    pub(super) is_continuation: bool,
    last_write: Instant,
}

impl<'a> Upload<'a> {
    /// How often a client that is silent should be [checked on](Upload::check_while_silent).
    pub const CHECK_EVERY: Duration = Duration::from_millis(250);

    /// Opens the file. `first_offset` is where the first write goes, if the plan leaves that open.
    pub async fn begin(mut plan: Plan<'a>, first_offset: Option<u64>) -> Result<Self> {
        let account = plan.location.account;
        let marker = Marker::create(&account.root, UPLOADS, account.user.identity.as_bytes())?;
        let open = async {
            let quota = plan.location.profile.quota;
            let reservation =
                Reservation::new(account.host, account.name(), quota, &marker.id).await?;
            Ok((reservation, plan.open(&marker, first_offset).await?))
        };
        let (reservation, (destination, registration)) = match open.await {
            Ok(opened) => opened,
            Err(error) => {
                marker.remove()?;
                return Err(error);
            }
        };
        let mut upload = Self {
            account,
            content: Content::new(plan.old_size(), plan.kept),
            report: TransferReport::begin(
                account,
                &plan.location.path,
                &plan.location.asked,
                Direction::Upload,
            ),
            plan,
            destination,
            registration,
            marker,
            reservation,
            intent: None,
            progress: Progress::default(),
            attributes: NewAttributes::default(),
            is_continuation: false,
            last_write: Instant::now(),
        };
        if upload.destination.is_in_place() {
            let so_far = upload.describe(upload.destination.entry()?.inode);
            let change =
                Action::Append { so_far, stamp: upload.plan.record.stamp().map(Into::into) };
            upload.intent = Some(WrittenIntent::create(&account.root, &account.user, change)?);
        }
        Ok(upload)
    }

    /// Notes for the transfer log that line ends are converted.
    pub fn mark_as_text(&mut self) {
        self.report.is_text = true;
    }

    /// The bytes that have been written.
    pub fn received(&self) -> u64 {
        self.progress.bytes
    }

    /// The size that the file will have if the upload is kept.
    pub fn file_size(&self) -> u64 {
        self.content.size
    }

    /// Whether keeping the upload would destroy a part of the file that is there.
    pub fn destroys_old_bytes(&self) -> bool {
        self.content.destroys_old_bytes()
    }

    /// Writes after the end of the file.
    pub async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_at(self.content.size, bytes).await
    }

    /// Whether this upload can change the file at `offset`. If not, it takes a new one.
    pub(crate) fn can_change_at(&self, offset: u64) -> bool {
        let is_in_old_part = self.destination.is_in_place() && offset < self.content.old_size;
        !is_in_old_part && self.content.range_count() < MAX_RANGES
    }

    pub(crate) async fn write_at(&mut self, mut offset: u64, bytes: &[u8]) -> Result<()> {
        if matches!(self.plan.start, Start::End { .. }) {
            offset = self.content.size;
        }
        let end = offset.saturating_add(bytes.len() as u64);
        self.check_change(offset, end).await?;
        self.content.note_write(offset..end);
        self.progress.bytes += bytes.len() as u64;
        self.reserve(self.copies_at_end()).await?;
        self.destination.write_at(offset, bytes)?;
        self.last_write = Instant::now();
        Ok(())
    }

    /// Waits until the user's rate allows for `bytes` more.
    pub async fn keep_to_rate(&mut self, bytes: usize) -> Result<()> {
        if let Some(rate) = &self.plan.rate {
            self.account.pause(rate.pause_for(bytes)).await?;
            self.last_write = Instant::now();
        }
        Ok(())
    }

    pub(crate) async fn set_size(&mut self, size: u64) -> Result<()> {
        self.check_change(size, size).await?;
        self.content.set_size(size);
        self.reserve(self.copies_at_end()).await?;
        self.destination.set_size(size)
    }

    /// Checks a change from the offset `start` on, after which the file reaches at least to `end`.
    async fn check_change(&self, start: u64, end: u64) -> Result<()> {
        if end > MAX_SIZE {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        if start < self.content.kept && !self.destroys_old_bytes() {
            self.plan.location.require_removal().await?;
        }
        Ok(())
    }

    /// Has the file get these attributes at the end.
    pub(crate) fn set_attributes(&mut self, attributes: NewAttributes) {
        self.attributes = attributes.or(self.attributes);
    }

    /// The file as it would be if the upload ended now.
    pub(crate) fn entry(&self) -> Result<Entry> {
        let written = self.destination.entry()?;
        Ok(Entry {
            size: self.content.size,
            mode: self.attributes.mode.unwrap_or(self.plan.old.unwrap_or(written).mode) & 0o777,
            modified: self.attributes.modified.unwrap_or(written.modified),
            ..written
        })
    }

    /// Reads back what this upload has written. It returns none if the file has older bytes too.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<Option<usize>> {
        if self.content.surviving() > 0 {
            return Ok(None);
        }
        Ok(Some(self.destination.file.read_at(buffer, offset)?))
    }

    /// Fails if the upload must end, because its file is gone or another connection resumes it.
    pub fn check_while_silent(&self) -> Result<()> {
        self.destination.check_not_removed()?;
        match &self.registration {
            Some(registration) if registration.must_give_way(self.last_write.elapsed())? => {
                Err(FileError::Interrupted)
            }
            _ => Ok(()),
        }
    }

    /// Whether a hidden file would be copied into the existing one if the upload ended now.
    fn copies_at_end(&self) -> bool {
        self.content.surviving() > 0 && !self.destination.is_in_place()
    }

    /// Reserves the most that the upload so far adds to the disk, or in the end to the usage. A file
    /// that it replaces makes no room, because both are on disk until the end.
    pub(super) async fn reserve(&mut self, will_copy: bool) -> Result<()> {
        let content = &self.content;
        let growth = content.size.saturating_sub(content.old_size);
        let on_disk = content.written() + if will_copy { growth } else { 0 };
        let is_counted = self.plan.record.is_owned_by(&self.account.user.identity);
        let in_usage = if is_counted { growth } else { content.size };
        self.reservation.reserve(on_disk.max(in_usage).cast_signed()).await
    }

    /// What the store must learn, once the file with this inode has the final name.
    pub(super) fn describe(&self, inode: u64) -> Uploaded {
        Uploaded {
            path: self.plan.location.path.clone(),
            inode,
            size: self.content.size,
            old_size: self.plan.old.map(|old| old.size),
            surviving: self.content.surviving(),
            earning: self.content.written(),
            progress: Progress {
                complete: self.progress.complete && !self.is_continuation,
                ..self.progress
            },
            section: self.plan.section.clone(),
            ratio: self.plan.location.profile.ratio(&self.plan.section),
        }
    }
}
