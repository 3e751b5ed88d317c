//! `service/1`: a plugin that takes over each connection, and serves it on a runtime of its own.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Handle, Status, Table, protocol::Start};

#[repr(C)]
#[derive(StableAbi)]
pub struct Service1 {
    pub flags: u32,
    pub start: unsafe extern "C" fn(start: *const Start, instance: *mut Handle) -> Status,
    pub serve: unsafe extern "C" fn(instance: Handle, socket: i32) -> FfiFuture<()>,
    pub drain: unsafe extern "C" fn(instance: Handle),
    pub stop: unsafe extern "C" fn(instance: Handle),
}

impl Service1 {
    pub const PUBLIC: u32 = 1;
}

impl Table for Service1 {
    const NAME: &'static str = "service/1";
}
