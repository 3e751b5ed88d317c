//! Where credentials, sessions and bans are stored, and what that shows.

use rosterd_tests::{Said::Yes, authenticator_code, wait_until};
use serde_json::Value;

use super::{AMY, Cluster, pages, second_factor};

/// What release 0.1.0 shows of a record to a listener without `secrets: true`.
fn without_password_fields(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let shown = fields.iter().filter(|(name, _)| *name != "password");
    shown.map(|(name, value)| (name.clone(), without_password_fields(value))).collect()
}

#[test]
fn no_secret_stands_outside_a_field_named_password() {
    let cluster = Cluster::on("sqlite:roster.db");
    let site = &cluster.site;
    let cookie = pages::session(&cluster.a, AMY, "old");
    let app_password = site.ok(&["user", "app-password", "add", AMY, "phone"]);
    let token = site.ok(&["user", "token", "add", AMY, "script"]);
    let link = site.ok(&["user", "invite", AMY]);
    let (key, recovery_codes) = second_factor::enable(&cluster);
    for code in [&authenticator_code(&key, 0), &recovery_codes[0]] {
        assert!(pages::give_code(&cluster.a, &pages::ticket(&cluster.a, AMY, "old"), code));
    }
    site.ok(&["user", "app-password", "del", AMY, "phone"]);

    let database = rusqlite::Connection::open(site.path("roster.db")).unwrap();
    let mut rows = database.prepare("SELECT collection, name, body FROM rosterd_records").unwrap();
    let rows = rows.query_map([], |row| <(String, String, String)>::try_from(row)).unwrap();
    let mut stored = String::new();
    let mut shown = String::new();
    for (collection, name, data) in rows.map(Result::unwrap) {
        stored += &format!("{collection}/{name} {data}\n");
        let record = without_password_fields(&serde_json::from_str(&data).unwrap());
        shown += &format!("{collection}/{name} {record}\n");
    }
    for hidden in [&*key, "$random$", "$totp$", "$6$"] {
        assert!(stored.contains(hidden) && !shown.contains(hidden), "{hidden} in {shown}");
    }
    let logs = cluster.a.server.log() + &site.ok(&["history"]) + &site.ok(&["user", "show", AMY]);
    assert!(!logs.contains(&key) && !logs.contains("$random$"), "{logs}");
    for secret in [&cookie, &app_password, &token, &link, &recovery_codes[0], &recovery_codes[1]] {
        let random_part = secret.rsplit(['.', '=']).next().unwrap();
        for form in [random_part, &random_part.replace('-', "")] {
            assert!(!stored.contains(form) && !logs.contains(form), "{secret}");
        }
    }
}

#[test]
fn nothing_that_expires_is_written_into_a_hand_edited_file() {
    let cluster = Cluster::on("yaml:users.yaml");
    let site = &cluster.site;
    let phone = site.ok(&["user", "app-password", "add", AMY, "phone"]);
    let (key, _) = second_factor::enable(&cluster);
    let before = site.read("users.yaml");

    let ticket = pages::ticket(&cluster.a, AMY, "old");
    assert!(pages::give_code(&cluster.b, &ticket, &authenticator_code(&key, 0)));
    assert_eq!(cluster.a.from("192.0.2.1", "imap", AMY, &phone), Yes);
    crate::guessing::exhaust(&cluster.a, "203.0.113.1");
    wait_until("the ban is stored", || site.ok(&["ban", "list"]).contains("203.0.113.1"));

    let Cluster { mut a, mut b, site } = cluster;
    assert_eq!([a.server.stop(), b.server.stop()], [0, 0]);
    assert_eq!(site.read("users.yaml"), before);
    assert!(site.read("users.yaml.expiring").contains("203.0.113.1"));
    let mode = |file| std::os::unix::fs::MetadataExt::mode(&site.path(file).metadata().unwrap());
    assert_eq!(mode("users.yaml.expiring"), mode("users.yaml"));
}
