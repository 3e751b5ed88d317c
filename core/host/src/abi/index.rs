//! The `index/1` table.

use async_ffi::FfiFuture;
use rosterd_abi::{Bytes, Handle, Status, host::Reply, index::Index1};
use rosterd_plugin::{Error, Key, Result, export::convert, fields::Index};

use super::{context::ContextCell, reply::reply_future};

pub static TABLE: Index1 = Index1 { lookup };

pub fn index_of_letter(letter: u32) -> Result<Index> {
    let known = char::from_u32(letter).and_then(Index::of_letter);
    known.ok_or_else(|| Error::invalid(format!("unknown index: {letter}")))
}

unsafe extern "C" fn lookup(
    host: Handle,
    index: u32,
    term: Bytes,
    after: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with.
    let context = unsafe { ContextCell::from_handle(host) };
    // SAFETY: the plugin keeps the bytes of `term` and `after` valid until this call returns.
    let (term, after) = unsafe { (term.read_text().into_owned(), after.read_text().into_owned()) };
    reply_future(async move {
        let index = index_of_letter(index)?;
        let page = context.get()?.store.lookup(index, &term, &after).await?;
        let names = page.records.iter().map(|(key, _)| (key.name(), 0));
        Ok(Reply {
            text: page.next.as_ref().map_or("", Key::name).into(),
            ..convert::items(Status::OK, names)
        })
    })
}
