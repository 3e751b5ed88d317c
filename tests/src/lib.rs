//! What the end-to-end tests and the benchmarks share: the real binary, and servers of their own.

mod browser;
mod build;
mod c;
mod database;
mod doors;
mod exchange;
mod ftp;
mod http_client;
pub mod ldap_client;
mod mail;
mod mail_clients;
mod pages;
mod postfix;
mod postfixadmin;
mod process;
mod proxy;
mod sftp;
mod site;
mod slapd;
mod web_session;

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    time::{Duration, Instant},
};

pub use browser::Browser;
pub use build::{binary, built, root};
pub use database::{Database, Engine};
pub use doors::{Doors, Said};
pub use exchange::{exchange, http_call, http_response};
pub use ftp::{Ftp, upload_with_curl};
pub use http_client::Address;
pub use mail::MailSystem;
pub use mail_clients::{Imap, Smtp};
pub use pages::{Page, Pages, authenticator_code};
pub use postfix::Postfix;
pub use postfixadmin::PostfixAdmin;
pub use process::{Process, Ran, run};
pub use proxy::Proxy;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
pub use sftp::{SSH_OPTIONS, Sftp};
pub use site::{Client, Server, Site};
pub use slapd::Slapd;
pub use web_session::WebSession;

/// Waits until `condition` gives something. It fails the test after a minute.
#[track_caller]
pub fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || if condition() { Some(()) } else { None });
}

/// A TCP port on loopback that is the caller's until this process ends.
///
/// A socket stays bound to it without listening. So the system hands the port to nobody else and
/// refuses connections to it, while a server that sets `SO_REUSEADDR` can listen there.
pub fn free_port() -> u16 {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
            .unwrap();
    net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = SocketAddrV4::try_from(net::getsockname(&socket).unwrap()).unwrap();
    std::mem::forget(socket);
    address.port()
}

/// Asserts that `text` has each of `parts` in it.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in {text:?}");
}
