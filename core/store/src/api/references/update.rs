//! Committing a deletion or a rename together with the changes to the records that name it.
//!
//! Those changes share its commit if they are on its mount and not too many. The others follow a page
//! at a time, under the same id in the history.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::BoxFuture;
use rosterd_plugin::{
    Declined, Error, Key, Node, Outcome, Path, Result, Step, Write, default_delimiter,
    fields::Index, untagged,
};

use super::{
    Store,
    departure::{Departure, Search},
};
use crate::draft;

const ALIASES: &str = "aliases";
/// The records that one commit changes for each index.
const RECORDS_PER_COMMIT: usize = 1000;
/// How often a commit is planned again because others are changing the same records.
const MAX_TRIES: usize = 5;

/// The changes that one commit makes to the records which name others.
#[derive(Default)]
struct Updates {
    write: Write,
    /// The aliases that it deletes, which others may name in turn.
    deleted_aliases: Vec<Key>,
    /// What to log once it is committed.
    notices: Vec<String>,
}

impl Store {
    /// Commits a write that brings `departures` about, and updates the records that name them.
    pub(super) async fn commit_with_references(
        &self,
        write: Write,
        departures: Vec<Departure>,
    ) -> Result<Outcome> {
        let mut searches = Vec::new();
        for departure in departures {
            // A name with no record may be an alias, or an address that is hosted elsewhere.
            if self.stored_record(departure.key()).await?.is_some() {
                let becomes_alias = makes_alias_of(&write, &departure);
                searches.push(Search { becomes_alias, ..self.search_for(departure).await? });
            }
        }
        for _ in 0..MAX_TRIES {
            let mut updates = Updates::default();
            let mut unfinished = Vec::new();
            let mut changed: BTreeSet<_> = draft::keys(&write).collect();
            for search in &searches {
                let is_complete = self.plan_together(search, &mut changed, &mut updates).await?;
                if let (false, Departure::Renamed { from, to }) = (is_complete, &search.departure)
                    && search.departure.is_of_group()
                {
                    return self.rename_group_in_steps(&write, search, from, to).await;
                }
                // Someone may have joined a group since the lookup, and would lose its rules.
                if !is_complete || search.departure.is_of_group() {
                    unfinished.push(search);
                }
            }
            let has_updates = !updates.write.steps.is_empty();
            let mut together = write.clone();
            together.steps.append(&mut updates.write.steps);
            match self.commit_step(together).await? {
                Outcome::Done(mut numbers) => {
                    self.follow_up(updates).await?;
                    for search in unfinished {
                        self.update_forward(search).await?;
                        self.update_references(search).await?;
                    }
                    numbers.truncate(write.steps.len());
                    return Ok(Outcome::Done(numbers));
                }
                Outcome::Declined(Declined::Mismatch) if has_updates => {}
                declined => return Ok(declined),
            }
        }
        // Either the write's own conditions do not hold, or others keep changing those records.
        let mut conditions = write;
        conditions.steps.retain(|(_, step)| step.is_condition());
        match self.commit_step(conditions).await? {
            Outcome::Done(_) => {
                Err(Error::unavailable("others keep changing the records that name it"))
            }
            declined => Ok(declined),
        }
    }

    async fn search_for(&self, departure: Departure) -> Result<Search> {
        let mut in_alias_domains = Vec::new();
        let index = Index::AliasDomains;
        if let Some((local_part, domain)) = departure.key().name().rsplit_once('@')
            && !departure.is_of_group()
            && self.is_mounted(index.collection())
        {
            for (alias_domain, _) in self.lookup_first(index, domain, usize::MAX).await?.records {
                in_alias_domains.push(format!("{local_part}@{}", alias_domain.name()));
            }
        }
        Ok(Search { in_alias_domains, ..Search::new(departure) })
    }

    /// Up to `limit` records for each term of a search, and whether those are all.
    async fn referrers(
        &self,
        search: &Search,
        limit: usize,
    ) -> Result<(BTreeMap<Key, Node>, bool)> {
        let mut is_complete = true;
        let mut referrers = BTreeMap::new();
        for index in search.indexes() {
            if !self.is_mounted(index.collection()) {
                continue;
            }
            for term in search.terms(index) {
                let page = self.lookup_first(index, &term, limit).await?;
                is_complete &= page.next.is_none();
                referrers.extend(page.records);
            }
        }
        Ok((referrers, is_complete))
    }

    /// Adds the updates that can share the commit of a departure, and says whether those are all. The
    /// records in `changed` are left for later, since the commit has other steps on them.
    async fn plan_together(
        &self,
        search: &Search,
        changed: &mut BTreeSet<Key>,
        updates: &mut Updates,
    ) -> Result<bool> {
        let own_collection = search.departure.key().collection();
        let (mut referrers, mut is_complete) = self.referrers(search, RECORDS_PER_COMMIT).await?;
        let forward = self.own_forward(search).await?;
        let can_join = |key: &Key, changed: &mut BTreeSet<Key>| {
            self.share_a_mount(own_collection, key.collection()) && changed.insert(key.clone())
        };
        if let Some((key, record)) = &forward {
            referrers.remove(key);
            if can_join(key, changed) {
                self.plan_forward(search, key, record, updates).await?;
            } else {
                is_complete = false;
            }
        }
        for (key, record) in &referrers {
            if can_join(key, changed) {
                self.plan_update(search, key, record, updates).await?;
            } else {
                is_complete = false;
            }
        }
        Ok(is_complete)
    }

    async fn plan_update(
        &self,
        search: &Search,
        key: &Key,
        record: &Node,
        updates: &mut Updates,
    ) -> Result<()> {
        let mut spared = Vec::new();
        for item in search.uncertain_items(key, record) {
            let without_tag = untagged(item, &default_delimiter());
            for address in std::iter::once(item).chain(without_tag.as_deref()) {
                if !search.is_own_name(address) && self.has_record(address).await? {
                    spared.push(item);
                }
            }
        }
        let mut edit = search.edit(self.schema(), key, record, &spared)?;
        updates.write.steps.append(&mut edit.write.steps);
        let removed = edit.removed.join(", ");
        if edit.deletes_alias {
            updates.notices.push(format!("deleted {key}, which led only to {removed}"));
            updates.deleted_aliases.push(key.clone());
        } else if !removed.is_empty() {
            updates.notices.push(format!("took {removed} out of {key}"));
        }
        Ok(())
    }

    /// Whether a user or an alias has this name.
    async fn has_record(&self, address: &str) -> Result<bool> {
        for key in ["users", ALIASES].into_iter().filter_map(|of| Key::new(of, address).ok()) {
            if self.is_mounted(key.collection())
                && self.stored_record(&self.stored_key(key).await?).await?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn alias_named(&self, user: &Key) -> Result<Option<(Key, Node)>> {
        // An alias with no domain, such as `postmaster`, is no user's own address.
        if !self.is_mounted(ALIASES) || !user.name().contains('@') {
            return Ok(None);
        }
        let key = self.stored_key(Key::new(ALIASES, user.name())?).await?;
        Ok(self.stored_record(&key).await?.map(|record| (key, record)))
    }

    /// The alias that forwards a departing user's own address, if there is one. It refuses a new name
    /// that an alias has, unless that alias leads to the user anyway.
    async fn own_forward(&self, search: &Search) -> Result<Option<(Key, Node)>> {
        let departure = &search.departure;
        if !departure.is_of_user() || search.becomes_alias {
            return Ok(None);
        }
        let forward = self.alias_named(departure.key()).await?;
        if let Departure::Renamed { from, to } = departure
            && let Some((taken, alias)) = self.alias_named(to).await?
        {
            let index = Index::AliasesToAddress;
            let leads_to_user =
                index.terms(taken.name(), &alias).contains(&index.term(from.name()));
            if forward.is_some() || !leads_to_user {
                return Err(Error::invalid(format!(
                    "{taken} exists, and would get the user's mail: delete it first"
                )));
            }
        }
        Ok(forward)
    }

    /// A user's forward goes where the user goes, so that it never diverts the next owner's mail.
    async fn plan_forward(
        &self,
        search: &Search,
        key: &Key,
        record: &Node,
        updates: &mut Updates,
    ) -> Result<()> {
        let mut write = Write::new().if_present(key.path());
        if let Departure::Renamed { to, .. } = &search.departure {
            self.plan_update(search, key, record, updates).await?;
            write = write.rename(key.path(), Key::new(ALIASES, to.name())?.path());
        } else {
            write = write.delete(key.path());
            updates.notices.push(format!("deleted {key}, the user's forward"));
        }
        updates.write.steps.append(&mut write.steps);
        Ok(())
    }

    /// Deals with a departed user's forward in a commit of its own, if it is still there.
    async fn update_forward(&self, search: &Search) -> Result<()> {
        if !search.departure.is_of_user() || search.becomes_alias {
            return Ok(());
        }
        for _ in 0..MAX_TRIES {
            let Some((key, record)) = self.alias_named(search.departure.key()).await? else {
                return Ok(());
            };
            let mut updates = Updates::default();
            self.plan_forward(search, &key, &record, &mut updates).await?;
            if self.commit_updates(updates).await? {
                return Ok(());
            }
        }
        Err(kept_changing(search))
    }

    /// Updates every record that names a departed one, a page at a time.
    async fn update_references(&self, search: &Search) -> Result<()> {
        for index in search.indexes() {
            if !self.is_mounted(index.collection()) {
                continue;
            }
            for term in search.terms(index) {
                let mut after = String::new();
                while let Some(next) = self.update_page(search, index, &term, &after).await? {
                    next.name().clone_into(&mut after);
                }
            }
        }
        Ok(())
    }

    /// The result is what the next page comes after.
    async fn update_page(
        &self,
        search: &Search,
        index: Index,
        term: &str,
        after: &str,
    ) -> Result<Option<Key>> {
        for _ in 0..MAX_TRIES {
            let page = self.lookup(index, term, after).await?;
            let mut updates = Updates::default();
            for (key, record) in page.records.iter().filter(|(key, _)| !search.spared.contains(key))
            {
                self.plan_update(search, key, record, &mut updates).await?;
            }
            if self.commit_updates(updates).await? {
                return Ok(page.next);
            }
        }
        Err(kept_changing(search))
    }

    /// The result is false if one of the records has changed since it was read.
    async fn commit_updates(&self, mut updates: Updates) -> Result<bool> {
        if let Outcome::Declined(_) = self.commit_step(std::mem::take(&mut updates.write)).await? {
            return Ok(false);
        }
        self.follow_up(updates).await?;
        Ok(true)
    }

    /// Logs updates that are committed, and goes on to the aliases that led to those which they deleted.
    fn follow_up(&self, updates: Updates) -> BoxFuture<'_, Result<()>> {
        updates.notices.iter().for_each(|notice| log::info!("{notice}"));
        Box::pin(async move {
            for alias in updates.deleted_aliases {
                // Nothing names a catch-all or an alias with no domain.
                let is_address = alias.name().rfind('@').is_some_and(|at| at > 0);
                if is_address && !self.has_record(alias.name()).await? {
                    self.update_references(&self.search_for(Departure::Deleted(alias)).await?)
                        .await?;
                }
            }
            Ok(())
        })
    }

    /// Renames a group in several commits. It has both names meanwhile, so its rules hold throughout,
    /// and after a crash the same write finishes the work.
    async fn rename_group_in_steps(
        &self,
        write: &Write,
        search: &Search,
        from: &Key,
        to: &Key,
    ) -> Result<Outcome> {
        if write.steps.len() > 1 {
            return Err(Error::invalid(format!(
                "renaming {from} takes several commits, so the write can have no other step"
            )));
        }
        let (source, copy) = (from.clone(), to.clone());
        let copied = self.rewrite(vec![from.clone(), to.clone()], move |records| {
            let Some(record) = records.get(&source)?.cloned() else { return Ok(false) };
            if records.get(&copy)?.is_some_and(|existing| *existing != record) {
                return Err(Error::invalid(format!("{copy} exists: delete it first")));
            }
            records.put(&copy, record);
            Ok(true)
        });
        if !copied.await? {
            return Ok(Outcome::Declined(Declined::Absent));
        }
        self.update_references(search).await?;
        let finish = Write::new().delete(to.path()).rename(from.path(), to.path());
        if let declined @ Outcome::Declined(_) = self.commit_step(finish).await? {
            return Ok(declined);
        }
        self.update_references(search).await?;
        Ok(Outcome::Done(vec![0]))
    }

    /// Makes the records that name `from`, which has been renamed, name `to`.
    pub(in crate::api) async fn rename_references(&self, from: Key, to: Key) -> Result<()> {
        self.update_references(&self.search_for(Departure::Renamed { from, to }).await?).await
    }

    /// Takes each address in a domain that is neither a user nor an alias out of the aliases, the lists
    /// of senders and the rights on folders. Follow it with [`Store::await_revocation`].
    pub async fn remove_references_to_addresses(&self, domain: &Key) -> Result<()> {
        self.update_references(&Search::new(Departure::AddressesDeleted(domain.clone()))).await
    }

    /// The records that may name a user who has been deleted, and their forward.
    pub async fn records_that_name(&self, user: &Key) -> Result<BTreeSet<Key>> {
        let search = self.search_for(Departure::Deleted(user.clone())).await?;
        let (referrers, _) = self.referrers(&search, usize::MAX).await?;
        let forward = self.alias_named(user).await?.map(|(key, _)| key);
        Ok(referrers.into_keys().chain(forward).collect())
    }

    /// Takes a user who was deleted as a whole record out of those records, apart from the `spared` ones.
    pub async fn remove_references(&self, user: &Key, spared: BTreeSet<Key>) -> Result<()> {
        let mut search = self.search_for(Departure::Deleted(user.clone())).await?;
        search.becomes_alias =
            self.alias_named(user).await?.is_some_and(|(key, _)| spared.contains(&key));
        search.spared = spared;
        self.update_forward(&search).await?;
        self.update_references(&search).await
    }
}

/// Whether a write also gives the address of a departing user to an alias.
fn makes_alias_of(write: &Write, departure: &Departure) -> bool {
    let Ok(alias) = Key::new(ALIASES, departure.key().name()) else { return false };
    let fills_alias = |(path, step): &(Path, Step)| {
        matches!(step, Step::Set(_) | Step::Replace(_) | Step::Append(_))
            && path.key().as_ref() == Some(&alias)
    };
    departure.is_of_user() && write.steps.iter().any(fills_alias)
}

fn kept_changing(search: &Search) -> Error {
    let departed = search.departure.key();
    Error::unknown(format!(
        "others keep changing the records that name {departed}: `rosterd check` lists those that are left"
    ))
}
