//! SFTPGo's JSON dump: finds its users and groups, and the line of each.

mod settings;
mod user;

use std::collections::{BTreeMap, HashMap};

use rosterd_plugin::{Error, Node, Result};
use serde_json::{Value, value::RawValue};

use self::settings::Settings;
use crate::{
    Item, Sink,
    draft::Draft,
    lines::{Lines, Place, line_ends},
};

/// Each group's `user_settings`, by its name.
type Groups = HashMap<String, Settings>;

pub fn read(mut lines: Lines, sink: Sink) -> Result<()> {
    let text = lines.whole()?;
    let top = lines.place();
    let parts: BTreeMap<String, &RawValue> = serde_json::from_str(&text).map_err(|error| {
        // Only an error of type quotes the text.
        let cause = if error.is_data() { "expected one object".into() } else { error.to_string() };
        Place { line: error.line() as u64, ..top }.error(format_args!("bad JSON: {cause}"))
    })?;
    let mut parts: BTreeMap<_, _> =
        parts.into_iter().map(|(name, part)| (name.to_ascii_lowercase(), part)).collect();
    if !["version", "users", "groups"].iter().any(|&part| parts.contains_key(part)) {
        return Err(top.error("expected a dump, with \"version\" or \"users\""));
    }

    let mut groups = Groups::new();
    for (place, entry) in entries(&text, top, parts.remove("groups"))? {
        place.deliver(parse(entry).and_then(|entry| group(place, entry, &mut groups)), sink)?;
    }
    for (place, entry) in entries(&text, top, parts.remove("users"))? {
        place.deliver(parse(entry).and_then(|entry| user::read(place, entry, &groups)), sink)?;
    }
    for (name, part) in parts {
        if let Some((place, _)) = entries(&text, top, Some(part)).unwrap_or_default().first() {
            sink(place.skipped(format_args!("{name:?}: only users and groups are imported")))?;
        }
    }
    Ok(())
}

/// The items of `list`, which is a slice of `text`, each with its place.
fn entries<'a, 't>(
    text: &'t str,
    mut place: Place<'a>,
    list: Option<&'t RawValue>,
) -> Result<Vec<(Place<'a>, &'t RawValue)>> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let mut counted = 0;
    let mut advance_to = |part: &RawValue| {
        let start = part.get().as_ptr().addr() - text.as_ptr().addr();
        place.line += line_ends(&text.as_bytes()[counted..start]);
        counted = start;
        place
    };
    let start = advance_to(list);
    let items: Option<Vec<&RawValue>> =
        serde_json::from_str(list.get()).map_err(|_| start.error("expected a list"))?;
    Ok(items.into_iter().flatten().map(|item| (advance_to(item), item)).collect())
}

fn parse(entry: &RawValue) -> Result<Settings> {
    match serde_json::from_str(entry.get()).map_err(Error::invalid)? {
        object @ Value::Object(_) => Settings::new(object),
        _ => Err(Error::invalid("expected an object")),
    }
}

/// A group's settings are worked into each member, because they add up where rosterd's would not.
fn group(place: Place, mut entry: Settings, groups: &mut Groups) -> Result<Vec<Item>> {
    let name = entry.take_text("name")?;
    let mut group = Draft::new(place, "groups", &name)?;
    groups.insert(name, entry.group_settings());
    keep_all(&mut group, entry.into());
    group.finish()
}

fn keep_all(draft: &mut Draft, fields: Node) {
    for (name, field) in fields.into_children() {
        draft.keep(&name, field);
    }
}
