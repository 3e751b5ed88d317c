//! What the store remembers of each source. Later releases must keep reading this format.
//!
//! It is ordinary records, called rows here, in the reserved collection `.rosterd-sources`. Each lies
//! on the mount of the collection that it is about, so that it changes in the same commit as that.
//! Below, `<ids>` is `<source>-<collection>`, each the first 24 hexadecimal digits of the name's
//! SHA-256. A row's one field is called `password`, since release 0.1.0 hides no other from its
//! listeners. A reader ignores fields inside it that it does not know.
//!
//! **`r-<ids>-<name>`** holds a record as the source last gave it, with sizes in bytes, without its
//! nulls, and with the history's stand-in for each clear-text password. A name of over 800 bytes is
//! cut there, and followed by its SHA-256. `implied` is present if the source said only that the record
//! must exist. `identity` is present if the user to whom the source gave this has one.
//!
//! ```json
//! {"password": {"name": "amy", "value": {"home": "/a"}, "implied": "true"}}
//! ```
//!
//! **`s-<ids>`** is the header of those rows, and exists as long as any of them does.
//!
//! ```json
//! {"password": {"source": "/srv/users.yaml", "collection": "users", "token": "…", "digest": "…"}}
//! ```
//!
//! Each commit that changes the rows draws a new `token`, and is made only if the header is still the
//! one that its apply last saw. So of two applies at once, only one goes on. `digest` is present once
//! an apply has finished. It says which content the rows now hold, so that they need not be read for
//! the same content again. A release may compute it differently, since a digest that does not match
//! only costs that read.
//!
//! The header of a database also has `tables`, which changes when they are created again. It tells a
//! restore that is under way from the deletion of accounts.
//!
//! It also has `initial` until the first apply of that database has finished. Its rows were then begun by an
//! [import](super::imported), or by an apply that stopped early.
//!
//! **`d-<ids>-<name>`** lists the users whom one commit has deleted, and is named after the first of them. It
//! stays until they have been taken out of the store's own [references](super::references).
//!
//! ```json
//! {"password": {"names": ["amy", "bob"]}}
//! ```

use std::{
    borrow::Cow,
    collections::{HashSet, VecDeque},
};

use rosterd_history::secrets::replace_clear_text;
use rosterd_plugin::{
    Error, Key, Node, Result,
    backend::Record,
    fields::{IDENTITY, SECRET_NAME},
    json,
};
use rosterd_store::{Store, parse_record, reserved::SOURCES};
use sha2::{Digest, Sha256};

const LONGEST_NAME: usize = 800;

/// A record's name as it ends the name of its row.
pub fn short_name(name: &str) -> Cow<'_, str> {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(LONGEST_NAME)];
    format!("{start}{}", hex::encode(Sha256::digest(name))).into()
}

fn id(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..12])
}

fn damaged(row: &Key) -> Error {
    let name = row.name();
    Error::unavailable(format!("the row {name:?} in /{SOURCES} is damaged: delete it with SQL"))
}

fn parse(row: &Record) -> Result<Node> {
    json::parse(row.json.as_bytes()).map_err(|_| damaged(&row.key))
}

fn text<'a>(row: &'a Node, field: &str) -> Option<&'a str> {
    row.get([SECRET_NAME, field])?.text()
}

fn row_with(fields: Vec<(&str, Node)>) -> Node {
    Node::from_iter([(SECRET_NAME, Node::from_iter(fields))])
}

/// A record in one version of a source, in the form in which it is stored.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub value: Node,
    pub is_implied: bool,
}

impl Entry {
    pub fn from_row(row_key: &Key, row: &Node) -> Result<Self> {
        let value = row.get([SECRET_NAME, "value"]).ok_or_else(|| damaged(row_key))?;
        Ok(Self { value: value.clone(), is_implied: text(row, "implied").is_some() })
    }

    pub fn to_row(&self, key: &Key, identity: Option<&str>) -> Node {
        let mut value = self.value.clone();
        replace_clear_text(&mut value, false, key.name());
        let mut fields = vec![("name", key.name().into()), ("value", value)];
        if self.is_implied {
            fields.push(("implied", "true".into()));
        }
        fields.extend(identity.map(|identity| (IDENTITY, identity.into())));
        row_with(fields)
    }
}

/// The identity of the user to whom a row's record was given; none if that is their name.
pub fn identity_in(row: &Node) -> Option<&str> {
    text(row, IDENTITY)
}

/// The row that lists users whom a commit deletes. `first_row` is the key of the row that remembered the first.
pub fn deletions_row(first_row: &Key, users: &[Key]) -> Result<(Key, Node)> {
    let key = Key::new(SOURCES, &first_row.name().replacen("r-", "d-", 1))?;
    let names = Node::list(users.iter().map(|user| user.name().into()));
    Ok((key, row_with(vec![("names", names)])))
}

/// Users whom one commit has deleted, and whom other records may still name.
pub struct Deletions {
    pub users: Vec<Key>,
    /// The row that lists them.
    pub row: Key,
}

/// The identities of the users whom any source has given, as far as those are not their names.
pub async fn remembered_identities(store: &Store) -> Result<HashSet<String>> {
    let mut identities = HashSet::new();
    let mut rows = Rows::new(store, "users", "r-".into());
    while let Some(row) = rows.next().await? {
        // The search in the text is only a quick way to rule most rows out.
        if row.json.contains(IDENTITY) {
            identities.extend(identity_in(&parse(&row)?).map(String::from));
        }
    }
    Ok(identities)
}

/// What one source has given to one collection.
#[derive(Clone)]
pub struct Memory {
    source: String,
    pub collection: String,
    ids: String,
    /// As it was last read or written; none if there is none.
    pub header: Option<Node>,
    /// For a database, the version of its tables as they were just read.
    pub tables_version: Option<String>,
    /// Whether the apply under way is the first of a database.
    pub is_in_first_apply: bool,
}

impl Memory {
    /// For a collection to which the source has given nothing.
    pub fn new(source: &str, collection: &str) -> Self {
        let ids = format!("{}-{}", id(source), id(collection));
        Self {
            source: source.into(),
            collection: collection.into(),
            ids,
            header: None,
            tables_version: None,
            is_in_first_apply: false,
        }
    }

    /// For each collection of which the mount at `mount_point` remembers something.
    pub async fn all_at(store: &Store, mount_point: &str, source: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        let mut headers = Rows::new(store, mount_point, format!("s-{}-", id(source)));
        while let Some(row) = headers.next().await? {
            let header = parse(&row)?;
            let collection = text(&header, "collection").ok_or_else(|| damaged(&row.key))?;
            // What is left here of a collection that has moved to another mount does not count.
            if store.mount_point_of(collection).is_ok_and(|own| own == mount_point) {
                let empty = Self::new(source, collection);
                all.push(Self { header: Some(header), ..empty });
            }
        }
        Ok(all)
    }

    pub fn header_key(&self) -> Result<Key> {
        Key::new(SOURCES, &format!("s-{}", self.ids))
    }

    pub fn row_key(&self, key: &Key) -> Result<Key> {
        Key::new(SOURCES, &format!("r-{}-{}", self.ids, short_name(key.name())))
    }

    /// Reads the row that remembers each of `keys`.
    pub async fn read_rows(&self, keys: &[Key], store: &Store) -> Result<Vec<Option<Node>>> {
        let Some(first) = keys.first() else { return Ok(Vec::new()) };
        // A record comes before the rows, since the first key chooses the mount.
        let mut to_read = vec![first.clone()];
        for key in keys {
            to_read.push(self.row_key(key)?);
        }
        let texts = store.raw_get(to_read.clone()).await?.records;
        let mut rows = Vec::new();
        for (row_key, json) in to_read.iter().zip(texts).skip(1) {
            rows.push(json.map(|json| parse_record(row_key, &json)).transpose()?);
        }
        Ok(rows)
    }

    /// Reads the row that remembers a record.
    pub async fn read_row(&self, key: &Key, store: &Store) -> Result<Option<Node>> {
        Ok(self.read_rows(std::slice::from_ref(key), store).await?.pop().flatten())
    }

    pub fn digest(&self) -> Option<&str> {
        text(self.header.as_ref()?, "digest")
    }

    /// Whether the source is a database whose tables are not those of the last apply.
    pub fn has_new_tables(&self) -> bool {
        let last = self.header.as_ref().and_then(|header| text(header, "tables"));
        last.is_some_and(|last| self.tables_version.as_deref().is_some_and(|now| now != last))
    }

    /// Whether these are rows of a database of which no apply has finished.
    pub fn is_initial(&self) -> bool {
        self.header.as_ref().is_some_and(|header| text(header, "initial").is_some())
    }

    /// The header for a commit of an apply. The last one has a `digest`.
    pub fn new_header(&self, digest: Option<&str>) -> Node {
        let is_initial = (self.is_initial() || self.is_in_first_apply) && digest.is_none();
        self.header_with(digest, self.tables_version.as_deref(), is_initial)
    }

    /// The header for a commit of an import; none if the rows are an apply's. It keeps the version of
    /// the tables that the oldest rows came from.
    pub fn header_after_import(&self) -> Option<Node> {
        let tables = match &self.header {
            None => self.tables_version.as_deref(),
            Some(header) if self.is_initial() => text(header, "tables"),
            Some(_) => return None,
        };
        Some(self.header_with(None, tables, true))
    }

    fn header_with(&self, digest: Option<&str>, tables: Option<&str>, is_initial: bool) -> Node {
        let mut fields = vec![
            ("source", self.source.as_str().into()),
            ("collection", self.collection.as_str().into()),
            ("token", format!("{:032x}", fastrand::u128(..)).into()),
        ];
        fields.extend(digest.map(|digest| ("digest", digest.into())));
        fields.extend(tables.map(|version| ("tables", version.into())));
        if is_initial {
            fields.push(("initial", "true".into()));
        }
        row_with(fields)
    }

    /// The rows of its records, by [`short_name`].
    pub fn rows<'a>(&'a self, store: &'a Store) -> Rows<'a> {
        Rows::new(store, &self.collection, format!("r-{}-", self.ids))
    }

    pub async fn deletions(&self, store: &Store) -> Result<Vec<Deletions>> {
        let mut all = Vec::new();
        let mut rows = Rows::new(store, &self.collection, format!("d-{}-", self.ids));
        while let Some(row) = rows.next().await? {
            let node = parse(&row)?;
            let names = node.get([SECRET_NAME, "names"]).ok_or_else(|| damaged(&row.key))?;
            let names = names.children().values().filter_map(Node::text);
            let users =
                names.map(|name| Key::new(&self.collection, name)).collect::<Result<_>>()?;
            all.push(Deletions { users, row: row.key });
        }
        Ok(all)
    }

    /// The record that one of [`Memory::rows`] holds.
    pub fn read(&self, row: &Record) -> Result<(Key, Entry)> {
        let node = parse(row)?;
        let name = text(&node, "name").ok_or_else(|| damaged(&row.key))?;
        Ok((Key::new(&self.collection, name)?, Entry::from_row(&row.key, &node)?))
    }
}

/// A scan of the rows whose names have a prefix.
pub struct Rows<'a> {
    store: &'a Store,
    /// Any collection of the mount to read.
    beside: &'a str,
    prefix: String,
    page: VecDeque<Record>,
    /// What the next page comes after; none at the end.
    after: Option<String>,
}

impl<'a> Rows<'a> {
    fn new(store: &'a Store, beside: &'a str, prefix: String) -> Self {
        Self { store, beside, after: Some(prefix.clone()), prefix, page: VecDeque::new() }
    }

    /// What follows the prefix in the name of the next row.
    pub async fn peek(&mut self) -> Result<Option<&str>> {
        if self.page.is_empty()
            && let Some(after) = self.after.take()
        {
            let mut page = self.store.raw_page_at(self.beside, SOURCES, &after).await?;
            let has_prefix = |row: &Record| row.key.name().starts_with(&self.prefix);
            self.after = page.last().filter(|row| has_prefix(row)).map(|row| row.key.name().into());
            page.retain(has_prefix);
            self.page = page.into();
        }
        Ok(self.page.front().map(|row| &row.key.name()[self.prefix.len()..]))
    }

    pub async fn next(&mut self) -> Result<Option<Record>> {
        self.peek().await?;
        Ok(self.page.pop_front())
    }
}
