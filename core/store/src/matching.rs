//! What a pattern matches in a page of records. There is no I/O here.

use std::{borrow::Cow, collections::BTreeMap};

use rosterd_plugin::{
    Error, Match, Matches, Node, Path, Pattern, Position, Result, compare_names,
    fields::{Field, Schema},
    fold_case, parse_counter,
};

use crate::Page;

/// Takes a match: its path's names, its node, and the name that the pattern captured.
type Visit<'a> = dyn FnMut(&[&str], &Node, &str) -> Result<()> + 'a;

/// The records and fields in a page that match `pattern` and, if given, hold `value`.
pub fn find_in(
    schema: &Schema,
    pattern: &Pattern,
    value: Option<&[u8]>,
    page: &Page,
) -> Result<Matches> {
    let mut matches = Vec::new();
    visit_page(&pattern.start(None)?, page, &mut |names, node, _| {
        if value.is_none_or(|value| holds(schema, names, node, value)) {
            matches.push(Match { path: Path::new(names)?, subtree: node.value().is_none() });
        }
        Ok(())
    })?;
    Ok(Matches { matches, next: page.next.as_ref().map(|key| key.path()) })
}

/// Whether the node that `names` lead to holds `wanted`. Addresses and the names of groups are
/// the same in any letter case, and sizes in any unit.
fn holds(schema: &Schema, names: &[&str], node: &Node, wanted: &[u8]) -> bool {
    let Some(value) = node.value() else { return false };
    if value == wanted {
        return true;
    }
    let place = schema.place(names);
    if place.field().is_some_and(Field::ignores_case) {
        let [value, wanted] = [value, wanted].map(|text| str::from_utf8(text).ok().map(fold_case));
        return value.is_some() && value == wanted;
    }
    let in_bytes = |text| match place.size_in_bytes(text) {
        Some(bytes) => Cow::Owned(bytes.to_string().into_bytes()),
        None => Cow::Borrowed(text),
    };
    in_bytes(value) == in_bytes(wanted)
}

/// The totals of the counters that match a pattern, in the pages that have been added.
pub struct Totals<'a> {
    schema: &'a Schema,
    pattern: &'a Pattern,
    start: Position<'a>,
    by_name: BTreeMap<String, i128>,
}

impl<'a> Totals<'a> {
    /// There is a total for each name of the `by`-th `*`. Without `by` there is one, named `""`.
    pub fn new(schema: &'a Schema, pattern: &'a Pattern, by: Option<usize>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        if by.is_none() {
            by_name.insert(String::new(), 0);
        }
        Ok(Self { schema, pattern, start: pattern.start(by)?, by_name })
    }

    /// Adds the counters in a page.
    pub fn add(&mut self, page: &Page) -> Result<()> {
        visit_page(&self.start, page, &mut |names, node, group| {
            let counter = match node.value() {
                Some(value) => parse_counter(value).map(i128::from).or_else(|error| {
                    self.schema.place(names).size_in_bytes(value).map(i128::from).ok_or(error)
                }),
                None if self.pattern.ends_open() => return Ok(()),
                None => {
                    Err(Error::invalid("it has fields; end the pattern with /** to total them"))
                }
            };
            let counter = counter.map_err(|error| error.at(shown_path(names)))?;
            match self.by_name.get_mut(group) {
                Some(total) => *total += counter,
                None => drop(self.by_name.insert(group.to_owned(), counter)),
            }
            Ok(())
        })
    }

    /// Each name and its total, in the order in which names are shown.
    pub fn finish(self) -> Result<Vec<(String, i64)>> {
        let pattern = self.pattern;
        let to_64_bits = |(name, total): (String, i128)| match i64::try_from(total) {
            Ok(total) => Ok((name, total)),
            Err(_) => {
                Err(Error::invalid(format!("a total of {pattern}, {total}, overflows 64 bits")))
            }
        };
        let mut totals = self.by_name.into_iter().map(to_64_bits).collect::<Result<Vec<_>>>()?;
        totals.sort_by(|a, b| compare_names(&a.0, &b.0));
        Ok(totals)
    }
}

fn shown_path(names: &[&str]) -> String {
    match Path::new(names) {
        Ok(path) => path.to_string(),
        Err(_) => names.join("/"),
    }
}

fn visit_page(start: &Position, page: &Page, visit: &mut Visit) -> Result<()> {
    for (key, record) in &page.records {
        if let Some(position) = start.enter(key.collection()).and_then(|at| at.enter(key.name())) {
            walk(record, &position, &mut vec![key.collection(), key.name()], visit)?;
        }
    }
    Ok(())
}

/// Visits the matches at and below `node`, which `names` lead to.
fn walk<'a>(
    node: &'a Node,
    position: &Position<'a>,
    names: &mut Vec<&'a str>,
    visit: &mut Visit,
) -> Result<()> {
    if let Some(captured) = position.matched() {
        visit(names, node, captured)?;
    }
    for (name, child) in node.ordered() {
        if let Some(position) = position.enter(name) {
            names.push(name);
            walk(child, &position, names, visit)?;
            names.pop();
        }
    }
    Ok(())
}
