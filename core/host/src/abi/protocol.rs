//! A plugin's `protocol/1` table as an instance and its sessions.
//!
//! Every `unsafe` block here rests on the table's contract. The borrows in these signatures keep
//! the host's side of it: a session outlives its futures, and an instance its sessions.

use std::net::IpAddr;

use rosterd_abi::{
    Bytes, Handle, Sink, Status,
    host::Host,
    protocol::{Progress, Protocol1, Start},
};
use rosterd_plugin::{FieldError, Node, json};

/// A protocol that serves one listener.
pub struct Instance {
    table: &'static Protocol1,
    handle: Handle,
}

/// One connection, as the plugin knows it.
pub struct Session<'a> {
    instance: &'a Instance,
    handle: Handle,
}

/// Calls a table's `start`, and gives the instance or the setting at fault.
pub fn start(
    call: unsafe extern "C" fn(*const Start, *mut Handle) -> Status,
    host: Host,
    settings: &Node,
    tcp: bool,
) -> Result<Handle, FieldError> {
    let (json, mut handle) = (json::to_string(settings), Handle::NULL);
    let (mut names, mut reason) = (Vec::new(), String::new());
    // SAFETY: the table's contract.
    let status = unsafe {
        let mut error = |text: Bytes| reason = text.read_text().into_owned();
        let mut error_at = |name: Bytes| names.push(name.read_text().into_owned());
        let (error, error_at) = (Sink::new(&mut error), Sink::new(&mut error_at));
        call(&Start { host, settings: Bytes::text(&json), tcp, error, error_at }, &mut handle)
    };
    if status == Status::OK { Ok(handle) } else { Err(FieldError { names, reason }) }
}

fn appender(out: &mut Vec<u8>) -> impl FnMut(Bytes) + Send {
    // SAFETY: the table's contract.
    |bytes: Bytes| out.extend_from_slice(unsafe { bytes.read() })
}

impl Instance {
    pub fn start(
        table: &'static Protocol1,
        host: Host,
        settings: &Node,
        tcp: bool,
    ) -> Result<Self, FieldError> {
        Ok(Self { table, handle: start(table.start, host, settings, tcp)? })
    }

    pub fn connect(&self, peer: Option<IpAddr>, out: &mut Vec<u8>) -> Option<Session<'_>> {
        let peer = peer.map(|peer| peer.to_string()).unwrap_or_default();
        // SAFETY: the table's contract.
        let handle = unsafe {
            (self.table.connect)(self.handle, Bytes::text(&peer), Sink::new(&mut appender(out)))
        };
        (!handle.0.is_null()).then(|| Session { instance: self, handle })
    }
}

impl Session<'_> {
    pub async fn receive(&mut self, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let mut append = appender(out);
        // SAFETY: the table's contract.
        unsafe {
            (self.instance.table.receive)(self.handle, Bytes::new(input), Sink::new(&mut append))
        }
        .await
    }

    pub async fn announce(&mut self, out: &mut Vec<u8>) -> Progress {
        let mut append = appender(out);
        // SAFETY: the table's contract.
        unsafe { (self.instance.table.announce)(self.handle, Sink::new(&mut append)) }.await
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // SAFETY: the table's contract.
        unsafe { (self.instance.table.disconnect)(self.handle) }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the table's contract.
        unsafe { (self.table.stop)(self.handle) }
    }
}
