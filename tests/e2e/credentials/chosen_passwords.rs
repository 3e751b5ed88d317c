//! The rule for passwords that users choose themselves.

use rosterd_tests::{Said::Yes, assert_has};
use serde_json::json;

use super::{AMY, Cluster, OPERATOR, call, for_amy, rest};

#[test]
fn a_user_cannot_choose_a_short_or_common_password_by_any_interface() {
    let cluster = Cluster::on("sqlite:roster.db");
    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    for (new, reason) in
        [("x7#kQ9z", "at least 8"), ("Password1", "too common"), (AMY, "too common")]
    {
        assert_has(&cluster.a.server.ask(&["PASSWD", AMY, "old", new]), &["-ERR", reason]);
        let with_old = json!({"user": AMY, "password": "old", "new": new});
        let own = json!({"new": new, "confirmation": {"password": "old"}});
        for (status, reply) in [
            rest(&cluster.a, OPERATOR, "POST /v1/password", with_old),
            rest(&cluster.a, &token, &for_amy("PUT", "password"), own),
        ] {
            assert_eq!(status, 400);
            assert_has(&reply.to_string(), &[reason]);
        }
    }
    assert_eq!(cluster.login("old"), Yes);
    assert_eq!(cluster.a.server.ask(&["PASSWD", AMY, "old", "x7#kQ9zw"]), "1");
    assert_eq!(cluster.login("x7#kQ9zw"), Yes);
}

#[test]
fn an_operator_may_set_any_password() {
    let cluster = Cluster::on("sqlite:roster.db");
    cluster.site.run_with(&["user", "passwd", AMY, "--password-stdin"], "a").ok();
    assert_eq!(cluster.login("a"), Yes);
    assert_eq!(rest(&cluster.a, OPERATOR, &for_amy("PUT", "password"), json!({"new": "b"})).0, 204);
    assert_eq!(cluster.login("b"), Yes);
}

#[test]
fn a_form_changes_the_password_as_a_login_to_imap_from_the_address_in_the_query() {
    let cluster = Cluster::on("sqlite:roster.db");
    let rules = [("services/1", "imap"), ("allow_from/1", "192.0.2.7")];
    for (field, value) in rules {
        cluster.site.ok(&["set", &format!("/users/{AMY}/{field}"), value]);
    }
    let post = |remote: &str| {
        let form = "user=amy%40example.org&curpass=old&newpass=gr%C3%BCne+wiese";
        let request = format!("POST /v1/password?remote={remote}");
        call(
            &cluster.a.socket("http"),
            OPERATOR,
            &request,
            "application/x-www-form-urlencoded",
            form,
        )
    };
    assert_eq!(post("192.0.2.8").0, 403);
    assert_eq!(post("192.0.2.7"), (200, "ok".into()));
    assert_eq!(cluster.b.from("192.0.2.7", "imap", AMY, "grüne wiese"), Yes);
}
