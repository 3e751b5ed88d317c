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

/// Transfers the large file, and gives the milliseconds that took.
fn transfer(target: Target, command: &str, mut step: impl FnMut(&mut TcpStream)) -> f64 {
    let mut client = login(target, 0);
    time(|| {
        let mut data = client.begin(command);
        (0..LARGE / BLOCK).for_each(|_| step(&mut data));
        assert_eq!(client.end(data), "226");
    })
}

fn mebibytes_a_second(milliseconds: f64) -> f64 {
    (LARGE >> 20) as f64 * 1000.0 / milliseconds
}

pub fn beside_peers() {
    let servers = FileServers::start();
    let site = &servers.site;
    row("FTP: connect, log in, fetch 4 KiB, quit", "≥ 6", &servers.ftp, visits);
    let block = Vec::from_iter((0..BLOCK).map(|_| fastrand::u8(..)));
    let large = site.path("root/u0/large");
    let upload = |target| {
        drop(std::fs::remove_file(&large));
        // Neither side should pay for what the other left the disk to do.
        rustix::fs::syncfs(std::fs::File::open(site.path("root")).unwrap()).unwrap();
        transfer(target, "STOR large", |data| data.write_all(&block).unwrap())
    };
    row("FTP: upload 1 GiB, in MiB, synced", "≥ 1", &servers.ftp, |target| {
        mebibytes_a_second(upload(target) + time(|| target.sync_if_peer(&large)))
    });
    row("FTP: the same, but the peer does not sync", "", &servers.ftp, |target| {
        mebibytes_a_second(upload(target))
    });
    std::fs::File::open(&large).unwrap().sync_all().unwrap();
    row("FTP: download 1 GiB, in MiB", "≥ 0.9", &servers.ftp, |target| {
        let mut block = vec![0; BLOCK];
        mebibytes_a_second(transfer(target, "RETR large", |data| {
            data.read_exact(&mut block).unwrap()
        }))
    });
}
