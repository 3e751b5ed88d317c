//! The name under which a user's mail and files are kept.

use rosterd_tests::{Site, assert_has};

use super::{STORES, add_user, assert_refused, ok, run};
use crate::history::last_id;

const AMY: &str = "amy@example.org";

/// The identity that is stored, or else the user's name.
fn identity(site: &Site, user: &str) -> String {
    ok(site, &format!("get /users/{user}"));
    let stored = run(site, &format!("get /users/{user}/identity"));
    if stored.status == 0 { stored.ok() } else { user.into() }
}

#[test]
fn a_rename_keeps_it_and_nobody_who_gets_a_used_name_shares_it() {
    for store in STORES {
        let site = Site::on(store);
        add_user(&site, AMY);
        assert_eq!(identity(&site, AMY), AMY);
        ok(&site, "user rename amy@example.org ann@example.org");
        ok(&site, "mv /users/ann@example.org /users/anna@example.net");
        ok(&site, r#"set /users/anna@example.net --json {"fullname":"Anna"}"#);
        site.store_unchecked("/users", r#"{"anna@example.net": {"fullname": "Anna Smith"}}"#);
        assert_eq!(identity(&site, "anna@example.net"), AMY);

        site.write("new.csv", "email,password\namy@example.org,x\n");
        site.write("source.yaml", "users: {amy@example.org: {fullname: Amy}}");
        let mut identities = vec![AMY.to_owned()];
        let mut ways = vec![
            "set /users/amy@example.org/fullname Amy",
            r#"set /users/Amy@example.org --json {"fullname":"Amy"}"#,
            "import --format csv --replace new.csv",
        ];
        if store.starts_with("sqlite") {
            ways.push("apply source.yaml");
        }
        for create in ways {
            ok(&site, create);
            let fresh = identity(&site, AMY);
            assert!(!identities.contains(&fresh), "{store}: {create} gave {fresh}");
            assert_has(&fresh, &["amy~", "@example.org"]);
            identities.push(fresh);
            ok(&site, "user del amy@example.org");
        }
    }
}

#[test]
fn every_way_of_deleting_a_user_retires_the_name() {
    for delete in [
        "user del amy@example.org",
        "del /users",
        "domain del example.org --yes",
        "apply empty.yaml --name a",
    ] {
        let site = Site::default();
        site.write("amy.yaml", "users: {amy@example.org: {fullname: Amy}}");
        site.write("empty.yaml", "groups: {staff: {note: n}}");
        ok(&site, "domain add example.org");
        ok(&site, "apply amy.yaml --name a");
        ok(&site, delete);
        add_user(&site, AMY);
        assert_ne!(identity(&site, AMY), AMY, "{delete}");
    }
}

#[test]
fn a_deletion_and_a_creation_in_one_commit_are_two_people() {
    let site = Site::default();
    add_user(&site, AMY);
    let server = site.serve("a");
    let mut client = server.client();
    client.ask(&["MULTI"]);
    client.ask(&["DEL", "/users/amy@example.org"]);
    client.ask(&["SET", "/users/amy@example.org/fullname", "Amy"]);
    client.ask(&["EXEC"]);
    assert_ne!(identity(&site, AMY), AMY);
}

#[test]
fn a_user_who_is_brought_back_is_the_same_person() {
    let site = Site::default();
    ok(&site, "set /users/amy@example.org/fullname Amy");
    site.write("backup.jsonl", ok(&site, "export"));
    ok(&site, "user del amy@example.org");
    ok(&site, &format!("undo {}", last_id(&site)));
    assert_eq!(identity(&site, AMY), AMY);
    ok(&site, "user del amy@example.org");
    ok(&site, "import backup.jsonl");
    assert_eq!(identity(&site, AMY), AMY);
}

#[test]
fn an_export_is_refused_if_it_would_give_somebody_another_users_mail() {
    for store in STORES {
        let site = Site::on(store);
        add_user(&site, AMY);
        site.write("amy.jsonl", ok(&site, "export /users/amy@example.org"));
        ok(&site, "user rename amy@example.org ann@example.org");
        assert_refused(&site, "import amy.jsonl", 2, "is called ann@example.org in the store");

        site.write("ann.jsonl", ok(&site, "export"));
        ok(&site, "import ann.jsonl");
        ok(&site, "user rename ann@example.org anna@example.org");
        assert_refused(&site, "import ann.jsonl", 2, "is called anna@example.org in the store");

        ok(&site, "user del anna@example.org");
        add_user(&site, AMY);
        assert_refused(&site, "import amy.jsonl", 2, "the earlier user of /users/amy@example.org");
        site.write("both.jsonl", ok(&site, "export"));
        ok(&site, "import both.jsonl");
        ok(&site, "user rename amy@example.org other@example.org");
        ok(&site, "import amy.jsonl");
        assert_eq!(identity(&site, AMY), AMY);
    }
}

#[test]
fn a_newer_export_is_refused_by_a_store_that_has_a_renamed_user_under_the_old_name() {
    let site = Site::default();
    add_user(&site, AMY);
    ok(&site, "copy sqlite:roster.db sqlite:standby.db");
    ok(&site, "user rename amy@example.org ann@example.org");
    site.write("newer.jsonl", ok(&site, "export"));
    run(&site, "--store sqlite:standby.db import newer.jsonl")
        .fails(2, &["is called amy@example.org in the store"]);
    ok(&site, "--store sqlite:missing.db import --dry-run newer.jsonl");

    // Two users can share their mail on purpose.
    add_user(&site, AMY);
    ok(&site, "del /users/amy@example.org/identity");
    site.write("shared.jsonl", ok(&site, "export"));
    ok(&site, "import shared.jsonl");
}

#[test]
fn an_export_that_is_applied_does_not_merge_two_people() {
    let site = Site::default();
    add_user(&site, AMY);
    ok(&site, "copy sqlite:roster.db sqlite:standby.db");
    site.write("older.jsonl", ok(&site, "export"));
    ok(&site, "user rename amy@example.org ann@example.org");
    site.write("renamed.jsonl", ok(&site, "export"));
    ok(&site, "user del ann@example.org");
    add_user(&site, AMY);
    site.write("newer.jsonl", ok(&site, "export"));

    assert_refused(&site, "apply older.jsonl", 2, "the earlier user of /users/amy@example.org");
    let standby = Site::on(&format!("sqlite:{}", site.path("standby.db").display()));
    let apply = |file| format!("apply {}", site.path(file).display());
    assert_refused(&standby, &apply("renamed.jsonl"), 2, "is called amy@example.org in the store");
    assert_refused(&standby, &apply("newer.jsonl"), 2, "another identity in the store");
}

#[test]
fn a_list_in_an_applied_file_does_not_gain_the_new_user_of_a_name() {
    let site = Site::default();
    let write_source = |more: &str| {
        let users = "users: {amy@example.org: {fullname: Amy}, bob@example.org: {fullname: Bob}}";
        let list = format!("sales@example.org: {{to: [amy@example.org, bob@example.org{more}]}}");
        site.write("source.yaml", format!("{users}\naliases: {{{list}}}"));
    };
    write_source("");
    ok(&site, "apply source.yaml");
    ok(&site, "user del amy@example.org");
    add_user(&site, AMY);
    write_source(", zoe@else.example");
    ok(&site, "apply source.yaml");
    assert_eq!(ok(&site, "alias list"), "sales@example.org\tbob@example.org, zoe@else.example");
}

#[test]
fn a_user_whose_import_was_undone_does_not_come_back_once_the_name_has_a_new_owner() {
    for take_name in [
        "set /users/amy@example.org/fullname New",
        "apply amy.yaml",
        "user rename bob@example.org amy@example.org",
    ] {
        let site = Site::default();
        add_user(&site, "bob@example.org");
        site.write("amy.yaml", "users: {amy@example.org: {fullname: New}}");
        site.write(
            "old.jsonl",
            r#"{"path": "/users/amy@example.org", "value": {"fullname": "Old"}}"#,
        );
        ok(&site, "import old.jsonl");
        let import = last_id(&site);
        ok(&site, "add /users/amy@example.org/usage/mail/bytes 1");
        ok(&site, &format!("undo {import}"));
        ok(&site, take_name);
        assert_refused(&site, "import old.jsonl", 2, "the earlier user of /users/amy@example.org");
    }
}

#[test]
fn a_user_who_outlasts_the_undo_of_their_creation_keeps_their_identity() {
    let site = Site::default();
    add_user(&site, AMY);
    ok(&site, "user del amy@example.org");
    ok(&site, "set /users/amy@example.org/fullname Amy");
    let creation = last_id(&site);
    let fresh = identity(&site, AMY);
    ok(&site, "set /users/amy@example.org/phone 1");
    assert_has(&run(&site, &format!("undo {creation}")).out, &["added since"]);
    assert_eq!(identity(&site, AMY), fresh);
}

#[test]
fn an_import_that_is_undone_before_any_use_can_be_made_again() {
    let site = Site::default();
    site.write("users", "amy@example.org:{PLAIN}x\n");
    ok(&site, "import --format dovecot users");
    ok(&site, &format!("undo {}", last_id(&site)));
    ok(&site, "import --format dovecot users");
    assert_eq!(identity(&site, AMY), AMY);
}

#[test]
fn a_used_name_stays_used_in_a_copy_and_in_a_restored_export() {
    let site = Site::default();
    add_user(&site, AMY);
    ok(&site, "user rename amy@example.org ann@example.org");
    add_user(&site, "bob@example.org");
    ok(&site, "user del bob@example.org");
    site.write("backup.jsonl", ok(&site, "export"));
    ok(&site, "copy sqlite:roster.db sqlite:copy.db");
    ok(&site, "--store sqlite:restored.db import backup.jsonl");
    ok(&site, "--store yaml:restored.yaml import backup.jsonl");
    ok(&site, "--store sqlite:applied.db apply backup.jsonl");
    for file in ["copy.db", "restored.db", "restored.yaml", "applied.db"] {
        let scheme = if file.ends_with(".db") { "sqlite" } else { "yaml" };
        let other = Site::on(&format!("{scheme}:{}", site.path(file).display()));
        for name in [AMY, "bob@example.org"] {
            add_user(&other, name);
            assert_ne!(identity(&other, name), name, "{file}");
        }
    }
}

#[test]
fn only_a_listener_with_secrets_changes_what_grants_access() {
    let site = Site::default();
    ok(&site, r#"set /users/amy --json {"manages":["example.org"],"identity":"ann"}"#);
    let server = site.serve("a");
    let attempts: [&[&str]; 6] = [
        &["SET", "/users/amy/manages/2", "*"],
        &["SET", "/users/bob/identity", "ann"],
        &["DEL", "/users/amy/identity"],
        &["DEL", "/users/amy/manages/1"],
        &["TREE.SET", "/users/amy", r#"{"manages": ["*"]}"#],
        &["TREE.SET", "/users", r#"{"bob": {"identity": "ann"}}"#],
    ];
    for attempt in attempts {
        assert_has(&server.ask(attempt), &["secrets: true"]);
    }
    assert_eq!(server.ask(&["TREE.SET", "/users/amy", r#"{"fullname": "Amy"}"#]), "OK");
    assert_eq!(
        server.ask(&["TREE.GET", "/users"]),
        r#"{"amy":{"fullname":"Amy","identity":"ann","manages":["example.org"]}}"#
    );
}
