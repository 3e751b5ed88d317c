//! Whose mail and files the users have.

use rosterd_plugin::{Key, Node, Result, fields::IDENTITY};
use rosterd_store::{Store, parse_record};

/// A user's identity, unless that is their name.
pub fn identity_of<'a>(key: &Key, record: &'a Node) -> Option<&'a str> {
    let identity = record.get([IDENTITY]).filter(|_| key.collection() == "users")?.text()?;
    if identity.is_empty() || identity == key.name() { None } else { Some(identity) }
}

/// As [`identity_of`], for a record as it is stored. One that is damaged has none.
pub fn identity_in_json(key: &Key, json: &str) -> Option<String> {
    // The search in the text is only a quick way to rule most records out.
    if !json.contains(IDENTITY) {
        return None;
    }
    identity_of(key, &parse_record(key, json).ok()?).map(String::from)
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
