//! The pages. A handler that changes something redirects if that succeeds, and otherwise shows its page
//! again with what was typed.

pub mod assets;
pub mod bans;
pub mod bulk;
pub mod export;
pub mod files;
mod heading;
pub mod history;
pub mod home;
pub mod list;
pub mod login;
pub mod mail;
pub mod new_record;
pub mod online;
pub mod record;
pub mod second_factor;
pub mod security;
pub mod status;
pub mod tasks;
pub mod tree;
pub mod welcome;
