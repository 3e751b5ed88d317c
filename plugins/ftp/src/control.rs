//! A second handle on the control socket that libunftp reads, to watch it and to close it.

use std::{io, os::fd::OwnedFd, time::Duration};

use nix::{
    libc,
    sys::socket::{getsockopt, sockopt::GetStruct},
};
use rustix::net::{self, SendFlags, Shutdown};
use tokio::{io::Interest, net::TcpStream};

/// libunftp buffers a line of any length, so a client may send only so much between two replies.
const UNANSWERED: u64 = 64 << 10;
/// Limits what libunftp can read between two looks.
const WINDOW: usize = 8 << 10;
/// How long the commands of a client that has stopped sending may still take.
const LINGER: Duration = Duration::from_secs(5);

/// The start of Linux's `tcp_info`, which ends in the bytes acknowledged and the bytes received.
#[derive(Clone, Copy)]
struct TcpInfo;
type Counts = [u64; 17];
nix::getsockopt_impl!(TcpInfo, libc::IPPROTO_TCP, libc::TCP_INFO, Counts, GetStruct<Counts>);

pub struct Control(TcpStream);

impl Control {
    /// Gives the handle for libunftp too.
    pub fn new(socket: OwnedFd) -> io::Result<(Self, TcpStream)> {
        net::sockopt::set_socket_recv_buffer_size(&socket, WINDOW)?;
        let second = TcpStream::from_std(socket.try_clone()?.into())?;
        Ok((Self(second), TcpStream::from_std(socket.into())?))
    }

    /// Returns when the client has gone, or has sent an endless line. libunftp can miss the first:
    /// pipelined commands can leave it waiting for itself.
    pub async fn spent(&self) -> io::Result<()> {
        let (mut replied, mut answered) = (0, 0);
        while !self.0.ready(Interest::READABLE).await?.is_read_closed() {
            // The bytes are libunftp's to read. This only asks to be woken for the next ones.
            drop(
                self.0
                    .try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())),
            );
            let [.., acknowledged, received] = getsockopt(&self.0, TcpInfo)?;
            if acknowledged != replied {
                (replied, answered) = (acknowledged, received);
            } else if received - answered > UNANSWERED {
                return Err(io::Error::other("a command is too long"));
            }
        }
        tokio::time::sleep(LINGER).await;
        Ok(())
    }

    /// Sends a reply past libunftp, which is possible only without TLS.
    pub fn say(&self, reply: &str) {
        _ = net::send(&self.0, reply.as_bytes(), SendFlags::NOSIGNAL);
    }

    pub fn close(&self) {
        _ = net::shutdown(&self.0, Shutdown::Both);
    }
}
