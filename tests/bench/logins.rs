//! Logins, beside Dovecot's SQL passdb.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use rosterd_tests::free_port;

use crate::{
    accounts::{self, USERS},
    dovecot::{self, AuthClient, PEER},
    mariadb::{database, load_table},
    measure::{Unit, closed_loop, compare},
};

/// The users who log in again and again.
const REGULARS: usize = 200;

pub fn rate(socket: &Path, user: impl Fn() -> usize + Sync) -> f64 {
    closed_loop(None, || {
        let (mut client, user) = (AuthClient::connect(socket), &user);
        move |_| client.log_in(user())
    })
}

pub fn beside_dovecot() {
    let (database, port) = (database(), free_port());
    let (sha, bcrypt) = (dovecot::hash("SHA512-CRYPT"), dovecot::hash("BLF-CRYPT -r 8"));
    let password = |user| if user < USERS / 2 { sha.clone() } else { bcrypt.clone() };
    let site = accounts::site_with(&database.socket_url(), password);
    load_table(&database, password);
    let http = format!("{{name: http, listen: '127.0.0.1:{port}', token: change-me}}");
    let server =
        accounts::serve(&site, &format!("{{name: dovecot-auth, listen: 'unix:a.sock'}}, {http}"));
    let _dovecots = [dovecot::on_sql(&site, &database), dovecot::on_rosterd(&site, port)];
    let (theirs, through) = (site.path("sql/client"), site.path("lua/client"));

    let repeated = |socket| rate(socket, || fastrand::usize(..REGULARS));
    for (work, goal, ours) in [
        ("repeated logins, auth socket", "≥ 25", &server.socket),
        ("repeated logins through Dovecot", "≥ 10", &through),
    ] {
        compare(work, PEER, goal, Unit::PerSecond, || repeated(ours), || repeated(&theirs));
    }
    for (work, from) in
        [("first logins, SHA512-CRYPT", REGULARS), ("first logins, bcrypt at cost 8", USERS / 2)]
    {
        let next = AtomicUsize::new(from);
        let first = |socket| rate(socket, || next.fetch_add(1, Ordering::Relaxed));
        compare(work, PEER, "≥ 1", Unit::PerSecond, || first(&server.socket), || first(&theirs));
    }
}
