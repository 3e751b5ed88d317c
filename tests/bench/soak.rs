//! Twenty minutes of mixed work with a fault every half minute: nothing may grow.
//! `BENCH_MINUTES` gives it another length.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use rosterd_tests::{Proxy, Server, Site, WebSession, free_port, upload_with_curl, wait_until};
use rustix::process::Signal;

use crate::{
    accounts::{self, home, name, random_user},
    dovecot::{self, PASSWORD},
    mariadb::database,
    measure::report,
};

const COUNTER: &str = "/counters/soak/n";
/// The users that the domain with a limit may have.
const LIMIT: usize = 20;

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

/// The writes that bring others with them: users who come and go in a group and in a domain that is
/// mostly full, a session on the web pages, and an upload.
fn change_accounts_and_files(site: &Site, server: &Server, ftp_port: u16) {
    let path = format!("/users/u{}@limited.example", fastrand::usize(..2 * LIMIT));
    let reply = match fastrand::u8(..3) {
        0 => server.ask(&["DEL", &path]),
        _ => server.ask(&["TREE.SET", &path, r#"{"groups": ["members"]}"#]),
    };
    assert!(!reply.starts_with("-ERR") || reply.contains("limits/users"), "{reply}");

    let socket = site.path("web.sock");
    let visitor = name(fastrand::usize(..500));
    if let Some(session) = WebSession::log_in(&socket, &visitor, PASSWORD) {
        session.log_out(&socket, &format!("/users/{visitor}"));
    }
    let file = format!("file{}", fastrand::u8(..100));
    let content = vec![0; fastrand::usize(..100_000)];
    upload_with_curl(site, ftp_port, &format!("uploader:{PASSWORD}"), &file, &content);
    sleep(Duration::from_millis(100));
}

fn check_accounts_and_files(site: &Site) {
    let in_domain = site.ok(&["user", "list", "--domain", "limited.example"]);
    assert!((1..=LIMIT).contains(&in_domain.lines().count()), "{in_domain}");
    assert_eq!(site.ok(&["user", "list", "--group", "members"]), in_domain);
    wait_until("the usage is that of the files", || {
        let files = site.path("root/uploader").read_dir().unwrap().flatten();
        let bytes: u64 = files.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        site.ok(&["get", "/users/uploader/usage/ftp/bytes"]) == bytes.to_string()
    });
}

pub fn with_faults() {
    let (mut database, hash) = (database(), dovecot::hash("SHA512-CRYPT"));
    let mut site = accounts::site_with(&database.socket_url(), |_| hash.clone());
    site.ok(&["set", COUNTER, "0"]);
    site.ok(&["set", "/groups/members/quota/bytes", "1G"]);
    site.ok(&["domain", "add", "limited.example", "--max-users", &LIMIT.to_string()]);
    site.run_with(&["user", "add", "uploader", "--password-stdin"], PASSWORD).ok();
    site.ok(&["set", "/users/uploader/quota/bytes", "500M"]);
    let link = Proxy::new(database.port);
    site.store = database.url_at(link.port);
    // The cache fills and the history is pruned in the first minutes, so any growth after them is a leak.
    let mount = format!("{{store: {:?}, cache_size: 32MiB, history: 2m}}", site.store);
    let ftp_port = free_port();
    let plugins = format!(
        "{{name: resp, listen: 'unix:a.sock'}}, {{name: web, listen: 'unix:web.sock'}}, \
         {{name: ftp, listen: '127.0.0.1:{ftp_port}', root: root}}"
    );
    let server = site.serve_config("a", &format!("mounts: {{/: {mount}}}\nplugins: [{plugins}]"));
    let (ended, added, began) = (AtomicBool::new(false), AtomicI64::new(0), Instant::now());
    let minutes: u64 = std::env::var("BENCH_MINUTES").map_or(20, |text| text.parse().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                while !ended.load(Relaxed) {
                    work(&server, &added)
                }
            });
        }
        scope.spawn(|| {
            while !ended.load(Relaxed) {
                change_accounts_and_files(&site, &server, ftp_port);
            }
        });
        for step in 1..=2 * minutes {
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
            if step % 8 == 0 || step == 2 * minutes {
                let files = std::fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
                let du = rosterd_tests::run(&mut site.program("du", &["-sk", "a.state"]), b"").ok();
                let figures = format!(
                    "{} MiB, {files} descriptors, journal {} KiB, {} change rows, {} other rows",
                    server.memory("VmRSS") >> 10,
                    du.split('\t').next().unwrap(),
                    database.sql("SELECT COUNT(*) FROM rosterd_changes"),
                    database.sql("SELECT COUNT(*) FROM rosterd_records"),
                );
                report(&format!("after {} minutes", step / 2), figures, "flat");
            }
        }
        ended.store(true, Relaxed);
    });
    let added = added.into_inner().to_string();
    wait_until("each add has counted once", || site.ok(&["get", COUNTER]) == added);
    check_accounts_and_files(&site);
    report("adds acknowledged, and counted", added, "");
}
