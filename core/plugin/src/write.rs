//! A write: steps that commit together or not at all.

use serde::{Deserialize, Serialize};

use crate::{Node, Path, json};

/// Steps that apply in order and commit together, on one mount.
///
/// ```
/// # use rosterd_plugin::{Path, Write};
/// let (from, to) = (Path::parse("/users/amy/credits/global")?, Path::parse("/users/bob/credits/global")?);
/// let transfer = Write::new().take(from, 50).add(to, 50);
/// # Ok::<(), rosterd_plugin::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct Write {
    /// Each step, and where it applies.
    pub steps: Vec<(Path, Step)>,
}

/// One step of a [`Write`]. The method of the same name there says what it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Step {
    Set(Vec<u8>),
    Replace(#[serde(serialize_with = "json::serialize_with_nulls")] Node),
    Append(#[serde(serialize_with = "json::serialize_with_nulls")] Node),
    Delete,
    Move(Path),
    Add(i64),
    Take(i64),
    IfValue(Vec<u8>),
    IfNode(Node),
    IfAbsent,
    IfPresent,
}

/// How a write that the store could decide ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use]
pub enum Outcome {
    /// It is durable. Each step gives a number: a counter's new value, an appended item's number,
    /// 1 for a delete that removed something, and otherwise 0.
    Done(Vec<i64>),
    /// Nothing was written.
    Declined(Declined),
}

/// Why the store said no.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Declined {
    /// A counter's record, or what was to be moved, does not exist.
    Absent,
    /// A condition did not hold.
    Mismatch,
    /// A counter is too low to take from.
    TooFew,
}

impl Step {
    /// Whether it only checks, and changes nothing.
    pub fn is_condition(&self) -> bool {
        matches!(self, Self::IfValue(_) | Self::IfNode(_) | Self::IfAbsent | Self::IfPresent)
    }
}

impl Outcome {
    /// The last step's number, if the write was done.
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Done(numbers) => numbers.last().copied(),
            Self::Declined(_) => None,
        }
    }
}

impl Write {
    /// A write with no steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Any step.
    pub fn step(mut self, path: Path, step: Step) -> Self {
        self.steps.push((path, step));
        self
    }

    /// Sets a value. It is refused if the path has children.
    pub fn set(self, path: Path, value: impl Into<Vec<u8>>) -> Self {
        self.step(path, Step::Set(value.into()))
    }

    /// Replaces whatever is at the path.
    pub fn replace(self, path: Path, node: Node) -> Self {
        self.step(path, Step::Replace(node))
    }

    /// Adds a child whose number is one more than the highest.
    pub fn append(self, list: Path, node: Node) -> Self {
        self.step(list, Step::Append(node))
    }

    /// A `Set` or `Replace` at a path that a user typed, where a last name `-` below a record appends.
    pub fn typed(self, path: Path, step: Step) -> Self {
        let appends = path.depth() > 2 && path.as_str().ends_with("/-");
        let list = if appends { path.parent() } else { None };
        match (list, step) {
            (Some(list), Step::Set(value)) => self.append(list, value.into()),
            (Some(list), Step::Replace(node)) => self.append(list, node),
            (_, step) => self.step(path, step),
        }
    }

    /// Removes a subtree, if it exists.
    pub fn delete(self, path: Path) -> Self {
        self.step(path, Step::Delete)
    }

    /// Moves a subtree. It is refused if `to` exists.
    pub fn rename(self, from: Path, to: Path) -> Self {
        self.step(from, Step::Move(to))
    }

    /// Changes a counter. It creates fields, but never a record.
    pub fn add(self, counter: Path, delta: i64) -> Self {
        self.step(counter, Step::Add(delta))
    }

    /// Subtracts from a counter, if that leaves it at or above 0.
    pub fn take(self, counter: Path, amount: i64) -> Self {
        self.step(counter, Step::Take(amount))
    }

    /// Declines the write unless the path holds `value`.
    pub fn if_value(self, path: Path, value: impl Into<Vec<u8>>) -> Self {
        self.step(path, Step::IfValue(value.into()))
    }

    /// Declines the write unless the path holds `node`, as far as this caller can see.
    pub fn if_node(self, path: Path, node: Node) -> Self {
        self.step(path, Step::IfNode(node))
    }

    /// Declines the write if the path exists.
    pub fn if_absent(self, path: Path) -> Self {
        self.step(path, Step::IfAbsent)
    }

    /// Declines the write unless the path exists.
    pub fn if_present(self, path: Path) -> Self {
        self.step(path, Step::IfPresent)
    }
}
