//! Why a command fails, and the reply that says so.

use std::io;

use rustix::io::Errno;
use unftp_core::storage::{self, ErrorKind};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("permission denied")]
    Denied,
    #[error("there is no such file")]
    Missing,
    #[error("the name is not allowed")]
    BadName,
    #[error("the quota is used up")]
    OverQuota,
    #[error("another client is changing the same files")]
    Busy,
    #[error("the connection was ended")]
    Ended,
    #[error("the data connection broke")]
    Broken,
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] rosterd_plugin::Error),
}

impl Refusal {
    /// Whether the store could not be reached, so that trying later can help.
    pub fn is_outage(&self) -> bool {
        use rosterd_plugin::ErrorKind::{Unavailable, Unknown};
        matches!(self, Self::Store(error) if matches!(error.kind(), Unavailable | Unknown))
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

impl From<Refusal> for storage::Error {
    fn from(refusal: Refusal) -> Self {
        let text = refusal.to_string();
        let error: Self = match refusal {
            Refusal::Denied => ErrorKind::PermissionDenied.into(),
            Refusal::Missing => ErrorKind::PermanentFileNotAvailable.into(),
            Refusal::BadName => ErrorKind::FileNameNotAllowedError.into(),
            Refusal::OverQuota => ErrorKind::ExceededStorageAllocationError.into(),
            Refusal::Busy => ErrorKind::TransientFileNotAvailable.into(),
            Refusal::Ended | Refusal::Broken => ErrorKind::ConnectionClosed.into(),
            Refusal::Disk(error) => error.into(),
            Refusal::Store(error) if error.kind() == rosterd_plugin::ErrorKind::Denied => {
                ErrorKind::PermissionDenied.into()
            }
            Refusal::Store(_) => ErrorKind::LocalError.into(),
        };
        if matches!(error.kind(), ErrorKind::LocalError | ErrorKind::InsufficientStorageSpaceError)
        {
            log::warn!("ftp: a command failed: {text}");
        }
        error
    }
}
