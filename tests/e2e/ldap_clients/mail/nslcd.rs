//! nslcd with its NSS and PAM modules. They run in a mount namespace of their own, so the system's
//! socket and settings stay as they are.

use rosterd_tests::{Process, Ran, assert_has, run};

use super::unpacked;
use crate::ldap_clients::directory::{AMY, DISABLED, Directory};

const START: &str = "
mount -t tmpfs tmpfs /run
install -d -o nslcd /run/nslcd
mount --bind nslcd.conf /etc/nslcd.conf
mount --bind nsswitch.conf /etc/nsswitch.conf
mount --bind pam.d /etc/pam.d
exec /usr/sbin/nslcd --debug
";

#[test]
#[ignore = "needs root and nslcd"]
fn nslcd_gives_users_and_groups_and_checks_and_changes_passwords() {
    let directory = Directory::with_users();
    let site = &directory.site;
    // They are copied, since an ordinary user may be unable to read the project's folder.
    let libraries = site.path("libraries");
    let originals = unpacked(&format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    run(site.program("cp", &["-R"]).args([&originals, &libraries]), b"").ok();
    let module = libraries.join("security/pam_ldap.so");
    let rule = |kind| format!("{kind} required {}\n", module.display());
    site.write("pam.d/login", ["auth", "account", "password"].map(rule).concat());
    site.write("nsswitch.conf", directory.snippet("passwd: files"));
    let config = site.write("nslcd.conf", directory.snippet("binddn"));
    run(site.program("chmod", &["600"]).arg(config), b"").ok();
    let arguments = ["--mount", "--propagation", "private", "sh", "-ec", START];
    let mut nslcd =
        Process::start(&mut site.program("unshare", &arguments), site.path("nslcd.log"));
    nslcd.await_ready(|process| process.log().contains("accepting connections"));
    let inside = |command: &[&str], input: &str| -> Ran {
        let mut nsenter =
            site.program("nsenter", &["--mount", "--target", &nslcd.id().to_string()]);
        run(nsenter.args(command).env("LD_LIBRARY_PATH", &libraries), input.as_bytes())
    };

    let amy = format!("{AMY}:*:42001:43000:Amélie Ray:{}:/bin/sh", directory.home(42001));
    assert_eq!(inside(&["getent", "passwd", AMY], "").ok(), amy);
    assert_eq!(inside(&["getent", "passwd", "42001"], "").ok(), amy);
    let everyone = inside(&["getent", "passwd"], "").ok();
    assert_has(&everyone, &[&amy, "eve@example.net"]);
    assert!(!everyone.contains(DISABLED), "{everyone}");
    assert_eq!(inside(&["getent", "group", "editors"], "").ok(), format!("editors:*:43001:{AMY}"));
    assert_eq!(inside(&["id", "-Gn", AMY], "").ok(), "staff editors");

    let log_in = |user, password: &str| {
        inside(&["pamtester", "login", user, "authenticate", "acct_mgmt"], &format!("{password}\n"))
    };
    log_in(AMY, "secret").ok();
    log_in(AMY, "wrong").fails(1, &["Authentication failure"]);
    log_in(DISABLED, "secret").fails(1, &["User not known"]);
    let typed = "secret\ncorrect horse\ncorrect horse\n";
    let as_amy = ["setpriv", "--reuid=42001", "--regid=43000", "--clear-groups"];
    inside(&[as_amy, ["pamtester", "login", AMY, "chauthtok"]].concat(), typed).ok();
    assert!(directory.accepts(AMY, "correct horse"));
    log_in(AMY, "secret").fails(1, &["Authentication failure"]);
}
