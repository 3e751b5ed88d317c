//! The messages of RFC 4511, without any I/O.

pub mod request;
pub mod response;

use std::fmt::Display;

use rosterd_plugin::{
    Error,
    admin::{Failure, FailureKind},
};

pub const START_TLS: &str = "1.3.6.1.4.1.1466.20037";
pub const WHO_AM_I: &str = "1.3.6.1.4.1.4203.1.11.3";
pub const MODIFY_PASSWORD: &str = "1.3.6.1.4.1.4203.1.11.1";
pub const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";
/// It asks that referrals be treated as entries, and there are none.
pub const MANAGE_DSA_IT: &str = "2.16.840.1.113730.3.4.2";

/// The result codes that this server gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Success = 0,
    OperationsError = 1,
    ProtocolError = 2,
    TimeLimitExceeded = 3,
    SizeLimitExceeded = 4,
    CompareFalse = 5,
    CompareTrue = 6,
    AuthMethodNotSupported = 7,
    UnavailableCriticalExtension = 12,
    ConfidentialityRequired = 13,
    NoSuchAttribute = 16,
    UndefinedAttributeType = 17,
    ConstraintViolation = 19,
    InvalidAttributeSyntax = 21,
    NoSuchObject = 32,
    InvalidDnSyntax = 34,
    InvalidCredentials = 49,
    InsufficientAccessRights = 50,
    Busy = 51,
    Unavailable = 52,
    UnwillingToPerform = 53,
}

/// Why an operation has not succeeded.
#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl Refusal {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }
}

/// Whatever keeps the host from answering, a damaged record included, must make the client try later.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(Code::Unavailable, error)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::NotLoggedIn => Self::new(Code::InvalidCredentials, ""),
            _ => Self::new(Code::Unavailable, failure),
        }
    }
}

/// What is at the start of the input.
pub enum Frame {
    /// A message of this many bytes, which may not all have come yet.
    Message(usize),
    /// Too little to tell.
    Incomplete,
    NotLdap,
}

/// Reads a message's length. LDAP allows only definite ones.
pub fn frame(input: &[u8]) -> Frame {
    const SEQUENCE: u8 = 0x30;
    match *input {
        [] | [SEQUENCE] => Frame::Incomplete,
        [SEQUENCE, length @ 0..=0x7f, ..] => Frame::Message(2 + usize::from(length)),
        [SEQUENCE, first @ 0x81..=0x88, ref rest @ ..] => {
            let Some(digits) = rest.get(..usize::from(first - 0x80)) else {
                return Frame::Incomplete;
            };
            let length = digits.iter().fold(0, |length, digit| length << 8 | u64::from(*digit));
            let length = usize::try_from(length).unwrap_or(usize::MAX);
            Frame::Message(length.saturating_add(2 + digits.len()))
        }
        _ => Frame::NotLdap,
    }
}
