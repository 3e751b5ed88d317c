//! The `ftp` and `sftp` plugins, on two servers that share a store and a root.

mod access;
mod appending;
mod both;
mod clients;
mod commands;
mod connections;
mod crashes;
mod credentials;
mod credits;
mod drop_boxes;
mod files;
mod mirroring;
mod online;
mod quota;
mod replacing;
mod sftp;
mod tls;

use std::{net::TcpStream, path::PathBuf};

use rosterd_tests::{Client, Ftp, Process, Ran, Sftp, Site, binary, free_port, run, wait_until};
use serde_json::{Value, json};

const MB: usize = 1_000_000;
const PASSWORD: &str = "secret";

struct Pair {
    /// First, so that they end before their folder goes.
    servers: Vec<Process>,
    ports: [u16; 2],
    /// If these are present, the servers offer SFTP too.
    sftp_ports: Option<[u16; 2]>,
    site: Site,
    /// Another entry in `plugins`, unless this is empty.
    other_plugin: String,
    /// More keys for the `ftp` and `sftp` entries.
    settings: String,
    cache_size: &'static str,
}

impl Pair {
    fn new(users: Value) -> Self {
        Self::on(Site::default(), users)
    }

    fn with_settings(users: Value, settings: &str) -> Self {
        Self::build(Site::default(), users, settings)
    }

    /// A pair whose only user is amy, and which offers TLS with the certificate `cert.pem`.
    fn with_tls(settings: &str) -> Self {
        let site = Site::default();
        make_certificate(&site);
        Self::build(
            site,
            json!({"amy": {}}),
            &format!("certificate: cert.pem, key: key.pem, {settings}"),
        )
    }

    /// A pair that offers SFTP too, and whose users can log in with the key `id`.
    fn with_sftp(mut users: Value, settings: &str) -> Self {
        let site = Site::default();
        let key = site.make_ssh_key("id", "ed25519");
        for user in users.as_object_mut().unwrap().values_mut() {
            user["publickeys"] = json!([key]);
        }
        let mut pair = Self::prepare(site, users, settings);
        pair.sftp_ports = Some([0; 2]);
        pair.restart();
        pair
    }

    /// A pair whose servers load `faults.c`.
    fn with_faults(users: Value) -> Self {
        let site = Site::default();
        site.compile("tests/e2e/ftp/faults.c", "faults.so", "-shared -fPIC");
        Self::on(site, users)
    }

    fn on(site: Site, users: Value) -> Self {
        Self::build(site, users, "")
    }

    fn build(site: Site, users: Value, settings: &str) -> Self {
        let mut pair = Self::prepare(site, users, settings);
        pair.restart();
        pair
    }

    /// `users` get a password, and `@` in them stands for the root.
    fn prepare(site: Site, mut users: Value, settings: &str) -> Self {
        for user in users.as_object_mut().unwrap().values_mut() {
            user["password"] = json!(format!("{{PLAIN}}{PASSWORD}"));
        }
        let users = users.to_string().replace('@', &site.path("root").to_string_lossy());
        site.store_unchecked("/users", &users);
        Self {
            servers: Vec::new(),
            ports: [0; 2],
            sftp_ports: None,
            site,
            other_plugin: String::new(),
            settings: settings.into(),
            cache_size: "256MiB",
        }
    }

    fn restart(&mut self) {
        self.servers.clear();
        (0..2).for_each(|server| self.start(server));
    }

    fn restart_with_cache_size(&mut self, cache_size: &'static str) {
        self.cache_size = cache_size;
        self.restart();
    }

    fn restart_with_plugin(&mut self, entry: &str) {
        self.other_plugin = entry.into();
        self.restart();
    }

    fn start(&mut self, server: usize) {
        self.ports[server] = free_port();
        let mut config = format!(
            "state_dir: state{server}\nmounts: {{/: {{store: {:?}, cache_size: {}}}}}\nplugins:\n\
             - {{name: resp, listen: 'unix:{server}.sock'}}\n\
             - {{name: ftp, listen: '127.0.0.1:{}', root: root, passive_ports: 20000-22999, {}}}",
            self.site.store, self.cache_size, self.ports[server], self.settings
        );
        if let Some(ports) = &mut self.sftp_ports {
            ports[server] = free_port();
            let listen = format!("'127.0.0.1:{}'", ports[server]);
            config +=
                &format!("\n- {{name: sftp, listen: {listen}, root: root, {}}}", self.settings);
        }
        if !self.other_plugin.is_empty() {
            config += &format!("\n- {}", self.other_plugin);
        }
        let file = format!("{server}.yaml");
        self.site.write(&file, config);
        // The Debian package's unit sets this umask too.
        let mut command = self.site.program("sh", &["-c", r#"umask 077 && exec "$@""#, "sh"]);
        command.arg(binary()).args(["--config", &file, "serve"]);
        let faults = self.site.path("faults.so");
        if faults.exists() {
            command.env("LD_PRELOAD", faults);
        }
        let mut process = Process::start(&mut command, self.site.path(&format!("{server}.log")));
        process.await_ready(|process| process.log().contains("INFO ready"));
        self.servers.insert(server, process);
    }

    #[track_caller]
    fn login(&self, server: usize, user: &str) -> Ftp {
        Ftp::login(self.ports[server], user, PASSWORD)
    }

    /// Runs curl as amy.
    fn curl(&self, server: usize, path: &str, options: &[&str]) -> Ran {
        let url = format!("ftp://amy:{PASSWORD}@127.0.0.1:{}/{path}", self.ports[server]);
        run(self.site.program("curl", &["-sS", &url]).args(options), b"")
    }

    /// Writes a subtree, and waits until the servers have it.
    fn set(&self, path: &str, value: Value) {
        self.site.ok(&["set", path, "--json", &value.to_string()]);
        for server in 0..self.servers.len() {
            let mut client = Client::unix(&self.site.path(&format!("{server}.sock"))).unwrap();
            wait_until("the server has the write", || {
                serde_json::from_str(&client.ask(&["TREE.GET", path])).ok().as_ref() == Some(&value)
            });
        }
    }

    /// Waits until the counters that match add up to `expected` in the store.
    #[track_caller]
    fn await_sum(&self, pattern: &str, expected: impl std::fmt::Display) {
        let expected = expected.to_string();
        wait_until(&format!("{pattern} is {expected}"), || self.sum(pattern) == expected);
    }

    fn sum(&self, pattern: &str) -> String {
        self.site.ok(&["sum", pattern])
    }

    /// Every file in a folder below the root, hidden ones too, with its size.
    fn on_disk(&self, folder: &str) -> Vec<(String, u64)> {
        let top = self.site.path("root").join(folder);
        let (mut files, mut waiting) = (Vec::new(), Vec::<PathBuf>::from([top.clone()]));
        while let Some(folder) = waiting.pop() {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.path().strip_prefix(&top).unwrap().to_str().unwrap().to_owned();
                match entry.metadata() {
                    Ok(found) if found.is_dir() => waiting.push(entry.path()),
                    found => files.extend(found.map(|found| (name, found.len()))),
                }
            }
        }
        files.sort();
        files
    }

    /// Starts an upload by amy, and waits until the server has written `size` bytes of it.
    fn half_upload(&self, client: &mut Ftp, name: &str, size: usize) -> TcpStream {
        let mut data = client.begin(&format!("STOR {name}"));
        std::io::Write::write_all(&mut data, &vec![1; size]).unwrap();
        wait_until("the bytes are on disk", || {
            self.on_disk("amy").iter().any(|file| file.0.starts_with('.') && file.1 == size as u64)
        });
        data
    }

    fn recount(&self, user: &str) {
        let request = format!("/ftp/recount/{user}");
        self.site.ok(&["set", &request, "now"]);
        wait_until("the recount is done", || self.site.run(&["get", &request]).status == 1);
    }
}

/// Asserts that amy's files are as given, and that neither the store nor the disk holds more.
#[track_caller]
fn assert_settled(pair: &Pair, expected: &[(&str, usize)]) {
    assert_eq!(pair.on_disk("amy"), files(expected));
    let used: usize = expected.iter().map(|file| file.1).sum();
    assert_eq!(pair.site.ok(&["get", "/users/amy/usage/ftp/bytes"]), used.to_string());
    assert_eq!(pair.site.run(&["ls", "/users/amy/usage/ftp/uploads"]).out, "");
    assert_eq!(pair.on_disk(".rosterd/uploads"), []);
    assert_eq!(pair.on_disk(".rosterd/partial"), []);
}

#[track_caller]
fn assert_same_as_local(pair: &Pair, names: &[&str]) {
    let read = |name| std::fs::read(pair.site.path(name)).unwrap();
    for name in names {
        assert!(read(name) == read("local"), "{name}");
    }
}

/// Writes `cert.pem` and `key.pem`.
fn make_certificate(site: &Site) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
                   -out cert.pem -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1";
    run(site.program("openssl", &[]).args(request.split_whitespace()), b"").ok();
}

fn files(expected: &[(&str, usize)]) -> Vec<(String, u64)> {
    expected.iter().map(|&(name, size)| (name.into(), size as u64)).collect()
}
