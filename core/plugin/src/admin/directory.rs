//! What a directory, such as the `ldap` plugin, needs beside the logins.

use serde::{Deserialize, Serialize};

super::requests! {
    "check-credential": CheckCredential => (),
    "record-readers": RecordReaders => (),
}

/// Fails once the caller's credential has been revoked, and does nothing else.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckCredential {}

/// Adds to `/config/ldap/readers`, whose users no domain's admin can reach. Only the listener may ask.
/// A store that is a file stays as it is.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordReaders {
    /// The users who read all of LDAP.
    pub users: Vec<String>,
}
