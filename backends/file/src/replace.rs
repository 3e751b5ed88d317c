//! Locks a file among processes and replaces it atomically, without losing an edit by hand.

use std::{
    ffi::OsString,
    fs::{self, File, Metadata, TryLockError},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, fchown},
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rosterd_plugin::{Error, Result};
use rustix::{
    fs::{Access, AtFlags, CWD, RenameFlags, XattrFlags},
    io::Errno,
};
use tempfile::NamedTempFile;

use crate::disk::{self, Stamp};

/// How long a writer sleeps between tries for the lock.
pub const RETRY: Duration = Duration::from_micros(500);

/// A file on which this process holds `flock`.
pub struct Locked {
    file: File,
    metadata: Metadata,
    /// Its path, without symlinks.
    target: PathBuf,
}

impl Locked {
    /// Locks the file that `path` leads to.
    pub fn new(path: &Path, deadline: Instant) -> io::Result<Self> {
        loop {
            let target = path.canonicalize()?;
            let file = disk::open(&target)?;
            match file.try_lock() {
                // The last holder may have replaced the file since it was opened.
                Ok(()) => {
                    let metadata = file.metadata()?;
                    if Stamp::of(&metadata).same_file(Stamp::at(path)?) {
                        return Ok(Self { file, metadata, target });
                    }
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            if Instant::now() >= deadline {
                return Err(io::Error::other("timed out while another process held its lock"));
            }
        }
    }

    /// Its stamp when it was locked.
    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.metadata)
    }

    /// Whether someone is known to have it open for writing.
    pub fn has_writer(&self) -> bool {
        disk::has_writer(&self.file) == Some(true)
    }

    fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    /// How the names of its drafts begin.
    fn draft_prefix(&self) -> OsString {
        let name = self.target.file_name().unwrap_or_default();
        [".".as_ref(), name, ".rosterd-".as_ref()].into_iter().collect()
    }

    /// Refuses a file that is read-only, which a rename would replace all the same.
    pub fn check_writable(&self) -> Result<()> {
        let access = rustix::fs::accessat(CWD, &self.target, Access::WRITE_OK, AtFlags::EACCESS);
        match access {
            _ if self.metadata.permissions().readonly() => {
                Err(Error::denied("the file is read-only"))
            }
            Err(Errno::ROFS) => Err(Error::denied("the file is on a read-only file system")),
            Err(Errno::ACCESS | Errno::PERM) => Err(Error::denied(format!(
                "the file is read-only for this user: its owner is uid {}",
                self.metadata.uid()
            ))),
            _ => Ok(()),
        }
    }

    /// Removes the drafts of writers that were killed. One that stays does no harm.
    pub fn remove_old_drafts(&self) {
        let prefix = self.draft_prefix();
        for entry in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
            if entry.file_name().as_bytes().starts_with(prefix.as_bytes())
                && disk::open(&entry.path()).is_ok_and(|draft| draft.try_lock().is_ok())
            {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    /// Writes `text` durably to a locked file beside this one, with the same owner and access.
    pub fn draft(&self, text: &str) -> io::Result<NamedTempFile> {
        let draft =
            tempfile::Builder::new().prefix(&self.draft_prefix()).tempfile_in(self.folder())?;
        let mut file = draft.as_file();
        fchown(file, Some(self.metadata.uid()), Some(self.metadata.gid())).map_err(|error| {
            io::Error::other(format!("its owner and group cannot be kept: {error}"))
        })?;
        self.copy_attributes(file);
        file.set_permissions(self.metadata.permissions())?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        // Left open for writing, it would look to others like a save that has not finished.
        let path = draft.into_temp_path();
        let file = disk::open(&path)?;
        file.lock()?;
        Ok(NamedTempFile::from_parts(file, path))
    }

    /// Copies the access list, the security label and other extended attributes, as far as allowed.
    fn copy_attributes(&self, draft: &File) {
        // A new file gets its folder's default access list, which may let in more than this one does.
        rustix::fs::fremovexattr(draft, "system.posix_acl_access").ok();
        let (mut names, mut value) = (vec![0u8; 1 << 16], vec![0u8; 1 << 16]);
        let length = rustix::fs::flistxattr(&self.file, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            if let Ok(length) = rustix::fs::fgetxattr(&self.file, name, &mut value[..]) {
                rustix::fs::fsetxattr(draft, name, &value[..length], XattrFlags::empty()).ok();
            }
        }
    }

    /// Whether `path` is this file as it was locked, with no writer at work.
    fn is_untouched_at(&self, path: &Path) -> bool {
        !self.has_writer() && Stamp::at(path).is_ok_and(|stamp| stamp.same_content(self.stamp()))
    }

    /// Puts `draft` in the file's place and gives the new stamp. None, with nothing changed, if
    /// the file that `path` leads to is no longer `old_text`: editors take no lock.
    pub fn replace(
        &self,
        path: &Path,
        old_text: &str,
        draft: &mut NamedTempFile,
    ) -> Result<Option<Stamp>> {
        let written = Stamp::of(&draft.as_file().metadata()?);
        let same_bytes = || disk::holds(&self.file, old_text.as_bytes());
        // Only reading it shows an edit that kept the size and was given the old time.
        let restamped = Stamp::of(&self.file.metadata()?) != self.stamp();
        if !self.is_untouched_at(path) || (restamped && !same_bytes()?) {
            return Ok(None);
        }
        // An exchange keeps the old file, so an edit that lands after that check is still seen.
        let exchange = || {
            rustix::fs::renameat_with(CWD, draft.path(), CWD, &self.target, RenameFlags::EXCHANGE)
        };
        let exchanged = match exchange() {
            Ok(()) => true,
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::rename(draft.path(), &self.target).map(|()| false)?
            }
            Err(error) => return Err(Error::unavailable(error).at("it cannot be replaced")),
        };
        if exchanged && !self.is_untouched_at(draft.path()) && exchange().is_ok() {
            if !Stamp::at(draft.path()).is_ok_and(|stamp| stamp.same_content(written)) {
                self.rescue(draft);
            }
            return Ok(None);
        }
        let synced = File::open(self.folder()).and_then(|folder| folder.sync_all());
        if exchanged && !self.is_untouched_at(draft.path()) {
            self.rescue(draft);
        }
        synced.map_err(|error| Error::unknown(error).at("its folder could not be synced"))?;
        let renamed = draft.as_file().metadata().map_or(written, |metadata| Stamp::of(&metadata));
        Ok(Some(if renamed.same_content(written) { renamed } else { written }))
    }

    /// Keeps the file that an exchange displaced just as someone else was saving to it.
    fn rescue(&self, displaced: &mut NamedTempFile) {
        let name = displaced.path().file_name().unwrap_or_default().to_string_lossy();
        let kept = self.folder().join(format!("{}.conflict", name.trim_start_matches('.')));
        let kept = fs::rename(displaced.path(), &kept).map_or(displaced.path(), |()| &kept);
        let (file, kept) = (self.target.display(), kept.display());
        log::error!("{file}: another program saved it during a write; that version is in {kept}");
        displaced.disable_cleanup(true);
    }
}
