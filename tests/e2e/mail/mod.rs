//! Real Postfix, Dovecot and Roundcube on rosterd, as `examples/mail` starts them, and Pure-FTPd.
//!
//! The tests hold for Dovecot 2.3 and 2.4 alike. `scripts/test-debian-13` runs them on the latter.

mod guides;
mod policy;
mod pure_ftpd;
mod roundcube;
mod sessions;
mod sieve;
mod system;
mod userdb;
mod web;

use std::process::Command;

use rosterd_tests::{MailSystem, run};

const STORE: &str = "sqlite:roster.db";
const AMY: &str = "amy@example.org";
const BOB: &str = "bob@example.org";
const STRANGER: &str = "stranger@example.com";

/// What is written one way for Dovecot 2.3 and another for 2.4.
fn by_version<'a>(for_2_3: &'a str, for_2_4: &'a str) -> &'a str {
    let version = run(Command::new("/usr/sbin/dovecot").arg("--version"), b"").ok();
    if version.starts_with("2.3.") { for_2_3 } else { for_2_4 }
}

fn set_password(mail: &MailSystem, user: &str, password: &str) {
    mail.site.ok(&["set", &format!("/users/{user}/password"), &format!("{{PLAIN}}{password}")]);
}
