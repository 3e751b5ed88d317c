//! Which part of the history is a caller's, and what they can take back.

use rosterd_tests::assert_has;
use serde_json::json;

use super::{Customers, PASSWORD, assert_lacks};

#[test]
fn an_admin_sees_and_takes_back_the_changes_in_their_domain() {
    let customers = Customers::new();
    let (admin, bob) = (customers.admin(), customers.user("bob@our.example"));
    let before = customers.everything();
    let undo_edit = bob.undo_for("PUT tree/users/bob@our.example/fullname", r#""Rob""#);
    let undo_creation = admin.undo_for("POST users", r#"{"name": "new@our.example"}"#);
    let undo_deletion = admin.undo_for("DELETE users/bob@our.example", "");

    let entries = admin.history("limit=1");
    assert_eq!(entries, admin.history(""));
    assert_eq!(
        [&entries[1]["actor"], &entries[2]["actor"]],
        ["amy@our.example", "bob@our.example"]
    );
    let change = json!({"path": "/users/bob@our.example/fullname", "old": "Bob", "new": "Rob"});
    assert_eq!(entries[2]["changes"], json!([change]));
    assert_eq!(entries.last().unwrap()["actor"], "an administrator");
    assert_lacks(&json!(entries).to_string(), &["/closed/", "PLAIN"]);

    for undo in [undo_deletion, undo_creation, undo_edit] {
        assert_eq!(admin.ok(&undo, "")["kept"], json!([]), "{undo}");
    }
    // The history holds no password in clear text, so bob's comes back as a hash.
    let mut after = customers.everything();
    after["users"]["bob@our.example"]["password"] = format!("{{PLAIN}}{PASSWORD}").into();
    assert_eq!(after, before);
    assert_eq!(bob.get("me")["user"], "bob@our.example");

    let their_targets = "tree/aliases/sales@other.example/to";
    customers.listener().ok(&format!("PUT {their_targets}"), r#"["bob@our.example"]"#);
    let undo = admin.undo_for("POST users/bob@our.example/rename", r#"{"to": "rob@our.example"}"#);
    assert_eq!(admin.get("tree/aliases/sales@our.example/to"), json!(["rob@our.example"]));
    admin.ok(&undo, "");
    assert_eq!(admin.get("tree/aliases/sales@our.example/to"), json!(["bob@our.example"]));
    assert_eq!(customers.listener().get(their_targets), json!(["bob@our.example"]));
    assert_eq!(admin.get("tree/users/bob@our.example/fullname"), "Bob");
}

#[test]
fn an_undo_does_nothing_that_the_caller_could_not_do_by_hand() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    let bob = customers.user("bob@our.example");
    let quota = admin.undo_for("PUT tree/users/bob@our.example/quota/bytes", "10");
    customers.assert_refused(&bob, 403, &[(&quota, "")]);

    operator.ok("PUT tree/users/gone@our.example", r#"{"uid": "0"}"#);
    let deletion = operator.undo_for("DELETE users/gone@our.example", "");
    let limit = operator.undo_for("PUT tree/domains/our.example/limits/users", "7");
    let home = operator.undo_for("PUT tree/users/bob@our.example/home", r#""/closed/new""#);
    let arrival =
        operator.undo_for("POST users/eve@other.example/rename", r#"{"to": "eve@our.example"}"#);
    let password =
        admin.undo_for("PUT users/bob@our.example/password", r#"{"new": "a long new phrase"}"#);
    customers.assert_refused(
        &admin,
        403,
        &[
            (&deletion, ""),
            (&limit, ""),
            (&home, ""),
            (&arrival, ""),
            (&password, ""),
            (&password, r#"{"credentials": true}"#),
        ],
    );
    let seen =
        json!([admin.history(""), admin.call(&arrival, "").1, admin.get("users/eve@our.example")]);
    assert_lacks(&seen.to_string(), &["other.example", "private-plan", "/closed/"]);
}

#[test]
fn an_undo_leaves_the_other_customers_part_of_a_change() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    let both = r#"{"names": ["bob@our.example", "eve@other.example"]}"#;
    let undo = operator.undo_for("POST bulk/users/enable", both);
    assert_lacks(&json!(admin.history("")).to_string(), &["eve@"]);
    assert_eq!(admin.ok(&undo, "")["records"], 1);
    let users = &customers.everything()["users"];
    assert_eq!(users["bob@our.example"]["disabled"], json!(null));
    assert_eq!(users["eve@other.example"]["disabled"], "false");
}

#[test]
fn a_new_owner_of_a_name_does_not_get_its_earlier_history() {
    let customers = Customers::new();
    let operator = customers.listener();
    operator.ok("PUT tree/aliases/eve@other.example/to", r#"["private@elsewhere.example"]"#);
    let edit = operator.undo_for("PUT tree/users/eve@other.example/fullname", r#""private 2""#);
    let deletion = operator.undo_for("DELETE domains/other.example", "");
    operator.ok("POST domains", r#"{"name": "other.example"}"#);
    operator.ok("PUT tree/users/amy@our.example/manages/-", r#""other.example""#);
    let admin = customers.admin();
    admin.ok("POST users", r#"{"name": "eve@other.example", "fields": {"fullname": "New Eve"}}"#);
    for caller in [admin, customers.user("eve@other.example")] {
        let seen = json!(caller.history("limit=1")).to_string();
        assert_has(&seen, &["New Eve"]);
        assert_lacks(&seen, &["private", "sales@other"]);
        customers.assert_refused(&caller, 404, &[(&edit, ""), (&deletion, "")]);
    }
}

#[test]
fn a_user_does_not_get_the_history_of_an_alias_that_had_their_name() {
    let customers = Customers::new();
    let admin = customers.admin();
    let deletion = admin.undo_for("DELETE aliases/sales@our.example", "");
    admin.ok("POST users", r#"{"name": "sales@our.example", "fields": {"fullname": "Sales"}}"#);
    let user = customers.user("sales@our.example");
    let seen = json!(user.history("")).to_string();
    assert_has(&seen, &["Sales"]);
    assert_lacks(&seen, &["bob@", "amy@"]);
    customers.assert_refused(&user, 404, &[(&deletion, "")]);
}

#[test]
fn the_time_in_which_a_user_managed_more_stays_hidden() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    operator.ok("PUT tree/users/bob@our.example/manages", r#"["our.example", "other.example"]"#);
    operator.ok("PUT tree/users/bob@our.example/vacation/text", r#""private""#);
    operator.ok("DELETE tree/users/bob@our.example/vacation", "");
    let demotion = operator.undo_for("DELETE tree/users/bob@our.example/manages/2", "");
    let deletion = operator.undo_for("DELETE users/root@our.example", "");
    admin.ok("PUT tree/users/bob@our.example/fullname", r#""Rob""#);
    let seen = json!(admin.history("")).to_string();
    assert_has(&seen, &["Rob"]);
    assert_lacks(&seen, &["other.example", "private", "root@"]);
    customers.assert_refused(&admin, 404, &[(&demotion, ""), (&deletion, "")]);
}

#[test]
fn an_undo_does_not_give_powers_back_together_with_an_open_field() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    operator.ok("PUT tree/users/cy@our.example", r#"{"manages": ["*"]}"#);
    let demoted = r#"{"fullname": "Cy", "vacation": {"text": "away"}}"#;
    let undo = operator.undo_for("PUT tree/users/cy@our.example", demoted);
    assert_has(&admin.history("")[0].to_string(), &["away"]);
    customers.assert_refused(&admin, 403, &[(&undo, "")]);
}

#[test]
fn what_a_former_operator_did_stays_the_operators() {
    let customers = Customers::new();
    let (admin, root) = (customers.admin(), customers.user("root@our.example"));
    let undo = root.undo_for("DELETE users/bob@our.example", "");
    customers.listener().ok("DELETE users/root@our.example", "");
    assert_eq!(admin.history("")[0]["actor"], "an administrator");
    customers.assert_refused(&admin, 403, &[(&undo, "")]);
}

#[test]
fn pages_lose_none_of_the_changes_that_shared_a_commit() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let operator = &operator;
            scope.spawn(move || {
                for round in 0..4 {
                    let name = format!("\"{writer} {round}\"");
                    operator.ok("PUT tree/users/amy@our.example/fullname", &name);
                }
            });
        }
    });
    for caller in [admin, operator] {
        assert_eq!(caller.history("path=/users/amy@our.example/fullname&limit=1").len(), 32);
    }
}
