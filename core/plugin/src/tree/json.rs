//! Nodes as JSON. Values are written as strings; on input, a number, `true`, `false` or `null`
//! is the text that was typed. Bytes that are not UTF-8 are `{"": "<base64>"}`.

use std::collections::btree_map::Entry;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiter::{Jiter, JiterError, LinePosition, Peek};
use serde::{Serialize, Serializer};

use super::{Children, Name, Node, limits, name, path::too_deep};
use crate::{Error, Result};

/// Reads one JSON text. An error gives the line and column.
pub fn parse(json: &[u8]) -> Result<Node> {
    parse_refusing(json, &[])
}

/// As [`parse`], but it is an error if one of `words`, such as `null`, stands without quotes.
pub fn parse_refusing(json: &[u8], words: &[&str]) -> Result<Node> {
    let mut reader = Reader { json: Jiter::new(json), refused_words: words };
    let read = |reader: &mut Reader| {
        let peek = reader.json.peek()?;
        let node = reader.node(peek, 0)?;
        reader.json.finish()?;
        Ok(node)
    };
    read(&mut reader).map_err(|JsonError { index, reason }| {
        let LinePosition { line, column } = LinePosition::find(json, index);
        let line = if line > 1 { format!("line {line}, ") } else { String::new() };
        Error::invalid(format!("bad JSON at {line}column {column}: {reason}"))
    })
}

/// Writes a node on one line.
pub fn to_string(node: &Node) -> String {
    to_string_of(&Written { node, keeps_nulls: false })
}

/// As [`to_string`], but a [`Node::null`] is written as `null`, so that it is one when read again.
pub fn to_string_with_nulls(node: &Node) -> String {
    to_string_of(&Written { node, keeps_nulls: true })
}

pub(crate) fn serialize_with_nulls<S: Serializer>(node: &Node, out: S) -> Result<S::Ok, S::Error> {
    Written { node, keeps_nulls: true }.serialize(out)
}

fn to_string_of(written: &Written) -> String {
    serde_json::to_string(written)
        .expect("a node has only text for keys, and a string takes any length")
}

/// Writes the record at `place` as it is stored, if it is within the limit.
pub fn record(node: &Node, place: impl std::fmt::Display) -> Result<String> {
    let json = to_string(node);
    let (size, limit) = (json.len(), limits::RECORD >> 20);
    if size > limits::RECORD {
        let reason =
            format!("{place} would be {size} bytes, over the limit of {limit} MiB a record");
        return Err(Error::invalid(reason));
    }
    Ok(json)
}

struct JsonError {
    index: usize,
    reason: String,
}

impl From<JiterError> for JsonError {
    fn from(error: JiterError) -> Self {
        Self { index: error.index, reason: error.error_type.to_string() }
    }
}

struct Reader<'a> {
    json: Jiter<'a>,
    refused_words: &'a [&'a str],
}

impl Reader<'_> {
    fn error(&self, reason: impl ToString) -> JsonError {
        JsonError { index: self.json.current_index(), reason: reason.to_string() }
    }

    fn node(&mut self, peek: Peek, depth: usize) -> Result<Node, JsonError> {
        if depth > limits::DEPTH {
            return Err(self.error(too_deep()));
        }
        match peek {
            Peek::String => Ok(self.json.known_str()?.into()),
            Peek::Object => self.object(depth),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.json.known_array()?;
                while let Some(peek) = next {
                    items.push(self.node(peek, depth + 1)?);
                    next = self.json.array_step()?;
                }
                Ok(Node::list(items))
            }
            _ => {
                let start = self.json.current_index();
                self.json.known_skip(peek)?;
                let typed = self.json.slice_to_current(start);
                if let Some(word) = self.refused_words.iter().find(|word| word.as_bytes() == typed)
                {
                    let reason =
                        format!("{word} is not allowed here: give a string, or leave it out");
                    return Err(JsonError { index: start, reason });
                }
                Ok(if typed == b"null" { Node::null("null") } else { typed.into() })
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<Node, JsonError> {
        let mut next = self.json.known_object()?.map(Name::new);
        if next.as_deref() == Some("") {
            let bytes = BASE64_STANDARD.decode(self.json.next_str()?);
            return match (bytes, self.json.next_key()?) {
                (Ok(bytes), None) => Ok(bytes.into()),
                _ => Err(self.error(r#"an empty name must be {"": "<base64>"}"#)),
            };
        }
        let mut children = Children::new();
        while let Some(name) = next {
            name::check(&name).map_err(|error| self.error(error))?;
            match children.entry(name) {
                Entry::Occupied(earlier) => {
                    return Err(self.error(format!("{:?} is given twice", earlier.key())));
                }
                Entry::Vacant(slot) => {
                    let peek = self.json.peek()?;
                    slot.insert(self.node(peek, depth + 1)?);
                }
            }
            next = self.json.next_key()?.map(Name::new);
        }
        Ok(children.into())
    }
}

struct Written<'a> {
    node: &'a Node,
    keeps_nulls: bool,
}

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let written = |node| Written { node, ..*self };
        if self.keeps_nulls && self.node.is_null() {
            serializer.serialize_none()
        } else if let Some(value) = self.node.value() {
            match str::from_utf8(value) {
                Ok(text) => serializer.serialize_str(text),
                Err(_) => serializer.collect_map([("", BASE64_STANDARD.encode(value))]),
            }
        } else if let Some(items) = self.node.items() {
            serializer.collect_seq(items.into_iter().map(written))
        } else {
            let children = self.node.ordered().into_iter();
            serializer.collect_map(children.map(|(name, child)| (name, written(child))))
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Written { node: self, keeps_nulls: false }.serialize(serializer)
    }
}
