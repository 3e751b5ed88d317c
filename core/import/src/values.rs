//! Reads the numbers, sizes, networks and times that several formats share.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use rosterd_plugin::{Error, Result};

/// A whole number from 0 up. The error leaves the text out: in a shifted row it may be a password.
pub fn count(field: &str, text: &str) -> Result<i64> {
    let number = text.trim().parse().ok().filter(|&number| number >= 0);
    number.ok_or_else(|| Error::invalid(format!("{field} is not a whole number from 0 up")))
}

/// A size such as `50M` or `1 GiB`, in powers of 1024. A bare number counts `unit`s.
pub fn size(field: &str, text: &str, unit: i64) -> Result<i64> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[digits.len()..] {
        "" => Some(unit),
        "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    };
    let bytes = unit.and_then(|unit| count(field, digits).ok()?.checked_mul(unit));
    bytes.ok_or_else(|| Error::invalid(format!("{field} is not a size such as 1048576 or 50M")))
}

/// An address or CIDR network as `allow_from` spells it; none for a host name or a pattern.
pub fn network(text: &str) -> Option<String> {
    let text = text.replace(['[', ']'], "");
    match text.parse::<IpAddr>() {
        Ok(address) => Some(address.to_canonical().to_string()),
        Err(_) => Some(text.parse::<IpNet>().ok()?.trunc().to_string()),
    }
}

/// A time as `expires` spells it.
pub fn time(moment: Timestamp) -> String {
    format!("{moment:.0}")
}

/// The items of a comma-separated list.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
