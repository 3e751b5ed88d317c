//! Markers: files below `.rosterd` that stand for work under way.
//!
//! A server keeps a marker locked until the work is accounted for, and then removes it. The kernel
//! frees the locks of a killed process, so a marker that is not locked is work that another server
//! must finish. Each upload has one in `uploads`, which holds the identity of the user to recount.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::{FileExt, MetadataExt},
    time::Duration,
};

use rosterd_plugin::fields::RESERVED_FILE_PREFIX;
use rustix::fs::OFlags;

use crate::{
    disk::Folder,
    error::{Result, optional},
    locks::LockMode,
};

/// The folder of the uploads' markers.
pub const UPLOADS: &str = "uploads";

/// A marker is created, locked and then written. An empty one is left alone for this long, because
/// its server may be about to lock it.
const CREATION_TIME: Duration = Duration::from_secs(60);

pub struct Marker {
    /// The name of the file.
    pub id: String,
    root: Folder,
    folder: &'static str,
    file: File,
}

/// Locks a whole file and returns true, or returns false if that would mean waiting.
pub fn try_lock(file: &File, mode: LockMode) -> Result<bool> {
    let attempt = match mode {
        LockMode::Shared => file.try_lock_shared(),
        LockMode::Exclusive => file.try_lock(),
    };
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// What the file of the upload `id` is called while it arrives.
pub fn hidden_name(id: &str) -> String {
    format!("{RESERVED_FILE_PREFIX}-{id}")
}

/// The id of the upload that a file belongs to, if the file has a [`hidden_name`].
pub fn id_of_hidden_file(name: &[u8]) -> Option<&str> {
    str::from_utf8(name).ok()?.strip_prefix(RESERVED_FILE_PREFIX)?.strip_prefix('-')
}

/// Whether the upload `id` is under way, or its server is still accounting for it.
pub fn is_alive(root: &Folder, id: &str) -> Result<bool> {
    let Some(file) = optional(root.open_reserved(UPLOADS, id, OFlags::RDONLY))? else {
        return Ok(false);
    };
    Ok(!try_lock(&file, LockMode::Shared)?)
}

/// The first line of the marker `id`, whoever holds it; none if it is gone.
pub fn peek(root: &Folder, folder: &str, id: &str) -> Result<Option<String>> {
    let file = optional(root.open_reserved(folder, id, OFlags::RDONLY))?;
    file.as_ref().map(first_line).transpose()
}

fn first_line(file: &File) -> Result<String> {
    let mut content = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut content, 0)?;
    Ok(String::from_utf8_lossy(&content).lines().next().unwrap_or_default().into())
}

impl Marker {
    pub fn create(root: &Folder, folder: &'static str, content: &[u8]) -> Result<Self> {
        let id = new_id()?;
        let file = root.open_reserved(folder, &id, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
        file.lock()?;
        let marker = Self { id, root: root.clone(), folder, file };
        marker.write(content)?;
        Ok(marker)
    }

    /// Takes over the marker `id` with a lock of this `mode`, if no server holds it.
    pub fn take_abandoned(
        root: &Folder,
        folder: &'static str,
        id: &str,
        mode: LockMode,
    ) -> Result<Option<Self>> {
        let Some(file) = optional(root.open_reserved(folder, id, OFlags::RDWR))? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        if metadata.len() == 0 && age <= CREATION_TIME {
            return Ok(None);
        }
        // Work that ends in order removes its marker before it unlocks it.
        if !try_lock(&file, mode)? || file.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        Ok(Some(Self { id: id.into(), root: root.clone(), folder, file }))
    }

    /// Overwrites the start of the file, in one call that a kill cannot split.
    pub fn write(&self, content: &[u8]) -> Result<()> {
        Ok(self.file.write_all_at(content, 0)?)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_all()?)
    }

    pub fn first_line(&self) -> Result<String> {
        first_line(&self.file)
    }

    /// Removes the marker, once nothing is left to clean up.
    pub fn remove(self) -> Result<()> {
        self.root.remove_reserved(self.folder, &self.id)
    }
}

/// The bytes come from the operating system, because two servers must never pick the same id.
pub fn new_id() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}
