//! `accounts/1`: logins, as the host offers them to plugins.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Slice, Table, host::Reply};

#[repr(C)]
#[derive(StableAbi)]
pub struct Accounts1 {
    pub login: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    pub admits: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    pub change_password:
        unsafe extern "C" fn(host: Handle, login: Login, new: Bytes) -> FfiFuture<Reply>,
    pub hash: unsafe extern "C" fn(host: Handle, password: Bytes) -> FfiFuture<Reply>,
    pub profile:
        unsafe extern "C" fn(host: Handle, user: Bytes, fields: Slice<Bytes>) -> FfiFuture<Reply>,
}

impl Table for Accounts1 {
    const NAME: &'static str = "accounts/1";
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Login {
    pub user: Bytes,
    pub password: Bytes,
    pub service: Bytes,
    pub remote: Bytes,
}
