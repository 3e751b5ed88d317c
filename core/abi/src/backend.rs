//! `backend/1`: a plugin that stores records. `rosterd_plugin::Backend` says what each call means.

use abi_stable::StableAbi;

use crate::{Bytes, Handle, Sink, Slice, Status, Table, host::Host};

/// The calls of a backend. They block, and may be made from many threads at once.
#[repr(C)]
#[derive(StableAbi)]
pub struct Backend1 {
    /// [`Backend1::REWRITES_STORE`], or 0.
    pub flags: u32,
    /// Opens a store. `ABSENT` if it does not exist and may not be created.
    pub open: unsafe extern "C" fn(call: Call, open: *const Open, store: *mut Handle) -> Status,
    /// Closes a store on which no call is running.
    pub close: unsafe extern "C" fn(store: Handle),
    /// Puts each key's JSON into `records`, in order; no bytes for an absent one.
    pub get: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        keys: Slice<Key>,
        records: Sink<Bytes>,
        at: *mut Cursor,
    ) -> Status,
    /// Puts the name of each collection that holds a record into `names`, in byte order.
    pub collections: unsafe extern "C" fn(store: Handle, call: Call, names: Sink<Bytes>) -> Status,
    /// Puts the next records of `after.collection` into `records`, in byte order of their names.
    pub scan: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        after: Key,
        limit: usize,
        records: Sink<Record>,
    ) -> Status,
    /// Under the write lock: reads `keys`, runs `edit`, and commits what that asks for.
    pub update: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        keys: Slice<Key>,
        edit: Edit,
        committed: *mut Cursor,
    ) -> Status,
    /// Puts the changes after `since` into `changes`, or answers `RESYNC`. Sets `now` either way.
    pub changes: unsafe extern "C" fn(
        store: Handle,
        call: Call,
        since: Cursor,
        changes: Sink<Change>,
        now: *mut Cursor,
    ) -> Status,
}

impl Backend1 {
    /// Every commit rewrites the whole store, so a bulk load should be one commit.
    pub const REWRITES_STORE: u32 = 1;
}

impl Table for Backend1 {
    const NAME: &'static str = "backend/1";
}

/// What every call is given.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Call {
    /// How long the call may wait.
    pub timeout_ms: u64,
    /// Takes the reason, if the call fails.
    pub error: Sink<Bytes>,
}

/// Which store to open.
#[repr(C)]
#[derive(StableAbi)]
pub struct Open {
    /// The host, which lives as long as the process.
    pub host: Host,
    /// The whole URL, scheme included.
    pub url: Bytes,
    /// The folder that relative paths start from.
    pub folder: Bytes,
    /// Whether to create the store if it does not exist.
    pub create: bool,
    /// Tells the host to call `changes` now. It works from any thread, for the life of the process.
    pub signal: unsafe extern "C" fn(context: Handle),
    /// What to pass to `signal`.
    pub signal_context: Handle,
}

/// The name of a record.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Key {
    /// UTF-8.
    pub collection: Bytes,
    /// UTF-8. Empty in `scan`'s first call.
    pub name: Bytes,
}

/// A record and its name.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Record {
    /// Its name.
    pub key: Key,
    /// Its content.
    pub json: Bytes,
}

/// One state of a store.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Default)]
pub struct Cursor {
    /// One more with each commit.
    pub revision: u64,
    /// Drawn at random by that commit.
    pub tag: u64,
}

/// What one commit did to one record.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Change {
    /// The commit.
    pub revision: u64,
    /// The record.
    pub key: Key,
    /// Whether it was deleted, as opposed to put.
    pub deleted: bool,
}

/// The host's part of an update.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Edit {
    /// What to pass to `run`.
    pub context: Handle,
    /// Takes the store's cursor and the records that were read, as `get` gives them. What it returns
    /// is valid until it is run again or `update` returns.
    pub run: unsafe extern "C" fn(context: Handle, at: Cursor, records: Slice<Bytes>) -> Edits,
}

/// What to commit. If both lists are empty, nothing is.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Edits {
    /// Records to remove, first.
    pub deletes: Slice<Key>,
    /// Records to write.
    pub puts: Slice<Record>,
}
