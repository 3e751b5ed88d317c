//! The history, as far as the caller reaches.

use serde::{Deserialize, Serialize};

use crate::{Node, Pattern};

super::requests! {
    "history": History => HistoryPage,
    "undo": Undo => Undone,
}

/// A page of changes, newest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// Only the changes at or below this path, which may have wildcards.
    pub path: Option<Pattern>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The most entries to give: 50 unless set, and at most 1,000.
    pub limit: Option<usize>,
}

/// What [`History`] gives.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HistoryPage {
    /// The entries. A page that is not the last may be short or empty, since its search is brief.
    pub entries: Vec<Entry>,
    /// What the next page comes after; none at the end.
    pub next: Option<String>,
}

/// What one command or request changed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// What [`Undo`] takes.
    pub id: String,
    /// When it was made, in Unix time.
    pub time: i64,
    /// Who made it. Someone outside the caller's reach is not named.
    pub actor: String,
    /// The change that it took back, if it is an undo.
    pub undoes: Option<String>,
    /// Its first changes.
    pub changes: Vec<Change>,
    /// Whether it has more than these.
    pub is_cut_short: bool,
}

/// A record that came or went, or one field that changed. A secret shows only as changed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// What changed.
    pub path: String,
    /// None if it was absent.
    pub old: Option<Node>,
    /// None if it was removed.
    pub new: Option<Node>,
}

/// Takes a change back, as far as the caller could do that by hand.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The entry's id.
    pub id: String,
    /// Also brings back credentials that were replaced or removed. It is the operator's alone.
    #[serde(default)]
    pub credentials: bool,
}

/// What [`Undo`] gives.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undone {
    /// The undo's own id, if it changed something.
    pub id: Option<String>,
    /// The number of records that it changed.
    pub records: u64,
    /// The first of the fields that stay as they are, each with the reason.
    pub kept: Vec<String>,
}
