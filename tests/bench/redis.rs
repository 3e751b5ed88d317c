//! Cached reads and web sessions, beside Redis.

use rosterd_tests::{Client, Site};

use crate::{
    accounts::{self, USERS, home, name},
    mariadb::database,
    measure::{Unit, compare, redis_benchmark},
};

pub fn cached_reads() {
    let database = database();
    let site = accounts::site(&database.socket_url());
    let (server, _redis) = (site.serve("a"), accounts::start_redis(&site, "--appendonly no"));
    let (mut ours, mut theirs) = (server.client(), Client::unix(&site.path("redis.sock")).unwrap());
    for users in (0..USERS).collect::<Vec<_>>().chunks(1000) {
        let pairs: Vec<_> =
            users.iter().map(|&user| (format!("/users/{}/home", name(user)), home(user))).collect();
        ::redis::cmd("MSET").arg(&pairs).exec(&mut theirs.0).unwrap();
        let (paths, homes): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        assert_eq!(::redis::cmd("MGET").arg(paths).query(&mut ours.0), Ok(homes));
    }
    let get = |socket, options| {
        let command = format!("{options} -r {USERS} GET /users/u__rand_int__@example.org/home");
        redis_benchmark(&site, socket, &command)
    };
    let (plain, pipelined) = ("-n 200000", "-n 1500000 -P 16");
    for (work, options) in [("cached `GET`", plain), ("cached `GET`, 16 pipelined", pipelined)] {
        let rate = |socket| get(socket, options);
        compare(work, "Redis", "≥ 1", Unit::PerSecond, || rate("a.sock"), || rate("redis.sock"));
    }
    // The most that these clients get from a server that has nothing to look up.
    let ping = || redis_benchmark(&site, "redis.sock", &format!("{plain} PING"));
    compare("cached `GET`", "Redis, `PING`", "", Unit::PerSecond, || get("a.sock", plain), ping);
}

pub fn sessions() {
    let site = Site::default();
    let _servers = (
        site.serve_config("a", "plugins: [{name: sessions, listen: 'unix:a.sock'}]"),
        accounts::start_redis(&site, "--appendonly no"),
    );
    let key = "PHPREDIS_SESSION:0123456789abcd__rand_int__";
    for (work, command) in [
        ("session writes, 1 kB", format!("SETEX {key} 1440 {}", "x".repeat(1000))),
        ("session reads, 1 kB", format!("GET {key}")),
    ] {
        let rate =
            |socket| redis_benchmark(&site, socket, &format!("-n 150000 -r {USERS} {command}"));
        compare(work, "Redis", "≥ 1", Unit::PerSecond, || rate("a.sock"), || rate("redis.sock"));
    }
}
