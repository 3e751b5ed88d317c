//! Checks values and names against the known fields of a [`Schema`](rosterd_plugin::fields::Schema).
//!
//! A write is refused for the first [`Problem`] in what it changes. `rosterd check` and a file's
//! reload report every problem in what is stored. No problem quotes a value that does not fit its
//! field, since that could be a password that was typed into the wrong place.

mod alias_size;
pub mod credentials;
mod data;
mod declarations;
mod folders;
mod json_schema;
pub mod limits;
mod lookalike;
mod problems;
mod public_key;
mod values;

pub use alias_size::in_alias_item;
pub use data::{DataCheck, Stored};
pub use declarations::{is_declarations, with_declarations};
pub use json_schema::json_schema;
pub use limits::groups_of;
pub use lookalike::has_lookalike;
pub use problems::{Problem, in_change, in_collection_name, in_record};
pub use public_key::parse_public_key;
pub use rosterd_plugin::fields::{parse_date, parse_network};
