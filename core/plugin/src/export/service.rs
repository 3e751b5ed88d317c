//! A [`Service`] behind the `service/1` table.
//!
//! Every `unsafe` block here rests on the table's contract: the host passes an instance that this
//! file made, stops it after its futures, and gives up each socket that it passes.

use std::{
    os::fd::{FromRawFd, OwnedFd},
    panic::AssertUnwindSafe,
};

use async_ffi::FfiFuture;
use futures_util::FutureExt;
use rosterd_abi::{Handle, Status, protocol::Start, service::Service1};

use super::{Named, feature, free, guard, panicked};
use crate::Service;

/// The table for `S`.
pub const fn table<S: Service, N: Named>() -> Service1 {
    let flags = if S::PUBLIC { Service1::PUBLIC } else { 0 };
    Service1 { flags, start: start::<S, N>, serve: serve::<S>, drain: drain::<S>, stop: free::<S> }
}

unsafe extern "C" fn start<S: Service, N: Named>(start: *const Start, out: *mut Handle) -> Status {
    // SAFETY: the table's contract.
    unsafe { feature::start(N::NAME, start, out, S::start) }
}

unsafe extern "C" fn serve<S: Service>(instance: Handle, socket: i32) -> FfiFuture<()> {
    // SAFETY: the table's contract.
    let (service, socket) = unsafe { (instance.get::<S>(), OwnedFd::from_raw_fd(socket)) };
    let served = AssertUnwindSafe(async { service.serve(socket).await }).catch_unwind();
    FfiFuture::new(
        served.map(|ended| ended.unwrap_or_else(|panic| log::error!("{}", panicked(&*panic)))),
    )
}

unsafe extern "C" fn drain<S: Service>(instance: Handle) {
    let drained = guard(|| {
        // SAFETY: the table's contract.
        unsafe { instance.get::<S>() }.drain();
        Ok(())
    });
    drained.unwrap_or_else(|error| log::error!("{error}"));
}
