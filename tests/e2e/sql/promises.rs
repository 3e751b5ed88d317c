//! The promises, through starts, races, outages and failovers.

use rosterd_tests::{Database, Engine, Proxy, Site, assert_has, wait_until};
use rustix::process::Signal;

use super::{Scenario, warm};

pub const SCENARIOS: [(&str, Scenario); 9] = [
    ("conformance", it_passes_the_conformance_suite_by_socket_and_by_tls),
    ("start", ten_servers_start_at_once_on_an_empty_database),
    ("names", names_behave_as_on_sqlite_whatever_the_default_charset),
    ("credits", racing_servers_are_granted_exactly_the_credits_there_are),
    ("resync", a_server_resyncs_after_pruning_and_after_a_restore),
    ("outage", an_outage_is_unavailable_and_the_first_request_after_it_succeeds),
    ("lost reply", a_commit_whose_reply_is_lost_is_found_again),
    ("frozen writer", a_frozen_server_does_not_keep_the_write_lock),
    ("failover", writes_resume_after_a_failover_leaves_connections_on_a_replica),
];

fn it_passes_the_conformance_suite_by_socket_and_by_tls(site: &Site, database: &mut Database) {
    site.run(&["ls"]).fails(75, &["does not exist"]);
    for url in [database.socket_url(), database.tls_url("ca")] {
        assert_has(&site.ok(&["plugin", "test", &url]), &["checks passed"]);
    }
    let untrusted = site.run(&["--store", &database.tls_url("stranger"), "ls"]);
    assert!(!untrusted.err.contains("p%40ss"));
    untrusted.fails(75, &["certificate"]);
    site.run(&["--store", &format!("{}&ssl=yes", database.url()), "ls"]).fails(2, &["parameter"]);
}

fn ten_servers_start_at_once_on_an_empty_database(site: &Site, _: &mut Database) {
    std::thread::scope(|scope| {
        for name in (0..10).map(|n| format!("s{n}")) {
            scope.spawn(move || {
                assert_eq!(site.serve(&name).ask(&["SET", &format!("/up/{name}"), "1"]), "OK")
            });
        }
    });
    assert_eq!(site.ok(&["sum", "/up/*"]), "10");
}

fn names_behave_as_on_sqlite_whatever_the_default_charset(site: &Site, _: &mut Database) {
    let names = ["Bob", "bob", "bob ", "ß", "ss", "\u{e9}", "e\u{301}", "中文", "😀", "😁"];
    let exports = [&site.store, "sqlite:roster.db"].map(|store| {
        for (collection, name) in
            ["users", "files"].iter().flat_map(|collection| names.map(|name| (collection, name)))
        {
            site.ok(&["--store", store, "set", &format!("/{collection}/{name}/seen/-"), name]);
        }
        site.ok(&["--store", store, "export"])
    });
    assert_eq!((exports[0].lines().count(), &exports[0]), (18, &exports[1]));
}

fn racing_servers_are_granted_exactly_the_credits_there_are(site: &Site, _: &mut Database) {
    site.ok(&[
        "set",
        "/users",
        "--json",
        r#"{"pool": {"n": 500}, "amy": {"n": 1000}, "bob": {"n": 1000}}"#,
    ]);
    let mut servers = ["a", "b", "c"].map(|name| site.serve(name));
    let race = |racer: usize| {
        let (mut client, mut granted) = (servers[racer % 3].client(), 0);
        let [from, to] = if racer.is_multiple_of(2) {
            ["/users/amy/n", "/users/bob/n"]
        } else {
            ["/users/bob/n", "/users/amy/n"]
        };
        while client.ask(&["TAKE", "/users/pool/n", "1"]) != "nil" {
            granted += 1;
            redis::pipe()
                .atomic()
                .cmd("TAKE")
                .arg(from)
                .arg(1)
                .incr(to, 1)
                .exec(&mut client.0)
                .unwrap();
            client.ask(&["INCR", "/users/pool/granted"]).parse::<i64>().unwrap();
        }
        granted
    };
    let granted = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..12).map(|racer| scope.spawn(move || race(racer))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum::<i32>()
    });
    servers.iter_mut().for_each(|server| assert_eq!(server.stop(), 0));
    assert_eq!((granted, site.ok(&["sum", "/users/*/n"])), (500, "2000".into()));
    assert_eq!(site.ok(&["get", "/users/pool/granted"]), "500");
}

fn a_server_resyncs_after_pruning_and_after_a_restore(site: &Site, database: &mut Database) {
    let server = warm(site);
    database.sql("CREATE TABLE saved_records AS SELECT * FROM rosterd_records; CREATE TABLE saved_changes AS SELECT * FROM rosterd_changes");
    server.signal(Signal::STOP);
    site.ok(&["set", "/users/john/n", "2"]);
    // The entry of a commit far in the future, so that the next one prunes all before it.
    database.sql("INSERT INTO rosterd_changes VALUES (131071, 1, '')");
    site.ok(&["set", "/users/amy/n", "1"]);
    assert_eq!(database.sql("SELECT MIN(revision) FROM rosterd_changes"), "131071");
    server.signal(Signal::CONT);
    server.await_value("/users/john/n", "2");
    let restore = ["records", "changes"].map(|t| {
        format!("DELETE FROM rosterd_{t}; INSERT INTO rosterd_{t} SELECT * FROM saved_{t};")
    });
    database.sql(&format!("BEGIN; {} COMMIT", restore.concat()));
    server.await_value("/users/john/n", "1");
}

fn an_outage_is_unavailable_and_the_first_request_after_it_succeeds(
    site: &Site,
    database: &mut Database,
) {
    let server = warm(site);
    assert_eq!(server.ask(&["SET", "/users/amy/n", "1"]), "OK");
    let close_idle = match database.engine {
        Engine::Postgres => {
            "SELECT 'SELECT pg_terminate_backend(' || pid || ');' FROM pg_stat_activity WHERE usename = 'roster'"
        }
        _ => {
            "SELECT CONCAT('KILL ', id, ';') FROM information_schema.processlist WHERE user = 'roster'"
        }
    };
    // A running server would close its other connections as soon as it has met a dead one.
    server.signal(Signal::STOP);
    database.sql(&database.sql(close_idle));
    server.signal(Signal::CONT);
    assert_eq!(
        [server.ask(&["SET", "/users/amy/n", "2"]), server.ask(&["GET", "/users/bob"])],
        ["OK", "nil"]
    );

    database.stop();
    let late = site.serve("late");
    wait_until("the lease runs out", || {
        server.ask(&["GET", "/users/bob"]).starts_with("-TRYAGAIN")
    });
    assert_has(&server.ask(&["SET", "/users/john/n", "9"]), &["-TRYAGAIN"]);
    assert_eq!(
        [server.ask(&["GET", "/users/john/n"]), server.ask(&["INCR", "/users/john/n"])],
        ["1", "2"]
    );
    database.start();
    assert_eq!(
        [server.ask(&["GET", "/users/bob"]), server.ask(&["SET", "/users/amy/n", "3"])],
        ["nil", "OK"]
    );
    assert_eq!(late.ask(&["GET", "/users/john/n"]), "2");
    let lines = |text| server.log().matches(text).count();
    assert_eq!(
        (lines("store unavailable"), lines("store available again"), lines("p%40ss")),
        (1, 1, 0)
    );

    database.process().signal_all(Signal::STOP);
    assert_has(&server.ask(&["GET", "/users/carl"]), &["-TRYAGAIN", "in time"]);
    assert_eq!(server.ask(&["GET", "/users/john/n"]), "2");
    database.process().signal_all(Signal::CONT);
    assert_eq!(server.ask(&["SET", "/users/amy/n", "4"]), "OK");
}

fn a_commit_whose_reply_is_lost_is_found_again(_: &Site, database: &mut Database) {
    let proxy = Proxy::new(database.port);
    let site = Site::on(&database.url_at(proxy.port));
    site.ok(&["set", "/users/john/n", "10"]);
    proxy.lose_next_commit();
    assert_eq!(site.ok(&["take", "/users/john/n", "1"]), "9");
    proxy.await_sprung();
    assert_eq!(site.ok(&["get", "/users/john/n"]), "9");
}

fn a_frozen_server_does_not_keep_the_write_lock(site: &Site, database: &mut Database) {
    let proxy = Proxy::new(database.port);
    let own = Site::on(&database.url_at(proxy.port));
    let (frozen, other) = (warm(&own), site.serve("b"));
    // With its cached record out of date, the server commits under the lock.
    database.sql(r#"UPDATE rosterd_records SET body = '{"n":"7"}' WHERE name = 'john' "#);
    proxy.trap("FOR UPDATE", frozen.freezer());
    std::thread::scope(|scope| {
        scope.spawn(|| frozen.ask(&["SET", "/users/john/frozen", "1"]));
        proxy.await_sprung();
        wait_until("the lock is free", || other.ask(&["SET", "/users/john/n", "2"]) == "OK");
        frozen.signal(Signal::CONT);
    });
    frozen.await_value("/users/john/n", "2");
}

fn writes_resume_after_a_failover_leaves_connections_on_a_replica(_: &Site, old: &mut Database) {
    let (new, proxy) = (Database::new(old.engine, &[]), Proxy::new(old.port));
    let site = Site::on(&old.url_at(proxy.port));
    let server = warm(&site);
    assert_eq!(server.ask(&["SET", "/users/john/n", "2"]), "OK");
    site.ok(&["copy", &old.url(), &new.url()]);
    if old.engine == Engine::Postgres {
        old.sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
    } else {
        old.sql("SET GLOBAL read_only = 1");
    }
    wait_until("the replica is refused", || {
        server.ask(&["GET", "/users/nobody"]).contains("read-only")
    });
    for scope in ["/", "/users"] {
        site.run(&["ls", scope]).fails(75, &["read-only"]);
    }
    proxy.lead_to(new.port);
    assert_eq!(server.ask(&["SET", "/users/john/n", "3"]), "OK");
    assert_eq!(site.ok(&["--store", &new.url(), "get", "/users/john/n"]), "3");
}
