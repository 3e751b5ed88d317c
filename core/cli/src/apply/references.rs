//! Takes the users whom an apply has deleted out of the aliases and `senders` that the store has of its
//! own. Those that the source gives are the source's to change.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rosterd_plugin::{Key, Result, fields::Index};
use rosterd_store::{Records, Store};

use super::{
    memory::{Deletions, Entry},
    plan::Part,
};
use crate::listing::Listing;

/// For more users than this, one pass over the store is quicker than lookups for each.
const FEW_USERS: usize = 100;

pub async fn remove_deleted_users(store: &Store, parts: &BTreeMap<String, Part>) -> Result<()> {
    let Some(part) = parts.get("users").filter(|part| part.memory.header.is_some()) else {
        return Ok(());
    };
    let Deletions { mut users, rows } = part.memory.deletions(store).await?;
    if rows.is_empty() {
        return Ok(());
    }
    if users.len() > FEW_USERS {
        let named = named_local_parts(store, &users).await?;
        users.retain(|user| named.contains(local_part(user.name())));
    }
    for user in &users {
        if store.raw_get(vec![user.clone()]).await?.records.pop().flatten().is_none() {
            remove_one(store, parts, user).await?;
        } else {
            let name = user.name();
            log::warn!(
                "{name} got a new user before the last one was taken out of the aliases: \
                 check `rosterd alias list --to {name}`"
            );
        }
    }
    let delete_rows = move |records: &mut Records| {
        rows.iter().for_each(|row| records.delete(row));
        Ok(())
    };
    store.rewrite_at("users", Vec::new(), delete_rows).await
}

fn local_part(name: &str) -> &str {
    name.rsplit_once('@').map_or(name, |(local_part, _)| local_part)
}

/// Those of the users' local parts that some record names, in whatever domain.
async fn named_local_parts(store: &Store, users: &[Key]) -> Result<HashSet<String>> {
    let wanted: HashSet<_> = users.iter().map(|user| local_part(user.name())).collect();
    let mut named = HashSet::new();
    let indexes = Index::of_references_to("users");
    let collections: BTreeSet<_> = indexes.iter().map(|index| index.collection()).collect();
    for collection in collections.into_iter().filter(|collection| store.is_mounted(collection)) {
        let mut listing = Listing::new(store, collection, []);
        while let Some(page) = listing.next_page().await? {
            for (key, record) in page {
                let own_indexes = indexes.iter().filter(|index| index.collection() == collection);
                let terms = own_indexes.flat_map(|index| index.terms(key.name(), &record));
                // An alias with a user's name is their forward.
                for name in terms.chain([key.name().to_owned()]) {
                    named.extend(wanted.get(local_part(&name)).map(|&part| part.to_owned()));
                }
            }
        }
    }
    Ok(named)
}

async fn remove_one(store: &Store, parts: &BTreeMap<String, Part>, user: &Key) -> Result<()> {
    let referrers = store.records_that_name(user).await?;
    let mut from_source = BTreeSet::new();
    for referrer in &referrers {
        let Some(part) = parts.get(referrer.collection()) else { continue };
        let Some(row) = part.memory.read_row(referrer, store).await? else { continue };
        let given = Entry::from_row(&part.memory.row_key(referrer)?, &row)?;
        if names(referrer, &given, user) {
            from_source.insert(referrer.clone());
        }
    }
    if from_source.len() == referrers.len() {
        return Ok(());
    }
    store.remove_references(user, from_source).await
}

/// Whether a record, as the source gives it, names a user or is their forward.
fn names(referrer: &Key, given: &Entry, user: &Key) -> bool {
    let mut indexes = Index::on(referrer.collection())
        .filter(|index| Index::of_references_to(user.collection()).contains(index));
    referrer.name() == user.name()
        || indexes.any(|index| {
            index.terms(referrer.name(), &given.value).contains(&index.term(user.name()))
        })
}
