//! Lookups, logins and sessions, beside Postfix's mysql map, Dovecot's SQL passdb and Redis.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_tests::{Database, Process, Site, free_port, root, run};

use crate::{
    accounts::{self, USERS, hash, name, random_user},
    mariadb::{database, load_table},
    measure::{Unit, closed_loop, compare, redis_benchmark, time},
};

/// A socketmap server that gives one answer to whatever it reads.
fn start_idle_map(socket: &Path) {
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            while client.read(&mut [0; 512]).is_ok_and(|size| size > 0)
                && client.write_all(b"4:OK 1,").is_ok()
            {}
        }
    });
}

pub fn postmap() {
    const KEYS: usize = 30_000;
    let database = database();
    let site = accounts::site(&database.socket_url());
    load_table(&database, hash);
    let socket = database.site.path("mysql.sock");
    site.write("main.cf", "compatibility_level = 3.6");
    site.write("mysql.cf", format!("hosts = unix:{}\nuser = root\ndbname = roster\nquery = SELECT name FROM users WHERE name = '%s'", socket.display()));
    // Postfix waits for a configuration that is less than two seconds old.
    run(&mut site.program("touch", &["-d", "yesterday", "main.cf", "mysql.cf"]), b"").ok();
    let _server = site.serve_config(
        "a",
        &format!(
            "mounts: {{/: '{}'}}\nplugins: [{{name: postfix, listen: 'unix:a.sock'}}]",
            site.store
        ),
    );
    start_idle_map(&site.path("idle.sock"));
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
            ("a socketmap server that does no work", "socketmap:unix:idle.sock:m", "≥ 0.85"),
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

/// Dovecot with only its auth service, on `<name>/client`.
fn start_dovecot(site: &Site, name: &str, settings: &str) -> Process {
    let folder = site.path(name);
    let common = format!(
        "protocols =\nssl = no\nbase_dir = {0}\nstate_dir = {0}\nlog_path = /dev/stderr\nuserdb {{\ndriver = static\n}}\n\
         service auth {{\nunix_listener client {{\nmode = 0666\n}}\n}}\n",
        folder.display()
    );
    let config = site.write(&format!("{name}.conf"), common + settings);
    let mut dovecot = Process::start(
        site.program("/usr/sbin/dovecot", &["-F", "-c"]).arg(config),
        site.path(&format!("{name}.log")),
    );
    dovecot.await_ready(|_| UnixStream::connect(folder.join("client")).is_ok());
    dovecot
}

/// Logins over an auth socket, as Postfix makes them.
fn login_rate(socket: &Path, user: impl Fn() -> usize + Sync) -> f64 {
    static CLIENTS: AtomicUsize = AtomicUsize::new(1);
    closed_loop(usize::MAX, || {
        let (mut stream, mut line, user) =
            (BufReader::new(UnixStream::connect(socket).unwrap()), String::new(), &user);
        write!(
            stream.get_mut(),
            "VERSION\t1\t0\nCPID\t{}\n",
            CLIENTS.fetch_add(1, Ordering::Relaxed)
        )
        .unwrap();
        (&mut stream).lines().find(|line| line.as_ref().unwrap() == "DONE");
        move |turn| {
            let message = BASE64_STANDARD.encode(format!("\0{}\0secret", name(user())));
            let request = format!(
                "AUTH\t{}\tPLAIN\tservice=smtp\tnologin\trip=127.0.0.1\tno-penalty\tresp={message}\n",
                turn + 1
            );
            stream.get_mut().write_all(request.as_bytes()).unwrap();
            line.clear();
            stream.read_line(&mut line).unwrap();
            assert!(line.starts_with("OK"), "{line}");
        }
    })
}

fn sql_passdb(site: &Site, database: &Database) -> String {
    let query = "SELECT name AS user, password FROM users WHERE name = '%u'";
    let socket = database.site.path("mysql.sock");
    let sql = format!(
        "driver = mysql\nconnect = host={} dbname=roster user=root\ndefault_pass_scheme = CRYPT\npassword_query = {query}\n",
        socket.display()
    );
    let passdb =
        format!("passdb {{\ndriver = sql\nargs = {}\n}}\n", site.write("sql.conf", sql).display());
    passdb + "auth_cache_size = 100M\nauth_cache_verify_password_with_worker = yes\n"
}

pub fn logins() {
    const REGULARS: usize = 200;
    let (database, port) = (database(), free_port());
    let site = Site::on(&database.socket_url());
    run(&mut site.program("chmod", &["755", "."]), b"").ok();
    let scheme = |options: &str| {
        let made = run(
            site.program("doveadm", &["-c", "/dev/null", "pw", "-p", "secret", "-s"])
                .args(options.split(' ')),
            b"",
        )
        .ok();
        made.split_once('}').unwrap().1.to_owned()
    };
    let (sha, bcrypt) = (scheme("SHA512-CRYPT"), scheme("BLF-CRYPT -r 8"));
    let password = |user| if user < USERS / 2 { sha.clone() } else { bcrypt.clone() };
    accounts::write_export(&site, USERS, password);
    site.ok(&["import", "users.jsonl"]);
    load_table(&database, password);
    let plugins = format!(
        "[{{name: dovecot-auth, listen: 'unix:a.sock'}}, {{name: http, listen: '127.0.0.1:{port}', token: change-me}}]"
    );
    let server =
        site.serve_config("a", &format!("mounts: {{/: '{}'}}\nplugins: {plugins}", site.store));
    let script = std::fs::read_to_string(root().join("plugins/http/dovecot/rosterd.lua"))
        .unwrap()
        .replace("8425", &port.to_string());
    let lua = format!(
        "passdb {{\ndriver = lua\nargs = file={} blocking=no\n}}\n",
        site.write("rosterd.lua", script).display()
    );
    let _dovecots = [
        start_dovecot(&site, "sql", &sql_passdb(&site, &database)),
        start_dovecot(&site, "lua", &lua),
    ];
    let (theirs, through) = (site.path("sql/client"), site.path("lua/client"));

    let peer = "Dovecot, cache on, verification in workers";
    let repeated = |socket| login_rate(socket, || fastrand::usize(..REGULARS));
    compare(
        "repeated logins, auth socket",
        peer,
        "≥ 25",
        Unit::PerSecond,
        || repeated(&server.socket),
        || repeated(&theirs),
    );
    compare(
        "repeated logins through Dovecot",
        peer,
        "≥ 5",
        Unit::PerSecond,
        || repeated(&through),
        || repeated(&theirs),
    );
    for (work, from) in
        [("first logins, SHA512-CRYPT", REGULARS), ("first logins, bcrypt at cost 8", USERS / 2)]
    {
        let next = AtomicUsize::new(from);
        let first = |socket| login_rate(socket, || next.fetch_add(1, Ordering::Relaxed));
        compare(work, peer, "≥ 1", Unit::PerSecond, || first(&server.socket), || first(&theirs));
    }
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
