//! The tree's rules, as a plugin author meets them.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};
use rosterd_plugin::{Key, Node, Path, Pattern, json, limits};
use serde::{Deserialize, Serialize};

fn node(text: &str) -> Node {
    json::parse(text.as_bytes()).unwrap()
}

#[test]
fn only_record_names_of_the_four_collections_fold() {
    let path = Path::parse("/users/E\u{301}lodie@Example.ORG/Home").unwrap();
    assert_eq!(path.as_str(), "/users/\u{e9}lodie@example.org/Home");
    assert_eq!(path.key(), Key::new("users", "\u{c9}LODIE@example.org").ok());
    assert_eq!(Path::parse("/files/README").unwrap().as_str(), "/files/README");
    assert_ne!(Key::new("users", "stra\u{df}e"), Key::new("users", "strasse"));
}

#[test]
fn a_bad_path_is_refused_with_its_cause() {
    let long = format!("/a/{}", "x".repeat(limits::NAME + 1));
    let deep = "/a".repeat(limits::DEPTH + 1);
    for (path, cause) in [
        ("users/john", "must start with /"),
        ("", "must start with /"),
        ("/users//x", "cannot be empty"),
        ("/users/", "cannot be empty"),
        ("/users/a~2", "~0"),
        ("/users/a\nb", "control character"),
        (&long, "1025 bytes"),
        (&deep, "64 names"),
    ] {
        let message = Path::parse(path).unwrap_err().to_string();
        assert!(message.contains(cause) && message.len() < 300, "{message}");
    }
    assert!(Path::parse(&long[..long.len() - 1]).is_ok() && Path::parse(&deep[2..]).is_ok());
}

#[test]
fn json_scalars_are_kept_as_typed() {
    let typed =
        node(r#"[1.10, 1e3, -0, null, true, 123456789012345678901234567890, {"":"/w=="}, {}]"#);
    assert_eq!(
        json::to_string(&typed),
        r#"["1.10","1e3","-0","null","true","123456789012345678901234567890",{"":"/w=="},""]"#
    );
}

#[test]
fn a_list_with_a_gap_is_written_by_number() {
    let gap = node(r#"{"10":"c","x":"d","2":"b","1":"a"}"#);
    assert_eq!(json::to_string(&gap), r#"{"1":"a","2":"b","10":"c","x":"d"}"#);
    assert_eq!(json::to_string(&node(r#"{"2":"b","1":"a"}"#)), r#"["a","b"]"#);
    assert_eq!(json::to_string(&node(r#"{"01":"a"}"#)), r#"{"01":"a"}"#);
}

#[test]
fn bad_json_is_refused_with_its_place() {
    let deep = "[".repeat(100_000);
    for (text, cause) in [
        ("{\"a\":1,\n\"a\":2}", "line 2, column 5: \"a\" is given twice"),
        ("{\"a\":}", "column 6"),
        (r#"{"":"x","b":1}"#, "base64"),
        (&deep, "64 names"),
    ] {
        let message = json::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Account {
    uid: u32,
    disabled: bool,
    keys: Vec<String>,
    note: Option<String>,
    years: BTreeMap<u16, i64>,
    plan: Plan,
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Plan {
    Free,
    Paid { cents: u64 },
}

#[test]
fn the_reader_picks_the_types() {
    let stored = r#"{"uid":"007","disabled":"No","keys":{"2":"b","10":"c"},"years":{"2007":"9007199254740993"},"plan":"Free"}"#;
    let mut account: Account = node(stored).decode().unwrap();
    assert_eq!((account.uid, account.disabled, account.years[&2007]), (7, false, (1 << 53) + 1));
    assert_eq!(account.keys, ["b", "c"]);
    account.plan = Plan::Paid { cents: u64::MAX };
    let written = Node::encode(&account).unwrap();
    assert!(written.get(["note"]).is_none());
    assert_eq!(written.decode::<Account>().unwrap(), account);
}

#[test]
fn a_field_that_does_not_fit_is_named() {
    let error = node(r#"{"years":{"2007":"many"}}"#).decode::<Account>().unwrap_err();
    assert!(error.to_string().starts_with("years/2007: expected a number"), "{error}");
}

fn capture(pattern: &str, by: Option<usize>, path: &str) -> Option<String> {
    let pattern = Pattern::parse(pattern).unwrap();
    let mut names = path.split('/').skip(1);
    let end = names.try_fold(pattern.start(by).unwrap(), |position, name| position.enter(name))?;
    end.matched().map(str::to_owned)
}

#[test]
fn wildcards_match_and_capture() {
    assert_eq!(capture("/users/*/**/*/n", Some(2), "/users/al/2007/may/n").unwrap(), "may");
    assert_eq!(capture("/**/n", None, "/n").unwrap(), "");
    assert_eq!(capture("/*/AL", None, "/users/al").unwrap(), "");
    assert_eq!(capture("/*/AL", None, "/files/al"), None);
    assert_eq!(capture("/users/*", None, "/users/al/n"), None);
    assert_eq!(capture(&format!("{}/b", "/**/a".repeat(25)), None, &"/a".repeat(60)), None);
    assert!(Pattern::parse("/users/*/**").unwrap().start(Some(2)).is_err());
}

fn any_node() -> impl Strategy<Value = Node> {
    let value =
        prop_oneof![any::<Vec<u8>>().prop_map(Node::from), any::<String>().prop_map(Node::from)];
    value.prop_recursive(4, 32, 4, |child| {
        prop::collection::vec(("[1-3]|\\PC{1,4}", child), 0..4).prop_map(Node::from_iter)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_node_survives_json(tree in any_node()) {
        prop_assert_eq!(node(&json::to_string(&tree)), tree);
    }
}
