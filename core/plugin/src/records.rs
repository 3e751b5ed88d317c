//! Many records in one call, as a feature plugin reaches them.
#![allow(unsafe_code)]

use rosterd_abi::{Bytes, Slice, host::Reply, records::Records1};

use crate::{Error, Host, Node, Result, export::convert, fields::Index, host::name, json};

impl Host {
    fn records(&self) -> Result<&'static Records1> {
        self.records.ok_or_else(|| Error::unavailable("the host lacks records/1"))
    }

    /// Those of the records called `names` that exist, each with its name as it is stored and with its
    /// top-level `fields`. A user's include their defaults, and secrets are never given. The reads go
    /// through the cache.
    pub async fn records_named(
        &self,
        collection: &str,
        names: &[impl AsRef<str>],
        fields: &[&str],
    ) -> Result<Vec<(String, Node)>> {
        let table = self.records()?;
        let reply = {
            let names = raw_texts(names);
            let fields = fields.join("\n");
            // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
            // `collection`, `names` and `fields` before the call returns.
            unsafe {
                let (collection, fields) = (Bytes::text(collection), Bytes::text(&fields));
                (table.named)(self.context, collection, Slice::new(&names), fields)
            }
        };
        records_in(reply.await)
    }

    /// At most `limit` records that come after `after`, as [`Host::records_named`] gives them. The first
    /// page is after `""`, and only an empty one is the end. It never holds up a login.
    pub async fn records_after(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
        fields: &[&str],
    ) -> Result<Vec<(String, Node)>> {
        let table = self.records()?;
        let fields = fields.join("\n");
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `collection`, `after` and `fields` before the call returns.
        let reply = unsafe {
            let (collection, fields) = (Bytes::text(collection), Bytes::text(&fields));
            (table.page)(self.context, collection, Bytes::text(after), limit, fields)
        };
        records_in(reply.await)
    }

    /// For each of `terms`, the first `limit` names after `after` that `index` finds, in order. They
    /// include all that any server had committed 100 ms ago, and may include records that lack the term. An
    /// answer normally comes from memory.
    pub async fn lookup_cached(
        &self,
        index: Index,
        terms: &[impl AsRef<str>],
        after: &str,
        limit: usize,
    ) -> Result<Vec<Vec<String>>> {
        let table = self.records()?;
        let reply = {
            let raw_terms = raw_texts(terms);
            let letter = index.letter().into();
            // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
            // `raw_terms` and `after` before the call returns.
            unsafe {
                (table.lookup)(
                    self.context,
                    letter,
                    Slice::new(&raw_terms),
                    Bytes::text(after),
                    limit,
                )
            }
        };
        let mut found = vec![Vec::new(); terms.len()];
        for item in &convert::success(reply.await)?.items {
            if let Some(names) = found.get_mut(item.number as usize) {
                names.push(name(item));
            }
        }
        Ok(found)
    }

    /// A number that changes whenever this server learns of a change. While it stays the same, what was
    /// read about users, groups and domains after an earlier call is still as fresh as a login needs.
    pub async fn changes_seen(&self) -> Result<i64> {
        let table = self.records()?;
        // SAFETY: the host keeps `self.context` valid for the life of the process.
        let reply = convert::success(unsafe { (table.changes_seen)(self.context) }.await)?;
        let count = reply.items.first().map(|item| item.number);
        count.ok_or_else(|| Error::unavailable("the host's reply is empty"))
    }
}

fn raw_texts(texts: &[impl AsRef<str>]) -> Vec<Bytes> {
    texts.iter().map(|text| Bytes::text(text.as_ref())).collect()
}

fn records_in(reply: Reply) -> Result<Vec<(String, Node)>> {
    let reply = convert::success(reply)?;
    let (pairs, _) = reply.items.as_chunks();
    pairs.iter().map(|[key, fields]| Ok((name(key), json::parse(&fields.data)?))).collect()
}
