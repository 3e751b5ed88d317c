//! A listening socket: binding it safely, and deciding who gets in.

use std::{
    fs, io,
    net::IpAddr,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rosterd_plugin::{Error, Result};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixSocket, UnixStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};

use crate::config::{Address, Feature};

const BACKLOG: u32 = 4096;

enum Socket {
    /// With the file to remove at the end.
    Unix(UnixListener, PathBuf),
    Tcp(TcpListener),
}

/// A client that was let in.
pub enum Stream {
    Unix(UnixStream),
    Tcp(TcpStream, IpAddr),
}

pub struct Listener {
    socket: Socket,
    feature: Feature,
    room: Arc<Semaphore>,
    /// When a refusal was last logged.
    complained: Option<Instant>,
}

impl Listener {
    pub fn bind(feature: &Feature) -> Result<Self> {
        let socket = match &feature.listen.0 {
            Address::Unix(path) => bind_unix(path, feature),
            Address::Tcp(address) => (|| {
                let socket =
                    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_reuseaddr(true)?;
                socket.bind(*address)?;
                socket.listen(BACKLOG).map(Socket::Tcp)
            })(),
        };
        let socket = socket.map_err(|error| {
            Error::from(error).at(format_args!("cannot listen on {}", feature.listen.0))
        })?;
        let room = Arc::new(Semaphore::new(feature.max_connections() as usize));
        Ok(Self { socket, feature: feature.clone(), room, complained: None })
    }

    /// The address, with the port that the system chose if it was 0.
    pub fn address(&self) -> Address {
        let bound = if let Socket::Tcp(listener) = &self.socket {
            listener.local_addr().ok()
        } else {
            None
        };
        bound.map_or_else(|| self.feature.listen.0.clone(), Address::Tcp)
    }

    /// The next client that may come in, and its place among `max_connections`.
    pub async fn accept(&mut self) -> (Stream, OwnedSemaphorePermit) {
        loop {
            let stream = match &self.socket {
                Socket::Unix(listener, _) => {
                    listener.accept().await.map(|(stream, _)| Stream::Unix(stream))
                }
                Socket::Tcp(listener) => listener.accept().await.map(|(stream, peer)| {
                    drop(stream.set_nodelay(true));
                    Stream::Tcp(stream, peer.ip().to_canonical())
                }),
            };
            match (stream, Arc::clone(&self.room).try_acquire_owned()) {
                (Ok(Stream::Tcp(_, peer)), _) if !self.allows(peer) => {
                    self.complain(format_args!("{peer} is not in allow_from"))
                }
                (Ok(stream), Ok(place)) => return (stream, place),
                (Ok(_), Err(_)) => self.complain(format_args!("max_connections is reached")),
                (Err(error), _) => {
                    // Out of file descriptors, most likely: the client stays in the backlog meanwhile.
                    self.complain(format_args!("{error}"));
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }

    fn allows(&self, peer: IpAddr) -> bool {
        self.feature
            .allow_from
            .as_ref()
            .is_none_or(|networks| networks.iter().any(|network| network.0.0.contains(&peer)))
    }

    fn complain(&mut self, reason: impl std::fmt::Display) {
        if self.complained.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
            self.complained = Some(Instant::now());
            log::warn!("{} refuses connections: {reason}", self.feature.listen.0);
        }
    }

    /// Stops listening. The future ends when every client has gone.
    pub fn close(self) -> impl Future<Output = ()> {
        let (room, all) = (Arc::clone(&self.room), self.feature.max_connections());
        async move { drop(room.acquire_many(all).await) }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            drop(fs::remove_file(path));
        }
    }
}

/// The id of a group that is given by name or by number.
pub fn group_id(group: &str) -> io::Result<u32> {
    let named = || {
        nix::unistd::Group::from_name(group)?
            .map(|group| group.gid.as_raw())
            .ok_or_else(|| io::Error::other(format!("there is no group called {group:?}")))
    };
    group.parse().or_else(|_| named())
}

fn bind_unix(path: &Path, feature: &Feature) -> io::Result<Socket> {
    let group = feature.group.as_deref().map(group_id).transpose()?;
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    let nobody_listens = || {
        std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
    };
    if is_socket && nobody_listens() {
        fs::remove_file(path)?;
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // Nobody can connect before `listen`, so the umask's mode is never in force.
    fs::set_permissions(
        path,
        fs::Permissions::from_mode(feature.mode.map_or(0o600, |mode| mode.0.0)),
    )?;
    std::os::unix::fs::lchown(path, None, group)?;
    Ok(Socket::Unix(socket.listen(BACKLOG)?, path.into()))
}
