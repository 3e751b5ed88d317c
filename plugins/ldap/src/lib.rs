//! An LDAP server over the accounts.
//!
//! | Part | Job |
//! |---|---|
//! | `connection` | reads requests from a socket, and starts TLS |
//! | `wire` | requests from bytes, and responses to bytes |
//! | `session` | who a connection is bound as, and what answers each request |
//! | `search`, `password` | the two operations that take more than a few lines |
//! | `directory` | the accounts as entries: their names and attributes, filters, and finding them |
//!
//! Connections run on a tokio runtime of the plugin's own, since a plugin that is loaded as a library
//! cannot use the host's.

mod connection;
mod directory;
mod password;
mod readers;
mod search;
mod session;
mod settings;
mod wire;

use std::{num::NonZero, os::fd::OwnedFd, sync::Arc};

use rosterd_plugin::{
    Host, Result, Service,
    admin::{Admin, Caller, Credential},
    protocol::Listener,
};
use tokio::{
    runtime::{Builder, Runtime},
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    directory::{KnownAttributes, Tree},
    readers::Readers,
    settings::Settings,
    wire::{Code, Refusal, response},
};

rosterd_plugin::export_service!(ldap, Ldap);

const MAX_THREADS: usize = 8;

/// One listener. Its threads stop when it is dropped.
pub struct Ldap {
    shared: Arc<Shared>,
    /// It is taken only by `drop`.
    runtime: Option<Runtime>,
}

/// What the connections of one listener share.
struct Shared {
    host: Host,
    tree: Tree,
    attributes: KnownAttributes,
    readers: Readers,
    is_tcp: bool,
    tls: Option<TlsAcceptor>,
    implicit_tls: bool,
    requires_tls: bool,
    stopping: watch::Sender<bool>,
}

impl Shared {
    fn new(host: Host, settings: Settings, listener: &Listener) -> Result<Self> {
        Ok(Self {
            host,
            tree: Tree::new(&settings.base)?,
            attributes: KnownAttributes::default(),
            is_tcp: listener.tcp.is_some(),
            tls: settings.tls(listener)?,
            implicit_tls: settings.implicit_tls,
            requires_tls: !listener.is_local(),
            readers: Readers::new(settings.readers),
            stopping: watch::Sender::new(false),
        })
    }
}

/// The way to make a request for the plugin itself.
fn as_listener(host: Host) -> Admin {
    host.admin(Caller { credential: Credential::Listener, remote: None })
}

impl Service for Ldap {
    type Settings = Settings;
    const PUBLIC: bool = true;

    fn check_settings(host: Host, settings: Settings, listener: &Listener) -> Result<()> {
        Shared::new(host, settings, listener).map(drop)
    }

    fn start(host: Host, settings: Settings, listener: &Listener) -> Result<Self> {
        let shared = Arc::new(Shared::new(host, settings, listener)?);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .thread_name("ldap")
            .enable_all()
            .build()?;
        runtime.spawn(shared.readers.clone().record(host));
        Ok(Self { shared, runtime: Some(runtime) })
    }

    async fn serve(&self, socket: OwnedFd) {
        let Some(runtime) = &self.runtime else { return };
        match runtime.spawn(connection::serve(Arc::clone(&self.shared), socket)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => log::debug!("a connection ended: {error}"),
            Err(error) if error.is_cancelled() => {}
            Err(error) => log::error!("a request failed: {error}"),
        }
    }

    fn turned_away(&self, out: &mut Vec<u8>) {
        if !self.shared.implicit_tls {
            out.extend(response::disconnection(&Refusal::new(Code::Busy, "too many connections")));
        }
    }

    fn drain(&self) {
        self.shared.stopping.send_replace(true);
    }
}

impl Drop for Ldap {
    fn drop(&mut self) {
        // The host drops a service on its own runtime, where waiting for threads is not allowed.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
