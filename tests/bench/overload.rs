//! More work than a server can do, a flood of guesses, a slow database and idle clients.

use std::{
    os::unix::net::UnixStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use mysql::{Conn, Opts, OptsBuilder};
use rosterd_tests::{Client, Proxy, Site};

use crate::{
    accounts::{self, USERS, get_home, hash, name, random_user},
    chart::{self, Curve},
    crowd::{Served, Wire, crowd, offer},
    dovecot::{self, AuthClient, PASSWORD, PEER},
    logins,
    mariadb::{database, load_table, resp_rate, select_rate},
    measure::{Unit, compare, median, percentile, report, time},
};

const AUTH: &str = "{name: dovecot-auth, listen: 'unix:a.sock'}";
const RESP: &str = "{name: resp, listen: 'unix:r.sock'}";
/// Too small for more than a few records, so that every read goes to the database.
const COLD: &str = "cache_size: 4KiB";

/// Offers each multiple of `capacity`, and reports the worst from the capacity on.
fn sweep(name: &str, capacity: f64, mut offer: impl FnMut(f64) -> Served) -> Curve {
    let points =
        Vec::from_iter([0.5, 1.0, 2.0, 5.0, 10.0].map(|load| (load, offer(load * capacity))));
    let rates = || points.iter().map(|(_, served)| served.per_second);
    let (peak, least) = (rates().fold(0.0, f64::max), rates().skip(1).fold(f64::MAX, f64::min));
    let p99 = points.iter().map(|(_, served)| served.p99).fold(0.0, f64::max);
    let figure = format!("{:.0}% of {peak:.0}/s, p99 {p99:.0} ms", 100.0 * least / peak);
    report(&format!("{name}, at 1 to 10 times capacity"), figure, "≥ 90%, ≤ 1000 ms");
    let point =
        |(load, served): &(f64, Served)| (*load, [served.per_second / capacity, served.p99]);
    Curve { name: name.into(), points: points.iter().map(point).collect() }
}

pub fn beyond_capacity() {
    let (database, bcrypt) = (database(), dovecot::hash("BLF-CRYPT -r 8"));
    let mut site = accounts::site_with(&database.socket_url(), |_| bcrypt.clone());
    load_table(&database, |_| bcrypt.clone());
    let next = AtomicUsize::new(0);
    let (server, user) = (accounts::serve(&site, AUTH), || next.fetch_add(1, Relaxed));
    let capacity = median((0..7).map(|_| logins::rate(&server.socket, user)).collect());
    let login = |_| dovecot::request(user(), PASSWORD, "127.0.0.1");
    let ours =
        sweep("first logins", capacity, |rate| offer(&server.socket, Wire::Auth, rate, login));
    drop(server);
    let theirs = sweep(&format!("first logins, {PEER}"), capacity, |rate| {
        let _dovecot = dovecot::on_sql(&site, &database);
        offer(&site.path("sql/client"), Wire::Auth, rate, login)
    });

    // On a narrow link the database is the limit, and not the cores that it shares with the clients.
    let link = Proxy::new(database.port);
    link.set_bandwidth(500e3);
    site.store = database.url_at(link.port);
    let get = |turn| format!("GET /users/{}/home\r\n", name(turn * 7919 % USERS));
    let read = |rate| offer(&site.serve_mounted("a", COLD).socket, Wire::Resp, rate, get);
    let reads = sweep("uncached reads", read(4000.0).per_second, read);
    chart::overload(&[ours, theirs, reads]);
}

pub fn flood() {
    let site = Site::default();
    site.run_with(&["user", "add", "model", "--password-stdin"], PASSWORD).ok();
    let argon = site.ok(&["get", "/users/model/password"]);
    let site = accounts::site_with("sqlite:roster.db", |_| argon.clone());
    let server = accounts::serve(&site, &format!("{AUTH}, {RESP}"));
    let (mut regular, mut reader) =
        (AuthClient::connect(&server.socket), Client::unix(&site.path("r.sock")).unwrap());
    regular.log_in(0);
    let (ended, guesses) = (AtomicBool::new(false), AtomicUsize::new(0));
    let guess = || {
        guesses.fetch_add(1, Relaxed);
        let remote = std::net::Ipv4Addr::from(0x0a00_0000 | fastrand::u32(..1 << 24)).to_string();
        let password = fastrand::u64(..).to_string();
        (!ended.load(Relaxed)).then(|| dovecot::request(random_user(), &password, &remote))
    };
    let mut waits = (Vec::new(), Vec::new());
    let lasted = time(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| crowd(&server.socket, Wire::Auth, 256, guess));
            let probe = |_| {
                std::thread::sleep(Duration::from_millis(5));
                (time(|| regular.log_in(0)), time(|| get_home(&mut reader, 0)))
            };
            waits = (0..2000).map(probe).unzip();
            ended.store(true, Relaxed);
        })
    });
    let rate = guesses.into_inner() as f64 * 1000.0 / lasted;
    let during = format!("while 256 connections make {rate:.0} guesses/s");
    for (work, waits) in [("remembered login", waits.0), ("cached lookup", waits.1)] {
        report(
            &format!("{work} at p99, {during}"),
            format!("{:.1} ms", percentile(waits, 99)),
            "≤ 10 ms",
        );
    }
    report("peak memory meanwhile", format!("{} MiB", server.memory("VmHWM") >> 10), "≤ 300 MiB");
}

pub fn slow_database() {
    let database = database();
    let (mut site, link) = (accounts::site(&database.socket_url()), Proxy::new(database.port));
    load_table(&database, hash);
    site.store = database.url_at(link.port);
    let server = site.serve_mounted("a", COLD);
    let reads = || resp_rate(&server, None, |client, _| get_home(client, random_user()));
    let threads_after_load = || {
        (0..5).for_each(|_| _ = reads());
        let status = site.ok(&["--config", "a.yaml", "status"]);
        let row = status.lines().find(|row| row.starts_with("read ")).unwrap();
        row.split_whitespace().nth(4).unwrap().to_owned()
    };
    let before = threads_after_load();
    link.set_latency(20);
    let during = threads_after_load();
    // With a connection for each client nobody ever queues, so no fixed pool does better.
    let url = Opts::from_url(site.store.split('?').next().unwrap()).unwrap();
    let best = || {
        select_rate(|| Conn::new(OptsBuilder::from_opts(url.clone()).prefer_socket(false)).unwrap())
    };
    let work = "uncached `GET`, with 20 ms added to each query";
    compare(work, "a connection for each client", "≥ 0.8", Unit::PerSecond, reads, best);
    link.set_latency(0);
    let after = threads_after_load();
    report(
        "read threads before, during and after",
        format!("{before}, {during}, {after}"),
        "given back",
    );
}

pub fn idle_connections() {
    let site = Site::default();
    let server = site.serve("a");
    let before = server.memory("VmRSS");
    let greet = |_| {
        let mut stream = UnixStream::connect(&server.socket).unwrap();
        std::io::Write::write_all(&mut stream, b"PING\r\n").unwrap();
        std::io::Read::read_exact(&mut stream, &mut [0; 7]).unwrap();
        stream
    };
    let _clients = Vec::from_iter((0..10_000).map(greet));
    let cost = (server.memory("VmRSS") - before) >> 10;
    report("10,000 idle connections", format!("{cost} MiB"), "≤ 100 MiB");
}
