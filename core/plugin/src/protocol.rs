//! The contract of a protocol: bytes in, bytes out. The host owns the sockets.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _},
};

use crate::{Host, Result, fields::Field};

/// A feature that clients reach by a socket.
///
/// No method may block. The futures run in the host, so they cannot use an async runtime's timers
/// or sockets; they can await [`Host`] and channels.
///
/// ```
/// use rosterd_plugin::{
///     Host, Path, Protocol, Result,
///     protocol::{Flow, Frame, Listener, NoSettings},
/// };
///
/// rosterd_plugin::export_protocol!(exists, Exists);
///
/// /// Takes a name on each line, and says whether there is such a user.
/// struct Exists(Host);
///
/// impl Protocol for Exists {
///     type Settings = NoSettings;
///     type Connection = ();
///
///     fn start(host: Host, _: NoSettings, _: &Listener) -> Result<Self> {
///         Ok(Self(host))
///     }
///
///     fn frame(&self, _: &mut (), input: &[u8]) -> Frame {
///         Frame::line(input)
///     }
///
///     async fn answer(&self, _: &mut (), line: &[u8], out: &mut Vec<u8>) -> Flow {
///         let name = String::from_utf8_lossy(line);
///         let Ok(user) = Path::new(["users", name.trim_end()]) else { return Flow::Close };
///         out.extend(match self.0.exists(&user).await {
///             Ok(true) => &b"yes\n"[..],
///             Ok(false) => b"no\n",
///             Err(_) => b"try later\n",
///         });
///         Flow::Continue
///     }
/// }
///
/// # fn main() -> Result<()> {
/// let server = rosterd_testkit::TestServer::start(ROSTERD_PLUGIN, "{}")?;
/// server.add_user("amy", "secret")?;
/// assert_eq!(server.send("amy\nbob\n")?, "yes\nno\n");
/// # Ok(())
/// # }
/// ```
pub trait Protocol: Send + Sync + Sized + 'static {
    /// The plugin's keys in the configuration file. With `#[serde(deny_unknown_fields)]`, a
    /// mistyped key is an error that gives its line.
    type Settings: DeserializeOwned;
    /// What is remembered about one client.
    type Connection: Send + Default;

    /// The plugin's own fields in the tree. They are then checked in every write, commands included.
    fn fields() -> Vec<Field> {
        Vec::new()
    }

    /// Finds what is wrong with the settings, and leaves no trace. `rosterd check` calls only this, and
    /// a server calls it before `start`.
    ///
    /// Unless you write it, the settings need only fit their type.
    fn check_settings(_host: Host, _settings: Self::Settings, _listener: &Listener) -> Result<()> {
        Ok(())
    }

    /// Starts an instance for one listener.
    fn start(host: Host, settings: Self::Settings, listener: &Listener) -> Result<Self>;

    /// A client connected, over TCP if `peer` is known. Any greeting goes to `out`.
    fn connect(&self, _peer: Option<IpAddr>, _out: &mut Vec<u8>) -> Self::Connection {
        Self::Connection::default()
    }

    /// Finds the end of the request at the start of `input`. After [`Frame::Incomplete`], the same
    /// input comes again with more behind it.
    fn frame(&self, connection: &mut Self::Connection, input: &[u8]) -> Frame;

    /// Answers one request.
    fn answer(
        &self,
        connection: &mut Self::Connection,
        request: &[u8],
        out: &mut Vec<u8>,
    ) -> impl Future<Output = Flow> + Send;

    /// The bytes that the connection has allocated to keep input that it has consumed, such as the
    /// commands of a transaction. They count towards the host's limit on the memory of all clients.
    fn buffered(&self, _connection: &Self::Connection) -> usize {
        0
    }

    /// For a protocol that frames a request in several pieces: whether the last piece left the
    /// request unfinished. The host's deadline for a request then covers all its pieces.
    fn is_in_request(&self, _connection: &Self::Connection) -> bool {
        false
    }

    /// Says "try later" in place of an answer that panicked.
    fn unavailable(&self, _out: &mut Vec<u8>) -> Flow {
        Flow::Close
    }

    /// What the host sends to a client that it has no capacity for, and before it ends a connection
    /// itself, as it does when it stops.
    fn turned_away(&self, _out: &mut Vec<u8>) {}

    /// Whether `request` may begin before the replies that `answer` deferred have been sent.
    fn overlaps(&self, _connection: &Self::Connection, _request: &[u8]) -> bool {
        false
    }

    /// Sends the replies that `answer` deferred, so that pipelined writes can share a commit.
    fn settle(
        &self,
        _connection: &mut Self::Connection,
        _out: &mut Vec<u8>,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Whether the client is waiting for [`Protocol::announce`].
    fn announces(&self, _connection: &Self::Connection) -> bool {
        false
    }

    /// Waits for something to send that is not a reply. The future is dropped when input arrives.
    fn announce(
        &self,
        _connection: &mut Self::Connection,
        _out: &mut Vec<u8>,
    ) -> impl Future<Output = Flow> + Send {
        std::future::pending()
    }
}

/// The settings of a feature that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// Refuses a setting that is present but empty, as `${NAME}` is when the variable holds nothing.
/// Such a setting would otherwise read as `None` or as an empty path, which can switch a rule off.
///
/// ```
/// # use rosterd_plugin::{json, protocol::not_empty};
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     #[serde(default, deserialize_with = "not_empty")]
///     token: Option<String>,
/// }
/// assert!(json::parse(br#"{"token": ""}"#)?.decode::<Settings>().is_err());
/// assert!(json::parse(b"{}")?.decode::<Settings>().is_ok_and(|read| read.token.is_none()));
/// # Ok::<(), rosterd_plugin::Error>(())
/// ```
pub fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Option::<T>::deserialize(input)?
        .ok_or_else(|| D::Error::custom("it is empty, and needs a value"))
}

/// Where an instance listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// A TCP port, which any local user can reach; none for a unix socket, which its mode guards.
    pub tcp: Option<SocketAddr>,
    /// The folder that relative paths in the settings start from.
    pub folder: PathBuf,
}

impl Listener {
    /// Whether only this machine can connect: it is a unix socket, or on loopback.
    pub fn is_local(&self) -> bool {
        self.tcp.is_none_or(|address| address.ip().to_canonical().is_loopback())
    }
}

/// What is at the start of the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A request of this many bytes.
    Request(usize),
    /// The start of a request.
    Incomplete,
    /// No request: send these bytes and close.
    Broken(Vec<u8>),
}

/// What becomes of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It stays open.
    Continue,
    /// It closes once the output is sent.
    Close,
}

impl Frame {
    /// Frames a request that is one line of at most 64 KiB, its line feed included.
    pub fn line(input: &[u8]) -> Self {
        const LIMIT: usize = 64 << 10;
        match input.iter().take(LIMIT).position(|&byte| byte == b'\n') {
            Some(end) => Self::Request(end + 1),
            None if input.len() < LIMIT => Self::Incomplete,
            None => Self::Broken(Vec::new()),
        }
    }
}
