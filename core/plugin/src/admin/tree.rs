//! The tree, as far as the caller reaches. Each request is the [`Host`](crate::Host) call of its name.

use serde::{Deserialize, Serialize};

use crate::{Matches, Node, Outcome, Path, Pattern};

super::requests! {
    "get": Get => Option<Node>,
    "list": List => Option<Vec<String>>,
    "find": Find => Matches,
    "sum": Sum => Vec<(String, i64)>,
    "write": crate::Write => Outcome,
}

/// The value or subtree at a path; none if it is absent.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// What to read.
    pub path: Path,
}

/// A page of the names of a path's children; none if it is absent. Only an empty page is the end.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Whose children to list.
    pub path: Path,
    /// The last name of the page before; empty for the first page.
    pub after: String,
    /// The most names to give.
    pub limit: usize,
}

/// A page of the paths that match a pattern.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Find {
    /// What the paths must match.
    pub pattern: Pattern,
    /// What they must hold, if that matters.
    pub value: Option<String>,
    /// The `next` of the page before.
    pub after: Option<Path>,
}

/// The totals of the counters that match a pattern.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sum {
    /// What the counters must match.
    pub pattern: Pattern,
    /// The `*`, counted from 1, for each of whose names there is a total. Without it there is one.
    pub by: Option<usize>,
}
