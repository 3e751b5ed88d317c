//! Snippets of the manual, taken from its text and run as they stand.

use std::fs;

use rosterd_tests::{Doors, Said, Site, assert_has, binary, free_port, root, run};

/// The first code block of a page of the manual that has `text` in it, without its indentation.
pub fn snippet(page: &str, text: &str) -> String {
    let page = fs::read_to_string(root().join("docs").join(page)).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2);
    let block = blocks.find(|block| block.contains(text)).unwrap();
    // The first line names the language, and the last one is the space before the closing fence.
    let (_, block) = block.split_once('\n').unwrap();
    let (block, indentation) = block.rsplit_once('\n').unwrap();
    block
        .lines()
        .map(|line| line.strip_prefix(indentation).unwrap_or(line).to_owned() + "\n")
        .collect()
}

/// Runs a shell script in which `rosterd` is the tested binary on the site's store.
fn shell(site: &Site, script: &str) -> rosterd_tests::Ran {
    let rosterd =
        format!("rosterd() {{ '{}' --store {} \"$@\"; }}", binary().display(), site.store);
    run(&mut site.program("sh", &["-ec", &format!("{rosterd}\n{script}")]), b"")
}

#[test]
fn the_three_file_formats_show_the_same_user() {
    let john =
        r#"{"credits":{"global":"1024"},"fullname":"John Doe","publickeys":["ssh-ed25519 AAAA"]}"#;
    for (scheme, text) in [("plaintext", "[users/john]"), ("yaml", "users:"), ("xml", "<roster>")] {
        let site = Site::on(&format!("{scheme}:users"));
        site.write("users", snippet("files.md", text));
        assert_eq!(site.ok(&["get", "/users/john", "--json"]), john, "{scheme}");
    }
}

#[test]
fn a_dovecot_file_is_imported_after_a_dry_run() {
    let site = Site::default();
    site.write("users", "amy@example.org:{PLAIN}secret\n");
    let script = snippet("import.md", "--dry-run").replace("/etc/dovecot/users", "users");
    let ran = shell(&site, &script);
    assert_has(&ran.err, &["would import ", "imported "]);
    ran.ok();
    site.run_with(&["user", "check", "amy@example.org", "--password-stdin"], "secret").ok();
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_adds_credits() {
    let site = Site::default();
    site.ok(&["set", "/users/john/credits/global", "1"]);
    let _server = site.serve("rosterd");
    assert_eq!(shell(&site, &snippet("resp.md", "redis-cli")).ok(), "1025");
}

#[test]
#[ignore = "needs curl"]
fn curl_sets_a_quota() {
    let site = Site::default();
    let address = format!("127.0.0.1:{}", free_port());
    site.ok(&["set", "/users/john/fullname", "John"]);
    let _server = site.serve_config(
        "a",
        &format!("plugins: [{{name: http, listen: '{address}', token: secret}}]"),
    );
    let curl = snippet("http.md", "-X PUT").replace("127.0.0.1:8425", &address);
    shell(&site, &format!("API_TOKEN=secret\n{curl}")).ok();
    assert_eq!(site.ok(&["get", "/users/john/quota/bytes"]), "1073741824");
}

#[test]
fn a_failed_login_is_logged_as_shown() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/password", crate::accounts::OLD]);
    let doors = Doors::open(&site, "a", "");
    assert_eq!(doors.from("192.0.2.7", "imap", "amy", "wrong"), Said::No);
    let shown = snippet("accounts.md", "login failed");
    let (_time, line) = shown.split_once(' ').unwrap();
    doors.server.await_log(line);
}

#[test]
#[ignore = "needs Postfix"]
fn postfix_reads_the_submission_service_for_debian() {
    let site = Site::default();
    site.write("main.cf", snippet("mail.md", "virtual_mailbox_domains"));
    site.write("master.cf", snippet("mail.md", "submission inet"));
    let ran = run(&mut site.program("/usr/sbin/postconf", &["-c", ".", "-P"]), b"");
    assert_eq!(ran.err, "");
    let expected = [
        "submission/inet/smtpd_relay_restrictions = reject_sender_login_mismatch,permit_sasl",
        "submission/inet/smtpd_sasl_auth_enable = yes",
        "submission/inet/smtpd_tls_security_level = encrypt",
    ];
    assert_has(&ran.ok(), &expected);
}

#[test]
#[ignore = "needs Dovecot"]
fn dovecot_reads_the_local_conf_for_debian() {
    let site = Site::default();
    let logins = snippet("mail.md", "auth_cache_size").replace("@DIR@", "/etc/dovecot");
    let for_debian_12 =
        snippet("mail.md", "mail_uid = vmail") + &snippet("mail.md", "mail_home = /var/vmail/%d");
    site.write("local.conf", logins.replace("@USER@", "root") + &for_debian_12);
    let settings = run(&mut site.program("doveconf", &["-n", "-c", "local.conf"]), b"").ok();
    let expected = [
        "driver = lua",
        "mail_uid = vmail",
        "unix_listener /var/spool/postfix/private/dovecot-lmtp",
    ];
    assert_has(&settings, &expected);
}

#[test]
fn the_entries_for_debian_fit_the_packaged_configuration() {
    let site = Site::default();
    let packaged = fs::read_to_string(root().join("packaging/debian/rosterd.yaml")).unwrap();
    // The site stands in for the package's folder, and the group root for the mail user's group.
    let config = (packaged + &snippet("mail.md", "/run/rosterd/dict.sock"))
        .replace("/var/lib/rosterd/", "")
        .replace("group: vmail", "group: root");
    site.write("debian.yaml", config);
    site.ok(&["set", "/domains/example.org", ""]);
    let mut check = site.command(&["--config", "debian.yaml", "check"]);
    assert_has(
        &run(check.env("DOVECOT_TOKEN", "secret"), b"").ok(),
        &["ok\tconfiguration and plugins"],
    );
}
