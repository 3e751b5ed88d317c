//! Tokens that act as a user.

use serde_json::{Value, json};

use super::{AMY, Cluster, for_amy, rest};

/// The status that the second server gives to a token.
fn status(cluster: &Cluster, token: &str) -> u16 {
    rest(&cluster.b, token, "GET /v1/me", Value::Null).0
}

#[test]
fn a_token_follows_its_users_rules_and_ends_on_every_server() {
    for cluster in Cluster::on_each_store() {
        let site = &cluster.site;
        let token = site.ok(&["user", "token", "add", AMY, "script", "--expires", "2999-01-01"]);
        assert_eq!(rest(&cluster.a, &token, "GET /v1/me", Value::Null).1["user"], AMY);
        assert_eq!([status(&cluster, &token), status(&cluster, &format!("{token}0"))], [200, 401]);
        assert_eq!(cluster.login(&token), rosterd_tests::Said::No);

        for (field, value) in
            [("disabled", "true"), ("services/1", "imap"), ("tokens/script/expires", "1")]
        {
            let path = format!("/users/{AMY}/{field}");
            site.ok(&["set", &path, value]);
            assert_eq!(status(&cluster, &token), 401, "{field}");
            site.ok(&["del", path.trim_end_matches("/1")]);
            assert_eq!(status(&cluster, &token), 200, "{field}");
        }
        site.ok(&["user", "token", "del", AMY, "script"]);
        assert_eq!(status(&cluster, &token), 401);
    }
}

#[test]
fn a_token_follows_a_rename_and_is_not_for_the_next_owner_of_the_name() {
    for cluster in Cluster::on_each_store() {
        let site = &cluster.site;
        let token = site.ok(&["user", "token", "add", AMY, "script"]);
        site.ok(&["user", "rename", AMY, "amelia@example.org"]);
        site.run_with(&["user", "add", AMY, "--password-stdin"], "other").ok();
        let (_, me) = rest(&cluster.b, &token, "GET /v1/me", Value::Null);
        assert_eq!(me["user"], "amelia@example.org");
        site.ok(&["user", "del", "amelia@example.org"]);
        assert_eq!(status(&cluster, &token), 401);
    }
}

#[test]
fn a_token_makes_another_only_with_the_password() {
    let cluster = Cluster::on("sqlite:roster.db");
    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    let add = |confirmation: Value| {
        let body = json!({"label": "second", "confirmation": confirmation});
        rest(&cluster.a, &token, &for_amy("POST", "tokens"), body)
    };
    assert_eq!([add(Value::Null).0, add(json!({"password": "wrong"})).0], [400, 400]);
    let (_, second) = add(json!({"password": "old"}));
    assert_eq!(status(&cluster, second["secret"].as_str().unwrap()), 200);
}

#[test]
fn a_token_adds_an_ssh_key_only_with_the_password_and_removes_one_without() {
    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f amy";
    let cluster = Cluster::on("sqlite:roster.db");
    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    let keys = format!("/users/{AMY}/publickeys");
    let send = |request: &str, body: Value| rest(&cluster.a, &token, request, body).0;
    let edit = format!("PATCH /v1/users/{AMY}");
    let add = |confirmation: Value| {
        let changes = json!([{"field": "publickeys", "new": [KEY]}]);
        send(&edit, json!({"changes": changes, "confirmation": confirmation}))
    };
    assert_eq!([add(Value::Null), add(json!({"password": "wrong"}))], [400, 400]);
    assert_eq!(send(&format!("PUT /v1/tree{keys}"), json!([KEY])), 400);
    cluster.site.run(&["get", &keys]).fails(1, &["absent"]);

    assert_eq!(add(json!({"password": "old"})), 200);
    assert_eq!(cluster.site.ok(&["get", &format!("{keys}/1")]), KEY);
    assert_eq!(send(&edit, json!({"changes": [{"field": "publickeys", "old": [KEY]}]})), 200);
}
