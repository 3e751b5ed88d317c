//! The tree: names, paths, patterns and nodes.

mod de;
pub mod json;
mod name;
mod node;
mod path;
mod pattern;
mod ser;
mod serialized;

pub use de::FieldError;
pub(crate) use name::is_folded;
pub use name::{Key, Name, compare_names, fold_case, list_index};
pub use node::{Children, Node, is_set, parse_counter, parse_flag};
pub use path::Path;
pub use pattern::{Pattern, Position};

/// Input past these limits is refused.
pub mod limits {
    /// The bytes in one name.
    pub const NAME: usize = 1024;
    /// The names in a path, the collection and the record included.
    pub const DEPTH: usize = 64;
    /// The bytes in a record, as JSON.
    pub const RECORD: usize = 4 << 20;
    /// The bytes in a file store, and in a collection that is read or written at one go.
    pub const FILE_STORE: usize = 64 << 20;
}
