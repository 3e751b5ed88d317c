//! `admin/1`: what a person may ask of the host, within their reach.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Table, host::Reply};

/// Arguments are copied before a call returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Admin1 {
    /// Answers the request called `name`. `caller` and `request` are JSON, as the SDK's `admin` module
    /// describes them. With the status `OK` the reply's text is the answer, and with `MISMATCH` it is a
    /// failure; both are JSON too.
    pub call: unsafe extern "C" fn(
        host: Handle,
        caller: Bytes,
        name: Bytes,
        request: Bytes,
    ) -> FfiFuture<Reply>,
}

impl Table for Admin1 {
    const NAME: &'static str = "admin/1";
}
