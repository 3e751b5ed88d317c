//! A Dovecot that only checks logins, and a client of its auth socket.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rosterd_tests::{Database, Process, Site, root, run};

use crate::accounts::name;

pub const PASSWORD: &str = "secret";
pub const PEER: &str = "Dovecot on SQL";

/// Dovecot's own hash of [`PASSWORD`].
pub fn hash(scheme: &str) -> String {
    let mut doveadm =
        Site::default().program("doveadm", &["-c", "/dev/null", "pw", "-p", PASSWORD]);
    let made = run(doveadm.current_dir("/").arg("-s").args(scheme.split(' ')), b"").ok();
    made.split_once('}').unwrap().1.to_owned()
}

/// It listens on `<name>/client`.
fn start(site: &Site, name: &str, settings: &str) -> Process {
    let folder = site.path(name);
    // A Dovecot that was killed leaves its sockets.
    drop(std::fs::remove_dir_all(&folder));
    let common = format!(
        "protocols =\nssl = no\nbase_dir = {0}\nstate_dir = {0}\nlog_path = /dev/stderr\nuserdb {{\ndriver = static\n}}\n\
         service auth {{\nclient_limit = 15000\nunix_listener client {{\nmode = 0666\n}}\n}}\n",
        folder.display()
    );
    let config = site.write(&format!("{name}.conf"), common + settings);
    run(&mut site.program("chmod", &["755", "."]), b"").ok();
    let mut dovecot = Process::start(
        site.program("/usr/sbin/dovecot", &["-F", "-c"]).arg(config),
        site.path(&format!("{name}.log")),
    );
    dovecot.await_ready(|_| UnixStream::connect(folder.join("client")).is_ok());
    dovecot
}

/// On the table `users`, with its cache on and verification in workers.
pub fn on_sql(site: &Site, database: &Database) -> Process {
    let query = "SELECT name AS user, password FROM users WHERE name = '%u'";
    let sql = format!(
        "driver = mysql\nconnect = host={} dbname=roster user=root\ndefault_pass_scheme = CRYPT\npassword_query = {query}\n",
        database.site.path("mysql.sock").display()
    );
    let passdb = format!(
        "passdb {{\ndriver = sql\nargs = {}\n}}\n",
        site.write("passdb.conf", sql).display()
    );
    let cache = "auth_cache_size = 100M\nauth_cache_verify_password_with_worker = yes\n";
    start(site, "sql", &(passdb + cache))
}

/// On rosterd's `http` plugin, as the manual sets it up.
pub fn on_rosterd(site: &Site, port: u16) -> Process {
    let script = std::fs::read_to_string(root().join("plugins/http/dovecot/rosterd.lua")).unwrap();
    let script = site.write("rosterd.lua", script.replace("8425", &port.to_string()));
    let passdb =
        format!("passdb {{\ndriver = lua\nargs = file={} blocking=yes\n}}\n", script.display());
    start(site, "lua", &passdb)
}

/// With `auth_bind`, on the LDAP server at `port`.
pub fn on_ldap(site: &Site, port: u16, base: &str) -> Process {
    let ldap = format!(
        "uris = ldap://127.0.0.1:{port}\nbase = {base}\nauth_bind = yes\n\
         auth_bind_userdn = uid=%u,ou=users,{base}\n"
    );
    let file = site.write("ldap-passdb.conf", ldap);
    start(site, "ldap", &format!("passdb {{\ndriver = ldap\nargs = {}\n}}\n", file.display()))
}

pub fn greeting() -> String {
    static CLIENTS: AtomicUsize = AtomicUsize::new(1);
    format!("VERSION\t1\t0\nCPID\t{}\n", CLIENTS.fetch_add(1, Ordering::Relaxed))
}

/// A login as Postfix asks for it.
pub fn request(user: usize, password: &str, remote: &str) -> String {
    let message = BASE64_STANDARD.encode(format!("\0{}\0{password}", name(user)));
    let id = fastrand::u32(1..1 << 30);
    format!("AUTH\t{id}\tPLAIN\tservice=smtp\tnologin\trip={remote}\tno-penalty\tresp={message}\n")
}

pub struct AuthClient(BufReader<UnixStream>);

impl AuthClient {
    pub fn connect(socket: &Path) -> Self {
        let mut stream = BufReader::new(UnixStream::connect(socket).unwrap());
        stream.get_mut().write_all(greeting().as_bytes()).unwrap();
        (&mut stream).lines().find(|line| line.as_ref().unwrap() == "DONE");
        Self(stream)
    }

    pub fn log_in(&mut self, user: usize) {
        let mut reply = String::new();
        self.0.get_mut().write_all(request(user, PASSWORD, "127.0.0.1").as_bytes()).unwrap();
        self.0.read_line(&mut reply).unwrap();
        assert!(reply.starts_with("OK"), "{reply}");
    }
}
