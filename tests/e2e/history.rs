//! `history` and `undo`, as an operator uses them.

use rosterd_tests::{Client, Site, assert_has, free_port, http_call, run, wait_until};
use serde_json::{Value, json};

/// The SHA-256 of "old", which a login upgrades.
const WEAK_HASH: &str =
    "{SHA256.HEX}cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4";

/// Newest first.
pub fn history(site: &Site, path: &str) -> Vec<Value> {
    let lines = site.ok(&["history", "--json", path]);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn last_id(site: &Site) -> String {
    history(site, "/")[0]["id"].as_str().unwrap().into()
}

fn record(site: &Site, path: &str) -> Value {
    serde_json::from_str(&site.ok(&["get", path, "--json"])).unwrap()
}

pub fn logs_in(site: &Site, user: &str, password: &str) -> bool {
    site.run_with(&["user", "check", user, "--password-stdin"], password).status == 0
}

fn export_of_users(count: usize, fields: &str) -> String {
    let line = |number| format!("{{\"path\":\"/users/u{number:05}\",\"value\":{{{fields}}}}}\n");
    (0..count).map(line).collect()
}

#[test]
fn the_history_says_who_changed_what_through_every_interface() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/password", "{PLAIN}old"]);
    let mut behind_sudo = site.command(&["set", "/users/amy/quota/bytes", "1k"]);
    run(behind_sudo.env("SUDO_USER", "operator"), b"").ok();
    let port = free_port();
    let server = site.serve_config(
        "a",
        &format!(
            "plugins: [{{name: resp, listen: '127.0.0.1:{port}', token: secret}}, {{name: http, listen: 'unix:a.sock', token: secret}}]"
        ),
    );
    let mut client = Client::connect(&format!("redis://:secret@127.0.0.1:{port}")).unwrap();
    assert_eq!(client.ask(&["SET", "/users/amy/quota/bytes", "2k"]), "OK");
    assert_eq!(client.ask(&["INCRBY", "/users/amy/credits/global", "5"]), "5");
    assert_eq!(client.ask(&["TAKE", "/users/amy/credits/global", "1"]), "4");
    assert_eq!(client.ask(&["SET", "/users/amy/usage/mail/bytes", "7"]), "OK");
    assert_eq!(http_call(&server.socket, "DELETE /v1/tree/users/amy/quota/bytes", "", ""), "204 ");
    let change =
        r#"{"user": "amy", "password": "old", "new": "new password", "remote": "192.0.2.7"}"#;
    assert_eq!(http_call(&server.socket, "POST /v1/password", "", change), "204 ");

    let entries = history(&site, "/users/amy");
    let changes: Vec<_> =
        entries.iter().map(|entry| json!([entry["path"], entry["old"], entry["new"]])).collect();
    let expected = json!([
        ["/users/amy/password", "***", "***"],
        ["/users/amy/quota/bytes", "2048", null],
        ["/users/amy/quota/bytes", "1024", "2048"],
        ["/users/amy/quota/bytes", null, "1024"],
        ["/users/amy", null, {"password": "***"}],
    ]);
    assert_eq!(json!(changes), expected);
    let actor = |number: usize| entries[number]["actor"].as_str().unwrap();
    assert_has(actor(0), &["amy at 192.0.2.7 through http unix:a.sock"]);
    assert_has(actor(1), &["http unix:a.sock from uid "]);
    assert_eq!(actor(2), format!("resp 127.0.0.1:{port} from 127.0.0.1"));
    assert_has(actor(3), &["operator as "]);
    assert_eq!(history(&site, "/users/amy/password").len(), 2);
    assert!(history(&site, "/users/am").is_empty());
    assert_eq!(site.ok(&["history", "--since", "2999-01-01"]), "");
}

#[test]
#[ignore = "needs sqlite3"]
fn no_secret_is_shown_and_no_clear_text_is_kept() {
    let site = Site::default();
    site.ok(&[
        "set",
        "/users/amy",
        "--json",
        r#"{"password": "{PLAIN}hunter2", "db": {"password": "hunter2"}}"#,
    ]);
    site.ok(&["set", "/users/amy/password", WEAK_HASH]);
    site.ok(&["mv", "/users/amy", "/users/bob"]);
    site.ok(&["del", "/users/bob"]);
    let refused = site.run(&["set", "/users/amy/password", "hunter2"]);
    let server = site.serve("a");
    let shown = [
        site.ok(&["history"]),
        site.ok(&["history", "--json"]),
        site.ok(&["history", "/users/amy/db/password"]),
        site.ok(&["export"]),
        server.ask(&["TREE.GET", "/"]),
        server.ask(&["TREE.GET", "/.rosterd-history"]),
        refused.err,
    ];
    for text in shown {
        assert!(!text.contains("hunter2") && !text.contains("cba06b"), "{text}");
    }
    let query = "SELECT body FROM rosterd_records";
    let rows =
        run(&mut site.program("sqlite3", &["-cmd", ".timeout 5000", "roster.db", query]), b"").ok();
    assert!(rows.contains("cba06b") && !rows.contains("hunter2"), "{rows}");

    let undone = site.ok(&["undo", &last_id(&site)]);
    assert_has(&undone, &["kept /users/bob/db/password: it was clear text"]);
    assert!(logs_in(&site, "bob", "old"));
}

#[test]
fn an_undo_leaves_what_was_changed_since_and_can_be_undone() {
    let site = Site::default();
    site.ok(&["set", "/users/amy", "--json", r#"{"a": 1, "b": 1}"#]);
    site.ok(&["set", "/users/amy", "--json", r#"{"a": 2, "b": 2, "quota": {"bytes": 2}}"#]);
    let change = last_id(&site);
    site.ok(&["set", "/users/amy/b", "3"]);
    assert_eq!(site.ok(&["undo", &change]), "kept /users/amy/b: it has been changed again since");
    assert_eq!(record(&site, "/users/amy"), json!({"a": "1", "b": "3"}));
    assert_eq!(history(&site, "/")[0]["undoes"], change);
    let undo = last_id(&site);
    site.run(&["undo", &change]).fails(1, &["nothing of"]);
    site.ok(&["undo", &undo]);
    assert_eq!(record(&site, "/users/amy"), json!({"a": "2", "b": "3", "quota": {"bytes": "2"}}));
    site.run(&["undo", "000000000000000001"]).fails(1, &["no change"]);
    site.run(&["undo", "7"]).fails(2, &["18 hexadecimal digits"]);
}

#[test]
fn a_deleted_user_comes_back_whole_but_never_into_a_new_one() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/password", "{PLAIN}old"]);
    site.ok(&["user", "disable", "amy"]);
    let suspension = last_id(&site);
    site.ok(&["add", "/users/amy/credits/global", "5"]);
    site.ok(&["user", "del", "amy"]);
    let deletion = last_id(&site);

    site.ok(&["set", "/users/amy", "--json", r#"{"disabled": "true"}"#]);
    let new_user = record(&site, "/users/amy");
    for id in [&deletion, &suspension] {
        assert_has(&site.run(&["undo", id]).out, &["is a new one"]);
        assert_eq!(record(&site, "/users/amy"), new_user);
    }
    site.ok(&["user", "del", "amy"]);
    site.ok(&["undo", &deletion]);
    site.ok(&["undo", &suspension]);
    assert_eq!(site.ok(&["get", "/users/amy/credits/global"]), "5");
    assert!(logs_in(&site, "amy", "old"));
}

#[test]
fn a_replaced_password_comes_back_only_when_asked_for_even_through_a_rename() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/password", WEAK_HASH]);
    site.ok(&["mv", "/users/amy", "/users/bob"]);
    let rename = last_id(&site);
    site.run_with(&["user", "passwd", "bob", "--password-stdin"], "new").ok();
    let change = last_id(&site);
    let refused = site.run(&["undo", &change]);
    assert_has(&refused.out, &["/users/bob/password", "--credentials"]);
    assert_eq!(refused.status, 1);

    site.ok(&["undo", &rename]);
    assert_eq!(site.ok(&["ls", "/users"]), "amy");
    assert!(logs_in(&site, "amy", "new"));
    site.ok(&["undo", &last_id(&site)]);
    site.ok(&["undo", &change, "--credentials"]);
    assert!(logs_in(&site, "bob", "old"));
}

#[test]
fn an_import_of_many_commits_has_one_id_and_its_undo_keeps_only_what_people_have_changed() {
    let site = Site::default();
    site.ok(&["set", "/users/u00000/fullname", "before"]);
    let fields = format!(r#""password":"{WEAK_HASH}","services":["resp"]"#);
    let imported = site.run_with(&["import", "-"], export_of_users(9000, &fields));
    let id = last_id(&site);
    assert_has(&imported.err, &[&format!("rosterd undo {id}")]);
    assert_eq!(history(&site, "/").iter().filter(|entry| entry["id"] == id).count(), 9002);

    // Using an account upgrades its hash, and gives it counters and a last login.
    let mut server = site.serve("a");
    assert_eq!(server.ask(&["LOGIN", "u00001", "old"]), "1");
    assert_eq!(server.ask(&["INCR", "/users/u00001/credits/global"]), "1");
    assert_eq!(server.stop(), 0);
    assert_has(&site.ok(&["get", "/users/u00001"]), &["$argon2id$", "last_login"]);
    site.run_with(&["user", "passwd", "u00002", "--password-stdin"], "new").ok();

    assert_eq!(site.ok(&["undo", &id]), "kept /users/u00002: it has got a new credential since");
    assert_eq!(site.ok(&["ls", "/users"]), "u00000\nu00002");
    assert_eq!(record(&site, "/users/u00000"), json!({"fullname": "before"}));
    assert_eq!(record(&site, "/users/u00002/services"), json!(["resp"]));
    site.ok(&["undo", &last_id(&site)]);
    assert_eq!(site.ok(&["ls", "/users"]).lines().count(), 9000);
}

#[test]
fn one_command_on_two_mounts_has_one_id() {
    let site = Site::default();
    site.write("two.yaml", "mounts: {/: 'sqlite:roster.db', /aliases: 'sqlite:aliases.db'}");
    let on_both = |args: &[&str]| site.ok(&[&["--config", "two.yaml"], args].concat());
    let export = r#"{"path": "/users/amy", "value": ""}
        {"path": "/aliases/a", "value": {"to": "amy"}}"#;
    site.write("export.jsonl", export);
    on_both(&["import", "export.jsonl"]);
    assert_eq!(on_both(&["history"]).matches(&last_id(&site)).count(), 2);
    on_both(&["undo", &last_id(&site)]);
    assert_eq!(on_both(&["export"]), "");
}

#[test]
fn a_log_collector_follows_the_history_and_can_start_in_the_past() {
    let site = Site::default();
    site.ok(&["set", "/items/old", "1"]);
    let from_now = site.start("now", &["history", "--follow", "--json"]);
    let from_earlier = site.start("earlier", &["history", "--follow", "--json", "--since", "1h"]);
    from_now.await_log("following");
    site.ok(&["set", "/items/new", "1"]);
    site.ok(&["set", "/items/last", "1"]);
    for (collector, expected) in [(from_now, "new last"), (from_earlier, "old new last")] {
        collector.await_log("/items/last");
        let log = collector.log();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let names: Vec<_> =
            entries.map(|entry| entry["path"].as_str().unwrap()[7..].to_owned()).collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn a_server_prunes_by_age_and_a_command_that_lacks_the_configuration_does_not() {
    let site = Site::default();
    site.ok(&["set", "/items/a", "1"]);
    site.write("short.yaml", "mounts: {/: {store: 'sqlite:roster.db', history: 1ms}}");
    site.ok(&["set", "/items/a", "2"]);
    assert_eq!(history(&site, "/").len(), 2);
    site.ok(&["--config", "short.yaml", "set", "/items/a", "3"]);
    assert!(history(&site, "/").iter().all(|entry| entry["new"] == "3"));

    site.ok(&["set", "/items/a", "4"]);
    let _server = site.serve_mounted("a", "history: 1s");
    wait_until("the history is pruned", || history(&site, "/").is_empty());
}

#[test]
fn a_copy_carries_the_history_to_a_database_and_never_to_a_file() {
    let site = Site::default();
    site.ok(&["set", "/users/amy@example.org/a", "1"]);
    site.ok(&["set", "/users/amy@example.org/a", "2"]);
    let id = last_id(&site);
    site.ok(&["copy", &site.store, "sqlite:copy.db"]);
    let on_copy = |args: &[&str]| site.ok(&[&["--store", "sqlite:copy.db"], args].concat());
    assert_eq!(on_copy(&["history"]), site.ok(&["history"]));
    on_copy(&["undo", &id]);
    assert_eq!(on_copy(&["find", "/users/*@example.org/a", "1"]), "/users/amy@example.org/a");

    // A copy over a store that holds data is a change like any other.
    site.ok(&["copy", "sqlite:copy.db", &site.store, "--delete"]);
    site.ok(&["undo", &last_id(&site)]);
    assert_eq!(site.ok(&["get", "/users/amy@example.org/a"]), "2");

    site.ok(&["copy", &site.store, "yaml:copy.yaml"]);
    assert!(!site.read("copy.yaml").contains("rosterd"));
}

#[test]
fn a_file_store_gains_nothing_and_its_changes_go_to_the_log() {
    let site = Site::on("yaml:users.yaml");
    let text = format!("users:\n  amy@example.org:\n    password: '{WEAK_HASH}'\n    a: x\n");
    site.write("users.yaml", &text);
    let mut server = site.serve("a");
    assert_eq!(server.ask(&["SET", "/users/amy@example.org/a", "z"]), "OK");
    server.await_log(r#": /users/amy@example.org/a: "x" -> "z""#);
    assert_eq!(site.ok(&["user", "list", "--domain", "example.org"]), "amy@example.org");
    assert_eq!(server.stop(), 0);
    assert_eq!(site.read("users.yaml"), text.replace("a: x", "a: z"));
    site.run(&["history"]).fails(1, &["keeps no history"]);
}

#[test]
fn a_pattern_picks_the_changes_and_an_age_needs_its_unit() {
    let site = Site::default();
    site.ok(&["set", "/users/amy@a.org", "--json", r#"{"password": "{PLAIN}x", "home": "/a"}"#]);
    site.ok(&["set", "/users/bob@b.org/home", "/b"]);
    site.ok(&["set", "/users/bob@b.org/password", "{PLAIN}y"]);
    let paths =
        |pattern| Vec::from_iter(history(&site, pattern).iter().map(|line| line["path"].clone()));
    assert_eq!(
        paths("/users/*/password"),
        ["/users/bob@b.org/password", "/users/amy@a.org/password"]
    );
    assert_eq!(paths("/users/*@a.org"), ["/users/amy@a.org"]);
    site.run(&["history", "/user/amy"]).fails(0, &["no change to /user/amy is on record"]);
    site.run(&["history", "--since", "2"]).fails(2, &["needs its unit"]);
}

#[test]
fn an_add_to_a_setting_is_on_record() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/home", "/a"]);
    let server = site.serve("a");
    assert_eq!(server.ask(&["INCR", "/users/amy/disabled"]), "1");
    site.ok(&["add", "/users/amy/quota/bytes", "5"]);
    site.ok(&["add", "/users/amy/credits/global", "5"]);
    let paths = Vec::from_iter(history(&site, "/").iter().map(|line| line["path"].clone()));
    assert_eq!(paths, ["/users/amy/quota/bytes", "/users/amy/disabled", "/users/amy"]);
}

#[test]
fn a_command_with_no_configuration_file_prunes_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/home", "/a"]);
    let database = rusqlite::Connection::open(site.path("roster.db")).unwrap();
    // Names count down, so this one is from 1970.
    let age = "UPDATE rosterd_records SET name = 'fffffffffffffffff0-fffffffe' \
               WHERE collection = '.rosterd-history'";
    assert_eq!(database.execute(age, []), Ok(1));
    let binary = rosterd_tests::binary();
    let set = |value| run(&mut site.program(&binary, &["set", "/users/amy/home", value]), b"").ok();
    set("/b");
    assert_eq!(history(&site, "/").len(), 2);
    site.write("rosterd.yaml", "mounts: {/: 'sqlite:roster.db'}");
    set("/c");
    assert_eq!(history(&site, "/").len(), 2);
}
