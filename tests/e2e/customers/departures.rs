//! What becomes of the records that name a user who is deleted or renamed.

use rosterd_tests::{Site, assert_has};

use super::{STORES, add_user, assert_refused, ok, run};
use crate::history::last_id;

/// Amy is named in every possible way. `amy+own` is somebody else.
fn name_amy_everywhere(site: &Site, options: &str) {
    for command in [
        "domain add example.org",
        "domain add example.net --alias-of example.org",
        "set /users/amy@example.org/fullname Amy",
        "set /users/amy+own@example.org/fullname Other",
        "set /users/bob@example.org/senders/- amy@example.org",
        "alias add amy@example.org amy@example.org amy@example.com",
        "alias add both@example.org Amy@example.org bob@example.org amy+own@example.org",
        "alias add only@example.org amy+shop@example.org amy@example.net",
        "alias add chain@example.org only@example.org",
        "set /aliases/both@example.org/senders/- amy@example.org",
    ] {
        ok(site, &format!("{options}{command}"));
    }
}

const AFTER_DELETION: &str = "both@example.org\tbob@example.org, amy+own@example.org";
const AFTER_RENAME: &str = "ann@example.org\tann@example.org, amy@example.com\n\
    both@example.org\tann@example.org, bob@example.org, amy+own@example.org\n\
    chain@example.org\tonly@example.org\n\
    only@example.org\tann+shop@example.org, ann@example.org";

#[test]
fn a_deleted_user_is_taken_out_of_every_alias_and_list_of_senders() {
    for store in STORES {
        for command in ["user del amy@example.org", "del /users/amy@example.org"] {
            let site = Site::on(store);
            name_amy_everywhere(&site, "");
            let deleted = run(&site, command);
            assert_has(
                &deleted.err,
                &["deleted /aliases/chain@example.org", "out of /aliases/both@"],
            );
            assert_eq!(ok(&site, "alias list"), AFTER_DELETION);
            assert_eq!(run(&site, "find /*/*/senders").out, "");
            ok(&site, "check");
        }
    }
}

#[test]
fn a_renamed_user_takes_every_reference_along() {
    for store in STORES {
        let site = Site::on(store);
        name_amy_everywhere(&site, "");
        ok(&site, "user rename amy@example.org ann@example.org");
        assert_eq!(ok(&site, "alias list"), AFTER_RENAME);
        assert_eq!(
            ok(&site, "find /*/*/senders/* ann@example.org"),
            "/aliases/both@example.org/senders/1\n/users/bob@example.org/senders/1"
        );
        ok(&site, "check");
    }
}

#[test]
fn references_on_another_mount_follow_too() {
    for (command, expected) in [
        ("user del amy@example.org", AFTER_DELETION),
        ("user rename amy@example.org ann@example.org", AFTER_RENAME),
    ] {
        let site = Site::default();
        site.write("two.yaml", "mounts: {/: 'sqlite:roster.db', /aliases: 'yaml:aliases.yaml'}");
        name_amy_everywhere(&site, "--config two.yaml ");
        ok(&site, &format!("--config two.yaml {command}"));
        assert_eq!(ok(&site, "--config two.yaml alias list"), expected);
    }
}

#[test]
fn a_client_of_a_server_takes_the_references_along_under_one_id() {
    let site = Site::default();
    name_amy_everywhere(&site, "");
    let before = site.exported_records();
    let server = site.serve("a");
    assert_eq!(server.ask(&["DEL", "/users/amy@example.org"]), "1");
    assert_eq!(ok(&site, "alias list"), AFTER_DELETION);
    ok(&site, &format!("undo {}", last_id(&site)));
    assert_eq!(site.exported_records(), before);
}

#[test]
fn undoing_a_rename_also_moves_the_references_that_are_newer() {
    let site = Site::default();
    name_amy_everywhere(&site, "");
    let before = site.exported_records();
    ok(&site, "user rename amy@example.org ann@example.org");
    let rename = last_id(&site);
    ok(&site, "alias add new@example.org ann@example.org");
    ok(&site, &format!("undo {rename}"));
    assert_eq!(ok(&site, "get /aliases/new@example.org/to/1"), "amy@example.org");
    ok(&site, "alias del new@example.org");
    assert_eq!(site.exported_records(), before);
}

#[test]
fn an_undo_gives_a_new_user_nothing_of_the_last_owner_of_the_name() {
    let site = Site::default();
    name_amy_everywhere(&site, "");
    ok(&site, "user del amy@example.org");
    let deletion = last_id(&site);
    add_user(&site, "amy@example.org");
    let undone = run(&site, &format!("undo {deletion}"));
    assert_has(&undone.out, &["kept /aliases/amy@example.org: it would concern a new user"]);
    assert_eq!(
        ok(&site, "alias list --to amy@example.org").lines().collect::<Vec<_>>(),
        [AFTER_DELETION]
    );
    assert_eq!(run(&site, "find /*/*/senders").out, "");
}

#[test]
fn a_name_that_is_no_user_keeps_its_aliases_and_one_that_is_taken_is_refused() {
    let site = Site::default();
    name_amy_everywhere(&site, "");
    assert_refused(&site, "del /users/only@example.org", 1, "absent");
    assert_refused(&site, "user del amy@example.com", 1, "no user");
    assert_refused(&site, "user rename dan@example.org don@example.org", 1, "no user");
    assert_refused(&site, "user rename amy@example.org bob@example.org", 2, "exists");
    assert_refused(
        &site,
        "user rename bob@example.org chain@example.org",
        2,
        "would get the user's mail",
    );
    assert_refused(&site, "user rename amy@example.org ann", 2, "has no domain");
}

#[test]
fn more_references_than_one_commit_takes_are_all_updated() {
    let site = Site::default();
    add_user(&site, "amy@example.org");
    let alias = |number| {
        format!(r#""{number}@example.org": {{"to": ["amy@example.org", "x@example.com"]}}"#)
    };
    let aliases: Vec<_> = (0..1500).map(alias).collect();
    site.store_unchecked("/aliases", &format!("{{{}}}", aliases.join(",")));
    ok(&site, "user rename amy@example.org ann@example.org");
    assert_eq!(ok(&site, "alias list --to ann@example.org").lines().count(), 1500);
    ok(&site, "user del ann@example.org");
    assert_eq!(ok(&site, "alias list --to @example.org"), "");
    assert_eq!(ok(&site, "alias list --to x@example.com").lines().count(), 1500);
}

#[test]
fn targets_that_still_lead_somewhere_stay() {
    let site = Site::default();
    for command in [
        "domain add example.org",
        "domain add example.net --alias-of example.org",
        "set /users/amy@example.org/fullname Amy",
        "set /users/amy@example.net/fullname Other",
        "set /users/bob@example.org/fullname Bob",
        "alias add shop@example.org bob+shop@example.org amy+shop@example.net bob@example.net",
    ] {
        ok(&site, command);
    }
    let before = ok(&site, "alias list");
    ok(&site, "alias add @example.org amy@example.org");
    ok(&site, "user del amy@example.org");
    assert_eq!(ok(&site, "alias list"), before);

    // One write turns bob's mailbox into an alias.
    let server = site.serve("a");
    let mut client = server.client();
    client.ask(&["MULTI"]);
    client.ask(&["DEL", "/users/bob@example.org"]);
    client.ask(&["SET", "/aliases/bob@example.org/to/1", "bob@example.com"]);
    client.ask(&["EXEC"]);
    assert_eq!(ok(&site, "alias list"), format!("bob@example.org\tbob@example.com\n{before}"));
}

#[test]
fn an_apply_that_drops_many_users_takes_them_out_of_the_aliases_that_it_did_not_give() {
    let site = Site::default();
    let given = "aliases: {given@example.org: {to: [u7@example.org]}}";
    let users: Vec<_> =
        (0..150).map(|number| format!("u{number}@example.org: {{uid: 1}}")).collect();
    site.write("source.yaml", format!("{given}\nusers: {{{}}}", users.join(", ")));
    ok(&site, "apply source.yaml");
    ok(&site, "alias add own@example.org u7+a@example.org u8@example.org amy@example.net");
    ok(&site, "alias add u9@example.org amy@example.net");
    site.write("source.yaml", given);
    ok(&site, "apply source.yaml --allow-removals");
    assert_eq!(
        ok(&site, "alias list"),
        "given@example.org\tu7@example.org\nown@example.org\tamy@example.net"
    );
}
