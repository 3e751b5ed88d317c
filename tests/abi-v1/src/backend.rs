//! `backend/1`: a plugin that stores records. `rosterd_plugin::Backend` says what each call means.

use abi_stable::StableAbi;

use crate::{Bytes, Handle, Sink, Slice, Status, Table, host::Host};

#[repr(C)]
#[derive(StableAbi)]
pub struct Backend1 {
    pub flags: u32,
    pub open: unsafe extern "C" fn(call: Call, open: *const Open, store: *mut Handle) -> Status,
    pub close: unsafe extern "C" fn(store: Handle),
    pub get: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        keys: Slice<Key>,
        records: Sink<Bytes>,
        at: *mut Cursor,
    ) -> Status,
    pub collections: unsafe extern "C" fn(store: Handle, call: Call, names: Sink<Bytes>) -> Status,
    pub scan: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        after: Key,
        limit: usize,
        records: Sink<Record>,
    ) -> Status,
    pub update: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        keys: Slice<Key>,
        edit: Edit,
        committed: *mut Cursor,
    ) -> Status,
    pub changes: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        since: Cursor,
        changes: Sink<Change>,
        now: *mut Cursor,
    ) -> Status,
}

impl Backend1 {
    pub const REWRITES_STORE: u32 = 1;
}

impl Table for Backend1 {
    const NAME: &'static str = "backend/1";
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Call {
    pub timeout_ms: u64,
    pub error: Sink<Bytes>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Open {
    pub host: Host,
    pub url: Bytes,
    pub folder: Bytes,
    pub create: bool,
    pub signal: unsafe extern "C" fn(context: Handle),
    pub signal_context: Handle,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Key {
    pub collection: Bytes,
    pub name: Bytes,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Record {
    pub key: Key,
    pub json: Bytes,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy, Default)]
pub struct Cursor {
    pub revision: u64,
    pub tag: u64,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Change {
    pub revision: u64,
    pub key: Key,
    pub deleted: bool,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Edit {
    pub context: Handle,
    pub run: unsafe extern "C" fn(context: Handle, at: Cursor, records: Slice<Bytes>) -> Edits,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Edits {
    pub deletes: Slice<Key>,
    pub puts: Slice<Record>,
}
