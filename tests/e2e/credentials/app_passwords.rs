//! App passwords.

use rosterd_tests::{
    Said::{No, Yes},
    assert_has, wait_for,
};
use serde_json::{Value, json};

use super::{AMY, Cluster, OPERATOR, for_amy, pages, rest};

fn add(cluster: &Cluster, label: &str, options: &[&str]) -> String {
    cluster.site.ok(&[&["user", "app-password", "add", AMY, label], options].concat())
}

fn list(cluster: &Cluster) -> String {
    cluster.site.ok(&["user", "app-password", "list", AMY])
}

#[test]
fn one_works_on_every_protocol_and_server_until_it_is_deleted() {
    for cluster in Cluster::on_each_store() {
        assert_eq!(cluster.login("old"), Yes);
        let phone = add(&cluster, "phone", &[]);
        let laptop = add(&cluster, "laptop", &[]);
        let as_typed = phone.to_uppercase().replace('-', " ");
        assert_eq!([&*phone, &laptop, &as_typed, "old"].map(|it| cluster.login(it)), [Yes; 4]);

        cluster.site.ok(&["user", "app-password", "del", AMY, "phone"]);
        assert_eq!([&*phone, &laptop].map(|it| cluster.login(it)), [No, Yes]);
        cluster.site.ok(&["user", "disable", AMY]);
        assert_eq!(cluster.login(&laptop), No);
    }
}

#[test]
fn one_opens_only_its_services_and_only_until_it_expires() {
    let cluster = Cluster::on("sqlite:roster.db");
    let phone = add(&cluster, "phone", &["--service", "imap,smtp", "--expires", "2999-01-01"]);
    let login = |service| cluster.b.from("192.0.2.1", service, AMY, &phone);
    assert_eq!(["imap", "smtp", "pop3", "ftp"].map(login), [Yes, Yes, No, No]);
    assert_has(&list(&cluster), &["phone\tonly imap smtp", "expires 2999-01-01"]);

    cluster.site.ok(&["set", &format!("/users/{AMY}/services"), "--json", r#"["imap"]"#]);
    assert_eq!(["imap", "smtp"].map(login), [Yes, No]);
    cluster.site.ok(&["set", &format!("/users/{AMY}/app_passwords/phone/expires"), "2001-01-01"]);
    assert_eq!(login("imap"), No);
}

#[test]
fn its_last_use_is_listed() {
    let cluster = Cluster::on("sqlite:roster.db");
    let phone = add(&cluster, "phone", &[]);
    add(&cluster, "unused", &[]);
    assert_eq!(cluster.a.from("192.0.2.1", "imap", AMY, &phone), Yes);
    let listed = wait_for("the use is written", || {
        Some(list(&cluster)).filter(|listed| listed.contains("last used"))
    });
    let has_use = Vec::from_iter(listed.lines().map(|line| line.contains("last used")));
    assert_eq!(has_use, [true, false], "{listed}");
}

#[test]
fn one_never_opens_the_pages_or_changes_a_credential() {
    let cluster = Cluster::on("sqlite:roster.db");
    let phone = add(&cluster, "phone", &[]);
    assert_eq!(cluster.login(&phone), Yes);
    assert_has(&pages::log_in(&cluster.a, AMY, &phone).body, &["the password is wrong"]);
    assert_eq!(cluster.a.from("192.0.2.1", "web", AMY, &phone), No);
    assert_eq!(cluster.a.server.ask(&["PASSWD", AMY, &phone, "green tea kettle"]), "0");

    let token = cluster.site.ok(&["user", "token", "add", AMY, "script"]);
    let add_with = |password: &str| {
        let body = json!({"label": "more", "confirmation": {"password": password}});
        rest(&cluster.a, &token, &for_amy("POST", "app-passwords"), body).0
    };
    assert_eq!([add_with(&phone), add_with("old")], [400, 201]);
}

#[test]
fn twenty_of_them_cost_no_hash_and_a_wrong_password_costs_one() {
    let cluster = Cluster::on("sqlite:roster.db");
    let add = |number: u32| {
        let body = json!({"label": format!("device {number}")});
        let (status, reply) = rest(&cluster.a, OPERATOR, &for_amy("POST", "app-passwords"), body);
        assert_eq!(status, 201, "{reply}");
        reply["secret"].as_str().unwrap().to_owned()
    };
    let secrets = Vec::from_iter((0..20).map(add));
    let hashes = || {
        let (_, status) = rest(&cluster.b, OPERATOR, "GET /v1/status", Value::Null);
        let stages = status["stages"].as_array().unwrap_or_else(|| panic!("{status}"));
        let stage = stages.iter().find(|stage| stage["stage"] == "hash");
        stage.unwrap_or_else(|| panic!("{status}"))["done"].as_u64().unwrap()
    };
    for secret in &secrets {
        assert_eq!(cluster.b.from("192.0.2.1", "imap", AMY, secret), Yes);
    }
    assert_eq!(hashes(), 0);
    assert_eq!(cluster.b.from("192.0.2.1", "imap", AMY, "aaaa-bbbb-cccc-dddd-eeee-ffff"), No);
    assert_eq!(wait_for("the hash is counted", || Some(hashes()).filter(|count| *count > 0)), 1);
}

#[test]
fn rest_lists_and_deletes_them_and_never_shows_one_again() {
    let cluster = Cluster::on("sqlite:roster.db");
    let body = json!({"label": "Amy's phone", "services": ["imap"], "expires": "2999-01-01"});
    let add = || rest(&cluster.a, OPERATOR, &for_amy("POST", "app-passwords"), body.clone());
    let secret = add().1["secret"].as_str().unwrap().to_owned();
    assert_eq!(add().0, 409);
    assert_eq!(cluster.b.from("192.0.2.1", "imap", AMY, &secret), Yes);

    let (_, listed) = rest(&cluster.a, OPERATOR, &for_amy("GET", "credentials"), Value::Null);
    assert_eq!(listed["app_passwords"][0]["label"], "Amy's phone");
    assert_eq!(listed["app_passwords"][0]["expires"], 32_472_144_000_u64);
    assert!(!listed.to_string().contains(&secret));

    let delete = for_amy("DELETE", "app-passwords/Amy's%20phone");
    assert_eq!([0; 2].map(|_| rest(&cluster.a, OPERATOR, &delete, Value::Null).0), [204, 404]);
    assert_eq!(cluster.b.from("192.0.2.1", "imap", AMY, &secret), No);
}

#[test]
fn bad_input_is_refused_with_its_reason() {
    let site = rosterd_tests::Site::default();
    site.ok(&["set", &format!("/users/{AMY}/fullname"), "Amy"]);
    let add = |args: &[&str]| site.run(&[&["user", "app-password", "add"], args].concat());
    add(&["nobody@example.org", "phone"]).fails(1, &["nobody@example.org"]);
    add(&[AMY, " "]).fails(2, &["a label has 1 to 64 characters"]);
    add(&[AMY, "7"]).fails(2, &["more than digits"]);
    add(&[AMY, "phone", "--service", "web"]).fails(2, &["never opens the web pages"]);
    add(&[AMY, "phone", "--expires", "2001-01-01"]).fails(2, &["has passed"]);
    add(&[AMY, "phone", "--expires", "31.12.2999"]).fails(2, &["2030-01-31"]);
    site.run(&["user", "app-password", "del", AMY, "phone"]).fails(1, &["no app password"]);
    let path = format!("/users/{AMY}/app_passwords/phone");
    site.run(&["set", &path, "hunter2"]).fails(2, &["rosterd user app-password add"]);
    assert_eq!(site.ok(&["user", "app-password", "list", AMY]), "");
}
