//! rosterd on SQLite, beside SQLite itself.

use std::time::Duration;

use rosterd_tests::Site;
use rusqlite::Connection;

use crate::{
    accounts::{self, USERS, hash, home, name, random_home, random_user},
    measure::{Unit, closed_loop, command_time, compare, rate},
};

fn direct(site: &Site) -> Connection {
    let connection = Connection::open(site.path("direct.db")).unwrap();
    connection.busy_timeout(Duration::from_secs(60)).unwrap();
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").unwrap();
    connection
}

pub fn beside_sqlite() {
    let site = accounts::site("sqlite:roster.db");
    let peer = direct(&site);
    peer.execute_batch("BEGIN; CREATE TABLE users (name PRIMARY KEY, password, home, uid, gid, quota, credits) WITHOUT ROWID").unwrap();
    for user in 0..USERS {
        let insert = "INSERT INTO users VALUES (?, ?, ?, 5000, 5000, 1073741824, 0)";
        peer.prepare_cached(insert).unwrap().execute([name(user), hash(user), home(user)]).unwrap();
    }
    peer.execute_batch("COMMIT").unwrap();
    drop(peer);

    let (get, select) = (
        format!("/users/{}/home", name(7)),
        format!("SELECT home FROM users WHERE name = '{}'", name(7)),
    );
    let ours = || command_time(&mut site.command(&["get", &get]), 100);
    let theirs = || command_time(&mut site.program("sqlite3", &["direct.db", &select]), 100);
    compare("`rosterd get`", "one `sqlite3` command", "≤ 2", Unit::Milliseconds, ours, theirs);

    let server = site.serve("a");
    let ours = || {
        closed_loop(None, || {
            let mut client = server.client();
            move |_| accounts::set_home(&mut client)
        })
    };
    // SQLite is fastest with one writer, which never waits for a lock.
    let theirs = || {
        let connection = direct(&site);
        let mut update = connection.prepare("UPDATE users SET home = ? WHERE name = ?").unwrap();
        rate(4000, || assert_eq!(update.execute([random_home(), name(random_user())]), Ok(1)))
    };
    compare(
        "durable `SET` on SQLite",
        "SQLite, a transaction each",
        "≥ 2",
        Unit::PerSecond,
        ours,
        theirs,
    );
}
