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
const BASE: &str = "dc=example,dc=org";

pub fn rate(socket: &Path, user: impl Fn() -> usize + Sync) -> f64 {
    closed_loop(None, || {
        let (mut client, user) = (AuthClient::connect(socket), &user);
        move |_| client.log_in(user())
    })
}

pub fn beside_dovecot() {
    let database = database();
    let (sha, bcrypt) = (dovecot::hash("SHA512-CRYPT"), dovecot::hash("BLF-CRYPT -r 8"));
    let password = |user| if user < USERS / 2 { sha.clone() } else { bcrypt.clone() };
    let site = accounts::site_with(&database.socket_url(), password);
    load_table(&database, password);
    let http_port = free_port();
    let ldap_port = free_port();
    let plugins = format!(
        "{{name: dovecot-auth, listen: 'unix:a.sock'}}, \
         {{name: http, listen: '127.0.0.1:{http_port}', token: change-me}}, \
         {{name: ldap, listen: '127.0.0.1:{ldap_port}', base: '{BASE}'}}"
    );
    let server = accounts::serve(&site, &plugins);
    let _dovecots = [
        dovecot::on_sql(&site, &database),
        dovecot::on_rosterd(&site, http_port),
        dovecot::on_ldap(&site, ldap_port, BASE),
    ];
    let theirs = site.path("sql/client");
    let by_script = site.path("lua/client");
    let by_ldap = site.path("ldap/client");

    let repeated = |socket| rate(socket, || fastrand::usize(..REGULARS));
    for (work, goal, ours) in [
        ("repeated logins, auth socket", "≥ 25", &server.socket),
        ("repeated logins through Dovecot, by LDAP", "≥ 10", &by_ldap),
        ("repeated logins through Dovecot, by the script", "", &by_script),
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
