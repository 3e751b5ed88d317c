//! One client, from the host's socket to the end of its connection.

use std::{io, net::IpAddr, os::fd::OwnedFd, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
    sync::watch,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    body::{Budget, LimitedBody, Reservation},
    write_timeout::WriteTimeout,
};

const MAX_HEAD: usize = 32 << 10;
/// It also ends idle connections. Load balancers keep theirs for 60 s, and must be the first to close.
const HEAD_TIMEOUT: Duration = Duration::from_secs(65);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client has to read the last reply and leave.
const LINGER: Duration = Duration::from_secs(2);

/// The other end of a request's connection. Every request has it as an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    /// Its address; none on a unix socket. An IPv4 client of an IPv6 socket shows as IPv4.
    pub address: Option<IpAddr>,
    /// Whether this server encrypts the connection.
    pub is_tls: bool,
}

/// What the connections of one listener share.
pub(crate) struct Shared {
    pub router: Router,
    pub is_tcp: bool,
    pub tls: Option<TlsAcceptor>,
    pub body_budget: Arc<Budget>,
    pub stopping: watch::Sender<bool>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(crate) async fn serve(shared: Arc<Shared>, socket: OwnedFd) -> io::Result<()> {
    let mut client = Client { address: None, is_tls: shared.tls.is_some() };
    let mut stream: Box<dyn Stream> = if shared.is_tcp {
        let stream = TcpStream::from_std(socket.into())?;
        stream.set_nodelay(true)?;
        client.address = Some(stream.peer_addr()?.ip().to_canonical());
        Box::new(WriteTimeout::new(stream))
    } else {
        Box::new(WriteTimeout::new(UnixStream::from_std(socket.into())?))
    };
    if let Some(tls) = &shared.tls {
        stream = tokio::select! {
            encrypted = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)) => Box::new(encrypted??),
            () = shared.stopped() => return Ok(()),
        };
    }
    let served = answer_requests(&shared, &mut stream, client).await;
    tokio::select! {
        _ = timeout(LINGER, discard_input(&mut stream)) => {}
        () = shared.stopped() => {}
    }
    served.map_err(io::Error::other)
}

impl Shared {
    async fn stopped(&self) {
        drop(self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await);
    }
}

async fn answer_requests(
    shared: &Shared,
    stream: impl Stream,
    client: Client,
) -> hyper::Result<()> {
    let router = TowerToHyperService::new(shared.router.clone());
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(client);
        let reservation = Arc::new(Reservation::new(Arc::clone(&shared.body_budget)));
        let response = router.call(request.map(|body| LimitedBody::new(body, &reservation)));
        async move {
            let response = response.await;
            // The handler holds what it has read of the body until it returns.
            drop(reservation);
            response
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD)
        // Otherwise hyper drops the handler of a client that leaves, perhaps between two writes.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        served = connection.as_mut() => return served,
        () = shared.stopped() => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}

/// Closing a socket with unread input resets it, and the client of a refused upload would then miss
/// the reply that says why.
async fn discard_input(stream: &mut impl Stream) -> io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await
}
