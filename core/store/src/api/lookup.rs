//! Finding the records that have a term: a domain's users, a group's members, and so on.

use rosterd_plugin::{Key, Result, fields::Index};

use super::Store;
use crate::{index::lookup::Page, record::PAGE};

impl Store {
    /// The next records that `index` finds for `term`, in whatever letter case or spelling. The first page is
    /// after `""`. It takes time in proportion to the answer, unless the store is a file or its
    /// indexes are not built yet.
    pub async fn lookup(&self, index: Index, term: &str, after: &str) -> Result<Page> {
        self.lookup_about(index, term, after, PAGE).await
    }

    /// As [`Store::lookup`], for a caller who needs only about `limit` records.
    pub async fn lookup_about(
        &self,
        index: Index,
        term: &str,
        after: &str,
        limit: usize,
    ) -> Result<Page> {
        let limit = limit.clamp(1, PAGE);
        let term = index.term(term);
        let mount = self.mount(index.collection())?;
        mount.reader.wait_for_recovery().await?;
        let with_adds = mount.records_with_adds(index.collection(), after, usize::MAX);

        let lookups = mount.lookups.clone();
        let connection = mount.connection.clone();
        let (own_term, own_after) = (term.clone(), after.to_owned());
        let by_entries = mount.scanner.call(move |backend, deadline| {
            if connection.rewrites_store() {
                return Ok(None);
            }
            lookups.page(backend, index, &own_term, &own_after, limit, deadline)
        });
        if let Some(mut page) = by_entries.await? {
            self.finish_page(mount, &mut page.records, &with_adds).await?;
            return Ok(page);
        }

        let mut records = self.records_of(index.collection(), after, PAGE).await?;
        let next = records.last().map(|(key, _)| key.clone());
        records.retain(|(key, record)| index.terms(key.name(), record).contains(&term));
        Ok(Page { records, next })
    }

    /// The first `limit` records that `index` finds for `term`.
    pub async fn lookup_first(&self, index: Index, term: &str, limit: usize) -> Result<Page> {
        let mut all = Page::default();
        loop {
            let after = all.next.as_ref().map_or("", Key::name);
            let page = self.lookup(index, term, after).await?;
            all.records.extend(page.records);
            all.next = page.next;
            if all.records.len() > limit {
                all.records.truncate(limit);
                all.next = all.records.last().map(|(key, _)| key.clone());
                return Ok(all);
            }
            if all.next.is_none() {
                return Ok(all);
            }
        }
    }
}
