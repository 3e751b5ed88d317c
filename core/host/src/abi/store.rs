//! The `store/1` table.

use std::time::{Duration, Instant};

use abi_stable::std_types::ROption;
use async_ffi::FfiFuture;
use rosterd_abi::{
    Bytes, Handle, Sink, Slice, Status,
    host::{Reply, Step, Store1},
};
use rosterd_accounts::Suspension;
use rosterd_plugin::{
    Error, Outcome, Path, Pattern, Result,
    export::{convert, guard},
    json,
};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    context::ContextCell,
    reply::{lookup_reply, reply_future},
    watch::{next, unwatch, watch},
};

pub static TABLE: Store1 = Store1 { peek, get, list, find, sum, write, watch, next, unwatch };

/// A read of a whole collection, or of the root, keeps up to 64 MiB of records while it waits for the
/// next page. So only one runs at a time, however many clients ask.
static COLLECTION_READ: Mutex<()> = Mutex::const_new(());
/// A read that has waited longer than this for its turn is not begun, so the queue cannot build up.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(3);

/// This uses no timer, since a plugin may await it on any runtime.
async fn turn_to_read_collection() -> Result<MutexGuard<'static, ()>> {
    let asked_at = Instant::now();
    let turn = COLLECTION_READ.lock().await;
    if asked_at.elapsed() > MAX_WAIT_FOR_TURN {
        return Err(Error::unavailable("too many reads of whole collections are waiting"));
    }
    Ok(turn)
}

unsafe extern "C" fn peek(
    host: Handle,
    paths: Slice<Bytes>,
    values: Sink<ROption<Bytes>>,
) -> usize {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // `paths` valid until this call returns.
    let (context, paths) = unsafe { (ContextCell::from_handle(host), paths.read()) };
    // SAFETY: the plugin keeps the bytes of each path valid until this call returns.
    let paths = paths.iter().map_while(|path| Path::parse(unsafe { path.read() }).ok());
    let mut count = 0;
    // After an error the plugin asks `get` for the remaining paths, which reports it.
    _ = guard(|| {
        context.with(|context| {
            context.store.peek_all(paths, |value| {
                // SAFETY: the plugin keeps `values` valid until this call returns, and `value`
                // outlives `put`.
                unsafe { values.put(value.map(Bytes::new).into()) };
                count += 1;
            });
            Ok(())
        })
    });
    count
}

unsafe extern "C" fn get(host: Handle, path: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `path` valid until this call returns.
    let (context, path) = unsafe { (ContextCell::from_handle(host), Path::parse(path.read())) };
    reply_future(async move {
        let path = path?;
        let _turn = if path.depth() < 2 { Some(turn_to_read_collection().await?) } else { None };
        let node = context.get()?.store.get(&path).await?;
        Ok(lookup_reply(node, |node| match node.value() {
            Some(value) => convert::items(Status::OK, [(value, 0)]),
            None => convert::items(Status::OK, [(json::to_string(&node), 1)]),
        }))
    })
}

unsafe extern "C" fn list(
    host: Handle,
    path: Bytes,
    after: Bytes,
    limit: usize,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `path` valid until this call returns.
    let (context, path) = unsafe { (ContextCell::from_handle(host), Path::parse(path.read())) };
    // SAFETY: the plugin keeps the bytes of `after` valid until this call returns.
    let after = unsafe { after.read_text() }.into_owned();
    reply_future(async move {
        let names = context.get()?.store.list(&path?, &after, limit).await?;
        Ok(lookup_reply(names, |names| {
            convert::items(Status::OK, names.into_iter().map(|name| (name, 0)))
        }))
    })
}

unsafe extern "C" fn find(
    host: Handle,
    pattern: Bytes,
    value: ROption<Bytes>,
    after: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `pattern` valid until this call returns.
    let (context, pattern) =
        unsafe { (ContextCell::from_handle(host), Pattern::parse(pattern.read())) };
    // SAFETY: the plugin keeps the bytes of `value` valid until this call returns.
    let value = value.into_option().map(|value| unsafe { value.read() }.to_vec());
    // SAFETY: the plugin keeps the bytes of `after` valid until this call returns.
    let after = unsafe { after.read() }.to_vec();
    reply_future(async move {
        let after = if after.is_empty() { None } else { Some(Path::parse(after)?) };
        let page = context.get()?.store.find(&pattern?, value.as_deref(), after.as_ref()).await?;
        let matches = page.matches.iter().map(|found| (found.path.as_str(), found.subtree.into()));
        Ok(Reply {
            text: page.next.as_ref().map_or("", Path::as_str).into(),
            ..convert::items(Status::OK, matches)
        })
    })
}

unsafe extern "C" fn sum(host: Handle, pattern: Bytes, by: usize) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `pattern` valid until this call returns.
    let (context, pattern) =
        unsafe { (ContextCell::from_handle(host), Pattern::parse(pattern.read())) };
    let by = if by == 0 { None } else { Some(by) };
    reply_future(async move {
        let totals = context.get()?.store.sum(&pattern?, by).await?;
        Ok(convert::items(Status::OK, totals))
    })
}

unsafe extern "C" fn write(host: Handle, steps: Slice<Step>) -> FfiFuture<Reply> {
    let queued = guard(|| {
        // SAFETY: the plugin promises that `host` is the context that it was started with, and
        // keeps `steps` and their bytes valid until this call returns.
        let (context, write) =
            unsafe { (ContextCell::from_handle(host), convert::read_write(steps)?) };
        let suspension = Suspension::by([&write]);
        let commit = context.with(|context| Ok(context.store_for_client().write(write)))?;
        Ok((context, suspension, commit))
    });
    reply_future(async {
        let (context, suspension, commit) = queued?;
        let outcome = commit.await?;
        if matches!(outcome, Outcome::Done(_)) {
            context.end_sessions_after(suspension).await;
        }
        Ok(convert::outcome_reply(outcome))
    })
}
