//! Finding a free port for a passive data connection.

use std::{io, net::IpAddr, ops::RangeInclusive};

use tokio::net::{TcpListener, TcpSocket};

pub fn listen(address: IpAddr, ports: RangeInclusive<u16>) -> Option<(TcpListener, u16)> {
    let bind = |port| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.bind((address, port).into())?;
        socket.listen(4).map(|listener| (listener, port))
    };
    let first = fastrand::u16(ports.clone());
    let mut tries = (first..=*ports.end()).chain(*ports.start()..first).map(bind);
    let bound = tries
        .find(|bound| !bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse));
    let bound = bound.unwrap_or_else(|| Err(io::Error::other("all of `passive_ports` are in use")));
    bound.inspect_err(|error| log::warn!("ftp: no port for a transfer: {error}")).ok()
}
