//! What the store holds for the records that are about to be planned.

use rosterd_plugin::{Key, Result};

use super::{
    memory::{Memory, identity_in},
    target::Target,
};
use crate::owners::stored_identity_in_json;

pub struct Stored {
    pub json: Option<String>,
    /// Whether it is a user in whose record an identity stands.
    pub has_identity: bool,
    /// The identity in the row that remembers such a user.
    pub remembered_identity: Option<String>,
}

/// `keys` are of the collection of `memory`.
pub async fn read(keys: Vec<Key>, memory: &Memory, target: &Target<'_>) -> Result<Vec<Stored>> {
    let records = target.get(keys.clone()).await?;
    let mut all = Vec::with_capacity(keys.len());
    let mut with_identity = Vec::new();
    for (key, json) in keys.into_iter().zip(records) {
        let has_identity =
            json.as_ref().is_some_and(|json| stored_identity_in_json(&key, json).is_some());
        if has_identity {
            with_identity.push(key);
        }
        all.push(Stored { json, has_identity, remembered_identity: None });
    }
    let rows = memory.read_rows(&with_identity, target.store).await?;
    for (stored, row) in all.iter_mut().filter(|stored| stored.has_identity).zip(rows) {
        stored.remembered_identity = row.as_ref().and_then(identity_in).map(String::from);
    }
    Ok(all)
}
