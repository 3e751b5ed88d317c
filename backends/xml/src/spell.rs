//! Writes new elements, attributes and values so that they read back, in the style of a model.

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_file::Splices;
use rosterd_plugin::{Node, list_index};

use crate::parse::{BYTES, Entry, Naming, is_field};

/// The value of `node`, if XML has characters for it.
pub fn as_text(node: &Node) -> Option<&str> {
    let forbidden = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    node.text().filter(|text| !text.contains(forbidden))
}

fn escape(text: &str, needs_number: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' if needs_number('"') => out += "&quot;",
            other if needs_number(other) => out += &format!("&#{};", u32::from(other)),
            other => out.push(other),
        }
    }
    out
}

/// A value as it stands between two tags.
pub fn content(node: &Node) -> String {
    match as_text(node) {
        Some(text) => {
            let blank = text.trim_ascii().is_empty();
            escape(text, |character| blank || character == '\r')
        }
        None => format!("<?{BYTES} {}?>", BASE64_STANDARD.encode(node.value().unwrap_or_default())),
    }
}

/// A text as it stands between two of `quote`.
pub fn quoted(text: &str, quote: char) -> String {
    escape(text, |character| character == quote || character.is_control())
}

/// An attribute, with the space before it.
pub fn attribute(name: &str, text: &str, quote: char) -> String {
    format!(" {name}={quote}{}{quote}", quoted(text, quote))
}

fn is_xml_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// The value of a new child of an element like `model`, if that child should be an attribute.
pub fn as_attribute<'n>(model: Option<&Entry>, name: &str, node: &'n Node) -> Option<&'n str> {
    let follows_attribute = model?.model(name)?.syntax.naming == Naming::Attribute;
    as_text(node).filter(|_| follows_attribute && is_xml_name(name) && is_field(name))
}

/// The element that a new child of an element like `parent` should resemble.
pub fn element_model<'m, 't>(parent: Option<&'m Entry<'t>>, name: &str) -> Option<&'m Entry<'t>> {
    parent?.model(name).filter(|model| model.syntax.naming != Naming::Attribute)
}

/// The place of a new element among its siblings.
pub struct Siblings<'a> {
    /// The name of their parent, and the number of names in its path.
    pub parent: &'a str,
    pub depth: usize,
    pub highest_number: u64,
    /// What comes before each: a line break and indentation, or nothing if they share a line.
    pub lead: String,
}

impl Siblings<'_> {
    /// Counts a sibling, and says whether a bare `<item>` would have its name.
    pub fn count(&mut self, name: &str) -> bool {
        let (number, next) = (list_index(name), self.highest_number.checked_add(1));
        self.highest_number = self.highest_number.max(number.unwrap_or(0));
        number.is_some() && number == next
    }
}

/// What new elements take from the whole file.
#[derive(Clone, Copy)]
pub struct Style<'t> {
    pub step: &'t str,
    pub quote: char,
}

impl Style<'_> {
    /// Writes an element, with its lead.
    pub fn element(
        self,
        file: &Splices,
        siblings: &mut Siblings,
        (name, node): (&str, &Node),
        model: Option<&Entry>,
    ) -> String {
        let (tag, named) = choose_tag(file, siblings, name, model);
        let mut out = format!("{}<{tag}", siblings.lead);
        if named {
            out += &attribute("name", name, self.quote);
        }
        let last = model.and_then(|model| model.children.last());
        let last = last.filter(|child| child.syntax.naming != Naming::Attribute);
        let inline =
            siblings.lead.is_empty() || last.is_some_and(|c| file.indentation(c.at).is_none());
        let closing_lead = if inline { "" } else { siblings.lead.as_str() };
        let lead = if inline { String::new() } else { format!("{closing_lead}{}", self.step) };
        let mut below =
            Siblings { parent: name, depth: siblings.depth + 1, highest_number: 0, lead };
        let mut inner = if node.value().is_some() { content(node) } else { String::new() };
        for (name, child) in node.ordered() {
            match as_attribute(model, name, child) {
                Some(text) => out += &attribute(name, text, self.quote),
                None => {
                    inner +=
                        &self.element(file, &mut below, (name, child), element_model(model, name))
                }
            }
        }
        if inner.is_empty() {
            return out + "/>";
        }
        let closing_lead = if node.value().is_some() { "" } else { closing_lead };
        format!("{out}>{inner}{closing_lead}</{tag}>")
    }
}

/// The tag for a new element, and whether it needs a `name` attribute.
fn choose_tag<'a>(
    file: &Splices<'a>,
    siblings: &mut Siblings,
    name: &'a str,
    model: Option<&Entry>,
) -> (&'a str, bool) {
    let (is_next, is_record) = (siblings.count(name), siblings.depth == 1);
    let fits_tag = is_xml_name(name) && name != "item";
    match model.map(|model| (model, model.syntax.naming)) {
        Some((model, Naming::NameAttribute))
            if is_record || model.name == name || !(fits_tag || is_next) =>
        {
            (&file.text()[model.at + 1..model.syntax.tag_end], true)
        }
        _ if is_next => ("item", false),
        Some((_, Naming::Tag)) if fits_tag => (name, false),
        _ => match siblings.parent {
            "users" if is_record => ("user", true),
            "groups" if is_record => ("group", true),
            "domains" if is_record => ("domain", true),
            "aliases" if is_record => ("alias", true),
            _ if fits_tag => (name, false),
            _ if list_index(name).is_some() => ("item", true),
            _ => ("entry", true),
        },
    }
}
