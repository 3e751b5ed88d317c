//! The UUIDs of entries, and finding a user by one.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use rosterd_plugin::{
    Node,
    fields::{ENTRY_UUID, IDENTITY},
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{same_form, texts_at};

/// The fields that a UUID depends on.
pub const UUID_FIELDS: [&str; 2] = [ENTRY_UUID, IDENTITY];
const MAX_REMEMBERED: usize = 100_000;

/// A UUID that follows from a record's identity. It is the same on every server, and a user keeps it
/// through a rename.
pub fn derived(collection: &str, name: &str, fields: &Node) -> Uuid {
    let identity = texts_at(fields, IDENTITY).next().unwrap_or(name);
    let hash = Sha256::digest([collection, "/", &same_form(identity)].concat());
    uuid::Builder::from_custom_bytes(std::array::from_fn(|position| hash[position])).into_uuid()
}

/// The users whose derived UUIDs have been sent lately. No index has those, and a client that is given
/// one tends to come back with it.
#[derive(Default)]
pub struct SentUuids(Mutex<HashMap<Uuid, Box<str>>>);

impl SentUuids {
    pub fn remember(&self, uuid: &str, user: &str) {
        let Ok(uuid) = Uuid::try_parse(uuid) else { return };
        let mut users = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if users.len() >= MAX_REMEMBERED && !users.contains_key(&uuid) {
            users.clear();
        }
        users.insert(uuid, user.into());
    }

    /// The user who had this UUID. They may have been renamed or deleted since.
    pub fn user_with(&self, uuid: Uuid) -> Option<Box<str>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&uuid).cloned()
    }
}
