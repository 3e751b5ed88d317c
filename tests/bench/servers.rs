//! Many servers on one MariaDB: how far they lag, and what they cost it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use rosterd_tests::{Server, Site};

use crate::{
    accounts,
    mariadb::database,
    measure::{lag, percentile, report},
};

/// The time from a write's return on one server until another serves it, while all ten write.
fn lags(servers: &[Server]) -> Vec<f64> {
    let ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for server in servers {
            let (mut client, ended) = (server.client(), &ended);
            scope.spawn(move || {
                while !ended.load(Ordering::Relaxed) {
                    accounts::set_home(&mut client)
                }
            });
        }
        let probe = |from: usize| {
            let (mut writer, mut reader) =
                (servers[from].client(), servers[(from + 3) % servers.len()].client());
            let path = format!("/probes/{from}");
            let round = |round: u32| {
                std::thread::sleep(Duration::from_millis(fastrand::u64(..50)));
                lag(&mut writer, &mut reader, &path, &round.to_string())
            };
            (0..50).map(round).collect::<Vec<_>>()
        };
        let probes: Vec<_> =
            (0..servers.len()).map(|from| scope.spawn(move || probe(from))).collect();
        let lags = probes.into_iter().flat_map(|probe| probe.join().unwrap()).collect();
        ended.store(true, Ordering::Relaxed);
        lags
    })
}

pub fn on_one_store() {
    let database = database();
    let site: Site = accounts::site(&database.socket_url());
    let mut servers: Vec<_> = (0..10).map(|n| site.serve(&format!("s{n}"))).collect();
    let status = |name| {
        database
            .sql(&format!("SHOW GLOBAL STATUS LIKE '{name}'"))
            .split('\t')
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let (commits, began) = (status("Com_commit"), Instant::now());
    let lag = percentile(lags(&servers), 99);
    let commits = (status("Com_commit") - commits) / began.elapsed().as_secs_f64();
    report(
        &format!("sync lag at p99, 10 servers making {commits:.0} commits/s"),
        format!("{lag:.0} ms"),
        "≤ 100 ms",
    );

    servers.extend((10..50).map(|n| site.serve(&format!("s{n}"))));
    let (queries, ticks) = (status("Questions"), database.process().cpu_seconds());
    std::thread::sleep(Duration::from_secs(5));
    let (queries, core) =
        ((status("Questions") - queries) / 5.0, (database.process().cpu_seconds() - ticks) * 20.0);
    report(
        "MariaDB's load from 50 idle servers",
        format!(
            "{queries:.0} queries/s, {core:.0}% of a core, {} connections",
            status("Threads_connected") - 1.0
        ),
        "",
    );
}
