//! The accounts as LDAP entries.
//!
//! | Part | Job |
//! |---|---|
//! | `dn`, `tree` | distinguished names, and what they stand for |
//! | `attributes`, `syntax` | the known attributes, and how their values compare |
//! | `entry`, `fixed` | the entries of users and groups, and the few others |
//! | `filter`, `selection` | which entries a search wants, and which of their attributes |
//! | `plan`, `reading` | which records may match, and reading those |

mod attributes;
mod dn;
mod entry;
mod filter;
pub mod fixed;
mod plan;
mod reading;
mod selection;
mod syntax;
mod tree;

use std::sync::Arc;

pub use attributes::{Attributes, KnownAttributes};
pub use dn::Dn;
pub use entry::Entry;
pub use filter::{Test, Truth};
pub use plan::Plan;
use rosterd_plugin::{Host, Node};
pub use selection::{Needs, Selection};
pub use syntax::same_form;
pub use tree::{Place, Tree};

const USERS: &str = "users";
const GROUPS: &str = "groups";

/// The entries as one bound user sees them.
pub struct Directory<'a> {
    pub host: Host,
    pub tree: &'a Tree,
    pub attributes: Arc<Attributes>,
    pub viewer: Viewer,
}

pub enum Viewer {
    Reader,
    /// They see their own entry, and their groups with no other member.
    User(String),
}

/// The kinds of entry, in the order in which a search gives them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Fixed,
    User,
    Group,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Fixed, Self::User, Self::Group];
}

/// What an entry is made from.
pub struct Record {
    pub name: String,
    fields: Node,
    /// A user's aliases, or a group's members.
    related: Vec<String>,
}

/// The value of a field, or the items of its list. `field` is a path below the record.
fn texts_at<'a>(record: &'a Node, field: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let node = record.get(field.split('/'));
    let items = node.filter(|node| !node.children().is_empty()).and_then(Node::items);
    let nodes = node.into_iter().chain(items.unwrap_or_default());
    nodes.filter(|node| !node.is_null()).filter_map(Node::text).filter(|text| !text.is_empty())
}
