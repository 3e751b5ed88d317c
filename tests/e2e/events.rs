//! Events and vetoes, as the `reactor` probe hears and gives them.

use std::fs;

use rosterd_tests::{Ftp, Server, Site, assert_has, free_port, wait_for, wait_until};
use serde_json::{Value, json};

const USERS: &str = r#"{
    "amy": {"password": "{PLAIN}secret", "groups": ["staff"]},
    "bob": {"password": "{PLAIN}secret", "groups": ["staff"]},
    "cat": {"password": "{PLAIN}secret"},
    "last": {"password": "{PLAIN}secret"}
}"#;

fn site_on(store: &str) -> Site {
    let site = Site::on(store);
    site.install_probe("reactor");
    site.ok(&["set", "/users", "--json", USERS]);
    site
}

/// A server with `resp`, and with a `reactor` that has these keys and writes to `<name>.notes`.
pub fn config(site: &Site, name: &str, mount: &str, reactor: &str) -> String {
    format!(
        "plugin_dirs: [plugins]\nmounts: {{/: {{store: {:?}, {mount}}}}}\nplugins:\n\
         - {{name: resp, listen: 'unix:{name}.sock'}}\n\
         - {{name: reactor, notes: {name}.notes, {reactor}}}\n",
        site.store
    )
}

fn serve(site: &Site, name: &str, mount: &str, reactor: &str) -> Server {
    site.serve_config(name, &config(site, name, mount, reactor))
}

/// The whole lines of a file, which need not exist.
pub fn lines(site: &Site, file: &str) -> Vec<String> {
    let text = fs::read_to_string(site.path(file)).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

pub fn status(site: &Site, name: &str) -> Value {
    let printed = site.run(&["--config", &format!("{name}.yaml"), "status", "--json"]);
    serde_json::from_str(&printed.out).unwrap()
}

/// Waits until a server has heard `count` events, and gives all that it has, without their times.
#[track_caller]
fn heard(site: &Site, name: &str, count: usize) -> Vec<Value> {
    let file = format!("{name}.notes");
    wait_until(&format!("{name} has heard {count} events"), || lines(site, &file).len() >= count);
    let parse = |line: &String| {
        let mut event: Value = serde_json::from_str(line).unwrap();
        assert!(event.as_object_mut().unwrap().remove("time").is_some());
        event
    };
    lines(site, &file).iter().map(parse).collect()
}

/// Revokes the user `last`, and gives the revocations that each server heard before that one.
#[track_caller]
fn revoked(site: &Site, servers: &[&str]) -> Vec<String> {
    site.ok(&["user", "disable", "last"]);
    let of_server = |name: &&str| {
        let mut events = wait_for("the last revocation is heard", || {
            let events = heard(site, name, 1);
            events.last().is_some_and(|event| event["user"] == "last").then_some(events)
        });
        events.pop();
        let describe = |event: &Value| format!("{} {}", event["user"], event["reason"]);
        Vec::from_iter(events.iter().map(|event| describe(event).replace('"', "")))
    };
    let all = Vec::from_iter(servers.iter().map(of_server));
    assert!(all.iter().all(|one| *one == all[0]), "{all:?}");
    all[0].clone()
}

#[test]
fn a_login_is_heard_where_it_happened_and_names_only_a_user_who_exists() {
    let site = site_on("sqlite:roster.db");
    let [a, b] = ["a", "b"].map(|name| serve(&site, name, "", "hear: login"));
    assert_eq!(a.ask(&["LOGIN", "Amy", "secret", "imap"]), "1");
    assert_eq!(a.ask(&["LOGIN", "amy", "hunter2", "smtp"]), "0");
    assert_eq!(a.ask(&["LOGIN", "hunter2", "amy", "imap"]), "0");
    assert_eq!(b.ask(&["LOGIN", "bob", "secret", "imap"]), "1");
    let login = |user: Option<&str>, service, outcome, reason: Option<&str>| {
        json!({"event": "login", "user": user, "address": null, "service": service,
               "outcome": outcome, "reason": reason})
    };
    let expected = [
        login(Some("amy"), "imap", "accepted", None),
        login(Some("amy"), "smtp", "refused", Some("wrong password")),
        login(None, "imap", "refused", Some("unknown user")),
    ];
    assert_eq!(heard(&site, "a", 3), expected);
    assert_eq!(heard(&site, "b", 1), [login(Some("bob"), "imap", "accepted", None)]);
}

#[test]
fn each_server_hears_each_revocation_once_with_or_without_a_history() {
    for (store, mount, renamed) in [
        ("sqlite:roster.db", "", "bob renamed"),
        ("sqlite:roster.db", "history: 0s", "bob deleted"),
        ("yaml:roster.yaml", "", "bob deleted"),
    ] {
        let site = site_on(store);
        let [a, _b] = ["a", "b"].map(|name| serve(&site, name, mount, "hear: revoke"));
        let mut count = 0;
        let mut run = |revocations, args: &[&str]| {
            site.run_with(&[&["--config", "a.yaml"], args].concat(), "new").ok();
            count += revocations;
            // Without a history, changes to one record in quick succession may count as one.
            drop(["a", "b"].map(|name| heard(&site, name, count)));
        };
        assert_eq!(a.ask(&["INCRBY", "/users/amy/usage/mail/bytes", "5"]), "5");
        run(0, &["set", "/users/amy/last_login", "1700000000"]);
        run(0, &["set", "/users/amy/quota/bytes", "1G"]);
        run(0, &["set", "/groups/staff/quota/bytes", "1G"]);
        run(0, &["user", "add", "new", "--password-stdin"]);
        run(1, &["user", "passwd", "cat", "--password-stdin"]);
        run(2, &["set", "/groups/staff/services", "imap"]);
        run(1, &["mv", "/users/bob", "/users/rob"]);
        run(1, &["user", "del", "cat"]);
        let expected = ["cat changed", "amy changed", "bob changed", renamed, "cat deleted"];
        assert_eq!(revoked(&site, &["a", "b"]), expected, "{store} {mount}");
    }
}

#[test]
fn a_reload_onto_another_store_revokes_everyone() {
    for other in ["sqlite:other.db", "yaml:other.yaml"] {
        let mut site = site_on("sqlite:roster.db");
        site.ok(&["copy", "sqlite:roster.db", other]);
        site.ok(&["set", "/users/amy/password", "{PLAIN}new"]);
        let server = serve(&site, "a", "", "hear: revoke");
        site.store = other.into();
        site.reload("a", &server, &config(&site, "a", "", "hear: revoke"));
        let events = heard(&site, "a", 4);
        assert!(events.iter().all(|event| event["reason"] == "restored"), "{events:?}");
    }
}

#[test]
fn a_job_that_blocks_at_a_stop_is_named_with_the_events_that_it_leaves() {
    let site = site_on("sqlite:roster.db");
    let mut server = serve(&site, "a", "", "does: block");
    for _ in 0..3 {
        assert_eq!(server.ask(&["LOGIN", "amy", "secret"]), "1");
    }
    wait_until("it has the first event", || status(&site, "a")["events"][0]["queued"] == 2);
    site.reload("a", &server, "plugins: []");
    server.await_log("reactor: a job blocks, and cannot be stopped");
    assert_has(&server.log(), &["2 events wait"]);
    assert_eq!(server.stop(), 0);
}

#[test]
fn servers_that_share_only_their_users_share_a_lease() {
    let site = site_on("sqlite:roster.db");
    let _servers = ["a", "b"].map(|name| {
        let mounts = format!("{{/: 'sqlite:{name}.db', /users: 'sqlite:roster.db'}}");
        let plugins = format!("[{{name: reactor, notes: {name}.notes, does: lead}}]");
        let config = format!("plugin_dirs: [plugins]\nmounts: {mounts}\nplugins: {plugins}");
        site.serve_config(name, &config)
    });
    wait_until("one leads", || {
        !lines(&site, "a.notes").is_empty() || !lines(&site, "b.notes").is_empty()
    });
    let leases = |file: &str| {
        let database = rusqlite::Connection::open(site.path(file)).unwrap();
        let count = "SELECT COUNT(*) FROM rosterd_records WHERE name LIKE 'lease-%'";
        database.query_row(count, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(["roster.db", "a.db", "b.db"].map(leases), [1, 0, 0]);
}

#[test]
fn the_upgrade_of_a_hash_revokes_nothing() {
    for store in ["sqlite:roster.db", "yaml:roster.yaml"] {
        let site = site_on(store);
        let server = serve(&site, "a", "", "hear: revoke");
        wait_until("the hash is upgraded", || {
            assert_eq!(server.ask(&["LOGIN", "amy", "secret"]), "1");
            site.ok(&["get", "/users/amy/password"]).starts_with("$argon2")
        });
        assert_eq!(revoked(&site, &["a"]), [""; 0], "{store}");
    }
}

#[test]
fn an_edit_by_hand_and_a_plugins_login_field_revoke() {
    let site = Site::on("yaml:roster.yaml");
    site.install_probe("reactor");
    site.install_probe("directory");
    let edit = |amy, bob| {
        site.write("new", format!("users:\n  amy: {amy}\n  bob: {bob}\n  last: {{home: a}}\n"));
        fs::rename(site.path("new"), site.path("roster.yaml")).unwrap();
    };
    edit("{directory: {floor: 1}}", "{home: a}");
    let _server = serve(&site, "a", "", "hear: revoke");
    edit("{directory: {floor: 2}}", "{home: a, Disabled: true}");
    heard(&site, "a", 1);
    edit("{directory: {floor: 2, barred: true}}", "{home: b, Disabled: true}");
    heard(&site, "a", 2);
    assert_eq!(revoked(&site, &["a"]), ["bob changed", "amy changed"]);
}

#[test]
fn what_was_revoked_during_an_outage_is_heard_after_it() {
    for mount in ["", "history: 0s"] {
        let site = site_on("sqlite:roster.db");
        let server = serve(&site, "a", mount, "hear: revoke");
        site.ok(&["user", "disable", "bob"]);
        heard(&site, "a", 1);
        let checkpoint = |file| {
            let database = rusqlite::Connection::open(site.path(file)).unwrap();
            database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        };
        checkpoint("roster.db");
        fs::rename(site.path("roster.db"), site.path("away.db")).unwrap();
        server.await_log("unavailable");
        site.ok(&["--store", "sqlite:away.db", "user", "del", "amy"]);
        checkpoint("away.db");
        fs::rename(site.path("away.db"), site.path("roster.db")).unwrap();
        heard(&site, "a", 2);
        assert_eq!(revoked(&site, &["a"]), ["bob changed", "amy deleted"], "{mount}");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_restore_revokes_whom_it_may_have_changed() {
    let everyone = ["new", "amy", "bob", "cat", "last"].map(|user| format!("{user} restored"));
    let exactly = ["new deleted", "amy changed"].map(String::from);
    for (mount, expected) in [("", &everyone[..]), ("history: 0s", &exactly)] {
        let site = site_on("sqlite:roster.db");
        let sqlite = |command| {
            let args = ["-cmd", ".timeout 60000", "roster.db", command];
            rosterd_tests::run(&mut site.program("sqlite3", &args), b"").ok()
        };
        sqlite(".backup backup.db");
        let _server = serve(&site, "a", mount, "hear: revoke");
        site.ok(&["set", "/users/new/home", "/a"]);
        site.ok(&["set", "/users/amy/services", "imap"]);
        heard(&site, "a", 1);
        sqlite(".restore backup.db");
        heard(&site, "a", 1 + expected.len());
        assert_eq!(revoked(&site, &["a"])[1..], *expected);
    }
}

#[test]
fn a_change_of_mounts_loses_no_revocation_and_repeats_none() {
    for scheme in ["sqlite", "yaml"] {
        let mut site = site_on(&format!("{scheme}:first"));
        let server = serve(&site, "a", "", "hear: revoke");
        site.ok(&["user", "disable", "bob"]);
        heard(&site, "a", 1);
        site.reload("a", &server, &config(&site, "a", "cache_ttl: 1m", "hear: revoke"));

        site.store = format!("{scheme}:second");
        site.ok(&["copy", &format!("{scheme}:first"), &site.store]);
        site.ok(&["user", "disable", "amy"]);
        site.reload("a", &server, &config(&site, "a", "", "hear: revoke"));
        heard(&site, "a", 2);
        assert_eq!(revoked(&site, &["a"]), ["bob changed", "amy changed"], "{scheme}");
    }
}

#[test]
fn a_change_has_its_actor_and_no_secret() {
    let site = site_on("sqlite:roster.db");
    let [a, _b] = ["a", "b"].map(|name| serve(&site, name, "", "hear: change"));
    assert_eq!(a.ask(&["INCR", "/users/amy/usage/mail/bytes"]), "1");
    assert_eq!(a.ask(&["SET", "/users/amy/home", "/srv"]), "OK");
    site.run_with(&["user", "passwd", "amy", "--password-stdin"], "hunter2").ok();
    let events = heard(&site, "b", 2);
    assert_eq!(heard(&site, "a", 2), events);
    let values = |event: &Value| json!([event["path"], event["old"], event["new"]]);
    assert_eq!(
        Vec::from_iter(events.iter().map(values)),
        [json!(["/users/amy/home", null, "/srv"]), json!(["/users/amy/password", "***", "***"])]
    );
    assert_has(events[0]["actor"].as_str().unwrap(), &["resp unix:a.sock from uid"]);
    assert_has(&site.ok(&["history"]), &[events[1]["id"].as_str().unwrap()]);
}

#[test]
fn the_store_is_followed_for_events_only_while_they_have_a_subscriber() {
    let site = site_on("sqlite:roster.db");
    let server = serve(&site, "a", "", "hear: login");
    let followers = || {
        let threads = fs::read_dir(format!("/proc/{}/task", server.id())).unwrap().flatten();
        let name = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("comm")).ok();
        threads.filter_map(name).filter(|name| name == "events\n").count()
    };
    assert_eq!(followers(), 0);
    site.reload("a", &server, &config(&site, "a", "", "hear: [revoke, change]"));
    wait_until("both are followed", || followers() == 2);
    site.reload("a", &server, &config(&site, "a", "", "hear: login"));
    wait_until("neither is", || followers() == 0);
}

#[test]
fn a_subscriber_that_is_stuck_slows_no_login_and_what_it_misses_is_counted() {
    let site = site_on("sqlite:roster.db");
    let server = serve(&site, "a", "", "does: [block, flood]");
    for _ in 0..5 {
        assert_eq!(server.ask(&["LOGIN", "amy", "secret"]), "1");
    }
    let row = |event, queued, heard, missed| json!({"plugin": "reactor", "event": event, "queued": queued, "heard": heard, "missed": missed});
    let expected = json!([row("login", 4, 1, 0), row("reactor.large", 16, 0, 4)]);
    wait_until("the status has the counts", || status(&site, "a")["events"] == expected);
    assert_has(&server.log(), &["reactor is too slow, and has missed 1 `reactor.large` events"]);
    assert_has(&site.ok(&["--config", "a.yaml", "status"]), &["MISSED", "reactor.large"]);
}

#[test]
fn a_plugin_can_neither_forge_an_event_nor_wait_for_one_that_does_not_exist() {
    let site = site_on("sqlite:roster.db");
    for (reactor, reason) in [
        ("does: forge", "only rosterd itself emits `revoke`"),
        ("hear: revok", "there is no event called \"revok\""),
    ] {
        site.write("a.yaml", config(&site, "a", "", reactor));
        site.run(&["--config", "a.yaml", "serve"]).fails(2, &["a.yaml:5", reason]);
    }
}

#[test]
fn a_veto_is_asked_for_remembered_logins_and_a_failing_one_never_passes() {
    let site = site_on("sqlite:roster.db");
    let server = serve(&site, "a", "", "does: veto");
    let login = |user, password, service| server.ask(&["LOGIN", user, password, service]);
    assert_eq!([login("amy", "secret", "imap"), login("amy", "secret", "imap")], ["1", "1"]);
    assert_eq!(login("amy", "secret", "refuse"), "0");
    assert_has(&server.log(), &["user=\"amy\": refused by a plugin: not today"]);
    for service in ["fail", "panic"] {
        let with_right_password = login("amy", "secret", service);
        assert_has(&with_right_password, &["-TRYAGAIN"]);
        assert_eq!(login("amy", "wrong", service), with_right_password);
        assert_eq!(login("nobody", "wrong", service), with_right_password);
    }
    assert_has(&login("amy", "secret", "hang"), &["-TRYAGAIN", "did not answer"]);
    assert_eq!(login("amy", "secret", "imap"), "1");
    assert_has(&login("amy", "secret", "block"), &["-TRYAGAIN", "did not answer"]);
    assert_eq!(
        status(&site, "a")["vetoes"][0],
        json!({"plugin": "reactor", "question": "login", "allowed": 3, "refused": 1, "failed": 8})
    );
    assert_eq!(server.ask(&["GET", "/users/amy/groups/1"]), "staff");
}

#[test]
fn the_throttle_does_not_show_whether_a_vetoed_password_was_right() {
    let site = site_on("sqlite:roster.db");
    let server = serve(&site, "a", "", "does: veto");
    let is_throttled = |password: &str| server.ask(&["LOGIN", "amy", password, "refuse"]) != "0";
    // The right password takes one of the ten failures, as a wrong one does.
    assert!(!is_throttled("secret"));
    assert_eq!((0..30).find(|number| is_throttled(&format!("guess{number}"))), Some(9));
    assert_eq!(server.ask(&["LOGIN", "amy", "secret", "imap"]), "1");
}

#[test]
fn a_reload_lets_no_login_past_a_veto_and_repeats_no_event() {
    let site = site_on("sqlite:roster.db");
    let with_tag = |tag| config(&site, "a", "", &format!("does: veto, hear: login, tag: '{tag}'"));
    let server = site.serve_config("a", &with_tag(String::new()));
    let mut logins = 0;
    std::thread::scope(|scope| {
        let reloads = scope.spawn(|| {
            for spaces in 1..=5 {
                site.reload("a", &server, &with_tag(" ".repeat(spaces)));
            }
        });
        while !reloads.is_finished() {
            assert_has(&server.ask(&["LOGIN", "amy", "secret", "fail"]), &["asked to fail"]);
            logins += 1;
        }
    });
    assert_eq!(server.ask(&["LOGIN", "amy", "secret", "imap"]), "1");
    assert_eq!(heard(&site, "a", logins + 1).len(), logins + 1);
}

#[test]
fn ftp_asks_before_an_upload_and_tells_of_each_transfer_and_deletion() {
    let site = site_on("sqlite:roster.db");
    let port = free_port();
    let reactor = "does: veto, hear: [upload, download, delete]";
    let ftp = format!("- {{name: ftp, listen: '127.0.0.1:{port}', root: root}}");
    let _server = site.serve_config("a", &(config(&site, "a", "", reactor) + &ftp));
    let mut client = Ftp::login(port, "amy", "secret");
    client.ask("EPSV");
    assert_eq!(client.ask("STOR a.exe").trim_end(), "550 Failed: no programs  226 here");
    assert_eq!(client.send("STOR a.panic", b"x"), "451");
    assert_eq!(fs::read_dir(site.path("root/amy")).unwrap().count(), 0);

    assert_eq!(client.send("STOR a.txt", b"12345"), "226");
    heard(&site, "a", 1);
    assert_eq!(client.send("APPE a.txt", b"678"), "226");
    heard(&site, "a", 2);
    assert_eq!(client.fetch("RETR a.txt").unwrap(), b"12345678");
    heard(&site, "a", 3);
    client.expect("RNFR a.txt", "350");
    client.expect("RNTO a.exe", "550");
    client.expect("DELE a.txt", "250");
    let transfer = |event, bytes, size| {
        json!({"event": event, "user": "amy", "address": "127.0.0.1", "service": "ftp",
               "path": "/amy/a.txt", "bytes": bytes, "size": size, "outcome": "complete"})
    };
    let delete = json!({"event": "delete", "user": "amy", "address": "127.0.0.1", "service": "ftp",
                        "path": "/amy/a.txt", "size": 8});
    assert_eq!(
        heard(&site, "a", 4),
        [transfer("upload", 5, 5), transfer("upload", 3, 8), transfer("download", 8, 8), delete]
    );
}
