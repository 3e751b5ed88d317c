//! The second factor, and its recovery codes.

use rosterd_tests::{
    Said::{No, Yes},
    assert_has, authenticator_code,
};
use serde_json::{Value, json};

use super::{AMY, Cluster, OPERATOR, for_amy, pages, rest};

/// Turns it on with the command, and gives the key and the recovery codes.
pub(super) fn enable(cluster: &Cluster) -> (String, Vec<String>) {
    let printed = cluster.site.ok(&["user", "totp", "enable", AMY]);
    let (uri, codes) = printed.split_once('\n').unwrap();
    assert!(uri.starts_with("otpauth://totp/"), "{uri}");
    let key = uri.split_once("secret=").unwrap().1.split('&').next().unwrap();
    (key.into(), codes.lines().map(String::from).collect())
}

/// Gives one code to both servers at the same time, and says how many accepted it.
fn race(cluster: &Cluster, code: &str) -> usize {
    let logins = [&cluster.a, &cluster.b].map(|doors| (doors, pages::ticket(doors, AMY, "old")));
    std::thread::scope(|scope| {
        let threads = logins
            .map(|(doors, ticket)| scope.spawn(move || pages::give_code(doors, &ticket, code)));
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum()
    })
}

#[test]
fn with_it_the_main_password_opens_only_the_pages_and_needs_a_code() {
    for cluster in Cluster::on_each_store() {
        let phone = cluster.site.ok(&["user", "app-password", "add", AMY, "phone"]);
        let earlier_session = pages::session(&cluster.a, AMY, "old");
        assert!(pages::is_logged_in(&cluster.b, &earlier_session));
        assert_eq!(cluster.login("old"), Yes);

        let (key, _) = enable(&cluster);
        assert_eq!([cluster.login("old"), cluster.login(&phone)], [No, Yes]);
        assert_eq!(cluster.a.server.ask(&["PASSWD", AMY, "old", "green tea kettle"]), "0");
        assert!(!pages::is_logged_in(&cluster.b, &earlier_session));

        let ticket = pages::ticket(&cluster.a, AMY, "old");
        assert!(!pages::is_logged_in(&cluster.a, &format!("rosterd-session={ticket}")));
        assert!(!pages::give_code(&cluster.b, &ticket, &authenticator_code(&key, 10)));
        assert!(pages::give_code(&cluster.b, &ticket, &authenticator_code(&key, 0)));

        cluster.site.run(&["user", "totp", "enable", AMY]).fails(1, &["disable it first"]);
        cluster.site.ok(&["user", "totp", "disable", AMY]);
        assert_eq!(cluster.login("old"), Yes);
    }
}

#[test]
fn a_code_and_a_recovery_code_each_work_once_over_all_servers() {
    for cluster in Cluster::on_each_store() {
        let (key, recovery_codes) = enable(&cluster);
        assert_eq!(recovery_codes.len(), 10);
        for code in [&authenticator_code(&key, 0), &recovery_codes[0], &recovery_codes[9]] {
            assert_eq!(
                [race(&cluster, code), race(&cluster, code)],
                [1, 0],
                "{}",
                cluster.site.store
            );
        }
        cluster.catch_up();
        let (_, listed) = rest(&cluster.a, OPERATOR, &for_amy("GET", "credentials"), Value::Null);
        assert_eq!(listed["recovery_codes"], 8);
    }
}

#[test]
fn guessing_codes_is_throttled_and_a_recovery_code_still_works() {
    let cluster = Cluster::on("sqlite:roster.db");
    let (key, recovery_codes) = enable(&cluster);
    for steps in 10..30 {
        let ticket = pages::ticket(&cluster.a, AMY, "old");
        assert!(!pages::give_code(&cluster.a, &ticket, &authenticator_code(&key, steps)));
    }
    assert_has(&cluster.a.server.log(), &["wrong or used code", "too many failed logins"]);
    let ticket = pages::ticket(&cluster.a, AMY, "old");
    assert!(pages::give_code(&cluster.a, &ticket, &recovery_codes[0]));
}

#[test]
fn by_rest_a_user_needs_a_code_to_turn_it_on_and_another_to_turn_it_off() {
    let cluster = Cluster::on("sqlite:roster.db");
    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    let post = |resource, body| rest(&cluster.a, &token, &for_amy("POST", resource), body);
    let key = post("totp/propose", json!({})).1["key"].as_str().unwrap().to_owned();
    let enable = |code: &str| {
        post("totp/enable", json!({"key": key, "code": code, "confirmation": {"password": "old"}}))
    };
    assert_eq!(enable(&authenticator_code(&key, 10)).0, 400);
    assert_eq!(cluster.login("old"), Yes);
    let first_code = authenticator_code(&key, 0);
    assert_eq!(enable(&first_code).1["codes"].as_array().unwrap().len(), 10);
    assert_eq!(cluster.login("old"), No);

    let change = json!({"new": "green tea kettle", "confirmation": {"password": "old"}});
    assert_eq!(rest(&cluster.a, &token, &for_amy("PUT", "password"), change).0, 403);
    let disable = |code: Option<&str>| {
        post("totp/disable", json!({"confirmation": {"password": "old", "code": code}})).0
    };
    assert_eq!(
        [None, Some(&*first_code), Some(&authenticator_code(&key, 1))].map(disable),
        [400, 400, 204]
    );
    assert_eq!(cluster.login("old"), Yes);
}
