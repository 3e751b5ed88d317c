//! Answering the requests of one channel.
//!
//! What a client writes shows only when it closes the file. The client itself must see it at once, so
//! a request by path first looks among the files that it is uploading.

use rosterd_file_area::{
    Account, ClientPath, Entry, FileError, NewAttributes, Result,
    browse::{self, Listing},
    change, figures,
    open_file::{OpenFile, OpenOptions},
    rename::{self, Existing},
};

use crate::{
    handles::{HandlePool, Handles, MAX_HANDLES, Opened, Unsent},
    reply::{Replies, Status},
    request::{self, Attributes, MAX_DATA, MAX_PACKET, Request},
};

/// The block size and the longest name that `statvfs` reports.
const BLOCK: u64 = 4096;
const MAX_NAME: u64 = 255;

pub struct Session<'a> {
    account: &'a Account,
    handles: Handles<'a>,
}

fn resolve(path: &[u8]) -> Result<ClientPath> {
    ClientPath::home().resolve(path)
}

impl<'a> Session<'a> {
    pub fn new(account: &'a Account, pool: &HandlePool) -> Self {
        Self { account, handles: Handles::new(pool) }
    }

    pub fn is_uploading(&mut self) -> bool {
        self.handles.files().any(|file| file.is_uploading())
    }

    pub async fn check_silent_uploads(&mut self) {
        for file in self.handles.files() {
            file.check_while_silent().await;
        }
    }

    /// Ends the transfers that the client has left open, as broken ones.
    pub async fn close_files(self, was_ended_by_server: bool) {
        for opened in self.handles.into_opened() {
            if let Opened::File(file) = opened {
                let cause = if was_ended_by_server {
                    FileError::SessionEnded
                } else {
                    FileError::Interrupted
                };
                drop(file.close(Err(cause)).await);
            }
        }
    }

    /// Adds the reply to a packet. It fails if the channel must be closed.
    pub async fn answer(&mut self, packet: &[u8], replies: &mut Replies) -> Result<()> {
        self.account.unless_ended(async {}).await?;
        let (id, request) = request::parse(packet).ok_or(FileError::Interrupted)?;
        if let Err(error) = self.run(id, request, replies).await {
            replies.error(id, &error);
        }
        Ok(())
    }

    async fn run(&mut self, id: u32, request: Request<'_>, replies: &mut Replies) -> Result<()> {
        let account = self.account;
        match request {
            Request::Init => replies.version(),
            Request::Open { path, options, attributes } => {
                replies.handle(id, &self.open(resolve(path)?, options, attributes.new).await?);
            }
            Request::OpenFolder { path } => {
                replies.handle(id, &self.open_folder(resolve(path)?).await?)
            }
            Request::Read { handle, offset, length } => {
                let file = self.handles.current_file(handle).await?;
                let length = MAX_DATA.min(length as usize);
                replies.data(id, length, async |buffer| file.read_at(offset, buffer).await).await?;
            }
            Request::ReadFolder { handle } => match self.handles.get(handle)? {
                Opened::Folder(_, unsent) if unsent.items.len() > 0 => {
                    replies.names(id, &mut unsent.items);
                    if unsent.items.len() == 0 {
                        *unsent = Unsent::default();
                    }
                }
                _ => replies.end_of_file(id),
            },
            Request::Stat { path } => replies.attributes(id, &self.stat(&resolve(path)?).await?),
            Request::StatLink { path } => {
                replies.attributes(id, &self.stat_link(&resolve(path)?).await?);
            }
            Request::StatHandle { handle } => {
                let entry = match self.handles.get(handle)? {
                    Opened::File(_) => self.handles.current_file(handle).await?.entry().await?,
                    Opened::Folder(path, _) => browse::stat(account, path).await?.entry,
                };
                replies.attributes(id, &entry);
            }
            Request::RealPath { path } => replies.path(id, &resolve(path)?.to_bytes()),
            Request::ReadLink { path } => {
                match browse::item(account, &resolve(path)?).await?.link {
                    Some(way) => replies.path(id, &way),
                    None => replies.status(id, Status::Failure, "That is no symlink"),
                }
            }
            Request::Space => {
                let space = figures::space(account).await?;
                let total = space.total.div_ceil(BLOCK);
                let free = space.free / BLOCK;
                // Files are not limited in number, so there can be one for each block.
                replies.numbers(
                    id,
                    &[BLOCK, BLOCK, total, free, free, total, free, free, 0, 0, MAX_NAME],
                );
            }
            Request::Limits => {
                replies
                    .numbers(id, &[MAX_PACKET, MAX_DATA, MAX_DATA, MAX_HANDLES].map(|n| n as u64));
            }
            Request::Unsupported => replies.status(id, Status::Unsupported, "That is not offered"),
            Request::Malformed => {
                replies.status(id, Status::BadMessage, "The request is cut short")
            }
            change => {
                self.change(change).await?;
                replies.status(id, Status::Ok, "Done");
            }
        }
        Ok(())
    }

    /// Runs a request whose reply is only a status.
    async fn change(&mut self, request: Request<'_>) -> Result<()> {
        let account = self.account;
        match request {
            Request::Write { handle, offset, data } => {
                self.handles.current_file(handle).await?.write_at(offset, data).await
            }
            Request::Close { handle } => match self.handles.remove(handle)? {
                Opened::File(file) => file.close(Ok(())).await,
                Opened::Folder(..) => Ok(()),
            },
            Request::Sync { handle } => self.handles.current_file(handle).await?.commit().await,
            Request::SetStat { attributes, .. } | Request::SetStatHandle { attributes, .. }
                if attributes.is_only_owner =>
            {
                Err(FileError::Denied)
            }
            Request::SetStat { path, attributes } => {
                self.set_stat(resolve(path)?, attributes).await
            }
            Request::SetStatHandle { handle, attributes } => match self.handles.get(handle)? {
                Opened::File(_) => {
                    set_stat_of_open_file(self.handles.current_file(handle).await?, attributes)
                        .await
                }
                Opened::Folder(path, _) => {
                    let path = path.clone();
                    self.set_stat(path, attributes).await
                }
            },
            Request::Remove { path } => {
                let path = resolve(path)?;
                self.conclude_uploads_to(&path).await?;
                change::delete(account, &path).await
            }
            Request::MakeFolder { path, attributes } => {
                change::make_folder(account, &resolve(path)?, attributes.new.mode).await
            }
            Request::RemoveFolder { path } => change::remove_folder(account, &resolve(path)?).await,
            Request::Rename { from, to, existing } => {
                self.rename(&resolve(from)?, &resolve(to)?, existing).await
            }
            // Clients cannot make links.
            _ => Err(FileError::Denied),
        }
    }

    async fn commit_upload_to(&mut self, path: &ClientPath) -> Result<()> {
        match self.handles.upload_to(path) {
            Some(file) => file.commit().await,
            None => Ok(()),
        }
    }

    /// Prepares for the removal of the file at `path`.
    async fn conclude_uploads_to(&mut self, path: &ClientPath) -> Result<()> {
        self.commit_upload_to(path).await?;
        for file in self.handles.files().filter(|file| file.path() == path) {
            // A handle that has failed earlier is no reason to keep the file.
            drop(file.conclude_upload().await);
        }
        Ok(())
    }

    async fn open(
        &mut self,
        path: ClientPath,
        options: OpenOptions,
        attributes: NewAttributes,
    ) -> Result<[u8; 8]> {
        self.handles.make_room()?;
        self.commit_upload_to(&path).await?;
        let file = OpenFile::open(self.account, path, options, attributes).await?;
        Ok(self.handles.add(Opened::File(file.into())))
    }

    async fn open_folder(&mut self, path: ClientPath) -> Result<[u8; 8]> {
        self.handles.make_room()?;
        match browse::list(self.account, &path).await? {
            Listing::Folder(items) => self.handles.add_folder(path, items),
            Listing::File(_) => Err(FileError::NotFound),
        }
    }

    async fn stat(&mut self, path: &ClientPath) -> Result<Entry> {
        match self.handles.upload_to(path) {
            Some(file) => file.entry().await,
            None => Ok(browse::stat(self.account, path).await?.entry),
        }
    }

    async fn stat_link(&mut self, path: &ClientPath) -> Result<Entry> {
        match self.handles.upload_to(path) {
            Some(file) => file.entry().await,
            None => Ok(browse::item(self.account, path).await?.own_entry()),
        }
    }

    async fn set_stat(&mut self, path: ClientPath, attributes: Attributes) -> Result<()> {
        if let Some(file) = self.handles.upload_to(&path) {
            return set_stat_of_open_file(file, attributes).await;
        }
        if attributes.size.is_none() {
            if attributes.new == NewAttributes::default() {
                return browse::stat(self.account, &path).await.map(drop);
            }
            return change::set_attributes(self.account, &path, attributes.new).await.map(drop);
        }
        let options = OpenOptions { write: true, ..OpenOptions::default() };
        let mut file =
            OpenFile::open(self.account, path, options, NewAttributes::default()).await?;
        let changed = set_stat_of_open_file(&mut file, attributes).await;
        changed.and(file.close(Ok(())).await)
    }

    /// Files that are open stay so under their new names.
    async fn rename(
        &mut self,
        from: &ClientPath,
        to: &ClientPath,
        existing: Existing,
    ) -> Result<()> {
        self.conclude_uploads_to(to).await?;
        for file in self.handles.files() {
            if file.path().after_rename(from, to).is_some() {
                file.commit().await?;
            }
        }
        rename::rename(self.account, from, to, existing).await?;
        for file in self.handles.files() {
            if let Some(path) = file.path().after_rename(from, to) {
                file.follow_rename(path).await;
            }
        }
        Ok(())
    }
}

async fn set_stat_of_open_file(file: &mut OpenFile<'_>, attributes: Attributes) -> Result<()> {
    if let Some(size) = attributes.size {
        file.set_size(size).await?;
    }
    if attributes.new != NewAttributes::default() {
        file.set_attributes(attributes.new).await?;
    }
    Ok(())
}
