//! The web pages.

mod browser;
mod forms;
mod operating;
mod sessions;
mod walk;

use rosterd_tests::{Pages, Server, Site, free_port};
use serde_json::json;

const PASSWORD: &str = "correct horse";
const OPERATOR: &str = "root";
/// The admin of example.org.
const ADMIN: &str = "admin@example.org";
const AMY: &str = "amy@example.org";
const BOB: &str = "bob@example.org";
/// A user of the other customer, example.net.
const EVE: &str = "eve@example.net";

/// A server with the pages, and two customers.
struct Hosting {
    site: Site,
    port: u16,
    server: Server,
}

/// Starts a server with the pages. `settings` are further keys of its entry.
fn serve(site: &Site, name: &str, settings: &str) -> (Server, u16) {
    let port = free_port();
    let entry = format!("{{name: web, listen: '127.0.0.1:{port}', {settings}}}");
    let config = format!("state_dir: {name}\nmounts: {{/: {:?}}}\nplugins: [{entry}]", site.store);
    (site.serve_config(name, &config), port)
}

impl Hosting {
    fn start() -> Self {
        Self::start_on(Site::default(), "")
    }

    fn start_on(site: Site, settings: &str) -> Self {
        let password = format!("{{PLAIN}}{PASSWORD}");
        let domains = json!({
            "example.org": {"limits": {"users": 25, "aliases": 50, "bytes": 100_u64 << 30}, "quota": {"bytes": 2_u64 << 30}},
            "example.net": {},
        });
        site.store_unchecked("/domains", &domains.to_string());
        let users = json!({
            OPERATOR: {"password": password, "manages": ["*"]},
            ADMIN: {"password": password, "manages": ["example.org"]},
            AMY: {"password": password, "fullname": "Amy", "usage": {"mail": {"bytes": 700 << 20, "messages": 5210}}},
            BOB: {"password": password, "fullname": "Bob", "usage": {"mail": {"bytes": 1900 << 20}}},
            EVE: {"password": password, "fullname": "Confidential"},
        });
        site.store_unchecked("/users", &users.to_string());
        let aliases =
            json!({"sales@example.org": {"to": [AMY, BOB]}, "info@example.net": {"to": [EVE]}});
        site.store_unchecked("/aliases", &aliases.to_string());
        site.store_unchecked("/groups", r#"{"staff": {"quota": {"bytes": 1024}}}"#);
        let (server, port) = serve(&site, "a", settings);
        Self { site, port, server }
    }

    #[track_caller]
    fn log_in(&self, user: &str) -> Pages {
        Pages::logged_in(self.port, user, PASSWORD)
    }

    #[track_caller]
    fn get(&self, path: &str) -> String {
        self.site.ok(&["get", path])
    }
}
