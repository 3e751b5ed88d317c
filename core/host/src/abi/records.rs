//! The `records/1` table.

use async_ffi::FfiFuture;
use futures_util::future::try_join_all;
use rosterd_abi::{Bytes, Handle, Slice, Status, host::Reply, records::Records1};
use rosterd_plugin::{Key, Node, Result, export::convert, json};
use rosterd_store::Freshness;

use super::{
    context::{Context, ContextCell},
    index::index_of_letter,
    reply::reply_future,
};

pub static TABLE: Records1 = Records1 { named, page, lookup, changes_seen };

const USERS: &str = "users";
/// Reads that start together share their round trips. This many leave room for logins in the queue.
const READS_AT_ONCE: usize = 64;

/// # Safety
/// `texts`, and the bytes of each, must be valid.
pub(super) unsafe fn copy_texts(texts: Slice<Bytes>) -> Vec<String> {
    // SAFETY: the caller promises it.
    unsafe { texts.read().iter().map(|text| text.read_text().into_owned()).collect() }
}

unsafe extern "C" fn named(
    host: Handle,
    collection: Bytes,
    names: Slice<Bytes>,
    fields: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // `names` and their bytes valid until this call returns.
    let (context, names) = unsafe { (ContextCell::from_handle(host), copy_texts(names)) };
    // SAFETY: the plugin keeps the bytes of both texts valid until this call returns.
    let [collection, fields] =
        [collection, fields].map(|text| unsafe { text.read_text() }.into_owned());
    reply_future(async move {
        let context = context.get()?;
        let fields = Vec::from_iter(fields.lines());
        let mut records = Vec::with_capacity(names.len());
        for names in names.chunks(READS_AT_ONCE) {
            let reads = names.iter().map(|name| read(&context, &collection, name, &fields));
            records.extend(try_join_all(reads).await?.into_iter().flatten());
        }
        Ok(records_reply(&context, records))
    })
}

async fn read(
    context: &Context,
    collection: &str,
    name: &str,
    fields: &[&str],
) -> Result<Option<(Key, Node)>> {
    let Ok(key) = Key::new(collection, name) else { return Ok(None) };
    if !context.store.is_mounted(collection) {
        return Ok(None);
    }
    let key = context.store.stored_key(key).await?;
    let record = match collection {
        USERS => context.accounts.profile(key.name().as_bytes(), fields).await?,
        _ => context.store.fields(&key, fields, Freshness::Best).await?,
    };
    Ok(record.found().map(|record| (key, record)))
}

unsafe extern "C" fn page(
    host: Handle,
    collection: Bytes,
    after: Bytes,
    limit: usize,
    fields: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with.
    let context = unsafe { ContextCell::from_handle(host) };
    // SAFETY: the plugin keeps the bytes of the three texts valid until this call returns.
    let [collection, after, fields] =
        [collection, after, fields].map(|text| unsafe { text.read_text() }.into_owned());
    reply_future(async move {
        let context = context.get()?;
        let fields = Vec::from_iter(fields.lines());
        let records = if !context.store.is_mounted(&collection) {
            Vec::new()
        } else if collection == USERS {
            context.accounts.profiles_after(&after, limit, &fields).await?
        } else {
            let mut records = context.store.records_of(&collection, &after, limit).await?;
            for own in records.iter_mut().filter_map(|(_, record)| record.children_mut()) {
                own.retain(|name, _| fields.contains(&name.as_str()));
            }
            records
        };
        Ok(records_reply(&context, records))
    })
}

fn records_reply(context: &Context, records: Vec<(Key, Node)>) -> Reply {
    let schema = context.store.schema();
    let items = records.into_iter().flat_map(|(key, mut record)| {
        schema.place([key.collection(), key.name()]).remove_secrets(&mut record);
        [(key.name().to_owned(), 0), (json::to_string(&record), 1)]
    });
    convert::items(Status::OK, items)
}

unsafe extern "C" fn lookup(
    host: Handle,
    index: u32,
    terms: Slice<Bytes>,
    after: Bytes,
    limit: usize,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // `terms` and their bytes valid until this call returns.
    let (context, terms) = unsafe { (ContextCell::from_handle(host), copy_texts(terms)) };
    // SAFETY: the plugin keeps the bytes of `after` valid until this call returns.
    let after = unsafe { after.read_text().into_owned() };
    reply_future(async move {
        let index = index_of_letter(index)?;
        let found = context.get()?.store.lookup_cached(index, &terms, &after, limit).await?;
        let with_positions = found.into_iter().zip(0..);
        let items = with_positions
            .flat_map(|(names, position)| names.into_iter().map(move |name| (name, position)));
        Ok(convert::items(Status::OK, items))
    })
}

unsafe extern "C" fn changes_seen(host: Handle) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with.
    let context = unsafe { ContextCell::from_handle(host) };
    reply_future(async move {
        let count = context.get()?.store.changes_seen(&[USERS, "groups", "domains"]).await?;
        Ok(convert::items(Status::OK, [("", count.cast_signed())]))
    })
}
