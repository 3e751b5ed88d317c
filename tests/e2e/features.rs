//! What a feature's author is promised: its fields, its calls on users, and the guide.

use rosterd_tests::{Site, assert_has, binary, exchange, root, run};

use crate::snippets::snippet;

const RESP: &str = "{name: resp, listen: 'unix:a.sock'}";

fn site_with_directory() -> Site {
    let site = Site::default();
    site.install_probe("directory");
    site.write("a.yaml", format!("plugin_dirs: [plugins]\nplugins: [{RESP}]"));
    site.ok(&["set", "/users/amy/home", "/a"]);
    site
}

#[test]
fn a_plugins_field_is_checked_by_commands_and_its_secret_is_hidden() {
    let site = site_with_directory();
    let command = |args: &[&str]| site.run(&[&["--config", "a.yaml"], args].concat());
    command(&["set", "/users/amy/directory/floor", "top"]).fails(2, &["directory/floor"]);
    command(&["set", "/users/amy/directory/floor", "3"]).ok();
    command(&["set", "/users/amy/directory/pin", "pin-4711"]).ok();

    command(&["mv", "/users/amy", "/users/bob"]).ok();
    command(&["mv", "/users/bob", "/users/amy"]).ok();

    // The second command has no configuration, and so lacks the plugin.
    for history in [command(&["history"]).ok(), site.ok(&["history", "--json"])] {
        assert!(history.contains("directory/pin") && !history.contains("pin-4711"), "{history}");
    }
    let server = site.serve_config("a", &site.read("a.yaml"));
    assert_eq!(server.ask(&["GET", "/users/amy/directory/pin"]), "nil");
    assert_eq!(server.ask(&["TREE.GET", "/users/amy/directory"]), r#"{"floor":"3"}"#);
    assert_has(&server.ask(&["SET", "/users/amy/directory/pin", "1"]), &["secrets: true"]);
}

#[test]
fn a_library_that_cannot_be_loaded_is_not_taken_to_declare_no_secret() {
    let site = site_with_directory();
    site.write("plugins/librosterd_broken.so", "not a library");
    site.run(&["--config", "a.yaml", "get", "/users/amy"]).fails(2, &["librosterd_broken.so"]);
}

#[test]
fn a_plugin_that_a_reload_adds_brings_its_fields_and_starts_once() {
    let site = site_with_directory();
    let server = site.serve_config("a", &format!("plugins: [{RESP}]"));
    assert_eq!(server.ask(&["SET", "/users/amy/directory/floor", "top"]), "OK");
    let entry = "{name: directory, listen: 'unix:d.sock'}";
    let config = format!("plugin_dirs: [plugins]\nplugins: [{RESP}, {entry}]");
    assert_has(&site.reload("a", &server, &config), &["INFO reloaded"]);
    assert_has(&server.ask(&["SET", "/users/amy/directory/floor", "low"]), &["-ERR", "floor"]);
    assert_eq!(server.log().matches("directory starts").count(), 1);
    assert_eq!(site.run(&["--config", "a.yaml", "check"]).err.matches("starts").count(), 0);
}

#[test]
fn a_plugin_finds_and_changes_users_within_the_rules_of_its_entry() {
    let site = site_with_directory();
    site.ok(&["set", "/users/bob@example.org/groups", "--json", r#"["staff"]"#]);
    let _server = site.serve_config(
        "a",
        "plugin_dirs: [plugins]\nplugins:\n\
         - {name: directory, listen: 'unix:all.sock', secrets: true}\n\
         - {name: directory, listen: 'unix:plain.sock'}\n\
         - {name: directory, listen: 'unix:reading.sock', read_only: true}",
    );
    let ask = |socket, line| {
        let socket = site.path(&format!("{socket}.sock"));
        exchange(&socket, format!("{line}\n").as_bytes()).trim_end().to_owned()
    };
    let logs_in = |password| {
        let check = ["user", "check", "cat@example.org", "--password-stdin"];
        site.run_with(&check, password).status == 0
    };
    assert_eq!(ask("plain", "add cat@example.org one"), "Denied");
    assert_eq!(ask("all", "add Cat@example.org one"), "true");
    assert_eq!(ask("all", "add cat@example.org two"), "false");
    assert!(logs_in("one"));
    assert_eq!(ask("reading", "domain Example.org"), "bob@example.org cat@example.org");
    assert_eq!(ask("reading", "members staff"), "bob@example.org");

    assert_eq!(ask("all", "passwd cat@example.org two"), "true");
    assert_eq!(ask("reading", "disable cat@example.org"), "Denied");
    assert_eq!(ask("plain", "disable cat@example.org"), "true");
    assert!(!logs_in("two"));
    assert_eq!(ask("plain", "enable cat@example.org"), "true");
    assert!(logs_in("two"));
    assert_eq!(ask("plain", "delete cat@example.org"), "true");
    assert_eq!(ask("plain", "disable cat@example.org"), "false");
    assert_eq!(ask("plain", "domain example.org"), "bob@example.org");
    assert_has(&site.ok(&["history"]), &["directory unix:plain.sock from uid"]);
}

#[test]
#[ignore = "builds another workspace"]
fn the_guide_leads_from_an_empty_folder_to_a_passing_test_and_a_loaded_plugin() {
    let site = Site::default();
    std::os::unix::fs::symlink(root(), site.path("rosterd")).unwrap();
    let steps = ["cargo new", "cat > src/lib.rs", "cat >> src/lib.rs", "cat > rosterd.yaml"];
    let steps = steps.map(|text| snippet("guides/plugin.md", text)).concat();
    let script = format!("rosterd() {{ '{}' \"$@\"; }}\n{steps}", binary().display());
    let mut shell = site.program("sh", &["-ec", &script]);
    // The crates are those that the workspace has fetched, and are compiled only once.
    shell.env("CARGO_NET_OFFLINE", "true").env("CARGO_PROFILE_DEV_DEBUG", "false");
    shell.env("CARGO_BUILD_BUILD_DIR", root().join("target/apart")).env_remove("CARGO_TARGET_DIR");
    let printed = run(&mut shell, b"").ok();
    assert_has(&printed, &["test result: ok. 1 passed", "ok\tconfiguration and plugins"]);
}
