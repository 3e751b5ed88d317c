//! What the store holds for the records that are about to be planned.

use rosterd_plugin::{Key, Result};
use rosterd_store::parse_record;

use super::{
    memory::{Memory, identity_in},
    target::Target,
};
use crate::owners::identity_in_json;

pub struct Stored {
    pub json: Option<String>,
    /// Whether it is a user who has an identity other than their name.
    pub has_identity: bool,
    /// The identity in the row that remembers such a user.
    pub remembered_identity: Option<String>,
}

/// `keys` are of the collection of `memory`.
pub async fn read(keys: Vec<Key>, memory: &Memory, target: &Target<'_>) -> Result<Vec<Stored>> {
    let records = target.get(keys.clone()).await?;
    let mut all = Vec::with_capacity(keys.len());
    let mut with_identity = Vec::new();
    for (index, (key, json)) in keys.iter().zip(records).enumerate() {
        let has_identity = json.as_ref().is_some_and(|json| identity_in_json(key, json).is_some());
        if has_identity {
            with_identity.push((index, memory.row_key(key)?));
        }
        all.push(Stored { json, has_identity, remembered_identity: None });
    }
    if with_identity.is_empty() {
        return Ok(all);
    }
    // The first key only chooses the mount.
    let row_keys = with_identity.iter().map(|(_, row_key)| row_key.clone());
    let rows = target.get([keys[0].clone()].into_iter().chain(row_keys).collect()).await?;
    for ((index, row_key), row) in with_identity.iter().zip(&rows[1..]) {
        let Some(row) = row else { continue };
        let row = parse_record(row_key, row)?;
        all[*index].remembered_identity = identity_in(&row).map(String::from);
    }
    Ok(all)
}
