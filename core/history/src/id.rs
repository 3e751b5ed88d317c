//! The id of a change.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use rosterd_plugin::Error;

/// An id is the microsecond at which its change began, followed by this many random bits. Servers
/// therefore need not agree on ids, and ids sort by time.
const RANDOM_BITS: u32 = 20;
/// The hexadecimal digits of an id.
const DIGITS: usize = 18;
const HIGHEST: u128 = (1 << (4 * DIGITS)) - 1;

/// What names one write, or all the writes of one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u128);

impl Id {
    /// A new id.
    pub fn new(time: Timestamp) -> Self {
        Self(Self::first_at(time).0 | fastrand::u128(..1 << RANDOM_BITS))
    }

    /// The lowest id that a change at `time` can have.
    pub fn first_at(time: Timestamp) -> Self {
        let microseconds = u128::try_from(time.as_microsecond()).unwrap_or(0);
        Self((microseconds << RANDOM_BITS).min(HIGHEST))
    }

    /// The id after this one. The writes that share a commit have consecutive ids.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The id before this one.
    #[must_use]
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// How many ids it comes after `earlier`; 0 if it does not.
    pub fn distance_from(self, earlier: Self) -> u128 {
        self.0.saturating_sub(earlier.0)
    }

    /// When its change began.
    pub fn time(self) -> Timestamp {
        Timestamp::from_microsecond((self.0 >> RANDOM_BITS) as i64).unwrap_or_default()
    }

    /// Digits that sort the other way round: a later id gives a lower text.
    pub(crate) fn descending(self) -> Self {
        Self(HIGHEST.saturating_sub(self.0))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0DIGITS$x}", self.0)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match u128::from_str_radix(text, 16) {
            Ok(number) if text.len() == DIGITS => Ok(Self(number)),
            _ => Err(Error::invalid(format!(
                "expected an id of {DIGITS} hexadecimal digits, as `rosterd history` prints it"
            ))),
        }
    }
}
