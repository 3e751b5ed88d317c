//! The commands that read and write the tree.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rosterd_tests::{Site, assert_has};

pub const AS_TYPED: [&str; 8] =
    ["03303560", "0x1F", "null", "1.10", "no", "-0", " two\r\nlines ", ""];
pub const LARGE: [i64; 3] = [1 << 31, (1 << 32) + 1, (1 << 53) + 1];

#[test]
fn values_come_back_as_typed() {
    let site = Site::default();
    for value in AS_TYPED {
        site.ok(&["set", "/users/john/field", value]);
        assert_eq!(site.ok(&["get", "/users/john/field"]), value);
        assert_eq!(
            site.ok(&["get", "/users/john", "--json"]),
            serde_json::json!({"field": value}).to_string()
        );
    }
    site.run_with(&["set", "/users/john/field", "--stdin"], b"\xff\0\n").ok();
    assert_eq!(site.run(&["get", "/users/john/field"]).bytes, b"\xff\0\n\n");
    assert_eq!(site.ok(&["get", "/users/john/field", "--json"]), r#"{"":"/wAK"}"#);
}

#[test]
fn counters_hold_past_53_bits_and_refuse_to_overflow() {
    let site = Site::default();
    for large in LARGE {
        site.ok(&["set", "/users/john/n", "1"]);
        assert_eq!(site.ok(&["add", "/users/john/n", &(large - 1).to_string()]), large.to_string());
        assert_eq!(site.ok(&["sum", "/users/*/n"]), large.to_string());
        site.run(&["take", "/users/john/n", &(large + 1).to_string()]).fails(1, &["too little"]);
        assert_eq!(site.ok(&["take", "/users/john/n", &large.to_string()]), "0");
    }
    site.ok(&["add", "/users/john/n", &i64::MAX.to_string()]);
    site.run(&["add", "/users/john/n", "1"]).fails(2, &["/users/john/n", "overflow"]);
    site.ok(&["set", "/users/amy/n", "1"]);
    site.run(&["sum", "/users/*/n"]).fails(2, &["overflow"]);
    site.run(&["add", "/users/nobody/n", "1"]).fails(1, &["/users/nobody is absent"]);
    site.run(&["take", "/users/amy/n", "-1"]).fails(2, &["negative"]);
}

#[test]
fn a_value_and_children_never_replace_each_other_by_accident() {
    let site = Site::default();
    site.ok(&["set", "/users/john/sizes/bytes", "10"]);
    site.run(&["set", "/users/john/sizes", "5"]).fails(2, &["/users/john/sizes has fields"]);
    site.run(&["set", "/users/john/sizes/bytes/x", "5"])
        .fails(2, &["/users/john/sizes/bytes holds a value"]);
    site.ok(&["set", "/users/john/sizes", "--json", "5"]);
    site.ok(&["del", "/users/john/sizes"]);
    assert_eq!(site.ok(&["get", "/users/john", "--json"]), r#""""#);
    site.run(&["del", "/users/john/sizes"]).fails(1, &["absent"]);
}

#[test]
fn lists_append_after_the_highest_number_and_keep_their_numbers() {
    let site = Site::default();
    for key in ["a", "b", "c"] {
        site.ok(&["set", "/users/John/keys/-", key]);
    }
    assert_eq!(site.ok(&["get", "/users/JOHN"]), "keys:\n- a\n- b\n- c");
    site.ok(&["del", "/users/john/keys/2"]);
    site.ok(&["set", "/users/john/keys/-", "--json", r#"{"d": 1}"#]);
    assert_eq!(site.ok(&["ls", "/users/john/keys"]), "1\n3\n4");
}

#[test]
fn set_can_be_conditional_and_mv_overwrites_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users", "--json", r#"{"john": {"home": "/a"}, "Amy": {"home": "/b"}}"#]);
    site.run(&["set", "/users/john/home", "/c", "--if", "/b"]).fails(1, &["does not hold"]);
    site.ok(&["set", "/users/john/home", "/c", "--if", "/a"]);
    site.run(&["mv", "/users/john", "/users/amy"]).fails(2, &["/users/amy exists"]);
    site.run(&["mv", "/users/john", "/users/john/old"]).fails(2, &["lies in"]);
    site.ok(&["mv", "/users/john", "/users/jack"]);
    site.ok(&["set", "/taken/x", "1"]);
    site.run(&["mv", "/users", "/taken"]).fails(2, &["/taken exists"]);
    site.ok(&["del", "/taken"]);
    site.ok(&["mv", "/users", "/former"]);
    assert_eq!(
        site.ok(&["get", "/", "--json"]),
        r#"{"former":{"amy":{"home":"/b"},"jack":{"home":"/c"}}}"#
    );
    assert_eq!(site.ok(&["get", "/"]), "former:\n  amy:\n    home: /b\n  jack:\n    home: /c");
    site.ok(&["del", "/former"]);
    site.run(&["ls", "/former"]).fails(1, &["absent"]);
    let long = "c".repeat(200);
    site.ok(&["set", &format!("/{long}"), "--json", r#"{"a": "x", "b": "z"}"#]);
    assert_eq!(site.ok(&["get", "/"]), format!("? {long}\n:\n  a: x\n  b: z"));
}

#[test]
fn statistics_total_by_month_and_by_type() {
    let site = Site::default();
    site.ok(&[
        "set",
        "/users/amy/stats/2007",
        "--json",
        r#"{"may": {"up": 1, "down": 10}, "june": {"up": 100}}"#,
    ]);
    site.ok(&["set", "/users/bob/stats/2007", "--json", r#"{"may": {"up": 1000}}"#]);
    assert_eq!(site.ok(&["sum", "/users/*/stats/2007/*/up", "--by", "2"]), "june\t100\nmay\t1001");
    assert_eq!(site.ok(&["sum", "/users/*/stats/*/*/*", "--by", "4"]), "down\t10\nup\t1101");
    assert_eq!(site.ok(&["sum", "/users/*/stats/**", "--by", "1"]), "amy\t111\nbob\t1000");
    assert_eq!(site.ok(&["sum", "/**/nothing"]), "0");
    assert_eq!(site.ok(&["find", "/**/up", "100"]), "/users/amy/stats/2007/june/up");
    site.run(&["find", "/**/up", "7"]).fails(1, &["nothing matches"]);
    site.ok(&["set", "/users/bob/stats/note", "text"]);
    site.run(&["sum", "/users/*/stats/**"]).fails(2, &["/users/bob/stats/note", "whole number"]);
}

#[test]
fn bad_input_is_named_and_creates_no_store() {
    let site = Site::default();
    site.run(&["get", "users/john"]).fails(2, &["users/john", "must start with /"]);
    site.run(&["set", "/users/john", "--json", "{\"a\": }"]).fails(2, &["column 7"]);
    site.run(&["set", "/users", "x"]).fails(2, &["a collection holds records"]);
    site.run(&["set", "/.rosterd/x", "1"]).fails(2, &["reserved"]);
    site.run_with(&["set", "/users/john/x", "--stdin"], vec![b'x'; 5 << 20]).fails(2, &["limit"]);
    site.run(&["--store", "oracle:x", "get", "/users/john"])
        .fails(2, &["no plugin called \"oracle\""]);
    site.run(&["get", "/users/john"]).fails(75, &["sqlite:roster.db", "does not exist"]);
    site.run(&["take", "/users/john/n", "1"]).fails(75, &["does not exist"]);
    assert!(!site.path("roster.db").exists());
}

#[test]
fn a_record_cannot_grow_past_its_limit() {
    let site = Site::default();
    site.run_with(&["set", "/users/john/a", "--stdin"], vec![b'x'; 3 << 20]).ok();
    site.run_with(&["set", "/users/john/b", "--stdin"], vec![b'x'; 2 << 20])
        .fails(2, &["/users/john", "4 MiB"]);
    assert_eq!(site.ok(&["ls", "/users/john"]), "a");
}

#[test]
fn a_new_store_is_private_and_belongs_to_its_folders_owner() {
    let site = Site::default();
    // Only root can give the folder away; for anyone else the owner is the caller.
    drop(std::os::unix::fs::chown(site.path(""), Some(65534), Some(65534)));
    assert_has(
        &site.run(&["set", "/users/john/a", "1"]).err,
        &["created the store sqlite:roster.db"],
    );
    let file = site.path("roster.db").metadata().unwrap();
    assert_eq!(
        (file.permissions().mode() & 0o777, file.uid()),
        (0o600, site.path("").metadata().unwrap().uid())
    );
    assert_eq!(site.run(&["set", "/users/john/a", "2"]).err, "");
}

#[test]
fn watch_prints_what_other_instances_commit_below_its_path() {
    let site = Site::default();
    site.ok(&["set", "/users/john/credits", "1"]);
    let (field, records) =
        (site.start("field", &["watch", "/users/john/credits"]), site.start("all", &["watch"]));
    field.await_log("watching");
    records.await_log("watching");
    site.ok(&["set", "/users/john/other", "x"]);
    records.await_log(r#"{"path":"/users/john","value":{"credits":"1","other":"x"}}"#);
    site.ok(&["add", "/users/john/credits", "4"]);
    field.await_log(r#""value":"5""#);
    site.ok(&["del", "/users/john"]);
    field.await_log("deleted");
    let lines = [
        r#"{"path":"/users/john/credits","value":"5"}"#,
        r#"{"path":"/users/john/credits","deleted":true}"#,
    ];
    assert_eq!(field.log().lines().skip(1).collect::<Vec<_>>(), lines);
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let site = Site::default();
    for command in [
        "get", "set", "del", "mv", "ls", "add", "take", "sum", "find", "watch", "export", "import",
        "copy",
    ] {
        assert_has(&site.ok(&[command, "--help"]), &[&format!("  rosterd {command} ")]);
        assert_has(&site.ok(&["completions", "bash"]), &[command]);
    }
}

#[test]
fn making_a_relay_of_a_domain_with_users_gives_a_warning() {
    let site = Site::default();
    site.ok(&["set", "/users/amy@example.org/fullname", "Amy"]);
    let warns = |domain: &str, value: &str| {
        let ran = site.run(&["set", &format!("/domains/{domain}/relay"), value]);
        assert_eq!(ran.status, 0);
        ran.err.contains("its users get no more mail")
    };
    assert!(warns("example.org", "true"));
    assert!(!warns("example.org", "false"));
    assert!(!warns("example.net", "true"));
}
