//! From a name to a user, with `default_domain`, and from a user to the folder of their mail.

use rosterd_tests::{Doors, Ftp, Said, Site, assert_has, free_port, http_call};
use serde_json::json;

#[test]
fn default_domain_completes_a_name_on_every_listener() {
    let site = Site::default();
    for (user, password) in [("amy@example.org", "a"), ("bob@example.org", "b"), ("bob", "own")] {
        site.ok(&["set", &format!("/users/{user}/password"), &format!("{{PLAIN}}{password}")]);
    }
    let doors = Doors::with_keys(&site, "a", "", "default_domain: Example.org");
    for (name, password, expected) in [
        ("Amy", "a", Said::Yes),
        ("amy@example.org", "a", Said::Yes),
        ("amy@example.net", "a", Said::No),
        ("bob", "own", Said::Yes),
        ("bob", "b", Said::No),
    ] {
        assert_eq!(doors.login(name, password), expected, "{name} with {password}");
    }
    let post = |path, body| http_call(&doors.socket("http"), &format!("POST /v1/{path}"), "", body);
    assert_has(&post("dovecot/userdb", "amy+tag"), &["ok\nuser=amy@example.org\n"]);
    assert_eq!(
        post("password", r#"{"user": "amy", "password": "a", "new": "new password"}"#),
        "204 "
    );

    let port = free_port();
    let entry = format!("name: ftp, listen: '127.0.0.1:{port}', root: files");
    site.write("files/amy@example.org/hers.txt", "");
    let _ftp =
        site.serve_config("b", &format!("plugins: [{{{entry}, default_domain: example.org}}]"));
    let listing = Ftp::login(port, "amy", "new password").fetch("NLST").unwrap();
    assert_eq!(listing, b"hers.txt\r\n");
}

#[test]
fn a_default_domain_that_is_no_domain_is_refused() {
    let site = Site::default();
    for (value, reason) in [("'@example.org'", "with no @"), ("''", "empty")] {
        let entry = format!("{{name: saslauthd, listen: 'unix:a.sock', default_domain: {value}}}");
        site.write("a.yaml", format!("plugins: [{entry}]"));
        site.run(&["--config", "a.yaml", "check", "--no-data"])
            .fails(2, &["default_domain", reason]);
    }
}

#[test]
fn no_name_or_identity_leads_out_of_its_own_folder() {
    let site = Site::default();
    site.ok(&["set", "/domains/example.org", ""]);
    let unusable = [
        "..",
        "../bob@example.org",
        "bob/Maildir@example.org",
        "bob@..",
        "@example.org",
        "bob@",
        "%{protocol}@example.org",
        "example.org",
    ];
    let mut users = json!({
        "amy@example.org": {},
        "amelia@example.net": {"identity": "amy@example.org"},
        "bare": {"identity": "bare~k3f9x2a7"},
        "stored@example.org": {"identity": "..", "home": "/srv/stored"},
        "case@example.org": {"mail_location": "maildir:/srv/%Lu"},
        "a:b@example.org": {"mail_location": "maildir:/srv/%u"},
        "dots@example.org": {"identity": "..", "home": "/a", "mail_location": "maildir:/srv/%u"},
        "home@example.org": {"home": "/srv/%{user}x"},
        "place@example.org": {"mail_location": "maildir:/srv/%%{user}"},
        "own@example.org": {"home": "/var/vmail/%d/%n"},
        "field@example.org": {"userdb": {"a=b": "c"}},
        "lines@example.org": {"identity": "a\nuid=0@example.org"},
    });
    for (number, name) in unusable.into_iter().enumerate() {
        users[name] = json!({});
        users[format!("{number}@example.org")] = json!({"identity": name});
    }
    site.store_unchecked("/users", &users.to_string());
    let server =
        site.serve_config("a", "plugins: [{name: http, listen: 'unix:a.sock', token: secret}]");
    let userdb = |name: &str| http_call(&server.socket, "POST /v1/dovecot/userdb", "", name);

    assert!(userdb("amy@example.org").starts_with("200 ok"));
    assert!(!userdb("amy@example.org").contains("home="));
    assert_has(&userdb("amelia@example.net"), &["\nhome=/var/vmail/example.org/amy\n"]);
    assert_has(&userdb("bare"), &["\nhome=/var/vmail//bare~k3f9x2a7\n"]);
    assert_has(&userdb("stored@example.org"), &["\nhome=/srv/stored\n"]);
    assert_has(&userdb("own@example.org"), &["\nhome=/var/vmail/%d/%n\n"]);
    for name in ["lines", "case", "a:b", "dots", "field", "home", "place"] {
        assert!(userdb(&format!("{name}@example.org")).starts_with("503"), "{name}");
    }
    for (number, name) in unusable.into_iter().enumerate() {
        assert!(userdb(name).starts_with("503"), "the name {name}");
        assert!(userdb(&format!("{number}@example.org")).starts_with("503"), "the identity {name}");
    }
}

#[test]
fn a_mail_home_that_users_would_share_is_refused() {
    let site = Site::default();
    for (template, reason) in
        [("/var/vmail/%d", "share a home"), ("vmail/%u", "absolute"), ("/%Lu/%", "only variables")]
    {
        let entry = format!("name: http, listen: 'unix:a.sock', token: t, mail_home: '{template}'");
        site.write("a.yaml", format!("plugins: [{{{entry}}}]"));
        site.run(&["--config", "a.yaml", "check", "--no-data"]).fails(2, &["mail_home", reason]);
    }
}
