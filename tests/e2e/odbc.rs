//! The `odbc:` backend, through Debian's drivers for PostgreSQL and MariaDB.

use rosterd_tests::{
    Database, Engine, Proxy, Ran, Server, Site, assert_has, built, root, wait_until,
};
use rustix::process::Signal;

type Scenario = fn(&Site, &mut Database);

const SCENARIOS: [(&str, Scenario); 7] = [
    ("conformance", it_passes_the_conformance_suite),
    ("same tables", any_text_stays_text_and_the_native_backend_reads_the_same),
    ("start", five_servers_start_at_once_on_an_empty_database),
    ("hang", a_database_that_hangs_is_unavailable_in_time_and_leaves_no_thread_behind),
    ("lost reply", a_commit_whose_reply_is_lost_counts_once),
    ("passwords", no_password_is_shown),
    ("large commit", a_commit_of_many_records_is_whole),
];

fn run_scenarios(engine: Engine) {
    let mut database = Database::new(engine, &[]);
    for (name, scenario) in SCENARIOS {
        eprintln!("{name}");
        database.sql("DROP TABLE IF EXISTS rosterd_head, rosterd_records, rosterd_changes");
        scenario(&site_on(&database.odbc_url_at(database.port)), &mut database);
    }
}

#[test]
#[ignore = "needs MariaDB and its ODBC driver"]
fn mariadb_keeps_the_promises_through_odbc() {
    run_scenarios(Engine::MariaDb);
}

#[test]
#[ignore = "needs PostgreSQL and its ODBC driver"]
fn postgres_keeps_the_promises_through_odbc() {
    run_scenarios(Engine::Postgres);
}

#[test]
#[ignore = "needs dpkg and unixODBC"]
fn only_the_odbc_package_needs_unixodbc() {
    let site = Site::default();
    let shell = |line| rosterd_tests::run(&mut site.program("sh", &["-c", line]), b"").ok();
    let mut build = site.program(root().join("packaging/build-deb.sh"), &["--odbc"]);
    rosterd_tests::run(build.arg(site.path("")).env("ROSTERD_BIN", built("rosterd")), b"").ok();
    shell("dpkg -x rosterd_*.deb tree && dpkg -x rosterd-odbc_*.deb tree");
    let plugins =
        shell("tree/usr/bin/rosterd --plugin-dir tree/usr/lib/rosterd/plugins plugin list");
    assert_has(&plugins, &["plugins/librosterd_odbc.so"]);
    assert_has(&shell("dpkg -f rosterd-odbc_*.deb Depends"), &["libodbc2"]);
    assert!(!shell("dpkg -f rosterd_*.deb Depends; ldd tree/usr/bin/rosterd").contains("odbc"));
}

fn site_on(url: &str) -> Site {
    let site = Site::on(url);
    site.install("odbc", &built("librosterd_odbc.so"));
    site
}

/// Runs a command with the library, and with all that it logs.
fn run(site: &Site, args: &[&str]) -> Ran {
    let mut command = site.command(args);
    command.args(["--plugin-dir", "plugins"]).env("ROSTERD_LOG", "trace");
    rosterd_tests::run(&mut command, b"")
}

fn serve(site: &Site, name: &str) -> Server {
    let mounts = format!("plugin_dirs: [plugins]\nmounts: {{/: '{}'}}", site.store);
    let plugins = format!("plugins: [{{name: resp, listen: 'unix:{name}.sock'}}]");
    site.serve_config(name, &format!("{mounts}\n{plugins}"))
}

fn it_passes_the_conformance_suite(site: &Site, _: &mut Database) {
    run(site, &["ls"]).fails(75, &["does not exist"]);
    assert_has(&run(site, &["plugin", "test", &site.store]).ok(), &["checks passed"]);
}

fn any_text_stays_text_and_the_native_backend_reads_the_same(site: &Site, database: &mut Database) {
    let server = serve(site, "a");
    let native = Site::on(&database.url());
    // A driver looks for parameters, escapes, comments and the ends of statements.
    for text in ["?", "{fn now()}", "a; COMMIT", "--", "#", "*", "\"", "$$", "';", "\\", "é😀"] {
        let path = format!("/x{text}/{text}/value");
        for value in [text.to_owned(), format!("/* {text}\n\t\0")] {
            assert_eq!(server.ask(&["SET", &path, &value]), "OK", "{text}");
            assert_eq!(native.ok(&["get", &path]), value);
        }
    }
    assert_eq!(run(site, &["export"]).ok(), native.ok(&["export"]));
}

fn five_servers_start_at_once_on_an_empty_database(site: &Site, _: &mut Database) {
    std::thread::scope(|scope| {
        for name in (0..5).map(|n| format!("s{n}")) {
            scope.spawn(move || {
                assert_eq!(serve(site, &name).ask(&["SET", &format!("/up/{name}"), "1"]), "OK");
            });
        }
    });
    assert_eq!(run(site, &["sum", "/up/*"]).ok(), "5");
}

/// The threads of a server that belong to ODBC connections.
fn odbc_threads(server: &Server) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.id())).unwrap().flatten();
    let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
    names.filter(|name| name == "odbc\n").count()
}

fn a_database_that_hangs_is_unavailable_in_time_and_leaves_no_thread_behind(
    site: &Site,
    database: &mut Database,
) {
    let server = serve(site, "a");
    assert_eq!(server.ask(&["SET", "/users/john/n", "1"]), "OK");
    assert!(odbc_threads(&server) > 0);
    database.process().signal_all(Signal::STOP);
    std::thread::scope(|scope| {
        // The command hangs while it connects, and the server within a statement.
        scope.spawn(|| run(site, &["get", "/users/john/n"]).fails(75, &["in time"]));
        wait_until("the lease runs out", || server.ask(&["GET", "/users/amy"]) != "nil");
        assert_has(&server.ask(&["GET", "/users/amy"]), &["-TRYAGAIN", "in time"]);
    });
    database.process().signal_all(Signal::CONT);
    wait_until("it writes again", || server.ask(&["SET", "/users/john/n", "2"]) == "OK");

    // With the database gone, a write and the polls drop the connections that were in use.
    database.stop();
    wait_until("every thread has ended", || {
        assert!(server.ask(&["SET", "/users/amy/n", "1"]).starts_with('-'));
        odbc_threads(&server) == 0
    });
    database.start();
    assert_eq!(server.ask(&["SET", "/users/john/n", "3"]), "OK");
    assert_has(&server.log(), &["store unavailable", "Database=roster"]);
    assert!(!server.log().contains("p@ss") && !server.log().contains("panic"), "{}", server.log());
}

fn a_commit_whose_reply_is_lost_counts_once(_: &Site, database: &mut Database) {
    let proxy = Proxy::new(database.port);
    let site = site_on(&database.odbc_url_at(proxy.port));
    run(&site, &["set", "/users/john/n", "10"]).ok();
    proxy.lose_next_commit();
    assert_eq!(run(&site, &["take", "/users/john/n", "1"]).ok(), "9");
    proxy.await_sprung();
    assert_eq!(run(&site, &["get", "/users/john/n"]).ok(), "9");
}

fn no_password_is_shown(site: &Site, _: &mut Database) {
    let cases = [
        ("PWD={s3cret;}}x}", 75, "roster"),
        ("PWD=x;s3cret", 2, "cannot be read"),
        ("Options=x PWD=s3cret", 2, "cannot be read"),
        // The database's message quotes the user, whose name here is the password.
        ("UID=s3cret;PWD=s3cret", 75, "***"),
    ];
    for (credentials, status, message) in cases {
        let mut url = site.store.replace("PWD={p@ss}", credentials);
        if credentials.contains("UID") {
            url = url.replace("UID=roster;", "");
        }
        for command in [&["--store", &url, "ls"][..], &["plugin", "test", &url]] {
            let ran = run(site, command);
            assert!(!format!("{ran:?}").contains("s3cret"), "{ran:?}");
            ran.fails(status, &[message]);
        }
    }
}

fn a_commit_of_many_records_is_whole(site: &Site, _: &mut Database) {
    let server = serve(site, "a");
    let pairs: Vec<_> = (0..15_000).map(|n| (format!("/users/u{n}/n"), 1)).collect();
    // On a busy machine so large a write can miss its deadline. Even then it is whole or absent.
    wait_until("the write is taken", || {
        let taken = redis::cmd("MSET").arg(&pairs).exec(&mut server.client().0).is_ok();
        let sum = run(site, &["sum", "/users/*/n"]).ok();
        assert!(sum == "15000" || (sum == "0" && !taken), "{sum}");
        taken
    });
}
