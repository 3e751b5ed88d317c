//! Walking a record, or the part of it that a write changes, to find what rosterd could not use.

use std::fmt;

use rosterd_plugin::{
    Error, Key, Node, Path,
    fields::{ALL_DOMAINS, Field, Known, Place, Schema, Type},
    list_index,
};

use crate::{
    alias_size, credentials, declarations::login_rule_named, folders, is_declarations,
    lookalike::lookalike, values, with_declarations,
};

/// A value that does not fit its field, or a name that is most likely a slip.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Problem {
    /// Where it is.
    pub path: Path,
    /// What is wrong, and what would work.
    pub reason: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.reason)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::invalid(problem)
    }
}

/// A value that names another record.
pub(crate) struct Reference {
    pub path: Path,
    pub target: Key,
}

/// The problems in a whole record.
pub fn in_record(schema: &Schema, key: &Key, record: &Node) -> Vec<Problem> {
    walk_record(schema, key, record, None)
}

/// As [`in_record`], and it adds the record's references to `references`.
pub(crate) fn problems_and_references(
    schema: &Schema,
    key: &Key,
    record: &Node,
    references: &mut Vec<Reference>,
) -> Vec<Problem> {
    walk_record(schema, key, record, Some(references))
}

fn walk_record(
    schema: &Schema,
    key: &Key,
    record: &Node,
    references: Option<&mut Vec<Reference>>,
) -> Vec<Problem> {
    if is_declarations(key) {
        return with_declarations(schema, record).1;
    }
    let mut walk = Walk { schema, names: vec![key.collection()], problems: Vec::new(), references };
    walk.visit(schema.place([key.collection()]), key.name(), None, record);
    walk.problems
}

/// The problems that arise when `new` takes the place of `old` at `path`, which is at or in a record.
/// What the two have in common is not checked.
pub fn in_change(schema: &Schema, path: &Path, old: Option<&Node>, new: &Node) -> Vec<Problem> {
    let names: Vec<_> = path.names().collect();
    let Some((name, above)) = names.split_last() else { return Vec::new() };
    let names = above.iter().map(|name| &**name).collect();
    let mut walk = Walk { schema, names, problems: Vec::new(), references: None };
    walk.visit(schema.place(above), name, old, new);
    walk.problems
}

/// The problem with a collection's name, if it resembles a known one.
pub fn in_collection_name(schema: &Schema, collection: &str) -> Option<Problem> {
    let known = lookalike(schema.root(), collection)?;
    let path = Path::new([collection]).ok()?;
    let declaration = declaration_path(&[collection]);
    let reason =
        format!("did you mean /{known}? To use this name, run: rosterd set {declaration} ''");
    Some(Problem { path, reason })
}

/// Where an operator declares the collection or the field that `names` lead to.
fn declaration_path(names: &[&str]) -> String {
    let declarations = rosterd_plugin::fields::DECLARATIONS.iter();
    // A declaration is for all the records of its collection, so the record's name is left out.
    let declared = names.iter().take(1).chain(names.iter().skip(2));
    Path::new(declarations.chain(declared)).map(|path| path.to_string()).unwrap_or_default()
}

struct Walk<'a> {
    schema: &'a Schema,
    /// The names that lead to the node that is being visited.
    names: Vec<&'a str>,
    problems: Vec<Problem>,
    /// Where to put the references, if they are wanted.
    references: Option<&'a mut Vec<Reference>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, parent: Place, name: &'a str, old: Option<&Node>, new: &'a Node) {
        self.names.push(name);
        let place = parent.child(name);
        let is_unchanged_value = new.value().is_some() && old == Some(new);
        if let Some(reason) = self.reason(parent, name, old.is_none(), new) {
            // A fault in the shape of a field is an old one if the field had that shape before.
            let had_same_shape =
                old.is_some_and(|old| old.value().is_none() && new.value().is_none());
            if !is_unchanged_value && !had_same_shape {
                self.report(reason);
            }
        } else if place.known() != Known::Nothing {
            self.note_reference(place, new);
            if matches!(self.names[..], ["aliases", _, "to"])
                && let Some(reason) = alias_size::in_list(old, new)
            {
                self.report(reason);
            }
            for (name, child) in new.children() {
                self.visit(place, name, old.and_then(|old| old.get([name])), child);
            }
        }
        self.names.pop();
    }

    fn note_reference(&mut self, place: Place, node: &Node) {
        if let Some(references) = &mut self.references
            && let Some(collection) = place.field().and_then(|field| field.refers_to.as_ref())
            && let Some(name) = node.text()
            && !(collection == "domains" && name == ALL_DOMAINS)
            && let Ok(target) = Key::new(collection, name)
            && let Ok(path) = Path::new(&self.names)
        {
            references.push(Reference { path, target });
        }
    }

    fn report(&mut self, reason: String) {
        if let Ok(path) = Path::new(&self.names) {
            self.problems.push(Problem { path, reason });
        }
    }

    /// What is wrong with a node itself, whatever its children are.
    fn reason(&self, parent: Place, name: &str, is_new: bool, node: &Node) -> Option<String> {
        if let Some(reason) = folders::in_rights(&self.names, node) {
            return Some(reason);
        }
        if let Some(reason) = folders::in_shared_folder(&self.names, node) {
            return Some(reason);
        }
        if let Some(reason) = credentials::problem(&self.names, node) {
            return Some(reason);
        }
        let place = parent.child(name);
        match place.known() {
            Known::Nothing if is_new && !is_of_example_plugin(name, node) => {
                Some(self.did_you_mean(&lookalike(parent, name)?))
            }
            Known::Nothing => None,
            Known::Parent => self.value_in_place_of_fields(place, node),
            Known::Field(field) => in_field(field, node),
            Known::Inside(field, levels) => inside_field(field, levels, name, node),
        }
    }

    fn did_you_mean(&self, known: &str) -> String {
        if self.names.len() <= 2 {
            return format!("did you mean /{}/{known}?", self.names[0]);
        }
        if login_rule_named(self.schema, self.names[0], self.names[2])
            .is_some_and(|rule| rule != self.names[2])
        {
            // This name cannot be declared.
            return format!(
                "did you mean {known}? A login rule in another letter case refuses every login"
            );
        }
        let declaration = declaration_path(&self.names);
        format!("did you mean {known}? To use this name, declare it at {declaration}")
    }

    fn value_in_place_of_fields(&self, place: Place, node: &Node) -> Option<String> {
        let has_value = node.value().is_some_and(|value| !value.is_empty());
        let is_record = place.depth() == 2;
        if !has_value || (is_record && !self.schema.needs_fields(self.names[0])) {
            return None;
        }
        let path = Path::new(&self.names).ok()?;
        // A value in place of an alias is most likely its target.
        let name = place.known_names().find(|&name| name == "to").or(place.known_names().next())?;
        let is_list = place.child(name).field().is_some_and(|field| field.is_list);
        let name = if name == "*" { "NAME" } else { name };
        let append = if is_list { "/-" } else { "" };
        Some(format!("expected fields, not one value: write to {path}/{name}{append}"))
    }
}

/// The example plugin's `sendlimit/daily` is no slip for `send_limit`, even where it is not declared.
fn is_of_example_plugin(name: &str, node: &Node) -> bool {
    name == "sendlimit" && node.get(["daily"]).is_some()
}

fn holds_any_shape(field: &Field) -> bool {
    matches!(field.kind, Type::Any | Type::Counter)
}

fn in_value(field: &Field, value: &[u8]) -> Option<String> {
    values::check(field, value).err().map(|error| error.to_string())
}

fn in_field(field: &Field, node: &Node) -> Option<String> {
    match node.value() {
        Some([]) if field.is_list => None,
        Some(value) => in_value(field, value),
        None if field.is_list || holds_any_shape(field) => None,
        None => Some("expected one value, not fields".into()),
    }
}

fn inside_field(field: &Field, levels: usize, name: &str, node: &Node) -> Option<String> {
    if holds_any_shape(field) {
        return in_value(field, node.value()?);
    }
    if !field.is_list {
        return Some(format!("{} holds one value, not fields", field.name));
    }
    match node.value() {
        Some(value) if levels == 1 && list_index(name).is_some() => in_value(field, value),
        _ => Some(format!("{0} is a list of values: append one by writing to {0}/-", field.name)),
    }
}
