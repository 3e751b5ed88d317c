//! How a command ends: its message and its exit status.

use std::{
    io::{self, BufWriter, StdoutLock},
    process::ExitCode,
};

use rosterd_plugin::{
    Error, ErrorKind, Path,
    admin::{Failure, FailureKind},
};

/// Standard output.
pub type Out = BufWriter<StdoutLock<'static>>;

pub type Ended<T = ()> = Result<T, Stop>;

/// Why a command stopped without success.
pub enum Stop {
    /// The answer is no, for this reason.
    No(String),
    Failed(Error),
    /// The reader of standard output has closed it, as `head` does.
    OutputClosed,
}

pub fn absent(path: &Path) -> Stop {
    Stop::No(format!("{path} is absent"))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        let kind = match failure.kind {
            FailureKind::Absent | FailureKind::Conflict => return Self::No(failure.message),
            FailureKind::Invalid => ErrorKind::Invalid,
            FailureKind::Denied | FailureKind::NotLoggedIn => ErrorKind::Denied,
            FailureKind::Unavailable => ErrorKind::Unavailable,
            FailureKind::Unknown => ErrorKind::Unknown,
        };
        Self::Failed(Error::new(kind, failure))
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::OutputClosed
        } else {
            Self::Failed(error.into())
        }
    }
}

pub fn report(ended: Ended) -> ExitCode {
    let (status, message) = match ended {
        Ok(()) | Err(Stop::OutputClosed) => return ExitCode::SUCCESS,
        Err(Stop::No(reason)) => (1, reason),
        Err(Stop::Failed(error)) => {
            let preface = match error.kind() {
                ErrorKind::Invalid | ErrorKind::Denied => "",
                ErrorKind::Unknown => "the write's outcome is unknown: ",
                ErrorKind::Unavailable => "unavailable: ",
            };
            (error.kind().exit_status(), format!("{preface}{error}"))
        }
    };
    log::error!("{message}");
    status.into()
}
