//! Reads the syntax of LDIF (RFC 2849): folded lines, comments and values in base 64.

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_plugin::Result;

use super::entry::Entry;
use crate::lines::{Lines, Location};

/// A line with the lines that continue it.
type Unfolded<'a> = (Location<'a>, String);

pub fn read_entries(mut lines: Lines<'_>) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while let Some(paragraph) = next_paragraph(&mut lines)? {
        entries.extend(entry(paragraph)?);
    }
    Ok(entries)
}

/// The lines up to the next blank one, without comments.
fn next_paragraph<'a>(lines: &mut Lines<'a>) -> Result<Option<Vec<Unfolded<'a>>>> {
    let mut paragraph: Vec<Unfolded> = Vec::new();
    while let Some((location, text)) = lines.next_line()? {
        if text.trim().is_empty() {
            if paragraph.is_empty() {
                continue;
            }
            break;
        }
        match (text.strip_prefix(' '), paragraph.last_mut()) {
            (Some(rest), Some((_, start))) => start.push_str(rest),
            (Some(_), None) => {
                return Err(location.error("it begins with a blank, but continues no line"));
            }
            (None, _) => paragraph.push((location, text)),
        }
    }
    if paragraph.is_empty() {
        return Ok(None);
    }
    paragraph.retain(|(_, text)| !text.starts_with('#'));
    Ok(Some(paragraph))
}

/// A paragraph is no entry if it has only the file's version, or the result of an `ldapsearch`.
fn entry(paragraph: Vec<Unfolded<'_>>) -> Result<Option<Entry<'_>>> {
    let mut entry: Option<Entry> = None;
    for (location, text) in paragraph {
        let (attribute, value) = attribute_and_value(location, &text)?;
        match (attribute.as_str(), &mut entry) {
            ("dn", None) => {
                let dn = String::from_utf8(value);
                let dn = dn.map_err(|_| location.error("the dn is not UTF-8"))?;
                entry = Some(Entry::new(location, dn));
            }
            ("dn", Some(_)) => return Err(location.error("put an empty line before each dn")),
            ("version" | "search", None) => {}
            ("result", None) if value.starts_with(b"0 ") => {}
            ("result", None) => {
                return Err(location.error("the search failed, so entries may be missing"));
            }
            (_, None) => return Err(location.error("expected an entry that begins with dn:")),
            ("changetype", Some(_)) if value.eq_ignore_ascii_case(b"add") => {}
            ("changetype", Some(_)) => {
                return Err(location.error("this is a change, not an entry; export with slapcat"));
            }
            (_, Some(entry)) => entry.add(&attribute, value),
        }
    }
    Ok(entry)
}

/// An error never quotes the line, which may hold a password.
fn attribute_and_value(location: Location, text: &str) -> Result<(String, Vec<u8>)> {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.;".contains(&byte);
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(is_in_name)
    };
    let Some((name, rest)) = text.split_once(':').filter(|(name, _)| is_name(name)) else {
        return Err(location.error("expected attribute: value"));
    };
    let value = if let Some(encoded) = rest.strip_prefix(':') {
        let decoded = BASE64_STANDARD.decode(encoded.replace([' ', '\t'], ""));
        decoded.map_err(|_| location.error("the value after :: is not base 64"))?
    } else if rest.starts_with('<') {
        return Err(location.error("a value from a URL is not read; put it in the file"));
    } else {
        rest.trim().into()
    };
    Ok((without_options(&name.to_ascii_lowercase()).into(), value))
}

/// An option such as `;binary` must not hide a lock. A translation, and a value that a replica
/// has deleted, remain attributes of their own.
fn without_options(name: &str) -> &str {
    if name.contains(";lang-") || name.contains(";deleted") {
        return name;
    }
    name.split_once(';').map_or(name, |(attribute, _)| attribute)
}
