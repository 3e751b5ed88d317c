//! Finding a free port for a passive data connection.

use std::{io, net::IpAddr, ops::RangeInclusive};

use async_trait::async_trait;
use libunftp::options::Binder;
use tokio::net::TcpSocket;

/// Tries the whole range, where libunftp gives up after nine random ports.
#[derive(Debug)]
pub struct AnyFreePort;

#[async_trait]
impl Binder for AnyFreePort {
    async fn bind(&mut self, address: IpAddr, ports: RangeInclusive<u16>) -> io::Result<TcpSocket> {
        let first = fastrand::u16(ports.clone());
        for port in (first..=*ports.end()).chain(*ports.start()..first) {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            // Two sockets can be bound to one port: only listening makes it ours.
            if socket.bind((address, port).into()).is_ok()
                && rustix::net::listen(&socket, 1).is_ok()
            {
                return Ok(socket);
            }
        }
        log::warn!("ftp: every port in `passive_ports` is in use");
        Err(io::ErrorKind::AddrInUse.into())
    }
}
