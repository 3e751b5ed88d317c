//! Why a request has no answer.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// Why a request has no answer. Its message is fit to show to the caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What the caller can do about it.
    pub kind: FailureKind,
    /// What failed, and why.
    pub message: String,
    /// What is at fault: a field of the record, such as `quota/bytes`, or a key of the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// The kinds of [`Failure`]. Nothing was written, except perhaps after [`FailureKind::Unknown`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The credential is missing or wrong, or has been revoked.
    NotLoggedIn,
    /// The caller may not do this. It says nothing about what exists outside their reach.
    Denied,
    /// There is no such record within the caller's reach.
    Absent,
    /// The record exists already, or someone else has changed it meanwhile.
    Conflict,
    /// The request is wrong.
    Invalid,
    /// Try later.
    Unavailable,
    /// The write may or may not have been committed.
    Unknown,
}

impl Failure {
    /// A failure that no one field is at fault for.
    pub fn new(kind: FailureKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), field: None }
    }

    /// Names what is at fault.
    #[must_use]
    pub fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => FailureKind::Invalid,
            ErrorKind::Denied => FailureKind::Denied,
            ErrorKind::Unavailable => FailureKind::Unavailable,
            ErrorKind::Unknown => FailureKind::Unknown,
        };
        Self::new(kind, error)
    }
}
