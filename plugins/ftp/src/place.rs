//! A path below the FTP root.

use rosterd_ftp_user::{RESERVED, is_usable};
use rosterd_plugin::{Path, limits};

use crate::refusal::{Refusal, Result};

/// A path such as `/john/pub`, with no `.` or `..` in it. The root is the empty text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place(String);

impl Place {
    /// A folder for the plugin's own files.
    pub fn reserved(name: &str) -> Self {
        Self(format!("/{RESERVED}/{name}"))
    }

    pub fn child(&self, name: &str) -> Result<Self> {
        let fits = self.0.len() + name.len() < limits::NAME;
        let child = (fits && is_usable(name)).then(|| Self(format!("{}/{name}", self.0)));
        child.ok_or(Refusal::BadName)
    }

    /// Where `path` leads if this place is its top: `..` goes no higher.
    pub fn descend(&self, path: &str) -> Result<Self> {
        path.split('/').try_fold(self.clone(), |place, name| match name {
            "" | "." => Ok(place),
            ".." if place == *self => Ok(place),
            ".." => Ok(place.split().map(|(parent, _)| parent).unwrap_or_default()),
            name => place.child(name),
        })
    }

    /// The folder and the name in it; none for the root.
    pub fn split(&self) -> Option<(Self, &str)> {
        self.0.rsplit_once('/').map(|(parent, name)| (Self(parent.into()), name))
    }

    /// The way down from `top`, which is empty for `top` itself; none if this is not within it.
    pub fn below(&self, top: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&top.0)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub fn as_str(&self) -> &str {
        if self.0.is_empty() { "/" } else { &self.0 }
    }

    /// Its record in `/files`.
    pub fn record(&self) -> Result<Path> {
        Ok(Path::new(["files", self.as_str()])?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_above_its_top() {
        let home = Place::default().child("john").unwrap();
        for (path, place) in [("../..", "/john"), ("/a/../../b/./", "/john/b"), ("é", "/john/é")]
        {
            assert_eq!(home.descend(path).unwrap().as_str(), place);
        }
        for path in ["a\r/..", ".rosterd/locks", &"a/".repeat(600)] {
            assert!(home.descend(path).is_err(), "{path:?}");
        }
        assert_eq!(Place::default().child("johnny").unwrap().below(&home), None);
    }
}
