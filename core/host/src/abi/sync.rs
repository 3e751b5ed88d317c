//! The `sync/1` table.

use std::panic::AssertUnwindSafe;

use abi_stable::std_types::RVec;
use async_ffi::FfiFuture;
use futures_util::{FutureExt, future::BoxFuture};
use rosterd_abi::{
    Bytes, Handle, Slice, Status,
    host::{Reply, Step},
    sync::Sync1,
};
use rosterd_accounts::Suspension;
use rosterd_plugin::{Error, Path, Result, Write, export::convert};
use rosterd_store::Store;

use super::{
    context::ContextCell,
    reply::{error_reply, reply_future},
};

pub static TABLE: Sync1 = Sync1 { write_all, commit, flush, catch_up, check_can_write };

unsafe extern "C" fn write_all(host: Handle, writes: Slice<Slice<Step>>) -> FfiFuture<RVec<Reply>> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // `writes` valid until this call returns.
    let (context, writes) = unsafe { (ContextCell::from_handle(host), writes.read()) };
    let count = writes.len();
    // SAFETY: the plugin keeps the steps of each write, and their bytes, valid for as long.
    let writes: Result<Vec<Write>> =
        writes.iter().map(|&steps| unsafe { convert::read_write(steps) }).collect();
    let write = async move {
        let writes = writes?;
        let suspension = Suspension::by(&writes);
        let outcomes = context.get()?.store_for_client().write_all(writes).await;
        if outcomes.iter().any(Result::is_ok) {
            context.end_sessions_after(suspension).await;
        }
        Ok(outcomes)
    };
    FfiFuture::new(AssertUnwindSafe(write).catch_unwind().map(move |ended| {
        let outcomes = match ended {
            Ok(Ok(outcomes)) => outcomes,
            Ok(Err(error)) => vec![Err(error); count],
            Err(_panic) => vec![Err(Error::unknown("the request failed; the log says why")); count],
        };
        let reply = |outcome| match outcome {
            Ok(outcome) => convert::outcome_reply(outcome),
            Err(error) => error_reply(&error),
        };
        outcomes.into_iter().map(reply).collect()
    }))
}

unsafe extern "C" fn commit(host: Handle, steps: Slice<Step>) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // `steps` and their bytes valid until this call returns.
    let (context, write) = unsafe { (ContextCell::from_handle(host), convert::read_write(steps)) };
    reply_future(async move {
        context.get()?.store_for_client().commit(write?).await.map(convert::outcome_reply)
    })
}

unsafe extern "C" fn flush(host: Handle, path: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin passes its own context, and keeps `path` valid until this call returns.
    unsafe { call_with_path(host, path, |store, path| store.flush(path).boxed()) }
}

unsafe extern "C" fn catch_up(host: Handle, path: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin passes its own context, and keeps `path` valid until this call returns.
    unsafe { call_with_path(host, path, |store, path| store.catch_up(path).boxed()) }
}

unsafe extern "C" fn check_can_write(host: Handle, path: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin passes its own context, and keeps `path` valid until this call returns.
    unsafe { call_with_path(host, path, |store, path| store.check_can_write(path).boxed()) }
}

/// # Safety
/// `host` must be the context that the plugin was started with, and the bytes of `path` must be valid
/// until this returns.
unsafe fn call_with_path(
    host: Handle,
    path: Bytes,
    call: for<'a> fn(&'a Store, &'a Path) -> BoxFuture<'a, Result<()>>,
) -> FfiFuture<Reply> {
    // SAFETY: the caller promises that `host` is a context, and that `path` is valid until we return.
    let (context, path) = unsafe { (ContextCell::from_handle(host), Path::parse(path.read())) };
    reply_future(async move {
        call(&context.get()?.store, &path?).await?;
        Ok(convert::status_reply(Status::OK))
    })
}
