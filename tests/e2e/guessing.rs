//! Bans, and honest users who get in while others guess.

use rosterd_tests::{
    Doors,
    Said::{Later, No, Yes},
    Site, assert_has, wait_until,
};
use serde_json::{Value, json};

use crate::credentials::{AMY, Cluster, OPERATOR, rest};

const GUESSER: &str = "203.0.113.1";
const WEBMAIL: &str = "198.51.100.80";

/// Guesses at many names from one address until it is told to try later, and gives the number of guesses.
pub fn exhaust(doors: &Doors, address: &str) -> usize {
    let is_held_back =
        |n: &usize| doors.from(address, "imap", &format!("x{n}@{address}"), "guess") == Later;
    (0..1000).find(is_held_back).unwrap()
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}@example.org")).collect()
}

#[test]
fn a_ban_holds_on_the_other_server_when_the_command_returns() {
    for cluster in Cluster::on_each_store() {
        let site = &cluster.site;
        let login = |address| cluster.b.from(address, "imap", AMY, "old");
        let addresses = ["192.0.2.7", "::ffff:192.0.2.7", "2001:db8:1:2::3", "192.0.3.7"];
        assert_eq!(addresses.map(login), [Yes; 4]);
        site.ok(&["ban", "add", "192.0.2.0/24", "--for", "1h"]);
        assert_eq!(addresses.map(login), [No, No, Yes, Yes]);
        site.ok(&["ban", "add", "2001:db8:1::/48"]);
        assert_eq!(addresses.map(login), [No, No, No, Yes]);
        let listed = ["192.0.2.0/24  manual  until 2", "2001:db8:1::/48  manual  for good"];
        assert_has(&site.ok(&["ban", "list"]), &listed);
        assert_has(&cluster.b.server.log(), &["192.0.2.0/24 is banned"]);

        site.run(&["ban", "del", "192.0.2.7"]).fails(1, &["no ban of its own"]);
        site.ok(&["ban", "del", "192.0.2.0/24"]);
        assert_eq!(addresses.map(login), [Yes, Yes, No, Yes]);
        assert_eq!(Doors::with_pages(site, "c", "").from("2001:db8:1::1", "imap", AMY, "old"), No);
    }
}

#[test]
fn a_ban_by_rest_holds_at_once_and_ends_by_itself() {
    let cluster = Cluster::on("sqlite:roster.db");
    let call = |request, body| rest(&cluster.a, OPERATOR, request, body);
    let login = || cluster.b.from("192.0.2.7", "imap", AMY, "old");
    assert_eq!(call("POST /v1/bans", json!({"network": "192.0.2.0/24"})).0, 204);
    assert_eq!(login(), No);
    let listed = json!([{"network": "192.0.2.0/24", "until": null, "is_automatic": false}]);
    assert_eq!(call("GET /v1/bans", Value::Null), (200, listed));
    assert_eq!(call("DELETE /v1/bans/192.0.2.0/24", Value::Null).0, 204);
    assert_eq!(login(), Yes);

    assert_eq!(call("POST /v1/bans", json!({"network": "192.0.2.7", "duration": "1s"})).0, 204);
    wait_until("the ban has ended", || login() == Yes);
    assert_eq!(cluster.site.ok(&["ban", "list"]), "");

    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    assert_eq!(rest(&cluster.a, &token, "POST /v1/bans", json!({"network": "192.0.2.7"})).0, 403);
}

#[test]
fn a_slip_in_a_ban_is_refused() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/fullname", "Amy"]);
    site.run(&["ban", "add", "192.0.2.7/3"]).fails(2, &["too wide"]);
    site.run(&["ban", "add", "mail.example.org"]).fails(2, &["mail.example.org"]);
    site.run(&["ban", "add", "192.0.2.7", "--for", "1"]).fails(2, &["30m, 1h or 7d"]);
    assert_eq!(site.ok(&["ban", "list"]), "");
}

#[test]
fn an_exhausted_address_is_banned_everywhere_except_for_those_who_have_logged_in_from_it() {
    for cluster in Cluster::on_each_store() {
        let site = &cluster.site;
        let bob = "bob@example.org";
        cluster.add_users(&[bob.into()]);
        assert_eq!(cluster.a.from(GUESSER, "imap", AMY, "old"), Yes);
        wait_until("the other server can know of the login", || {
            let request = format!("GET /v1/users/{AMY}/logins");
            rest(&cluster.b, OPERATOR, &request, Value::Null).1[0]["address"] == GUESSER
        });

        assert!(exhaust(&cluster.a, GUESSER) >= 50);
        assert_has(&site.ok(&["ban", "list"]), &["203.0.113.1  automatic  until "]);
        let started_later = Doors::with_pages(site, "c", "");
        for doors in [&cluster.a, &cluster.b, &started_later] {
            assert_eq!(
                [bob, AMY].map(|user| doors.from(GUESSER, "imap", user, "old")),
                [Later, Yes]
            );
            assert_eq!(doors.from("203.0.113.2", "imap", bob, "old"), Yes);
        }
        site.ok(&["ban", "del", GUESSER]);
        for doors in [&cluster.a, &cluster.b] {
            assert_eq!(doors.from(GUESSER, "imap", bob, "old"), Yes);
        }
    }
}

#[test]
fn loopback_and_a_named_proxy_are_throttled_but_never_banned() {
    let site = Site::default();
    site.ok(&["set", &format!("/users/{AMY}/password"), crate::accounts::OLD]);
    let doors = Doors::with_pages(&site, "a", "proxies: [198.51.100.0/24]");
    assert_eq!(doors.from("192.0.2.1", "imap", AMY, "old"), Yes);
    for address in ["127.0.0.1", "::1", WEBMAIL] {
        assert!(exhaust(&doors, address) >= 100);
    }
    assert_eq!(site.ok(&["ban", "list"]), "");

    site.write("bad.yaml", "proxies: [webmail.example.org]");
    site.run(&["--config", "bad.yaml", "check", "--no-data"]).fails(2, &["proxies"]);
}

#[test]
fn after_a_restart_sixty_typos_through_webmail_lock_nobody_out() {
    let cluster = Cluster::on("sqlite:roster.db");
    let clumsy = names("clumsy", 60);
    let careful = names("careful", 20);
    cluster.add_users(&[&*clumsy, &careful].concat());
    let assert_all_get_in = |doors: &Doors, webmail: &str| {
        for user in &clumsy {
            assert_eq!(
                doors.from(webmail, "imap", user, &format!("typo {webmail}")),
                No,
                "{user} at {webmail}"
            );
        }
        for user in careful.iter().chain(&clumsy) {
            assert_eq!(doors.from(webmail, "imap", user, "old"), Yes, "{user} at {webmail}");
        }
    };
    // Nobody has logged in through these two before.
    assert_all_get_in(&cluster.a, "127.0.0.1");
    let mut with_proxy = Doors::with_pages(&cluster.site, "c", &format!("proxies: [{WEBMAIL}]"));
    assert_all_get_in(&with_proxy, WEBMAIL);
    assert_eq!(with_proxy.server.stop(), 0);
    // Now the address is no named proxy, and only the store knows who has come from it.
    assert_all_get_in(&Doors::with_pages(&cluster.site, "c", ""), WEBMAIL);
    assert_eq!(cluster.site.ok(&["ban", "list"]), "");
}

#[test]
fn guessing_at_a_few_users_through_a_proxy_holds_back_no_other_user_and_no_app_password() {
    let cluster = Cluster::on("sqlite:roster.db");
    let attacked = names("attacked", 12);
    cluster.add_users(&attacked);
    let phone = cluster.site.ok(&["user", "app-password", "add", &attacked[0], "phone"]);
    let login = |user: &str, password: &str| cluster.a.from("127.0.0.1", "imap", user, password);
    let mut checked_guesses = 0;
    for user in &attacked {
        checked_guesses += (0..1000).find(|n| login(user, &format!("guess{n}")) == Later).unwrap();
    }
    // Each user alone would have allowed ten.
    assert!(checked_guesses < 10 * attacked.len(), "{checked_guesses}");
    assert_eq!([login(AMY, "old"), login(&attacked[0], &phone)], [Yes, Yes]);
}

#[test]
fn a_device_that_repeats_an_old_password_locks_nobody_out() {
    let cluster = Cluster::on("sqlite:roster.db");
    assert_eq!(cluster.a.from("192.0.2.1", "imap", AMY, "old"), Yes);
    cluster.site.run_with(&["user", "passwd", AMY, "--password-stdin"], "new").ok();
    for address in ["192.0.2.1", "192.0.2.2"] {
        for _ in 0..100 {
            assert_eq!(cluster.a.from(address, "imap", AMY, "old"), No);
        }
        assert_eq!(cluster.a.from(address, "imap", AMY, "new"), Yes);
    }
    assert_eq!(cluster.site.ok(&["ban", "list"]), "");
    // A password that was wrong is not held against the user once it is right again.
    cluster.site.run_with(&["user", "passwd", AMY, "--password-stdin"], "old").ok();
    assert_eq!(cluster.login("old"), Yes);
}

#[test]
fn a_device_that_sends_an_old_password_on_many_connections_at_once_locks_nobody_out() {
    let cluster = Cluster::on("sqlite:roster.db");
    cluster.site.run_with(&["user", "passwd", AMY, "--password-stdin"], "new").ok();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_ne!(cluster.a.from("192.0.2.1", "imap", AMY, "old"), Yes));
        }
    });
    assert_eq!(cluster.a.from("192.0.2.1", "imap", AMY, "new"), Yes);
}
