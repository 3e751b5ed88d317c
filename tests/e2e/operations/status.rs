//! `status`, `/metrics` and `/healthz`.

use std::io::{Read, Write};

use rosterd_tests::{Site, assert_has, free_port, root, run, wait_until};

use super::RESP;

fn fetch(port: u16, path: &str) -> String {
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut response = String::new();
    write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn status_and_health_follow_the_store() {
    let (site, port) = (Site::default(), free_port());
    site.ok(&["set", "/users/amy/password", crate::accounts::OLD]);
    let mounts = "mounts: {/: {store: 'sqlite:roster.db', flush_every: 1h, last_login: false}}";
    let server =
        site.serve_config("a", &format!("metrics: 127.0.0.1:{port}\n{mounts}\nplugins: [{RESP}]"));
    for command in [
        &["LOGIN", "amy", "old"][..],
        &["LOGIN", "amy", "old"],
        &["LOGIN", "amy", "no"],
        &["INCR", "/users/amy/n"],
    ] {
        server.ask(command);
    }
    let counts = ["remembered", "accepted", "refused"]
        .map(|outcome| format!("rosterd_logins_total{{outcome=\"{outcome}\"}} 1\n"));
    assert_has(
        &fetch(port, "/metrics"),
        &[
            &counts[0],
            &counts[1],
            &counts[2],
            "rosterd_stage_done_total{mount=\"\",stage=\"hash\"}",
        ],
    );
    let status: serde_json::Value =
        serde_json::from_str(&site.ok(&["--config", "a.yaml", "status", "--json"])).unwrap();
    assert_eq!(
        (&status["mounts"][0]["unflushed_adds"], &status["mounts"][0]["cache_records"]),
        (&1.into(), &1.into())
    );
    assert_has(
        &site.ok(&["--config", "a.yaml", "status"]),
        &["UNFLUSHED_ADDS", "sqlite:roster.db", "unix:a.sock"],
    );
    assert_has(&fetch(port, "/healthz"), &["200 OK"]);
    std::fs::rename(site.path("roster.db"), site.path("away.db")).unwrap();
    wait_until("it is unhealthy", || fetch(port, "/healthz").contains(" 503 "));
    site.run(&["--config", "a.yaml", "status"]).fails(1, &["unavailable"]);
    drop(server);
    site.run(&["--config", "a.yaml", "status"]).fails(75, &["no server answers"]);
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_accepts_the_metrics_and_the_rules_and_the_dashboard_uses_real_ones() {
    let (site, port) = (Site::default(), free_port());
    let _server = site.serve_config("a", &format!("metrics: 127.0.0.1:{port}\nplugins: [{RESP}]"));
    wait_until("a poll has succeeded", || fetch(port, "/metrics").contains("lag_seconds{"));
    let metrics = fetch(port, "/metrics").split_once("\r\n\r\n").unwrap().1.to_owned();
    run(&mut site.program("promtool", &["check", "metrics"]), metrics.as_bytes()).ok();
    let [alerts, dashboard] =
        ["alerts.yaml", "grafana.json"].map(|name| root().join("packaging/monitoring").join(name));
    run(site.program("promtool", &["check", "rules"]).arg(&alerts), b"").ok();
    let text = [alerts, dashboard].map(|file| std::fs::read_to_string(file).unwrap()).concat();
    for name in text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("rosterd_"))
    {
        assert_has(&metrics, &[&format!("\n{name}{{")]);
    }
}

#[test]
fn status_needs_none_of_the_mounts_environment() {
    let site = Site::default();
    let _server = site.serve_config("a", "plugins: []");
    site.write("a.yaml", "mounts: {/: 'mysql://roster:${ROSTERD_UNSET}@db/roster'}");
    assert_has(&site.ok(&["--config", "a.yaml", "status"]), &["sqlite:roster.db"]);
    site.run(&["--config", "a.yaml", "ls"]).fails(2, &["a.yaml:1:", "ROSTERD_UNSET"]);
}
