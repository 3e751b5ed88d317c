//! Writes new keys, scalars, maps and lists so that they read back, in the style of a model.

use std::fmt::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_plugin::Node;

use crate::syntax::{Entry, Form, Origin};

/// YAML allows no longer key without a `?` before it.
const LONGEST_KEY: usize = 1000;

/// Whether a character can be written only as an escape.
pub fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn can_be_plain(text: &str, in_flow: bool) -> bool {
    let negative =
        text.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let indicator = text.starts_with(|first| "-?:,[]{}#&*!|>'\"%@`".contains(first)) && !negative;
    let structure = text.contains(": ") || text.contains(" #") || text.ends_with(':');
    let special = matches!(text, "" | "<<" | "=") || text.starts_with("...");
    let separates = in_flow && text.contains([',', '[', ']', '{', '}', '?']);
    !(indicator || structure || special || separates) && text.trim() == text
}

/// Whether JSON has a flag or a whole number that is spelled just so.
fn is_json_literal(text: &str) -> bool {
    matches!(text, "true" | "false") || text.parse::<i64>().is_ok_and(|n| n.to_string() == text)
}

/// A text on one line, in the quotes that `like` starts with if it can be.
fn text(text: &str, like: &str, in_flow: bool) -> String {
    if !text.contains(needs_escape) {
        if like.starts_with('\'') {
            return format!("'{}'", text.replace('\'', "''"));
        } else if !like.starts_with('"') && can_be_plain(text, in_flow) {
            return text.into();
        }
    }
    let mut out = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            other if needs_escape(other) => _ = write!(out, "\\u{:04x}", u32::from(other)),
            other => out.push(other),
        }
    }
    out + "\""
}

/// What new nodes take from the file.
#[derive(Clone, Copy)]
pub struct Style<'t> {
    pub text: &'t str,
    /// The columns by which a map is indented below its key.
    pub step: usize,
    /// Whether the file is written as JSON, which other programs may need it to stay.
    pub is_json: bool,
}

/// The entry that a new child of something like `parent` should resemble.
pub fn model<'m, 't>(parent: Option<&'m Entry<'t>>, name: &str) -> Option<&'m Entry<'t>> {
    let parent = parent?;
    let namesake = parent.model(name).filter(|model| model.name == name);
    // A merged entry is written somewhere else, so it shows little of the style here.
    let last = || parent.children.iter().rev().find(|c| c.syntax.origin != Origin::Merged);
    namesake.or_else(last).or((parent.syntax.form == Form::Scalar).then_some(parent))
}

impl Style<'_> {
    pub fn column(self, at: usize) -> usize {
        self.text[..at].bytes().rev().take_while(|&byte| byte != b'\n').count()
    }

    /// A key and its colon. `break_to` is what parts them if the key is too long to be simple.
    fn key(self, name: &str, model: Option<&Entry>, break_to: Option<&str>) -> String {
        let model = model.filter(|model| model.syntax.mark > model.at);
        let like =
            if self.is_json { "\"" } else { model.map_or("", |model| &self.text[model.at..]) };
        let key = text(name, like, break_to.is_none());
        match break_to {
            _ if key.len() <= LONGEST_KEY => key + ":",
            Some(indentation) => format!("? {key}\n{indentation}:"),
            None => format!("? {key} :"),
        }
    }

    /// A node on one line.
    pub fn inline(self, node: &Node, model: Option<&Entry>, in_flow: bool) -> String {
        if let Some(value) = node.text() {
            let like = std::iter::successors(model, |model| model.children.last()).last();
            let like = like.map_or("", |like| &self.text[like.syntax.body..like.syntax.end]);
            let needs_quotes = self.is_json && !is_json_literal(value);
            return text(value, if needs_quotes { "\"" } else { like }, in_flow);
        } else if let Some(bytes) = node.value() {
            return format!("!!binary {}", BASE64_STANDARD.encode(bytes));
        }
        let is_list = node.items().is_some();
        let entry = |new: (&str, _)| self.flow_entry(new, is_list, self::model(model, new.0));
        let entries = node.ordered().into_iter().map(entry).collect::<Vec<_>>().join(", ");
        if is_list { format!("[{entries}]") } else { format!("{{{entries}}}") }
    }

    /// An entry of `[]` or `{}`.
    pub fn flow_entry(
        self,
        (name, node): (&str, &Node),
        in_list: bool,
        model: Option<&Entry>,
    ) -> String {
        let value = self.inline(node, model, true);
        if in_list { value } else { format!("{} {value}", self.key(name, model, None)) }
    }

    /// Whether `node` should stand on the line of its key or dash.
    pub fn is_inline(node: &Node, model: Option<&Entry>) -> bool {
        node.value().is_some()
            || model.is_some_and(|m| m.syntax.form.is_flow() && !m.children.is_empty())
    }

    /// The lines of the children of `node`, whose key or dash is in `column`.
    pub fn block(self, node: &Node, column: usize, model: Option<&Entry>) -> String {
        let is_list = node.items().is_some();
        let form = if is_list { Form::BlockList } else { Form::BlockMap };
        let like = model
            .filter(|model| model.syntax.form == form && model.syntax.origin != Origin::Merged);
        let step =
            like.and_then(|like| self.column(like.syntax.body).checked_sub(self.column(like.at)));
        self.entries(
            node,
            column + step.filter(|&step| step > 0 || is_list).unwrap_or(self.step),
            model,
        )
    }

    /// The lines of the children of `node`, with their keys or dashes in `column`.
    fn entries(self, node: &Node, column: usize, model: Option<&Entry>) -> String {
        let is_list = node.items().is_some();
        let entry =
            |new: (&str, _)| self.block_entry(new, is_list, column, self::model(model, new.0));
        node.ordered().into_iter().map(entry).collect()
    }

    /// The lines of one entry, with its key or dash in `column`.
    pub fn block_entry(
        self,
        (name, node): (&str, &Node),
        in_list: bool,
        column: usize,
        model: Option<&Entry>,
    ) -> String {
        let indentation = " ".repeat(column);
        let head = if in_list { "-".into() } else { self.key(name, model, Some(&indentation)) };
        if Self::is_inline(node, model) {
            format!("{indentation}{head} {}\n", self.inline(node, model, false))
        } else if in_list {
            format!("{indentation}- {}", &self.entries(node, column + 2, model)[column + 2..])
        } else {
            format!("{indentation}{head}\n{}", self.block(node, column, model))
        }
    }
}
