//! Whose mail and files the users have.

use std::collections::{BTreeSet, HashMap};

use rosterd_plugin::{
    Key, Node, Result,
    fields::{IDENTITY, Index},
};
use rosterd_store::{Store, parse_record};

/// For more users than this, one pass over the store is quicker than lookups for each.
pub const FEW_USERS: usize = 100;

/// The identity that stands in a user's record. It is their own name if they were renamed back to that.
pub fn stored_identity<'a>(key: &Key, record: &'a Node) -> Option<&'a str> {
    let identity = record.get([IDENTITY]).filter(|_| key.collection() == "users")?.text()?;
    if identity.is_empty() { None } else { Some(identity) }
}

/// A user's identity, unless that is their name.
pub fn identity_of<'a>(key: &Key, record: &'a Node) -> Option<&'a str> {
    stored_identity(key, record).filter(|&identity| identity != key.name())
}

/// As [`stored_identity`], for a record that has not been parsed. One that is damaged has none.
pub fn stored_identity_in_json(key: &Key, json: &str) -> Option<String> {
    // The search in the text is only a quick way to rule most records out.
    if !json.contains(IDENTITY) {
        return None;
    }
    stored_identity(key, &parse_record(key, json).ok()?).map(String::from)
}

/// As [`identity_of`], for a record that has not been parsed.
pub fn identity_in_json(key: &Key, json: &str) -> Option<String> {
    stored_identity_in_json(key, json).filter(|identity| identity != key.name())
}

/// For each of `identities`, which are terms of their index, a user in whose record it stands.
pub async fn users_with_identities(
    identities: BTreeSet<String>,
    store: &Store,
) -> Result<HashMap<String, Key>> {
    let mut found = HashMap::new();
    if identities.len() <= FEW_USERS {
        for identity in identities {
            let mut page = store.lookup_first(Index::UsersWithIdentity, &identity, 1).await?;
            if let Some((user, _)) = page.records.pop() {
                found.insert(identity, user);
            }
        }
        return Ok(found);
    }
    let note = |user: &Key, identity: Option<&str>| {
        if let Some(identity) = identity.map(|identity| Index::UsersWithIdentity.term(identity))
            && identities.contains(&identity)
        {
            found.entry(identity).or_insert_with(|| user.clone());
        }
        Ok(())
    };
    each_user(store, note).await?;
    Ok(found)
}

/// Visits every user, with their identity unless that is their name.
pub async fn each_user(
    store: &Store,
    mut visit: impl FnMut(&Key, Option<&str>) -> Result<()>,
) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = store.raw_page("users", &after).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.key.name().into();
        for user in &page {
            visit(&user.key, identity_in_json(&user.key, &user.json).as_deref())?;
        }
    }
}
