//! Receiving a file, within the quota.
//!
//! A file that is new or replaces another arrives under a hidden name, and is renamed at the end.
//! Bytes that extend the user's own file are written to it in place, and are cut off again if the
//! upload is refused. In the remaining cases, which are writing before the end of a file and
//! extending another user's, the new bytes arrive in a hidden file and are then copied into the
//! existing one. The bytes that are kept are never copied. Another user's file is not extended in
//! place because only the uploader is recounted after a crash.

mod content;
mod destination;
mod finish;
mod plan;
pub(crate) mod replacement;
mod writeback;
mod writing;

pub use plan::{Plan, Start};
pub use writing::Upload;
