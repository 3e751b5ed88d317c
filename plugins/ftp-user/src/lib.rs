//! The fields of an FTP user, as the `ftp` and `pure-ftpd` plugins both read them.

mod home;
mod terms;

pub use home::{Ftp, Home, RESERVED, is_usable};
pub use terms::{Quota, Right, Rights};
