//! A SQLite file that is locked, damaged, missing or changed behind rosterd's back.

use rosterd_tests::{Server, Site, assert_has, wait_until};

fn two_users(settings: &str) -> (Site, Server) {
    let site = Site::default();
    site.ok(&["set", "/users", "--json", r#"{"cached": {"n": 1}, "cold": {"n": 2}}"#]);
    let server = site.serve_mounted("a", settings);
    assert_eq!(server.ask(&["GET", "/users/cached/n"]), "1");
    (site, server)
}

fn sql(site: &Site, statements: &str) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(site.path("roster.db")).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

#[test]
fn a_write_locked_database_refuses_writes_and_recovers() {
    let (site, server) = two_users("");
    let lock = sql(&site, "BEGIN IMMEDIATE");
    std::thread::scope(|scope| {
        scope.spawn(|| site.run(&["set", "/users/cold/n", "9"]).fails(75, &["locked"]));
        assert_has(&server.ask(&["SET", "/users/cold/n", "9"]), &["-TRYAGAIN", "locked"]);
    });
    assert_eq!(server.ask(&["GET", "/users/cold/n"]), "2");
    drop(lock);
    assert_eq!(server.ask(&["SET", "/users/cold/n", "3"]), "OK");
}

#[test]
fn a_server_starts_on_an_exclusively_locked_database_and_recovers() {
    let site = Site::default();
    site.ok(&["set", "/users/john/n", "1"]);
    let lock = sql(&site, "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE");
    let server = site.serve("a");
    assert_has(&server.ask(&["GET", "/users/nobody/n"]), &["-TRYAGAIN"]);
    drop(lock);
    server.await_value("/users/john/n", "1");
}

#[test]
fn a_missing_or_unreadable_database_is_unavailable_until_it_is_back() {
    let (site, server) = two_users("");
    std::fs::rename(site.path("roster.db"), site.path("away.db")).unwrap();
    wait_until("the lease runs out", || server.ask(&["GET", "/users/cached/x"]) != "nil");
    for command in [
        &["GET", "/users/cold/n"][..],
        &["GET", "/users/cached/x"],
        &["TREE.LS", "/users"],
        &["SET", "/a/b", "1"],
    ] {
        assert_has(&server.ask(command), &["-TRYAGAIN", "missing"]);
    }
    assert_eq!(
        [server.ask(&["GET", "/users/cached/n"]), server.ask(&["INCR", "/users/cached/n"])],
        ["1", "2"]
    );
    std::fs::create_dir(site.path("roster.db")).unwrap();
    assert_has(&server.ask(&["GET", "/users/nobody/n"]), &["-TRYAGAIN"]);
    std::fs::remove_dir(site.path("roster.db")).unwrap();
    std::fs::rename(site.path("away.db"), site.path("roster.db")).unwrap();
    assert_eq!(
        [server.ask(&["GET", "/users/cold/n"]), server.ask(&["GET", "/users/cached/x"])],
        ["2", "nil"]
    );
    wait_until("the add is flushed", || site.ok(&["get", "/users/cached/n"]) == "2");
    assert_eq!(server.log().matches("unavailable").count(), 1);
    assert_eq!(server.log().matches("available again").count(), 1);
}

#[test]
fn a_file_that_is_no_database_is_unavailable_and_left_alone() {
    let site = Site::default();
    site.write("roster.db", "not a database, and long enough to have a header of sorts".repeat(20));
    site.run(&["get", "/users/john"]).fails(75, &["not a database"]);
    site.run(&["set", "/users/john/a", "1"]).fails(75, &["not a database"]);
    assert!(site.read("roster.db").starts_with("not a database"));
}

#[test]
fn a_server_never_replaces_a_store_that_it_has_seen_with_an_empty_one() {
    let (site, mut server) = two_users("");
    server.stop();
    std::fs::remove_file(site.path("roster.db")).unwrap();
    let server = site.serve("a");
    assert_has(&server.ask(&["SET", "/users/john/n", "1"]), &["-TRYAGAIN", "used it before"]);
    assert!(!site.path("roster.db").exists());
}

#[test]
fn a_row_changed_by_hand_shows_after_cache_ttl_and_a_broken_one_fails_alone() {
    let (site, server) = two_users("cache_ttl: 200ms");
    sql(
        &site,
        r#"UPDATE rosterd_records SET body = CASE name WHEN 'cached' THEN '{"n": 5}' ELSE '{' END"#,
    );
    server.await_value("/users/cached/n", "5");
    assert_has(&server.ask(&["GET", "/users/cold/n"]), &["-TRYAGAIN", "/users/cold", "bad JSON"]);
    site.ok(&["set", "/users/cold", "--json", r#"{"n": 6}"#]);
    server.await_value("/users/cold/n", "6");
}

#[test]
fn a_newer_schema_is_refused() {
    let (site, server) = two_users("");
    sql(&site, "UPDATE rosterd_head SET version = 2");
    assert_has(&server.ask(&["SET", "/users/cold/n", "9"]), &["-TRYAGAIN", "schema version 2"]);
    site.run(&["get", "/users/cold/n"]).fails(75, &["schema version 2"]);
}
