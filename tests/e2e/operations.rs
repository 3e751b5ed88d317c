//! Watching, reloading and packaging a server, and clients that misbehave.

use std::{
    io::{Read, Write},
    os::unix::net::{UnixDatagram, UnixStream},
};

use rosterd_tests::{Client, Process, Site, assert_has, binary, free_port, root, run, wait_until};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

const RESP: &str = "{name: resp, listen: 'unix:a.sock'}";

fn fetch(port: u16, path: &str) -> String {
    let (mut stream, mut response) =
        (std::net::TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn status_and_health_follow_the_store() {
    let (site, port) = (Site::default(), free_port());
    site.ok(&["set", "/users/amy/password", crate::accounts::OLD]);
    let mounts = "mounts: {/: {store: 'sqlite:roster.db', flush_every: 1h}}";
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
    let reload = |config: String| {
        let before = server.log().matches("reloaded").count();
        site.write("a.yaml", config);
        server.signal(Signal::HUP);
        wait_until("it has tried", || server.log().matches("reloaded").count() > before);
        server.log().lines().last().unwrap().to_owned()
    };
    let read_only = RESP.replace('}', ", read_only: true}");
    for bad in [
        config(old, "{name: resp, listen: 'unix:no/such.sock'}"),
        config("'sqlite:typo.db'", &read_only),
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
    assert_eq!(site.ok(&["get", "/users/amy/n"]), "5");
    reload("plugins: []".into());
    assert_has(&reload("plugins: [".into()), &["not reloaded"]);
}

#[test]
#[ignore = "needs systemd's tools"]
fn a_client_that_connects_first_starts_the_server_which_says_when_it_is_ready() {
    let site = Site::default();
    site.write("a.yaml", format!("plugins: [{RESP}]"));
    let notices = UnixDatagram::bind(site.path("notify")).unwrap();
    let mut activate = site.program("systemd-socket-activate", &[]);
    activate
        .args(std::env::var_os("ROSTERD_PLUGIN_DIR").map(|_| "--setenv=ROSTERD_PLUGIN_DIR"))
        .arg("-E");
    activate
        .arg(format!("NOTIFY_SOCKET={}", site.path("notify").display()))
        .arg("-l")
        .arg(site.path("a.sock"));
    let mut server = Process::start(
        activate.arg(binary()).args(["--config", "a.yaml", "serve"]),
        site.path("log"),
    );
    server.await_log("Listening on");
    assert_eq!(Client::unix(&site.path("a.sock")).unwrap().ask(&["PING"]), "PONG");
    let mut notice = [0; 7];
    notices.recv(&mut notice).unwrap();
    assert_eq!((&notice, server.stop(), site.path("a.sock").exists()), (b"READY=1", 0, true));
}

#[test]
#[ignore = "needs dpkg and systemd's tools"]
fn the_debian_package_has_sound_units_and_a_manual() {
    let site = Site::default();
    run(
        site.program(root().join("packaging/build-deb.sh"), &[])
            .arg(site.path(""))
            .env("ROSTERD_BIN", binary()),
        b"",
    )
    .ok();
    run(&mut site.program("sh", &["-c", "dpkg -x rosterd_*.deb tree"]), b"").ok();
    assert!(
        ["man/man1/rosterd-user-add.1.gz", "bash-completion/completions/rosterd"]
            .iter()
            .all(|file| site.path("tree/usr/share").join(file).exists())
    );
    let exposure =
        ["security", "--offline=true", "--threshold=25", "tree/lib/systemd/system/rosterd.service"];
    run(&mut site.program("systemd-analyze", &exposure), b"").ok();
    site.write(
        "moved.yaml",
        site.read("tree/etc/rosterd/rosterd.yaml").replace("/var/lib/rosterd/", ""),
    );
    site.ok(&["set", "/users/amy", ""]);
    site.ok(&["--config", "moved.yaml", "check"]);
}

#[test]
fn clients_that_trickle_never_read_or_idle_are_cut_off_while_others_are_served() {
    let site = Site::default();
    site.run_with(&["set", "/files/large", "--stdin"], vec![b'x'; 1 << 20]).ok();
    let server = site.serve_config(
        "a",
        &format!("plugins: [{}]", RESP.replace('}', ", idle_timeout: 600ms, max_connections: 4}")),
    );
    let [mut trickling, mut deaf, mut idle] =
        [(); 3].map(|()| UnixStream::connect(&server.socket).unwrap());
    let mut sound = server.client();
    assert_eq!(UnixStream::connect(&server.socket).unwrap().read(&mut [0]).unwrap(), 0);
    deaf.write_all("GET /files/large\r\n".repeat(2000).as_bytes()).unwrap();
    trickling.write_all(b"*1\r\n$100000\r\n").unwrap();
    wait_until("both are cut off", || {
        assert_eq!(sound.ask(&["PING"]), "PONG");
        drop(trickling.write_all(b"x"));
        server.log().matches("was cut off").count() == 2
    });
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    assert!(server.memory("VmHWM") < 300 << 10);
}

#[test]
fn running_out_of_file_descriptors_is_survived() {
    let site = Site::default();
    let server = site.serve("a");
    let limit = Rlimit { current: Some(64), maximum: Some(64) };
    prlimit(Pid::from_raw(server.id() as i32), Resource::Nofile, limit).unwrap();
    let crowd: Vec<_> = (0..100).map(|_| UnixStream::connect(&server.socket).unwrap()).collect();
    server.await_log("Too many open files");
    drop(crowd);
    wait_until("it serves again", || server.ask(&["SET", "/users/amy/n", "1"]) == "OK");
}

#[test]
fn a_mount_that_is_stuck_does_not_hold_up_another() {
    let site = Site::default();
    let server = site.serve_config(
        "a",
        &format!("mounts: {{/: 'sqlite:roster.db', /stuck: 'sqlite:stuck.db'}}\nplugins: [{RESP}]"),
    );
    assert_eq!(server.ask(&["SET", "/stuck/a", "1"]), "OK");
    let lock = rusqlite::Connection::open(site.path("stuck.db")).unwrap();
    lock.busy_timeout(std::time::Duration::from_secs(20)).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut waiting = server.client();
    waiting.0.send_packed_command(b"SET /stuck/a 2\r\n").unwrap();
    assert_eq!(server.ask(&["SET", "/users/amy/n", "1"]), "OK");
    drop(lock);
    assert_eq!(waiting.receive(), "OK");
}
