//! What an FTP user may do, and how much they may store.

use serde::Deserialize;

/// An item of `rights`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the word that an operator types")]
pub enum Right {
    List,
    Download,
    Upload,
    Delete,
    Rename,
    Mkdir,
    None,
}

/// A user's field `rights`. Without it they have all.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Rights(Option<Vec<Right>>);

impl Rights {
    /// Whether the user has this one.
    pub fn include(&self, right: Right) -> bool {
        self.0.as_ref().is_none_or(|rights| rights.contains(&right))
    }

    /// Whether the user lacks none.
    pub fn are_all(&self) -> bool {
        use Right::*;
        [List, Download, Upload, Delete, Rename, Mkdir].into_iter().all(|right| self.include(right))
    }
}

/// A user's field `quota`.
#[derive(Default, Deserialize)]
pub struct Quota {
    bytes: Option<u64>,
}

impl Quota {
    /// The limit, if there is one. 0 is none, and so is a size that no counter reaches.
    pub fn bytes(&self) -> Option<i64> {
        self.bytes.and_then(|bytes| bytes.try_into().ok()).filter(|&bytes| bytes > 0)
    }
}
