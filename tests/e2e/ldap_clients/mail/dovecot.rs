//! Dovecot with `auth_bind`.

use std::net::TcpStream;

use rosterd_tests::{Imap, Process, Ran, assert_has, free_port, run};

use crate::ldap_clients::directory::{AMY, BOB, DISABLED, Directory};

/// What keeps the instance private, and spares failed logins their delay. `@` stands for its folder.
const PRIVATE: &str = "
protocols = imap
listen = 127.0.0.1
ssl = no
base_dir = @/dovecot
state_dir = @/dovecot-state
log_path = /dev/stderr
mail_location = maildir:@/mail/%u
auth_failure_delay = 0
auth_username_chars =
service anvil {
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
";

pub struct Dovecot {
    process: Process,
    pub port: u16,
}

impl Dovecot {
    pub fn start(directory: &Directory) -> Self {
        let site = &directory.site;
        let folder = site.path(".").display().to_string();
        let port = free_port();
        let config = PRIVATE.replace('@', &folder)
            + &directory.snippet("passdb {").replace("/etc/dovecot", &folder)
            + &format!("service imap-login {{\ninet_listener imap {{\nport = {port}\n}}\n}}\n");
        site.write("dovecot.conf", config);
        site.write("rosterd-ldap.conf", directory.snippet("auth_bind"));
        run(&mut site.program("install", &["-d", "-m", "1777", "mail"]), b"").ok();
        let mut command = site.program("/usr/sbin/dovecot", &["-F", "-c", "dovecot.conf"]);
        let mut process = Process::start(&mut command, site.path("dovecot.log"));
        process.await_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, port }
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.process.stop();
        }
    }
}

#[test]
#[ignore = "needs root and dovecot-ldap"]
fn dovecot_logs_users_in_and_finds_their_homes_and_quotas() {
    let directory = Directory::with_users();
    let site = &directory.site;
    let dovecot = Dovecot::start(&directory);
    let doveadm = |args: &[&str]| -> Ran {
        run(site.program("doveadm", &["-c", "dovecot.conf"]).args(args), b"")
    };
    let assert_refused = |user: &str, password: &str| {
        let said = doveadm(&["auth", "test", user, password]).out;
        assert!(said.contains("auth failed") && !said.contains("temp"), "{said}");
    };
    for user in [AMY, "Amy@Example.org", BOB] {
        Imap::log_in(dovecot.port, user, "secret").ok("SELECT INBOX");
    }
    let fields = doveadm(&["user", AMY]).ok();
    assert_has(&fields, &[&directory.home(42001), "42001", "43000", "*:bytes=1048576"]);
    assert_eq!(doveadm(&["user", "*"]).ok(), format!("{AMY}\n{BOB}\neve@example.net"));
    doveadm(&["user", DISABLED]).fails(67, &[]);
    assert_refused(DISABLED, "secret");
    assert_refused("nobody@example.org", "secret");

    site.run_with(&["user", "passwd", AMY, "--password-stdin"], "correct horse").ok();
    assert_refused(AMY, "secret");
    doveadm(&["auth", "test", AMY, "correct horse"]).ok();
}
