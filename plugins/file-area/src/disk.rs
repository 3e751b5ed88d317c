//! Folders on disk. The kernel keeps every path beneath its folder, and follows no symlink.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rosterd_plugin::fields::RESERVED_FILE_PREFIX;
use rustix::{
    fs::{self, Access, AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags},
    io::Errno,
};

use crate::{
    attributes::Creation,
    error::{FileError, Result, optional},
    path::{AreaPath, unescape},
};

const CONFINED: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS);

/// An open folder. The names that its methods take are as an [`AreaPath`] has them.
#[derive(Clone)]
pub struct Folder {
    handle: Arc<OwnedFd>,
    pub path: AreaPath,
}

/// What is known about a file or folder. Two that are equal are the same version of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Whether it is a file, a folder or a symlink.
    pub kind: FileType,
    /// In bytes.
    pub size: u64,
    /// The time of its last change.
    pub modified: SystemTime,
    /// Its number on its file system.
    pub inode: u64,
    /// Its permission bits.
    pub mode: u32,
}

impl Entry {
    pub(crate) fn of(file: impl AsFd) -> Result<Self> {
        Self::at(file, b"")
    }

    /// A file that is not on disk, and that cannot be written.
    pub fn virtual_file(size: usize, modified: SystemTime) -> Self {
        Self { kind: FileType::RegularFile, size: size as u64, modified, inode: 0, mode: 0o444 }
    }

    fn at(folder: impl AsFd, name: &[u8]) -> Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let found = fs::statx(folder, name, flags, StatxFlags::BASIC_STATS)?;
        let seconds = found.stx_mtime.tv_sec.try_into().unwrap_or(0);
        Ok(Self {
            kind: FileType::from_raw_mode(found.stx_mode.into()),
            size: found.stx_size,
            modified: SystemTime::UNIX_EPOCH + Duration::new(seconds, found.stx_mtime.tv_nsec),
            inode: found.stx_ino,
            mode: u32::from(found.stx_mode) & 0o777,
        })
    }

    /// Devices and pipes do not exist for clients.
    pub(crate) fn is_file_or_folder(&self) -> bool {
        self.kind.is_file() || self.kind.is_dir()
    }
}

/// Sends what was written to `file` on to a network file system, and fails if that refuses it.
///
/// NFS accepts every `write`, and reports a full disk when the file is closed. Any descriptor of
/// the file does for that, so a duplicate is closed.
pub fn flush(file: &File) -> io::Result<()> {
    Ok(nix::unistd::close(file.try_clone()?)?)
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Folder {
    /// The root, which may itself be a symlink.
    pub fn root(location: &std::path::Path) -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self {
            handle: fs::open(location, flags, Mode::empty())?.into(),
            path: AreaPath::root(),
        })
    }

    /// Opens what `relative` names. The empty text names this folder.
    pub fn open(&self, relative: &str, flags: OFlags) -> Result<File> {
        self.open_with_mode(relative, flags, if flags.contains(OFlags::CREATE) { 0o666 } else { 0 })
    }

    /// Creates a file that does not exist yet, and opens it for reading and writing.
    pub fn create_file(&self, name: &str, mode: u32) -> Result<File> {
        self.open_with_mode(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)
    }

    fn open_with_mode(&self, relative: &str, flags: OFlags, mode: u32) -> Result<File> {
        let relative = unescape(if relative.is_empty() { "." } else { relative });
        // Without NONBLOCK, opening a pipe would wait for its other end.
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(fs::openat2(&self.handle, &*relative, flags, Mode::from(mode), CONFINED)?.into())
    }

    /// Opens one of the server's own files, in this `folder` of `.rosterd`. If it is to be created, so
    /// is that folder.
    pub fn open_reserved(&self, folder: &str, name: &str, flags: OFlags) -> Result<File> {
        match self.open(&format!("{RESERVED_FILE_PREFIX}/{folder}/{name}"), flags) {
            Err(FileError::NotFound) if flags.contains(OFlags::CREATE) => {
                self.open_or_create(&AreaPath::reserved(folder), None)?.open(name, flags)
            }
            result => result,
        }
    }

    pub fn remove_reserved(&self, folder: &str, name: &str) -> Result<()> {
        optional(self.folder(&AreaPath::reserved(folder))?.remove_file(name)).map(drop)
    }

    /// The names of the server's own files in this `folder` of `.rosterd`.
    pub fn reserved_names(&self, folder: &str) -> Result<Vec<String>> {
        let Some(folder) = optional(self.folder(&AreaPath::reserved(folder)))? else {
            return Ok(Vec::new());
        };
        let children = folder.children()?;
        Ok(children.iter().map(|(name, _)| String::from_utf8_lossy(name).into()).collect())
    }

    /// The first symlink on the way to `path` or at its end, and the text that it holds.
    pub fn first_symlink(&self, path: &AreaPath) -> Result<Option<(AreaPath, Vec<u8>)>> {
        let relative = unescape(self.relative_path(path)?);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = fs::openat2(&self.handle, &*relative, flags, Mode::empty(), CONFINED);
        if opened.err() != Some(Errno::LOOP) {
            return Ok(None);
        }
        let mut folder = self.clone();
        for name in path.names() {
            let child = folder.path.join(name)?;
            if folder.entry(name)?.kind.is_symlink() {
                let text = fs::readlinkat(&folder, &*unescape(name), Vec::new())?;
                return Ok(Some((child, text.into_bytes())));
            }
            folder = folder.folder(&child)?;
        }
        Ok(None)
    }

    fn relative_path<'a>(&self, path: &'a AreaPath) -> Result<&'a str> {
        path.relative_to(&self.path).ok_or(FileError::Denied)
    }

    pub fn folder(&self, path: &AreaPath) -> Result<Self> {
        let handle = OwnedFd::from(self.open(self.relative_path(path)?, OFlags::DIRECTORY)?);
        Ok(Self { handle: handle.into(), path: path.clone() })
    }

    /// The folder that holds `path`, and the name in it.
    pub fn parent_of<'a>(&self, path: &'a AreaPath) -> Result<(Self, &'a str)> {
        let (parent, name) = path.split().ok_or(FileError::Denied)?;
        Ok((self.folder(&parent)?, name))
    }

    /// Opens a folder, and first makes whatever is missing on the way to it. Without a `creation`,
    /// the umask of the process applies.
    pub fn open_or_create(&self, path: &AreaPath, creation: Option<Creation>) -> Result<Self> {
        if let Some(folder) = optional(self.folder(path))? {
            return Ok(folder);
        }
        let (parent, name) = path.split().ok_or(FileError::NotFound)?;
        let parent = self.open_or_create(&parent, creation.map(Creation::for_parent))?;
        match parent.make_folder(name, creation) {
            Ok(()) => {}
            // Another connection has just made it.
            Err(FileError::Disk(error)) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        self.folder(path)
    }

    /// Opens a plain file or a folder for reading.
    pub fn open_at(&self, path: &AreaPath) -> Result<(File, Entry)> {
        let file = self.open(self.relative_path(path)?, OFlags::RDONLY)?;
        let entry = Entry::of(&file)?;
        if entry.is_file_or_folder() { Ok((file, entry)) } else { Err(FileError::NotFound) }
    }

    /// The child called `name`, or for the empty name this folder.
    pub fn entry(&self, name: &str) -> Result<Entry> {
        Entry::at(&self.handle, &unescape(name))
    }

    /// What is at `path`. A symlink at its end is not followed.
    pub fn entry_at(&self, path: &AreaPath) -> Result<Entry> {
        if *path == self.path {
            return self.entry("");
        }
        let (folder, name) = self.parent_of(path)?;
        folder.entry(name)
    }

    /// The size of this folder's file system, and the room on it.
    pub fn space(&self) -> Result<fs::StatVfs> {
        Ok(fs::fstatvfs(&self.handle)?)
    }

    /// The plain file called `name`, if there is one. Anything else of that name is an error, because
    /// only plain files may be replaced.
    pub fn existing_file(&self, name: &str) -> Result<Option<Entry>> {
        match optional(self.entry(name))? {
            Some(entry) if !entry.kind.is_file() => Err(FileError::Denied),
            other => Ok(other),
        }
    }

    /// The name that each child has on disk, and its kind.
    pub fn children(&self) -> Result<Vec<(Vec<u8>, FileType)>> {
        let mut children = Vec::new();
        for child in fs::Dir::read_from(&self.handle)? {
            let child = child?;
            let name = child.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                continue;
            }
            // Some file systems do not give the kind with the name.
            if child.file_type() != FileType::Unknown {
                children.push((name.to_vec(), child.file_type()));
            } else if let Some(entry) = optional(Entry::at(&self.handle, name))? {
                children.push((name.to_vec(), entry.kind));
            }
        }
        Ok(children)
    }

    /// The name that each child has on disk, and what is known about it.
    pub fn entries(&self) -> Result<Vec<(Vec<u8>, Entry)>> {
        let mut entries = Vec::new();
        for (name, _) in self.children()? {
            if let Some(entry) = optional(Entry::at(&self.handle, &name))? {
                entries.push((name, entry));
            }
        }
        Ok(entries)
    }

    /// Fails if the file has no write bit. Its mode protects it even from a server that is root.
    pub fn refuse_read_only(&self, name: &str) -> Result<()> {
        if self.entry(name)?.mode & 0o222 == 0 { Err(FileError::ReadOnlyFile) } else { Ok(()) }
    }

    /// Fails unless this process could open the file for writing.
    pub fn check_write_access(&self, name: &str) -> Result<()> {
        Ok(fs::accessat(&self.handle, &*unescape(name), Access::WRITE_OK, AtFlags::empty())?)
    }

    /// Without a `creation`, the umask of the process applies.
    pub fn make_folder(&self, name: &str, creation: Option<Creation>) -> Result<()> {
        fs::mkdirat(&self.handle, &*unescape(name), Mode::from(0o777))?;
        if let Some(creation) = creation {
            creation.apply(&self.open(name, OFlags::DIRECTORY)?, self)?;
        }
        self.sync()
    }

    /// Makes the names that were added to this folder, or removed from it, outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        match nix::unistd::fsync(&self.handle) {
            // Some network file systems cannot sync a folder.
            Ok(()) | Err(nix::Error::EINVAL) => Ok(()),
            Err(error) => Err(io::Error::from(error).into()),
        }
    }

    pub fn remove_file(&self, name: &str) -> Result<()> {
        Ok(fs::unlinkat(&self.handle, &*unescape(name), AtFlags::empty())?)
    }

    pub fn remove_folder(&self, name: &str) -> Result<()> {
        Ok(fs::unlinkat(&self.handle, &*unescape(name), AtFlags::REMOVEDIR)?)
    }

    pub fn rename(&self, name: &str, to: &Self, new_name: &str) -> Result<()> {
        Ok(fs::renameat(&self.handle, &*unescape(name), &to.handle, &*unescape(new_name))?)
    }
}
