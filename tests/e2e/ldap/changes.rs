//! A running server follows the store, and says so when it cannot.

use rosterd_tests::{
    ldap_client::{bind, equal, present},
    wait_for, wait_until,
};

use super::*;

/// An attribute and a value, whom they find, a command, and whom they find after it.
type Step<'a> = (&'a str, &'a str, &'a [&'a str], &'a [&'a str], &'a [&'a str]);

fn lookups_follow_changes(store: &str) {
    let site = site_on(store);
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    let cooks = group_dn("cooks");
    let steps: [Step; 8] = [
        ("mail", "b@example.net", &[], &["set", "/users/bob/email", "b@example.net"], &["bob"]),
        (
            "mail",
            "b@example.net",
            &["bob"],
            &["set", "/users/app/email", "B@example.net"],
            &["app", "bob"],
        ),
        (
            "mail",
            "b@example.net",
            &["app", "bob"],
            &["set", "/users/bob/email", "c@example.net"],
            &["app"],
        ),
        ("uidNumber", "7", &[], &["set", "/users/bob/uid", "7"], &["bob"]),
        ("gidNumber", "8", &[], &["set", "/groups/staff/gid", "8"], &[AMY, "bob", "staff"]),
        ("memberOf", &cooks, &[AMY], &["set", "/users/bob/groups/2", "cooks"], &[AMY, "bob"]),
        ("mailLocalAddress", "x@example.org", &[], &["alias", "add", "x@example.org", AMY], &[AMY]),
        (
            "mailLocalAddress",
            "x@example.org",
            &[AMY],
            &["set", "/aliases/x@example.org/disabled", "true"],
            &[],
        ),
    ];
    for (attribute, value, before, command, after) in steps {
        let filter = equal(attribute, value);
        wait_until("the last change has come", || found(&mut client, &filter) == before);
        site.ok(command);
        wait_until(&format!("{command:?} shows"), || found(&mut client, &filter) == after);
    }
    let entry = find(&mut client, &equal("uid", AMY), &[]).only_entry();
    assert_eq!(entry["mailLocalAddress"], ["sales@example.org"]);
}

#[test]
fn lookups_follow_the_changes_to_a_database() {
    lookups_follow_changes("sqlite:roster.db");
}

#[test]
fn lookups_follow_the_changes_to_a_file() {
    lookups_follow_changes("yaml:roster.yaml");
}

#[test]
fn a_field_gets_its_attribute_without_a_restart() {
    let site = site();
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    site.ok(&["set", "/users/bob/phone", "555"]);
    site.ok(&["set", "/users/bob/quota/messages", "20"]);
    site.ok(&["set", "/groups/staff/about", "Everyone"]);
    assert_eq!(found(&mut client, &equal("telephoneNumber", "555")), [""; 0]);
    for (field, declaration) in [
        ("users/phone", r#"{"type": "line", "attribute": "telephoneNumber"}"#),
        ("users/quota/messages", r#"{"attribute": "mailQuotaCount"}"#),
        ("groups/about", r#"{"type": "line", "attribute": "description"}"#),
    ] {
        site.ok(&["set", &format!("/config/fields/{field}"), "--json", declaration]);
    }
    wait_until("the group has it", || found(&mut client, &present("description")) == ["staff"]);
    let entry = find(&mut client, &equal("telephoneNumber", "555"), &[]).only_entry();
    assert_eq!(entry["mailQuotaCount"], ["20"]);
    let taken = r#"{"type": "line", "attribute": "MAIL"}"#;
    site.run(&["set", "/config/fields/users/other", "--json", taken])
        .fails(2, &["belongs to the field email"]);
}

#[test]
fn an_outage_is_unavailable_and_never_an_empty_result() {
    let site = site();
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    assert_eq!(found(&mut client, &equal("mail", "nobody@example.org")), [""; 0]);
    let database = rusqlite::Connection::open(site.path("roster.db")).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    drop(database);
    std::fs::rename(site.path("roster.db"), site.path("away.db")).unwrap();
    directory.server.await_log("unavailable");
    // This answer is cached, so it holds until the lease runs out.
    wait_until("the lease has run out", || {
        find(&mut client, &equal("mail", "nobody@example.org"), &[]).code == UNAVAILABLE
    });
    for filter in [equal("uid", AMY), equal("uidNumber", "1001"), present("cn")] {
        assert_eq!(find(&mut client, &filter, &[]).code, UNAVAILABLE);
    }
    assert_eq!(
        LdapClient::connect(directory.port).ask(&bind(3, &dn(AMY), PASSWORD)).code,
        UNAVAILABLE
    );

    std::fs::rename(site.path("away.db"), site.path("roster.db")).unwrap();
    let answer = wait_for("the store is back", || {
        Some(find(&mut client, &equal("uid", AMY), &[])).filter(|answer| answer.code != UNAVAILABLE)
    });
    assert_eq!(answer.dns(), [dn(AMY)]);
}
