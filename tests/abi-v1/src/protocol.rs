//! `protocol/1`: a plugin that turns a connection's bytes into replies.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Sink, Status, Table, host::Host};

#[repr(C)]
#[derive(StableAbi)]
pub struct Protocol1 {
    pub start: unsafe extern "C" fn(start: *const Start, instance: *mut Handle) -> Status,
    pub stop: unsafe extern "C" fn(instance: Handle),
    pub connect: unsafe extern "C" fn(instance: Handle, peer: Bytes, out: Sink<Bytes>) -> Handle,
    pub receive: unsafe extern "C" fn(
        connection: Handle,
        input: Bytes,
        out: Sink<Bytes>,
    ) -> FfiFuture<Progress>,
    pub announce: unsafe extern "C" fn(connection: Handle, out: Sink<Bytes>) -> FfiFuture<Progress>,
    pub disconnect: unsafe extern "C" fn(connection: Handle),
}

impl Table for Protocol1 {
    const NAME: &'static str = "protocol/1";
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Start {
    pub host: Host,
    pub settings: Bytes,
    pub address: Bytes,
    pub folder: Bytes,
    pub error: Sink<Bytes>,
    pub error_at: Sink<Bytes>,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy, Default)]
pub struct Progress {
    pub consumed: usize,
    pub close: bool,
    pub announces: bool,
}
