//! Postfix's lookups, beside its mysql map.

use rosterd_tests::run;

use crate::{
    accounts::{self, USERS, hash, name, random_user},
    mariadb::{database, load_table},
    measure::{Unit, compare, start_idle_server, time},
};

pub fn beside_mysql_map() {
    const KEYS: usize = 30_000;
    let database = database();
    let site = accounts::site(&database.socket_url());
    load_table(&database, hash);
    let socket = database.site.path("mysql.sock");
    site.write("main.cf", "compatibility_level = 3.6");
    site.write("mysql.cf", format!("hosts = unix:{}\nuser = root\ndbname = roster\nquery = SELECT name FROM users WHERE name = '%s'", socket.display()));
    // Postfix waits for a configuration that is less than two seconds old.
    run(&mut site.program("touch", &["-d", "yesterday", "main.cf", "mysql.cf"]), b"").ok();
    let _server = accounts::serve(&site, "{name: postfix, listen: 'unix:a.sock'}");
    start_idle_server(&site.path("idle.sock"), "4:OK 1,".into());
    let rate = |table: &str, hits: bool| {
        let keys: String = (0..KEYS)
            .map(|_| {
                name(if hits { random_user() } else { fastrand::usize(USERS..1 << 39) }) + "\n"
            })
            .collect();
        let mut postmap = site.program(
            "/usr/sbin/postmap",
            &["-c", &site.path("").to_string_lossy(), "-q", "-", table],
        );
        let found = if hits || table.contains("idle") { KEYS } else { 0 };
        KEYS as f64 * 1000.0
            / time(|| assert_eq!(run(&mut postmap, keys.as_bytes()).out.lines().count(), found))
    };
    let mysql = format!("mysql:{}", site.path("mysql.cf").display());
    for (work, hits) in
        [("`postmap`, hits", true), ("`postmap`, recipients never seen before", false)]
    {
        for (peer, table, goal) in [
            ("Postfix's mysql map", &*mysql, "≥ 2"),
            ("a socketmap server that does no work", "socketmap:unix:idle.sock:m", "≥ 0.95"),
        ] {
            compare(
                work,
                peer,
                goal,
                Unit::PerSecond,
                || rate("socketmap:unix:a.sock:mailboxes", hits),
                || rate(table, hits),
            );
        }
    }
}
