//! The configuration file as a tree of values as they were typed, and the line of each.

use std::fmt;

use rosterd_plugin::{FieldError, Node};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, Visitor};
use yaml_serde::Value;

/// Reads the text. A first pass finds the shape, and a second takes each scalar as text, so that
/// `0660` and `1e3` stay what they are.
pub fn parse(text: &str) -> Result<Node, yaml_serde::Error> {
    match yaml_serde::from_str(text)? {
        Value::Null => Ok(Node::EMPTY),
        shape => Shaped(&shape).deserialize(yaml_serde::Deserializer::from_str(text)),
    }
}

#[derive(Clone, Copy)]
struct Shaped<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for Shaped<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        match self.0 {
            Value::Mapping(_) => input.deserialize_map(self),
            Value::Sequence(_) => input.deserialize_seq(self),
            _ => input.deserialize_str(self),
        }
    }
}

impl<'de> Visitor<'de> for Shaped<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, a list or fields")
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(text.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let shapes = self.0.as_sequence().into_iter().flatten();
        let items = shapes.filter_map(|shape| items.next_element_seed(Shaped(shape)).transpose());
        Ok(Node::list(items.collect::<Result<Vec<_>, _>>()?))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        let shapes = self.0.as_mapping().into_iter().flat_map(|mapping| mapping.values());
        let field = |shape| {
            Ok((
                fields.next_key::<String>()?.unwrap_or_default(),
                fields.next_value_seed(Shaped(shape))?,
            ))
        };
        shapes.map(field).collect()
    }
}

/// The line of the key or item that `names` lead to.
pub fn line(text: &str, names: &[String]) -> Option<usize> {
    // yaml_serde gives a place only with an error, so the search fails on purpose when it arrives.
    let error = Find(names).deserialize(yaml_serde::Deserializer::from_str(text)).err()?;
    error.location().map(|location| location.line())
}

struct Find<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Find<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Find<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (first, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 1..first.parse().unwrap_or(1) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Find(rest)).map(drop)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (first, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(found) = fields.next_key_seed(FindKey(first, rest.is_empty()))? {
            if found {
                fields.next_value_seed(Find(rest))?
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("not in these fields"))
    }
}

/// A key to look for, and whether the search ends at it.
struct FindKey<'a>(&'a str, bool);

impl<'de> DeserializeSeed<'de> for FindKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for FindKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.0 && self.1 { Err(E::custom("here")) } else { Ok(key == self.0) }
    }
}

/// Puts the environment in place of each `${NAME}`. `$${` is a plain `${`.
pub fn expand(node: &mut Node) -> Result<(), FieldError> {
    if let Some(text) = node.text() {
        *node = expand_text(text).map_err(<FieldError as de::Error>::custom)?.into();
        return Ok(());
    }
    let mut children = node.children_mut().into_iter().flatten();
    children.try_for_each(|(name, child)| expand(child).map_err(|error| error.within(name)))
}

fn expand_text(mut rest: &str) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            text.extend([before, "${"]);
            rest = after;
            continue;
        }
        text.push_str(before);
        let name;
        (name, rest) = after.split_once('}').ok_or("${ has no closing }")?;
        let value = std::env::var(name).map_err(|error| format!("${{{name}}}: {error}"))?;
        // In a URL's password, characters such as `@` and `/` must not be read as the URL's own.
        let in_password = text
            .split_once("://")
            .is_some_and(|(_, user)| user.contains(':') && !user.contains(['@', '/']));
        if in_password && rest.contains('@') {
            text.extend(percent_encoding::utf8_percent_encode(
                &value,
                percent_encoding::NON_ALPHANUMERIC,
            ));
        } else {
            text.push_str(&value);
        }
    }
    Ok(text + rest)
}
