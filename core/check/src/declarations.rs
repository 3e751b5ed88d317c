//! The fields that an operator declares under `/config/fields`.
//!
//! Below the collection's name stand the field's names. A node whose `type` is a value is a
//! declaration, and one with only an `attribute` gives that to a known field. Any other holds more of
//! them.

use rosterd_plugin::{
    Key, Node, Path,
    fields::{DECLARATIONS, Field, Role, Schema, Type},
};
use serde::Deserialize;

use crate::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration {
    #[serde(rename = "type")]
    kind: Type,
    #[serde(default)]
    list: bool,
    #[serde(default)]
    choices: Vec<String>,
    #[serde(default)]
    meaning: String,
    #[serde(default)]
    shown_to: Role,
    #[serde(default)]
    edited_by: Role,
    attribute: Option<String>,
}

/// Whether this is the record that holds the declarations.
pub fn is_declarations(key: &Key) -> bool {
    [key.collection(), key.name()] == DECLARATIONS
}

/// `schema` with the fields that `record` declares in place of any that an operator declared before,
/// and the problem with each that is left out.
pub fn with_declarations(schema: &Schema, record: &Node) -> (Schema, Vec<Problem>) {
    let mut reader =
        Reader { schema: schema.for_operators_fields(), names: Vec::new(), problems: Vec::new() };
    reader.visit(record);
    (reader.schema, reader.problems)
}

/// The name of the login rule on `collection` that `name` is, in whatever letter case.
pub fn login_rule_named<'a>(schema: &'a Schema, collection: &str, name: &str) -> Option<&'a str> {
    let mut rules = schema.login_fields(collection).map(Field::top_name);
    rules.find(|rule| rule.eq_ignore_ascii_case(name))
}

/// The attribute in a node that has nothing else.
fn only_attribute(node: &Node) -> Option<&str> {
    if node.children().len() == 1 { node.get(["attribute"])?.text() } else { None }
}

struct Reader<'a> {
    schema: Schema,
    /// The collection, and then the field's names.
    names: Vec<&'a str>,
    problems: Vec<Problem>,
}

impl<'a> Reader<'a> {
    fn visit(&mut self, node: &'a Node) {
        let is_in_collection = self.names.len() > 1;
        let has_type = node.get(["type"]).is_some_and(|kind| kind.value().is_some());
        if is_in_collection && has_type {
            if let Err(reason) = self.declare(node) {
                self.report(reason);
            }
            return;
        }
        if is_in_collection && let Some(attribute) = only_attribute(node) {
            let name = self.names[1..].join("/");
            if let Err(error) = self.schema.give_attribute(self.names[0], &name, attribute) {
                self.report(error.to_string());
            }
            return;
        }
        if node.value().is_some_and(|value| !value.is_empty()) {
            let example = r#"/config/fields/users/phone --json '{"type": "text"}'"#;
            return self.report(format!("expected a declaration, as in: rosterd set {example}"));
        }
        if let [collection] = self.names[..] {
            self.schema.declare_collection(collection);
        }
        for (name, child) in node.children() {
            self.names.push(name);
            self.visit(child);
            self.names.pop();
        }
    }

    fn declare(&mut self, node: &Node) -> Result<(), String> {
        let declaration: Declaration = node.decode().map_err(|error| error.to_string())?;
        if (declaration.kind == Type::Choice) == declaration.choices.is_empty() {
            return Err("the type `choice` needs `choices`, and no other type takes them".into());
        }
        let collection = self.names[0];
        if let Some(rule) = login_rule_named(&self.schema, collection, self.names[1]) {
            return Err(format!("{rule} is a built-in login rule, in any letter case"));
        }
        // As a path, the names are escaped as a declaration needs them.
        let name = Path::new(&self.names).map_err(|error| error.to_string())?;
        let name = name.as_str().splitn(3, '/').last().unwrap_or_default();
        let mut field = Field::new(&[collection], name, declaration.kind)
            .meaning(&declaration.meaning)
            .choices(declaration.choices)
            .shown_to(declaration.shown_to)
            .edited_by(declaration.edited_by);
        field.is_list = declaration.list;
        field.attribute = declaration.attribute;
        self.schema.declare(field).map_err(|error| error.to_string())
    }

    fn report(&mut self, reason: String) {
        if let Ok(path) = Path::new(DECLARATIONS.iter().chain(&self.names)) {
            self.problems.push(Problem { path, reason });
        }
    }
}
