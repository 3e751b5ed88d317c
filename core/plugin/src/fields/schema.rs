//! All the declared fields, arranged as the tree is, so that a path leads to its declaration.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use super::{Field, Index, LoginRole, SECRET_NAME, attribute, built_in};
use crate::{Error, Name, Node, Path, Result};

/// The name in a declaration that stands for any name.
const ANY_NAME: &str = "*";

/// The declared fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    fields: Vec<Arc<Field>>,
    root: Branch,
    /// For each collection, the fields that decide logins.
    login_fields: BTreeMap<String, Vec<Arc<Field>>>,
    /// Whether some field is secret that is not called [`SECRET_NAME`].
    has_other_secrets: bool,
    /// What it was before an operator's fields were added, if any can be.
    before_operators_fields: Option<Arc<Schema>>,
}

/// The known names at one place.
type Branch = BTreeMap<Name, Entry>;

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Branch(Branch),
    Field(Arc<Field>),
}

/// What the schema says about one path.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    known: Known<'a>,
    branch: Option<&'a Branch>,
    depth: usize,
    is_secret: bool,
}

/// What is declared at a [`Place`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known<'a> {
    /// Nothing is declared at or below it.
    Nothing,
    /// Declared fields lie below it.
    Parent,
    /// It is a declared field.
    Field(&'a Field),
    /// It lies this many names below a declared field, as an item of a list does.
    Inside(&'a Field, usize),
}

impl Schema {
    /// The fields of rosterd itself and of its own plugins.
    pub fn built_in() -> &'static Arc<Self> {
        static BUILT_IN: LazyLock<Arc<Schema>> = LazyLock::new(|| {
            let mut schema = Schema::default();
            for field in built_in::fields() {
                schema.declare(field).expect("no two built-in fields overlap");
            }
            Arc::new(schema)
        });
        &BUILT_IN
    }

    /// Adds a field. It is refused if it would lie at, in or around one that is declared already.
    pub fn declare(&mut self, field: Field) -> Result<()> {
        attribute::check(&field, self.fields())?;
        let mut root = self.root.clone();
        let field = Arc::new(field);
        for place in &field.on {
            let record = if place.contains('/') { place.clone() } else { format!("{place}/*") };
            let path = Path::parse(format!("/{record}/{}", field.name))?;
            let names: Vec<_> = path.names().map(|name| Name::from(&*name)).collect();
            if names[0] == ANY_NAME {
                return Err(Error::invalid(format!("{path} names no collection")));
            }
            if overlaps(&root, &names) {
                return Err(Error::invalid(format!(
                    "{path} overlaps a field that is known already"
                )));
            }
            insert(&mut root, &names, &field);
        }
        self.root = root;
        self.has_other_secrets |= field.is_secret && field.name != SECRET_NAME;
        if field.login.is_some() {
            for collection in &field.on {
                self.login_fields.entry(collection.clone()).or_default().push(Arc::clone(&field));
            }
        }
        self.fields.push(field);
        Ok(())
    }

    /// Gives an attribute to a field that is declared already, and has none.
    pub fn give_attribute(&mut self, collection: &str, name: &str, attribute: &str) -> Result<()> {
        let is_wanted = |field: &Field| field.is_on(collection) && field.name == name;
        let Some(position) = self.fields().position(is_wanted) else {
            return Err(Error::invalid("no such field is known, so it needs a `type` too"));
        };
        let field = &self.fields[position];
        if let Some(own) = &field.attribute {
            return Err(Error::invalid(format!("it has the attribute {own} already")));
        }
        let field = Field::clone(field).attribute(attribute);
        attribute::check(&field, self.fields())?;
        // Attributes are read from this list alone, and not by a path.
        self.fields[position] = Arc::new(field);
        Ok(())
    }

    /// A schema to add an operator's fields to. It lacks any that were added to this one.
    #[must_use]
    pub fn for_operators_fields(&self) -> Self {
        let before = self.before_operators_fields.clone().unwrap_or_else(|| Arc::new(self.clone()));
        Self { before_operators_fields: Some(Arc::clone(&before)), ..Self::clone(&before) }
    }

    /// Makes the name of a collection known, with or without fields.
    pub fn declare_collection(&mut self, name: &str) {
        self.root.entry(name.into()).or_insert(Entry::Branch(Branch::new()));
    }

    /// Every declaration, in the order in which they were made.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().map(|field| &**field)
    }

    /// The declarations for the records of a collection.
    pub fn fields_on(&self, collection: &str) -> impl Iterator<Item = &Field> {
        self.fields().filter(move |field| field.is_on(collection))
    }

    /// The fields of a collection's records that decide logins.
    pub fn login_fields<'a>(
        &'a self,
        collection: &str,
    ) -> impl Iterator<Item = &'a Field> + use<'a> {
        self.login_fields.get(collection).into_iter().flatten().map(|field| &**field)
    }

    /// Whether any field of a collection's records decides logins.
    pub fn has_login_fields(&self, collection: &str) -> bool {
        self.login_fields.contains_key(collection)
    }

    /// The index of the members, if `collection` is the one that holds the groups.
    pub fn index_of_members(&self, collection: &str) -> Option<Index> {
        let index = Index::of_heirs(collection)?;
        let list = self.place([index.collection(), ANY_NAME, index.field()?]).field()?;
        if list.login == Some(LoginRole::Groups) { Some(index) } else { None }
    }

    /// Whether a collection's records are of no use as a single value.
    pub fn needs_fields(&self, collection: &str) -> bool {
        built_in::NEED_FIELDS.contains(&collection)
    }

    /// The place of the whole tree.
    pub fn root(&self) -> Place<'_> {
        Place { known: Known::Parent, branch: Some(&self.root), depth: 0, is_secret: false }
    }

    /// The place that `names` lead to from the root.
    pub fn place<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Place<'_> {
        names.into_iter().fold(self.root(), |place, name| place.child(name.as_ref()))
    }

    /// Whether some field is secret that is not called [`SECRET_NAME`].
    pub fn has_other_secrets(&self) -> bool {
        self.has_other_secrets
    }

    /// Whether a path is, or lies in, a secret field.
    pub fn is_secret(&self, path: &Path) -> bool {
        // The search in the text is only a quick way to rule most paths out.
        let may_be_secret = self.has_other_secrets || path.as_str().contains(SECRET_NAME);
        may_be_secret && self.place(path.names()).is_secret()
    }
}

/// Whether a field at `names` would lie at, in or around a declared one.
fn overlaps(branch: &Branch, names: &[Name]) -> bool {
    let Some((name, rest)) = names.split_first() else { return true };
    branch.iter().any(|(known, entry)| match entry {
        Entry::Branch(below) if known == name => overlaps(below, rest),
        // A name beside a `*` would hide what is declared below the `*`.
        _ => known == name || known == ANY_NAME || name == ANY_NAME,
    })
}

/// Adds a field that overlaps no other.
fn insert(branch: &mut Branch, names: &[Name], field: &Arc<Field>) {
    match names {
        [] => {}
        [last] => drop(branch.insert(last.clone(), Entry::Field(Arc::clone(field)))),
        [first, rest @ ..] => {
            let entry = branch.entry(first.clone()).or_insert(Entry::Branch(Branch::new()));
            if let Entry::Branch(below) = entry {
                insert(below, rest, field);
            }
        }
    }
}

impl<'a> Place<'a> {
    /// The place of the child called `name`.
    #[must_use]
    pub fn child(self, name: &str) -> Self {
        let entry = self.branch.and_then(|branch| branch.get(name).or(branch.get(ANY_NAME)));
        let (known, branch) = match (entry, self.known) {
            (Some(Entry::Branch(branch)), _) => (Known::Parent, Some(branch)),
            (Some(Entry::Field(field)), _) => (Known::Field(field), None),
            (None, Known::Field(field)) => (Known::Inside(field, 1), None),
            (None, Known::Inside(field, levels)) => (Known::Inside(field, levels + 1), None),
            (None, Known::Nothing | Known::Parent) => (Known::Nothing, None),
        };
        let depth = self.depth + 1;
        let is_secret = self.is_secret
            || (depth > 2 && name == SECRET_NAME)
            || matches!(known, Known::Field(field) if field.is_secret);
        Self { known, branch, depth, is_secret }
    }

    /// What is declared here.
    pub fn known(self) -> Known<'a> {
        self.known
    }

    /// The declared field that this is, or lies in.
    pub fn field(self) -> Option<&'a Field> {
        match self.known {
            Known::Field(field) | Known::Inside(field, _) => Some(field),
            Known::Nothing | Known::Parent => None,
        }
    }

    /// How many names lead here.
    pub fn depth(self) -> usize {
        self.depth
    }

    /// Whether this is, or lies in, a secret field.
    pub fn is_secret(self) -> bool {
        self.is_secret
    }

    /// The known names directly below this place. They may be the one name `*`.
    pub fn known_names(self) -> impl Iterator<Item = &'a str> {
        self.branch.into_iter().flat_map(|branch| branch.keys().map(Name::as_str))
    }

    /// Whether `node`, standing here, is or holds a secret.
    pub fn has_secret(self, node: &Node) -> bool {
        self.is_secret
            || node.children().iter().any(|(name, child)| self.child(name).has_secret(child))
    }

    /// Whether `node`, standing here, is or holds a known field that users inherit.
    pub fn gives_rules(self, node: &Node) -> bool {
        self.holds_any(node, |field| field.is_inherited && field.is_on("users"))
    }

    /// Whether `node`, standing here, is or holds a known field that is `wanted`.
    pub fn holds_any(self, node: &Node, wanted: fn(&Field) -> bool) -> bool {
        match self.known {
            Known::Field(field) | Known::Inside(field, _) => wanted(field),
            Known::Parent => node
                .children()
                .iter()
                .any(|(name, child)| self.child(name).holds_any(child, wanted)),
            Known::Nothing => false,
        }
    }

    /// Whether `node`, standing here, has something in it, and only known fields that are `wanted`.
    pub fn holds_only(self, node: &Node, wanted: fn(&Field) -> bool) -> bool {
        if let Some(field) = self.field() {
            return wanted(field);
        }
        let children = node.children();
        !children.is_empty()
            && children.iter().all(|(name, child)| self.child(name).holds_only(child, wanted))
    }

    /// Removes the secret fields below this place from `node`.
    pub fn remove_secrets(self, node: &mut Node) {
        let Some(children) = node.children_mut() else { return };
        children.retain(|name, child| {
            let place = self.child(name);
            place.remove_secrets(child);
            !place.is_secret()
        });
    }

    /// Whether a `null` in JSON or YAML means "no value" here.
    pub fn takes_null(self) -> bool {
        matches!(self.known, Known::Field(field) if field.kind.takes_null() && !field.is_list)
    }

    /// Takes out each `null` that means "no value", and each field that held nothing else. The
    /// result is none if that is all that `node` was. A record stays, even if it is empty then.
    pub fn without_nulls(self, node: Node) -> Option<Node> {
        match self.known {
            Known::Field(_) if node.is_null() && self.takes_null() => None,
            Known::Parent if !node.children().is_empty() => {
                let children = node.into_children().into_iter();
                let kept: Node = children
                    .filter_map(|(name, child)| {
                        self.child(&name).without_nulls(child).map(|child| (name, child))
                    })
                    .collect();
                if kept.is_empty() && self.depth > 2 { None } else { Some(kept) }
            }
            _ => Some(node),
        }
    }

    /// Turns each size in `node` that has a unit into its number of bytes.
    pub fn expand_sizes(self, node: &mut Node) {
        if self.known == Known::Nothing {
            return;
        }
        if let Some(bytes) = node.value().and_then(|value| self.size_in_bytes(value)) {
            *node = bytes.to_string().into();
        } else if let Some(children) = node.children_mut() {
            for (name, child) in children {
                self.child(name).expand_sizes(child);
            }
        }
    }

    /// The number of bytes that `value` stands for, if this is a size and the value has a unit.
    pub fn size_in_bytes(self, value: &[u8]) -> Option<u64> {
        if self.field()?.kind != super::Type::Size || !value.last()?.is_ascii_alphabetic() {
            return None;
        }
        super::parse_size(str::from_utf8(value).ok()?, 1).ok()
    }
}
