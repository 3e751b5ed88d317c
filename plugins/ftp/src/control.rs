//! The control connection, which carries the client's commands and the server's replies.

use std::{io, sync::Arc, time::Duration};

use rosterd_file_area::{Account, FileError};
use tokio::{net::TcpStream, task::JoinSet, time::timeout};

use crate::{
    command::Command,
    data_port::Addresses,
    listing::Facts,
    reply::Reply,
    stream::Stream,
    tls::{ClientTls, TlsConfig},
};

/// The most input that may wait for an answer, and therefore the longest command.
const MAX_INPUT: usize = 8 << 10;

/// The input buffer grows by this much, so that an idle connection needs little memory.
const INPUT_STEP: usize = 1 << 10;

/// The most that a client may send from `AUTH TLS` until it has logged in. Without this limit,
/// rustls would buffer a handshake message of up to 64 KiB. A real handshake takes 2 or 3 KiB.
const MAX_TLS_INPUT_BEFORE_LOGIN: usize = 12 << 10;

/// How long a client may take to accept the last reply.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Control {
    pub ends: Addresses,
    stream: Stream,
    /// What has arrived and has not been answered.
    input: Vec<u8>,
    input_closed: bool,
    /// Present from `AUTH TLS` on.
    tls: Option<ClientTls>,
    /// Whether `PROT P` has asked for TLS on data connections.
    pub protects_data: bool,
    /// What `OPTS MLST` has asked for.
    pub facts: Facts,
    has_moved: bool,
    /// The task that discards the rest of the last upload that was refused. Dropping it ends that.
    pub refused_upload: JoinSet<()>,
}

/// Waits for a read from the client or a write to it. It fails if the client is idle for too
/// long, if the user's access ends, or if the server stops.
pub async fn wait<T>(
    account: &Account,
    io: impl Future<Output = io::Result<T>>,
) -> Result<T, FileError> {
    match account.unless_ended(timeout(IDLE_TIMEOUT, io)).await? {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(_)) | Err(_) => Err(FileError::Interrupted),
    }
}

impl Control {
    pub fn new(socket: TcpStream, ends: Addresses) -> Self {
        Self {
            ends,
            stream: Stream::Clear(socket),
            input: Vec::new(),
            input_closed: false,
            tls: None,
            protects_data: false,
            facts: Facts::ALL,
            has_moved: false,
            refused_upload: JoinSet::new(),
        }
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    /// The TLS state for the next data connection, if that is to be encrypted.
    pub fn data_tls(&mut self) -> Option<&mut ClientTls> {
        if self.protects_data { self.tls.as_mut() } else { None }
    }

    /// Makes the handshake. Commands that came before it are dropped, because anyone on the way
    /// could have added them.
    pub async fn start_tls(mut self, config: &Arc<TlsConfig>) -> io::Result<Self> {
        let Stream::Clear(socket) = self.stream else { return Ok(self) };
        let mut tls = ClientTls::new(config);
        let handshake = tls.control_handshake();
        self.stream = handshake.run(socket, Some(MAX_TLS_INPUT_BEFORE_LOGIN)).await?;
        tls.finish_control_handshake(handshake);
        self.tls = Some(tls);
        self.input.clear();
        Ok(self)
    }

    /// Hands the socket to the calling thread's runtime, and lifts the limit on input that applies
    /// before the login.
    pub fn move_to_this_thread(&mut self) -> io::Result<()> {
        self.has_moved = true;
        self.stream.lift_read_limit();
        self.stream.register_with_current_runtime()
    }

    /// Whether the socket has been on the thread of a session.
    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// Makes `command` the next one again.
    pub fn put_back(&mut self, command: &Command) {
        let line = [command.verb.as_bytes(), b" ", &command.argument, b"\r\n"].concat();
        self.input.splice(..0, line);
    }

    /// Reads more input. Returns false if there is no room for it, or the client has closed.
    async fn read_more(&mut self) -> bool {
        if self.input_closed || self.input.len() >= MAX_INPUT {
            return false;
        }
        if self.input.len() == self.input.capacity() {
            self.input.reserve_exact(INPUT_STEP);
        }
        if let Ok(0) | Err(_) = self.stream.read(&mut self.input).await {
            self.input_closed = true;
        }
        !self.input_closed
    }

    pub async fn command(&mut self) -> io::Result<Command> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.input) {
                let command = Command::parse(&self.input[..end]);
                self.input.drain(..=end);
                return Ok(command);
            }
            if !self.read_more().await {
                if self.input.len() >= MAX_INPUT {
                    self.reply(Reply::new(500, "The command is too long")).await?;
                }
                return Err(io::ErrorKind::NotConnected.into());
            }
        }
    }

    /// Whether a command with this verb has arrived and waits for its turn.
    fn has_queued(&self, verb: &str) -> bool {
        let lines = self.input.split_inclusive(|&byte| byte == b'\n');
        let mut complete_lines = lines.filter_map(|line| line.strip_suffix(b"\n"));
        complete_lines.any(|line| Command::parse(line).verb == verb)
    }

    /// Returns when `ABOR` has arrived. The command stays queued, and is answered after the transfer.
    pub async fn wait_for_abort(&mut self) {
        while !self.has_queued("ABOR") {
            if !self.read_more().await {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Whether the client has closed the connection without sending `QUIT`.
    pub fn was_dropped(&self) -> bool {
        self.input_closed && !self.has_queued("QUIT")
    }

    pub async fn reply(&mut self, reply: Reply) -> io::Result<()> {
        self.stream.write(reply.as_bytes()).await
    }

    /// Sends a last reply, if the client is still there to take it.
    pub async fn close_with(mut self, reply: Reply) {
        let close = async {
            self.reply(reply).await?;
            self.stream.shutdown().await
        };
        drop(timeout(CLOSE_TIMEOUT, close).await);
    }
}
