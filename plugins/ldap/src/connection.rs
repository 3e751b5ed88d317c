//! One client, from the host's socket to the end of its connection.
//!
//! Requests are answered in turn. The answers to those that came together are sent together.

use std::{io, os::fd::OwnedFd, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
    time::timeout,
};

use crate::{
    Shared,
    session::{Next, Session},
    wire::{
        self, Code, Frame, Refusal,
        request::{self, Operation},
        response,
    },
};

const MAX_ANONYMOUS_REQUEST: usize = 16 << 10;
const MAX_REQUEST: usize = 256 << 10;
const READ_SIZE: usize = 2 << 10;
/// Output is sent once there is this much, even if more is to follow.
const SEND_SIZE: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client that has never bound may be silent.
const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client has for taking [`SEND_SIZE`] bytes.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client has to read why it is disconnected.
const LINGER: Duration = Duration::from_secs(1);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    /// How much of `input` has been taken as requests.
    taken: usize,
    output: Vec<u8>,
}

pub(crate) async fn serve(shared: Arc<Shared>, socket: OwnedFd) -> io::Result<()> {
    let mut remote = None;
    let stream: Box<dyn Stream> = if shared.is_tcp {
        let stream = TcpStream::from_std(socket.into())?;
        stream.set_nodelay(true)?;
        remote = Some(stream.peer_addr()?.ip().to_canonical());
        Box::new(stream)
    } else {
        Box::new(UnixStream::from_std(socket.into())?)
    };
    let mut connection = Connection { stream, input: Vec::new(), taken: 0, output: Vec::new() };
    if shared.implicit_tls {
        connection = connection.start_tls(&shared).await?;
    }
    let mut session = Session::new(&shared, remote);
    let mut stopping = shared.stopping.subscribe();
    let mut stopped = pin!(async move { stopping.wait_for(|stopping| *stopping).await.is_ok() });
    let mut has_bound = false;
    loop {
        has_bound |= session.is_bound();
        let limit = if session.is_bound() { MAX_REQUEST } else { MAX_ANONYMOUS_REQUEST };
        let message = match connection.take_request(limit) {
            Ok(Some(message)) => message,
            Ok(None) => {
                connection.flush().await?;
                let has_more = tokio::select! {
                    biased;
                    has_more = connection.receive(has_bound) => has_more?,
                    _ = &mut stopped => false,
                };
                if has_more {
                    continue;
                }
                return connection.close().await;
            }
            Err(reason) => return connection.disconnect(reason).await,
        };
        match session.answer(message, &mut connection).await? {
            Next::Request => {}
            Next::StartTls => connection = connection.start_tls(&shared).await?,
            Next::Close => return connection.close().await,
        }
    }
}

impl Connection {
    fn unread(&self) -> &[u8] {
        &self.input[self.taken..]
    }

    /// Whether the client has sent more than the request that is being answered.
    pub fn has_unread(&self) -> bool {
        !self.unread().is_empty()
    }

    /// The next request, if all of it has come.
    fn take_request(&mut self, limit: usize) -> Result<Option<request::Message>, &'static str> {
        let length = match wire::frame(self.unread()) {
            Frame::Incomplete => return Ok(None),
            Frame::NotLdap => return Err("this is not an LDAP request"),
            Frame::Message(length) if length > limit => return Err("the request is too large"),
            Frame::Message(length) => length,
        };
        let Some(bytes) = self.unread().get(..length) else { return Ok(None) };
        let message = request::parse(bytes);
        self.taken += length;
        message.map(Some).map_err(|_| "the request is malformed, or its filter is too complex")
    }

    /// Waits for more input. The result is false once the client has left.
    async fn receive(&mut self, may_idle: bool) -> io::Result<bool> {
        self.input.drain(..self.taken);
        self.taken = 0;
        if self.input.is_empty() {
            self.input.shrink_to(READ_SIZE);
            self.output.shrink_to(READ_SIZE);
        }
        self.input.reserve(READ_SIZE);
        let read = self.stream.read_buf(&mut self.input);
        let count = if may_idle { read.await? } else { timeout(ANONYMOUS_TIMEOUT, read).await?? };
        Ok(count > 0)
    }

    /// Whether a later request that has come by now abandons the request `id`. It does not wait.
    pub fn is_abandoned(&mut self, id: i64) -> io::Result<bool> {
        if self.unread().len() < MAX_ANONYMOUS_REQUEST {
            self.receive(true).now_or_never().transpose()?;
        }
        let mut rest = self.unread();
        while let Frame::Message(length) = wire::frame(rest)
            && let Some((bytes, later)) = rest.split_at_checked(length)
        {
            if let Ok(request::Message { operation: Operation::Abandon(other), .. }) =
                request::parse(bytes)
                && other == id
            {
                return Ok(true);
            }
            rest = later;
        }
        Ok(false)
    }

    pub async fn send(&mut self, response: &[u8]) -> io::Result<()> {
        self.output.extend_from_slice(response);
        if self.output.len() >= SEND_SIZE {
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        for chunk in self.output.chunks(2 * SEND_SIZE) {
            let stream = &mut self.stream;
            let mut write = pin!(async move {
                stream.write_all(chunk).await?;
                stream.flush().await
            });
            // Most writes end at once, and need no timer.
            match (&mut write).now_or_never() {
                Some(written) => written?,
                None => timeout(WRITE_TIMEOUT, write).await??,
            }
        }
        self.output.clear();
        Ok(())
    }

    async fn start_tls(mut self, shared: &Shared) -> io::Result<Self> {
        self.flush().await?;
        let acceptor = shared.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(self.stream)).await??;
        Ok(Self { stream: Box::new(stream), input: Vec::new(), taken: 0, output: Vec::new() })
    }

    async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        timeout(LINGER, self.stream.shutdown()).await?
    }

    async fn disconnect(&mut self, reason: &str) -> io::Result<()> {
        log::debug!("a client is disconnected: {reason}");
        self.send(&response::disconnection(&Refusal::new(Code::ProtocolError, reason))).await?;
        self.close().await?;
        // To close with unread input would reset the connection, and the client might lose the notice.
        timeout(LINGER, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await??;
        Ok(())
    }
}
