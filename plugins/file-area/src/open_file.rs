//! A file that a client keeps open, to read and write at any offset.
//!
//! Its writes make up one [`Upload`], and its reads one [`Download`], which end when it is closed. A
//! few things end an upload earlier, such as a read of the old bytes. The next write begins another,
//! and they are all reported as one.

use crate::{
    account::Account,
    attributes::NewAttributes,
    browse, change,
    disk::Entry,
    download::{self, Download, Source},
    error::{FileError, Result},
    location::{LastLink, Location},
    path::ClientPath,
    report::UploadSummary,
    upload::{Plan, Start, Upload},
};

/// How a client opens a file. The fields mean what the flags of `open(2)` do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "each is a well-known flag")]
pub struct OpenOptions {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub create: bool,
    pub truncate: bool,
    pub exclusive: bool,
}

enum Writing<'a> {
    Idle,
    /// It has been checked, and nothing has been written yet.
    Planned(Box<Plan<'a>>),
    Active(Box<Upload<'a>>),
    /// Bytes have been lost, so every later call fails too.
    Failed,
}

/// An open file. It must be [closed](OpenFile::close).
pub struct OpenFile<'a> {
    account: &'a Account,
    path: ClientPath,
    options: OpenOptions,
    writing: Writing<'a>,
    uploaded: UploadSummary<'a>,
    reading: Option<Source<'a>>,
    /// The lowest and the highest offset that reads have reached.
    read_span: Option<(u64, u64)>,
}

impl<'a> OpenFile<'a> {
    /// Opens a file. One that is created gets `attributes`, with the umask applied to its mode.
    pub async fn open(
        account: &'a Account,
        path: ClientPath,
        options: OpenOptions,
        mut attributes: NewAttributes,
    ) -> Result<Self> {
        let mut file = Self {
            account,
            path,
            options,
            writing: Writing::Idle,
            uploaded: UploadSummary::default(),
            reading: None,
            read_span: None,
        };
        if !options.write {
            file.reading = Some(download::open(account, &file.path).await?);
            return Ok(file);
        }
        let start = match options {
            OpenOptions { create: true, exclusive: true, .. } => Start::NewFile,
            OpenOptions { truncate: true, .. } => Start::At(0),
            _ => file.later_start(),
        };
        let plan = Plan::new(account, &file.path, start).await?;
        let is_new = plan.existing_file().is_none();
        if is_new && !options.create {
            return Err(FileError::NotFound);
        }
        if !is_new && !options.truncate {
            file.writing = Writing::Planned(plan.into());
            return Ok(file);
        }
        let mut upload = Upload::begin(plan, None).await?;
        if is_new {
            attributes.mode = attributes.mode.map(|mode| account.area.umask.mask(mode));
            upload.set_attributes(attributes);
        }
        file.writing = Writing::Active(upload.into());
        Ok(file)
    }

    /// Where it is.
    pub fn path(&self) -> &ClientPath {
        &self.path
    }

    /// Notes that the client has renamed it.
    pub async fn follow_rename(&mut self, path: ClientPath) {
        if self.uploaded.has_stored()
            && let Ok(location) = Location::find(self.account, &path, LastLink::Target).await
        {
            self.uploaded.move_to(location.path);
        }
        self.path = path;
    }

    /// Ends an upload. After a failure no other can follow, so that is reported at once.
    async fn store(&mut self, upload: Box<Upload<'a>>, received: Result<()>) -> Result<()> {
        let stored = upload.store(received, &mut self.uploaded).await;
        if stored.is_err() {
            self.uploaded.announce(false);
        }
        stored
    }

    fn later_start(&self) -> Start {
        if self.options.append { Start::End { expected_size: None } } else { Start::Anywhere }
    }

    /// Whether it has changes that others do not see yet.
    pub fn is_uploading(&self) -> bool {
        matches!(self.writing, Writing::Active(_))
    }

    /// Takes out the upload that can change the file at `offset`. Until it is put back, the file counts
    /// as failed.
    async fn take_upload(&mut self, offset: u64) -> Result<Box<Upload<'a>>> {
        if !self.options.write {
            return Err(FileError::Denied);
        }
        self.finish_reading().await;
        if matches!(&self.writing, Writing::Active(upload) if !upload.can_change_at(offset)) {
            self.commit().await?;
        }
        let plan = match std::mem::replace(&mut self.writing, Writing::Failed) {
            Writing::Active(upload) => return Ok(upload),
            Writing::Failed => return Err(FileError::Interrupted),
            Writing::Planned(plan) => *plan,
            Writing::Idle => Plan::new(self.account, &self.path, self.later_start()).await?,
        };
        if plan.existing_file().is_none() {
            return Err(FileError::NotFound);
        }
        Ok(Upload::begin(plan, Some(offset)).await?.into())
    }

    /// Puts the upload back if its change has worked, and otherwise ends it.
    async fn put_back(&mut self, upload: Box<Upload<'a>>, changed: Result<()>) -> Result<()> {
        if changed.is_err() {
            return self.store(upload, changed).await;
        }
        self.writing = Writing::Active(upload);
        Ok(())
    }

    /// Writes at `offset`, or at the end of a file that was opened to append.
    pub async fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let appends = self.options.append;
        let mut upload = self.take_upload(if appends { u64::MAX } else { offset }).await?;
        let write = async {
            upload.keep_to_rate(bytes.len()).await?;
            if appends { upload.append(bytes).await } else { upload.write_at(offset, bytes).await }
        };
        let written = write.await;
        self.put_back(upload, written).await
    }

    /// Cuts the file off, or extends it with zeros.
    pub async fn set_size(&mut self, size: u64) -> Result<()> {
        if self.entry().await?.size == size {
            return Ok(());
        }
        if self.options.append {
            return Err(FileError::Denied);
        }
        let mut upload = self.take_upload(size).await?;
        let resized = upload.set_size(size).await;
        self.put_back(upload, resized).await
    }

    /// Sets its mode or its times.
    pub async fn set_attributes(&mut self, attributes: NewAttributes) -> Result<()> {
        match &mut self.writing {
            Writing::Active(upload) => upload.set_attributes(attributes),
            Writing::Failed => return Err(FileError::Interrupted),
            _ => _ = change::set_attributes(self.account, &self.path, attributes).await?,
        }
        Ok(())
    }

    /// The file as this client sees it.
    pub async fn entry(&self) -> Result<Entry> {
        match (&self.writing, &self.reading) {
            (Writing::Active(upload), _) => upload.entry(),
            (_, Some(Source::File(download))) => Entry::of(&download.file),
            _ => Ok(browse::stat(self.account, &self.path).await?.entry),
        }
    }

    /// Fills `buffer` from `offset` on, and gives how many bytes there were.
    pub async fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        if self.options.write && !self.options.read {
            return Err(FileError::Denied);
        }
        if offset > i64::MAX.cast_unsigned() / 2 {
            return Ok(0);
        }
        if let Writing::Active(upload) = &self.writing {
            if let Some(length) = upload.read_at(offset, buffer)? {
                return Ok(length);
            }
            self.commit().await?;
        }
        let source = match self.reading.take() {
            Some(source) => source,
            None => download::open(self.account, &self.path).await?,
        };
        match self.reading.insert(source) {
            Source::Message(message) => {
                let mut rest = message.text.get(offset as usize..).unwrap_or_default();
                Ok(std::io::Read::read(&mut rest, buffer)?)
            }
            Source::File(download) => {
                let length = download.read_at(offset, buffer).await?;
                if length > 0 || offset == 0 {
                    let (low, high) = self.read_span.unwrap_or((offset, offset));
                    self.read_span = Some((low.min(offset), high.max(offset + length as u64)));
                }
                Ok(length)
            }
        }
    }

    async fn finish_reading(&mut self) {
        let span = self.read_span.take();
        let Some(Source::File(download)) = self.reading.take() else { return };
        match span {
            Some((low, high)) => {
                let is_complete = has_read_to_end(&download, low, high);
                download.finish(is_complete).await;
            }
            None => download.cancel().await,
        }
    }

    async fn finish_writing(&mut self, received: Result<()>) -> Result<()> {
        match std::mem::replace(&mut self.writing, Writing::Failed) {
            Writing::Active(upload) => self.store(upload, received).await?,
            Writing::Failed => return Err(FileError::Interrupted),
            Writing::Idle | Writing::Planned(_) => {}
        }
        self.writing = Writing::Idle;
        Ok(())
    }

    /// Stores what has been written, durably and so that others see it. The file stays open.
    pub async fn commit(&mut self) -> Result<()> {
        self.finish_writing(Ok(())).await
    }

    /// As [`OpenFile::commit`], and reports the upload, because the file is about to go.
    pub async fn conclude_upload(&mut self) -> Result<()> {
        let stored = self.commit().await;
        self.uploaded.announce(stored.is_ok());
        stored
    }

    /// Ends an upload that must give way. Call it [regularly](Upload::CHECK_EVERY).
    pub async fn check_while_silent(&mut self) {
        if let Writing::Active(upload) = &self.writing
            && let Err(error) = upload.check_while_silent()
        {
            drop(self.finish_writing(Err(error)).await);
        }
    }

    /// Closes the file. `ending` is an error if the client has not asked for that, but is gone.
    pub async fn close(mut self, ending: Result<()>) -> Result<()> {
        self.finish_reading().await;
        let was_asked_for = ending.is_ok();
        let stored = self.finish_writing(ending).await;
        self.uploaded.announce(was_asked_for && stored.is_ok());
        stored
    }
}

/// Whether reads from `low` to `high` have covered everything from there to the end of the file.
fn has_read_to_end(download: &Download, low: u64, high: u64) -> bool {
    high >= download.entry.size && download.delivered() >= high - low
}
