//! `export`, `import` and `copy`.

use rosterd_tests::Site;

pub fn users(count: usize) -> String {
    (0..count)
        .map(|n| format!("{{\"path\":\"/users/u{n:06}\",\"value\":{{\"n\":\"{n}\"}}}}\n"))
        .collect()
}

#[test]
fn an_export_survives_import_and_copy_across_many_batches() {
    let site = Site::default();
    let input =
        format!("{{\"path\":\"/files/~1pub~1a~0\",\"value\":{{\"\":\"/w==\"}}}}\n{}", users(9000));
    site.run_with(&["import", "-"], &input).ok();
    site.ok(&["copy", "sqlite:roster.db", "sqlite:copy.db"]);
    assert_eq!(site.run(&["--store", "sqlite:copy.db", "export"]).out, input);
    assert_eq!(site.ok(&["ls", "/users"]).lines().count(), 9000);
    assert_eq!(site.ok(&["sum", "/users/*/n"]), (9000 * 8999 / 2).to_string());
}

#[test]
fn a_bad_line_is_named_and_changes_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users/u000001/n", "kept"]);
    for (line, cause) in [
        (r#"{"path": "/users/x", "value": {"a": 1,}}"#, "column 39"),
        (r#"{"path": "/users/x/field", "value": 1}"#, "is not a record"),
        (r#"{"path": "/users/x", "valeu": 1}"#, "valeu"),
        (r#"{"path": "/.rosterd/x", "value": 1}"#, "reserved"),
        (
            r#"{"path": "/users/U000007", "value": 1}"#,
            r#""/users/U000007" is the same record as "/users/u000007" on line 8"#,
        ),
    ] {
        site.write("in.jsonl", users(5000) + line);
        site.run(&["import", "in.jsonl"]).fails(2, &["in.jsonl", "line 5001", cause]);
    }
    assert_eq!(site.ok(&["export"]), r#"{"path":"/users/u000001","value":{"n":"kept"}}"#);
}

#[test]
fn an_import_may_have_a_bom_crlf_and_blank_lines() {
    let site = Site::default();
    site.run_with(
        &["import", "-"],
        format!("\u{feff}{}", users(3).replace('\n', "\r\n \r\n").trim_end()),
    )
    .ok();
    assert_eq!(site.run(&["export"]).out, users(3));
}

#[test]
fn copy_keeps_other_records_unless_told_to_delete() {
    let site = Site::default();
    site.run(&["copy", "sqlite:missing.db", "sqlite:roster.db"]).fails(75, &["missing.db"]);
    site.run_with(&["--store", "sqlite:from.db", "import", "-"], users(2)).ok();
    site.ok(&["set", "/users/extra/n", "1"]);
    site.ok(&["copy", "sqlite:from.db", "sqlite:roster.db"]);
    assert_eq!(site.ok(&["ls", "/users"]), "extra\nu000000\nu000001");
    site.run(&["copy", "sqlite:from.db", "sqlite:roster.db", "--follow"]).fails(2, &["--delete"]);
    site.ok(&["copy", "sqlite:from.db", "sqlite:roster.db", "--delete"]);
    assert_eq!(site.run(&["export"]).out, users(2));
}

#[test]
fn a_server_moves_to_a_followed_copy_with_its_unflushed_adds() {
    let mut site = Site::default();
    site.run_with(&["import", "-"], users(3)).ok();
    let old = site.serve_mounted("a", "flush_every: 1h");
    let mut copy = site.start("copy", &["copy", "sqlite:roster.db", "sqlite:new.db", "--follow"]);
    copy.await_log("following");
    assert_eq!(old.ask(&["INCRBY", "/users/u000001/n", "10"]), "11");
    assert_eq!(old.ask(&["DEL", "/users/u000002"]), "1");
    assert_eq!(old.ask(&["INCRBY", "/users/u000001/n", "100"]), "111");
    drop(old);
    assert_eq!(copy.stop(), 0);
    site.store = "sqlite:new.db".into();
    let frozen = site.serve_mounted("b", "frozen: true");
    assert!(frozen.ask(&["INCR", "/users/u000001/n"]).starts_with("-TRYAGAIN"));
    assert_eq!(frozen.ask(&["GET", "/users/u000001/n"]), "11");
    assert_eq!(
        site.serve("a").ask(&["MGET", "/users/u000001/n", "/users/u000002/n"]),
        "[111, nil]"
    );
}
