//! The fields of an FTP user, as the file area and the `pure-ftpd` plugin both read them.

mod home;
mod policy;

pub use home::{Ftp, Home, Limits, strip_root};
pub use policy::{Quota, Right, Rights};
