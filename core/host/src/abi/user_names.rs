//! The `user-names/1` table, and the `default_domain` of an entry.

use async_ffi::FfiFuture;
use rosterd_abi::{Bytes, Handle, host::Reply, user_names::UserNames1};
use rosterd_plugin::Result;

use super::{
    context::{Context, ContextCell},
    reply::{lookup_reply, reply_future, text_reply},
};

pub static TABLE: UserNames1 = UserNames1 { stored_name };

unsafe extern "C" fn stored_name(host: Handle, name: Bytes) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with, and keeps
    // the bytes of `name` valid until this call returns.
    let (context, name) = unsafe { (ContextCell::from_handle(host), name.read().to_vec()) };
    reply_future(async move {
        let context = context.get()?;
        let name = with_default_domain(&context, name).await?;
        Ok(lookup_reply(context.accounts.find_user(&name).await?, |user| {
            text_reply(user.name().into())
        }))
    })
}

/// Adds the entry's `default_domain` to a name that has no domain.
pub(super) async fn with_default_domain(context: &Context, name: Vec<u8>) -> Result<Vec<u8>> {
    context.accounts.with_default_domain(name, context.default_domain.as_deref()).await
}
