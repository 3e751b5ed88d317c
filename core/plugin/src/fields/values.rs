//! The values of known fields that several parts of rosterd read.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Deserialize;

use crate::{Error, Result};

/// An item of a user's `rights`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is the word that an operator types")]
pub enum Right {
    List,
    Download,
    Upload,
    Delete,
    Rename,
    Mkdir,
    DeleteOwn,
    None,
}

impl Right {
    /// The rights that together allow everything. [`Right::DeleteOwn`] is a part of [`Right::Delete`].
    pub const ALL: [Self; 6] =
        [Self::List, Self::Download, Self::Upload, Self::Delete, Self::Rename, Self::Mkdir];

    /// The word for it.
    pub fn name(self) -> String {
        match self {
            Self::DeleteOwn => "delete_own".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

/// Reads a number with up to three decimals, and gives it in thousandths.
///
/// ```
/// # use rosterd_plugin::fields::parse_thousandths;
/// assert_eq!(parse_thousandths("3"), Ok(3000));
/// assert_eq!(parse_thousandths("0.25"), Ok(250));
/// assert!(parse_thousandths("1,5").is_err() && parse_thousandths("1.-5").is_err());
/// ```
pub fn parse_thousandths(text: &str) -> Result<u64> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, "0"));
    if whole.parse::<u64>().is_ok()
        && (1..=3).contains(&decimals.len())
        && let Ok(thousandths) = format!("{whole}{decimals:0<3}").parse()
    {
        return Ok(thousandths);
    }
    Err(Error::invalid("expected a number from 0 up with at most three decimals, such as 3 or 1.5"))
}

/// Reads a day, which begins at midnight in UTC, a time with its offset, or Unix time.
pub fn parse_date(text: &str) -> Result<Timestamp> {
    let time = if let Ok(seconds) = text.parse() {
        Timestamp::from_second(seconds)
    } else if text.contains('T') || text.len() != "2030-01-31".len() {
        text.parse()
    } else {
        format!("{text}T00:00:00Z").parse()
    };
    time.map_err(|_| Error::invalid("expected 2030-01-31, 2030-01-31T12:00:00Z or Unix time"))
}

/// Reads a size such as `1048576`, `50M` or `1.5 GiB`. Every unit is a power of 1024, and a number
/// with no unit counts `bare_unit` bytes.
///
/// ```
/// # use rosterd_plugin::fields::parse_size;
/// assert_eq!(parse_size("2G", 1), Ok(2_147_483_648));
/// assert_eq!(parse_size("1.5 kB", 1), Ok(1536));
/// assert!(parse_size("1,5G", 1).is_err());
/// ```
pub fn parse_size(text: &str, bare_unit: u64) -> Result<u64> {
    size(text, bare_unit).ok_or_else(|| Error::invalid("expected a size such as 1048576 or 2G"))
}

fn size(text: &str, bare_unit: u64) -> Option<u64> {
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let unit: u64 = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" => return text.parse::<u64>().ok()?.checked_mul(bare_unit),
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    let number = number.trim_end();
    let (whole, decimals) = number.split_once('.').unwrap_or((number, "0"));
    // With three digits after it, the point may separate thousands.
    let hundredths = match decimals.len() {
        1 => decimals.parse::<u64>().ok()? * 10,
        2 => decimals.parse::<u64>().ok()?,
        _ => return None,
    };
    whole.parse::<u64>().ok()?.checked_mul(unit)?.checked_add(unit * hundredths / 100)
}

/// Reads an IP address or a network.
pub fn parse_network(text: &str) -> Result<IpNet> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Ok(address.to_canonical().into());
    }
    let network: IpNet = text
        .parse()
        .map_err(|_| Error::invalid("expected an IP address or a network such as 10.0.0.0/8"))?;
    // Clients' addresses are compared as IPv4, so `::ffff:10.0.0.0/104` must become `10.0.0.0/8`.
    if let (IpNet::V6(_), address @ IpAddr::V4(_)) = (network, network.addr().to_canonical())
        && let Some(prefix_length) = network.prefix_len().checked_sub(96)
    {
        return Ok(IpNet::new_assert(address, prefix_length));
    }
    Ok(network)
}
