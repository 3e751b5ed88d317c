//! The host: configuration, plugin loading, listeners and the life of a server.

// Public so that the fuzz targets can run a protocol with no socket.
#[doc(hidden)]
pub mod abi;
mod actor;
mod beside_file;
mod config;
mod connection;
mod data_check;
mod descriptors;
// Public for the test kit.
#[doc(hidden)]
pub mod embedded;
mod features;
mod file_log;
mod for_admins;
mod jobs;
mod leases;
mod listener;
pub mod logging;
mod metrics;
pub mod online;
mod plugins;
mod running;
mod schema;
mod serve;
mod socket;
mod state;
mod status;
mod stores;

pub use actor::unix_user;
pub use config::{Config, DEFAULT_WEB_ADDRESS};
pub use data_check::{Finding, check_data, check_record, summary as check_summary};
pub use plugins::{Entry, Plugin, Plugins};
pub use serve::{check, serve};
pub use status::ask_status;
pub use stores::{Create, open_backend, open_store, redact};
