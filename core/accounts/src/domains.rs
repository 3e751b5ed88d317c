//! What can be done to a customer's domain. Each call writes through `store`, whose access rules and
//! actor apply.

use rosterd_plugin::{
    Error, Key, Lookup, Node, Outcome, Result, Write, fields::Index, routing::Domain,
};
use rosterd_store::{Store, parse_record};

use crate::{DOMAINS, names};

pub(crate) const DISABLED: &str = "disabled";
const ALIAS_OF: &str = "alias_of";
const RECORDS_PER_COMMIT: usize = 2000;

/// The key of a domain's record, as the store spells it.
pub async fn key(store: &Store, name: &str) -> Result<Key> {
    store.stored_key(Key::new(DOMAINS, name)?).await
}

/// Makes a domain with these fields. The result is false if it exists.
pub async fn add(store: &Store, name: &str, fields: Node) -> Result<bool> {
    let domain = key(store, name).await?;
    names::check_new(&domain)?;
    check_alias_of(store, &domain, &fields).await?;
    let write = Write::new().if_absent(domain.path()).replace(domain.path(), fields);
    Ok(matches!(store.write(write).await?, Outcome::Done(_)))
}

/// Refuses the fields of a new domain if they make it an alias of one that does not exist.
pub async fn check_alias_of(store: &Store, domain: &Key, fields: &Node) -> Result<()> {
    let Some(target) = fields.get([ALIAS_OF]).and_then(Node::text) else { return Ok(()) };
    if store.get(&key(store, target).await?.path()).await? == Lookup::Absent {
        let name = domain.name();
        return Err(Error::invalid(format!(
            "there is no domain {target} for {name} to be an alias of"
        )));
    }
    Ok(())
}

/// The records that a domain has. An international one may have one in each spelling.
async fn records(store: &Store, domain: &Key) -> Result<Vec<(Key, Node)>> {
    let keys = Vec::from_iter(domain.clone().spellings());
    let mut found = Vec::new();
    for (key, json) in keys.iter().zip(store.raw_get(keys.clone()).await?.records) {
        if let Some(json) = json {
            found.push((key.clone(), parse_record(key, &json)?));
        }
    }
    Ok(found)
}

/// Refuses the logins of all its users, or allows them again. The result is false if the domain does
/// not exist.
pub async fn set_disabled(store: &Store, domain: &Key, is_disabled: bool) -> Result<bool> {
    let records = records(store, domain).await?;
    let mut write = Write::new();
    for (key, record) in &records {
        let flag = key.path().child(DISABLED)?;
        write = write.if_present(key.path());
        if !is_disabled {
            write = write.delete(flag);
            continue;
        }
        if record.value().is_some_and(|value| !value.is_empty()) {
            // A domain may have been made as one value, such as `OK`, which cannot have fields.
            write = write.replace(key.path(), Node::EMPTY);
        }
        write = write.replace(flag, "true".into());
    }
    Ok(!records.is_empty() && matches!(store.write(write).await?, Outcome::Done(_)))
}

/// What was deleted with a domain.
#[derive(Debug, Default)]
pub struct Deleted {
    /// The number of its users.
    pub users: u64,
    /// The number of its aliases.
    pub aliases: u64,
    /// The domains that were its aliases, and had no users or aliases of their own.
    pub alias_domains: Vec<Key>,
    /// Those that had some, and stay.
    pub former_alias_domains: Vec<Key>,
}

impl Deleted {
    /// What became of the domains that were its aliases, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let gone = |domain: &Key| format!("deleted {}, which was an alias of it", domain.name());
        let stays = |domain: &Key| {
            let name = domain.name();
            format!("{name} stays as an ordinary domain, since it has users or aliases of its own")
        };
        self.alias_domains
            .iter()
            .map(gone)
            .chain(self.former_alias_domains.iter().map(stays))
            .collect()
    }
}

/// Deletes a domain with its users and aliases, and takes all of them out of the records that name
/// them. The result is none if the domain does not exist.
///
/// It takes several commits. The first disables the domain and the last deletes it, so one that was cut
/// short lets nobody in, and can be run again.
pub async fn delete(store: &Store, domain: &Key) -> Result<Option<Deleted>> {
    let store = &store.with_actor(store.actor().for_operation());
    if !set_disabled(store, domain, true).await? {
        return Ok(None);
    }
    let mut deleted = Deleted {
        aliases: delete_all(store, Index::AliasesOfDomain, domain).await?,
        users: delete_all(store, Index::UsersOfDomain, domain).await?,
        ..Deleted::default()
    };
    let records = records(store, domain).await?;
    // The mailboxes of a relay domain are on another server, where they still get their mail.
    if deleted.users > 0 || !records.iter().any(|(_, record)| is_relay(record)) {
        store.remove_references_to_addresses(domain).await?;
    }
    for (alias_domain, _) in
        store.lookup_first(Index::AliasDomains, domain.name(), usize::MAX).await?.records
    {
        if alias_domain == *domain {
            continue;
        }
        if !has_catch_all(store, &alias_domain).await? {
            store.remove_references_to_addresses(&alias_domain).await?;
        }
        if has_addresses(store, &alias_domain).await? {
            deleted.former_alias_domains.push(alias_domain);
        } else {
            drop(store.write(Write::new().delete(alias_domain.path())).await?);
            deleted.alias_domains.push(alias_domain);
        }
    }
    for (key, _) in records {
        drop(store.write(Write::new().delete(key.path())).await?);
    }
    Ok(Some(deleted))
}

fn is_relay(domain: &Node) -> bool {
    Domain { name: String::new(), record: domain.clone() }.is_relay() == Ok(true)
}

/// The keys of the first records that `index` finds for a domain.
async fn first_keys(store: &Store, index: Index, domain: &Key, limit: usize) -> Result<Vec<Key>> {
    if !store.is_mounted(index.collection()) {
        return Ok(Vec::new());
    }
    let page = store.lookup_first(index, domain.name(), limit).await?;
    Ok(page.records.into_iter().map(|(key, _)| key).collect())
}

async fn has_catch_all(store: &Store, domain: &Key) -> Result<bool> {
    let catch_all = Key::new(Index::AliasesOfDomain.collection(), &format!("@{}", domain.name()))?;
    Ok(store.is_mounted(catch_all.collection())
        && store.get(&catch_all.path()).await? != Lookup::Absent)
}

async fn has_addresses(store: &Store, domain: &Key) -> Result<bool> {
    Ok(!first_keys(store, Index::UsersOfDomain, domain, 1).await?.is_empty()
        || !first_keys(store, Index::AliasesOfDomain, domain, 1).await?.is_empty())
}

/// Deletes the records that `index` finds for a domain, and counts them.
async fn delete_all(store: &Store, index: Index, domain: &Key) -> Result<u64> {
    let is_file =
        store.is_mounted(index.collection()) && store.rewrites_store(index.collection())?;
    // Each commit rewrites a file, so that gets only one.
    let limit = if is_file { usize::MAX } else { RECORDS_PER_COMMIT };
    let mut count = 0;
    loop {
        let keys = first_keys(store, index, domain, limit).await?;
        if keys.is_empty() {
            return Ok(count);
        }
        count += keys.len() as u64;
        let commit = store.rewrite(keys.clone(), move |records| {
            keys.iter().for_each(|key| records.delete(key));
            Ok(())
        });
        commit.await?;
    }
}
