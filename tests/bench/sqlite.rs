//! rosterd on SQLite, beside Redis and SQLite itself.

use std::time::Duration;

use rosterd_tests::{Client, Site, binary, run};
use rusqlite::Connection;

use crate::{
    accounts::{self, USERS, hash, home, name, random_user},
    measure::{Unit, closed_loop, command_time, compare, redis_benchmark, report},
};

pub fn beside_redis() {
    let site = accounts::site("sqlite:roster.db");
    let (server, _redis) = (site.serve("a"), accounts::start_redis(&site, "--appendonly no"));
    let (mut ours, mut theirs) = (server.client(), Client::unix(&site.path("redis.sock")).unwrap());
    for users in (0..USERS).collect::<Vec<_>>().chunks(1000) {
        let pairs: Vec<_> =
            users.iter().map(|&user| (format!("/users/{}/home", name(user)), home(user))).collect();
        redis::cmd("MSET").arg(&pairs).exec(&mut theirs.0).unwrap();
        let (paths, homes): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        assert_eq!(redis::cmd("MGET").arg(paths).query(&mut ours.0), Ok(homes));
    }
    for (work, options) in
        [("cached `GET`", "-n 200000"), ("cached `GET`, 16 pipelined", "-n 1500000 -P 16")]
    {
        let command = format!("{options} -r {USERS} GET /users/u__rand_int__@example.org/home");
        let rate = |socket| redis_benchmark(&site, socket, &command);
        compare(work, "Redis", "≥ 1", Unit::PerSecond, || rate("a.sock"), || rate("redis.sock"));
    }
}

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
        closed_loop(usize::MAX, || {
            let mut client = server.client();
            move |_| accounts::set_home(&mut client)
        })
    };
    // SQLite is fastest with one writer, which never waits for a lock.
    let theirs = || {
        let connection = direct(&site);
        let mut update = connection.prepare("UPDATE users SET home = ? WHERE name = ?").unwrap();
        let write = |_| {
            assert_eq!(
                update.execute([home(fastrand::usize(..1 << 39)), name(random_user())]),
                Ok(1)
            )
        };
        4000.0 * 1000.0 / crate::measure::time(|| (0..4000).for_each(write))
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

/// The time and the peak memory of a command.
pub fn cost(site: &Site, command: &[&str]) -> String {
    let mut timed = site.program("sh", &["-c", r#"exec time -f '%e %M' "$@" > /dev/null"#, "-"]);
    let ran = run(timed.arg(binary()).args(["--store", &site.store]).args(command), b"");
    assert_eq!(ran.status, 0, "{}", ran.err);
    let (seconds, kib) = ran.err.lines().last().unwrap().split_once(' ').unwrap();
    format!("{seconds} s, {} MiB", kib.parse::<u64>().unwrap() / 1024)
}

pub fn streaming() {
    for users in [USERS, 10 * USERS] {
        let site = Site::default();
        accounts::write_export(&site, users, hash);
        for command in [
            &["import", "users.jsonl"][..],
            &["export"],
            &["ls", "/users"],
            &["sum", "/users/*/credits/global"],
        ] {
            report(
                &format!("`{}` of {users} users on SQLite", command[0]),
                cost(&site, command),
                "flat memory",
            );
        }
    }
}
