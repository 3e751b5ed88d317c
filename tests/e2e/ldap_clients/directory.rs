//! rosterd as the manual prepares it for LDAP clients.

use std::{fs, os::unix::fs::PermissionsExt};

use rosterd_tests::{Server, Site, free_port};
use serde_json::json;

use crate::snippets::{shell, snippet};

const PAGE: &str = "ldap-clients.md";
const ADDRESS: &str = "127.0.0.1:3890";

pub const AMY: &str = "amy@example.org";
/// A name that must be escaped in a DN.
pub const BOB: &str = "bob+ray@example.org";
pub const DISABLED: &str = "dan@example.org";
const IN_ANOTHER_DOMAIN: &str = "eve@example.net";

pub struct Directory {
    pub server: Server,
    pub site: Site,
    pub address: String,
}

impl Directory {
    /// With only the reader.
    pub fn empty() -> Self {
        let site = Site::default();
        fs::set_permissions(site.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        shell(&site, &snippet(PAGE, "user add reader")).ok();
        let address = format!("127.0.0.1:{}", free_port());
        let server = site.serve_config("a", &snippet(PAGE, "readers:").replace(ADDRESS, &address));
        Self { server, site, address }
    }

    /// With four users, whose password is `secret` and whose uids count up from 42001.
    pub fn with_users() -> Self {
        let directory = Self::empty();
        let user = |uid: u32, fullname: &str, groups: &[&str]| {
            json!({
                "password": "{PLAIN}secret", "fullname": fullname, "groups": groups,
                "uid": uid, "gid": 43000, "home": directory.home(uid), "shell": "/bin/sh",
                "quota": {"bytes": 1_048_576},
            })
        };
        let users = json!({
            AMY: user(42001, "Amélie Ray", &["staff", "editors"]),
            BOB: user(42002, "Bob Ray", &["staff"]),
            DISABLED: user(42003, "Dan Ray", &["staff"]),
            IN_ANOTHER_DOMAIN: user(42004, "Eve Ray", &["staff"]),
        });
        let aliases = json!({"team@example.org": {"to": [AMY, BOB, DISABLED]}});
        let site = &directory.site;
        site.store_unchecked("/domains", r#"{"example.org": {}, "example.net": {}}"#);
        site.store_unchecked("/groups", r#"{"staff": {"gid": 43000}, "editors": {"gid": 43001}}"#);
        site.store_unchecked("/users", &users.to_string());
        site.store_unchecked("/aliases", &aliases.to_string());
        site.ok(&["user", "disable", DISABLED]);
        directory
    }

    pub fn home(&self, uid: u32) -> String {
        self.site.path(&format!("homes/{uid}")).display().to_string()
    }

    /// The manual's block that has `text` in it, with this server's address.
    pub fn snippet(&self, text: &str) -> String {
        snippet(PAGE, text).replace(ADDRESS, &self.address)
    }

    /// Whether rosterd itself accepts the password.
    pub fn accepts(&self, user: &str, password: &str) -> bool {
        self.site.run_with(&["user", "check", user, "--password-stdin"], password).status == 0
    }
}
