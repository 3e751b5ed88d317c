//! End-to-end tests of the real binary. Those that need another program are `#[ignore]`d, and
//! `scripts/test` runs them.

mod cli;
mod config;
mod databases;
mod faults;
mod formats;
mod files;
mod plugins;
mod resp;
mod sqlite;
mod transfer;
mod two_servers;
