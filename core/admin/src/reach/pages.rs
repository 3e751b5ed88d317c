//! The caller's records in a collection, a page at a time.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use rosterd_plugin::{Key, Node, Result, fields::Index};
use rosterd_store::Page;

use super::{Opened, Reach, one_form};
use crate::{ALIASES, DOMAINS, USERS};

impl Reach {
    /// The next records after `after` that are theirs, whole and with their role. `domain` keeps only
    /// those in one domain. A page may be empty, and only says where the next begins if there is one.
    pub async fn page(
        &self,
        collection: &str,
        domain: Option<&str>,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<Opened<'_>>, Option<Key>)> {
        let only = domain.map(one_form);
        let is_wanted = |domain: &String| only.as_ref().is_none_or(|only| only == domain);
        let mut found = BTreeMap::new();
        let mut next: Option<Key> = None;
        for domain in self.domains.iter().filter(|domain| is_wanted(domain)) {
            let page = self.page_of_domain(collection, domain, after, limit).await?;
            found.extend(page.records);
            // Nothing after the end of the shortest page is known yet.
            next = next.into_iter().chain(page.next).min();
        }
        let own = Key::new(collection, self.user.name())?;
        let is_own_wanted = only.is_none() || super::domain_name(&own) == only;
        if self.is_own(&own) && is_own_wanted {
            found.extend(self.stored(own, after).await?);
        }
        let mut records: Vec<_> = found.into_iter().collect();
        records.retain(|(key, _)| next.as_ref().is_none_or(|next| key <= next));
        if records.len() > limit {
            records.truncate(limit);
            next = records.last().map(|(key, _)| key.clone());
        }
        let opened =
            try_join_all(records.into_iter().map(|(key, record)| self.if_theirs(key, record)));
        Ok((opened.await?.into_iter().flatten().collect(), next))
    }

    /// As [`Reach::page`], with only what they can see of each record.
    pub async fn visible_page(
        &self,
        collection: &str,
        domain: Option<&str>,
        after: &str,
        limit: usize,
    ) -> Result<Page> {
        let (opened, next) = self.page(collection, domain, after, limit).await?;
        let visible = |opened: Opened| Some((opened.key.clone(), opened.visible()?));
        Ok(Page { records: opened.into_iter().filter_map(visible).collect(), next })
    }

    async fn page_of_domain(
        &self,
        collection: &str,
        domain: &str,
        after: &str,
        limit: usize,
    ) -> Result<Page> {
        match collection {
            _ if !self.store.is_mounted(collection) => Ok(Page::default()),
            USERS => self.store.lookup_about(Index::UsersOfDomain, domain, after, limit).await,
            ALIASES => self.store.lookup_about(Index::AliasesOfDomain, domain, after, limit).await,
            DOMAINS => {
                let record = self.stored(Key::new(DOMAINS, domain)?, after).await?;
                Ok(Page { records: Vec::from_iter(record), next: None })
            }
            _ => Ok(Page::default()),
        }
    }

    /// One record, if it exists and comes after `after`.
    async fn stored(&self, key: Key, after: &str) -> Result<Option<(Key, Node)>> {
        if !self.store.is_mounted(key.collection()) {
            return Ok(None);
        }
        let key = self.store.stored_key(key).await?;
        if key.name() <= after {
            return Ok(None);
        }
        Ok(self.store.get(&key.path()).await?.found().map(|record| (key, record)))
    }

    async fn if_theirs(&self, key: Key, record: Node) -> Result<Option<Opened<'_>>> {
        let role = if key.collection() == USERS {
            // The record is at hand, so it need not be read again.
            self.role_if(self.manages(&key) && !self.is_above(key.name(), &record), &key)
        } else {
            self.role_towards(&key).await?
        };
        Ok(role.map(|role| Opened { schema: &self.schema, key, role, stored: Some(record) }))
    }
}
