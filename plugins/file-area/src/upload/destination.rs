//! The file that an upload writes to, and how its bytes get to their final name.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

use rustix::fs::OFlags;

use super::{content::Content, writeback::Writeback};
use crate::{
    attributes::{self, Creation},
    disk::{self, Entry, Folder},
    error::{FileError, Result, optional},
    marker,
};

/// A file that has each byte at the offset that it will have in the end.
pub struct Destination {
    pub file: Arc<File>,
    folder: Folder,
    name: String,
    kind: Kind,
    is_synced: bool,
    writeback: Writeback,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The existing file itself, which the upload extends.
    InPlace,
    /// A hidden file for a name that is free.
    New,
    /// A hidden file beside an existing one, which holds only the bytes that arrive.
    Replacement,
}

/// What remains to be done on disk when all the bytes are there.
pub enum Install {
    /// They were written in place.
    Nothing,
    /// The hidden file gets the final name.
    Rename,
    /// The hidden file's bytes are copied into this existing file.
    CopyInto(File),
}

impl Destination {
    fn new(file: File, folder: Folder, name: String, kind: Kind) -> Self {
        let writeback = Writeback::default();
        Self { file: Arc::new(file), folder, name, kind, is_synced: false, writeback }
    }

    /// Opens the file called `name` to extend it. If it `appends`, each write goes to the file's end,
    /// and so spares what a local program has added meanwhile.
    pub fn in_place(folder: Folder, name: &str, appends: bool) -> Result<Self> {
        let flags = if appends { OFlags::WRONLY | OFlags::APPEND } else { OFlags::WRONLY };
        let file = folder.open(name, flags)?;
        attributes::clear_set_id_bits(&file)?;
        Ok(Self::new(file, folder, name.into(), Kind::InPlace))
    }

    pub fn for_new_file(folder: Folder, upload_id: &str, creation: Creation) -> Result<Self> {
        let name = marker::hidden_name(upload_id);
        let file = folder.create_file(&name, 0o666)?;
        creation.apply(&file, &folder)?;
        Ok(Self::new(file, folder, name, Kind::New))
    }

    /// The existing file may be a secret, so only the server can read the new bytes meanwhile.
    pub fn for_existing_file(folder: Folder, upload_id: &str) -> Result<Self> {
        let name = marker::hidden_name(upload_id);
        let file = folder.create_file(&name, 0o600)?;
        Ok(Self::new(file, folder, name, Kind::Replacement))
    }

    pub fn is_in_place(&self) -> bool {
        self.kind == Kind::InPlace
    }

    /// The file that is being written, as it is now.
    pub fn entry(&self) -> Result<Entry> {
        Entry::of(&self.file)
    }

    /// Fails unless the file that is being written is the one called `name` in `folder`.
    pub fn check_is_at(&self, folder: &Folder, name: &str) -> Result<()> {
        let is_same_file = folder.entry(name)?.inode == self.entry()?.inode;
        if is_same_file { Ok(()) } else { Err(FileError::Busy) }
    }

    /// Fails if the file that is extended in place has been deleted or replaced. It then counts for
    /// no quota, but takes up the disk for as long as it is open. This goes by the name and not by
    /// the number of links, because NFS only renames an open file that is deleted.
    pub fn check_not_removed(&self) -> Result<()> {
        if self.is_in_place() { self.check_is_at(&self.folder, &self.name) } else { Ok(()) }
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.check_not_removed()?;
        self.is_synced = false;
        self.file.write_all_at(bytes, offset)?;
        self.writeback.note_write(&self.file, offset..offset + bytes.len() as u64);
        Ok(())
    }

    pub fn set_size(&mut self, size: u64) -> Result<()> {
        self.is_synced = false;
        Ok(self.file.set_len(size)?)
    }

    /// Fails unless the file system has accepted every byte.
    pub fn flush(&self) -> Result<()> {
        Ok(disk::flush(&self.file)?)
    }

    /// Makes the bytes durable. Without that, a power cut soon after a rename could leave an empty
    /// file in place of both the old and the new one.
    pub fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            self.file.sync_all()?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Prepares for a name that is free now. The upload may have been meant for a file that has been
    /// deleted since.
    pub fn prepare_as_new(&self, folder: &Folder, creation: Creation) -> Result<Install> {
        if self.kind == Kind::Replacement {
            creation.apply(&self.file, folder)?;
        }
        Ok(Install::Rename)
    }

    /// Decides how the bytes get into the existing file called `name` in `folder`, and does everything
    /// towards that which changes nothing under that name.
    pub fn prepare_for(
        &mut self,
        folder: &Folder,
        name: &str,
        content: &Content,
    ) -> Result<Install> {
        if self.is_in_place() {
            return Ok(Install::Nothing);
        }
        if content.surviving() == 0 {
            match self.copy_attributes_of(folder, name) {
                Ok(()) => {
                    self.sync()?;
                    return Ok(Install::Rename);
                }
                // For example, only root may give a file to another user. Writing into the old
                // file is then the only way to keep its owner.
                Err(FileError::Disk(error)) if attributes::is_not_permitted(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Install::CopyInto(folder.open(name, OFlags::WRONLY)?))
    }

    fn copy_attributes_of(&self, folder: &Folder, name: &str) -> Result<()> {
        let old = folder.open(name, OFlags::RDONLY)?;
        Ok(attributes::copy(&old, &self.file)?)
    }

    /// Gives the hidden file its final name.
    pub fn rename_to(&self, folder: &Folder, name: &str) -> Result<()> {
        self.folder.rename(&self.name, folder, name)
    }

    /// Turns `target` into `content`, and removes the hidden file. The bytes that lie beyond the old
    /// end are written first, so that a full disk shows before any old byte is overwritten.
    pub fn copy_into(&self, target: &File, content: &Content) -> Result<()> {
        attributes::clear_set_id_bits(target)?;
        let parts = content.changed_parts();
        let beyond = parts.partition_point(|part| part.start >= content.old_size);
        let (beyond_end, within) = parts.split_at(beyond);
        let copied = self.copy(beyond_end, target).and_then(|()| self.copy(within, target));
        if let Err(error) = copied {
            target.set_len(content.old_size)?;
            return Err(error.into());
        }
        if Entry::of(target)?.size != content.size {
            target.set_len(content.size)?;
            target.sync_all()?;
        }
        if let Err(error) = self.folder.remove_file(&self.name) {
            log::warn!("{} stays until the next recount: {error}", self.name);
        }
        Ok(())
    }

    /// Copies parts of the hidden file to the same places in `target`, durably.
    fn copy(&self, parts: &[Range<u64>], mut target: &File) -> io::Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let mut source = &*self.file;
        for part in parts {
            source.seek(SeekFrom::Start(part.start))?;
            target.seek(SeekFrom::Start(part.start))?;
            io::copy(&mut source.take(part.end - part.start), &mut target)?;
        }
        target.sync_all()?;
        disk::flush(target)
    }

    /// Removes the bytes of an upload that has failed.
    pub fn discard(&self, content: &Content) -> Result<()> {
        if !self.is_in_place() {
            return optional(self.folder.remove_file(&self.name)).map(drop);
        }
        // If the file is longer than this upload made it, a local program has written to it too, and
        // its bytes must not be cut off.
        let size = self.entry()?.size;
        if size > content.old_size && size <= content.size {
            self.file.set_len(content.old_size)?;
        }
        Ok(())
    }
}
