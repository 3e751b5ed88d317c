//! The `admin/1` table.

use async_ffi::FfiFuture;
use rosterd_abi::{Bytes, Handle, Status, admin::Admin1, host::Reply};
use rosterd_plugin::Error;

use super::{
    context::ContextCell,
    reply::{reply_future, text_reply},
};

pub static TABLE: Admin1 = Admin1 { call };

unsafe extern "C" fn call(
    host: Handle,
    caller: Bytes,
    name: Bytes,
    request: Bytes,
) -> FfiFuture<Reply> {
    // SAFETY: the plugin promises that `host` is the context that it was started with.
    let context = unsafe { ContextCell::from_handle(host) };
    // SAFETY: the plugin keeps the bytes of the three texts valid until this call returns.
    let [caller, name, request] =
        [caller, name, request].map(|text| unsafe { text.read_text() }.into_owned());
    reply_future(async move {
        let caller = serde_json::from_str(&caller).map_err(Error::invalid)?;
        match context.get()?.administration.answer(caller, &name, &request).await {
            Ok(reply) => Ok(text_reply(reply)),
            Err(failure) => {
                let failure = serde_json::to_string(&failure).map_err(Error::unavailable)?;
                Ok(Reply { status: Status::MISMATCH, ..text_reply(failure) })
            }
        }
    })
}
