//! The files and folders that a client has open.

use std::{collections::BTreeMap, sync::Arc, vec};

use rosterd_file_area::{ClientPath, FileError, Result, browse::Item, open_file::OpenFile};
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The most that one channel may have open.
pub const MAX_HANDLES: usize = 256;

/// The host sets descriptors aside for this many on each connection.
const OWN_HANDLES: usize = 2;

/// The items of folders that one connection may keep in memory. A folder with more counts as this many.
const MAX_LISTED_ITEMS: usize = 200_000;

/// A folder of up to this many items does not count, so it can be opened beside the largest.
const SMALL_FOLDER: usize = 100;

/// The handles that a listener's clients may have beyond their own. An upload takes five descriptors,
/// so the pool can use up about a sixth of those that the process has.
#[derive(Clone)]
pub struct HandlePool {
    handles: Arc<Semaphore>,
    /// The connection's own handles, which its channels share.
    own_handles: Arc<Semaphore>,
    listed_items: Arc<Semaphore>,
}

impl HandlePool {
    pub fn new() -> Self {
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::with_handles(Arc::new(Semaphore::new((open_files / 32).min(1 << 20) as usize)))
    }

    /// The same handles, and room for the own handles and the listings of one more connection.
    pub fn for_connection(&self) -> Self {
        Self::with_handles(Arc::clone(&self.handles))
    }

    fn with_handles(handles: Arc<Semaphore>) -> Self {
        Self {
            handles,
            own_handles: Arc::new(Semaphore::new(OWN_HANDLES)),
            listed_items: Arc::new(Semaphore::new(MAX_LISTED_ITEMS)),
        }
    }
}

/// The items of a folder that have not been sent.
#[derive(Default)]
pub struct Unsent {
    pub items: vec::IntoIter<Item>,
    _room: Option<OwnedSemaphorePermit>,
}

pub enum Opened<'a> {
    File(Box<OpenFile<'a>>),
    Folder(ClientPath, Unsent),
}

pub struct Handles<'a> {
    pool: HandlePool,
    /// One for each handle. The connection's own come first, so the pool's are given back first.
    permits: Vec<OwnedSemaphorePermit>,
    opened: BTreeMap<[u8; 8], Opened<'a>>,
    last_number: u64,
}

fn unknown_handle() -> FileError {
    FileError::NotFound
}

impl<'a> Handles<'a> {
    pub fn new(pool: &HandlePool) -> Self {
        Self { pool: pool.clone(), permits: Vec::new(), opened: BTreeMap::new(), last_number: 0 }
    }

    /// Makes sure that one more can be added.
    pub fn make_room(&mut self) -> Result<()> {
        if self.opened.len() >= MAX_HANDLES {
            return Err(FileError::TooManyOpen);
        }
        if self.opened.len() < self.permits.len() {
            return Ok(());
        }
        if let Ok(permit) = Arc::clone(&self.pool.own_handles).try_acquire_owned() {
            self.permits.insert(0, permit);
        } else {
            let permit = Arc::clone(&self.pool.handles)
                .try_acquire_owned()
                .map_err(|_| FileError::TooManyOpen)?;
            self.permits.push(permit);
        }
        Ok(())
    }

    /// No handle is ever given out twice.
    pub fn add(&mut self, opened: Opened<'a>) -> [u8; 8] {
        self.last_number += 1;
        let handle = self.last_number.to_be_bytes();
        self.opened.insert(handle, opened);
        handle
    }

    /// Fails if the connection has too many items in memory already.
    pub fn add_folder(&mut self, path: ClientPath, items: Vec<Item>) -> Result<[u8; 8]> {
        let count = if items.len() > SMALL_FOLDER { items.len().min(MAX_LISTED_ITEMS) } else { 0 };
        let room = Arc::clone(&self.pool.listed_items).try_acquire_many_owned(count as u32);
        let room = room.map_err(|_| FileError::TooManyOpen)?;
        Ok(self.add(Opened::Folder(path, Unsent { items: items.into_iter(), _room: Some(room) })))
    }

    /// The file of `handle`, once what was written to it through other handles is stored. Otherwise
    /// each handle would change a version of its own.
    pub async fn current_file(&mut self, handle: &[u8]) -> Result<&mut OpenFile<'a>> {
        let path = self.file(handle)?.path().clone();
        for (other_handle, opened) in &mut self.opened {
            if let Opened::File(other) = opened
                && other_handle != handle
                && *other.path() == path
            {
                // If this fails, so does every later request on that handle.
                drop(other.commit().await);
            }
        }
        self.file(handle)
    }

    pub fn get(&mut self, handle: &[u8]) -> Result<&mut Opened<'a>> {
        self.opened.get_mut(handle).ok_or_else(unknown_handle)
    }

    pub fn file(&mut self, handle: &[u8]) -> Result<&mut OpenFile<'a>> {
        match self.get(handle)? {
            Opened::File(file) => Ok(file),
            Opened::Folder(..) => Err(unknown_handle()),
        }
    }

    pub fn remove(&mut self, handle: &[u8]) -> Result<Opened<'a>> {
        let opened = self.opened.remove(handle).ok_or_else(unknown_handle)?;
        self.permits.truncate(self.opened.len());
        Ok(opened)
    }

    pub fn files(&mut self) -> impl Iterator<Item = &mut OpenFile<'a>> {
        self.opened.values_mut().filter_map(|opened| match opened {
            Opened::File(file) => Some(&mut **file),
            Opened::Folder(..) => None,
        })
    }

    /// The file at `path`, if the client has written to it and not closed it.
    pub fn upload_to(&mut self, path: &ClientPath) -> Option<&mut OpenFile<'a>> {
        self.files().find(|file| file.is_uploading() && file.path() == path)
    }

    pub fn into_opened(self) -> impl Iterator<Item = Opened<'a>> {
        self.opened.into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(channel: &mut Handles) -> Result<[u8; 8]> {
        channel.make_room()?;
        channel.add_folder(ClientPath::home(), Vec::new())
    }

    #[test]
    fn the_channels_of_a_connection_share_its_own_handles() {
        let empty_pool = HandlePool::with_handles(Arc::new(Semaphore::new(0)));
        let connection = empty_pool.for_connection();
        let mut first = Handles::new(&connection);
        let mut second = Handles::new(&connection);
        let handle = open(&mut first).unwrap();
        open(&mut second).unwrap();
        assert!(open(&mut second).is_err());
        open(&mut Handles::new(&empty_pool.for_connection())).unwrap();

        first.remove(&handle).unwrap();
        open(&mut second).unwrap();
    }
}
