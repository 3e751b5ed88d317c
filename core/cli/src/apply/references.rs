//! Takes the users whom an apply has deleted out of the records that name them.
//!
//! An alias's targets that the source still gives are spared, since that address may live on as an alias or
//! on another server. Rights and `senders` mean nothing without the user, and must not pass to the next one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rosterd_accounts::names;
use rosterd_plugin::{Key, Result, domain_of, fields::Index};
use rosterd_store::{Records, Store};

use super::{
    memory::{Deletions, Entry, Memory},
    plan::Part,
};
use crate::{listing::Listing, owners::FEW_USERS};

pub async fn remove_deleted_users(store: &Store, parts: &BTreeMap<String, Part>) -> Result<()> {
    let Some(part) = parts.get("users").filter(|part| part.memory.header.is_some()) else {
        return Ok(());
    };
    let mut all = part.memory.deletions(store).await?;
    let users: Vec<_> = all.iter().flat_map(|deletions| &deletions.users).cloned().collect();
    if users.len() > FEW_USERS {
        let named = named_local_parts(store, &users).await?;
        for deletions in &mut all {
            deletions.users.retain(|user| named.contains(local_part(user.name())));
        }
    }
    let aliases = parts.get("aliases").map(|part| &part.memory);
    for Deletions { users, row } in all {
        for user in &users {
            remove_one(store, aliases, user).await?;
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

/// `aliases` is the memory of the source's aliases, if it has any.
async fn remove_one(store: &Store, aliases: Option<&Memory>, user: &Key) -> Result<()> {
    let name = user.name();
    if store.raw_get(vec![user.clone()]).await?.records.pop().flatten().is_some() {
        log::warn!(
            "{name} got a new user before the last one was taken out of the aliases: check \
             `rosterd alias list --to {name}`"
        );
        return Ok(());
    }
    let referrers = store.records_that_name(user).await?;
    let spared = match aliases {
        Some(aliases) => given_aliases_to(user, &referrers, aliases, store).await?,
        None => BTreeSet::new(),
    };
    let is_still_an_address = spared.iter().any(|alias| alias.name() == name);
    if !is_still_an_address
        && let Some(alias) = spared.first()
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

/// Those of `referrers` that the source gives as the user's forward, or as an alias that leads to them.
async fn given_aliases_to(
    user: &Key,
    referrers: &BTreeSet<Key>,
    aliases: &Memory,
    store: &Store,
) -> Result<BTreeSet<Key>> {
    let index = Index::AliasesToAddress;
    let mut given = BTreeSet::new();
    for alias in referrers.iter().filter(|key| key.collection() == index.collection()) {
        let Some(row) = aliases.read_row(alias, store).await? else { continue };
        let entry = Entry::from_row(&aliases.row_key(alias)?, &row)?;
        let targets = index.terms(alias.name(), &entry.value);
        if alias.name() == user.name() || targets.contains(&index.term(user.name())) {
            given.insert(alias.clone());
        }
    }
    Ok(given)
}
