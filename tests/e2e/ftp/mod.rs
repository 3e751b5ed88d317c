//! The `ftp` plugin, on two servers that share a store and a root.

mod access;
mod clients;
mod credits;
mod files;
mod quota;

use std::{net::TcpStream, path::PathBuf};

use rosterd_tests::{Ftp, Ran, Server, Site, free_port, run, wait_until};
use serde_json::{Value, json};

const MB: usize = 1_000_000;
const PASSWORD: &str = "secret";

struct Pair {
    /// First, so that they end before their folder goes.
    servers: Vec<Server>,
    ports: [u16; 2],
    site: Site,
}

impl Pair {
    fn new(users: Value) -> Self {
        Self::on(Site::default(), users)
    }

    /// `users` get a password, and `@` in them stands for the root.
    fn on(site: Site, mut users: Value) -> Self {
        for user in users.as_object_mut().unwrap().values_mut() {
            user["password"] = json!(format!("{{PLAIN}}{PASSWORD}"));
        }
        let users = users.to_string().replace('@', &site.path("root").to_string_lossy());
        site.ok(&["set", "/users", "--json", &users]);
        let mut pair = Self { servers: Vec::new(), ports: [0; 2], site };
        (0..2).for_each(|server| pair.start(server));
        pair
    }

    fn start(&mut self, server: usize) {
        self.ports[server] = free_port();
        let config = format!(
            "state_dir: state{server}\nmounts: {{/: {:?}}}\nplugins:\n\
             - {{name: resp, listen: 'unix:{server}.sock'}}\n\
             - {{name: ftp, listen: '127.0.0.1:{}', root: root, passive_ports: 20000-22999}}",
            self.site.store, self.ports[server]
        );
        self.servers.insert(server, self.site.serve_config(&server.to_string(), &config));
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
        for server in &self.servers {
            wait_until("the server has the write", || {
                serde_json::from_str(&server.ask(&["TREE.GET", path])).ok().as_ref() == Some(&value)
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

fn files(expected: &[(&str, usize)]) -> Vec<(String, u64)> {
    expected.iter().map(|&(name, size)| (name.into(), size as u64)).collect()
}
