//! A value or a set of children, and how values are read.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Name, compare_names, limits, list_index, name, path::too_deep};
use crate::{Error, Result};

/// The children of a node, by name.
pub type Children = BTreeMap<Name, Node>;

static NO_CHILDREN: Children = Children::new();

/// A value or children, never both. An empty value and no children are the same node.
#[derive(Clone, Debug)]
pub struct Node(Content);

#[derive(Clone, Debug)]
enum Content {
    /// Most are numbers and flags, which then need no allocation.
    Value(SmallVec<[u8; 16]>),
    Children(Children),
    /// A value like any other, which was typed as JSON's or YAML's word for "no value".
    Null(&'static str),
}

impl Node {
    /// The node with no value and no children.
    pub const EMPTY: Self = Self(Content::Value(SmallVec::new_const()));

    /// Children named 1, 2, 3 and so on.
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        (1u64..).map(|index| Name::new(itoa::Buffer::new().format(index))).zip(items).collect()
    }

    /// The value `word`, which stood without quotes where a format means "no value" by it. That
    /// counts for a known date, size or path. Anywhere else it is stored as the word.
    pub const fn null(word: &'static str) -> Self {
        Self(Content::Null(word))
    }

    /// Whether it was made by [`Node::null`].
    pub fn is_null(&self) -> bool {
        matches!(self.0, Content::Null(_))
    }

    /// The value; none if there are children.
    pub fn value(&self) -> Option<&[u8]> {
        match &self.0 {
            Content::Value(value) => Some(value),
            Content::Null(word) => Some(word.as_bytes()),
            Content::Children(children) if children.is_empty() => Some(&[]),
            Content::Children(_) => None,
        }
    }

    /// The value, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.value()?).ok()
    }

    /// Whether there is neither a value nor a child.
    pub fn is_empty(&self) -> bool {
        self.value().is_some_and(<[u8]>::is_empty)
    }

    /// The children, in byte order of their names.
    pub fn children(&self) -> &Children {
        match &self.0 {
            Content::Value(_) | Content::Null(_) => &NO_CHILDREN,
            Content::Children(children) => children,
        }
    }

    /// The children, to change; none if there is a value that would be lost.
    pub fn children_mut(&mut self) -> Option<&mut Children> {
        if self.is_empty() {
            self.0 = Content::Children(Children::new());
        }
        match &mut self.0 {
            Content::Value(_) | Content::Null(_) => None,
            Content::Children(children) => Some(children),
        }
    }

    /// Gives up the children.
    pub fn into_children(self) -> Children {
        match self.0 {
            Content::Value(_) | Content::Null(_) => Children::new(),
            Content::Children(children) => children,
        }
    }

    /// The children in the order in which they are shown: see [`compare_names`].
    pub fn ordered(&self) -> Vec<(&str, &Self)> {
        let mut ordered: Vec<_> = self.children().iter().map(|(n, c)| (n.as_str(), c)).collect();
        if ordered.iter().any(|(name, _)| list_index(name).is_some()) {
            ordered.sort_by(|a, b| compare_names(a.0, b.0));
        }
        ordered
    }

    /// Whether it has children, and is no list.
    pub fn has_named_fields(&self) -> bool {
        self.children().keys().any(|name| list_index(name).is_none())
    }

    /// The children in order, if there are some and they are named 1..n.
    pub fn items(&self) -> Option<Vec<&Self>> {
        let children = self.children();
        let first_name = children.keys().next()?;
        // Most nodes are not lists, and this finds that out before anything is allocated.
        list_index(first_name)?;
        // The names are distinct, so if each fits, every one of these placeholders is replaced.
        let mut items = vec![self; children.len()];
        for (name, child) in children {
            let position = usize::try_from(list_index(name)? - 1).ok()?;
            *items.get_mut(position)? = child;
        }
        Some(items)
    }

    /// The node that `names` lead to.
    pub fn get<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Option<&Self> {
        names.into_iter().try_fold(self, |node, name| node.children().get(name.as_ref()))
    }

    /// The node that `names` lead to, to change.
    pub fn get_mut<S: AsRef<str>>(
        &mut self,
        names: impl IntoIterator<Item = S>,
    ) -> Option<&mut Self> {
        names.into_iter().try_fold(self, |node, name| node.children_mut()?.get_mut(name.as_ref()))
    }

    /// Checks the names and the depth of a node that is to stand at a path of `depth` names.
    pub fn check(&self, depth: usize) -> Result<()> {
        if depth > limits::DEPTH {
            return Err(too_deep());
        }
        self.children().iter().try_for_each(|(name, child)| {
            name::check(name)?;
            child.check(depth + 1)
        })
    }
}

/// Reads a counter. An empty value counts as 0.
pub fn parse_counter(value: &[u8]) -> Result<i64> {
    if value.is_empty() {
        return Ok(0);
    }
    let number = parse_text(value, |text| text.parse().ok());
    number.ok_or_else(|| Error::invalid("the value is not a whole number that fits in 64 bits"))
}

/// Reads a flag: `true`, `yes`, `on`, `1` or their opposites, in any case.
pub fn parse_flag(value: &[u8]) -> Result<bool> {
    let flag = parse_text(value, |text| match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    });
    flag.ok_or_else(|| Error::invalid("the value is not true, false, yes, no, on, off, 1 or 0"))
}

fn parse_text<T>(value: &[u8], parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    str::from_utf8(value).ok().and_then(parse)
}

/// Whether a flag that forbids something, such as `disabled`, is set. One that cannot be read counts as set.
pub fn is_set(flag: Option<&Node>) -> bool {
    flag.is_some_and(|flag| flag.value().is_none_or(|value| parse_flag(value) != Ok(false)))
}

impl Default for Node {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value() && self.children() == other.children()
    }
}

impl Eq for Node {}

impl From<Vec<u8>> for Node {
    fn from(value: Vec<u8>) -> Self {
        Self(Content::Value(value.into()))
    }
}

impl From<&[u8]> for Node {
    fn from(value: &[u8]) -> Self {
        Self(Content::Value(SmallVec::from_slice(value)))
    }
}

impl From<String> for Node {
    fn from(value: String) -> Self {
        value.into_bytes().into()
    }
}

impl From<&str> for Node {
    fn from(value: &str) -> Self {
        value.as_bytes().into()
    }
}

impl From<i64> for Node {
    fn from(value: i64) -> Self {
        itoa::Buffer::new().format(value).into()
    }
}

impl From<Children> for Node {
    fn from(children: Children) -> Self {
        Self(Content::Children(children))
    }
}

impl<N: Into<Name>> FromIterator<(N, Self)> for Node {
    fn from_iter<I: IntoIterator<Item = (N, Self)>>(children: I) -> Self {
        children.into_iter().map(|(name, child)| (name.into(), child)).collect::<Children>().into()
    }
}
