//! What a connection costs before its login, and who is turned away.

use std::io::{Read, Write};

use rosterd_tests::assert_has;

use super::*;

/// The number of entries in a folder below `/proc/<id>`.
fn count(server: &Process, folder: &str) -> usize {
    std::fs::read_dir(format!("/proc/{}/{folder}", server.id())).unwrap().count()
}

fn ftp_threads(server: &Process) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.id())).unwrap().flatten();
    let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
    names.filter(|name| name.starts_with("ftp")).count()
}

/// A client that has begun a TLS handshake, and has sent `length` bytes of a 60,000-byte hello.
fn unfinished_handshake(port: u16, length: usize) -> TcpStream {
    let mut client = Ftp::connect(port).unwrap();
    client.expect("AUTH TLS", "234");
    let mut socket = client.into_socket();
    let mut hello = vec![0; length];
    hello[..4].copy_from_slice(&[1, 0, 0xea, 0x60]);
    for fragment in hello.chunks(4000) {
        let header = [[22, 3, 1].as_slice(), &(fragment.len() as u16).to_be_bytes()].concat();
        // The server may have closed the connection.
        drop(socket.write_all(&[&header, fragment].concat()));
    }
    socket
}

#[test]
#[ignore = "needs openssl"]
fn before_its_login_a_connection_costs_no_thread_one_descriptor_and_under_50_kib() {
    let pair = Pair::with_tls("max_pending_per_address: 1000");
    let (server, port) = (&pair.servers[0], pair.ports[0]);
    // A login upgrades a weak hash in the background, which takes more memory than all the clients.
    pair.site.run_with(&["user", "passwd", "amy", "--password-stdin"], PASSWORD).ok();
    let _first = pair.login(0, "amy");
    // The threads that note the login take memory too.
    wait_until("the login is noted", || {
        pair.site.run(&["get", "/users/amy/last_login"]).status == 0
    });
    let threads = ftp_threads(server);
    let descriptors = count(server, "fd");

    let memory_before = server.memory("RssAnon");
    let mut clients = Vec::new();
    for _ in 0..250 {
        clients.push(Ftp::connect(port).unwrap().into_socket());
        clients.push(unfinished_handshake(port, 12_000));
    }
    let kib_each = server.memory("RssAnon").saturating_sub(memory_before) / clients.len() as u64;
    assert!(kib_each < 50, "{kib_each} KiB");
    // The store and the recounts open and close a few descriptors of their own.
    assert!(count(server, "fd") < descriptors + clients.len() + 20);
    assert!(ftp_threads(server) <= threads + 1);
    drop(clients);
    wait_until("the descriptors are closed", || count(server, "fd") < descriptors + 20);
}

#[test]
#[ignore = "needs openssl"]
fn an_oversized_handshake_is_not_buffered() {
    let pair = Pair::with_tls("");
    let mut socket = unfinished_handshake(pair.ports[0], 50_000);
    // The login's own timeout must not be what ends the connection.
    socket.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
    if let Err(error) = socket.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
}

#[test]
fn the_thread_of_a_session_ends_with_it() {
    let pair = Pair::new(json!({"amy": {}}));
    let _first = pair.login(0, "amy");
    let before = ftp_threads(&pair.servers[0]);
    let clients = [(); 10].map(|()| pair.login(0, "amy"));
    assert!(ftp_threads(&pair.servers[0]) >= before + 10);
    drop(clients);
    wait_until("the threads have ended", || ftp_threads(&pair.servers[0]) <= before + 1);
}

#[test]
fn by_default_one_address_cannot_keep_the_others_out() {
    let pair = Pair::with_settings(json!({"amy": {}}), "max_connections: 200");
    let port = pair.ports[0];
    let idle = Vec::from_iter((0..200).map_while(|_| Ftp::connect(port)));
    assert!((16..=128).contains(&idle.len()), "{}", idle.len());
    assert_has(&Ftp::dial_from("127.0.0.1", port).reply(), &["421 "]);
    pair.servers[0].await_log("max_pending_per_address");

    let mut other = Ftp::dial_from("127.0.0.2", port);
    assert_has(&other.reply(), &["220 "]);
    assert_has(&other.try_login("amy", PASSWORD), &["230 "]);
    drop(idle);
    wait_until("the address is let in again", || Ftp::connect(port).is_some());
}

#[test]
fn sessions_have_a_limit_of_their_own_for_each_address() {
    let limits = "max_pending_per_address: 1, max_sessions_per_address: 2";
    let pair = Pair::with_settings(json!({"amy": {}}), limits);
    let try_login = |address| {
        let mut client = Ftp::dial_from(address, pair.ports[0]);
        client.reply();
        client.try_login("amy", PASSWORD)
    };
    let sessions = [(); 2].map(|()| pair.login(0, "amy"));
    assert_has(&try_login("127.0.0.1"), &["421 "]);
    assert_has(&try_login("127.0.0.2"), &["230 "]);
    drop(sessions);
    wait_until("the address may log in again", || try_login("127.0.0.1").starts_with("230"));
}

#[test]
fn a_client_beyond_max_connections_gets_421() {
    let pair = Pair::with_settings(json!({"amy": {}}), "max_connections: 1");
    let _only = pair.login(0, "amy");
    assert_has(&Ftp::dial_from("127.0.0.2", pair.ports[0]).reply(), &["421 "]);
}

#[test]
fn a_client_for_whom_no_thread_can_be_started_gets_421() {
    let pair = Pair::with_faults(json!({"amy": {}}));
    let mut first = pair.login(0, "amy");
    let fault = pair.site.write("fail-thread", "");
    assert_has(&Ftp::connect(pair.ports[0]).unwrap().try_login("amy", PASSWORD), &["421 "]);
    pair.servers[0].await_log("no thread can be started");
    first.expect("PWD", "257");
    std::fs::remove_file(fault).unwrap();
    pair.login(0, "amy");
}
