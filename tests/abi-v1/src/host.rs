//! `store/1` and `log/1`: what the host offers to plugins.

use abi_stable::{
    StableAbi,
    std_types::{ROption, RString, RVec},
};
use async_ffi::FfiFuture;

use crate::{Bytes, Extension, Handle, Sink, Slice, Status, Table};

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Host {
    pub context: Handle,
    pub extension: unsafe extern "C" fn(name: Bytes) -> Extension,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Log1 {
    pub max_level: unsafe extern "C" fn() -> u32,
    pub write: unsafe extern "C" fn(level: u32, source: Bytes, message: Bytes),
}

impl Table for Log1 {
    const NAME: &'static str = "log/1";
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Store1 {
    pub peek: unsafe extern "C" fn(
        host: Handle,
        paths: Slice<Bytes>,
        values: Sink<ROption<Bytes>>,
    ) -> usize,
    pub get: unsafe extern "C" fn(host: Handle, path: Bytes) -> FfiFuture<Reply>,
    pub list: unsafe extern "C" fn(
        host: Handle,
        path: Bytes,
        after: Bytes,
        limit: usize,
    ) -> FfiFuture<Reply>,
    pub find: unsafe extern "C" fn(
        host: Handle,
        pattern: Bytes,
        value: ROption<Bytes>,
        after: Bytes,
    ) -> FfiFuture<Reply>,
    pub sum: unsafe extern "C" fn(host: Handle, pattern: Bytes, by: usize) -> FfiFuture<Reply>,
    pub write: unsafe extern "C" fn(host: Handle, steps: Slice<Step>) -> FfiFuture<Reply>,
    pub watch: unsafe extern "C" fn(host: Handle, path: Bytes) -> Handle,
    pub next: unsafe extern "C" fn(watch: Handle) -> FfiFuture<Reply>,
    pub unwatch: unsafe extern "C" fn(watch: Handle),
}

impl Table for Store1 {
    const NAME: &'static str = "store/1";
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Step {
    pub kind: u32,
    pub path: Bytes,
    pub data: Bytes,
    pub number: i64,
}

impl Step {
    pub const SET: u32 = 0;
    pub const REPLACE: u32 = 1;
    pub const APPEND: u32 = 2;
    pub const DELETE: u32 = 3;
    pub const MOVE: u32 = 4;
    pub const ADD: u32 = 5;
    pub const TAKE: u32 = 6;
    pub const IF_VALUE: u32 = 7;
    pub const IF_ABSENT: u32 = 8;
    pub const IF_PRESENT: u32 = 9;
    pub const IF_NODE: u32 = 10;
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Reply {
    pub status: Status,
    pub text: RString,
    pub items: RVec<Item>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Item {
    pub data: RVec<u8>,
    pub number: i64,
}
