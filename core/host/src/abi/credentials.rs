//! The `credentials/1` table.

use async_ffi::FfiFuture;
use rosterd_abi::{Bytes, Handle, accounts::Login, credentials::Credentials1, host::Reply};
use rosterd_plugin::Error;

use super::{
    accounts::OwnedLogin,
    context::ContextCell,
    reply::{reply_future, text_reply, yes_or_no_reply},
    user_names::with_default_domain,
};

pub static TABLE: Credentials1 =
    Credentials1 { has_key, login_with_key, login_anonymously, bind, is_still_bound };

fn login_reply(user: Option<String>) -> Reply {
    user.map_or_else(|| yes_or_no_reply(false), text_reply)
}

unsafe extern "C" fn has_key(host: Handle, user: Bytes, key: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with.
    let context = unsafe { ContextCell::from_handle(host) };
    // SAFETY: the plugin keeps the bytes of `user` and `key` valid until this call returns.
    let (user, key) = unsafe { (user.read().to_vec(), key.read().to_vec()) };
    reply_future(async move {
        let context = context.get()?;
        let user = with_default_domain(&context, user).await?;
        context.accounts.has_key(&user, &key).await.map(yes_or_no_reply)
    })
}

unsafe extern "C" fn login_with_key(host: Handle, login: Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.with_default_domain(&context).await?;
        context.accounts.login_with_key(&login.as_login()).await.map(login_reply)
    })
}

unsafe extern "C" fn login_anonymously(host: Handle, login: Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.with_default_domain(&context).await?;
        context.accounts.login_anonymously(&login.as_login()).await.map(login_reply)
    })
}

unsafe extern "C" fn bind(host: Handle, login: Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.with_default_domain(&context).await?;
        match context.accounts.bind(&login.as_login()).await? {
            Some(bound) => {
                serde_json::to_string(&bound).map(text_reply).map_err(Error::unavailable)
            }
            None => Ok(yes_or_no_reply(false)),
        }
    })
}

unsafe extern "C" fn is_still_bound(host: Handle, login: Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.as_login();
        let proof = String::from_utf8_lossy(login.password);
        let bound = context.accounts.resume_bound(&proof, login.remote).await?;
        Ok(yes_or_no_reply(bound.is_some()))
    })
}
