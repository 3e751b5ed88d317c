//! One known field as an input: its content as text, and that text as content again.

use std::collections::BTreeSet;

use rosterd_plugin::{
    Children, Node,
    admin::{Failure, FailureKind, records::FormField},
    fields::{ADMIN_MAY_ENABLE, Field, IDENTITY, Type, parse_date},
    parse_flag,
};

use super::sections;
use crate::view::{Control, Input, brief, capitalized, sentence, size};

/// These are changed by buttons, or by rosterd alone. The tree's page has them.
const NOT_IN_FORMS: [&str; 4] = ["disabled", ADMIN_MAY_ENABLE, IDENTITY, "entry_uuid"];
/// A smaller size with no unit was most likely meant as megabytes.
const SMALLEST_BARE_SIZE: u64 = 100_000;
/// Texts that are likely to have several lines.
const LONG_TEXTS: [&str; 1] = ["vacation/text"];

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Single,
    /// An item on each line.
    List,
    /// A `name = value` on each line.
    Map,
}

pub struct Item<'a> {
    field: &'a Field,
    shape: Shape,
    is_editable: bool,
}

impl<'a> Item<'a> {
    /// None for a field that has no place in a form.
    pub fn of(FormField { field, is_editable }: &'a FormField) -> Option<Self> {
        let shape = match (field.name.ends_with("/*") || field.name == "credits", field.is_list) {
            (false, false) => Shape::Single,
            (false, true) => Shape::List,
            (true, false) => Shape::Map,
            (true, true) => return None,
        };
        let item = Self { field, shape, is_editable: *is_editable };
        let is_left_out =
            field.is_automatic || item.path().contains('*') || NOT_IN_FORMS.contains(&item.path());
        if is_left_out { None } else { Some(item) }
    }

    /// Its path below the record, which is also its input's name.
    pub fn path(&self) -> &'a str {
        self.field.name.trim_end_matches("/*")
    }

    pub fn content_in<'r>(&self, record: &'r Node) -> Option<&'r Node> {
        record.get(self.path().split('/'))
    }

    /// Whether the caller may change it, and a text can stand for what it holds.
    pub fn can_edit(&self, content: Option<&Node>) -> bool {
        self.is_editable && self.text(content).is_some()
    }

    pub fn is_changed(&self, old: Option<&Node>, typed: &str) -> bool {
        let shown = self.text(old).unwrap_or_default().replace("\r\n", "\n");
        if !self.field.choices.is_empty() && self.shape == Shape::List {
            // Checkboxes come back in their own order.
            return BTreeSet::from_iter(typed.lines()) != BTreeSet::from_iter(shown.lines());
        }
        self.parse(typed) != self.parse(&shown)
    }

    /// As [`Item::parse`], for a text that is about to be stored.
    pub fn parse_new(&self, text: &str) -> Result<Option<Node>, Failure> {
        if let (Type::Size, Ok(number @ 1..SMALLEST_BARE_SIZE)) =
            (self.field.kind, text.trim().parse())
        {
            let reason = format!("give a unit, such as {number}M; for bytes, write {number}B");
            return Err(Failure::new(FailureKind::Invalid, reason).in_field(self.path()));
        }
        self.parse(text)
    }

    /// The content that a text stands for; none if the text is blank.
    fn parse(&self, text: &str) -> Result<Option<Node>, Failure> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        // People put commas between addresses and services, which can hold none.
        let has_commas_between = self.field.kind == Type::Address || self.field.login.is_some();
        let separators: &[char] = if has_commas_between && self.field.kind != Type::PublicKey {
            &['\n', ',']
        } else {
            &['\n']
        };
        let lines = text.split(separators).map(str::trim).filter(|line| !line.is_empty());
        Ok(Some(match self.shape {
            Shape::Single => text.into(),
            Shape::List => Node::list(lines.map(Node::from)),
            Shape::Map => {
                let mut entries = Children::new();
                for line in lines {
                    let Some((name, value)) = line.split_once('=') else {
                        let reason = "write each line as name = value";
                        return Err(
                            Failure::new(FailureKind::Invalid, reason).in_field(self.path())
                        );
                    };
                    entries.insert(name.trim().into(), value.trim().into());
                }
                entries.into()
            }
        }))
    }

    /// None if the content has another shape than its declaration says, or is no text.
    fn text(&self, content: Option<&Node>) -> Option<String> {
        let Some(content) = content.filter(|content| !content.is_empty()) else {
            return Some(String::new());
        };
        let lines: Vec<String> = match self.shape {
            Shape::Single => return Some(self.text_of_value(content.text()?)),
            Shape::List => content.decode().ok()?,
            Shape::Map if content.value().is_some() => return None,
            Shape::Map => {
                let line = |(name, value): (&str, &Node)| {
                    if name.contains('=') {
                        None
                    } else {
                        Some(format!("{name} = {}", value.text()?))
                    }
                };
                content.ordered().into_iter().map(line).collect::<Option<_>>()?
            }
        };
        Some(lines.join("\n"))
    }

    /// A value as a person would type it.
    fn text_of_value(&self, value: &str) -> String {
        let typed = match self.field.kind {
            Type::Flag => parse_flag(value.as_bytes()).ok().map(|flag| flag.to_string()),
            Type::Size => value.parse().ok().and_then(with_unit),
            Type::Date if value.parse::<i64>().is_ok() => {
                parse_date(value).ok().map(|time| time.to_string())
            }
            _ => None,
        };
        typed.unwrap_or_else(|| value.into())
    }

    fn label(&self) -> String {
        let own = sections::label(self.path()).map(String::from);
        own.unwrap_or_else(|| capitalized(&self.path().replace(['/', '_'], " ")))
    }

    /// The input for a field that the caller can change. `with_default` is what a user gets.
    pub fn input(&self, content: Option<&Node>, with_default: Option<&Node>) -> Input {
        let text = self.text(content).unwrap_or_default();
        let control = self.control(&text);
        let mut hint = Vec::new();
        let meaning = sections::hint(self.path()).unwrap_or(&self.field.meaning);
        if !meaning.is_empty() {
            hint.push(sentence(meaning));
        }
        hint.extend(self.how_to_type(&control).map(String::from));
        if content.is_none()
            && let Some(default) = with_default
        {
            hint.push(format!("Unless set, it is {}.", self.shown(default)));
        }
        Input::new(self.path(), &self.label(), control).value(text).hint(hint.join(" "))
    }

    pub fn fixed_input(&self, content: &Node) -> Input {
        Input::new(self.path(), &self.label(), Control::Fixed).value(self.shown(content))
    }

    /// The content as a person would read it.
    fn shown(&self, content: &Node) -> String {
        match content.text().and_then(|text| text.parse().ok()) {
            Some(0) if self.path() == "quota/bytes" => "unlimited".into(),
            Some(bytes) if self.field.kind == Type::Size => size(bytes),
            _ => self
                .text(Some(content))
                .map_or_else(|| brief(content), |text| text.replace('\n', ", ")),
        }
    }

    fn control(&self, text: &str) -> Control {
        let choices = &self.field.choices;
        let select = |options: Vec<(&str, &str)>| {
            let mut options = Vec::from_iter([("", "Not set")].into_iter().chain(options));
            if options.iter().all(|(value, _)| *value != text) {
                options.push((text, text));
            }
            Control::Select(
                options.into_iter().map(|(value, label)| (value.into(), label.into())).collect(),
            )
        };
        let has_only_choices = text.lines().all(|line| choices.iter().any(|choice| choice == line));
        match (self.shape, self.field.kind) {
            (Shape::List, Type::Choice) if has_only_choices => Control::Checkboxes(choices.clone()),
            (Shape::List | Shape::Map, _) => Control::Lines,
            _ if text.contains(['\n', '\r']) || LONG_TEXTS.contains(&self.path()) => Control::Lines,
            (_, Type::Flag) => select(vec![("true", "Yes"), ("false", "No")]),
            (_, Type::Choice) => {
                select(choices.iter().map(|choice| (&**choice, &**choice)).collect())
            }
            (_, Type::Date) if text.is_empty() || is_day(text) => Control::Line("date"),
            _ => Control::Line("text"),
        }
    }

    fn how_to_type(&self, control: &Control) -> Option<&'static str> {
        match (self.shape, self.field.kind) {
            (Shape::Map, _) => Some("Write each line as name = value."),
            (Shape::List, _) if *control == Control::Lines => Some("Write one on each line."),
            (_, Type::Size) => Some("Write it like 500M or 2G."),
            _ => None,
        }
    }
}

fn is_day(text: &str) -> bool {
    text.parse::<jiff::civil::Date>().is_ok_and(|day| day.to_string() == text)
}

/// A number of bytes with the largest unit that leaves nothing over, if one does.
fn with_unit(bytes: u64) -> Option<String> {
    let units = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];
    let (unit, bits) =
        units.into_iter().find(|(_, bits)| bytes != 0 && bytes.trailing_zeros() >= *bits)?;
    Some(format!("{}{unit}", bytes >> bits))
}
