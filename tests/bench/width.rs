//! Each call through each interface, on each backend, for records of every shape.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::{Duration, Instant},
};

use rosterd_tests::{Client, Database, Engine, Site, run};
use serde_json::{Value, json};

use crate::{
    accounts::{self, hash},
    measure::{median, time},
};

const CALLS: [&str; 5] = ["get", "tree", "set", "add", "take"];
const PLUGINS: &str = "plugin_dirs: [plugins]\nplugins: [{name: resp, listen: 'unix:a.sock'}, \
    {name: http, listen: 'unix:h.sock', token: t}, {name: probe, listen: 'unix:p.sock'}]";

fn object(names: impl Iterator<Item = impl ToString>, value: &Value) -> Value {
    names.map(|name| (name.to_string(), value.clone())).collect()
}

/// Each shape's name, what its record holds beside a counter, and where that counter is.
fn shapes() -> Vec<(&'static str, Value, String)> {
    let counters = object(
        ["filesuploaded", "filesdownloaded", "bytesuploaded", "bytesdownloaded"].iter(),
        &json!(1),
    );
    let years =
        object(2017..2027, &object((1..=12).map(|month| format!("month{month}")), &counters));
    let members = Value::from_iter((0..100_000).map(accounts::name));
    vec![
        ("small", json!("x"), "n".into()),
        ("ten years of statistics", object(0..5, &years), "n".into()),
        (
            "10,000 keys",
            object((0..10_000).map(|key| format!("key{key}")), &json!("value")),
            "n".into(),
        ),
        ("100,000 members", members, "n".into()),
        ("60 names deep", json!("x"), ["n"; 60].join("/")),
        ("a 1 MiB value", json!("x".repeat(1 << 20)), "n".into()),
    ]
}

/// The median of as many runs as fit in a moment, in milliseconds.
fn typical(mut call: impl FnMut()) -> f64 {
    call();
    let began = Instant::now();
    let runs = (0..101).take_while(|&run| run < 3 || began.elapsed() < Duration::from_millis(40));
    median(runs.map(|_| time(&mut call)).collect())
}

struct Interfaces<'a> {
    site: &'a Site,
    resp: Client,
    http: BufReader<UnixStream>,
    plugin: BufReader<UnixStream>,
    program: PathBuf,
}

/// What a call writes. It is never the same, or it would commit nothing.
fn argument(call: &str) -> Option<String> {
    match call {
        "set" => Some(fastrand::u32(1 << 20..).to_string()),
        "add" | "take" => Some("1".into()),
        _ => None,
    }
}

impl Interfaces<'_> {
    fn command(&self, call: &str, path: &str) {
        let (command, option) = if call == "tree" { ("get", Some("--json")) } else { (call, None) };
        let mut command = self.site.command(&[command, path]);
        assert!(command.args(option).args(argument(call)).output().unwrap().status.success());
    }

    fn resp(&mut self, call: &str, path: &str) {
        let command = call.replace("tree", "tree.get").replace("add", "incrby");
        let argument = argument(call);
        let reply = self
            .resp
            .ask(&Vec::from_iter([&*command, path].into_iter().chain(argument.as_deref())));
        assert!(!reply.starts_with('-') && reply != "nil", "{reply}");
    }

    fn http(&mut self, call: &str, path: &str) {
        let (method, resource) = match call {
            "get" | "tree" => ("GET", "tree"),
            "set" => ("PUT", "tree"),
            _ => ("POST", call),
        };
        let body = argument(call).unwrap_or_default();
        let headers = format!("Authorization: Bearer t\r\nContent-Length: {}", body.len());
        let request = format!("{method} /v1/{resource}{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}");
        self.http.get_mut().write_all(request.as_bytes()).unwrap();
        let head = Vec::from_iter(
            (&mut self.http).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
        );
        assert!(head[0].starts_with("HTTP/1.1 20"), "{head:?}");
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: "));
        self.http
            .read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())])
            .unwrap();
    }

    fn plugin(&mut self, call: &str, path: &str) {
        let line = format!(
            "{} {path} {}\n",
            call.replace("tree", "get"),
            argument(call).unwrap_or_default()
        );
        self.plugin.get_mut().write_all(line.as_bytes()).unwrap();
        let reply = (&mut self.plugin).lines().next().unwrap().unwrap();
        assert!(reply.starts_with("> "), "{reply}");
    }

    fn time(&mut self, call: &str, path: &str) -> [f64; 5] {
        let count = if call == "get" { "1000" } else { "5" };
        let mut from_c = self.site.program(&self.program, &[&self.site.store, call, path, count]);
        [
            typical(|| self.command(call, path)),
            typical(|| self.resp(call, path)),
            typical(|| self.http(call, path)),
            typical(|| self.plugin(call, path)),
            run(&mut from_c, b"").ok().parse::<f64>().unwrap() / 1e6,
        ]
    }
}

/// Prints a row for each shape, with a cell for each interface and in it a time for each call.
fn measure(label: &str, store: &str, users: usize, shapes: &[(&str, Value, String)]) {
    let site = Site::on(store);
    accounts::write_export(&site, users, hash);
    site.ok(&["import", "users.jsonl"]);
    site.install_probe("probe");
    let server = site.serve_config("a", &format!("mounts: {{/: {store:?}}}\n{PLUGINS}"));
    let [http, plugin] = ["h.sock", "p.sock"]
        .map(|name| BufReader::new(UnixStream::connect(site.path(name)).unwrap()));
    let program = site.compile_with_api("tests/bench/calls.c", "-O2");
    let mut interfaces = Interfaces { site: &site, resp: server.client(), http, plugin, program };
    for (shape, rest, counter) in shapes {
        let (record, counter) = ("/users/wide", format!("/users/wide/{counter}"));
        site.run_with(&["set", record, "--json", "-"], json!({"rest": rest}).to_string()).ok();
        assert_eq!(interfaces.resp.ask(&["SET", &counter, "0"]), "OK");
        let times =
            CALLS.map(|call| interfaces.time(call, if call == "tree" { record } else { &counter }));
        let shown = |time: f64| {
            format!("{time:.0$}", if time < 1.0 { 2 } else { usize::from(time < 10.0) })
        };
        let cells =
            [0, 1, 2, 3, 4].map(|interface| times.map(|times| shown(times[interface])).join(" "));
        println!("| {label} | {shape} | {} |", cells.join(" | "));
    }
}

pub fn by_shape() {
    println!("\nMilliseconds for {}\n", CALLS.join(", "));
    println!(
        "| Store | Record | Command | RESP | HTTP | Plugin | C |\n|---|---|---|---|---|---|---|"
    );
    let shapes = shapes();
    measure("SQLite", "sqlite:roster.db", 1000, &shapes);
    for engine in [Engine::MariaDb, Engine::Postgres] {
        measure(&format!("{engine:?}"), &Database::new(engine, &[]).socket_url(), 1000, &shapes);
    }
    for (format, users_near_limit) in [("plaintext", 220_000), ("yaml", 200_000), ("xml", 160_000)]
    {
        let store = format!("{format}:users");
        measure(format, &store, 1000, &shapes);
        measure(
            &format!("{format}, {users_near_limit} users"),
            &store,
            users_near_limit,
            &shapes[..1],
        );
    }
}
