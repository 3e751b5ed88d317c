//! App passwords and second factors keep working after an import.

use rosterd_tests::{
    Doors,
    Said::{No, Yes},
    authenticator_code,
};

use super::{Move, TOTP_KEY, mailcow, mailu, postfixadmin};
use crate::{
    accounts::OLD,
    credentials::{AMY, pages},
};

#[track_caller]
fn assert_needs_the_panels_code(doors: &Doors, user: &str) {
    let ticket = pages::ticket(doors, user, "secret");
    assert!(!pages::give_code(doors, &ticket, &authenticator_code(TOTP_KEY, 10)));
    assert!(pages::give_code(doors, &ticket, &authenticator_code(TOTP_KEY, 0)));
}

#[test]
fn from_postfixadmin_both_passwords_open_mail_and_the_pages_need_a_code() {
    let panel = Move::from_sqlite();
    postfixadmin::check(&panel);
    let doors = Doors::with_pages(&panel.site, "a", "");
    for _ in 0..2 {
        let login = |password| doors.from("192.0.2.1", "imap", AMY, password);
        assert_eq!(["secret", "old", "wrong"].map(login), [Yes, Yes, No]);
    }
    let status = crate::credentials::rest(&doors, "secret", "GET /v1/status", ().into()).1;
    let logins = status["logins"].as_array().unwrap();
    let remembered = logins.iter().find(|count| count["outcome"] == "remembered");
    assert_eq!(remembered.unwrap()["count"], 2, "{status}");
    assert_needs_the_panels_code(&doors, AMY);
    assert_needs_the_panels_code(&doors, "amy@example.org@admin");
}

#[test]
fn from_mailcow_only_an_app_password_opens_mail_and_only_its_services() {
    let panel = Move::from_sqlite();
    panel.sql(mailcow::DATABASE);
    panel.sql(&format!("UPDATE mc_app_passwd SET password = '{{SHA512-CRYPT}}{OLD}'"));
    panel.import("mailcow", &[]);
    let doors = Doors::with_pages(&panel.site, "a", "");
    let login = |service, password| doors.from("192.0.2.1", service, "dan@example.org", password);
    assert_eq!(
        [login("smtp", "old"), login("pop3", "old"), login("imap", "secret")],
        [Yes, No, No]
    );
    assert_needs_the_panels_code(&doors, "dan@example.org");
}

#[test]
fn from_mailu_a_token_works_only_from_its_addresses() {
    let panel = Move::from_sqlite();
    panel.sql(mailu::DATABASE);
    panel.sql(&format!("UPDATE token SET password = '{OLD}' WHERE id > 1"));
    panel.import("mailu", &[]);
    let doors = Doors::open(&panel.site, "a", "");
    let login = |address| doors.from(address, "imap", AMY, "old");
    assert_eq!(["192.0.2.1", "198.51.100.1", "2001:db8::1"].map(login), [Yes, No, Yes]);
    panel.site.ok(&["user", "app-password", "del", AMY, "imported"]);
    assert_eq!(login("192.0.2.1"), No);
}
