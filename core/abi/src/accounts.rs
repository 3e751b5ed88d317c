//! `accounts/1`: logins, as the host offers them to plugins.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Slice, Table, host::Reply};

/// The accounts. Arguments are copied before a call returns. A refusal is `MISMATCH`.
#[repr(C)]
#[derive(StableAbi)]
pub struct Accounts1 {
    /// Checks a login. The reply's text is the user's name as it is stored.
    pub login: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    /// Checks all of a login but its password.
    pub admits: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    /// Sets a new password, if the login with the old one succeeds.
    pub change_password:
        unsafe extern "C" fn(host: Handle, login: Login, new: Bytes) -> FfiFuture<Reply>,
    /// The reply's text is the hash to store for a new password.
    pub hash: unsafe extern "C" fn(host: Handle, password: Bytes) -> FfiFuture<Reply>,
    /// One item: those of `fields` that the user or their groups have, as JSON.
    pub profile:
        unsafe extern "C" fn(host: Handle, user: Bytes, fields: Slice<Bytes>) -> FfiFuture<Reply>,
}

impl Table for Accounts1 {
    const NAME: &'static str = "accounts/1";
}

/// Who wants to log in, to what, and from where.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Login {
    /// The name as the client gave it.
    pub user: Bytes,
    /// The password.
    pub password: Bytes,
    /// Such as `imap`.
    pub service: Bytes,
    /// The client's IP address as text; empty if it is not known.
    pub remote: Bytes,
}
