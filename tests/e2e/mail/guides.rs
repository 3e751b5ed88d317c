//! The guides to hosting mail and files, run from their own text on the Debian package.

use std::fs;

use rosterd_tests::{PostfixAdmin, Site, assert_has, binary, root, run};

/// The shell commands of a guide, except those in the section with the heading `skipped`.
fn commands(guide: &str, skipped: &str) -> String {
    let text = fs::read_to_string(root().join("docs/guides").join(guide)).unwrap();
    let sections = text.split("\n#").filter(|section| {
        let heading = section.lines().next().unwrap();
        heading.trim_start_matches(['#', ' ']) != skipped
    });
    let blocks = sections.flat_map(|section| section.split("```sh\n").skip(1));
    blocks.map(|block| block.split("```").next().unwrap()).collect()
}

/// Runs a script as root on a private copy of this system, beside the package, and gives its output.
fn run_on_debian(site: &Site, script: &str) -> String {
    let mut build = site.program(root().join("packaging/build-deb.sh"), &[]);
    build.arg(site.path("")).env("ROSTERD_BIN", binary()).env("DPKG_DEB_COMPRESSOR_LEVEL", "0");
    run(&mut build, b"").ok();

    site.write("script", script);
    let namespaces = ["--mount", "--net", "--pid", "--kill-child", "--mount-proc"];
    let mut enter = site.program("timeout", &["--signal=KILL", "180", "unshare"]);
    run(enter.args(namespaces).arg(root().join("tests/e2e/mail/debian/enter.sh")), b"").ok()
}

/// Commands that wait until Amy has `count` messages, and print the last. They also print what a
/// forged sender gets, and Amy's login once her domain is suspended.
fn check_mail(count: u32) -> String {
    format!(
        r#"
        until [ "$(rosterd get /users/amy@example.org/usage/mail/messages)" = {count} ]; do sleep 0.1; done
        amy() {{ curl -sS --ssl-reqd --insecure --user 'amy@example.org:correct horse' "$@" 2>&1; }}
        amy 'imaps://localhost/INBOX;MAILINDEX={count}'
        amy smtp://localhost:587 --mail-from boss@example.org --mail-rcpt amy@example.org -T message.txt || true
        rosterd domain disable example.org
        amy imaps://localhost || true
        "#
    )
}

const CHECKED_MAIL: [&str; 3] = ["It works.", "RCPT failed: 553", "Login denied"];

#[test]
#[ignore = "needs root, dpkg, Postfix and Dovecot"]
fn mail_is_hosted_from_nothing() {
    let script = commands("mail.md", "From PostfixAdmin") + &check_mail(1);
    assert_has(&run_on_debian(&Site::default(), &script), &CHECKED_MAIL);
}

#[test]
#[ignore = "needs root, dpkg, Postfix and Dovecot"]
fn mail_is_taken_over_from_postfixadmin_with_the_messages_that_were_there() {
    let site = Site::default();
    let mut panel = PostfixAdmin::default();
    panel.domain("example.org", &[]);
    panel.mailbox("amy@example.org", &[("password", "{PLAIN}correct horse")]);
    panel.alias("sales@example.org", "amy@example.org", &[]);
    panel.write_sqlite(&site.path("panel.db"));
    let old_server = r"
        adduser --system --group --home /var/vmail vmail
        mkdir -p /var/vmail/example.org/amy/cur
        printf 'Subject: Old\n\nFrom before.\n' > /var/vmail/example.org/amy/cur/1.old:2,S
        chown -R vmail:vmail /var/vmail
        ";
    let guide = commands("mail.md", "From nothing")
        .replace("mysql://postfix:secret@localhost/postfix", "sqlite:panel.db");
    let script = format!("{old_server}{guide}{}", check_mail(2));
    assert_has(&run_on_debian(&site, &script), &CHECKED_MAIL);
}

#[test]
#[ignore = "needs root, dpkg, curl and OpenSSH"]
fn files_are_hosted_for_a_team() {
    let site = Site::default();
    let bob_uploads = "scp -P 2222 -i bob_key copy.txt bob@localhost:team/ 2>&1 || true";
    let printed = run_on_debian(&site, &(commands("files.md", "Next steps") + bob_uploads));
    assert_eq!(site.read("copy.txt"), "Hello, team.\n");
    assert_has(&printed, &["\n13\n", "Permission denied"]);
}
