//! ProFTPD's mod_ldap.

use std::{fs, net::TcpStream, os::unix::fs::MetadataExt};

use rosterd_tests::{Process, free_port, run};

use super::unpacked;
use crate::ldap_clients::directory::{AMY, BOB, DISABLED, Directory};

/// curl's exit status for a refused login.
const LOGIN_DENIED: i32 = 67;

fn start(directory: &Directory, port: u16) -> Process {
    let site = &directory.site;
    let config = format!(
        "ModulePath {}\nDefaultAddress 127.0.0.1\nSocketBindTight on\nPort {port}\nUseIPv6 off\n\
         UseReverseDNS off\nUser nobody\nGroup nogroup\nPidFile {}\nScoreboardFile off\n\
         DelayEngine off\nDelayTable none\nControlsEngine off\nWtmpLog off\nTransferLog none\n{}\
         LDAPQueryTimeout 60\n",
        unpacked("usr/lib/proftpd").display(),
        site.path("proftpd.pid").display(),
        directory.snippet("LDAPServer"),
    );
    let config = site.write("proftpd.conf", config);
    let mut command = site.program(unpacked("usr/sbin/proftpd"), &["--nodaemon", "--config"]);
    let mut process = Process::start(command.arg(config), site.path("proftpd.log"));
    process.await_ready(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

#[test]
#[ignore = "needs root and ProFTPD"]
fn proftpd_logs_users_in_to_their_homes_with_their_ids_and_groups() {
    let directory = Directory::with_users();
    let site = &directory.site;
    for uid in 42001..=42003 {
        site.write(&format!("homes/{uid}/hello.txt"), format!("for {uid}"));
    }
    // Only the group editors may write here.
    let options = ["-d", "-m", "770", "-g", "43001", "homes/42001/shared", "homes/42002/shared"];
    run(&mut site.program("install", &options), b"").ok();
    let port = free_port();
    let _proftpd = start(&directory, port);
    let curl = |user: &str, password: &str, path: &str, options: &[&str]| {
        let login = format!("{user}:{password}");
        let url = format!("ftp://127.0.0.1:{port}/%2F{path}");
        run(site.program("curl", &["-sS", "-u", &login, &url]).args(options), b"upload")
    };

    assert_eq!(curl(AMY, "secret", "hello.txt", &[]).ok(), "for 42001");
    assert_eq!(curl(BOB, "secret", "hello.txt", &[]).ok(), "for 42002");
    curl(AMY, "secret", "shared/new.txt", &["-T", "-"]).ok();
    let uploaded = fs::metadata(site.path("homes/42001/shared/new.txt")).unwrap();
    assert_eq!((uploaded.uid(), uploaded.gid()), (42001, 43000));
    assert_ne!(curl(BOB, "secret", "shared/new.txt", &["-T", "-"]).status, 0);
    for (user, password) in [(AMY, "wrong"), (AMY, ""), (DISABLED, "secret"), ("a*", "secret")] {
        curl(user, password, "hello.txt", &[]).fails(LOGIN_DENIED, &[]);
    }
}
