//! Reading one path: its value, its subtree or its children's names.

use rosterd_plugin::{
    Answer, Children, Error, Key, Lookup, Name, Node, Path, Result, json, limits,
};

use crate::{
    Store,
    cache::{Entry, Packed},
    clock::Tick,
    counters::Unflushed,
    mount::Mount,
};

/// How far a cached record is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It is served even in an outage.
    Best,
    /// It was confirmed at most 100 ms before now, unless the mount allows logins in an outage.
    ForLogin,
}

/// The node at `path` in an entry, with this server's unflushed adds.
fn node_at(entry: Entry, path: &Path, unflushed: &Unflushed) -> Option<Packed> {
    let stored = entry.record?.get(path.fields());
    unflushed.on_top_of(stored, path, entry.mark)
}

impl Mount {
    /// The node at `path`, if the answer needs no wait.
    fn node_at_hand(&self, key: &Key, path: &Path, now: Tick) -> Option<Option<Packed>> {
        // Unflushed adds are read first: they are dropped only after the cache has them.
        let unflushed = self.unflushed(key, path);
        Some(node_at(self.at_hand(key, now)?, path, &unflushed))
    }

    pub(crate) async fn node(&self, key: &Key, path: &Path) -> Result<Option<Packed>> {
        let (now, unflushed) = (Tick::now(), self.unflushed(key, path));
        let entry = self.best(key, now).await?;
        let confirmed = now.since(entry.read_at).is_zero();
        match node_at(entry, path, &unflushed) {
            None if !confirmed => Ok(node_at(self.confirmed(key, now).await?, path, &unflushed)),
            found => Ok(found),
        }
    }
}

impl Store {
    /// Hands the value at `path` to `read` if the cache has the answer. If it takes [`Store::get`]
    /// to tell, or the path has children, the result is none.
    pub fn peek(&self, path: &Path, read: impl FnOnce(&[u8])) -> Option<Lookup<()>> {
        let (mount, key) = self.place(path)?;
        match mount.node_at_hand(&key, path, Tick::now())? {
            Some(node) => node.value().map(read).map(Lookup::Found),
            None => Some(Lookup::Absent),
        }
    }

    fn place(&self, path: &Path) -> Option<(&Mount, Key)> {
        let key = path.key().filter(|_| !self.access.hides(path))?;
        Some((self.mount(key.collection()).ok()?, key))
    }

    /// Peeks at each path in turn, up to the first that has no answer. An absent one is none.
    pub fn peek_all(&self, paths: impl Iterator<Item = Path>, mut read: impl FnMut(Option<&[u8]>)) {
        let (now, mut places) = (Tick::now(), Vec::with_capacity(16));
        places.extend(paths.map_while(|path| Some((self.place(&path)?, path))));
        if places.len() > 1 {
            places.iter().for_each(|((mount, key), _)| mount.cache.prefetch(key));
        }
        for ((mount, key), path) in &places {
            match mount
                .node_at_hand(key, path, now)
                .as_ref()
                .map(|node| node.as_ref().map(Packed::value))
            {
                None | Some(Some(None)) => break,
                Some(value) => read(value.flatten()),
            }
        }
    }

    async fn packed(&self, key: &Key, path: &Path) -> Answer<Packed> {
        let mount = self.mount(key.collection())?;
        Ok(if self.access.hides(path) { None } else { mount.node(key, path).await? }.into())
    }

    /// The value or subtree at `path`. A whole collection must be within the size of a file store.
    pub async fn get(&self, path: &Path) -> Answer<Node> {
        match path.key() {
            Some(key) => self.get_in(&key, path).await,
            None => Box::pin(self.get_records(path)).await,
        }
    }

    pub(crate) async fn get_in(&self, key: &Key, path: &Path) -> Answer<Node> {
        Ok(self.packed(key, path).await?.map(|packed| self.unpack(&packed)))
    }

    fn unpack(&self, packed: &Packed) -> Node {
        let mut node = packed.unpack();
        self.access.conceal(&mut node);
        node
    }

    /// Those of `fields` that a record has.
    pub async fn fields(&self, key: &Key, fields: &[&str], freshness: Freshness) -> Answer<Node> {
        let (mount, now) = (self.mount(key.collection())?, Tick::now());
        let unflushed = mount.unflushed(key, &key.path());
        let entry = match freshness {
            Freshness::Best => mount.best(key, now).await?,
            Freshness::ForLogin => mount.for_login(key, now).await?,
        };
        Ok(Lookup::from(entry.record).map(|record| {
            let record =
                unflushed.in_fields(fields).on_top_of(Some(record), &key.path(), entry.mark);
            let visible = fields.iter().filter(|name| !self.access.hides_field(name));
            let field = |name: &&'_ str| {
                Some((Name::new(name), self.unpack(&record.clone()?.get([name].into_iter())?)))
            };
            visible.filter_map(field).collect()
        }))
    }

    async fn get_records(&self, path: &Path) -> Answer<Node> {
        let (mut root, mut size, mut after) = (Children::new(), 0, None);
        loop {
            let page = self.records(path, after.as_ref()).await?;
            let Some((last, _)) = page.last() else { break };
            after = Some(last.clone());
            for (key, record) in page {
                size += key.name().len() + json::to_string(&record).len();
                if let Some(records) =
                    root.entry(key.collection().into()).or_default().children_mut()
                {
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
            return Ok(self.packed(&key, path).await?.map(|node| {
                let names = node.names(after).filter(|name| !self.access.hides_field(name));
                names.take(limit).map(str::to_owned).collect()
            }));
        }
        let Some(collection) = path.collection() else {
            let names = self.collections().await?.into_iter().filter(|name| name.as_str() > after);
            return Ok(Lookup::Found(names.take(limit).collect()));
        };
        let page = self.mount(&collection)?.page(&collection, after, limit, Ok).await?;
        let names: Vec<_> = page.iter().map(|record| record.key.name().to_owned()).collect();
        Ok(if names.is_empty() && after.is_empty() { Lookup::Absent } else { Lookup::Found(names) })
    }
}

pub(crate) fn too_large(path: &Path) -> Error {
    let limit = limits::FILE_STORE >> 20;
    Error::invalid(format!(
        "{path} is over the limit of {limit} MiB for one request: go record by record"
    ))
}
