//! The Debian package, and starting under systemd.

use std::os::unix::net::UnixDatagram;

use rosterd_tests::{Client, Process, Site, assert_has, binary, root, run};

use super::RESP;

#[test]
#[ignore = "needs systemd's tools"]
fn a_client_that_connects_first_starts_the_server_which_says_when_it_is_ready() {
    let site = Site::default();
    site.write("a.yaml", format!("plugins: [{RESP}]"));
    let notices = UnixDatagram::bind(site.path("notify")).unwrap();
    let mut activate = site.program("systemd-socket-activate", &[]);
    activate
        .args(std::env::var_os("ROSTERD_PLUGIN_DIR").map(|_| "--setenv=ROSTERD_PLUGIN_DIR"))
        .arg("-E");
    activate
        .arg(format!("NOTIFY_SOCKET={}", site.path("notify").display()))
        .arg("-l")
        .arg(site.path("a.sock"));
    let mut server = Process::start(
        activate.arg(binary()).args(["--config", "a.yaml", "serve"]),
        site.path("log"),
    );
    server.await_log("Listening on");
    assert_eq!(Client::unix(&site.path("a.sock")).unwrap().ask(&["PING"]), "PONG");
    let mut notice = [0; 7];
    notices.recv(&mut notice).unwrap();
    assert_eq!((&notice, server.stop(), site.path("a.sock").exists()), (b"READY=1", 0, true));
}

#[test]
#[ignore = "needs dpkg and systemd's tools"]
fn the_debian_package_has_hardened_units_and_a_manual() {
    let site = Site::default();
    run(
        site.program(root().join("packaging/build-deb.sh"), &[])
            .arg(site.path(""))
            .env("ROSTERD_BIN", binary())
            .env("DPKG_DEB_COMPRESSOR_LEVEL", "1"),
        b"",
    )
    .ok();
    run(&mut site.program("sh", &["-c", "dpkg -x rosterd_*.deb tree"]), b"").ok();
    assert!(
        ["man/man1/rosterd-user-add.1.gz", "bash-completion/completions/rosterd"]
            .iter()
            .all(|file| site.path("tree/usr/share").join(file).exists())
    );
    let maintainer =
        run(&mut site.program("sh", &["-c", "dpkg -f rosterd_*.deb Maintainer"]), b"").ok();
    assert!(maintainer.contains('@') && maintainer.ends_with('>'), "{maintainer}");
    let exposure =
        ["security", "--offline=true", "--threshold=25", "tree/lib/systemd/system/rosterd.service"];
    run(&mut site.program("systemd-analyze", &exposure), b"").ok();
    // It would block `openat2`, and with that every FTP login.
    assert!(!site.read(exposure[3]).contains("RestrictSUIDSGID="));
    site.write(
        "moved.yaml",
        site.read("tree/etc/rosterd/rosterd.yaml").replace("/var/lib/rosterd/", ""),
    );
    site.ok(&["set", "/users/amy", ""]);
    site.ok(&["--config", "moved.yaml", "check"]);
}

#[test]
fn a_server_that_does_not_start_leaves_the_package_installed() {
    let site = Site::default();
    // These stand in for the system's commands, and the site's folder for that of a running systemd.
    let commands = "adduser() { :; }; systemctl() { :; }; deb_systemd_invoke() { return 1; }";
    let script = std::fs::read_to_string(root().join("packaging/debian/postinst"))
        .unwrap()
        .replace("deb-systemd-invoke", "deb_systemd_invoke")
        .replace("/run/systemd/system", ".");
    let script = format!("{commands}\n{script}");
    let ran = run(&mut site.program("sh", &["-c", &script, "postinst", "configure", "0.1.0"]), b"");
    assert_has(&ran.err, &["did not start", "journalctl -u rosterd"]);
    assert_eq!(ran.status, 0);
}
