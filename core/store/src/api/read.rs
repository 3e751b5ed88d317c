//! Reading one path: its value, its subtree or its children's names.

use rosterd_plugin::{
    Answer, Children, Key, Lookup, Name, Node, Path, Result, fields::Place, json, limits,
};

use super::{Store, spelling::with_key};
use crate::{
    cache::Packed,
    clock::Timestamp,
    reader::{Cached, Reader},
    record::too_large,
};

/// How far a cached record is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It is served even in an outage.
    Best,
    /// The same, and in an outage it is absent if it was when last seen. This is for a record that gives
    /// defaults, whose absence is no answer by itself.
    ForDefaults,
    /// It was confirmed at most 100 ms before now, unless the mount allows logins in an outage.
    ForLogin,
}

impl Store {
    /// Hands the value at `path` to `read` if the cache has the answer. If it takes [`Store::get`]
    /// to tell, or the path has children, the result is none.
    pub fn peek(&self, path: &Path, read: impl FnOnce(&[u8])) -> Option<Lookup<()>> {
        let (reader, key) = self.reader_for_peek(path)?;
        match reader.node_if_fresh(&key, path, Timestamp::now()) {
            Cached::Found(node) => {
                read(node.value()?);
                Some(Lookup::Found(()))
            }
            Cached::Absent if key.other_spelling().is_none() => Some(Lookup::Absent),
            Cached::Absent | Cached::Unknown => None,
        }
    }

    /// Peeks at each path in turn, up to the first that has no answer. An absent one is none.
    pub fn peek_all(&self, paths: impl Iterator<Item = Path>, mut read: impl FnMut(Option<&[u8]>)) {
        let now = Timestamp::now();
        let mut lookups = Vec::with_capacity(16);
        for path in paths {
            let Some((reader, key)) = self.reader_for_peek(&path) else { break };
            lookups.push((reader, key, path));
        }
        if lookups.len() > 1 {
            for (reader, key, _) in &lookups {
                reader.prefetch(key);
            }
        }
        for (reader, key, path) in &lookups {
            match reader.node_if_fresh(key, path, now) {
                Cached::Found(node) if node.value().is_some() => read(node.value()),
                Cached::Absent if key.other_spelling().is_none() => read(None),
                Cached::Found(_) | Cached::Absent | Cached::Unknown => break,
            }
        }
    }

    /// None if the path is not in a record that this caller may read.
    fn reader_for_peek(&self, path: &Path) -> Option<(&Reader, Key)> {
        if self.hides(path) {
            return None;
        }
        let key = path.key()?;
        let mount = self.mount(key.collection()).ok()?;
        Some((&mount.reader, key))
    }

    /// The value or subtree at `path`. A whole collection must be within the size of a file store.
    pub async fn get(&self, path: &Path) -> Answer<Node> {
        match path.key() {
            Some(key) => self.get_in_record(&key, path).await,
            None => Box::pin(self.get_collections(path)).await,
        }
    }

    pub(super) async fn get_in_record(&self, key: &Key, path: &Path) -> Answer<Node> {
        let packed = self.get_packed(key, path).await?;
        Ok(packed.map(|packed| self.unpack(self.schema().place(path.names()), &packed)))
    }

    fn hides(&self, path: &Path) -> bool {
        self.caller.access.hides(self.schema(), path)
    }

    async fn get_packed(&self, key: &Key, path: &Path) -> Answer<Packed> {
        let mount = self.mount(key.collection())?;
        if self.hides(path) {
            return Ok(Lookup::Absent);
        }
        if key.other_spelling().is_none() {
            return Ok(mount.reader.node(key, path).await?.into());
        }
        let stored = Box::pin(self.stored_key(key.clone())).await?;
        Ok(Box::pin(mount.reader.node(&stored, &with_key(path, &stored)?)).await?.into())
    }

    fn unpack(&self, place: Place, packed: &Packed) -> Node {
        let mut node = packed.unpack();
        self.caller.access.conceal(place, &mut node);
        node
    }

    /// Those of `fields` that a record has. For a login, it also gives those whose names differ from
    /// one of `fields` only in letter case. `key` must be spelt as the record is stored.
    pub async fn fields(&self, key: &Key, fields: &[&str], freshness: Freshness) -> Answer<Node> {
        let reader = &self.mount(key.collection())?.reader;
        reader.wait_for_recovery().await?;
        let now = Timestamp::now();
        let path = key.path();
        let unflushed = reader.unflushed(key, &path).in_fields(fields);
        let entry = reader.entry(key, now, freshness).await?;
        let Some(record) = unflushed.node_in(entry, &path) else { return Ok(Lookup::Absent) };
        let is_wanted = |name: &&str| fields.iter().any(|field| field.eq_ignore_ascii_case(name));
        let names = match freshness {
            Freshness::Best | Freshness::ForDefaults => fields.to_vec(),
            Freshness::ForLogin => record.names("").filter(is_wanted).collect(),
        };
        let record_place = self.schema().place([key.collection(), key.name()]);
        let mut found = Children::new();
        for name in names {
            let Some(field) = record.clone().get([name].into_iter()) else { continue };
            let place = record_place.child(name);
            if !self.caller.access.hides_place(place) {
                found.insert(Name::new(name), self.unpack(place, &field));
            }
        }
        Ok(Lookup::Found(found.into()))
    }

    /// One collection, or the whole tree.
    async fn get_collections(&self, path: &Path) -> Answer<Node> {
        let mut root = Children::new();
        let mut size = 0;
        let mut after = None;
        loop {
            let page = self.records(path, after.as_ref()).await?;
            let Some((last, _)) = page.last() else { break };
            after = Some(last.clone());
            for (key, record) in page {
                size += key.name().len() + json::to_string(&record).len();
                let collection = root.entry(key.collection().into()).or_default();
                if let Some(records) = collection.children_mut() {
                    records.insert(key.name().into(), record);
                }
            }
            if size > limits::FILE_STORE {
                return Err(too_large(path));
            }
        }
        Ok(match path.collection() {
            Some(collection) => root.remove(&*collection).into(),
            None => Lookup::Found(root.into()),
        })
    }

    /// The names of at most `limit` children of `path` that come after `after`; the first page is
    /// after `""`. A page may be short; only an empty one is the end.
    pub async fn list(&self, path: &Path, after: &str, limit: usize) -> Answer<Vec<String>> {
        if let Some(key) = path.key() {
            let place = self.schema().place(path.names());
            let is_visible = |name: &&str| !self.caller.access.hides_place(place.child(name));
            return Ok(self.get_packed(&key, path).await?.map(|node| {
                let names = node.names(after).filter(is_visible);
                names.take(limit).map(str::to_owned).collect()
            }));
        }
        let Some(collection) = path.collection() else {
            return Ok(Lookup::Found(self.collections_after(after).await?.take(limit).collect()));
        };
        let names = self.record_names(&collection, after, limit).await?;
        if names.is_empty() && after.is_empty() {
            return Ok(Lookup::Absent);
        }
        Ok(Lookup::Found(names))
    }

    async fn record_names(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let scanner = &self.mount(collection)?.scanner;
        scanner.page(collection, after, limit, |record| Ok(record.key.name().to_owned())).await
    }
}
