//! `apply`: the store follows a source that is kept elsewhere.

use std::{collections::BTreeMap, fs, io::Write, os::unix::fs::symlink};

use rosterd_tests::{Database, Engine, Process, Ran, Site, assert_has, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::history::{last_id, logs_in};

/// Applies `text` as `users.yaml`.
fn apply(site: &Site, text: &str, options: &[&str]) -> Ran {
    site.write("users.yaml", text);
    site.run(&[&["apply", "users.yaml"], options].concat())
}

fn get(site: &Site, path: &str) -> Value {
    let ran = site.run(&["get", path, "--json"]);
    if ran.status == 1 { Value::Null } else { serde_json::from_str(&ran.ok()).unwrap() }
}

fn sql(site: &Site, query: &str) -> String {
    let database = rusqlite::Connection::open(site.path("roster.db")).unwrap();
    database.query_row(query, [], |row| row.get(0)).unwrap()
}

fn revision(site: &Site) -> String {
    sql(site, "SELECT CAST(max(revision) AS TEXT) FROM rosterd_changes")
}

fn undo_id(ran: &Ran) -> String {
    ran.err.split("rosterd undo ").nth(1).unwrap().split('`').next().unwrap().into()
}

/// JSON Lines for these users, each with the same fields.
fn users(numbers: impl Iterator<Item = usize>, value: &Value) -> String {
    numbers
        .map(|n| format!("{}\n", json!({"path": format!("/users/u{n}"), "value": value})))
        .collect()
}

#[test]
fn it_makes_the_changes_of_the_source_and_leaves_what_that_never_gave() {
    let site = Site::default();
    let first = "users: {amy: {home: /a, uid: 7, quota: {bytes: 2K}}, bob: {home: /b}}";
    assert_eq!(
        apply(&site, first, &[]).ok(),
        "/users/amy: (absent) -> {\"home\":\"/a\",\"quota\":{\"bytes\":\"2048\"},\"uid\":\"7\"}\n\
         /users/bob: (absent) -> {\"home\":\"/b\"}"
    );
    site.ok(&["set", "/users/amy/quota/messages", "5"]);
    site.ok(&["add", "/users/bob/credits", "9"]);
    site.ok(&["set", "/users/eve/home", "/e"]);

    let second = "users: {amy: {home: /new, uid: 7}}";
    let before = revision(&site);
    let dry_run = apply(&site, second, &["--dry-run"]).ok();
    assert_eq!(revision(&site), before);
    let applied = apply(&site, second, &[]);
    assert_has(&applied.err, &["0 added, 1 changed, 1 removed, 0 kept"]);
    assert_eq!(
        dry_run,
        "/users/bob: {\"credits\":\"9\",\"home\":\"/b\"} -> (absent)\n\
         /users/amy/home: \"/a\" -> \"/new\"\n\
         /users/amy/quota/bytes: \"2048\" -> (absent)"
    );
    assert_eq!(applied.ok(), dry_run);
    assert_eq!(
        get(&site, "/users"),
        json!({"amy": {"home": "/new", "uid": "7", "quota": {"messages": "5"}}, "eve": {"home": "/e"}})
    );

    let before = revision(&site);
    assert_eq!(apply(&site, second, &[]).ok(), "");
    assert_eq!(revision(&site), before);
    assert_eq!(site.read("users.yaml"), second);
}

#[test]
fn each_format_is_a_source_and_a_name_joins_them() {
    let site = Site::default();
    site.write("a.conf", "[users/amy]\nhome = /1\n[.rosterd/mark]\nthrough = 1\n");
    site.write("a.xml", "<roster><users><user name='amy' home='/2'/></users></roster>");
    site.write("plain", "users: {amy: {home: /3}}");
    site.write("passwd", "amy:::::/5\n");
    let line = r#"{"path": "/users/Amy", "value": {"home": "/4", "expires": null}}"#;
    let sources: [&[&str]; 5] =
        [&["a.conf"], &["a.xml"], &["yaml:plain"], &["-"], &["passwd", "--format", "dovecot"]];
    for (index, source) in sources.into_iter().enumerate() {
        site.run_with(&[&["apply", "--name", "one"], source].concat(), line).ok();
        assert_eq!(get(&site, "/users/amy/home"), format!("/{}", index + 1));
        assert_eq!(get(&site, "/users/amy/expires"), Value::Null);
    }
    let marks = "SELECT CAST(count(*) AS TEXT) FROM rosterd_records WHERE collection = '.rosterd'";
    assert_eq!(sql(&site, marks), "0");

    site.run_with(&["apply", "-"], line).fails(2, &["--name"]);
    site.run(&["apply", "plain"]).fails(2, &["--format"]);
    site.run(&["apply", "gone.yaml"]).fails(2, &["gone.yaml", "No such file"]);
    let refused = site.run(&["apply", "mysql://al:s3cret@db/x"]);
    assert!(!refused.err.contains("s3cret"));
    refused.fails(2, &["mysql://al@db/x"]);
}

#[test]
fn a_source_is_known_by_its_full_path_however_that_is_typed() {
    let site = Site::default();
    apply(&site, "users: {amy: {}, bob: {}}", &[]).ok();
    site.write("folder/file", "");
    site.write("users.yaml", "users: {amy: {}}");
    assert_has(&site.ok(&["apply", "yaml:./folder/../users.yaml"]), &["/users/bob", "-> (absent)"]);
}

#[test]
fn a_change_in_the_store_stays_until_a_reset_or_a_change_in_the_source() {
    let site = Site::default();
    let text = "users:\n  amy: {home: /a, uid: 1, disabled: false, credits: 100, password: '{PLAIN}old'}\n  \
                bob: {home: /b, password: '{PLAIN}old'}\n";
    apply(&site, text, &[]).ok();
    site.ok(&["set", "/users/amy/home", "/mine"]);
    site.ok(&["set", "/users/amy/uid", "2"]);
    site.ok(&["take", "/users/amy/credits", "30"]);
    site.ok(&["set", "/users/amy/password", "{PLAIN}own"]);
    site.ok(&["user", "disable", "amy"]);
    site.ok(&["user", "del", "bob"]);

    let text = text.replace("uid: 1", "uid: 3").replace("/b", "/c");
    let printed = apply(&site, &text, &[]).ok();
    let starts: Vec<_> = printed.lines().map(|line| line.split(':').next().unwrap()).collect();
    let kept = ["kept /users/amy/disabled", "kept /users/amy/home", "kept /users/bob"];
    assert_eq!(starts, [&["/users/amy/uid"], &kept[..]].concat());
    assert_eq!(get(&site, "/users/bob"), Value::Null);
    let before = revision(&site);
    assert_has(&apply(&site, &text, &[]).ok(), &kept);
    assert_eq!(revision(&site), before);

    apply(&site, &text, &["--reset"]).ok();
    // The store cannot tell whether bob's files have gone with a rename, so he gets none.
    site.ok(&["del", "/users/bob/identity"]);
    assert_eq!(
        get(&site, "/users"),
        json!({
            "amy": {"home": "/a", "uid": "3", "disabled": "true", "credits": "70", "password": "{PLAIN}own"},
            "bob": {"home": "/c"},
        })
    );
}

#[test]
fn a_password_follows_only_its_own_changes_and_is_never_shown_or_remembered() {
    let site = Site::default();
    let text = "users: {amy: {home: /a, password: '{PLAIN}first-s3cret'}}";
    let mut runs = vec![apply(&site, text, &["--dry-run"]), apply(&site, text, &[])];
    site.run_with(&["user", "passwd", "amy", "--password-stdin"], "own").ok();
    runs.push(apply(&site, &text.replace("/a", "/b"), &["--reset"]));
    assert_eq!(runs[2].out, "/users/amy/home: \"/a\" -> \"/b\"\n");
    assert!(logs_in(&site, "amy", "own"));

    runs.push(apply(&site, &text.replace("first", "second"), &[]));
    assert_has(&runs[3].out, &["/users/amy/password: \"***\" -> \"***\""]);
    let rows =
        "SELECT group_concat(body) FROM rosterd_records WHERE collection = '.rosterd-sources'";
    let rows: Vec<BTreeMap<String, Value>> =
        serde_json::from_str(&format!("[{}]", sql(&site, rows))).unwrap();
    assert_eq!(rows.len(), 2);
    assert!(rows.iter().all(|row| row.keys().eq(["password"])));
    assert!(!format!("{rows:?}").contains("s3cret"));
    assert!(logs_in(&site, "amy", "second-s3cret"));

    runs.push(apply(&site, "users: {amy: {password: third-s3cret}}", &[]));
    assert_eq!(runs[4].status, 2);
    runs.push(apply(&site, "users: {amy: {home: /a}}", &[]));
    assert_eq!(get(&site, "/users/amy/password"), Value::Null);
    assert!(runs.iter().all(|ran| !format!("{}{}", ran.out, ran.err).contains("s3cret")));
}

#[test]
fn the_first_apply_keeps_the_passwords_counts_and_suspensions_that_the_store_has() {
    let site = Site::default();
    let stored =
        json!({"password": "{PLAIN}own", "credits": "7", "disabled": "true", "home": "/old"});
    site.ok(&["set", "/users/amy", "--json", &stored.to_string()]);
    let text = "users: {amy: {password: '{PLAIN}old', credits: 100, disabled: false, home: /a}}";
    assert_eq!(apply(&site, text, &[]).ok().matches("kept ").count(), 3);
    let expected =
        json!({"password": "{PLAIN}own", "credits": "7", "disabled": "true", "home": "/a"});
    assert_eq!(get(&site, "/users/amy"), expected);

    // Neither taking the counter out of the file nor a record with no fields loses anything.
    apply(&site, &text.replace("credits: 100,", ""), &[]).ok();
    assert_has(&apply(&site, "users: {amy: ~}", &[]).ok(), &["kept /users/amy"]);
    assert_eq!(get(&site, "/users/amy"), expected);
}

#[test]
fn a_source_lifts_only_a_suspension_that_it_has_made() {
    let site = Site::default();
    let text = "users: {amy: {disabled: false}, bob: {expires: 2100-01-01}, eve: {disabled: true}}";
    apply(&site, text, &[]).ok();
    site.ok(&["user", "disable", "amy"]);
    site.ok(&["set", "/users/bob/expires", "2001-01-01"]);
    apply(&site, "users: {amy: {}, bob: {expires: 2200-01-01}, eve: {disabled: no}}", &["--reset"])
        .ok();
    assert_eq!(
        get(&site, "/users"),
        json!({"amy": {"disabled": "true"}, "bob": {"expires": "2001-01-01"}, "eve": {"disabled": "no"}})
    );
}

#[test]
fn a_broken_source_has_each_problem_named_and_changes_nothing() {
    let site = Site::default();
    let lines = [
        json!({"path": "/users/amy", "value": {"home": "/a"}}),
        json!({"path": "/users/bob", "value": {"expires": "31.12.2030", "Disabled": "true"}}),
        json!({"path": "/user/eve", "value": {}}),
        json!({"path": "/users/AMY", "value": {}}),
    ];
    site.write("a.jsonl", lines.map(|line| format!("{line}\n")).concat());
    site.run(&["apply", "a.jsonl"]).fails(
        2,
        &[
            "a.jsonl:2: /users/bob/expires",
            "a.jsonl:2: /users/bob/Disabled: did you mean disabled",
            "a.jsonl:3: /user: did you mean /users",
            "a.jsonl:4: /users/amy is on line 1 already",
            "nothing was applied from a.jsonl: it has 4 problems",
        ],
    );
    apply(&site, "users:\n  amy: {home: /a\n", &[]).fails(2, &["users.yaml:"]);
    apply(&site, "users:\n  amy:\n    expires: soon\n", &[])
        .fails(2, &["users.yaml:3: /users/amy/expires: expected"]);
    apply(&site, "users: {amy: {}}", &["--dry-run"]).ok();
    assert!(!site.path("roster.db").exists());
}

#[test]
fn the_declarations_of_a_source_hold_for_it_and_an_old_problem_does_not_block() {
    let site = Site::default();
    apply(&site, "users: {amy: {phone: none}}", &[]).ok();
    site.ok(&["set", "/users/amy/phone", "1"]);
    let declared = "config: {fields: {users: {phone: {type: number}, disk: {type: size}}}}\n";
    let text =
        format!("users: {{amy: {{phone: none, disk: 1K}}, bob: {{phone: none}}}}\n{declared}");
    apply(&site, &text, &[]).fails(2, &["/users/bob/phone", "it has 1 problem"]);
    apply(&site, &text.replace("bob: {phone: none}", ""), &[]).ok();
    assert_eq!(get(&site, "/users"), json!({"amy": {"phone": "1", "disk": "1024"}}));
}

#[test]
fn a_source_that_is_empty_half_written_or_much_shorter_removes_nothing() {
    let site = Site::default();
    let run = |numbers, options: &[&str]| {
        site.write("a.jsonl", users(numbers, &json!({})));
        site.run(&[&["apply", "a.jsonl"], options].concat())
    };
    run(0..22, &[]).ok();
    run(0..10, &[]).fails(2, &["12 of its 22 records", "--allow-removals"]);
    run(0..11, &[]).ok();
    run(0..1, &[]).ok();
    run(0..0, &[]).fails(2, &["1 of its 1 record", "--allow-removals"]);

    let mut unfinished = fs::File::create(site.path("a.jsonl")).unwrap();
    unfinished.write_all(users(5..6, &json!({})).as_bytes()).unwrap();
    site.run(&["apply", "a.jsonl"]).fails(75, &["another program is writing it"]);
    drop(unfinished);
    assert_eq!(site.ok(&["ls", "/users"]), "u0");

    run(0..0, &["--allow-removals"]).ok();
    let left = "SELECT CAST(count(*) AS TEXT) FROM rosterd_records WHERE collection IN ('users', '.rosterd-sources')";
    assert_eq!(sql(&site, left), "0");
}

#[test]
fn a_line_that_cannot_be_read_deletes_nobody_and_an_implied_domain_stays() {
    let site = Site::default();
    let run = |text, format| {
        site.write(format, text);
        site.run(&["apply", format, "--format", format])
    };
    run("amy:x:1:1::/a:/bin/sh\nbob:x:1:1::/b:/bin/sh\n", "proftpd").ok();
    run("amy:x:1:1::/a:/bin/sh\nbob:x\n", "proftpd").fails(2, &["skipped", "--allow-removals"]);

    run("a@one.org|{PLAIN}x\nb@two.org|{PLAIN}x\nc@two.org|{PLAIN}x\n", "docker-mailserver").ok();
    run("b@two.org|{PLAIN}x\n", "docker-mailserver").ok();
    assert_eq!(site.ok(&["ls", "/users"]), "amy\nb@two.org\nbob");
    assert_eq!(site.ok(&["ls", "/domains"]), "one.org\ntwo.org");
}

#[test]
fn a_dropped_group_stays_while_members_depend_on_its_rules() {
    let site = Site::default();
    let groups = "groups: {staff: {services: [imap]}, old: {services: [ftp]}}";
    apply(&site, &format!("{groups}\nusers: {{amy: {{groups: [staff, old]}}}}"), &[]).ok();
    site.ok(&["set", "/users/eve/groups/-", "staff"]);

    let text = "users: {amy: {home: /a}}";
    let dry_run = apply(&site, text, &["--dry-run"]).ok();
    assert_has(&dry_run, &["kept /groups/staff", "/groups/old: {"]);
    assert_eq!(apply(&site, text, &[]).ok().lines().count(), dry_run.lines().count());
    assert_eq!(site.ok(&["ls", "/groups"]), "staff");
    let before = revision(&site);
    assert_has(&apply(&site, text, &[]).ok(), &["kept /groups/staff"]);
    assert_eq!(revision(&site), before);

    site.ok(&["del", "/users/eve"]);
    apply(&site, text, &[]).ok();
    assert_eq!(get(&site, "/groups/staff"), Value::Null);
}

#[test]
fn revocations_come_before_grants() {
    let site = Site::default();
    apply(&site, "users: {b: {disabled: true}, y: {home: /y}, z: {}}", &[]).ok();
    let text = "users: {a: {groups: [g]}, b: {disabled: false}, y: {home: /y, disabled: true}}\n\
                groups: {g: {services: [imap]}}";
    let printed = apply(&site, text, &[]).ok();
    let paths: Vec<_> = printed.lines().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(
        paths,
        ["/users/z", "/groups/g", "/users/y/disabled", "/users/a", "/users/b/disabled"]
    );
}

#[test]
fn an_undone_apply_stays_undone_until_a_reset() {
    let site = Site::default();
    apply(&site, "users: {amy: {home: /a}, bob: {home: /b}}", &[]).ok();
    let text = "users: {amy: {home: /new}}";
    site.ok(&["undo", &undo_id(&apply(&site, text, &[]))]);
    assert_has(&apply(&site, text, &[]).ok(), &["kept /users/amy/home"]);
    assert_eq!(get(&site, "/users"), json!({"amy": {"home": "/a"}, "bob": {"home": "/b"}}));
    apply(&site, text, &["--reset"]).ok();
    assert_eq!(get(&site, "/users"), json!({"amy": {"home": "/new"}, "bob": {"home": "/b"}}));
}

#[test]
fn two_sources_share_a_record_and_a_copy_of_the_store_remembers_both() {
    let site = Site::default();
    let long_name = "é".repeat(500);
    apply(
        &site,
        &format!("users: {{amy: {{home: /a}}, bob: {{}}}}\nnotes: {{{long_name}: x}}"),
        &[],
    )
    .ok();
    site.write("quotas.yaml", "users: {amy: {quota: {bytes: 1}, uid: 1}}");
    site.ok(&["apply", "quotas.yaml"]);
    site.ok(&["copy", "sqlite:roster.db", "sqlite:copy.db"]);
    let mut site = site;
    site.store = "sqlite:copy.db".into();

    site.write("quotas.yaml", "users: {amy: {quota: {bytes: 2}}}");
    site.ok(&["apply", "quotas.yaml"]);
    apply(&site, "users: {amy: {home: /b}}", &[]).ok();
    assert_eq!(get(&site, "/users"), json!({"amy": {"home": "/b", "quota": {"bytes": "2"}}}));
    assert_eq!(site.ok(&["ls", "/"]), "users");
}

#[test]
fn each_mount_remembers_its_own_collections_and_a_file_store_is_refused() {
    let site = Site::default();
    site.write(
        "c.yaml",
        "mounts: {/users: 'sqlite:u.db', /aliases: 'sqlite:a.db', /groups: 'yaml:g.yaml'}",
    );
    let run = |text| {
        site.write("s.yaml", text);
        site.run(&["--config", "c.yaml", "apply", "s.yaml"])
    };
    run("users: {amy: {}}\ngroups: {staff: {}}").fails(2, &["/groups is in a file store"]);
    assert!(!site.path("g.yaml").exists() && !site.path("u.db").exists());
    run("users: {amy: {}}\naliases: {a@x.org: {to: [amy@x.org]}}").ok();
    assert_has(&run("users: {amy: {}}").ok(), &["/aliases/a@x.org: {"]);
    assert_eq!(site.ok(&["--store", "sqlite:a.db", "export"]), "");
    assert_eq!(site.ok(&["--store", "sqlite:u.db", "ls", "/users"]), "amy");
}

#[test]
fn taking_passwords_out_of_the_source_counts_as_removing_the_users() {
    let site = Site::default();
    let source = |fields: Value| {
        let users = (0..12).map(|number| (format!("u{number}"), fields.clone()));
        json!({"users": serde_json::Map::from_iter(users)}).to_string()
    };
    apply(&site, &source(json!({"password": "{PLAIN}first", "uid": 1})), &[]).ok();
    let without_passwords = source(json!({"uid": 1}));
    apply(&site, &without_passwords, &[]).fails(2, &["12 of its 12 records, or their passwords"]);
    assert!(logs_in(&site, "u0", "first"));
    apply(&site, &without_passwords, &["--allow-removals"]).ok();
    assert!(!logs_in(&site, "u0", "first"));
}

#[test]
fn a_suspension_that_the_source_only_repeated_is_not_its_to_lift() {
    let site = Site::default();
    apply(&site, "users: {amy: {uid: 1}}", &[]).ok();
    site.ok(&["user", "disable", "amy"]);
    apply(&site, "users: {amy: {uid: 1, disabled: true}}", &[]).ok();
    apply(&site, "users: {amy: {uid: 1}}", &[]).ok();
    assert_eq!(get(&site, "/users/amy/disabled"), "true");
}

#[test]
fn a_source_is_still_known_after_a_mirror_has_been_undone() {
    let site = Site::default();
    apply(&site, "users: {amy: {uid: 1}, bob: {uid: 2}}", &[]).ok();
    Site::on(&format!("sqlite:{}", site.path("other.db").display())).ok(&[
        "set",
        "/users/cy/uid",
        "3",
    ]);
    site.ok(&["copy", "sqlite:other.db", "sqlite:roster.db", "--delete"]);
    site.ok(&["undo", &last_id(&site)]);
    apply(&site, "users: {amy: {uid: 1}}", &[]).ok();
    assert_eq!(site.ok(&["ls", "/users"]), "amy");
}

/// More records than two commits take.
const MANY: usize = 5000;

/// Starts to apply a file, and returns once that is partly done. Nobody reads the diff, so the apply
/// then waits for its output.
fn start_and_hold(site: &Site, file: &str) -> std::process::Child {
    let before = revision(site);
    let mut command = site.command(&["apply", file, "--name", "one"]);
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    let child = child.spawn().unwrap();
    wait_until("it has committed", || revision(site) != before);
    child
}

#[test]
fn an_apply_that_is_killed_or_overtaken_is_made_good_by_the_next() {
    let site = Site::default();
    let padding = "x".repeat(150);
    site.write("a.jsonl", users((0..MANY).rev(), &json!({"a": padding})));
    site.write("b.jsonl", users(0..3, &json!({"b": "1"})));
    let finish_with_b = || {
        site.ok(&["apply", "b.jsonl", "--name", "one", "--allow-removals"]);
        assert_eq!(
            get(&site, "/users"),
            json!({"u0": {"b": "1"}, "u1": {"b": "1"}, "u2": {"b": "1"}})
        );
    };
    finish_with_b();

    let mut killed = start_and_hold(&site, "a.jsonl");
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!((4..MANY).contains(&site.ok(&["ls", "/users"]).lines().count()));
    finish_with_b();

    let overtaken = start_and_hold(&site, "a.jsonl");
    finish_with_b();
    let ended = overtaken.wait_with_output().unwrap();
    assert_has(
        &String::from_utf8_lossy(&ended.stderr),
        &["another apply of this source has taken over"],
    );
    assert_eq!(ended.status.code(), Some(75));
    assert_eq!(site.ok(&["ls", "/users"]), "u0\nu1\nu2");

    // A reader that goes away, as `head` does, does not stop it.
    let mut unread = start_and_hold(&site, "a.jsonl");
    drop(unread.stdout.take());
    assert!(unread.wait().unwrap().success());
    assert_eq!(site.ok(&["ls", "/users"]).lines().count(), MANY);
}

#[test]
fn the_next_apply_takes_a_user_whom_a_killed_one_deleted_out_of_the_stores_aliases() {
    let site = Site::default();
    site.write("bob.jsonl", r#"{"path": "/users/bob@example.org", "value": {"uid": 1}}"#);
    site.write("a.jsonl", users(0..MANY, &json!({"a": "x".repeat(150)})));
    site.write("b.jsonl", users(0..3, &json!({"b": "1"})));
    site.ok(&["apply", "bob.jsonl", "--name", "one"]);
    site.ok(&["alias", "add", "boss@example.org", "bob@example.org", "zoe@else.example"]);

    let mut killed = start_and_hold(&site, "a.jsonl");
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(get(&site, "/users/bob@example.org"), Value::Null);
    assert_has(&site.ok(&["alias", "list"]), &["bob@example.org"]);
    site.ok(&["apply", "b.jsonl", "--name", "one", "--allow-removals"]);
    assert_eq!(site.ok(&["alias", "list"]), "boss@example.org\tzoe@else.example");
    assert_eq!(sql(&site, "SELECT count(*) || '' FROM rosterd_records WHERE name LIKE 'd-%'"), "0");
}

/// Replaces `name` in one step.
fn save(site: &Site, name: &str, text: &str) {
    fs::rename(site.write("draft", text), site.path(name)).unwrap();
}

fn await_home(follower: &Process, home: &str) {
    follower.await_log(&format!("{home}\""));
}

#[test]
fn follow_notices_each_kind_of_save_and_waits_out_a_broken_source() {
    let site = Site::default();
    let text = |home| format!("users: {{amy: {{home: {home}}}, bob: {{}}}}");
    site.write("one/users.yaml", text("/1"));
    symlink("one", site.path("current")).unwrap();
    let mut follower = site.start("follow", &["apply", "--follow", "current/users.yaml"]);
    await_home(&follower, "/1");

    // This is what `git checkout` does.
    fs::remove_file(site.path("one/users.yaml")).unwrap();
    site.write("one/users.yaml", text("/2"));
    await_home(&follower, "/2");

    save(&site, "one/users.yaml", "users: {amy: {expires: soon}}");
    follower.await_log("it has 1 problem");
    assert_eq!(site.ok(&["ls", "/users"]), "amy\nbob");

    site.write("two/users.yaml", "users: {amy: {home: /3}}");
    symlink("two", site.path("next")).unwrap();
    fs::rename(site.path("next"), site.path("current")).unwrap();
    await_home(&follower, "/3");
    follower.signal(Signal::INT);
    assert_eq!(follower.wait(), 0);
    assert_eq!(get(&site, "/users"), json!({"amy": {"home": "/3"}}));
    assert_eq!(follower.log().matches("/users/amy/expires").count(), 1);
    let history = site.ok(&["history", "/users/amy/home"]);
    let ids: std::collections::BTreeSet<_> =
        history.lines().map(|line| line.split(' ').next()).collect();
    assert_eq!(ids.len(), 3);
}

fn follow_waits_out_an_outage(engine: Engine) {
    let mut database = Database::new(engine, &[]);
    let site = Site::on(&database.url());
    site.write("users.yaml", "users: {amy: {home: /1}, é: {}, a-b: {}, a_b: {}, ab: {}}");
    let mut follower = site.start("follow", &["apply", "--follow", "users.yaml"]);
    follower.await_log("applied users.yaml");

    database.stop();
    site.run(&["apply", "--dry-run", "users.yaml"]).fails(75, &["unavailable"]);
    save(&site, "users.yaml", "users: {amy: {home: /2}, é: {}, a_b: {}, ab: {}}");
    follower.await_log("waiting: ");
    database.start();
    await_home(&follower, "/2");
    assert_eq!(follower.stop(), 0);
    assert_eq!(follower.log().matches("waiting: ").count(), 1);
    assert_eq!(site.ok(&["ls", "/users"]), "a_b\nab\namy\né");
}

#[test]
#[ignore = "needs MariaDB"]
fn follow_waits_out_an_outage_of_mariadb() {
    follow_waits_out_an_outage(Engine::MariaDb);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn follow_waits_out_an_outage_of_postgres() {
    follow_waits_out_an_outage(Engine::Postgres);
}
