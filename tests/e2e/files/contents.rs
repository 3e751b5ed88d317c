//! What a file can hold, and what is refused.

use fastrand::Rng;
use rosterd_tests::{Site, run};
use serde_json::{Value, json};

use super::each_format;

fn random_tree(random: &mut Rng, depth: u8) -> Value {
    let names =
        ["name", "item", "<<", "007", "a = b", "1", "2", "5", "a/b~", " x", "#", "é😀", "xmlns"];
    let pieces = [
        "\n", "\r\n", "\0", "\u{1b}", "\t", " ", "😀", "\"", "'", "<&", "]]>", ": ", "#", "no",
        "\\",
    ];
    let count = random.usize(..4);
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => json!({"": random.choice(["/w==", "wyg=", "YQCA"])}),
        1 | 2 => (0..count).map(|_| random.choice(pieces).unwrap()).collect::<String>().into(),
        3 => (0..count).map(|_| random_tree(random, depth - 1)).collect(),
        _ => (0..count)
            .map(|_| (random.choice(names).unwrap(), random_tree(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn any_tree_survives_a_trip_through_every_format() {
    let (site, mut random) = (Site::default(), Rng::with_seed(1));
    let names = [
        "users", "name", "item", "<<", "007", "a = b", "1", "2", "[x]", "a~1b", "😀", "- x", "?",
        "no",
    ];
    let paths =
        names.iter().flat_map(|collection| names.map(|name| format!("/{collection}/{name}")));
    let line =
        |path| json!({"path": path, "value": random_tree(&mut random, 4)}).to_string() + "\n";
    site.run_with(&["import", "-"], paths.map(line).collect::<String>()).ok();
    let original = site.ok(&["export"]);
    assert_eq!(original.lines().count(), names.len() * names.len());
    for [from, to] in
        [&site.store, "plaintext:p", "yaml:y", "xml:x", "sqlite:back.db"].array_windows()
    {
        site.ok(&["--store", to, "copy", from, to]);
        assert_eq!(site.ok(&["--store", to, "export"]), original, "{to}");
    }
}

#[test]
fn hand_typed_values_mean_what_was_typed() {
    each_format(|format, site| {
        for pin in ["000000", "1e3", "no", "~", "12:30", "null", "0x1F"] {
            site.write("users", format.with_bob(pin));
            assert_eq!(site.ok(&["get", "/users/bob/pin"]), pin);
        }
    });
}

#[test]
fn a_duplicate_user_is_an_error_that_gives_both_lines() {
    each_format(|format, site| {
        site.write("users", format.text(&[("ann", "1"), ("bob", "2"), ("Ann", "3")]));
        site.run(&["ls", "/users"])
            .fails(75, &["users:4:", "\"ann\" is already defined on line 2"]);
    });
}

#[test]
fn bombs_and_deep_nesting_are_refused() {
    let aliases: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let entities: String = (1..30)
        .map(|n| format!("<!ENTITY a{n} '{}'>", format!("&a{};", n - 1).repeat(9)))
        .collect();
    let site = Site::default();
    for (scheme, text, cause) in [
        ("yaml", format!("a0: &a0 [x]\n{aliases}"), "aliases expand to more"),
        (
            "xml",
            format!("<!DOCTYPE r [<!ENTITY a0 'x'>{entities}]><r><u><a>&a29;</a></u></r>"),
            "DOCTYPE",
        ),
        ("yaml", "- ".repeat(1 << 20), "nested deeper"),
        ("xml", "<a>".repeat(1 << 20), "nested deeper"),
        ("plaintext", "a/".repeat(1 << 20) + "a = 1", "nested deeper"),
    ] {
        site.write("users", text);
        site.run(&["--store", &format!("{scheme}:users"), "export"]).fails(75, &[cause]);
    }
}

#[test]
fn no_external_entity_or_dtd_is_opened() {
    // Opening a named pipe that has no writer would never return.
    let site = Site::on("xml:users");
    run(&mut site.program("mkfifo", &["pipe"]), b"").ok();
    for (doctype, value, status) in [
        ("[<!ENTITY x SYSTEM 'pipe'>]", "&x;", 75),
        ("SYSTEM 'pipe'", "&x;", 75),
        ("SYSTEM 'pipe'", "1", 0),
    ] {
        site.write(
            "users",
            format!("<!DOCTYPE r {doctype}><r><users><ann>{value}</ann></users></r>"),
        );
        assert_eq!(site.start("get", &["get", "/users/ann"]).wait(), status, "{doctype}");
    }
}
