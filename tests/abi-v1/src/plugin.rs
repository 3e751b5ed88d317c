//! `frozen` offers every table of version 1 for the host to check, and checks the host's as it starts.

use abi_stable::abi_stability::abi_checking::{
    CheckingGlobals, check_layout_compatibility_with_globals,
};
use async_ffi::FfiFuture;

use crate::{
    Bytes, Extension, Handle, Header, Sink, Status, Table, VERSION,
    accounts::Accounts1,
    backend::Backend1,
    host::{Host, Log1, Store1},
    protocol::{Progress, Protocol1, Start},
    service::Service1,
};

unsafe extern "C" {
    fn rosterd_plugin_clog() -> &'static Header;
}

#[unsafe(no_mangle)]
extern "C" fn rosterd_plugin_frozen() -> &'static Header {
    static HEADER: Header = Header { abi_version: VERSION, name: Bytes::text("frozen"), extension };
    &HEADER
}

unsafe extern "C" fn extension(name: Bytes) -> Extension {
    static PROTOCOL: Protocol1 =
        Protocol1 { start, stop: ignore, connect, receive, announce, disconnect: ignore };
    static SERVICE: Service1 = Service1 { flags: 0, start, serve, drain: ignore, stop: ignore };
    // SAFETY: the C example has this table, and the host lends the name.
    let (backend, name) = unsafe {
        (
            &*(rosterd_plugin_clog().extension)(Bytes::text(Backend1::NAME))
                .table
                .cast::<Backend1>(),
            name.read(),
        )
    };
    let features = Extension::offer(name, &PROTOCOL).or(Extension::offer(name, &SERVICE));
    Extension::offer(name, backend).or(features).unwrap_or(Extension::NONE)
}

fn has<T: Table>(host: Host) -> Result<(), String> {
    // SAFETY: the host's lookup takes any name.
    let layout = unsafe { (host.extension)(Bytes::text(T::NAME)) }.layout.ok_or(T::NAME)?;
    check_layout_compatibility_with_globals(T::LAYOUT, layout, &CheckingGlobals::new())
        .map_err(|errors| errors.to_string())
}

unsafe extern "C" fn start(start: *const Start, _: *mut Handle) -> Status {
    // SAFETY: the host lends `start` for the time of the call.
    let Start { host, error, .. } = unsafe { &*start };
    let Err(reason) = has::<Store1>(*host).and(has::<Accounts1>(*host)).and(has::<Log1>(*host))
    else {
        return Status::OK;
    };
    // SAFETY: as above.
    unsafe { error.put(Bytes::text(&reason)) };
    Status::INVALID
}

// These are here for their types. The plugin is only ever started, never listened on.

extern "C" fn ignore(_: Handle) {}

extern "C" fn connect(_: Handle, _: Bytes, _: Sink<Bytes>) -> Handle {
    Handle::NULL
}

extern "C" fn receive(connection: Handle, _: Bytes, out: Sink<Bytes>) -> FfiFuture<Progress> {
    announce(connection, out)
}

extern "C" fn announce(_: Handle, _: Sink<Bytes>) -> FfiFuture<Progress> {
    FfiFuture::new(std::future::pending())
}

extern "C" fn serve(_: Handle, _: i32) -> FfiFuture<()> {
    FfiFuture::new(async {})
}
