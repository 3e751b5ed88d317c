//! Logins, by command and through each protocol's socket.

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_tests::{Client, Server, Site, assert_has, wait_until};
use rustix::process::Signal;

use crate::{http::call, resp::exchange};

/// SHA-512 crypt of `old`, which is strong, so that no login changes it.
pub const OLD: &str = "$6$rosterd$frPavVY4ntKkoH3eT4paG0z7G3ZBYspyA5iPwH.1hiN2xE1yaKgpoi1QdQDTxI7FILIWkmAdfnsFr0yrm1ul2/";
pub const ODD_PASSWORD: &str =
    "pässwörd :#$\"\\\tand then more than seventy-two bytes, which is where bcrypt stops reading";

/// A server with every plugin that takes a login.
pub struct Doors {
    pub server: Server,
    site_path: std::path::PathBuf,
    name: String,
}

/// How a login ended.
#[derive(Debug, PartialEq, Clone, Copy)]
pub enum Said {
    Yes,
    No,
    Later,
}
use Said::{Later, No, Yes};

impl Doors {
    pub fn open(site: &Site, name: &str, mount: &str) -> Self {
        let entry = |plugin: &str, keys: &str| {
            format!("  - {{name: {plugin}, listen: 'unix:{name}-{plugin}.sock', {keys}}}\n")
        };
        let plugins = ["dovecot-auth", "saslauthd", "postfix", "dovecot-dict"]
            .map(|plugin| entry(plugin, ""))
            .concat()
            + &entry("http", "token: secret, secrets: true")
            + &entry("pure-ftpd", "root: /srv/ftp, uid: 65534, gid: 65534");
        let config = format!(
            "mounts: {{/: {{store: '{}', {mount}}}}}\nplugins:\n  - {{name: resp, listen: 'unix:{name}.sock'}}\n{plugins}",
            site.store
        );
        Self {
            server: site.serve_config(name, &config),
            site_path: site.path(""),
            name: name.into(),
        }
    }

    pub fn socket(&self, plugin: &str) -> std::path::PathBuf {
        self.site_path.join(format!("{}-{plugin}.sock", self.name))
    }

    /// By `dovecot-auth`, which carries a service and an address.
    pub fn from(&self, remote: &str, service: &str, user: &str, password: &str) -> Said {
        let message = BASE64_STANDARD.encode(format!("\0{user}\0{password}"));
        let request = format!(
            "VERSION\t1\t0\nCPID\t1\nAUTH\t1\tPLAIN\tservice={service}\trip={remote}\tresp={message}\n"
        );
        said(
            &exchange(&self.socket("dovecot-auth"), request.as_bytes()),
            "\nOK\t1\tuser=",
            "\nFAIL\t1",
        )
    }

    /// The one answer that every protocol gives.
    #[track_caller]
    pub fn login(&self, user: &str, password: &str) -> Said {
        let counted = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let (local, realm) = user.split_once('@').unwrap_or((user, ""));
        let body = serde_json::json!({"user": user, "password": password}).to_string();
        let extauth = format!("account:{user}\npassword:{password}\npeer:127.0.0.1\nend\n");
        let answers = [
            said(&format!("={}", self.server.ask(&["LOGIN", user, password])), "=1", "=0"),
            self.from("127.0.0.1", "smtp", user, password),
            said(
                &exchange(
                    &self.socket("saslauthd"),
                    &[local, password, "smtp", realm].map(counted).concat(),
                ),
                "OK",
                "NO",
            ),
            said(&call(&self.socket("http"), "POST /v1/login", "", &body), "200 ", "403 "),
            said(
                &call(
                    &self.socket("http"),
                    "POST /v1/dovecot/passdb",
                    "",
                    &format!("{user}\nimap\n\n{password}"),
                ),
                "200 ok",
                "200 no",
            ),
        ];
        assert_eq!(answers, [answers[0]; 5]);
        // Pure-FTPd has no way to say "later".
        assert_eq!(
            exchange(&self.socket("pure-ftpd"), extauth.as_bytes()).starts_with("auth_ok:1"),
            answers[0] == Yes
        );
        answers[0]
    }
}

fn said(reply: &str, yes: &str, no: &str) -> Said {
    if reply.contains(yes) {
        Yes
    } else if reply.contains(no) {
        No
    } else {
        Later
    }
}

fn user(site: &Site, name: &str, fields: &str) {
    site.ok(&[
        "set",
        &format!("/users/{name}"),
        "--json",
        &format!(r#"{{"password": "{OLD}"{fields}}}"#),
    ]);
}

#[test]
fn the_user_commands_manage_an_account() {
    let site = Site::default();
    let with = |command, password: &str| {
        site.run_with(&["user", command, "Amy", "--password-stdin"], password)
    };
    with("add", "\n").fails(2, &["1 to 4096 bytes"]);
    with("add", "first\r\n").ok();
    with("add", "again").fails(1, &["exists"]);
    assert_has(&site.ok(&["get", "/users/amy/password"]), &["$argon2id$v=19$m=19456,t=2,p=1$"]);
    with("passwd", "second \n").ok();
    assert_eq!(
        ["first", "second", "second "].map(|password| with("check", password).status),
        [1, 1, 0]
    );
    site.ok(&[
        "set",
        "/groups/staff",
        "--json",
        r#"{"quota": {"bytes": 9, "messages": 8}, "credits": 5, "services": ["ftp"]}"#,
    ]);
    site.ok(&["set", "/users/amy/groups/-", "Staff"]);
    site.ok(&["set", "/users/amy/quota/bytes", "1"]);
    site.ok(&["user", "disable", "amy"]);
    with("check", "second ").fails(1, &["disabled"]);
    site.ok(&["user", "enable", "amy"]);
    with("check", "second ").ok();
    let shown = "disabled: 'false'\ngroups:\n- Staff\nquota:\n  bytes: '1'\n  messages: '8'\nservices:\n- ftp";
    assert_eq!(site.ok(&["user", "show", "amy"]), shown);
    site.run(&["user", "passwd", "amy"]).fails(2, &["--password-stdin"]);
    site.ok(&["user", "del", "amy"]);
    site.run(&["user", "disable", "amy"]).fails(1, &["no user"]);
}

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
fn one_bcrypt_hash_works_under_each_prefix() {
    let site = Site::default();
    for prefix in ["$2a$", "$2b$", "$2y$", "{BLF-CRYPT}$2y$"] {
        site.ok(&[
            "set",
            "/users/amy/password",
            &format!("{prefix}04$FW0MeJleR9L/04B9bW9UeuV490.KcXa3hvRccW3dCUHayt48cnr8S"),
        ]);
        assert_eq!(
            ["old", "odd"]
                .map(|p| site.run_with(&["user", "check", "amy", "--password-stdin"], p).status),
            [0, 1]
        );
    }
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
        (r#""groups": ["missing", "on", "off"]"#, Yes),
        (r#""groups": "off", "disabled": 0"#, Yes),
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
    site.ok(&[
        "set",
        "/users",
        "--json",
        &format!("{{{}, {others}}}", users.collect::<Vec<_>>().join(",")),
    ]);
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
fn a_revoked_login_is_revoked_at_once_on_a_warm_server_even_a_paused_one() {
    let site = Site::default();
    user(&site, "amy", "");
    let (a, b) = (Doors::open(&site, "a", ""), Doors::open(&site, "b", ""));
    let http = |request, body| assert_has(&call(&a.socket("http"), request, "", body), &["204"]);
    let resp = |command: &[&str]| assert!(["1", "OK"].contains(&a.server.ask(command).as_str()));
    let revocations: [(&dyn Fn(), Said); 9] = [
        (&|| drop(site.run_with(&["user", "passwd", "amy", "--password-stdin"], "new").ok()), Yes),
        (&|| drop(site.ok(&["user", "disable", "amy"])), No),
        (&|| drop(site.ok(&["user", "del", "amy"])), No),
        (&|| resp(&["PASSWD", "amy", "old", "new"]), Yes),
        (&|| resp(&["SET", "/groups/staff/disabled", "true"]), No),
        (&|| resp(&["DEL", "/users/amy"]), No),
        (&|| http("POST /v1/password", r#"{"user": "amy", "new": "new"}"#), Yes),
        (&|| http("PUT /v1/tree/users/amy/expires", "1"), No),
        (&|| http("DELETE /v1/tree/users/amy", ""), No),
    ];
    for (number, (revoke, new)) in revocations.into_iter().enumerate() {
        // Each round has a hash of its own, and so a count of failures of its own.
        site.run_with(&["user", "del", "amy"], "");
        site.run_with(&["user", "add", "amy", "--password-stdin"], "old").ok();
        site.ok(&["set", "/groups", "--json", "{}"]);
        site.ok(&["set", "/users/amy/groups/1", "staff"]);
        assert_eq!([a.login("amy", "old"), b.login("amy", "old")], [Yes, Yes]);
        let mut waiting = Client::unix(&b.server.socket).unwrap();
        (number % 2 == 0).then(|| b.server.signal(Signal::STOP));
        revoke();
        // Sent while it is paused, so that it is the first thing that the server sees.
        waiting.0.send_packed_command(b"LOGIN amy old\r\n").unwrap();
        b.server.signal(Signal::CONT);
        assert_ne!(waiting.receive(), "1", "revocation {number}");
        if new == Yes {
            assert_eq!(
                [b.login("amy", "new"), b.login("amy", "old"), a.login("amy", "old")],
                [Yes, No, No]
            );
        } else {
            assert_ne!(b.from("127.0.0.1", "smtp", "amy", "old"), Yes, "revocation {number}");
        }
    }
}

#[test]
fn a_hand_edit_of_a_file_revokes_within_100_ms() {
    let site = Site::on("plaintext:users.conf");
    site.write("users.conf", format!("[users/amy]\npassword = {OLD}\n"));
    let doors = Doors::open(&site, "a", "");
    assert_eq!(doors.login("amy", "old"), Yes);
    site.write("users.conf", format!("[users/amy]\npassword = {OLD}\ndisabled = yes\n"));
    std::thread::sleep(std::time::Duration::from_millis(101));
    assert_eq!(doors.login("amy", "old"), No);
}

#[test]
fn in_an_outage_logins_are_unavailable_unless_the_mount_allows_them() {
    let site = Site::default();
    user(&site, "amy", "");
    let (strict, lenient) =
        (Doors::open(&site, "a", ""), Doors::open(&site, "b", "offline_logins: 10m"));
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
