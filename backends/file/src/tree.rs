//! A node as it stands in a text, and its way to the JSON of a record.

use std::borrow::Cow;

use rosterd_plugin::{Key, Node, compare_names, limits, list_index};
use serde::{Serialize, Serializer};

use crate::Fault;

/// A node as it stands in a text. Children are in the text's order, under their names as typed.
#[derive(Clone, Debug)]
pub struct Tree<'t, S> {
    /// Its name.
    pub name: Cow<'t, str>,
    /// The byte offset at which it begins, name included.
    pub at: usize,
    /// Its value; empty if it has children.
    pub value: Cow<'t, [u8]>,
    /// Its children.
    pub children: Vec<Self>,
    /// Whether it cannot be cut out of the text without changing what the rest means, or the rest
    /// decides what it means.
    pub tied: bool,
    /// How it is written.
    pub syntax: S,
    json: Option<Box<str>>,
}

/// A text as a value, still borrowed if it was.
pub fn bytes(text: Cow<str>) -> Cow<[u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

impl<'t, S> Tree<'t, S> {
    /// An empty node.
    pub fn new(name: impl Into<Cow<'t, str>>, at: usize, syntax: S) -> Self {
        let (name, value) = (name.into(), Cow::Borrowed(&[][..]));
        Self { name, at, value, children: Vec::new(), tied: false, syntax, json: None }
    }

    /// Whether it means the same as `node`.
    pub fn means(&self, node: &Node) -> bool {
        let wanted = node.children();
        *self.value == *node.value().unwrap_or_default()
            && self.children.len() == wanted.len()
            && self.children.iter().all(|c| wanted.get(&*c.name).is_some_and(|node| c.means(node)))
    }

    /// The children of `wanted` that it lacks, in the order in which to write them.
    pub fn lacks<'n>(&self, wanted: &'n Node) -> Vec<(&'n str, &'n Node)> {
        let mut names: Vec<&str> = self.children.iter().map(|child| &*child.name).collect();
        names.sort_unstable();
        let mut lacking = wanted.ordered();
        lacking.retain(|(name, _)| names.binary_search(name).is_err());
        lacking
    }

    /// The child whose style a new child called `name` should copy: its namesake, else the last.
    pub fn model(&self, name: &str) -> Option<&Self> {
        // A bounded search keeps the copying of a wide node linear.
        self.children.iter().take(64).find(|child| child.name == name).or(self.children.last())
    }

    pub(crate) fn to_node(&self) -> Node {
        if self.children.is_empty() {
            return Node::from(&*self.value);
        }
        self.children.iter().map(|child| (&*child.name, child.to_node())).collect()
    }

    /// Checks a record and replaces its content with its JSON.
    pub(crate) fn collapse(&mut self) -> Result<(), Fault> {
        self.json = Some(self.take_json()?);
        Ok(())
    }

    /// Checks a record and gives up its content as JSON.
    pub(crate) fn take_json(&mut self) -> Result<Box<str>, Fault> {
        if let Some(json) = self.json.take() {
            return Ok(json);
        }
        self.sort_deep(2)?;
        let json = serde_json::to_string(self).map_err(|error| Fault::new(self.at, error))?;
        if json.len() > limits::RECORD {
            let limit = limits::RECORD >> 20;
            let reason = format!("{:?} is over the limit of {limit} MiB a record", self.name);
            return Err(Fault::new(self.at, reason));
        }
        self.children = Vec::new();
        Ok(json.into())
    }

    fn sort_deep(&mut self, depth: usize) -> Result<(), Fault> {
        if depth > limits::DEPTH {
            return Err(Fault::too_deep(self.at));
        }
        self.sort()?;
        self.children.iter_mut().try_for_each(|child| child.sort_deep(depth + 1))
    }

    /// Puts the children in the order of JSON output, and refuses bad or repeated names.
    pub(crate) fn sort(&mut self) -> Result<(), Fault> {
        for child in &self.children {
            // The SDK's rule for any name is the one it has for a collection's.
            Key::new(&child.name, "-").map_err(|error| Fault::new(child.at, error))?;
        }
        self.children.sort_unstable_by(|a, b| compare_names(&a.name, &b.name));
        match self.children.array_windows().find(|[a, b]| a.name == b.name) {
            Some([a, b]) => Err(Fault::twice(&a.name, a.at, b.at)),
            None => Ok(()),
        }
    }
}

/// Once sorted, a tree gives the same JSON as its [`Node`], without the cost of building that.
impl<S> Serialize for Tree<'_, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let Some(last) = self.children.last() else {
            return match str::from_utf8(&self.value) {
                Ok(text) => serializer.serialize_str(text),
                Err(_) => self.to_node().serialize(serializer),
            };
        };
        if list_index(&last.name) == Some(self.children.len() as u64) {
            serializer.collect_seq(&self.children)
        } else {
            serializer.collect_map(self.children.iter().map(|child| (&child.name, child)))
        }
    }
}
