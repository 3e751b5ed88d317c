//! `credentials/1`: logins that take no password, and logins that last for a connection.

use abi_stable::StableAbi;
use async_ffi::FfiFuture;

use crate::{Bytes, Handle, Table, accounts::Login, host::Reply};

/// Arguments are copied before a call returns. A refusal is `MISMATCH`. A key is a public key in SSH's
/// wire format.
#[repr(C)]
#[derive(StableAbi)]
pub struct Credentials1 {
    /// Checks whether the user lists the key. It is no login.
    pub has_key: unsafe extern "C" fn(host: Handle, user: Bytes, key: Bytes) -> FfiFuture<Reply>,
    /// Checks a login whose `password` is a key that the client has proved to hold. The reply's text
    /// is the user's name as it is stored.
    pub login_with_key: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    /// Checks a login as a user whom the configuration opens to everyone. Its `password` is ignored,
    /// and the reply is as above.
    pub login_anonymously: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    /// Checks a login with a password. The reply's text is JSON: `user` is the name as it is stored,
    /// and `proof` is for `is_still_bound`.
    pub bind: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
    /// Checks whether a login would still succeed. Its `password` is the proof from `bind`, and only
    /// that and `remote` are read. It is no login.
    pub is_still_bound: unsafe extern "C" fn(host: Handle, login: Login) -> FfiFuture<Reply>,
}

impl Table for Credentials1 {
    const NAME: &'static str = "credentials/1";
}
