//! Checking and starting a feature of any kind.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use rosterd_abi::{Bytes, Handle, Sink, Status, protocol::Start};
use serde::de::DeserializeOwned;

use super::{convert, guard, host_table, logger};
use crate::{Error, Host, Result, json, protocol::Listener};

/// Carries a plugin's name.
pub trait Named {
    /// The name.
    const NAME: &'static str;
}

/// Reads the settings, runs `start_instance`, and hands the host the instance or the reason.
///
/// # Safety
/// Both pointers, and all that `start` points to, must be valid until this returns.
pub(super) unsafe fn start<S: DeserializeOwned, T: Send>(
    plugin: &'static str,
    start: *const Start,
    out: *mut Handle,
    start_instance: fn(Host, S, &Listener) -> Result<T>,
) -> Status {
    let start_and_hand_over = |host, settings, listener: &Listener| {
        let instance = start_instance(host, settings, listener)?;
        // SAFETY: the caller keeps `out` valid for writing until this function returns.
        unsafe { *out = Handle::new(instance) };
        Ok(())
    };
    // SAFETY: the caller keeps `start`, and all that it points to, valid until this function returns.
    unsafe { with_settings(plugin, start, start_and_hand_over) }
}

/// Reads the settings, runs `call`, and hands the host the reason if either fails.
///
/// # Safety
/// `start`, and all that it points to, must be valid until this returns.
pub(super) unsafe fn with_settings<S: DeserializeOwned>(
    plugin: &'static str,
    start: *const Start,
    call: impl FnOnce(Host, S, &Listener) -> Result<()>,
) -> Status {
    // SAFETY: the caller keeps `start` valid until this function returns.
    let start = unsafe { &*start };
    // SAFETY: the caller keeps the bytes of these three fields valid until this function returns.
    let (settings, address, folder) =
        unsafe { (start.settings.read(), start.address.read_text(), start.folder.read()) };
    let called = guard(|| {
        logger::install(start.host);
        let store = host_table(start.host).ok_or(Error::invalid("the host lacks store/1"))?;
        let host = Host {
            context: start.host.context,
            store,
            accounts: host_table(start.host),
            admin: host_table(start.host),
            sync: host_table(start.host),
            index: host_table(start.host),
            users: host_table(start.host),
            credentials: host_table(start.host),
            records: host_table(start.host),
            user_names: host_table(start.host),
            events: host_table(start.host),
            vetoes: host_table(start.host),
            jobs: host_table(start.host),
            plugin,
        };
        let settings = json::parse(settings)?.decode().map_err(|error| {
            for name in &error.names {
                // SAFETY: the caller keeps the sink `error_at` valid until this function returns.
                unsafe { start.error_at.put(Bytes::text(name)) };
            }
            Error::invalid(error.reason)
        })?;
        let listener =
            Listener { tcp: address.parse().ok(), folder: OsStr::from_bytes(folder).into() };
        call(host, settings, &listener)
    });
    match called {
        Ok(()) => Status::OK,
        Err(error) => {
            // SAFETY: the caller keeps the sink `error` valid until this function returns.
            unsafe { start.error.put(Bytes::text(&error.to_string())) };
            convert::status(&error)
        }
    }
}

/// Puts what `write_reply` writes into `out`. A panic there is logged.
///
/// # Safety
/// `instance` must be a `T` that [`start`] made, and it and `out` must be valid until this returns.
pub unsafe fn turned_away<T>(
    instance: Handle,
    out: Sink<Bytes>,
    write_reply: fn(&T, &mut Vec<u8>),
) {
    let replied = guard(|| {
        let mut reply = Vec::new();
        // SAFETY: the caller promises that `instance` is a `T` that is valid until this returns.
        write_reply(unsafe { instance.get::<T>() }, &mut reply);
        // SAFETY: the caller promises that `out` is valid until this returns, and it copies `reply`.
        unsafe { out.put(Bytes::new(&reply)) };
        Ok(())
    });
    replied.unwrap_or_else(|error| log::error!("{error}"));
}
