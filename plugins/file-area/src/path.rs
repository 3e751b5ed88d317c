//! Paths below the root, and paths as a client sees them.
//!
//! A name on disk is any bytes, and the name of a record is text. So within a path, a name that is
//! not UTF-8 is escaped: Latin-1's `café` is `.rosterd=caf%E9`. No other name can be mistaken for
//! that, because none may begin with `.rosterd`.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rosterd_plugin::fields::{RESERVED_FILE_PREFIX, is_file_name};
use rosterd_plugin::{Path, limits};
use serde::{Deserialize, Serialize};

use crate::error::{FileError, Result};

const ESCAPED_PREFIX: &str = ".rosterd=";
const ESCAPED_BYTES: &AsciiSet = &CONTROLS.add(b'%');

/// A path such as `/john/pub`, with no `.` or `..` in it. The root is the empty text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AreaPath(String);

/// A path as a client sees it, with its home as `/`. It has no `.` or `..` in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientPath(pub(crate) AreaPath);

/// The text for a name in a path, or none if clients may not use that name.
pub fn escape(name: &[u8]) -> Option<Cow<'_, str>> {
    if let Ok(text) = str::from_utf8(name) {
        return is_file_name(text).then_some(text.into());
    }
    let is_forbidden = |byte: &u8| byte.is_ascii_control() || *byte == b'/';
    if name.starts_with(RESERVED_FILE_PREFIX.as_bytes()) || name.iter().any(is_forbidden) {
        return None;
    }
    Some(format!("{ESCAPED_PREFIX}{}", percent_encode(name, ESCAPED_BYTES)).into())
}

/// The bytes that a path, or a part of one, has on disk.
pub fn unescape(path: &str) -> Cow<'_, [u8]> {
    if !path.contains(ESCAPED_PREFIX) {
        return path.as_bytes().into();
    }
    let names = path.split('/').map(|name| match name.strip_prefix(ESCAPED_PREFIX) {
        Some(escaped) => percent_decode_str(escaped).collect(),
        None => name.as_bytes().to_vec(),
    });
    Vec::from_iter(names).join(&b'/').into()
}

impl AreaPath {
    pub fn root() -> Self {
        Self::default()
    }

    /// A folder for the server's own files.
    pub fn reserved(name: &str) -> Self {
        Self(format!("/{RESERVED_FILE_PREFIX}/{name}"))
    }

    /// `name` is as a client or the disk has it.
    pub fn child(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        self.join(&escape(name.as_ref()).ok_or(FileError::BadName)?)
    }

    /// Appends a part of another path.
    pub fn join(&self, relative: &str) -> Result<Self> {
        if relative.is_empty() {
            return Ok(self.clone());
        }
        if self.0.len() + relative.len() >= limits::NAME {
            return Err(FileError::BadName);
        }
        Ok(Self(format!("{}/{relative}", self.0)))
    }

    /// Follows `relative` from this path. A `..` in the root stays there.
    pub fn resolve(&self, relative: &[u8]) -> Result<Self> {
        let mut path = self.clone();
        for name in relative.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." => path = path.parent().unwrap_or_default(),
                name => path = path.child(name)?,
            }
        }
        Ok(path)
    }

    /// The parent folder and the name in it. The root has neither.
    pub fn split(&self) -> Option<(Self, &str)> {
        self.0.rsplit_once('/').map(|(parent, name)| (Self(parent.into()), name))
    }

    pub fn parent(&self) -> Option<Self> {
        self.split().map(|(parent, _)| parent)
    }

    /// This path, its parent, and so on up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').skip(1)
    }

    /// This path without the leading `top`, or none if it is not within `top`. It is empty for `top`
    /// itself.
    pub fn relative_to(&self, top: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&top.0)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// Whether this is `top` or lies below it.
    pub fn is_within(&self, top: &Self) -> bool {
        self.relative_to(top).is_some()
    }

    pub fn as_str(&self) -> &str {
        if self.0.is_empty() { "/" } else { &self.0 }
    }

    /// The key of this file's or folder's record in the store.
    pub fn record(&self) -> Result<Path> {
        Ok(Path::new(["files", self.as_str()])?)
    }
}

impl ClientPath {
    /// The home.
    pub fn home() -> Self {
        Self::default()
    }

    /// What `typed` names for a client that is in this folder. No `..` leads above the home.
    pub fn resolve(&self, typed: &[u8]) -> Result<Self> {
        let start = if typed.starts_with(b"/") { &Self::home() } else { self };
        Ok(Self(start.0.resolve(typed)?))
    }

    /// The path as the client would type it.
    pub fn to_bytes(&self) -> Vec<u8> {
        unescape(self.0.as_str()).into_owned()
    }

    /// What this path becomes when `from` is renamed to `to`. It is none unless it is within `from`.
    pub fn after_rename(&self, from: &Self, to: &Self) -> Option<Self> {
        to.0.join(self.0.relative_to(&from.0)?).ok().map(Self)
    }

    /// The way from this folder to `target`, as a symlink would hold it.
    pub(crate) fn way_to(&self, target: &Self) -> Vec<u8> {
        let pairs = self.0.names().zip(target.0.names());
        let shared = pairs.take_while(|(own, other)| own == other).count();
        let up = self.0.names().skip(shared).map(|_| "..");
        let way = Vec::from_iter(up.chain(target.0.names().skip(shared))).join("/");
        if way.is_empty() { b".".to_vec() } else { unescape(&way).into_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(typed: &[u8]) -> Result<ClientPath> {
        ClientPath::home().resolve(b"in")?.resolve(typed)
    }

    #[test]
    fn no_path_leads_above_the_home() {
        for (typed, path) in [("../..", "/"), ("/a/../../b/./", "/b"), ("é", "/in/é")] {
            assert_eq!(resolved(typed.as_bytes()).unwrap().to_bytes(), path.as_bytes());
        }
        for typed in ["a\r/..", ".rosterd/locks", ".rosterd=%2E%2E", &"a/".repeat(600)] {
            assert!(resolved(typed.as_bytes()).is_err(), "{typed:?}");
        }
        let [john, johnny] = ["john", "johnny"].map(|name| AreaPath::root().child(name).unwrap());
        assert!(!johnny.is_within(&john));
    }

    #[test]
    fn a_name_that_is_not_utf8_keeps_its_bytes() {
        let path = resolved(b"caf\xe9 %41/%41").unwrap();
        assert_eq!(path.0.as_str(), "/in/.rosterd=caf%E9 %2541/%41");
        assert_eq!(path.to_bytes(), b"/in/caf\xe9 %41/%41");
        assert!(resolved(b"\xe9\n").is_err() && resolved(b".rosterd\xe9").is_err());
    }
}
