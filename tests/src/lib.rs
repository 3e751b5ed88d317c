//! What the end-to-end tests and the benchmarks share: the real binary, and servers of their own.

mod build;
mod c;
mod database;
mod doors;
mod exchange;
mod ftp;
mod mail;
mod process;
mod proxy;
mod site;

use std::time::{Duration, Instant};

pub use build::{binary, built, root};
pub use database::{Database, Engine};
pub use doors::{Doors, Said};
pub use exchange::{exchange, http_call, http_response};
pub use ftp::Ftp;
pub use mail::MailSystem;
pub use process::{Process, Ran, run};
pub use proxy::Proxy;
pub use site::{Client, Server, Site};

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
    wait_for(what, || condition().then_some(()));
}

/// A TCP port on loopback that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Asserts that `text` has each of `parts` in it.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in {text:?}");
}
