//! FTP in the clear, beside Pure-FTPd, ProFTPD and vsftpd.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rosterd_tests::Ftp;

use crate::{
    file_servers::{FileServers, PASSWORD, Target, row},
    measure::{CONNECTIONS, closed_loop, time},
};

const LARGE: usize = 1 << 30;
const BLOCK: usize = 1 << 20;

pub fn login(target: Target, user: usize) -> Ftp {
    let mut client = Ftp::login(target.port, &target.user(user), PASSWORD);
    client.expect("TYPE I", "200");
    client
}

fn visits(target: Target) -> f64 {
    closed_loop(None, || {
        |turn: usize| {
            let mut client = login(target, turn % CONNECTIONS);
            assert_eq!(client.fetch("RETR small").unwrap().len(), 4096);
            client.expect("QUIT", "221");
        }
    })
}

/// MiB a second.
fn throughput(target: Target, command: &str, mut step: impl FnMut(&mut TcpStream)) -> f64 {
    let mut client = login(target, 0);
    let milliseconds = time(|| {
        let mut data = client.begin(command);
        (0..LARGE / BLOCK).for_each(|_| step(&mut data));
        assert_eq!(client.end(data), "226");
    });
    (LARGE / BLOCK) as f64 * 1000.0 / milliseconds
}

pub fn beside_peers() {
    let servers = FileServers::start();
    let site = &servers.site;
    row("FTP: connect, log in, fetch 4 KiB, quit", "≥ 6", &servers.ftp, visits);
    let block = Vec::from_iter((0..BLOCK).map(|_| fastrand::u8(..)));
    row("FTP: upload 1 GiB, in MiB", "≥ 1", &servers.ftp, |target| {
        drop(std::fs::remove_file(site.path("root/u0/large")));
        // Neither side should pay for what the other left the disk to do.
        rustix::fs::syncfs(std::fs::File::open(site.path("root")).unwrap()).unwrap();
        throughput(target, "STOR large", |data| data.write_all(&block).unwrap())
    });
    std::fs::File::open(site.path("root/u0/large")).unwrap().sync_all().unwrap();
    row("FTP: download 1 GiB, in MiB", "≥ 0.9", &servers.ftp, |target| {
        let mut block = vec![0; BLOCK];
        throughput(target, "RETR large", |data| data.read_exact(&mut block).unwrap())
    });
}
