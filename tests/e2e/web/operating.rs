//! The operator's pages: the check, the import, the bans and the tree.

use rosterd_tests::{Page, Pages, assert_has, wait_for};

use super::{Hosting, OPERATOR};

/// The page of a task, once it has ended.
#[track_caller]
fn await_task(pages: &mut Pages, started: Page) -> Page {
    assert_eq!(started.status, 303, "{}", started.body);
    let url = started.header("location");
    wait_for("the task has ended", || {
        Some(pages.get(url)).filter(|page| !page.body.contains("<progress"))
    })
}

#[test]
fn the_check_lists_the_problems() {
    let hosting = Hosting::start();
    hosting.site.store_unchecked("/users", r#"{"odd@example.org": {"expires": "31.12.2030"}}"#);
    let mut operator = hosting.log_in(OPERATOR);
    let started = operator.press("/check", &[]);
    assert_has(&await_task(&mut operator, started).body, &["/users/odd@example.org/expires"]);
}

#[test]
fn an_import_writes_nothing_until_its_preview_is_confirmed() {
    let hosting = Hosting::start();
    let mut operator = hosting.log_in(OPERATOR);
    let parts = [
        ("name=\"csrf\"", operator.csrf_token()),
        ("name=\"format\"", "dovecot".into()),
        ("name=\"domain\"", "example.net".into()),
        ("name=\"file\"; filename=\"passwd\"", "cat:{PLAIN}secret::::::\n".into()),
    ];
    let parts = parts.map(|(name, content)| {
        format!("--cut\r\nContent-Disposition: form-data; {name}\r\n\r\n{content}\r\n")
    });
    let body = parts.concat() + "--cut--\r\n";
    let started = operator.send(
        "POST /import",
        "Content-Type: multipart/form-data; boundary=cut\r\n",
        body.as_bytes(),
    );
    let preview = await_task(&mut operator, started);
    let users = || hosting.site.ok(&["user", "list", "--domain", "example.net"]);
    assert_eq!(users(), "eve@example.net");

    let id = preview.between("action=\"/tasks/", "/confirm");
    let started = operator.press(&format!("/tasks/{id}/confirm"), &[]);
    await_task(&mut operator, started);
    assert_eq!(users(), "cat@example.net\neve@example.net");
}

#[test]
fn a_ban_is_added_listed_and_lifted() {
    let hosting = Hosting::start();
    let mut operator = hosting.log_in(OPERATOR);
    assert_has(
        &operator.fill("/bans", "ban", &[("network", "127.0.0.0/8")]).body,
        &["lock you out"],
    );
    assert_eq!(operator.fill("/bans", "ban", &[("network", "198.51.100.0/24")]).status, 303);
    assert_has(&hosting.site.ok(&["ban", "list"]), &["198.51.100.0/24", "until"]);
    assert_eq!(operator.press("/bans/delete", &[("network", "198.51.100.0/24")]).status, 303);
    assert_eq!(hosting.site.ok(&["ban", "list"]), "");
}

#[test]
fn the_tree_adds_changes_and_deletes_any_field_and_shows_no_hash() {
    let hosting = Hosting::start();
    let mut operator = hosting.log_in(OPERATOR);
    let amy = "/tree?path=/users/amy@example.org";
    assert!(!operator.get(amy).body.contains("PLAIN"));
    assert_eq!(
        operator
            .fill(amy, "add", &[("name", "notes"), ("value", r#"{"a/b": "one"}"#), ("json", "on")])
            .status,
        303
    );
    assert_eq!(operator.fill(amy, "add", &[("name", "expires"), ("value", "soon")]).status, 400);

    let field = operator.get(&format!("{amy}/notes/a~1b"));
    assert_eq!(operator.submit(&field, "set", &[("value", "two")]).status, 303);
    assert_eq!(operator.submit(&field, "set", &[("value", "three")]).status, 409);
    assert_eq!(hosting.get("/users/amy@example.org/notes/a~1b"), "two");
    assert_eq!(operator.fill(&format!("{amy}/notes"), "delete", &[]).status, 303);
    assert_eq!(hosting.site.run(&["get", "/users/amy@example.org/notes"]).status, 1);
}
