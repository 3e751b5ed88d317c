//! The `accounts/1` table.

use std::net::IpAddr;

use async_ffi::FfiFuture;
use rosterd_abi::{
    Bytes, Handle, Slice, Status,
    accounts::{self as raw, Accounts1},
    host::Reply,
};
use rosterd_plugin::{Error, Login, Result, export::convert, json};

use super::{
    context::{Context, ContextCell},
    records::copy_texts,
    reply::{lookup_reply, reply_future, text_reply, yes_or_no_reply},
    user_names::with_default_domain,
};

pub static TABLE: Accounts1 = Accounts1 { login, admits, change_password, hash, profile };

/// A copy of a login, which outlives the call that it came with.
pub struct OwnedLogin {
    user: Vec<u8>,
    password: Vec<u8>,
    service: String,
    remote: Option<IpAddr>,
}

impl OwnedLogin {
    /// # Safety
    /// The bytes of each field of `login` must be valid until this returns.
    pub unsafe fn copy(login: raw::Login) -> Self {
        // SAFETY: the caller keeps the bytes of each field valid until this returns.
        unsafe {
            Self {
                user: login.user.read().to_vec(),
                password: login.password.read().to_vec(),
                service: login.service.read_text().into_owned(),
                remote: login.remote.read_text().parse().ok(),
            }
        }
    }

    pub async fn with_default_domain(self, context: &Context) -> Result<Self> {
        Ok(Self { user: with_default_domain(context, self.user).await?, ..self })
    }

    pub fn as_login(&self) -> Login<'_> {
        let Self { user, password, service, remote } = self;
        Login { user, password, service, remote: *remote }
    }
}

unsafe extern "C" fn login(host: Handle, login: raw::Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.with_default_domain(&context).await?;
        match context.accounts.login(&login.as_login()).await? {
            Some(user) => Ok(text_reply(user)),
            None => Ok(yes_or_no_reply(false)),
        }
    })
}

unsafe extern "C" fn admits(host: Handle, login: raw::Login) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    reply_future(async move {
        let context = context.get()?;
        let login = login.with_default_domain(&context).await?;
        let admitted = context.accounts.admits(&login.user, &login.service, login.remote).await?;
        Ok(yes_or_no_reply(admitted))
    })
}

unsafe extern "C" fn change_password(
    host: Handle,
    login: raw::Login,
    new: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes in `login` valid until this call returns.
    let (context, login) = unsafe { (ContextCell::from_handle(host), OwnedLogin::copy(login)) };
    // SAFETY: the plugin keeps the bytes of `new` valid until this call returns.
    let new = unsafe { new.read() }.to_vec();
    reply_future(async move {
        let context = context.get()?;
        if context.store.access().read_only {
            return Err(Error::denied("this listener is read-only"));
        }
        let login = login.with_default_domain(&context).await?;
        let changed =
            context.accounts.change_password(&login.as_login(), &new, &context.client()).await?;
        Ok(yes_or_no_reply(changed))
    })
}

unsafe extern "C" fn hash(host: Handle, password: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `password` valid until this call returns.
    let (context, password) = unsafe { (ContextCell::from_handle(host), password.read().to_vec()) };
    reply_future(async move { context.get()?.accounts.hash(&password).await.map(text_reply) })
}

unsafe extern "C" fn profile(host: Handle, user: Bytes, fields: Slice<Bytes>) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `user` valid until this call returns.
    let (context, user) = unsafe { (ContextCell::from_handle(host), user.read().to_vec()) };
    // SAFETY: the plugin keeps `fields` and the bytes of each valid until this call returns.
    let fields = unsafe { copy_texts(fields) };
    reply_future(async move {
        let context = context.get()?;
        let fields = Vec::from_iter(fields.iter().map(String::as_str));
        let profile = context.accounts.profile(&user, &fields).await?;
        Ok(lookup_reply(profile, |mut profile| {
            context
                .store
                .access()
                .conceal(context.store.schema().place(["users", "*"]), &mut profile);
            convert::items(Status::OK, [(json::to_string(&profile), 1)])
        }))
    })
}
