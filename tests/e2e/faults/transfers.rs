//! Uploads to one home through three servers: what was confirmed is whole, and the usage is exact.

use std::sync::Mutex;

use rosterd_tests::{Site, upload_with_curl, wait_until};

use super::{Workload, command, tree_at};

pub struct Transfers<'a> {
    site: &'a Site,
    ports: [u16; 3],
    confirmed: Mutex<Vec<String>>,
}

fn content_of(name: &str) -> Vec<u8> {
    name.repeat(2000).into()
}

impl<'a> Transfers<'a> {
    pub fn prepare(site: &'a Site, ports: [u16; 3]) -> Self {
        // Under a quota this small, each upload also reserves its room.
        let user = r#"{"password": "{PLAIN}secret", "quota": {"bytes": 500000000}}"#;
        command(site, &["set", "/users/uploader", "--json", user]);
        Self { site, ports, confirmed: Mutex::default() }
    }

    fn bytes_on_disk(&self) -> u64 {
        let files = self.site.path("root/uploader").read_dir().unwrap().flatten();
        files.flat_map(|file| file.metadata()).map(|file| file.len()).sum()
    }
}

impl Workload for Transfers<'_> {
    fn step(&self, server: usize, turn: usize) {
        let name = format!("s{server}t{turn}");
        let port = self.ports[server];
        if upload_with_curl(self.site, port, "uploader:secret", &name, &content_of(&name)) {
            self.confirmed.lock().unwrap().push(name);
        }
    }

    fn check(&self) -> Vec<String> {
        wait_until("the usage is that of the files", || {
            let usage = command(self.site, &["get", "/users/uploader/usage/ftp/bytes"]);
            usage == self.bytes_on_disk().to_string()
        });
        let records = tree_at(self.site, "/files");
        let confirmed = self.confirmed.lock().unwrap();
        assert!(!confirmed.is_empty(), "no upload was confirmed");
        let mut broken = Vec::new();
        for name in confirmed.iter() {
            let content = std::fs::read(self.site.path(&format!("root/uploader/{name}")));
            if content.ok() != Some(content_of(name)) {
                broken.push(format!("the confirmed upload {name} is not whole"));
            }
            if records.get(format!("/uploader/{name}")).is_none() {
                broken.push(format!("the confirmed upload {name} has no record"));
            }
        }
        broken
    }
}
