//! A user's identity: the name under which their mail and files are kept.
//!
//! It is their own name unless their record has another. A rename therefore stores the old name there.
//! When a user is deleted or renamed, their identity gets a **mark**, a reserved record that is named
//! by its hash and stays for good. A new user whose name has a mark gets a fresh identity.
//!
//! A mark is empty, unless the user went because their creation was undone. It is then
//! `{"undone": "true"}`, which lets an import create them again.

use rosterd_plugin::{
    Key, Node, ascii_spelling,
    fields::{IDENTITY, Schema},
    fold_case,
};
use sha2::{Digest, Sha256};

use crate::reserved;

pub const USERS: &str = "users";
pub const MARK_PREFIX: &str = "used-";
const UNDONE: &str = "undone";
const HASH_BYTES: usize = 12;
const RANDOM_CHARACTERS: usize = 8;

pub fn is_user(key: &Key) -> bool {
    key.collection() == USERS
}

/// The identity that a user's record has, if any.
pub fn stored(user: &Node) -> Option<&str> {
    user.get([IDENTITY])?.text().filter(|identity| !identity.is_empty())
}

/// Carries a user's identity over into the record that replaces theirs, unless that has one.
pub fn keep(old: &Node, new: &mut Node) {
    if let (Some(identity), Some(fields)) = (stored(old), new.children_mut()) {
        fields.entry(IDENTITY.into()).or_insert_with(|| identity.into());
    }
}

/// The key of an identity's mark.
pub fn mark(identity: &str) -> Option<Key> {
    let hash = Sha256::digest(ascii_spelling(&fold_case(identity)).as_bytes());
    Key::new(reserved::ACCOUNTS, &format!("{MARK_PREFIX}{}", hex::encode(&hash[..HASH_BYTES]))).ok()
}

/// The mark of a user whose creation has been undone.
pub fn left_by_undo() -> Node {
    Node::from_iter([(UNDONE, Node::from("true"))])
}

pub fn is_left_by_undo(mark: &Node) -> bool {
    mark.get([UNDONE]).is_some()
}

/// The key of the mark that a user's own name would have. It is none for any other record.
pub fn mark_of_user(key: &Key) -> Option<Key> {
    if is_user(key) { mark(key.name()) } else { None }
}

/// Whether servers have kept anything up to date in a user's record, as they do once it is in use.
pub fn has_been_used(schema: &Schema, key: &Key, user: &Node) -> bool {
    schema.place([USERS, key.name()]).holds_any(user, |field| field.is_automatic)
}

/// Whether mail or files may be kept under this user's own name. That takes an address, a credential
/// or signs of use.
pub fn may_have_data_under_name(schema: &Schema, key: &Key, user: &Node) -> bool {
    if !is_user(key) || stored(user).is_some() {
        return false;
    }
    let place = schema.place([USERS, key.name()]);
    key.name().contains('@')
        || place.holds_any(user, |field| field.is_secret || field.is_protected)
        || has_been_used(schema, key, user)
}

/// An identity that nobody has had, such as `amy~k3f9x2a7@example.org`.
pub fn fresh(name: &str) -> String {
    let (local_part, domain) = name.split_at(name.rfind('@').unwrap_or(name.len()));
    let random: String = (0..RANDOM_CHARACTERS).map(|_| fastrand::digit(36)).collect();
    format!("{local_part}~{random}{domain}")
}
