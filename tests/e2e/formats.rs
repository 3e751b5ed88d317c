//! `import --format`: other servers' files, into stores that are new or in use.

use rosterd_tests::{Ran, Site, assert_has, root};

use crate::history::last_id;

const ACCOUNTS: &str = "amy@example.org|{PLAIN}secret\nbob@example.org|{PLAIN}other|nologin\n";

fn import(site: &Site, format: &str, options: &[&str], file: &str) -> Ran {
    site.write("accounts", file);
    site.run(&[&["import", "--format", format, "accounts"], options].concat())
}

/// What an import that must succeed tells the operator.
#[track_caller]
fn report(site: &Site, format: &str, options: &[&str], file: &str) -> String {
    let ran = import(site, format, options, file);
    assert_eq!((ran.status, ran.out.as_str()), (0, ""), "{}", ran.err);
    ran.err
}

#[test]
fn every_format_reaches_the_store_and_a_second_import_changes_nothing() {
    for (format, path, expected) in [
        ("wzdftpd", "/users/amy/allow_from/3", "10.1.0.0/16"),
        ("dovecot", "/users/amy@example.org/quota/messages", "900"),
        ("pure-ftpd", "/users/amy/ratio/global", "5"),
        ("proftpd", "/users/bob/disabled", "true"),
        ("htpasswd", "/users/bob/password", "abNANd1rDfiNc"),
        ("postfix-virtual", "/aliases/team@example.org/to/2", "bob@example.org"),
        ("postfix-aliases", "/aliases/mailer-daemon/to/1", "postmaster"),
        ("docker-mailserver", "/domains/example.org", ""),
        ("sftpgo", "/users/amy/expires", "2030-12-31T00:00:00Z"),
        ("csv", "/users/amy/fullname", "Ray, Amy"),
        ("ldif", "/users/amy/groups/2", "editors"),
    ] {
        let fixture = root().join("core/import/tests/import/fixtures").join(format);
        let (site, file) = (Site::default(), std::fs::read_to_string(fixture).unwrap());
        let first = report(&site, format, &[], &file);
        assert!(!first.contains("secret"), "{first}");
        assert_eq!(site.ok(&["get", path]), expected);
        assert_has(&report(&site, format, &[], &file), &["0 new records; 0 changed"]);
    }
}

#[test]
fn a_dry_run_says_what_the_import_then_does_and_creates_no_store() {
    let site = Site::default();
    let said = [
        "accounts:2: /users/bob@example.org: disabled: it has nologin",
        "3 new records (1 in /domains, 2 in /users); 0 changed, 1 disabled, 0 unchanged, 0 skipped",
    ];
    let dry = report(&site, "docker-mailserver", &["--dry-run"], ACCOUNTS);
    assert_has(&dry, &said);
    assert_has(&dry, &["would import"]);
    assert!(!site.path("roster.db").exists());
    assert_has(&report(&site, "docker-mailserver", &[], ACCOUNTS), &said);
}

#[test]
fn a_dry_run_leaves_a_store_in_use_as_it_is() {
    let site = Site::default();
    site.ok(&["set", "/users/amy@example.org/home", "/own"]);
    let before = site.ok(&["export"]);
    let dry = report(&site, "docker-mailserver", &["--dry-run", "--replace"], ACCOUNTS);
    assert_has(&dry, &["2 new records", "1 changed"]);
    let export = r#"{"path": "/users/carl", "value": {}}"#;
    assert_has(&report(&site, "jsonl", &["--dry-run"], export), &["would import 1 record"]);
    assert_eq!(site.ok(&["export"]), before);
}

#[test]
fn an_import_does_not_undo_a_later_revocation_unless_told_to_replace() {
    let site = Site::default();
    report(&site, "docker-mailserver", &[], ACCOUNTS);
    site.ok(&["set", "/users/amy@example.org/disabled", "true"]);
    site.ok(&["set", "/domains/example.org/transport", "lmtp:mail"]);
    let again = report(&site, "docker-mailserver", &[], ACCOUNTS);
    assert_has(&again, &["accounts:1: /users/amy@example.org: skipped: it exists", "1 skipped"]);
    assert_eq!(site.ok(&["get", "/users/amy@example.org/disabled"]), "true");

    assert_has(&report(&site, "docker-mailserver", &["--replace"], ACCOUNTS), &["1 changed"]);
    site.run(&["get", "/users/amy@example.org/disabled"]).fails(1, &["absent"]);
    assert_eq!(site.ok(&["get", "/domains/example.org/transport"]), "lmtp:mail");
}

#[test]
fn an_import_brings_back_no_user_who_was_deleted_or_renamed_unless_told_to_replace() {
    for store in ["sqlite:roster.db", "yaml:roster.yaml"] {
        let site = Site::on(store);
        report(&site, "docker-mailserver", &[], ACCOUNTS);
        site.ok(&["user", "del", "amy@example.org"]);
        site.ok(&["user", "rename", "bob@example.org", "rob@example.org"]);
        for options in [&["--dry-run"][..], &[]] {
            let said = report(&site, "docker-mailserver", options, ACCOUNTS);
            assert_has(&said, &["has been deleted or renamed", "0 new records", "2 skipped"]);
        }
        assert_eq!(site.ok(&["ls", "/users"]), "rob@example.org");
        assert_has(&report(&site, "docker-mailserver", &["--replace"], ACCOUNTS), &["2 new"]);
    }
}

#[test]
fn a_user_who_is_deleted_again_by_an_undo_stays_deleted() {
    let site = Site::default();
    report(&site, "docker-mailserver", &[], ACCOUNTS);
    site.ok(&["add", "/users/amy@example.org/usage/mail/bytes", "1"]);
    site.ok(&["user", "del", "amy@example.org"]);
    for _ in 0..2 {
        site.ok(&["undo", &last_id(&site)]);
    }
    assert_has(&report(&site, "docker-mailserver", &[], ACCOUNTS), &["0 new records", "1 skipped"]);
}

#[test]
fn a_forward_is_imported_only_for_the_first_owner_of_its_name() {
    let site = Site::default();
    let forward = || report(&site, "postfix-virtual", &[], "amy@example.org amy@else.example\n");
    report(&site, "docker-mailserver", &[], ACCOUNTS);
    site.ok(&["user", "del", "amy@example.org"]);
    let deletion = last_id(&site);
    assert_has(&forward(), &["0 new records", "1 skipped"]);
    site.ok(&["undo", &deletion]);
    assert_has(&forward(), &["1 new record"]);

    site.ok(&["user", "del", "amy@example.org"]);
    site.ok(&["set", "/users/amy@example.org/fullname", "Another Amy"]);
    assert_has(&forward(), &["0 new records", "1 skipped"]);
}

#[test]
fn a_user_who_is_kept_is_not_said_to_be_disabled() {
    let site = Site::default();
    site.ok(&["set", "/users/bob@example.org/home", "/own"]);
    let said = report(&site, "docker-mailserver", &[], ACCOUNTS);
    assert_has(&said, &["skipped, although the file disables it", "0 disabled"]);
    assert!(!said.contains("it has nologin"), "{said}");
}

#[test]
fn a_proftpd_group_file_adds_to_its_users_whether_it_comes_apart_or_joined() {
    let users = "amy:abNANd1rDfiNc:90:91::/srv/amy:/bin/false\n";
    let groups = "staff:*:91:amy,ghost,amy\nops:*:92:Amy\n";
    for files in [vec![users, groups, groups], vec![&[users, groups].concat()]] {
        let site = Site::default();
        let said: String = files.iter().map(|file| report(&site, "proftpd", &[], file)).collect();
        assert_has(&said, &["/users/ghost: skipped: no such user"]);
        assert_eq!(site.ok(&["get", "/users/amy/groups", "--json"]), r#"["staff","ops"]"#);
        assert_eq!(site.ok(&["get", "/users/amy/password"]), "abNANd1rDfiNc");
        assert_eq!(site.ok(&["ls", "/users"]), "amy");
    }
}

#[test]
fn docker_mailservers_quotas_reach_its_users_and_its_masters_stay_out() {
    let site = Site::default();
    report(&site, "docker-mailserver", &[], ACCOUNTS);
    report(&site, "docker-mailserver", &[], "amy@example.org:1M\n");
    assert_eq!(site.ok(&["get", "/users/amy@example.org/quota/bytes"]), "1048576");
    site.write("dovecot-masters.cf", "admin@example.org|{PLAIN}secret\n");
    let masters = site.run(&["import", "--format", "docker-mailserver", "dovecot-masters.cf"]);
    masters.fails(2, &["master users"]);
    assert_eq!(site.ok(&["ls", "/users"]), "amy@example.org\nbob@example.org");
}

#[test]
fn users_and_domains_on_different_mounts_are_each_compared_with_their_own() {
    let site = Site::default();
    site.write("two.yaml", "mounts: {/: 'sqlite:rest.db', /users: 'sqlite:users.db'}");
    site.write("accounts", ACCOUNTS);
    let args = ["--config", "two.yaml", "import", "--format", "docker-mailserver", "accounts"];
    site.ok(&args);
    assert_has(&site.run(&args).err, &["3 unchanged"]);
    assert_eq!(site.ok(&["--store", "sqlite:users.db", "ls", "/"]), "users");
}

#[test]
fn a_bad_line_or_a_twin_after_many_batches_imports_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users/own/home", "/own"]);
    let many: String = (0..5000).map(|n| format!("u{n}:{{PLAIN}}secret\n")).collect();
    for (line, cause) in [("no colon", "no colon"), ("U7:{PLAIN}x", r#"as "u7" on line 8"#)] {
        import(&site, "htpasswd", &[], &(many.clone() + line)).fails(2, &["line 5001", cause]);
    }
    assert_eq!(site.ok(&["ls", "/users"]), "own");
    assert_has(&report(&site, "htpasswd", &[], &many), &["5000 new records"]);
    assert_eq!(site.ok(&["ls", "/users"]).lines().count(), 5001);
}

#[test]
fn a_folder_is_bad_input_and_no_outage() {
    let site = Site::default();
    site.run(&["import", "--format", "dovecot", "."]).fails(2, &["directory"]);
}

#[test]
fn a_default_scheme_labels_bare_passwords_where_a_format_has_one() {
    let site = Site::default();
    report(&site, "dovecot", &["--default-scheme", "plain"], "amy:secret");
    assert_eq!(site.ok(&["get", "/users/amy/password"]), "{PLAIN}secret");
    import(&site, "sftpgo", &["--default-scheme", "plain"], "{}").fails(2, &["no default scheme"]);
}

#[test]
fn files_of_single_domains_give_users_of_the_same_local_name() {
    let site = Site::default();
    report(&site, "dovecot", &["--domain", "example.org"], "info:{PLAIN}one");
    let alias = r#"{"path": "/aliases/root", "value": {"to": ["info", "amy@example.net"]}}"#;
    report(&site, "jsonl", &["--domain", "example.org"], alias);
    site.write("second", "info:{PLAIN}two");
    site.ok(&["apply", "--format", "dovecot", "--domain", "example.com", "second"]);

    assert_eq!(site.ok(&["ls", "/users"]), "info@example.com\ninfo@example.org");
    let targets = site.ok(&["get", "/aliases/root@example.org/to", "--json"]);
    assert_eq!(targets, r#"["info@example.org","amy@example.net"]"#);
}

#[test]
fn a_table_in_doubt_imports_nothing_until_the_options_that_it_asks_for_are_given() {
    let site = Site::default();
    let file = "user,quota,max_sessions\nbob,0,0\namy,250,2\n";
    import(&site, "csv", &[], file).fails(2, &["line 3", "--quota-unit"]);
    let unit = ["--quota-unit", "MB"];
    import(&site, "csv", &unit, file).fails(2, &["line 3", r#"--keep-column "max_sessions""#]);

    let both = ["--quota-unit", "MB", "--keep-column", "max_sessions"];
    assert_has(&report(&site, "csv", &both, file), &["2 new records"]);
    assert_eq!(site.ok(&["get", "/users/amy/quota/bytes"]), "262144000");
    import(&site, "dovecot", &unit, "amy").fails(2, &["--quota-unit is for tables"]);
}

#[test]
fn the_csv_example_in_the_manual_imports_without_a_note() {
    let manual = std::fs::read_to_string(root().join("docs/import.md")).unwrap();
    let example = manual.split("```").find_map(|block| block.strip_prefix("csv\n")).unwrap();
    let site = Site::default();
    assert!(!report(&site, "csv", &[], example).contains("accounts:"));
    assert_eq!(site.ok(&["get", "/users/amy@example.org/groups/2"]), "ops");
}
