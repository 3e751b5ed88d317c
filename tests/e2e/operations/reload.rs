//! What SIGHUP changes, and what it leaves.

use rosterd_tests::{Client, Server, Site, assert_has, wait_for};
use rustix::process::Signal;

use super::RESP;

/// Gives the server `config`, and returns the line that it logs about that.
fn reload(site: &Site, server: &Server, config: &str) -> String {
    let before = server.log().matches("reloaded").count();
    site.write("a.yaml", config);
    server.signal(Signal::HUP);
    wait_for("it has tried", || {
        server.log().lines().filter(|line| line.contains("reloaded")).nth(before).map(str::to_owned)
    })
}

#[test]
fn sighup_applies_a_good_configuration_and_a_bad_one_changes_nothing() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/n", "1"]);
    let config = |mounts: &str, first: &str| {
        format!(
            "mounts: {{/: {mounts}}}\nplugins: [{first}, {{name: sessions, listen: 'unix:s.sock'}}]"
        )
    };
    let old = "{store: 'sqlite:roster.db', flush_every: 1h}";
    let server = site.serve_config("a", &config(old, RESP));
    let mut session = Client::unix(&site.path("s.sock")).unwrap();
    assert_eq!(
        [session.ask(&["SET", "k", "kept"]), server.ask(&["INCR", "/users/amy/n"])],
        ["OK", "2"]
    );
    let reload = |config: String| reload(&site, &server, &config);
    let read_only = RESP.replace('}', ", read_only: true}");
    for bad in [
        config(old, "{name: resp, listen: 'unix:no/such.sock'}"),
        config(old, &RESP.replace('}', ", tokn: x}")),
        config("'sqlite:typo.db'", &read_only),
        config(old, RESP) + "\nplugin_dirs: [missing]",
        "plugins: [".into(),
    ] {
        assert_has(&reload(bad), &["not reloaded"]);
        assert_eq!(server.ask(&["INCR", "/users/amy/n"]).len(), 1);
    }
    reload(config(old, &read_only));
    assert_has(&server.ask(&["INCR", "/users/amy/n"]), &["-NOPERM"]);
    assert_eq!(session.ask(&["GET", "k"]), "kept");
    reload(config("{store: 'sqlite:roster.db', frozen: true}", RESP));
    assert_has(&server.ask(&["INCR", "/users/amy/n"]), &["-TRYAGAIN", "frozen"]);
    assert_eq!(site.ok(&["get", "/users/amy/n"]), "7");
    reload("plugins: []".into());
    assert_has(&reload("plugins: [".into()), &["not reloaded"]);
}
