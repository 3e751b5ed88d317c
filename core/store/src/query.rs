//! Walking many records, a page at a time: listings, `find` and `sum`.

use std::collections::{BTreeMap, BTreeSet};

use rosterd_plugin::{
    Error, Key, Match, Matches, Node, Path, Pattern, Position, Result, backend::Record,
    compare_names, parse_counter,
};

use crate::{RESERVED, Store, load::parse, mount::Mount};

/// The records in one page.
pub(crate) const PAGE: usize = 1024;

/// Takes a match: its path's names, its node, and the name that the pattern captured.
type Visit<'a> = dyn FnMut(&[&str], &Node, &str) -> Result<()> + Send + 'a;

impl Mount {
    /// A page of a collection, straight from the backend, converted on the scan stage.
    pub(crate) async fn page<T: Send + 'static>(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
        convert: fn(Record) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (collection, after) = (collection.to_owned(), after.to_owned());
        self.scan(move |backend, deadline| {
            let page = backend.scan(&collection, &after, limit.clamp(1, PAGE), deadline)?;
            page.into_iter().map(convert).collect()
        })
        .await
    }
}

impl Store {
    /// Every collection that holds a record, the reserved one included.
    pub async fn raw_collections(&self) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for mount in &self.mounts.all {
            let names = mount.scan(|backend, deadline| backend.collections(deadline)).await?;
            all.extend(names.into_iter().filter(|name| self.holds(mount, name)));
        }
        Ok(all)
    }

    pub(crate) fn holds(&self, mount: &Mount, collection: &str) -> bool {
        self.route(collection).is_ok_and(|holder| std::ptr::eq(&**holder, mount))
    }

    pub(crate) async fn collections(&self) -> Result<BTreeSet<String>> {
        let mut names = self.raw_collections().await?;
        names.remove(RESERVED);
        Ok(names)
    }

    /// The next records at or above `scope`'s records, in key order. Only an empty page is the end.
    pub async fn records(&self, scope: &Path, after: Option<&Key>) -> Result<Vec<(Key, Node)>> {
        if let Some(key) = scope.key() {
            let record =
                if after.is_none() { self.get_in(&key, &key.path()).await?.found() } else { None };
            return Ok(record.map(|record| (key, record)).into_iter().collect());
        }
        if let Some(collection) = scope.collection() {
            return self.records_of(&collection, after.map_or("", Key::name)).await;
        }
        let (mut page, done) = match after {
            Some(key) => (self.records_of(key.collection(), key.name()).await?, key.collection()),
            None => (Vec::new(), ""),
        };
        if page.is_empty() {
            for collection in self.collections().await?.iter().filter(|name| name.as_str() > done) {
                page = self.records_of(collection, "").await?;
                if !page.is_empty() {
                    break;
                }
            }
        }
        Ok(page)
    }

    async fn records_of(&self, collection: &str, after: &str) -> Result<Vec<(Key, Node)>> {
        let mount = self.mount(collection)?;
        let counted = mount.counters.as_ref().map(|c| c.records_with_adds(collection, after, PAGE));
        let parsed =
            |record: Record| parse(&record.key, &record.json).map(|node| (record.key, node));
        let mut page = mount.page(collection, after, PAGE, parsed).await?;
        // A scan does not say which adds it includes, so those records are read the ordinary way.
        let reread = counted.iter().flatten().filter_map(|key| {
            let index = page.binary_search_by(|record| record.0.cmp(key)).ok()?;
            Some(async move { mount.node(key, &key.path()).await.map(|node| (index, node)) })
        });
        let reread: Vec<_> = reread.collect();
        for (index, node) in futures_util::future::try_join_all(reread).await? {
            if let Some(node) = node {
                page[index].1 = node.unpack();
            }
        }
        page.iter_mut().for_each(|(_, record)| self.access.conceal(record));
        Ok(page)
    }

    /// Visits what `pattern` matches in the next page of records, and says where that page ended.
    async fn visit_page(
        &self,
        pattern: &Pattern,
        by: Option<usize>,
        after: Option<&Key>,
        visit: &mut Visit<'_>,
    ) -> Result<Option<Key>> {
        let start = pattern.start(by)?;
        let mut page = self.records(&pattern.prefix(), after).await?;
        for (key, record) in &page {
            let position = start.enter(key.collection()).and_then(|at| at.enter(key.name()));
            if let Some(position) = position {
                walk(record, &position, &mut vec![key.collection(), key.name()], visit)?;
            }
        }
        Ok(page.pop().map(|(key, _)| key))
    }

    /// A page of the records and fields that match `pattern` and, if given, hold `value`.
    pub async fn find(
        &self,
        pattern: &Pattern,
        value: Option<&[u8]>,
        after: Option<&Path>,
    ) -> Result<Matches> {
        let mut matches = Vec::new();
        let mut visit = |names: &[&str], node: &Node, _: &str| {
            if value.is_none() || node.value() == value {
                matches.push(Match { path: Path::new(names)?, subtree: node.value().is_none() });
            }
            Ok(())
        };
        let after = after.and_then(Path::key);
        let last = self.visit_page(pattern, None, after.as_ref(), &mut visit).await?;
        let more = pattern.prefix().depth() < 2;
        Ok(Matches { matches, next: last.filter(|_| more).map(|key| key.path()) })
    }

    /// The total of the counters that match, for each name of the `by`-th `*`. Without `by` there
    /// is one total, named `""`.
    pub async fn sum(&self, pattern: &Pattern, by: Option<usize>) -> Result<Vec<(String, i64)>> {
        let mut totals = BTreeMap::<String, i128>::new();
        if by.is_none() {
            totals.insert(String::new(), 0);
        }
        let mut visit = |names: &[&str], node: &Node, group: &str| {
            let counter = match node.value() {
                Some(value) => parse_counter(value),
                None if pattern.ends_open() => return Ok(()),
                None => {
                    Err(Error::invalid("it has fields; end the pattern with /** to total them"))
                }
            };
            let place =
                || Path::new(names).map_or_else(|_| names.join("/"), |path| path.to_string());
            let counter = i128::from(counter.map_err(|error| error.at(place()))?);
            match totals.get_mut(group) {
                Some(total) => *total += counter,
                None => drop(totals.insert(group.to_owned(), counter)),
            }
            Ok(())
        };
        let mut after = None;
        while let Some(last) = self.visit_page(pattern, by, after.as_ref(), &mut visit).await? {
            after = Some(last);
        }
        let fit = |(name, total): (String, i128)| match i64::try_from(total) {
            Ok(total) => Ok((name, total)),
            Err(_) => {
                Err(Error::invalid(format!("a total of {pattern}, {total}, overflows 64 bits")))
            }
        };
        let mut totals = totals.into_iter().map(fit).collect::<Result<Vec<_>>>()?;
        totals.sort_by(|a, b| compare_names(&a.0, &b.0));
        Ok(totals)
    }
}

fn walk<'a>(
    node: &'a Node,
    position: &Position<'a>,
    names: &mut Vec<&'a str>,
    visit: &mut Visit,
) -> Result<()> {
    if let Some(captured) = position.matched() {
        visit(names, node, captured)?;
    }
    for (name, child) in node.ordered() {
        if let Some(position) = position.enter(name) {
            names.push(name);
            walk(child, &position, names, visit)?;
            names.pop();
        }
    }
    Ok(())
}
