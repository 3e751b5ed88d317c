//! Who may log in, where they can go, and what they may do there.

use std::{io::Write, os::unix::fs::symlink};

use rosterd_tests::{Database, Engine, assert_has};

use super::*;

#[test]
fn no_path_symlink_or_name_leads_out_of_the_home() {
    let outcasts = ["..", "a/b", ".rosterd", "far", "up", "linked"];
    let pair = Pair::new(json!({
        "amy": {}, "..": {}, "a/b": {}, ".rosterd": {}, "linked": {},
        "far": {"ftp": {"home": "@2"}}, "up": {"ftp": {"home": "@/../outside"}},
        "pure": {"ftp": {"home": "@/bob/./"}},
    }));
    let secret = pair.site.write("outside/secret", "x");
    pair.site.write("root/bob/secret", "bob's");
    let mut amy = pair.login(0, "AMY");
    symlink(pair.site.path("outside"), pair.site.path("root/linked")).unwrap();
    symlink("../bob", pair.site.path("root/amy/door")).unwrap();
    symlink(&secret, pair.site.path("root/amy/window")).unwrap();
    for path in
        ["../bob/secret", "/../bob/secret", "door/secret", "window", secret.to_str().unwrap()]
    {
        assert_eq!(amy.fetch(&format!("RETR {path}")), Err("550".into()), "{path}");
        assert_eq!(amy.send(&format!("STOR {path}"), b"mine"), "550", "{path}");
        for command in ["SIZE", "DELE", "RNFR"] {
            amy.expect(&format!("{command} {path}"), "550");
        }
    }
    amy.expect("CWD door", "550");
    amy.expect("RMD /", "550");
    assert_eq!(amy.fetch("NLST .."), Ok(Vec::new()));
    assert_eq!(pair.site.read("outside/secret"), "x");
    assert_eq!(pair.login(1, "pure").fetch("RETR secret").unwrap(), b"bob's");
    for user in outcasts {
        assert_has(&Ftp::connect(pair.ports[0]).unwrap().try_login(user, PASSWORD), &["530"]);
    }
    assert_has(&Ftp::connect(pair.ports[0]).unwrap().try_login("amy", "wrong"), &["530"]);
}

#[test]
fn rights_come_from_the_user_or_a_group_and_apply_at_once() {
    let pair = Pair::new(json!({"amy": {"groups": ["guests"]}, "typo": {"rights": ["lsit"]}}));
    pair.site.write("root/amy/old", "x");
    let mut amy = pair.login(0, "amy");
    let allowed = |amy: &mut Ftp| {
        let mut moved = |from, to| amy.ask(from).starts_with("350") && amy.ask(to).starts_with('2');
        let renamed = moved("RNFR old", "RNTO older") && moved("RNFR older", "RNTO old");
        pair.site.write("root/amy/doomed", "x");
        let name = fastrand::u64(..);
        let tried = [
            ("list", amy.fetch("LIST").is_ok()),
            ("download", amy.fetch("RETR old").is_ok()),
            ("upload", amy.send(&format!("STOR f{name}"), b"x") == "226"),
            ("overwrite", amy.send("STOR old", b"x") == "226"),
            ("delete", amy.ask("DELE doomed").starts_with('2')),
            ("rename", renamed),
            ("mkdir", amy.ask(&format!("MKD d{name}")).starts_with('2')),
        ];
        Vec::from_iter(tried.iter().filter(|right| right.1).map(|right| right.0)).join(" ")
    };
    assert_eq!(allowed(&mut amy), "list download upload overwrite delete rename mkdir");
    for right in ["list", "download", "upload", "delete", "rename", "mkdir"] {
        pair.set("/groups/guests/rights", json!([right]));
        assert_eq!(allowed(&mut amy), right);
    }
    for nothing in [json!(["none"]), json!("")] {
        pair.set("/users/amy/rights", nothing);
        assert_eq!(allowed(&mut amy), "");
    }
    assert_has(&Ftp::connect(pair.ports[0]).unwrap().try_login("typo", PASSWORD), &["530"]);
    pair.servers[0].await_log("lsit");
}

#[test]
fn deleting_or_disabling_a_user_ends_their_connections_on_every_server() {
    let pair = Pair::new(json!({"amy": {}, "bob": {}, "cy": {"groups": ["temps"]}, "dee": {}}));
    let mut bystander = pair.login(0, "dee");
    for (user, command) in [
        ("amy", &["user", "disable", "amy"][..]),
        ("bob", &["user", "del", "bob"]),
        ("cy", &["set", "/groups/temps/disabled", "yes"]),
    ] {
        let mut clients = [0, 1].map(|server| pair.login(server, user));
        let _data = (user == "amy").then(|| pair.half_upload(&mut clients[0], "late", MB));
        pair.site.ok(command);
        assert_eq!(clients.each_mut().map(Ftp::reply), ["", ""], "{user}");
        wait_until("the upload is gone", || pair.on_disk(user).is_empty());
    }
    bystander.expect("NOOP", "200");
}

#[test]
fn a_new_password_ends_the_sessions_of_the_old_one_and_an_upgraded_hash_does_not() {
    let pair = Pair::new(json!({"amy": {}}));
    let mut old_sessions = [0, 1].map(|server| pair.login(server, "amy"));
    wait_until("a login has upgraded the hash", || {
        pair.login(0, "amy");
        !pair.site.ok(&["get", "/users/amy/password"]).starts_with("{PLAIN}")
    });
    let phone = pair.site.ok(&["user", "app-password", "add", "amy", "phone"]);
    pair.set("/users/amy/fullname", json!("Amy"));
    let mut phone_session = Ftp::login(pair.ports[0], "amy", &phone);
    for session in &mut old_sessions {
        assert_eq!(session.send("STOR file", b"x"), "226");
    }

    pair.site.run_with(&["user", "passwd", "amy", "--password-stdin"], "correct horse").ok();
    let mut new_session = Ftp::login(pair.ports[0], "amy", "correct horse");
    assert_eq!(old_sessions.each_mut().map(Ftp::reply), ["", ""]);
    assert_eq!(phone_session.send("STOR file", b"x"), "226");

    pair.site.ok(&["user", "app-password", "del", "amy", "phone"]);
    assert_eq!(phone_session.reply(), "");
    assert_eq!(new_session.send("STOR file", b"x"), "226");
}

#[test]
fn an_anonymous_user_who_does_not_exist_is_reported_at_the_start() {
    let pair = Pair::with_settings(json!({"guest": {}}), "anonymous: gest");
    pair.servers[0].await_log("`anonymous` names \"gest\", who is no user");
}

#[test]
fn a_shared_folder_that_would_refuse_every_login_is_not_stored() {
    let site = Site::default();
    for (name, path) in [("pub", "../pub"), ("pub", "a/.rosterd"), ("a~1b", "pub"), ("..", "pub")] {
        let field = format!("/groups/staff/ftp/folders/{name}");
        site.run(&["set", &field, path]).fails(2, &["a shared folder"]);
    }
    for path in ["shared/pub", "/srv/ftp/pub/", "./pub"] {
        site.ok(&["set", "/groups/staff/ftp/folders/pub", path]);
    }
}

#[test]
fn an_endless_line_ends_the_connection() {
    let pair = Pair::new(json!({"amy": {}}));
    let mut endless = TcpStream::connect(("127.0.0.1", pair.ports[0])).unwrap();
    assert!((0..64).any(|_| endless.write_all(&vec![b'a'; MB]).is_err()));
    let mut amy = pair.login(0, "amy");
    (0..200).for_each(|_| amy.expect(&format!("SIZE {}", "a/".repeat(500)), "550"));
}

#[test]
fn the_configuration_is_checked_without_a_trace() {
    let site = Site::default();
    site.ok(&["set", "/users/amy/fullname", "Amy"]);
    let check = |entry: &str| {
        site.write("site.yaml", format!("plugins: [{{name: ftp, root: root, {entry}}}]"));
        site.run(&["--config", "site.yaml", "check"])
    };
    check("listen: '0.0.0.0:2121'").fails(2, &["certificate", "clear_text"]);
    check("listen: '127.0.0.1:2121', umask: 089").fails(2, &["umask", "octal"]);
    check("listen: '127.0.0.1:2121', passive_ports: 9-1").fails(2, &["passive_ports"]);
    check("listen: '127.0.0.1:2121', certificate: no.pem, key: no.key").fails(2, &["no.pem"]);
    check("listen: '0.0.0.0:2121', clear_text: true").ok();
    assert!(!site.path("root").exists());
}

#[test]
fn a_read_only_listener_changes_no_file() {
    let (pair, port) = (Pair::new(json!({"amy": {}})), free_port());
    pair.site.write("root/amy/old", "x");
    let entry = format!("{{name: ftp, listen: '127.0.0.1:{port}', root: root, read_only: true}}");
    let _mirror = pair.site.serve_config("mirror", &format!("plugins: [{entry}]"));
    let mut amy = Ftp::login(port, "amy", PASSWORD);
    assert_eq!(amy.fetch("RETR old").unwrap(), b"x");
    assert_eq!(amy.send("STOR new", b"x"), "550");
    amy.expect("DELE old", "550");
    amy.expect("MKD new", "550");
    assert_eq!(pair.on_disk("amy"), files(&[("old", 1)]));
}

#[test]
fn a_frozen_mount_puts_uploads_off() {
    let (pair, port) = (Pair::new(json!({"amy": {}})), free_port());
    let entry = format!("{{name: ftp, listen: '127.0.0.1:{port}', root: root}}");
    let mounts = "mounts: {/: {store: 'sqlite:roster.db', frozen: true}}";
    let _frozen = pair.site.serve_config("frozen", &format!("{mounts}\nplugins: [{entry}]"));
    assert_eq!(Ftp::login(port, "amy", PASSWORD).send("STOR new", b"x"), "451");
    assert_eq!(pair.on_disk("amy"), []);
}

#[test]
#[ignore = "needs MariaDB and curl"]
fn in_an_outage_logins_wait_and_transfers_end_with_their_counters() {
    transfer_during_an_outage("256MiB");
}

#[test]
#[ignore = "needs MariaDB and curl"]
fn in_an_outage_transfers_end_with_their_counters_even_if_the_user_is_not_cached() {
    transfer_during_an_outage("1B");
}

fn transfer_during_an_outage(cache_size: &'static str) {
    let mut database = Database::new(Engine::MariaDb, &[]);
    let amy = json!({"quota": {"bytes": 100 * MB}, "ratio": {"global": 2}, "credits": {"global": 30 * MB}});
    let mut pair = Pair::on(Site::on(&database.url()), json!({"amy": amy}));
    pair.restart_with_cache_size(cache_size);
    pair.site.write("root/amy/big", vec![0; 30 * MB]);
    let [mut sender, mut fetcher] = [0, 1].map(|server| pair.login(server, "amy"));
    let mut upload = pair.half_upload(&mut sender, "new", MB);
    let mut download = fetcher.begin("RETR big");
    pair.await_sum("/users/amy/credits/global", 0);

    database.kill();
    // Each server's lease runs out by itself.
    for port in pair.ports {
        wait_until("logins are put off", || {
            Ftp::connect(port).unwrap().try_login("amy", PASSWORD).starts_with("421")
        });
    }
    assert_has(&pair.curl(1, "big", &["-v"]).err, &["< 421"]);
    upload.write_all(&vec![1; 9 * MB]).unwrap();
    assert_eq!(sender.end(upload), "226");
    assert_eq!(sender.fetch("NLST"), Err("451".into()));
    assert_eq!(std::io::copy(&mut download, &mut std::io::sink()).unwrap(), 30 * MB as u64);
    assert_eq!(fetcher.end(download), "226");

    database.start();
    pair.await_sum("/users/amy/credits/global", 20 * MB);
    pair.await_sum("/users/amy/stats/**/bytesuploaded", 10 * MB);
    pair.await_sum("/users/amy/stats/**/bytesdownloaded", 30 * MB);
    pair.await_sum("/users/amy/usage/**", 10 * MB);
    assert_eq!(pair.site.ok(&["get", "/files/~1amy~1new/owner"]), "amy");
    sender.expect("DELE new", "250");
    assert_eq!(pair.sum("/users/amy/credits/global"), "0");
}

#[test]
fn a_home_that_the_disk_cannot_give_is_not_called_a_wrong_password() {
    let pair = Pair::new(json!({"amy": {"ftp": {"home": "x".repeat(300)}}}));
    assert_has(&Ftp::connect(pair.ports[0]).unwrap().try_login("amy", PASSWORD), &["421"]);
    pair.servers[0].await_log("cannot be opened");
}

#[test]
fn any_line_gets_one_reply_and_reaches_nothing_outside_the_home() {
    let (pair, mut random) = (Pair::new(json!({"amy": {}})), fastrand::Rng::with_seed(7));
    pair.site.write("root/bob/a", "bob's");
    let verbs = "CWD CDUP PWD MKD RMD DELE RNFR RNTO SIZE MDTM MLST STAT SITE REST RETR LIST ABOR TYPE OPTS AUTH MFMT é ";
    let parts =
        ["a", "bob", "/", "/", "..", ".", " ", "-l", "*", "\"", "\r", "\0", "é", "9", ".message"];
    let mut amy = pair.login(0, "amy");
    for _ in 0..1500 {
        let argument =
            String::from_iter((0..random.u8(..6)).map(|_| random.choice(parts).unwrap()));
        let line =
            format!("{} {argument}", random.choice(Vec::from_iter(verbs.split(' '))).unwrap());
        let reply = amy.ask(&line);
        assert!(!reply.is_empty() && !reply.starts_with("451"), "{line:?}: {reply}");
    }
    amy.expect("SYST", "215");
    assert_eq!(pair.on_disk("bob"), files(&[("a", 5)]));
    assert_eq!(pair.site.path("root").read_dir().unwrap().count(), 3);
}
