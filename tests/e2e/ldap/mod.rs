//! The `ldap` plugin, through OpenLDAP's tools and through raw bytes.

mod binds;
mod changes;
mod entries;
mod hostile;
mod paging;
mod tls;

use rosterd_tests::{
    Ran, Server, Site, free_port,
    ldap_client::{Answer, LdapClient, search},
    run,
};

const BASE: &str = "dc=example,dc=org";
const PASSWORD: &str = "correct horse";
const READER: &str = "app";
const AMY: &str = "amy@example.org";

const SUCCESS: usize = 0;
const PROTOCOL_ERROR: usize = 2;
const INVALID_CREDENTIALS: usize = 49;
const INSUFFICIENT_ACCESS: usize = 50;
const UNAVAILABLE: usize = 52;

fn dn(user: &str) -> String {
    format!("uid={user},ou=users,{BASE}")
}

fn group_dn(group: &str) -> String {
    format!("cn={group},ou=groups,{BASE}")
}

/// A site with a reader, amy in two groups, bob in one, and an alias.
fn site_on(store: &str) -> Site {
    let site = Site::on(store);
    site.store_unchecked("/domains", r#"{"example.org": {"quota": {"bytes": 2048}}}"#);
    site.store_unchecked("/groups", r#"{"staff": {"gid": 50, "shell": "/bin/sh"}, "cooks": {}}"#);
    site.store_unchecked("/aliases", r#"{"sales@example.org": {"to": ["amy@example.org"]}}"#);
    site.store_unchecked(
        "/users",
        r#"{
            "app": {"password": "{PLAIN}correct horse"},
            "amy@example.org": {"password": "{PLAIN}correct horse", "fullname": "Amy de Vries",
                "uid": 1001, "home": "/home/amy", "groups": ["staff", "cooks"]},
            "bob": {"password": "{PLAIN}correct horse", "email": "Robert@example.net", "uid": "vmail",
                "groups": ["staff"]}
        }"#,
    );
    site
}

fn site() -> Site {
    site_on("sqlite:roster.db")
}

/// A server with the plugin.
struct Directory<'a> {
    site: &'a Site,
    server: Server,
    port: u16,
}

fn config(site: &Site, port: u16, settings: &str) -> String {
    let entry = format!("listen: '127.0.0.1:{port}', base: '{BASE}', readers: [{READER}]");
    format!("mounts: {{/: {:?}}}\nplugins: [{{name: ldap, {entry}, {settings}}}]", site.store)
}

impl<'a> Directory<'a> {
    fn serve(site: &'a Site) -> Self {
        Self::serve_with(site, "")
    }

    fn serve_with(site: &'a Site, settings: &str) -> Self {
        let port = free_port();
        let server = site.serve_config(&port.to_string(), &config(site, port, settings));
        Self { site, server, port }
    }

    fn client(&self, user: &str) -> LdapClient {
        LdapClient::bound(self.port, &dn(user), PASSWORD)
    }

    /// Runs one of OpenLDAP's tools, bound as `user`.
    fn tool(&self, program: &str, user: &str, args: &[&str]) -> Ran {
        let url = format!("ldap://127.0.0.1:{}", self.port);
        let login = ["-x", "-H", &url, "-D", &dn(user), "-w", PASSWORD];
        run(self.site.program(program, &login).args(args), b"")
    }

    /// What `ldapsearch` prints for the reader.
    #[track_caller]
    fn ldif(&self, base: &str, args: &[&str]) -> String {
        let args = [&["-LLL", "-o", "ldif-wrap=no", "-b", base], args].concat();
        self.tool("ldapsearch", READER, &args).ok().trim().to_owned()
    }

    /// The value of the first part of each DN that `ldapsearch` finds.
    #[track_caller]
    fn names(&self, base: &str, args: &[&str]) -> Vec<String> {
        let ldif = self.ldif(base, &[args, &["1.1"]].concat());
        ldif.lines().filter_map(|line| line.strip_prefix("dn: ")).map(name_in).collect()
    }
}

fn name_in(dn: &str) -> String {
    dn.split(['=', ',']).nth(1).unwrap().into()
}

fn find(client: &mut LdapClient, filter: &[u8], attributes: &[&str]) -> Answer {
    client.ask(&search(BASE, filter, attributes, 0))
}

/// The names of the entries that a search finds, which must succeed.
#[track_caller]
fn found(client: &mut LdapClient, filter: &[u8]) -> Vec<String> {
    let answer = find(client, filter, &["1.1"]);
    assert_eq!(answer.code, SUCCESS, "{}", answer.message);
    answer.dns().iter().map(|dn| name_in(dn)).collect()
}
