//! What each role is meant to do works.

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_tests::{assert_has, wait_until};
use serde_json::{Value, json};

use super::{Customers, ENTRY, PASSWORD, assert_lacks, names, text};

fn can_log_in(customers: &Customers, user: &str, password: &str) -> bool {
    let body = format!("{user}\nimap\n\n{password}");
    customers.with_token("dovecot").call("POST dovecot/passdb", &body).1.starts_with("ok")
}

/// Whether a form lets the caller change a field; null if it does not show it.
fn is_editable(form: &Value, name: &str) -> Value {
    let entry = form.as_array().unwrap().iter().find(|entry| entry["field"]["name"] == name);
    entry.map_or(Value::Null, |entry| entry["is_editable"].clone())
}

#[test]
fn an_admin_adds_users_who_can_log_in() {
    let customers = Customers::new();
    let admin = customers.admin();
    let me = admin.get("me");
    assert_eq!(json!([me["role"], me["domains"]]), json!(["admin", ["our.example"]]));
    let user = |password| {
        json!({"name": "Cy@our.example", "password": password, "fields": {"quota": {"bytes": "2K"}}})
            .to_string()
    };
    assert_has(&admin.call("POST users", &user("short")).1, &[r#""field":"password""#]);
    assert_eq!(admin.call("POST users", &user(PASSWORD)).0, 201);
    assert_eq!(admin.call("POST users", &user(PASSWORD)).0, 409);
    assert!(can_log_in(&customers, "cy@our.example", PASSWORD));
    let usage = admin.get("domains/our.example/usage");
    assert_eq!(usage["users"], json!({"taken": 4, "limit": 8}));
    assert_eq!(usage["bytes"], json!({"taken": 5048, "limit": 10000}));

    admin.ok("POST users", r#"{"name": "di@our.example"}"#);
    let invitation = admin.ok("POST users/di@our.example/invitation", "")["invitation"].take();
    let acceptance = json!({"invitation": invitation, "new": "her own long phrase"}).to_string();
    assert_eq!(admin.ok("POST invitations/accept", &acceptance)["user"], "di@our.example");
    assert!(can_log_in(&customers, "di@our.example", "her own long phrase"));
    assert_eq!(admin.call("POST invitations/accept", &acceptance).0, 404);
}

#[test]
fn two_edits_of_one_field_conflict_and_those_of_two_fields_do_not() {
    let customers = Customers::new();
    let (admin, bob) = (customers.admin(), customers.user("bob@our.example"));
    let edit = |field: &str, old: Option<&str>, new: &str| {
        json!({"changes": [{"field": field, "old": old, "new": new}]}).to_string()
    };
    let request = "PATCH users/bob@our.example";
    bob.ok(request, &edit("fullname", Some("Bob"), "Rob"));
    admin.ok(request, &edit("quota/bytes", None, "2K"));
    let (status, reply) = admin.call(request, &edit("fullname", Some("Bob"), "Robert"));
    assert_has(&format!("{status} {reply}"), &["409", r#""field":"fullname""#]);
    let (status, reply) = admin.call(request, &edit("quota/bytes", Some("2048"), "lots"));
    assert_has(&format!("{status} {reply}"), &["400", "a size", r#""field":"quota/bytes""#]);

    let record = bob.get("users/bob@our.example");
    assert_eq!(
        [&record["fields"]["fullname"], &record["fields"]["quota"]["bytes"]],
        ["Rob", "2048"]
    );
    let form = ["fullname", "quota/bytes", "home"].map(|name| is_editable(&record["form"], name));
    assert_eq!(json!(form), json!([true, false, null]));
}

#[test]
fn a_quota_that_is_cleared_falls_back_to_the_domains() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    let clear = r#"{"changes": [{"field": "quota/bytes", "old": "2048", "new": null}]}"#;
    let quota = || admin.get("users/bob@our.example")["with_defaults"]["quota"].take();
    for (caller, request, body) in [
        (&admin, "PATCH users/bob@our.example", clear),
        (&operator, "PATCH users/bob@our.example", clear),
        (&admin, "DELETE tree/users/bob@our.example/quota", ""),
        (&operator, "DELETE tree/users/bob@our.example/quota/bytes", ""),
        (&admin, "PUT tree/users/bob@our.example", "{}"),
    ] {
        admin.ok("PUT tree/users/bob@our.example/quota/bytes", "2048");
        let undo = caller.undo_for(request, body);
        assert_eq!(quota(), json!({"bytes": "1000"}), "{request}");
        admin.ok(&undo, "");
        assert_eq!(quota(), json!({"bytes": "2048"}), "{request}");
    }
    operator.ok("PUT tree/users/bob@our.example/quota/closed", "1");
    admin.ok("PATCH users/bob@our.example", clear);
    assert_eq!(operator.get("tree/users/bob@our.example/quota"), json!({"closed": "1"}));
}

#[test]
fn a_bulk_action_is_one_change_or_none() {
    let customers = Customers::new();
    let admin = customers.admin();
    admin.ok("POST users", r#"{"name": "cy@our.example"}"#);
    let with = |name| json!({"names": ["bob@our.example", name]}).to_string();
    customers.assert_refused(&admin, 404, &[("POST bulk/users/delete", &with("no@our.example"))]);
    customers.assert_refused(&admin, 400, &[("POST bulk/users/disable", &with("amy@our.example"))]);

    let undo = admin.undo_for("POST bulk/users/disable", &with("cy@our.example"));
    assert!(!can_log_in(&customers, "bob@our.example", PASSWORD));
    assert_eq!(admin.ok(&undo, "")["records"], 2);
    assert!(can_log_in(&customers, "bob@our.example", PASSWORD));
    admin.ok("POST bulk/users/delete", &with("cy@our.example"));
    assert_eq!(names(&admin.pages("users?", "records")), ["amy@our.example"]);
}

#[test]
fn the_operator_opens_a_field_of_their_own() {
    let customers = Customers::new();
    let (admin, bob) = (customers.admin(), customers.user("bob@our.example"));
    let fields = json!({
        "phone": {"type": "line", "edited_by": "user"},
        "room": {"type": "number", "shown_to": "user", "edited_by": "admin"},
        "plan": {"type": "line", "shown_to": "admin"},
        "notes": {"type": "text"},
    });
    customers.site.ok(&["set", "/config/fields/users", "--json", &fields.to_string()]);
    wait_until("the server has the fields", || {
        is_editable(&admin.get("fields/users"), "phone") == true
    });
    for (field, expected) in [
        ("phone", [204, 200, 204, 200]),
        ("room", [204, 200, 403, 200]),
        ("plan", [403, 200, 403, 403]),
        ("notes", [403, 403, 403, 403]),
    ] {
        let path = format!("tree/users/bob@our.example/{field}");
        customers.listener().ok(&format!("PUT {path}"), "1");
        let statuses = [(&admin, "PUT"), (&admin, "GET"), (&bob, "PUT"), (&bob, "GET")]
            .map(|(caller, method)| caller.call(&format!("{method} {path}"), "2").0);
        assert_eq!(statuses, expected, "{field}");
    }
    let form = admin.get("fields/users");
    let form = ["phone", "room", "plan", "notes"].map(|name| is_editable(&form, name));
    assert_eq!(json!(form), json!([true, true, false, null]));
}

#[test]
fn an_operator_searches_every_customer() {
    let customers = Customers::new();
    let root = customers.user("root@our.example");
    let found = |query: &str| names(&root.pages(&format!("users?limit=1&{query}"), "records"));
    assert_eq!(found("").len(), 4);
    assert_eq!(found("prefix=B"), ["bob@our.example"]);
    assert_eq!(found("domain=other.example"), ["eve@other.example"]);
    assert_eq!(found("group=private-plan"), ["eve@other.example"]);
    assert_eq!(found("manages=our.example"), ["amy@our.example"]);
    assert_eq!(found("manages=*&domain=our.example"), ["root@our.example"]);
}

#[test]
fn an_operator_checks_the_store_and_imports_after_a_preview() {
    let customers = Customers::new();
    let root = customers.user("root@our.example");
    customers.site.store_unchecked("/users", r#"{"odd": {"expires": "soon"}}"#);
    let check = root.finished(&root.ok("POST tasks/check", ""));
    assert_eq!(check["state"], "done");
    assert_has(&check["lines"].to_string(), &["/users/odd/expires"]);

    let file = BASE64_STANDARD.encode("cy:{PLAIN}from the file::::::\n");
    let import = json!({"format": "dovecot", "file": file, "domain": "other.example"});
    let before = customers.everything();
    let preview = root.finished(&root.ok("POST tasks/import", &import.to_string()));
    assert_eq!([&preview["kind"], &preview["state"]], ["preview", "done"], "{preview}");
    assert_lacks(&preview.to_string(), &["from the file"]);
    assert_eq!(customers.everything(), before);

    let confirm = format!("POST tasks/{}/confirm", text(&preview["id"]));
    let import = root.finished(&root.ok(&confirm, ""));
    assert_eq!([&import["kind"], &import["state"]], ["import", "done"], "{import}");
    assert!(can_log_in(&customers, "cy@other.example", "from the file"));
    assert_has(&text(&root.history("")[0]["actor"]), &["root@our.example"]);
    assert_eq!(root.call(&confirm, "").0, 404);
}

#[test]
fn the_password_token_changes_a_password_given_the_old_one() {
    let customers = Customers::new();
    let webmail = customers.with_token("webmail");
    let change =
        |old| json!({"user": "bob@our.example", "password": old, "new": "a long new phrase"});
    customers.assert_refused(
        &webmail,
        403,
        &[
            ("POST password", &change("wrong").to_string()),
            ("POST password", &change("").to_string()),
        ],
    );
    webmail.ok("POST password", &change(PASSWORD).to_string());
    assert!(can_log_in(&customers, "bob@our.example", "a long new phrase"));
}

#[test]
fn without_secrets_the_entrys_token_grants_nothing_but_an_admin_still_can() {
    let customers = Customers::new();
    let admin = customers.admin();
    let entry = ENTRY.replace("secrets: true", "secrets: false");
    customers.site.reload("a", &customers.server, &format!("plugins: [{entry}]"));
    customers.assert_refused(
        &customers.listener(),
        403,
        &[
            ("POST users/root@our.example/tokens", r#"{"label": "x"}"#),
            ("POST users/root@our.example/invitation", ""),
            ("PUT users/root@our.example/password", r#"{"new": "a long new phrase"}"#),
            ("POST users", r#"{"name": "new", "password": "a long new phrase"}"#),
            ("POST users", r#"{"name": "new", "fields": {"manages": ["*"]}}"#),
            ("POST tasks/import", r#"{"format": "jsonl", "file": ""}"#),
            ("GET history", ""),
        ],
    );
    let seen = json!([
        customers.listener().get("users"),
        customers.listener().get("users/bob@our.example")
    ]);
    assert_lacks(&seen.to_string(), &["PLAIN"]);
    admin.ok("PUT users/bob@our.example/password", r#"{"new": "a long new phrase"}"#);
    assert!(can_log_in(&customers, "bob@our.example", "a long new phrase"));
}
