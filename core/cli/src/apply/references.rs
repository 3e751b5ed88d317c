//! Takes the users whom an apply has deleted out of the records that name them.
//!
//! A record is spared if the source still gives it and it leads mail to the user, since that address may live
//! on as an alias or on another server. So is a folder that keeps the user out. Other rights and `senders` mean
//! nothing without the user, and must not pass to the next one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rosterd_accounts::names;
use rosterd_plugin::{Key, Result, domain_of, fields::Index};
use rosterd_store::{Records, Store};

use super::{
    memory::{Deletions, Entry},
    plan::Part,
};
use crate::{
    listing::Listing,
    owners::FEW_USERS,
    user_references::{self, AliasDomains, Reference, normalized},
};

pub async fn remove_deleted_users(store: &Store, parts: &BTreeMap<String, Part>) -> Result<()> {
    let Some(part) = parts.get("users").filter(|part| part.memory.header.is_some()) else {
        return Ok(());
    };
    let mut all = part.memory.deletions(store).await?;
    if all.is_empty() {
        return Ok(());
    }
    let users: Vec<_> = all.iter().flat_map(|deletions| &deletions.users).cloned().collect();
    if users.len() > FEW_USERS {
        let named = named_local_parts(store, &users).await?;
        for deletions in &mut all {
            deletions.users.retain(|user| named.contains(local_part(user.name())));
        }
    }
    let alias_domains = AliasDomains::read(store).await?;
    for Deletions { users, row } in all {
        for user in &users {
            remove_one(store, parts, &alias_domains, user).await?;
        }
        let delete_row = move |records: &mut Records| {
            records.delete(&row);
            Ok(())
        };
        store.rewrite_at("users", Vec::new(), delete_row).await?;
    }
    Ok(())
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

async fn remove_one(
    store: &Store,
    parts: &BTreeMap<String, Part>,
    alias_domains: &AliasDomains,
    user: &Key,
) -> Result<()> {
    let name = user.name();
    if store.raw_get(vec![user.clone()]).await?.records.pop().flatten().is_some() {
        log::warn!(
            "{name} got a new user before the last one was taken out of the aliases: check \
             `rosterd alias list --to {name}`"
        );
        return Ok(());
    }
    let referrers = store.records_that_name(user).await?;
    let mut spared = BTreeSet::new();
    for key in &referrers {
        let Some(Part { memory, .. }) = parts.get(key.collection()) else { continue };
        let Some(row) = memory.read_row(key, store).await? else { continue };
        let given = Entry::from_row(&memory.row_key(key)?, &row)?;
        let is_kept = |reference: &Reference| {
            (reference.is_target() || reference.is_denial)
                && alias_domains.users_behind(&reference.name).contains(&normalized(name))
        };
        if key.name() == name || user_references::all(key, &given.value).iter().any(is_kept) {
            spared.insert(key.clone());
        }
    }
    let is_still_an_address = spared.iter().any(|key| key.name() == name);
    if !is_still_an_address
        && let Some(alias) = spared.iter().find(|key| key.collection() == "aliases")
        && names::read(store, "domains", domain_of(name).unwrap_or(name)).await?.is_some()
    {
        log::warn!(
            "the source has dropped {name}, but {alias} still leads there: take it out, or the \
             name's next user gets that mail"
        );
    }
    if spared.len() == referrers.len() {
        return Ok(());
    }
    store.remove_references(user, spared).await
}
