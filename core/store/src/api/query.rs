//! Walking many records, a page at a time: listings, `find` and `sum`.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use rosterd_plugin::{
    Error, Key, Matches, Node, Path, Pattern, Result, backend::Record, fields::Index,
};

use super::Store;
use crate::{
    index::lookup::Page,
    matching::{self, Totals},
    mount::Mount,
    record::{self, PAGE},
    reserved,
};

impl Store {
    /// The collections that callers see, from the one after `after` on.
    pub(super) async fn collections_after(
        &self,
        after: &str,
    ) -> Result<impl Iterator<Item = String>> {
        let all = self.raw_collections().await?.into_iter();
        Ok(all.filter(move |name| !reserved::contains(name) && name.as_str() > after))
    }

    /// The next records that lie in `scope`, or the one that it lies in, in key order. Only an empty
    /// page is the end.
    pub async fn records(&self, scope: &Path, after: Option<&Key>) -> Result<Vec<(Key, Node)>> {
        if let Some(key) = scope.key() {
            if after.is_some() {
                return Ok(Vec::new());
            }
            let record = self.get_in_record(&key, &key.path()).await?.found();
            return Ok(Vec::from_iter(record.map(|record| (key, record))));
        }
        if let Some(collection) = scope.collection() {
            return self.records_of(&collection, after.map_or("", Key::name), PAGE).await;
        }
        if let Some(after) = after {
            let page = self.records_of(after.collection(), after.name(), PAGE).await?;
            if !page.is_empty() {
                return Ok(page);
            }
        }
        for collection in self.collections_after(after.map_or("", Key::collection)).await? {
            let page = self.records_of(&collection, "", PAGE).await?;
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }

    /// At most `limit` of a collection's records that come after `after`. Only an empty page is the end.
    pub async fn records_of(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(Key, Node)>> {
        let mount = self.mount(collection)?;
        mount.reader.wait_for_recovery().await?;
        let with_adds = mount.records_with_adds(collection, after, PAGE);
        let parse = |Record { key, json }| record::parse(&key, &json).map(|node| (key, node));
        let mut page = mount.scanner.page(collection, after, limit, parse).await?;
        self.finish_page(mount, &mut page, &with_adds).await?;
        Ok(page)
    }

    /// Makes records that were read past the cache what this caller sees. `with_adds` are those that
    /// had unflushed adds before the read.
    pub(super) async fn finish_page(
        &self,
        mount: &Mount,
        page: &mut [(Key, Node)],
        with_adds: &BTreeSet<Key>,
    ) -> Result<()> {
        // A scan does not say which adds it includes, so those records are read the ordinary way.
        let mut rereads = Vec::new();
        for (key, record) in page.iter_mut().filter(|(key, _)| with_adds.contains(key)) {
            rereads.push(async move {
                if let Some(current) = mount.reader.node(key, &key.path()).await? {
                    *record = current.unpack();
                }
                Ok::<_, Error>(())
            });
        }
        try_join_all(rereads).await?;
        for (key, record) in page {
            self.caller.access.conceal(self.schema().place([key.collection(), key.name()]), record);
        }
        Ok(())
    }

    /// The next records in which `pattern` may match `value`. An index finds them, if one can.
    async fn candidates(
        &self,
        pattern: &Pattern,
        value: Option<&[u8]>,
        after: Option<&Key>,
    ) -> Result<Page> {
        let scope = pattern.prefix();
        if let Some((index, term)) = index_for(pattern, &scope, value) {
            return self.lookup(index, term, after.map_or("", Key::name)).await;
        }
        let records = self.records(&scope, after).await?;
        let is_within_one_record = scope.key().is_some();
        let last = records.last().map(|(key, _)| key.clone());
        Ok(Page { records, next: if is_within_one_record { None } else { last } })
    }

    /// A page of the records and fields that match `pattern` and, if given, hold `value`.
    pub async fn find(
        &self,
        pattern: &Pattern,
        value: Option<&[u8]>,
        after: Option<&Path>,
    ) -> Result<Matches> {
        let after = after.and_then(Path::key);
        let page = self.candidates(pattern, value, after.as_ref()).await?;
        matching::find_in(self.schema(), pattern, value, &page)
    }

    /// The total of the counters that match, for each name of the `by`-th `*`. Without `by` there
    /// is one total, named `""`.
    pub async fn sum(&self, pattern: &Pattern, by: Option<usize>) -> Result<Vec<(String, i64)>> {
        let mut totals = Totals::new(self.schema(), pattern, by)?;
        let mut after = None;
        loop {
            let page = self.candidates(pattern, None, after.as_ref()).await?;
            totals.add(&page)?;
            after = page.next;
            if after.is_none() {
                return totals.finish();
            }
        }
    }
}

/// An index and a term that find every record in which `pattern` matches `value`. `scope` is the
/// pattern's path before its first wildcard.
fn index_for<'a>(
    pattern: &'a Pattern,
    scope: &Path,
    value: Option<&'a [u8]>,
) -> Option<(Index, &'a str)> {
    if scope.depth() != 1 {
        return None;
    }
    let collection = scope.collection()?;
    let value = value.and_then(|value| str::from_utf8(value).ok()).filter(|text| !text.is_empty());
    Index::on(&collection).find_map(|index| match index.field() {
        None => Some((index, pattern.domain()?)),
        Some(field) if index.map().is_none() && pattern.field() == Some(field) => {
            Some((index, value?))
        }
        Some(_) => None,
    })
}
