//! Either spelling of an international domain finds the same record.

use rosterd_tests::Site;

use super::{STORES, assert_refused, ok};
use crate::history::logs_in;

const SPELLINGS: [&str; 2] = ["bücher.example", "xn--bcher-kva.example"];

#[test]
fn reads_writes_logins_and_limits_find_what_is_stored_in_the_other_spelling() {
    for store in STORES {
        for [stored, typed] in [SPELLINGS, [SPELLINGS[1], SPELLINGS[0]]] {
            let site = Site::on(store);
            site.store_unchecked(
                "/domains",
                &format!(r#"{{"{stored}": {{"limits": {{"users": 2}}}}}}"#),
            );
            site.store_unchecked(
                "/users",
                &format!(r#"{{"amy@{stored}": {{"password": "{{PLAIN}}x"}}}}"#),
            );
            assert!(logs_in(&site, &format!("amy@{typed}"), "x"));
            assert_refused(&site, &format!("domain add {typed}"), 1, "exists");

            site.write("users", format!("amy@{typed}:{{PLAIN}}x\n"));
            ok(&site, "import --format dovecot users");
            ok(&site, &format!("set /users/amy@{typed}/fullname Amy"));
            assert_eq!(ok(&site, &format!("get /users/amy@{typed}/fullname")), "Amy");
            ok(&site, &format!("set /users/bob@{typed}/fullname Bob"));
            let listed = ok(&site, &format!("user list --domain {stored}"));
            assert_eq!(listed, format!("amy@{stored}\nbob@{typed}"));
            assert_refused(
                &site,
                &format!("set /users/cat@{typed}/fullname Cat"),
                2,
                "limits/users",
            );

            let server = site.serve("a");
            assert_eq!(server.ask(&["INCR", &format!("/users/amy@{typed}/credits/global")]), "1");
            assert_eq!(server.ask(&["GET", &format!("/users/amy@{stored}/credits/global")]), "1");
            assert_eq!(server.ask(&["GET", &format!("/users/bob@{stored}/fullname")]), "Bob");
            ok(&site, &format!("domain disable {typed}"));
            assert_eq!(server.ask(&["LOGIN", &format!("amy@{stored}"), "x"]), "0");

            ok(&site, &format!("alias add info@example.org amy@{typed} bob@{stored}"));
            ok(&site, &format!("domain del {typed} --yes"));
            assert_eq!(site.exported_records(), "");
        }
    }
}

#[test]
fn a_spelling_that_is_neither_of_the_two_makes_no_third_record() {
    let site = Site::default();
    ok(&site, "set /users/amy@ｅxample.org/fullname Amy");
    ok(&site, "set /users/amy@bücher.example/fullname Amy");
    ok(&site, "set /users/amy@ｂücher.example/phone 1");
    assert_eq!(ok(&site, "user list"), "amy@bücher.example\namy@example.org");
}

#[test]
fn a_domain_with_a_record_in_each_spelling_is_suspended_and_deleted_whole() {
    let site = Site::default();
    for domain in SPELLINGS {
        site.store_unchecked("/domains", &format!(r#"{{"{domain}": ""}}"#));
        site.store_unchecked(
            "/users",
            &format!(r#"{{"amy@{domain}": {{"password": "{{PLAIN}}x"}}}}"#),
        );
    }
    let logins = || SPELLINGS.map(|domain| logs_in(&site, &format!("amy@{domain}"), "x"));
    ok(&site, "set /domains/bücher.example/disabled true");
    assert_eq!(logins(), [false, false]);
    ok(&site, "domain enable xn--bcher-kva.example");
    assert_eq!(logins(), [true, true]);
    ok(&site, "domain del bücher.example --yes");
    assert_eq!(site.exported_records(), "");
}
