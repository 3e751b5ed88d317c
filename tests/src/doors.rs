//! A server that takes logins by every protocol, and a client for each.

use std::path::PathBuf;

use Said::{Later, No, Yes};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Pages, Server, Site, exchange, free_port, http_call};

/// A server with every plugin that takes a login.
pub struct Doors {
    pub server: Server,
    site_path: PathBuf,
    name: String,
    web_port: Option<u16>,
}

/// How a login ended.
#[derive(Debug, PartialEq, Clone, Copy)]
pub enum Said {
    Yes,
    No,
    Later,
}

impl Doors {
    pub fn open(site: &Site, name: &str, mount: &str) -> Self {
        Self::with_keys(site, name, mount, "read_only: false")
    }

    /// The same, with `common_keys` in the entry of each plugin.
    pub fn with_keys(site: &Site, name: &str, mount: &str, common_keys: &str) -> Self {
        Self::start(site, name, mount, common_keys, "")
    }

    /// With the web pages too, and with `top_level_keys` in its configuration.
    pub fn with_pages(site: &Site, name: &str, top_level_keys: &str) -> Self {
        let port = free_port();
        let more = format!("  - {{name: web, listen: '127.0.0.1:{port}'}}\n{top_level_keys}");
        Self { web_port: Some(port), ..Self::start(site, name, "", "read_only: false", &more) }
    }

    /// `more` follows the last entry in the configuration.
    fn start(site: &Site, name: &str, mount: &str, common_keys: &str, more: &str) -> Self {
        let entry = |plugin: &str, keys: &str| {
            let listen = format!("unix:{name}-{plugin}.sock");
            format!("  - {{name: {plugin}, listen: '{listen}', {common_keys}, {keys}}}\n")
        };
        let plugins = ["dovecot-auth", "saslauthd", "postfix", "dovecot-dict"]
            .map(|plugin| entry(plugin, ""))
            .concat()
            + &entry("http", "token: secret, secrets: true")
            + &entry("pure-ftpd", "root: /srv/ftp, uid: 65534, gid: 65534");
        let config = format!(
            "mounts: {{/: {{store: '{}', {mount}}}}}\nplugins:\n  - {{name: resp, listen: 'unix:{name}.sock', {common_keys}}}\n{plugins}{more}",
            site.store
        );
        Self {
            server: site.serve_config(name, &config),
            site_path: site.path(""),
            name: name.into(),
            web_port: None,
        }
    }

    /// A new visitor of the web pages.
    pub fn pages(&self) -> Pages {
        Pages::at(self.web_port.expect("the server was started with its pages"))
    }

    pub fn socket(&self, plugin: &str) -> PathBuf {
        self.site_path.join(format!("{}-{plugin}.sock", self.name))
    }

    /// By `dovecot-auth`, which carries a service and an address.
    pub fn from(&self, remote: &str, service: &str, user: &str, password: &str) -> Said {
        let message = BASE64_STANDARD.encode(format!("\0{user}\0{password}"));
        let request = format!(
            "VERSION\t1\t0\nCPID\t1\nAUTH\t1\tPLAIN\tservice={service}\trip={remote}\tresp={message}\n"
        );
        said(
            &exchange(&self.socket("dovecot-auth"), request.as_bytes()),
            "\nOK\t1\tuser=",
            "\nFAIL\t1",
        )
    }

    /// The one answer that every protocol gives.
    #[track_caller]
    pub fn login(&self, user: &str, password: &str) -> Said {
        let counted = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let (local, realm) = user.split_once('@').unwrap_or((user, ""));
        let body = serde_json::json!({"user": user, "password": password}).to_string();
        let extauth = format!("account:{user}\npassword:{password}\npeer:127.0.0.1\nend\n");
        let answers = [
            said(&format!("={}", self.server.ask(&["LOGIN", user, password])), "=1", "=0"),
            self.from("127.0.0.1", "smtp", user, password),
            said(
                &exchange(
                    &self.socket("saslauthd"),
                    &[local, password, "smtp", realm].map(counted).concat(),
                ),
                "OK",
                "NO",
            ),
            said(&http_call(&self.socket("http"), "POST /v1/login", "", &body), "200 ", "403 "),
            said(
                &http_call(
                    &self.socket("http"),
                    "POST /v1/dovecot/passdb",
                    "",
                    &format!("{user}\nimap\n\n{password}"),
                ),
                "200 ok",
                "200 no",
            ),
        ];
        assert_eq!(answers, [answers[0]; 5]);
        // Pure-FTPd has no way to say "later".
        assert_eq!(
            exchange(&self.socket("pure-ftpd"), extauth.as_bytes()).starts_with("auth_ok:1"),
            answers[0] == Yes
        );
        answers[0]
    }
}

fn said(reply: &str, yes: &str, no: &str) -> Said {
    if reply.contains(yes) {
        Yes
    } else if reply.contains(no) {
        No
    } else {
        Later
    }
}
