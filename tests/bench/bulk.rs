//! The commands that go through a whole store, at 100,000 and a million accounts.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use rosterd_tests::{Database, Engine, Site, binary, run};

use crate::{
    accounts::{self, USERS, hash},
    measure::{lag, print_head},
};

/// The time and the peak memory of a command.
pub fn cost(site: &Site, command: &[&str]) -> String {
    let mut timed = site.program("sh", &["-c", r#"exec time -f '%e %M' "$@" > /dev/null"#, "-"]);
    let ran = run(timed.arg(binary()).args(["--store", &site.store]).args(command), b"");
    assert_eq!(ran.status, 0, "{}", ran.err);
    let (seconds, kib) = ran.err.lines().last().unwrap().split_once(' ').unwrap();
    format!("{:.1} s, {} MiB", seconds.parse::<f64>().unwrap(), kib.parse::<u64>().unwrap() >> 10)
}

/// The import's cost, and the longest that a write made meanwhile took to show on another server.
fn import(site: &Site) -> [String; 2] {
    let (servers, ended) = ([site.serve("a"), site.serve("b")], AtomicBool::new(false));
    let [mut writer, mut reader] = servers.each_ref().map(|server| server.client());
    let probe = || {
        let round = |round: u32| {
            std::thread::sleep(Duration::from_millis(fastrand::u64(100..300)));
            lag(&mut writer, &mut reader, "/probes/a", &round.to_string())
        };
        (0..).take_while(|_| !ended.load(Relaxed)).map(round).fold(0.0, f64::max)
    };
    std::thread::scope(|scope| {
        let lag = scope.spawn(probe);
        let cost = cost(site, &["import", "users.jsonl"]);
        ended.store(true, Relaxed);
        [cost, format!("{:.0} ms", lag.join().unwrap())]
    })
}

pub fn by_accounts() {
    print_head(&[
        "Store",
        "Accounts",
        "`import`",
        "Lag meanwhile",
        "`export`",
        "`copy`",
        "`sum`",
        "`find`",
    ]);
    for users in [USERS, 10 * USERS] {
        for store in ["SQLite", "MariaDB"] {
            let options = ["--innodb-buffer-pool-size=6G", "--innodb-log-file-size=1G"];
            let database = (store == "MariaDB").then(|| Database::new(Engine::MariaDb, &options));
            let site =
                database.as_ref().map_or_else(Site::default, |at| Site::on(&at.socket_url()));
            accounts::write_export(&site, users, hash);
            let imported = import(&site);
            let commands = [
                &["export"][..],
                &["copy", &site.store, "sqlite:copy.db"],
                &["sum", "/users/*/credits/global"],
                &["find", "/users/*/uid", "5000"],
            ];
            let cells = [&imported[..], &commands.map(|command| cost(&site, command))];
            println!("| {store} | {users} | {} |", cells.concat().join(" | "));
        }
    }
}
