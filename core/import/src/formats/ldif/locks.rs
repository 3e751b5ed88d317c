//! The attributes with which directories lock an account or end it.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::entry::Entry;
use crate::{builder::RecordBuilder, values};

/// Each attribute locks the account, unless it has one of these values.
const LOCKS: [(&str, &[&str]); 7] = [
    ("pwdAccountLockedTime", &[]),
    ("nsAccountLock", &["false"]),
    ("accountStatus", &["active"]),
    ("FTPStatus", &["enabled", "true"]),
    // The password must be changed first.
    ("pwdReset", &["false"]),
    // The password needs a second factor.
    ("oathTOTPToken", &[]),
    ("oathHOTPToken", &[]),
];

const SECONDS_IN_A_DAY: i64 = 86_400;

/// Sets `disabled` and `expires`. A time that cannot be read disables the user.
pub fn apply(entry: &Entry, user: &mut RecordBuilder) {
    for (attribute, harmless) in LOCKS {
        let value = entry.first(attribute).unwrap_or_default().trim();
        let is_harmless = harmless.iter().any(|known| known.eq_ignore_ascii_case(value));
        if entry.has(attribute) && !is_harmless {
            user.disable(format_args!("it has {attribute}"));
        }
    }
    if let Some(start) = entry.first("pwdStartTime")
        && generalized_time(start).is_none_or(|start| start > Timestamp::now())
    {
        user.disable("its pwdStartTime has not come");
    }

    let mut ends = Vec::new();
    if let Some(days) = entry.first("shadowExpire").filter(|days| *days != "-1") {
        ends.push(("shadowExpire", day_since_1970(days)));
    }
    if let Some(time) = entry.first("pwdEndTime") {
        ends.push(("pwdEndTime", generalized_time(time)));
    }
    for (attribute, end) in &ends {
        if end.is_none() {
            user.disable(format_args!("its {attribute} is not a date"));
        }
    }
    if let Some(earliest) = ends.into_iter().filter_map(|(_, end)| end).min() {
        user.set("expires", values::time(earliest));
    }
}

/// Day 0 is refused, since some programs take it for "never" and others for "long ago".
fn day_since_1970(text: &str) -> Option<Timestamp> {
    let days = text.parse::<i64>().ok().filter(|&days| days > 0)?;
    Timestamp::from_second(days.checked_mul(SECONDS_IN_A_DAY)?).ok()
}

/// A time such as `20301231180000Z`.
fn generalized_time(text: &str) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(DateTime::strptime("%Y%m%d%H%M%S%.fZ", text)?);
    Timestamp::strptime("%Y%m%d%H%M%S%.f%z", text).or_else(|_| in_utc()).ok()
}
