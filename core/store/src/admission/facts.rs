//! Reading what a draft needs, from whichever mounts hold it. The calls block, and bypass the cache.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
    time::Instant,
};

use rosterd_check::limits::{self, Customers, Limits};
use rosterd_plugin::{
    Error, Key, Node, Result,
    fields::{Index, Schema},
};

use super::{Need, Needs, guard};
use crate::{
    connection::{Connection, is_no_store},
    follower::Follower,
    index::lookup::Lookups,
    record::{self, PAGE, Pages},
};

const DOMAINS: &str = "domains";

/// What has been read for one commit.
#[derive(Clone)]
pub struct Facts {
    /// The needs that it meets.
    pub needs: Needs,
    /// The domains among them that have limits, or why they could not be read.
    pub customers: Result<Customers>,
    /// The guards of those domains, as they were before anything was counted.
    pub guards: BTreeMap<Key, Option<String>>,
}

impl Facts {
    /// The reserved records that the commit must read.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        let records = self.needs.iter().filter_map(|need| match need {
            Need::Record(key) => Some(key),
            _ => None,
        });
        records.chain(self.guards.keys())
    }
}

/// The parts of one mount that facts are read through.
pub struct Source {
    /// None for the mount at `/`.
    pub collection: Option<String>,
    pub connection: Arc<Connection>,
    pub follower: Arc<Follower>,
    pub lookups: Arc<Lookups>,
}

/// All the mounts of a store. They are filled in once they exist, since each has a writer that needs
/// the others.
#[derive(Default)]
pub struct Sources(OnceLock<Vec<Source>>);

impl Sources {
    pub fn fill(&self, sources: Vec<Source>) {
        drop(self.0.set(sources));
    }

    /// Reads what is needed for a commit through `writing`. A failure is for those writes to report
    /// that depend on a limit, so that one mount's outage does not stop all writes to another.
    pub fn read(
        &self,
        needs: &Needs,
        schema: &Arc<Schema>,
        writing: &Connection,
        deadline: Instant,
    ) -> Facts {
        let reader = Reader { sources: self, deadline };
        let mut guards = BTreeMap::new();
        let customers = reader.guarded_domains(needs).and_then(|guarded| {
            guards = reader.guards(writing, &guarded)?;
            reader.customers(schema, &reader.counted_domains(needs, &guarded)?, needs)
        });
        Facts { needs: needs.clone(), customers, guards }
    }

    /// One domain with all that counts towards its limits, whether it has any or not.
    pub fn count(
        &self,
        schema: &Arc<Schema>,
        domain: (Key, Node),
        deadline: Instant,
    ) -> Result<Customers> {
        Reader { sources: self, deadline }.customers(schema, &[domain], &Needs::new())
    }
}

struct Reader<'a> {
    sources: &'a Sources,
    deadline: Instant,
}

impl Reader<'_> {
    /// The mount that holds a collection; none if no mount does, or its store has yet to be created.
    fn source(&self, collection: &str) -> Result<Option<&Source>> {
        let sources = self.sources.0.get().map_or(&[][..], Vec::as_slice);
        let mounted_at = |at| sources.iter().find(|source| source.collection.as_deref() == at);
        let Some(source) = mounted_at(Some(collection)).or_else(|| mounted_at(None)) else {
            return Ok(None);
        };
        if source.follower.is_failing() {
            return Err(Error::unavailable("it does not answer").at(source.connection.name()));
        }
        match source.connection.open(self.deadline) {
            Ok(_) => Ok(Some(source)),
            Err(error) if is_no_store(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The counted parts of those of `keys` that exist. They are distinct, and of one collection.
    fn get(&self, keys: &[Key]) -> Result<Vec<(Key, Node)>> {
        let mut found = Vec::new();
        for keys in keys.chunks(PAGE) {
            let Some(source) = self.source(keys[0].collection())? else { break };
            let get = |backend: &dyn rosterd_plugin::Backend| backend.get(keys, self.deadline);
            let snapshot = source.connection.call(self.deadline, get)?;
            for (key, json) in keys.iter().zip(snapshot.records) {
                if let Some(json) = json {
                    found.push((
                        key.clone(),
                        limits::counted_part(key, &record::parse(key, &json)?),
                    ));
                }
            }
        }
        Ok(found)
    }

    /// Visits each record of a collection.
    fn scan(&self, collection: &str, mut visit: impl FnMut(Key, Node)) -> Result<()> {
        let Some(source) = self.source(collection)? else { return Ok(()) };
        source.connection.call(self.deadline, |backend| {
            let mut pages = Pages::new(backend, collection);
            while let Some(page) = pages.next_page()? {
                for found in page {
                    let record = record::parse(&found.key, &found.json)?;
                    visit(found.key, record);
                }
            }
            Ok(())
        })
    }

    /// The counted parts of the records that `index` finds for any of `terms`.
    fn lookup(&self, index: Index, terms: &BTreeSet<String>) -> Result<Vec<(Key, Node)>> {
        let mut found = Vec::new();
        let Some(source) = self.source(index.collection())? else { return Ok(found) };
        let mut keep = |key: Key, record: Node| {
            let part = limits::counted_part(&key, &record);
            found.push((key, part));
        };
        for term in terms {
            if !self.lookup_by_entries(source, index, term, &mut keep)? {
                self.scan(index.collection(), |key, record| {
                    if !index.terms(key.name(), &record).is_disjoint(terms) {
                        keep(key, record);
                    }
                })?;
                break;
            }
        }
        Ok(found)
    }

    /// The result is false if the store has no entries that can be trusted.
    fn lookup_by_entries(
        &self,
        source: &Source,
        index: Index,
        term: &str,
        visit: &mut impl FnMut(Key, Node),
    ) -> Result<bool> {
        if source.connection.rewrites_store() {
            return Ok(false);
        }
        let mut after = String::new();
        loop {
            let page = source.connection.call(self.deadline, |backend| {
                source.lookups.page(
                    backend,
                    index,
                    term,
                    &after,
                    crate::record::PAGE,
                    self.deadline,
                )
            })?;
            let Some(page) = page else { return Ok(false) };
            page.records.into_iter().for_each(|(key, record)| visit(key, record));
            match page.next {
                Some(next) => next.name().clone_into(&mut after),
                None => return Ok(true),
            }
        }
    }

    /// The counted parts of those of these domains that have limits.
    fn with_limits<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<(Key, Node)>> {
        let keys = names.filter_map(|name| Key::new(DOMAINS, name).ok());
        let keys: BTreeSet<_> = keys.flat_map(Key::spellings).collect();
        let mut domains = self.get(&Vec::from_iter(keys))?;
        domains.retain(|(_, domain)| Limits::of(domain).are_set());
        Ok(domains)
    }

    /// The domains with limits that the needs may concern. For a group those are all that limit their
    /// bytes, since another server may be giving it a member in any.
    fn guarded_domains(&self, needs: &Needs) -> Result<BTreeSet<String>> {
        let named = self.with_limits(needs.iter().filter_map(Need::domain))?;
        let mut guarded: BTreeSet<_> =
            named.iter().filter_map(|(key, _)| limits::domain_name(key)).collect();
        if needs.iter().any(|need| matches!(need, Need::DomainsOfMembers(_))) {
            self.scan(DOMAINS, |key, domain| {
                if Limits::of(&domain).bytes.is_some() {
                    guarded.extend(limits::domain_name(&key));
                }
            })?;
        }
        Ok(guarded)
    }

    /// Those of the `guarded` domains that the needs do concern. They are read again, since all that is
    /// counted must be read after the guards.
    fn counted_domains(
        &self,
        needs: &Needs,
        guarded: &BTreeSet<String>,
    ) -> Result<Vec<(Key, Node)>> {
        if guarded.is_empty() {
            return Ok(Vec::new());
        }
        let mut names: BTreeSet<_> = needs.iter().filter_map(Need::domain).cloned().collect();
        for need in needs {
            let Need::DomainsOfMembers(group) = need else { continue };
            let index = Index::MembersOfGroup;
            let members = self.lookup(index, &BTreeSet::from([index.term(group.name())]))?;
            names.extend(members.iter().filter_map(|(member, _)| limits::domain_name(member)));
        }
        self.with_limits(names.intersection(guarded))
    }

    fn guards(
        &self,
        writing: &Connection,
        domains: &BTreeSet<String>,
    ) -> Result<BTreeMap<Key, Option<String>>> {
        let keys: BTreeSet<_> =
            domains.iter().map(|name| guard::key(name)).collect::<Result<_>>()?;
        if keys.is_empty() {
            return Ok(BTreeMap::new());
        }
        let keys = Vec::from_iter(keys);
        let snapshot = writing.call(self.deadline, |backend| backend.get(&keys, self.deadline))?;
        Ok(keys.into_iter().zip(snapshot.records).collect())
    }

    fn customers(
        &self,
        schema: &Arc<Schema>,
        domains: &[(Key, Node)],
        needs: &Needs,
    ) -> Result<Customers> {
        let mut customers = Customers::new(Arc::clone(schema));
        if domains.is_empty() {
            return Ok(customers);
        }
        let names = domains.iter().filter_map(|(key, _)| limits::domain_name(key)).collect();
        let users = self.lookup(Index::UsersOfDomain, &names)?;
        let aliases = self.lookup(Index::AliasesOfDomain, &names)?;

        let mut groups: BTreeSet<_> =
            users.iter().flat_map(|(_, user)| limits::groups_of(user)).collect();
        for need in needs {
            if let Need::Group(group) = need {
                groups.insert(group.clone());
            }
        }
        let groups = Vec::from_iter(groups);
        // The groups come first, since each one makes the domains that are there add up their quotas.
        groups.iter().for_each(|group| customers.set(group, None));
        for (group, part) in self.get(&groups)? {
            customers.set(&group, Some(part));
        }
        domains.iter().for_each(|(key, domain)| customers.add_domain(key, domain));
        for (key, part) in users.into_iter().chain(aliases) {
            customers.set(&key, Some(part));
        }
        Ok(customers)
    }
}
