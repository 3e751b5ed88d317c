//! The host's edge of the ABI: plugins' tables as safe types, and the host's own tables.
#![allow(unsafe_code)]

pub mod backend;
pub mod protocol;
mod store;

use rosterd_abi::{
    Bytes, Extension, Handle,
    host::{Host, Log1},
};
use rosterd_store::Store;

/// What a feature plugin's calls reach.
pub struct Context {
    pub store: Store,
}

/// The host as a feature sees it. The context is leaked, since the plugin may keep it for ever.
pub fn feature_host(context: Context) -> Host {
    unsafe extern "C" fn extension(name: Bytes) -> Extension {
        // SAFETY: the plugin lends the name for the time of this call.
        unsafe {
            Extension::offer(name.read(), &store::TABLE).unwrap_or_else(|| common_extension(name))
        }
    }
    Host { context: Handle::new(context), extension }
}

/// The host as a backend sees it.
const BACKEND_HOST: Host = Host { context: Handle::NULL, extension: common_extension };

unsafe extern "C" fn common_extension(name: Bytes) -> Extension {
    static LOG: Log1 = Log1 { max_level, write };
    // SAFETY: the plugin lends the name for the time of this call.
    Extension::offer(unsafe { name.read() }, &LOG).unwrap_or(Extension::NONE)
}

extern "C" fn max_level() -> u32 {
    log::max_level() as u32
}

unsafe extern "C" fn write(level: u32, source: Bytes, message: Bytes) {
    let level =
        log::Level::iter().find(|known| *known as u32 == level).unwrap_or(log::Level::Error);
    // SAFETY: the plugin lends both texts for the time of this call.
    let (source, message) = unsafe { (source.read_text(), message.read_text()) };
    log::log!(target: &source, level, "{message}");
}
