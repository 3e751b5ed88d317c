//! What a record from a file does to one that exists.

use rosterd_import::{
    Format::{self, DockerMailserver, Htpasswd, Proftpd},
    Plan,
};
use rosterd_plugin::json;

use crate::import;

/// Plans the last record of `file`, and names the plan and the last place that it writes.
fn plan(format: Format, file: &str, stored: Option<&str>, replace: bool) -> String {
    let record = import(format, file).records.pop().expect("the file has a record");
    let stored = stored.map(|it| json::parse(it.as_bytes()).expect("the test's JSON is good"));
    match record.plan(stored.as_ref(), replace).expect("its paths are valid") {
        Plan::Create(write) => format!("create {}", write.steps[1].0),
        Plan::Change(write) => format!("change {}", write.steps[1].0),
        Plan::Unchanged => "unchanged".into(),
        Plan::Skip(_) => "skip".into(),
    }
}

#[test]
fn an_existing_user_is_overwritten_only_on_request() {
    let plan = |stored, replace| plan(Htpasswd, "amy:{PLAIN}a", stored, replace);
    let disabled = Some(r#"{"password": "{PLAIN}a", "disabled": true}"#);
    assert_eq!(plan(None, false), "create /users/amy");
    assert_eq!(plan(Some(r#"{"password": "{PLAIN}a", "services": ["http"]}"#), false), "unchanged");
    assert_eq!(plan(disabled, false), "skip");
    assert_eq!(plan(disabled, true), "change /users/amy");
}

#[test]
fn a_domain_that_exists_keeps_its_fields_even_on_request() {
    let plan = |stored| plan(DockerMailserver, "amy@example.org|{PLAIN}a", stored, true);
    assert_eq!(plan(None), "create /domains/example.org");
    assert_eq!(plan(Some(r#"{"transport": "lmtp:mail"}"#)), "unchanged");
}

#[test]
fn a_membership_is_added_once_and_only_to_a_user_from_proftpd() {
    let plan = |stored| plan(Proftpd, "staff:*:91:amy", stored, true);
    assert_eq!(plan(None), "skip");
    assert_eq!(plan(Some(r#"{"home": "/var/mail/amy"}"#)), "skip");
    assert_eq!(plan(Some(r#"{"proftpd": "", "groups": ["ops"]}"#)), "change /users/amy/groups");
    assert_eq!(plan(Some(r#"{"proftpd": "", "groups": ["Staff"]}"#)), "unchanged");
}

#[test]
fn a_quota_changes_one_field_and_creates_no_user() {
    let plan = |stored| plan(DockerMailserver, "amy@example.org:1k", stored, false);
    assert_eq!(plan(None), "skip");
    assert_eq!(plan(Some("{}")), "change /users/amy@example.org/quota/bytes");
    assert_eq!(plan(Some(r#"{"quota": {"bytes": 5}}"#)), "skip");
}
