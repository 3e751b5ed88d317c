//! The safe SDK for rosterd plugins: implement one trait, call one macro.
//!
//! | To write | Implement | Export with |
//! |---|---|---|
//! | a store for records | [`Backend`] | [`export_backend!`] |
//! | a feature that clients reach by a socket | [`Protocol`] | [`export_protocol!`] |
//! | a feature that needs a runtime of its own | [`Service`] | [`export_service!`] |
//! | a feature with no socket, which reacts, refuses or runs on a timer | [`Task`] | [`export_task!`] |
//!
//! A feature reads and writes the tree through [`Host`], which also has its [`events`] and its
//! [jobs](Host::spawn). Every kind logs with the `log` crate. `rosterd-testkit` starts a feature in a
//! plain `cargo test`.

mod accounts;
mod address;
pub mod admin;
mod answer;
pub mod backend;
mod credentials;
pub mod database;
pub mod events;
#[doc(hidden)]
pub mod export;
pub mod fields;
mod host;
mod jobs;
mod lookup;
pub mod online;
pub mod protocol;
mod records;
pub mod routing;
mod service;
mod spelling;
mod sync;
mod task;
pub mod text_file;
mod tree;
mod users;
mod write;
pub mod yaml;

pub use accounts::{Login, service_for_dovecot};
pub use address::{default_delimiter, domain_of, is_one_address, is_one_word, untagged};
pub use answer::{Answer, Error, ErrorKind, Lookup, Result};
pub use backend::Backend;
pub use host::{Event, Host, Match, Matches, Watch};
pub use protocol::Protocol;
pub use service::Service;
pub use spelling::{ascii_spelling, is_domain, may_be_international, other_spelling};
pub use task::Task;
pub use tree::{
    Children, FieldError, Key, Name, Node, Path, Pattern, Position, compare_names, fold_case,
    is_set, json, limits, list_index, parse_counter, parse_flag,
};
pub use users::UserChange;
pub use write::{Declined, Outcome, Step, Write};
