//! `records/1`: the host's calls for a feature that serves many records, such as a directory.
//! The methods on `rosterd_plugin::Host` that each call names say what it means.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Slice, Table, host::Reply};

/// Arguments are copied before a call returns. `fields` has one name on each line. A reply of records
/// has two items for each: its name, and its fields as JSON.
#[repr(C)]
#[derive(StableAbi)]
pub struct Records1 {
    /// `records_named`
    pub named: unsafe extern "C" fn(
        host: Handle,
        collection: Bytes,
        names: Slice<Bytes>,
        fields: Bytes,
    ) -> FfiFuture<Reply>,
    /// `records_after`
    pub page: unsafe extern "C" fn(
        host: Handle,
        collection: Bytes,
        after: Bytes,
        limit: usize,
        fields: Bytes,
    ) -> FfiFuture<Reply>,
    /// `lookup_cached`. `index` is its letter. Each item of the reply is a name, and its number is the
    /// position of its term.
    pub lookup: unsafe extern "C" fn(
        host: Handle,
        index: u32,
        terms: Slice<Bytes>,
        after: Bytes,
        limit: usize,
    ) -> FfiFuture<Reply>,
    /// `changes_seen`. The count is the number of the reply's one item.
    pub changes_seen: unsafe extern "C" fn(host: Handle) -> FfiFuture<Reply>,
}

impl Table for Records1 {
    const NAME: &'static str = "records/1";
}
