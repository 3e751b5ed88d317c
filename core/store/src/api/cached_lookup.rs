//! Lookups that are normally answered from memory.

use std::{sync::Arc, time::Duration};

use rosterd_plugin::{Key, Result, fields::Index};

use super::Store;
use crate::{
    clock::Timestamp,
    index::{checkpoint, entry, entry_copy::EntryCopy},
    mount::Mount,
    record::PAGE,
    reserved,
};

/// How long a caller has for copying an index, before another begins.
const TIME_TO_COPY: Duration = Duration::from_secs(30);
const RETRY_INCOMPLETE: Duration = Duration::from_secs(1);
const RETRY_TOO_LARGE: Duration = Duration::from_secs(3600);

enum Copied {
    Whole(EntryCopy),
    /// The store lacks some entries for now.
    Incomplete,
    TooLarge,
}

impl Store {
    /// How many polls have found a change, once the cache is confirmed for `collections`.
    pub async fn changes_seen(&self, collections: &[&str]) -> Result<u64> {
        let now = Timestamp::now();
        for collection in collections.iter().filter(|collection| self.is_mounted(collection)) {
            let mount = self.mount(collection)?;
            if !mount.follower.has_lease(now) {
                mount.follow()?;
                mount.follower.wait_for_lease(now).await?;
            }
        }
        Ok(self.shared.lookup_cache.changes_seen())
    }

    /// For each of `terms`, the first `limit` names after `after` that `index` finds. They are as fresh
    /// as the cache, and may include records that lack the term.
    pub async fn lookup_cached(
        &self,
        index: Index,
        terms: &[String],
        after: &str,
        limit: usize,
    ) -> Result<Vec<Vec<String>>> {
        if !self.is_mounted(index.collection()) {
            return Ok(vec![Vec::new(); terms.len()]);
        }
        self.changes_seen(&[index.collection()]).await?;
        let cache = &self.shared.lookup_cache;
        if let Some(number) = cache.begin_copy(index, TIME_TO_COPY) {
            match Box::pin(self.copy_index(index)).await? {
                Copied::Whole(copy) => cache.keep_copy(index, number, copy.finish()),
                Copied::Incomplete => cache.put_off_copy(index, RETRY_INCOMPLETE),
                Copied::TooLarge => cache.put_off_copy(index, RETRY_TOO_LARGE),
            }
        }
        let mut found = Vec::with_capacity(terms.len());
        for term in terms {
            let term = index.term(term);
            found.push(match cache.get(index, &term, after, limit) {
                Some(names) => names,
                None => Box::pin(self.look_up_and_keep(index, &term, after, limit)).await?,
            });
        }
        Ok(found)
    }

    /// An answer is kept only if it is all that the term has, and no more than a page.
    async fn look_up_and_keep(
        &self,
        index: Index,
        term: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let version = self.shared.lookup_cache.version(index);
        let mut names = Vec::new();
        let mut position = after.to_owned();
        while names.len() < limit {
            let page = self.lookup(index, term, &position).await?;
            names.extend(page.records.iter().map(|(key, _)| key.name().to_owned()));
            let Some(next) = page.next.as_ref().map(Key::name) else {
                if after.is_empty() && names.len() <= PAGE {
                    self.shared.lookup_cache.keep(index, version, term, &names);
                }
                break;
            };
            next.clone_into(&mut position);
        }
        names.truncate(limit);
        Ok(names)
    }

    async fn copy_index(&self, index: Index) -> Result<Copied> {
        let mount = self.mount(index.collection())?;
        if mount.connection.rewrites_store() {
            return self.copy_from_records(index).await;
        }
        if !has_all_entries(mount).await? {
            return Ok(Copied::Incomplete);
        }
        let mut copy = EntryCopy::default();
        let mut after = index.letter().to_string();
        loop {
            let page = mount.scanner.page(reserved::INDEX, &after, PAGE, Ok).await?;
            for found in &page {
                let prefix = entry::parse_prefix(found.key.name());
                if let (Some((of, checksum)), Some(record)) = (prefix, entry::record_of(found))
                    && of == index
                    && !copy.add(checksum, record.name())
                {
                    return Ok(Copied::TooLarge);
                }
            }
            match page.last().map(|last| last.key.name()) {
                Some(last) if last.starts_with(index.letter()) => last.clone_into(&mut after),
                _ => return Ok(Copied::Whole(copy)),
            }
        }
    }

    /// A file has no entries, so they are worked out.
    async fn copy_from_records(&self, index: Index) -> Result<Copied> {
        let mut copy = EntryCopy::default();
        let mut after = String::new();
        loop {
            let page = self.records_of(index.collection(), &after, PAGE).await?;
            let Some((last, _)) = page.last() else { return Ok(Copied::Whole(copy)) };
            last.name().clone_into(&mut after);
            for (key, record) in &page {
                let terms = index.terms(key.name(), record);
                if !terms.iter().all(|term| copy.add(entry::checksum(term), key.name())) {
                    return Ok(Copied::TooLarge);
                }
            }
        }
    }
}

async fn has_all_entries(mount: &Mount) -> Result<bool> {
    let lookups = Arc::clone(&mount.lookups);
    let check = mount.scanner.call(move |backend, deadline| {
        let Some(since) = lookups.checkpoint(backend, deadline)? else { return Ok(false) };
        let tail = lookups.tail(backend, since, deadline)?;
        Ok(tail.is_some_and(|tail| checkpoint::unindexed(&tail.changes).is_empty()))
    });
    check.await
}
