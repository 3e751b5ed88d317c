//! How an expiring record is stored, and how those that have expired are found.
//!
//! A record is `{"password": {"expires": <milliseconds since 1970>, "value": <JSON as text>}}`. It has all
//! under `password`, since that is the one field which release 0.1.0 hides.

use jiff::Timestamp;
use rosterd_plugin::{Error, Node, Result, json};
use serde::{Serialize, de::DeserializeOwned};

const HIDDEN: &str = "password";
const EXPIRES: &str = "expires";
const VALUE: &str = "value";
/// The most bytes that a value may have as JSON.
const MAX_VALUE: usize = 1 << 20;

/// What an expiring record holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Kept<T> {
    /// Its value.
    pub value: T,
    /// From when it is absent.
    pub expires: Timestamp,
}

pub fn record<T: Serialize>(kept: &Kept<T>) -> Result<Node> {
    let value = serde_json::to_string(&kept.value).map_err(Error::invalid)?;
    if value.len() > MAX_VALUE {
        return Err(Error::invalid("the value of an expiring record is over the limit of 1 MiB"));
    }
    let fields = [(EXPIRES, kept.expires.as_millisecond().into()), (VALUE, value.into())];
    Ok(Node::from_iter([(HIDDEN, Node::from_iter(fields))]))
}

impl<T: DeserializeOwned> Kept<T> {
    /// What a stored record holds; none if it has expired, or its value is not a `T`.
    pub fn from_record(record: &Node) -> Option<Self> {
        let expires = expiry_if_ahead(record)?;
        let value = serde_json::from_slice(record.get([HIDDEN, VALUE])?.value()?).ok()?;
        Some(Self { value, expires })
    }
}

/// A record whose expiry cannot be read has expired too.
pub fn has_expired(record: &Node) -> bool {
    expiry_if_ahead(record).is_none()
}

/// As [`has_expired`], for a record that is given as JSON.
pub fn json_has_expired(record: &str) -> bool {
    json::parse(record.as_bytes()).is_ok_and(|record| has_expired(&record))
}

fn expiry_if_ahead(record: &Node) -> Option<Timestamp> {
    let milliseconds = record.get([HIDDEN, EXPIRES])?.text()?.parse().ok()?;
    let expires = Timestamp::from_millisecond(milliseconds).ok()?;
    (expires > Timestamp::now()).then_some(expires)
}
