//! Why a command fails, and the reply that says so.

use std::io;

use rustix::io::Errno;

use crate::control::Reply;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("permission denied")]
    Denied,
    #[error("there is no such file")]
    Missing,
    #[error("the offset is past the end of the file")]
    PastEnd,
    #[error("the name is not allowed")]
    BadName,
    #[error("you have too few credits")]
    TooDear,
    #[error("the quota is used up")]
    OverQuota,
    #[error("another client is changing the same files")]
    Busy,
    #[error("the connection was ended")]
    Ended,
    #[error("the transfer was broken off")]
    Broken,
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] rosterd_plugin::Error),
}

impl Refusal {
    /// Whether the store could not be reached, so that trying later can help.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Store(error) if !error.kind().is_refusal())
    }
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP => Self::Missing,
            Errno::XDEV | Errno::INVAL => Self::Denied,
            other => Self::Disk(other.into()),
        }
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        use io::ErrorKind as Disk;
        let code = match &refusal {
            Refusal::Denied | Refusal::Missing | Refusal::TooDear => 550,
            Refusal::BadName => 553,
            Refusal::PastEnd => 554,
            Refusal::OverQuota => 552,
            Refusal::Busy => 450,
            Refusal::Ended | Refusal::Broken => 426,
            Refusal::Store(error) if error.kind() == rosterd_plugin::ErrorKind::Denied => {
                return Refusal::Denied.into();
            }
            Refusal::Disk(error) => match error.kind() {
                Disk::AlreadyExists
                | Disk::DirectoryNotEmpty
                | Disk::IsADirectory
                | Disk::PermissionDenied => 550,
                Disk::InvalidFilename => 553,
                Disk::StorageFull | Disk::QuotaExceeded => 452,
                _ => 451,
            },
            Refusal::Store(_) => 451,
        };
        if matches!(code, 451 | 452) {
            log::warn!("ftp: a command failed: {refusal}");
        }
        // The store's errors name its address.
        match refusal {
            _ if refusal.is_outage() => Self::new(code, "Try again later"),
            Refusal::Store(_) => Self::new(code, "Failed: the server's log says why"),
            Refusal::Disk(error) => Self::new(code, format!("Failed: {}", error.kind())),
            _ => Self::new(code, format!("Failed: {refusal}")),
        }
    }
}
