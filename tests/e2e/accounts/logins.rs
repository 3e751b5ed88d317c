//! What decides a login: the password, the rules, the throttle and an outage.

use rosterd_tests::{
    Doors,
    Said::{Later, No, Yes},
    Site, assert_has, binary, run, wait_until,
};

use super::{ODD_PASSWORD, OLD, user};

#[test]
fn odd_names_and_passwords_work_on_every_protocol() {
    let site = Site::default();
    site.run_with(&["user", "add", "Élodie@Example.org", "--password-stdin"], ODD_PASSWORD).ok();
    let doors = Doors::open(&site, "a", "");
    assert_eq!(doors.login("E\u{301}LODIE@example.ORG", ODD_PASSWORD), Yes);
    assert_eq!(doors.login("élodie@example.org", &ODD_PASSWORD[..80]), No);
    assert_eq!(doors.login("élodie@example.org/password", ODD_PASSWORD), No);
}

#[test]
fn rules_and_group_defaults_decide_a_login() {
    let site = Site::default();
    site.ok(&[
        "set",
        "/groups",
        "--json",
        &format!(
            r#"{{"off": {{"disabled": "YES"}}, "on": {{"disabled": "no", "password": "{OLD}"}}}}"#
        ),
    ]);
    let cases = [
        (r#""groups": ["off"]"#, No),
        (r#""groups": ["missing", "on", "off"]"#, No),
        (r#""groups": "off", "disabled": 0"#, No),
        (r#""disabled": "maybe""#, No),
        (r#""expires": "2001-01-01""#, No),
        (r#""expires": "2999-01-01T00:00:00+01:00""#, Yes),
        (r#""expires": "next year""#, No),
        (r#""allow_from": ["10.0.0.0/8", "192.0.2.7"]"#, Yes),
        (r#""allow_from": ["192.0.2.8"]"#, No),
        (r#""allow_from": ["192.0.2.7", "office"]"#, No),
        (r#""allow_from": []"#, No),
        (r#""services": ["IMAP"]"#, Yes),
        (r#""services": ["pop3"]"#, No),
    ];
    let users = cases
        .iter()
        .enumerate()
        .map(|(n, (fields, _))| format!(r#""u{n}": {{"password": "{OLD}", {fields}}}"#));
    let others =
        r#""heir": {"groups": "on"}, "clear": {"password": "old"}, "echo": {"password": "{X}old"}"#;
    site.store_unchecked(
        "/users",
        &format!("{{{}, {others}}}", users.collect::<Vec<_>>().join(",")),
    );
    let doors = Doors::open(&site, "a", "");
    for (n, (fields, expected)) in cases.iter().enumerate() {
        assert_eq!(
            doors.from("::ffff:192.0.2.7", "imap", &format!("u{n}"), "old"),
            *expected,
            "{fields}"
        );
    }
    assert_eq!(doors.server.ask(&["LOGIN", "u7", "old"]), "0");
    for (name, password) in [
        ("heir", "old"),
        ("heir", ""),
        ("clear", "old"),
        ("echo", "{X}old"),
        ("u1", OLD),
        ("x\nremote=1", "old"),
    ] {
        assert_eq!(doors.from("192.0.2.7", "imap", name, password), No, "{name}");
    }
    assert_has(
        &doors.server.log(),
        &[
            "`expires` cannot be read",
            r#"login failed: remote=192.0.2.7 service="imap" user="x\nremote=1""#,
        ],
    );
}

#[test]
fn a_login_upgrades_a_weak_hash_and_leaves_a_strong_one() {
    let site = Site::default();
    site.ok(&["set", "/users/weak/password", "{PLAIN}old"]);
    user(&site, "strong", "");
    let server = site.serve("a");
    assert_eq!(
        [server.ask(&["LOGIN", "strong", "old"]), server.ask(&["LOGIN", "weak", "old"])],
        ["1", "1"]
    );
    wait_until("it is upgraded", || {
        site.ok(&["get", "/users/weak/password"]).starts_with("$argon2id$")
    });
    assert_eq!(
        [server.ask(&["LOGIN", "weak", "old"]), site.ok(&["get", "/users/strong/password"])],
        ["1", OLD]
    );
}

#[test]
fn guessing_is_throttled_but_locks_out_no_familiar_address() {
    let site = Site::default();
    ["amy", "bob"].iter().for_each(|name| user(&site, name, ""));
    let doors = Doors::open(&site, "a", "");
    assert_eq!(doors.from("192.0.2.1", "imap", "amy", "old"), Yes);
    user(&site, "off", r#", "disabled": true"#);
    for name in ["amy", "off", "nobody"] {
        let guesses: Vec<_> = (0..12)
            .map(|n| doors.from(&format!("198.51.100.{n}"), "imap", name, &format!("guess{n}")))
            .collect();
        assert_eq!(guesses, [[No; 10].as_slice(), &[Later; 2]].concat());
    }
    assert_eq!(
        [
            doors.from("198.51.100.99", "imap", "amy", "old"),
            doors.from("192.0.2.1", "imap", "amy", "old")
        ],
        [Later, Yes]
    );
    let sprayed =
        (0..200).find(|n| doors.from("203.0.113.1", "imap", &format!("u{n}"), "guess") == Later);
    assert!(sprayed.is_some_and(|n| n >= 50), "{sprayed:?}");
    assert_eq!(doors.from("203.0.113.2", "imap", "bob", "old"), Yes);
}

#[test]
fn in_an_outage_logins_are_unavailable_unless_the_mount_allows_them() {
    let site = Site::default();
    user(&site, "amy", "");
    // A `last_login` that one server writes would take amy out of the other's cache.
    let strict = Doors::open(&site, "a", "last_login: false");
    let lenient = Doors::open(&site, "b", "last_login: false, offline_logins: 10m");
    assert_eq!(
        [strict.login("amy", "old"), lenient.login("amy", "old"), lenient.login("bob", "old")],
        [Yes, Yes, No]
    );
    std::fs::rename(site.path("roster.db"), site.path("away.db")).unwrap();
    for doors in [&strict, &lenient] {
        wait_until("the lease runs out", || doors.server.ask(&["GET", "/users/amy/none"]) != "nil");
    }
    assert_eq!(
        [strict.login("amy", "old"), lenient.login("amy", "old"), lenient.login("bob", "old")],
        [Later, Yes, Later]
    );
}

#[test]
fn a_hash_that_cannot_be_computed_is_unavailable_and_not_a_wrong_password() {
    let site = Site::default();
    user(&site, "cheap", "");
    let needs_1_gib = "$argon2id$v=19$m=1048576,t=1,p=1$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAA";
    site.ok(&["set", "/users/costly/password", needs_1_gib]);
    let check_with_little_memory = |name| {
        let mut limited = site.program("sh", &["-c", r#"ulimit -v 1000000; exec "$@""#, "-"]);
        limited.arg(binary()).args(["--store", &site.store]);
        run(limited.args(["user", "check", name, "--password-stdin"]), b"wrong")
    };
    check_with_little_memory("cheap").fails(1, &["wrong password"]);
    check_with_little_memory("costly").fails(75, &["could not be hashed"]);
}

#[test]
fn a_password_can_be_changed_while_a_login_upgrades_its_hash() {
    let site = Site::default();
    let names = ["amy", "bob", "cy", "dee"];
    for name in names {
        site.ok(&["set", &format!("/users/{name}/password"), "{PLAIN}old"]);
    }
    let server = site.serve("a");
    let mut client = server.client();
    for name in names {
        assert_eq!(client.ask(&["LOGIN", name, "old"]), "1");
        assert_eq!(client.ask(&["PASSWD", name, "old", "new password"]), "1");
        assert_eq!(client.ask(&["LOGIN", name, "new password"]), "1");
    }
}
