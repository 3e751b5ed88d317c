//! The ways in which an admin or a user could get beyond their reach from inside it.

use rosterd_tests::assert_has;
use serde_json::json;

use super::{Customers, ENTRY, assert_lacks, names};

#[test]
fn closed_fields_cannot_be_read_or_written_by_any_route() {
    let customers = Customers::new();
    let admin = customers.admin();
    let before = customers.everything();
    for (field, value) in [
        ("home", json!("/var/vmail/other.example/eve")),
        ("ftp/home", json!("/")),
        ("ftp/folders/x", json!("eve")),
        ("mail_location", json!("maildir:/var/vmail/other.example/eve")),
        ("userdb/master_user", json!("eve@other.example")),
        ("identity", json!("eve@other.example")),
        ("uid", json!("0")),
        ("gid", json!("0")),
        ("transport", json!("smtp:[192.0.2.1]")),
        ("groups", json!(["private-plan"])),
        ("services", json!(["ftp"])),
        ("send_limit/day", json!("9999")),
        ("credits", json!("9999")),
        ("usage/mail/bytes", json!("0")),
        ("admin_may_enable", json!("true")),
        ("password", json!("{PLAIN}x")),
        ("tokens/x/password", json!("{PLAIN}x")),
        ("vacation/undeclared", json!("x")),
        ("undeclared", json!("x")),
    ] {
        let fields = field.rsplit('/').fold(value.clone(), |inner, name| json!({name: inner}));
        for (request, body) in [
            (format!("PUT tree/users/bob@our.example/{field}"), value.clone()),
            ("PUT tree/users/bob@our.example".into(), fields.clone()),
            ("PUT tree/users/new@our.example".into(), fields.clone()),
            ("POST users".into(), json!({"name": "new@our.example", "fields": fields})),
            (
                "PATCH users/amy@our.example".into(),
                json!({"changes": [{"field": field, "new": value}]}),
            ),
            (format!("POST add/users/bob@our.example/{field}"), json!(1)),
            (format!("DELETE tree/users/bob@our.example/{field}"), json!(0)),
        ] {
            let (status, reply) = admin.call(&request, &body.to_string());
            assert_eq!(status, 403, "{request} {body}: {reply}");
        }
    }
    assert_eq!(customers.everything(), before);

    // A guess at a closed value gets the same answer whether it is right or wrong.
    for home in ["/closed/bob", "/wrong"] {
        let change = json!({"changes": [{"field": "home", "old": home, "new": home}]});
        assert_eq!(admin.call("PATCH users/bob@our.example", &change.to_string()).0, 409);
        assert_eq!(admin.get(&format!("find/users/*/home?value={home}"))["paths"], json!([]));
        let whole = json!({"fullname": "Bob", "home": home}).to_string();
        assert_eq!(admin.call("PUT tree/users/bob@our.example", &whole).0, 403);
    }
    assert_eq!(admin.call("GET tree/users/bob@our.example/home", "").0, 403);
    assert_eq!(admin.call("GET tree/users/amy@our.example/home", "").0, 403);
}

#[test]
fn replacing_a_whole_record_keeps_its_closed_fields() {
    let customers = Customers::new();
    let mut expected = customers.everything()["users"]["bob@our.example"].take();
    customers.admin().ok("PUT tree/users/bob@our.example", r#"{"fullname": "Robert"}"#);
    expected["fullname"] = "Robert".into();
    assert_eq!(customers.everything()["users"]["bob@our.example"], expected);
}

#[test]
fn lists_cannot_name_what_is_outside() {
    let customers = Customers::new();
    let admin = customers.admin();
    customers.assert_refused(
        &admin,
        403,
        &[
            ("PUT tree/users/amy@our.example/manages", r#"["*"]"#),
            ("PUT tree/users/amy@our.example/manages", r#""*""#),
            ("PUT tree/users/amy@our.example/manages/-", r#""other.example""#),
            ("PUT tree/users/amy@our.example/manages/1", r#""OTHER.example""#),
            ("PUT tree/users/bob@our.example", r#"{"manages": ["our.example", "void.example"]}"#),
            ("POST users", r#"{"name": "new@our.example", "fields": {"manages": ["*"]}}"#),
            ("PUT tree/users/bob@our.example/senders", r#"["eve@other.example"]"#),
            ("PUT tree/users/bob@our.example/senders", r#"["eve@other.example, amy@our.example"]"#),
            ("PUT tree/aliases/sales@our.example/senders/-", r#""nobody@other.example""#),
            ("PUT tree/domains/our.example/senders", r#"["eve"]"#),
            ("PUT tree/users/eve@other.example/senders", r#"["amy@our.example"]"#),
            ("PUT tree/domains/our.example/alias_of", r#""other.example""#),
            ("PUT tree/domains/other.example/alias_of", r#""our.example""#),
            ("PUT tree/domains/our.example/local", "true"),
            ("PUT tree/domains/our.example/transport", r#""smtp:[192.0.2.1]""#),
            ("PUT tree/aliases/postmaster", r#"{"to": ["amy@our.example"]}"#),
            ("PUT tree/users/x@our.example@other.example", "{}"),
            ("PUT tree/users/x@sub.our.example", "{}"),
            ("PUT tree/config/fields/users/x", r#"{"type": "text", "edited_by": "admin"}"#),
            ("PUT tree/users", "{}"),
            ("DELETE tree/users", ""),
        ],
    );
    customers.assert_refused(
        &admin,
        400,
        &[
            ("POST add/users/bob@our.example/manages/1", "7"),
            ("POST add/users/bob@our.example/senders/1", "7"),
            ("POST add/aliases/sales@our.example/to/2", "7"),
            ("PUT tree/aliases/sales@our.example/to", r#"["root"]"#),
            ("PUT tree/aliases/sales@our.example/to", r#"["root, bob@our.example"]"#),
            ("POST users", r#"{"name": "../other.example/eve@our.example"}"#),
            ("POST users", r#"{"name": "eve@other.example@our.example"}"#),
            ("POST users/bob@our.example/rename", r#"{"to": "..@our.example"}"#),
        ],
    );
    admin.ok("PUT tree/users/bob@our.example/manages", r#"["our.example"]"#);
    admin.ok("PUT tree/aliases/sales@our.example/senders", r#"["amy@our.example"]"#);
}

#[test]
fn a_target_in_another_domain_is_taken_whether_or_not_it_exists() {
    let customers = Customers::new();
    let admin = customers.admin();
    let alias = |name, to| json!({"name": name, "fields": {"to": [to]}}).to_string();
    for (name, to) in
        [("a@our.example", "eve@other.example"), ("b@our.example", "no@other.example")]
    {
        assert_eq!(admin.ok("POST aliases", &alias(name, to))["warnings"], json!([]));
    }
    let (status, reply) = admin.call("POST aliases", &alias("c@our.example", "no@our.example"));
    assert_has(&format!("{status} {reply}"), &["400", "no@our.example", r#""field":"to""#]);
}

#[test]
fn an_admin_cannot_raise_or_exceed_their_limits() {
    let customers = Customers::new();
    let admin = customers.admin();
    customers.assert_refused(
        &admin,
        403,
        &[
            ("PUT tree/domains/our.example/limits/users", "99"),
            ("DELETE tree/domains/our.example/limits/bytes", ""),
            ("POST add/domains/our.example/limits/aliases", "1"),
            ("PUT tree/domains/our.example", r#"{"limits": {"users": 99}}"#),
            ("PUT tree/domains/our.example/quota/bytes", "0"),
            ("PUT tree/domains/our.example/send_limit/day", "9999"),
            ("DELETE tree/domains/our.example", ""),
        ],
    );
    let domain = customers.everything()["domains"].take();
    admin.call("DELETE tree/domains/our.example/limits", "");
    admin.call("PUT tree/domains/our.example", "{}");
    assert_eq!(customers.everything()["domains"], domain);

    admin.ok("PUT tree/users/amy@our.example/quota/bytes", "8000");
    customers.assert_refused(
        &admin,
        400,
        &[
            ("PUT tree/users/amy@our.example/quota/bytes", "8001"),
            ("PUT tree/users/amy@our.example/quota/bytes", "0"),
            ("POST add/users/amy@our.example/quota/bytes", "1"),
            ("POST users", r#"{"name": "new@our.example"}"#),
        ],
    );
    let undo = admin.undo_for("DELETE users/bob@our.example", "");
    admin.ok("POST users", r#"{"name": "new@our.example"}"#);
    customers.assert_refused(&admin, 400, &[(&undo, "")]);
    admin.ok("DELETE users/new@our.example", "");
    admin.ok(&undo, "");

    let undo = admin.undo_for("PUT tree/users/amy@our.example/quota/bytes", "1");
    admin.ok("PUT tree/users/bob@our.example/quota/bytes", "8000");
    customers.assert_refused(&admin, 400, &[(&undo, "")]);
    // An operator's undo restores what there was, whatever the limits are.
    customers.listener().ok(&undo, "");
}

#[test]
fn an_admin_lifts_their_own_suspension_but_not_the_operators() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    let bob = customers.user("bob@our.example");
    let undo_own = admin.undo_for("POST users/bob@our.example/disable", "");
    assert_eq!(bob.call("GET me", "").0, 401);
    admin.ok("POST users/bob@our.example/enable", "");
    bob.get("me");

    // The operator suspends a user whom the admin has already disabled.
    admin.ok("POST users/bob@our.example/disable", "");
    let undo = operator.undo_for("POST users/bob@our.example/disable", "");
    let undo_alias = operator.undo_for("POST aliases/sales@our.example/disable", "");
    customers.assert_refused(
        &admin,
        403,
        &[
            ("POST users/bob@our.example/enable", ""),
            ("POST bulk/users/enable", r#"{"names": ["bob@our.example"]}"#),
            ("PUT tree/users/bob@our.example/disabled", "false"),
            ("PUT tree/users/bob@our.example/disabled", "true"),
            ("DELETE tree/users/bob@our.example/disabled", ""),
            ("PUT tree/users/bob@our.example", "{}"),
            ("DELETE users/bob@our.example", ""),
            ("POST users/bob@our.example/rename", r#"{"to": "rob@our.example"}"#),
            ("POST aliases/sales@our.example/enable", ""),
            ("DELETE aliases/sales@our.example", ""),
            (&undo_own, ""),
            (&undo, ""),
            (&undo_alias, ""),
        ],
    );

    operator.ok("POST users/bob@our.example/enable", "");
    operator.ok("PUT tree/users/bob@our.example/groups", r#"["frozen"]"#);
    let warnings = admin.ok("POST users/bob@our.example/enable", "")["warnings"].to_string();
    assert_has(&warnings, &["still disabled"]);
    assert_eq!(bob.call("GET me", "").0, 401);
    assert_lacks(&admin.get("users/bob@our.example").to_string(), &["frozen"]);
    customers.assert_refused(&admin, 403, &[("DELETE users/bob@our.example", "")]);
}

#[test]
fn nothing_changes_in_a_suspended_domain() {
    let customers = Customers::new();
    let operator = customers.listener();
    operator.ok("PUT tree/users/amy@our.example/manages/-", r#""other.example""#);
    let admin = customers.admin();
    let undo = operator.undo_for("POST domains/other.example/disable", "");
    customers.assert_refused(
        &admin,
        403,
        &[
            ("POST domains/other.example/enable", ""),
            ("DELETE tree/domains/other.example/disabled", ""),
            ("PUT tree/users/eve@other.example/disabled", "false"),
            ("POST users/eve@other.example/rename", r#"{"to": "eve@our.example"}"#),
            ("POST users/bob@our.example/rename", r#"{"to": "bob@other.example"}"#),
            ("POST users", r#"{"name": "new@other.example"}"#),
            ("POST users/eve@other.example/invitation", ""),
            (&undo, ""),
        ],
    );
    assert_eq!(
        admin.get("users/eve@other.example")["disabled_by"],
        json!(["/domains/other.example"])
    );
}

#[test]
fn users_who_manage_more_and_ldap_readers_are_out_of_reach() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    operator.ok("PUT tree/users/both@our.example/manages", r#"["our.example", "other.example"]"#);
    operator.ok("PUT tree/users/cloud@our.example", "{}");
    operator.ok("PUT tree/aliases/root@our.example/to", r#"["private@elsewhere.example"]"#);
    operator.ok("PUT tree/config/ldap/readers", r#"["Cloud@our.example", "later@our.example"]"#);
    for name in [
        "root@our.example",
        "ROOT@Our.Example",
        "both@our.example",
        "cloud@our.example",
        "later@our.example",
    ] {
        let forward = json!({"name": name, "fields": {"to": ["amy@our.example"]}}).to_string();
        customers.assert_refused(
            &admin,
            403,
            &[
                (&format!("GET users/{name}"), ""),
                (&format!("GET tree/aliases/{name}"), ""),
                (&format!("GET history?path=/users/{name}"), ""),
                (&format!("GET users/{name}/logins"), ""),
                (&format!("PUT users/{name}/password"), r#"{"new": "a long new phrase"}"#),
                (&format!("POST users/{name}/tokens"), r#"{"label": "mine"}"#),
                (&format!("POST users/{name}/invitation"), ""),
                (&format!("POST users/{name}/totp/disable"), ""),
                (&format!("POST users/{name}/disable"), ""),
                (&format!("POST users/{name}/rename"), r#"{"to": "mine@our.example"}"#),
                (&format!("PUT tree/users/{name}/manages"), r#"["our.example"]"#),
                (&format!("DELETE tree/users/{name}"), ""),
                ("POST users", &json!({"name": name}).to_string()),
                ("POST users/bob@our.example/rename", &json!({"to": name}).to_string()),
                ("POST aliases", &forward),
            ],
        );
    }

    // They sort after amy and bob, so a careless cursor would name them.
    operator.ok("PUT tree/users/zoe@our.example", r#"{"fullname": "Zoe"}"#);
    let theirs = ["amy@our.example", "bob@our.example", "zoe@our.example"];
    assert_eq!(names(&admin.pages("users?limit=1", "records")), theirs);
    assert_eq!(admin.get("users?limit=2")["next"], "bob@our.example");
    assert_eq!(admin.get("list/users?limit=1&after=bob@our.example")["names"], json!([theirs[2]]));
    assert_eq!(admin.get("users?prefix=ro"), json!({"records": [], "next": null}));
    assert_eq!(admin.get("list/aliases")["names"], json!(["sales@our.example"]));
    assert_eq!(admin.get("sum/users/*/usage/mail/bytes"), "5");
    let found = admin.pages("find/*/*/fullname?", "paths");
    assert_eq!(found, ["/users/bob@our.example/fullname", "/users/zoe@our.example/fullname"]);
    let seen = json!([admin.get("find/**"), admin.get("tree/"), admin.history("")]).to_string();
    assert_lacks(&seen, &["root@", "both@", "cloud@", "private"]);
}

#[test]
fn a_user_changes_only_their_own_open_fields_and_forward() {
    let customers = Customers::new();
    let bob = customers.user("bob@our.example");
    bob.ok("PUT tree/users/bob@our.example/vacation", r#"{"text": "away"}"#);
    bob.ok(
        "POST aliases",
        r#"{"name": "bob@our.example", "fields": {"to": ["b@elsewhere.example"]}}"#,
    );
    assert_eq!(names(&bob.pages("users?", "records")), ["bob@our.example"]);
    assert_eq!(names(&bob.pages("aliases?", "records")), ["bob@our.example"]);
    customers.assert_refused(
        &bob,
        403,
        &[
            ("PUT tree/users/bob@our.example/quota/bytes", "2000"),
            ("PUT tree/users/bob@our.example/manages", r#"["our.example"]"#),
            ("PUT tree/users/bob@our.example/senders", r#"["amy@our.example"]"#),
            ("PUT tree/aliases/bob@our.example/targets_may_send", "true"),
            ("PUT tree/aliases/sales@our.example/to", r#"["b@elsewhere.example"]"#),
            ("DELETE tree/users/bob@our.example", ""),
            ("POST users/bob@our.example/rename", r#"{"to": "rob@our.example"}"#),
            ("POST users/bob@our.example/invitation", ""),
            ("GET users/amy@our.example", ""),
            ("GET domains/our.example", ""),
            ("GET domains/our.example/usage", ""),
        ],
    );
    // A stolen token is not enough to take the account over.
    customers.assert_refused(
        &bob,
        400,
        &[
            ("PUT users/bob@our.example/password", r#"{"new": "a long new phrase"}"#),
            ("POST users/bob@our.example/tokens", r#"{"label": "second"}"#),
        ],
    );
    bob.ok("DELETE aliases/bob@our.example", "");
}

#[test]
fn a_token_loses_its_powers_with_the_user() {
    let customers = Customers::new();
    let (admin, operator) = (customers.admin(), customers.listener());
    admin.get("users/bob@our.example");
    operator.ok("DELETE tree/users/amy@our.example/manages", "");
    assert_eq!(admin.call("GET users/bob@our.example", "").0, 403);
    operator.ok("DELETE users/amy@our.example/tokens/tests", "");
    assert_eq!(admin.call("GET me", "").0, 401);
}

#[test]
fn a_read_only_entry_refuses_the_changes_of_every_role() {
    let customers = Customers::new();
    let callers = [customers.admin(), customers.user("root@our.example"), customers.listener()];
    let undo = callers[0].undo_for("PUT tree/users/bob@our.example/fullname", r#""Rob""#);
    let entry = ENTRY.replace("secrets: true", "secrets: true, read_only: true");
    customers.site.reload("a", &customers.server, &format!("plugins: [{entry}]"));
    for caller in &callers {
        assert_eq!(caller.get("me")["is_read_only"], true);
        customers.assert_refused(
            caller,
            403,
            &[
                ("PUT tree/users/bob@our.example/fullname", r#""x""#),
                ("POST users", r#"{"name": "new@our.example"}"#),
                ("POST users/bob@our.example/rename", r#"{"to": "rob@our.example"}"#),
                ("POST users/bob@our.example/tokens", r#"{"label": "x"}"#),
                ("POST users/bob@our.example/invitation", ""),
                ("DELETE users/bob@our.example", ""),
                ("DELETE online/bob@our.example", ""),
                ("POST bans", r#"{"network": "192.0.2.1"}"#),
                (&undo, ""),
            ],
        );
    }
}
