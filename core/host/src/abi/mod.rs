//! The host's side of the ABI: plugins' tables as safe types, and the host's own tables.
#![allow(unsafe_code)]

mod accounts;
mod admin;
pub(crate) mod backend;
mod backend_call;
mod context;
mod credentials;
mod database;
mod events;
mod index;
mod jobs;
pub mod protocol;
mod records;
mod reply;
pub(crate) mod service;
mod signals;
mod store;
mod sync;
pub(crate) mod table;
pub(crate) mod task;
mod text_file;
mod user_names;
mod users;
mod vetoes;
mod watch;

use std::{net::SocketAddr, os::unix::ffi::OsStrExt, path::Path};

pub(crate) use context::Background;
pub use context::FeatureHost;
use rosterd_abi::{
    Bytes, Extension, Handle, Sink, Status,
    fields::Fields1,
    host::{Host, Log1},
    protocol::Start,
    service::TurnedAway1,
    task::Check1,
};
use rosterd_plugin::{FieldError, Node, json};

/// What a feature of any kind starts with.
pub struct StartOptions<'a> {
    pub host: Host,
    pub settings: &'a Node,
    pub tcp: Option<SocketAddr>,
    pub folder: &'a Path,
}

impl StartOptions<'_> {
    /// Calls the `start` of a plugin's table, and gives the instance or the setting at fault.
    fn start(
        &self,
        call: unsafe extern "C" fn(*const Start, *mut Handle) -> Status,
    ) -> Result<Handle, FieldError> {
        let mut instance = Handle::NULL;
        // SAFETY: `start` and `instance` outlive the call. The plugin promises to keep only the `host`
        // in `start`, which is valid for the life of the process.
        self.with_raw(|start| unsafe { call(start, &mut instance) })?;
        Ok(instance)
    }

    /// Has a plugin check the settings, and gives the one at fault.
    pub(crate) fn check(&self, table: &Check1) -> Result<(), FieldError> {
        // SAFETY: `start` outlives the call. The plugin promises to keep only the `host` in it, which
        // is valid for the life of the process.
        self.with_raw(|start| unsafe { (table.check)(start) })
    }

    /// Runs `call` on the options in the ABI's form, all of which is valid until it returns.
    fn with_raw(&self, call: impl FnOnce(&Start) -> Status) -> Result<(), FieldError> {
        let settings = json::to_string(self.settings);
        let address = self.tcp.map(|address| address.to_string()).unwrap_or_default();
        let mut reason = String::new();
        // SAFETY: the plugin keeps the bytes of `text` valid until the sink returns.
        let mut set_reason = |text: Bytes| reason = unsafe { text.read_text() }.into_owned();
        let mut names = Vec::new();
        // SAFETY: the plugin keeps the bytes of `name` valid until the sink returns.
        let mut push_name = |name: Bytes| names.push(unsafe { name.read_text() }.into_owned());
        let start = Start {
            host: self.host,
            settings: Bytes::text(&settings),
            address: Bytes::text(&address),
            folder: Bytes::new(self.folder.as_os_str().as_bytes()),
            error: Sink::new(&mut set_reason),
            error_at: Sink::new(&mut push_name),
        };
        if call(&start) == Status::OK { Ok(()) } else { Err(FieldError { names, reason }) }
    }
}

/// A closure for a sink, which appends the bytes that a plugin puts there to `out`.
fn append_to(out: &mut Vec<u8>) -> impl FnMut(Bytes) + Send {
    // SAFETY: the plugin keeps `bytes` valid until the sink returns.
    |bytes: Bytes| out.extend_from_slice(unsafe { bytes.read() })
}

/// What a feature sends to a client that is turned away; nothing if it lacks the table.
///
/// # Safety
/// `instance` must come from the `start` of the table's plugin, and must not have been stopped.
unsafe fn turned_away_reply(table: Option<&TurnedAway1>, instance: Handle) -> Vec<u8> {
    let mut reply = Vec::new();
    if let Some(table) = table {
        let mut append = append_to(&mut reply);
        // SAFETY: the caller promises that `instance` is this plugin's and is running. `append` stays
        // in place until the call returns.
        unsafe { (table.reply)(instance, Sink::new(&mut append)) };
    }
    reply
}

/// A plugin's declarations of fields, as JSON; none if the call failed.
pub(crate) fn declared_fields(table: &Fields1) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    let mut append = append_to(&mut json);
    // SAFETY: the table has been checked, and `append` stays in place until the call returns.
    let status = unsafe { (table.declare)(Sink::new(&mut append)) };
    drop(append);
    (status == Status::OK).then_some(json)
}

/// The host as a backend sees it.
const BACKEND_HOST: Host = Host { context: Handle::NULL, extension: backend_extension };

static LOG: Log1 = Log1 { max_level, write };

unsafe extern "C" fn backend_extension(name: Bytes) -> Extension {
    // SAFETY: the plugin keeps the bytes of `name` valid until this call returns.
    let name = unsafe { name.read() };
    Extension::offer(name, &LOG).unwrap_or(Extension::NONE)
}

unsafe extern "C" fn feature_extension(name: Bytes) -> Extension {
    // SAFETY: the plugin keeps the bytes of `name` valid until this call returns.
    let name = unsafe { name.read() };
    Extension::offer(name, &store::TABLE)
        .or(Extension::offer(name, &accounts::TABLE))
        .or(Extension::offer(name, &admin::TABLE))
        .or(Extension::offer(name, &sync::TABLE))
        .or(Extension::offer(name, &index::TABLE))
        .or(Extension::offer(name, &records::TABLE))
        .or(Extension::offer(name, &users::TABLE))
        .or(Extension::offer(name, &credentials::TABLE))
        .or(Extension::offer(name, &user_names::TABLE))
        .or(Extension::offer(name, &events::TABLE))
        .or(Extension::offer(name, &vetoes::TABLE))
        .or(Extension::offer(name, &jobs::TABLE))
        .or(Extension::offer(name, &LOG))
        .unwrap_or(Extension::NONE)
}

extern "C" fn max_level() -> u32 {
    log::max_level() as u32
}

unsafe extern "C" fn write(level: u32, source: Bytes, message: Bytes) {
    let level =
        log::Level::iter().find(|known| *known as u32 == level).unwrap_or(log::Level::Error);
    // SAFETY: the plugin keeps the bytes of `source` and `message` valid until this call returns.
    let (source, message) = unsafe { (source.read_text(), message.read_text()) };
    log::log!(target: &source, level, "{message}");
}
