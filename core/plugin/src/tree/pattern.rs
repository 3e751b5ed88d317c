//! Paths with wildcards: `*` is one name and `**` is any number of names.

use std::{fmt, str::FromStr};

use super::{Name, Path, name};
use crate::{Error, Result};

/// A path with wildcards, for `find` and `sum`.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Path,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Name(Name),
    One,
    Any,
}

/// How far a path has come through a [`Pattern`]. Each way of matching is followed at once, so
/// matching takes time in proportion to the tree, however many `**` there are.
#[derive(Clone, Debug)]
pub struct Position<'a> {
    pattern: &'a Pattern,
    /// The part whose name is wanted.
    capture: Option<usize>,
    /// For each way: the next part to match, and the name that was captured.
    ways: Vec<(usize, Option<&'a str>)>,
    /// The collection, while the next name is a record's.
    collection: Option<&'a str>,
    depth: usize,
}

impl Pattern {
    /// Reads a JSON Pointer in which `*` and `**` are wildcards.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self> {
        Ok(Path::parse(text)?.into())
    }

    /// The path before the first wildcard: every match is at or below it.
    pub fn prefix(&self) -> Path {
        let mut prefix = Path::root();
        for part in &self.parts {
            let Part::Name(name) = part else { break };
            prefix.push_checked(name);
        }
        prefix
    }

    /// Whether whatever lies below a match is a match too.
    pub fn ends_open(&self) -> bool {
        self.parts.last() == Some(&Part::Any)
    }

    /// The position at the root. It captures the name of the `by`-th `*`, counted from 1.
    pub fn start(&self, by: Option<usize>) -> Result<Position<'_>> {
        let stars = || (0..self.parts.len()).filter(|&part| self.parts[part] == Part::One);
        let capture = by.map(|by| {
            by.checked_sub(1).and_then(|skip| stars().nth(skip)).ok_or_else(|| {
                Error::invalid(format!(
                    "cannot total by * number {by}: {self} has {}",
                    stars().count()
                ))
            })
        });
        let capture = capture.transpose()?;
        let mut start =
            Position { pattern: self, capture, ways: vec![], collection: None, depth: 0 };
        start.reach(0, None);
        Ok(start)
    }

    /// The pattern as text.
    pub fn as_str(&self) -> &str {
        self.text.as_str()
    }
}

impl<'a> Position<'a> {
    /// The position at the child called `name`; none if nothing at or below it can match.
    pub fn enter<'b>(&self, name: &'b str) -> Option<Position<'b>>
    where
        'a: 'b,
    {
        let collection = (self.depth == 0).then_some(name);
        let mut next = Position { ways: vec![], collection, depth: self.depth + 1, ..*self };
        for &(part, captured) in &self.ways {
            match self.pattern.parts.get(part) {
                Some(Part::Any) => next.reach(part, captured),
                Some(Part::One) if self.capture == Some(part) => next.reach(part + 1, Some(name)),
                Some(Part::One) => next.reach(part + 1, captured),
                Some(Part::Name(wanted)) if self.is_called(wanted, name) => {
                    next.reach(part + 1, captured);
                }
                _ => {}
            }
        }
        (!next.ways.is_empty()).then_some(next)
    }

    fn is_called(&self, wanted: &str, name: &str) -> bool {
        self.collection.map_or(wanted == name, |collection| name::fold(collection, wanted) == name)
    }

    fn reach(&mut self, part: usize, captured: Option<&'a str>) {
        if self.ways.iter().all(|way| way.0 != part) {
            if self.pattern.parts.get(part) == Some(&Part::Any) {
                self.reach(part + 1, captured);
            }
            self.ways.push((part, captured));
        }
    }

    /// If the path matches: the captured name, or `""` if none was asked for.
    pub fn matched(&self) -> Option<&'a str> {
        let way = self.ways.iter().find(|way| way.0 == self.pattern.parts.len())?;
        Some(way.1.unwrap_or_default())
    }
}

impl From<Path> for Pattern {
    fn from(text: Path) -> Self {
        let part = |name: std::borrow::Cow<str>| match &*name {
            "*" => Part::One,
            "**" => Part::Any,
            name => Part::Name(name.into()),
        };
        Self { parts: text.names().map(part).collect(), text }
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
