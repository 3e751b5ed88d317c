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
pub fn shell(site: &Site, script: &str) -> rosterd_tests::Ran {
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
#[ignore = "needs curl"]
fn curl_adds_a_customer() {
    let site = Site::default();
    let address = format!("127.0.0.1:{}", free_port());
    site.ok(&["set", "/users/john/fullname", "John"]);
    let on_free_port = |part| snippet("http.md", part).replace("127.0.0.1:8425", &address);
    let _server =
        site.serve_config("a", &on_free_port("name: http").replace("${API_TOKEN}", "secret"));
    let calls = on_free_port("api POST domains");
    let replies = shell(&site, &format!("set -e\nAPI_TOKEN=secret\n{calls}")).ok();
    assert!(replies.contains(r#"{"secret":"rosterd_"#), "{replies}");
    assert_eq!(site.ok(&["get", "/domains/example.org/limits/users"]), "20");
    assert_eq!(site.ok(&["get", "/users/amy@example.org/manages/1"]), "example.org");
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
