//! Serves an axum [`Router`] with hyper, for a plugin that is a [`Service`](rosterd_plugin::Service).
//!
//! The plugin keeps an [`HttpServer`], and passes `serve`, `turned_away` and `drain` on to it. The
//! handlers run on a tokio runtime of the server's own, since a plugin that is loaded as a library
//! cannot use the host's. A handler runs to its end even if its client leaves.
//!
//! | Limit | Value |
//! |---|---|
//! | The head of a request | 32 KiB, within 65 s of the connection or the last reply |
//! | A body | [`MAX_BODY`], unless the route has `.layer(DefaultBodyLimit::max(bytes))` |
//! | A slow body | 30 s, and one more for each 8 KiB that has come |
//! | All bodies of unanswered requests | 256 MiB; those over 64 KiB may fill only 192 MiB of that |
//! | A TLS handshake | 10 s |
//! | A client that does not read its reply | 30 s |

mod body;
mod connection;
mod write_timeout;

use std::{num::NonZero, os::fd::OwnedFd, path::Path, sync::Arc};

use axum::Router;
pub use axum::extract::DefaultBodyLimit;
pub use connection::Client;
use rosterd_plugin::{Result, protocol::Listener};
use tokio::{
    runtime::{Builder, Runtime},
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use crate::connection::Shared;

/// The most bytes that axum's extractors take as a body, on a route with no limit of its own.
pub const MAX_BODY: usize = 1 << 20;
const MAX_THREADS: usize = 8;

/// A certificate, which is renewed by replacing its files.
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads the chain and the key from these PEM files.
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let mut config = rosterd_server_tls::server_config(certificate, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

/// The server for one listener. Its threads stop when it is dropped.
pub struct HttpServer {
    shared: Arc<Shared>,
    /// It is taken only by `drop`.
    runtime: Option<Runtime>,
}

impl HttpServer {
    /// Starts the threads, which are called `name`. Handlers can extract `Extension<Client>`.
    pub fn start(
        name: &str,
        listener: &Listener,
        router: Router,
        tls: Option<Tls>,
    ) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .thread_name(name)
            .enable_all()
            .build()?;
        let shared = Shared {
            router: router.layer(DefaultBodyLimit::max(MAX_BODY)),
            is_tcp: listener.tcp.is_some(),
            tls: tls.map(|Tls(acceptor)| acceptor),
            body_budget: Arc::default(),
            stopping: watch::Sender::new(false),
        };
        Ok(Self { shared: Arc::new(shared), runtime: Some(runtime) })
    }

    /// Serves one of the host's sockets, until its connection ends.
    pub async fn serve(&self, socket: OwnedFd) {
        let Some(runtime) = &self.runtime else { return };
        match runtime.spawn(connection::serve(Arc::clone(&self.shared), socket)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => log::debug!("a connection ended: {error}"),
            Err(error) => log::error!("a request failed: {error}"),
        }
    }

    /// Writes the reply for a client that the host has no capacity for. A client that expects TLS
    /// could not read one.
    pub fn turned_away(&self, out: &mut Vec<u8>) {
        const TEXT: &str = "The server is busy. Please try again in a moment.\n";
        if self.shared.tls.is_none() {
            let reply = format!(
                "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\n\
                 Content-Length: {}\r\nRetry-After: 1\r\nConnection: close\r\n\r\n{TEXT}",
                TEXT.len()
            );
            out.extend(reply.as_bytes());
        }
    }

    /// Closes idle connections now, and each of the others once its request is answered.
    pub fn drain(&self) {
        self.shared.stopping.send_replace(true);
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        // The host drops a service on its own runtime, where waiting for threads is not allowed.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
