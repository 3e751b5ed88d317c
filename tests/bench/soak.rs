//! Twenty minutes of mixed work with a fault every half minute: nothing may grow.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use rosterd_tests::{Proxy, Server, wait_until};
use rustix::process::Signal;

use crate::{
    accounts::{self, home, name, random_user},
    dovecot::{self, PASSWORD},
    mariadb::database,
    measure::report,
};

const COUNTER: &str = "/counters/soak/n";

fn work(server: &Server, added: &AtomicI64) {
    let mut client = server.client();
    for _ in 0..200 {
        let (user, other) = (name(random_user()), format!("/files/{}", fastrand::u16(..1000)));
        let path = format!("/users/{user}/home");
        let reply = match fastrand::u8(..20) {
            0 => client.ask(&["SET", &path, &home(random_user())]),
            1 => client.ask(&["SET", &other, "x"]),
            2 => client.ask(&["DEL", &other]),
            3 => client.ask(&["LOGIN", &name(fastrand::usize(..500)), PASSWORD]),
            4 => client.ask(&["GET", &format!("/users/nobody{}", fastrand::u64(..))]),
            5..9 => {
                let reply = client.ask(&["INCR", COUNTER]);
                added.fetch_add(reply.parse::<i64>().is_ok().into(), Relaxed);
                reply
            }
            _ => client.ask(&["GET", &path]),
        };
        assert!(!reply.starts_with("-ERR") && reply != "-CLOSED", "{reply}");
        sleep(Duration::from_millis(4));
    }
}

pub fn with_faults() {
    let (mut database, hash) = (database(), dovecot::hash("SHA512-CRYPT"));
    let mut site = accounts::site_with(&database.socket_url(), |_| hash.clone());
    site.ok(&["set", COUNTER, "0"]);
    let link = Proxy::new(database.port);
    site.store = database.url_at(link.port);
    // A cache that fills in the first minutes, so that any growth after them is a leak.
    let server = site.serve_mounted("a", "cache_size: 32MiB");
    let (ended, added, began) = (AtomicBool::new(false), AtomicI64::new(0), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                while !ended.load(Relaxed) {
                    work(&server, &added)
                }
            });
        }
        for step in 1..=40 {
            match step % 4 {
                0 => server.signal(Signal::HUP),
                1 => link.lose_next_commit(),
                2 => {
                    database.kill();
                    database.start();
                }
                _ => {
                    database.process().signal(Signal::STOP);
                    sleep(Duration::from_secs(6));
                    database.process().signal(Signal::CONT);
                }
            }
            sleep(
                (began + Duration::from_secs(30 * step)).saturating_duration_since(Instant::now()),
            );
            if step % 8 == 0 {
                let files = std::fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
                let du = rosterd_tests::run(&mut site.program("du", &["-sk", "a.state"]), b"").ok();
                let figures = format!(
                    "{} MiB, {files} descriptors, journal {} KiB, {} change rows",
                    server.memory("VmRSS") >> 10,
                    du.split('\t').next().unwrap(),
                    database.sql("SELECT COUNT(*) FROM rosterd_changes"),
                );
                report(&format!("after {} minutes", step / 2), figures, "flat");
            }
        }
        ended.store(true, Relaxed);
    });
    let added = added.into_inner().to_string();
    wait_until("each add has counted once", || site.ok(&["get", COUNTER]) == added);
    report("adds acknowledged, and counted", added, "");
}
