//! The four collections that have pages of their own, and the URLs of their records.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rosterd_plugin::admin::{Failure, FailureKind};

/// What is escaped where a name stands in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'@').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, PartialEq)]
pub enum Collection {
    Users,
    Aliases,
    Domains,
    Groups,
}

impl Collection {
    /// The collection that the first part of a URL names.
    pub fn of_url(part: &str) -> Result<Self, Failure> {
        let all = [Self::Users, Self::Aliases, Self::Domains, Self::Groups];
        all.into_iter().find(|collection| collection.name() == part).ok_or_else(no_such_page)
    }

    /// Its name in the tree, which is also the word for several of its records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Users => "users",
            Self::Aliases => "aliases",
            Self::Domains => "domains",
            Self::Groups => "groups",
        }
    }

    /// The word for one of its records.
    pub fn singular(self) -> &'static str {
        match self {
            Self::Users => "user",
            Self::Aliases => "alias",
            Self::Domains => "domain",
            Self::Groups => "group",
        }
    }

    /// Whether its records' names end in a domain.
    pub fn has_addresses(self) -> bool {
        matches!(self, Self::Users | Self::Aliases)
    }

    pub fn url_of(self, record: &str) -> String {
        format!("/{}/{}", self.name(), escape(record))
    }
}

pub fn no_such_page() -> Failure {
    Failure::new(FailureKind::Absent, "there is no such page")
}

/// Makes a text one part of a URL's path.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// A URL with those of `parameters` that are not empty.
pub fn url_with(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query = Vec::from_iter(given.map(|(name, value)| format!("{name}={}", escape(value))));
    if query.is_empty() { path.into() } else { format!("{path}?{}", query.join("&")) }
}

/// A URL that came with a request, if it leads to one of these pages and nowhere else.
pub fn local_url(url: &str) -> Option<&str> {
    let is_plain = url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_local = url.starts_with('/') && !url.starts_with("//");
    if is_plain && is_local { Some(url) } else { None }
}
