//! The data connection of one command, which an `ABOR` can end.

use std::{
    fs::File,
    io,
    time::{Duration, Instant},
};

use rosterd_file_area::{Account, Backoff, Direction, FileError, Result};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::TcpStream,
    task::{JoinSet, coop::consume_budget},
    time::timeout,
};

use crate::{
    control::{Control, IDLE_TIMEOUT, wait},
    data_port::DataPort,
    reply::Reply,
    socket,
    stream::Stream,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// A file counts as delivered once no more than this is unacknowledged. Waiting for the very last
/// bytes would add a round trip, and often a delayed acknowledgement, to every download.
const LAST_BYTES: u64 = 64 << 10;

/// How long the rest of an upload that has been refused is still taken, and discarded.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// A transfer whose data connection is not open yet, so that it can still be refused outright.
pub struct Transfer<'a> {
    pub account: &'a Account,
    pub control: &'a mut Control,
    pub port: DataPort,
    /// Whether line ends are converted.
    pub is_text: bool,
    /// The text of the 150 reply.
    pub opening_text: String,
}

pub struct DataConnection<'a> {
    account: &'a Account,
    control: &'a mut Control,
    stream: Stream,
    written_in_clear: u64,
}

/// Waits as [`wait`] does, and also fails when the client sends `ABOR`.
async fn unless_aborted<T>(
    account: &Account,
    control: &mut Control,
    io: impl Future<Output = io::Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = control.wait_for_abort() => Err(FileError::Interrupted),
        result = wait(account, io) => result,
    }
}

impl<'a> Transfer<'a> {
    pub async fn open(self, direction: Direction) -> Result<DataConnection<'a>, Reply> {
        let Self { account, control, port, opening_text, .. } = self;
        wait(account, control.reply(Reply::new(150, opening_text))).await?;
        let handshake = control.data_tls().map(|tls| tls.data_handshake(direction));
        let ends = control.ends;
        let connect = async {
            let socket = port.connect(ends).await?;
            socket::enable_keepalive(&socket)?;
            match &handshake {
                Some(handshake) => handshake.run(socket, None).await,
                None => Ok(Stream::Clear(socket)),
            }
        };
        let connect_in_time = async { Ok(timeout(CONNECT_TIMEOUT, connect).await) };
        let Ok(Ok(stream)) = unless_aborted(account, control, connect_in_time).await? else {
            return Err(Reply::new(425, "The data connection cannot be opened"));
        };
        if let Some(handshake) = handshake
            && let Some(tls) = control.data_tls()
            && !tls.accepts_data_connection(handshake, &stream)
        {
            let text = "The data connection must resume the TLS session of the control connection";
            return Err(Reply::new(522, text));
        }
        Ok(DataConnection { account, control, stream, written_in_clear: 0 })
    }

    pub async fn send_text(self, text: &[u8]) -> Result<(), Reply> {
        let mut data = self.open(Direction::Download).await?;
        data.send(text).await?;
        data.finish_sending().await;
        Ok(())
    }
}

impl DataConnection<'_> {
    pub fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }

    pub fn is_clear(&self) -> bool {
        matches!(self.stream, Stream::Clear(_))
    }

    /// The bytes that the socket has taken, also from a send that was broken off.
    pub fn written(&self) -> u64 {
        match &self.stream {
            Stream::Clear(_) => self.written_in_clear,
            Stream::Tls(stream) => stream.get_ref().0.written,
        }
    }

    /// How many of those the client has acknowledged.
    pub fn acknowledged(&self) -> io::Result<u64> {
        Ok(self.written().saturating_sub(socket::unacknowledged(self.socket())?))
    }

    pub async fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        let send = async {
            let Stream::Clear(socket) = &mut self.stream else {
                return self.stream.write(bytes).await;
            };
            while !bytes.is_empty() {
                self.written_in_clear += socket.write_buf(&mut bytes).await? as u64;
            }
            Ok(())
        };
        unless_aborted(self.account, self.control, send).await
    }

    /// Sends up to `length` bytes of a file over a connection that [is clear](Self::is_clear), and
    /// returns how many.
    pub async fn send_file(
        &mut self,
        file: &File,
        mut offset: u64,
        length: usize,
    ) -> Result<usize> {
        consume_budget().await;
        let socket = self.stream.socket();
        let send = || Ok(rustix::fs::sendfile(socket, file, Some(&mut offset), length)?);
        let send = socket.async_io(Interest::WRITABLE, send);
        let sent = unless_aborted(self.account, self.control, send).await?;
        self.written_in_clear += sent as u64;
        Ok(sent)
    }

    /// Waits for `work`, which must be safe to drop, unless the client sends `ABOR`.
    pub async fn unless_aborted(&mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            biased;
            result = work => result,
            () = self.control.wait_for_abort() => Err(FileError::Interrupted),
        }
    }

    /// Tells the client that this was all.
    pub async fn finish_sending(&mut self) {
        self.shutdown().await;
        if let Some(tls) = self.control.data_tls() {
            tls.note_ticket_delivered();
        }
    }

    /// Waits until the client has acknowledged what has been sent, but for the [`LAST_BYTES`].
    pub async fn wait_for_delivery(&mut self) -> Result<()> {
        let socket = self.stream.socket();
        let mut backoff = Backoff::with_limit(IDLE_TIMEOUT);
        let mut least = u64::MAX;
        loop {
            // This comes first, because a connection that ends in order is closed too.
            let is_closed = socket.peer_addr().is_err();
            let unacknowledged = socket::unacknowledged(socket)?;
            if unacknowledged <= LAST_BYTES {
                return Ok(());
            }
            if is_closed {
                return Err(FileError::Interrupted);
            }
            if unacknowledged < least {
                least = unacknowledged;
                backoff = Backoff::with_limit(IDLE_TIMEOUT);
            }
            let pause = async { backoff.wait().await.map_err(io::Error::other) };
            unless_aborted(self.account, self.control, pause).await?;
        }
    }

    /// Appends what has arrived to `buffer`. At the end of the data it appends nothing.
    pub async fn receive(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        unless_aborted(self.account, self.control, self.stream.read(buffer)).await?;
        Ok(())
    }

    /// Decides whether the end of the data was the end of the file.
    ///
    /// A client closes the data connection in the same way when it has sent everything and when it
    /// gives up. If it gives up, it also sends `ABOR` or drops the control connection, which may
    /// arrive until `deadline`. `QUIT` lets the transfer finish, as RFC 959 says in 4.1.1.
    pub async fn confirm_end(&mut self, deadline: Instant) -> Result<()> {
        // The runtime's timer would add up to a millisecond, and the session has its own thread.
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        // This lets the runtime see what has arrived.
        tokio::task::yield_now().await;
        let aborted = tokio::select! {
            biased;
            () = self.control.wait_for_abort() => true,
            () = std::future::ready(()) => false,
        };
        if aborted || self.control.was_dropped() { Err(FileError::Interrupted) } else { Ok(()) }
    }

    /// Discards what the client still sends, beside the reply that says why. If the connection were reset
    /// at once, the client would take that for a fault of the network, and might try again for ever.
    pub fn discard_rest(self) {
        let mut stream = self.stream;
        let discard = async move {
            let mut buffer = Vec::with_capacity(64 << 10);
            while stream.read(&mut buffer).await.is_ok_and(|count| count > 0) {
                buffer.clear();
            }
        };
        self.control.refused_upload = JoinSet::new();
        self.control.refused_upload.spawn(async { _ = timeout(DISCARD_TIMEOUT, discard).await });
    }

    /// An error is ignored, because the client may have closed its side already.
    pub async fn shutdown(&mut self) {
        drop(wait(self.account, self.stream.shutdown()).await);
    }
}
