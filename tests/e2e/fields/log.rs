//! What a server logs about edits to its file store.

use rosterd_tests::assert_has;

use super::{save, site_with_file};

#[test]
fn a_problem_is_logged_with_its_line_once_and_again_if_it_comes_back() {
    let amy = "users:\n  amy: {expires: soon}\n";
    let site = site_with_file("yaml", amy);
    let server = site.serve("a");
    server.await_log("users:2: /users/amy/expires: expected");

    save(&site, &format!("# moved\n{amy}  bob:\n    password: hunter2\n    groups: [gone]\n"));
    server.await_log("users:6: /users/bob/groups/1: /groups/gone does not exist");
    assert_has(&server.log(), &["users:5: /users/bob/password: "]);
    assert_eq!(server.log().matches("/users/amy").count(), 1);
    assert!(!server.log().contains("hunter2"));

    save(&site, "users:\n  amy: {expires: 2030-01-31}\n  cy: {Disabled: 1}\n");
    server.await_log("users:3: /users/cy/Disabled: ");
    save(&site, &format!("\n\n\n{amy}"));
    server.await_log("users:5: /users/amy/expires: ");
}

#[test]
fn deleting_a_group_by_hand_is_a_problem_of_its_members() {
    let amy = "[users/amy]\ngroups = staff\n";
    let site = site_with_file("plaintext", &format!("{amy}[groups/staff]\n[user/x]\n"));
    let server = site.serve("a");
    server.await_log("users:4: /user: did you mean");
    save(&site, amy);
    server.await_log("users:2: /users/amy/groups: /groups/staff does not exist");
    assert_has(&server.log(), &["deleted by an edit of plaintext:users: /groups/staff"]);
}

#[test]
fn the_records_of_a_hand_edit_are_logged_but_no_own_write_mark_or_value() {
    let site = site_with_file("yaml", "users:\n  amy: {pin: 1}\n  bob: {pin: first}\n");
    let server = site.serve("a");
    assert_eq!(server.ask(&["INCR", "/users/amy/credits"]), "1");
    assert_eq!(server.ask(&["SET", "/users/amy/pin", "2"]), "OK");
    let text = site.read("users");
    assert_has(&text, &[".rosterd:\n"]);
    save(&site, &text.replace("first", "second").replace(".rosterd:\n", ".rosterd:\n  other: 1\n"));
    server.await_log("changed by an edit of yaml:users: /users/bob");
    assert_eq!(server.log().matches("by an edit").count(), 1, "{}", server.log());
    assert!(!server.log().contains("second"));
}

#[test]
fn a_large_edit_is_logged_in_a_few_lines() {
    let site = site_with_file("yaml", "users:\n  amy:\n");
    let server = site.serve("a");
    server.await_value("/users/amy", "");
    let users: String =
        (0..500).map(|number| format!("  u{number}: {{expires: soon}}\n")).collect();
    save(&site, &format!("users:\n  amy:\n{users}"));
    server.await_log("which `rosterd check` lists: 480");
    server.await_log("yaml:users: 480 more");
    assert_eq!(server.log().matches("/users/u").count(), 40);
}
