//! What is particular to SFTP: keys, writes at any offset, and its clients.

use std::os::unix::fs::MetadataExt;

use rosterd_tests::assert_has;

use super::*;

fn port(pair: &Pair) -> u16 {
    pair.sftp_ports.unwrap()[0]
}

fn login(pair: &Pair) -> Sftp {
    Sftp::login(&pair.site, port(pair), "amy").unwrap()
}

/// A pair, and the local file `local`, which is larger than a channel's window.
fn with_local_file() -> Pair {
    let pair = Pair::with_sftp(json!({"amy": {"quota": {"bytes": 100 * MB}}}), "");
    pair.site.write("local", Vec::from_iter((0..5 * MB).map(|n| (n % 251) as u8)));
    pair
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_key_login_obeys_the_rules_and_ends_when_its_key_is_removed() {
    let pair = Pair::with_sftp(json!({"amy": {}, "bob": {"services": ["ftp"]}, "cy": {}}), "");
    let own_key = pair.site.read("id.pub");
    let other_keys = ["rsa", "ecdsa"].map(|kind| pair.site.make_ssh_key(kind, kind));
    let mut amy = login(&pair);
    wait_until("the login is noted", || {
        pair.site.run(&["get", "/users/amy/last_login"]).status == 0
    });
    assert!(Sftp::login(&pair.site, port(&pair), "bob").is_none());
    pair.servers[0].await_log("service=\"sftp\" user=\"bob\": refused by `services`");

    pair.set("/groups/staff/fullname", json!("Staff"));
    pair.site.store_unchecked("/groups", &json!({"staff": {"publickeys": [own_key]}}).to_string());
    pair.set("/users/amy/groups", json!(["staff"]));
    pair.set("/users/amy/publickeys", json!(other_keys));
    wait_until("the session has ended", || amy.request(1, &[]).is_err());
    assert!(Sftp::login(&pair.site, port(&pair), "amy").is_none());
    for kind in ["rsa", "ecdsa"] {
        let mut sftp = pair.site.openssh("sftp", port(&pair));
        run(sftp.args(["-i", kind, "-b", "-", "amy@127.0.0.1"]), b"pwd").ok();
    }

    let restricted = format!("from=\"192.0.2.1\" {own_key}");
    pair.site.run(&["set", "/users/cy/publickeys/-", &restricted]).fails(2, &["no options"]);
    let mut client = Client::unix(&pair.site.path("0.sock")).unwrap();
    assert_has(&client.ask(&["SET", "/users/cy/publickeys/2", &other_keys[0]]), &["secrets"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn servers_share_a_host_key_and_offer_nothing_but_sftp() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let key = pair.site.path("root/.rosterd/sftp/host_key");
    assert_eq!(key.metadata().unwrap().mode() & 0o777, 0o600);
    let described = run(pair.site.program("ssh-keygen", &["-lf"]).arg(key), b"").ok();
    for server in &pair.servers {
        assert_has(&server.log(), &[described.split(' ').nth(1).unwrap()]);
    }

    let own_port = format!("127.0.0.1:{}", pair.ports[0]);
    for (request, refusal) in [
        (&["touch ran"][..], "exec request failed"),
        (&["-T"], "shell request failed"),
        (&["-s", "other"], "subsystem request failed"),
        (&["-W", &own_port], "forwarding failed"),
        (
            &["-N", "-o", "ExitOnForwardFailure=yes", "-R", &format!("0:{own_port}")],
            "forwarding failed",
        ),
    ] {
        let mut ssh = pair.site.openssh("ssh", port(&pair));
        run(ssh.arg("amy@127.0.0.1").args(request), b"").fails(255, &[refusal]);
    }
    let mut amy = login(&pair);
    assert_eq!(amy.make_link(b"/", b"link").unwrap_err(), "Failed: permission denied");
    assert_eq!(amy.request(3, &[&[0, 0, 9]]).unwrap_err(), "The request is cut short");
    assert_eq!(amy.request(99, &[]).unwrap_err(), "That is not offered");
    assert_eq!(amy.request(6, &[&vec![0; MB]]).unwrap_err(), "The connection is closed");

    pair.site.make_ssh_key("rsa", "rsa");
    pair.site.write(
        "rsa.yaml",
        "plugins: [{name: sftp, listen: '127.0.0.1:1', root: root, host_key: rsa}]",
    );
    pair.site.run(&["--config", "rsa.yaml", "check"]).fails(2, &["RSA"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn any_series_of_writes_gives_the_file_that_a_disk_would_and_mints_no_credits() {
    let pair =
        Pair::with_sftp(json!({"amy": {"ratio": {"global": 1}, "quota": {"bytes": MB}}}), "");
    let mut amy = login(&pair);
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = Vec::new();
    for _ in 0..40 {
        let truncates = random.u8(..6) == 0;
        if truncates {
            model.clear();
        }
        let flags = Sftp::WRITE | Sftp::CREATE | if truncates { Sftp::TRUNCATE } else { 0 };
        let handle = amy.open(b"file", flags).unwrap();
        for _ in 0..random.u8(..5) {
            let offset = if random.bool() { model.len() } else { random.usize(..model.len() + 20) };
            if random.u8(..5) == 0 {
                amy.set_size(&handle, offset as u64).unwrap();
                model.resize(offset, 0);
            } else {
                let bytes = vec![random.u8(1..); random.usize(1..30)];
                amy.write(&handle, offset, &bytes).unwrap();
                model.resize(model.len().max(offset + bytes.len()), 0);
                model[offset..offset + bytes.len()].copy_from_slice(&bytes);
            }
            assert_eq!(amy.size(b"file"), Ok(model.len() as u64));
        }
        amy.close(&handle).unwrap();
        assert_eq!(std::fs::read(pair.site.path("root/amy/file")).unwrap(), model);
    }
    assert_settled(&pair, &[("file", model.len())]);
    assert!(pair.sum("/users/amy/credits/*").parse::<usize>().unwrap() <= model.len());
    amy.delete(b"file").unwrap();

    // A hole counts for the quota, and earns nothing.
    let handle = amy.open(b"sparse", Sftp::WRITE | Sftp::CREATE).unwrap();
    assert_has(&amy.write(&handle, MB, b"x").unwrap_err(), &["quota"]);
    assert!(amy.close(&handle).is_err());
    assert_settled(&pair, &[]);
    assert_eq!(pair.sum("/users/amy/credits/*"), "0");
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_open_file_can_be_read_back_and_renamed_but_not_written_over_without_the_right() {
    let bob = json!({"ftp": {"home": "amy"}, "rights": ["upload"]});
    let pair = Pair::with_sftp(json!({"amy": {}, "bob": bob}), "");
    let mut amy = login(&pair);
    let handle = amy.open(b"a", Sftp::READ | Sftp::WRITE | Sftp::CREATE | Sftp::EXCLUSIVE).unwrap();
    amy.write(&handle, 0, b"1234").unwrap();
    assert_eq!(amy.read(&handle, 1, 2).unwrap(), b"23");
    amy.rename(b"a", b"b").unwrap();
    amy.write(&handle, 3, b"xy").unwrap();
    assert_eq!(amy.read(&handle, 0, 9).unwrap(), b"123xy");
    amy.close(&handle).unwrap();
    assert!(amy.open(b"b", Sftp::WRITE | Sftp::CREATE | Sftp::EXCLUSIVE).is_err());
    assert_settled(&pair, &[("b", 5)]);

    let mut bob = Sftp::login(&pair.site, port(&pair), "bob").unwrap();
    bob.send(b"own", 0, b"1234").unwrap();
    assert_has(&bob.send(b"own", 0, b"x").unwrap_err(), &["denied"]);
    let handle = bob.open(b"own", Sftp::READ | Sftp::WRITE).unwrap();
    assert_has(&bob.read(&handle, 0, 4).unwrap_err(), &["denied"]);
    assert_has(&bob.set_size(&handle, 1).unwrap_err(), &["denied"]);
    assert_eq!(pair.site.read("root/amy/own"), "1234");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_part_of_a_file_costs_only_what_was_read() {
    let pair =
        Pair::with_sftp(json!({"amy": {"ratio": {"global": 1}, "credits": {"global": 1000}}}), "");
    pair.site.write("root/amy/file", [0; 1000]);
    let mut amy = login(&pair);
    let handle = amy.open(b"file", Sftp::READ).unwrap();
    for offset in [200, 0, 0] {
        assert_eq!(amy.read(&handle, offset, 100).unwrap().len(), 100);
    }
    drop(amy);
    pair.await_sum("/users/amy/credits/global", 700);
    assert_eq!(pair.sum("/users/amy/stats/**/filesdownloaded"), "0");
}

#[test]
#[ignore = "needs OpenSSH and PuTTY"]
fn sftp_scp_and_putty_transfer_and_resume() {
    let pair = with_local_file();
    pair.site.write("half", &std::fs::read(pair.site.path("local")).unwrap()[..MB]);
    pair.site.write("root/amy/copied", vec![9; 6 * MB]);
    let batch = "mkdir d\ncd d\nput half a\nreput local a\nrename a b\nput -f -p local c\nreget b half\nls -l\ndf";
    let mut sftp = pair.site.openssh("sftp", port(&pair));
    let shown = run(sftp.args(["-b", "-", "amy@127.0.0.1"]), batch.as_bytes()).ok();
    assert_has(&shown, &[" 5000000 ", " 97660 "]);
    for files in [["local", "amy@127.0.0.1:copied"], ["amy@127.0.0.1:~/d/c", "got"]] {
        run(pair.site.openssh("scp", port(&pair)).arg("-p").args(files), b"").ok();
    }

    let log = pair.servers[0].log();
    let fingerprint = log.split_whitespace().find(|word| word.starts_with("SHA256:")).unwrap();
    let login =
        format!("-batch -P {} -pw {PASSWORD} -hostkey {fingerprint} amy@127.0.0.1", port(&pair));
    pair.site.write("batch", "put local putty\nget putty from-putty\nls\n");
    let mut psftp = pair.site.program("psftp", &["-b", "batch"]);
    assert_has(
        &run(psftp.args(login.split(' ')).env("HOME", pair.site.path("")), b"").ok(),
        &["copied"],
    );
    assert_same_as_local(&pair, &["root/amy/d/b", "root/amy/copied", "half", "got", "from-putty"]);
    assert_eq!(pair.sum("/users/amy/usage/**"), (20 * MB).to_string());
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_wrong_password_can_be_typed_again() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let script = "#!/bin/sh\nif [ -e asked ]; then echo secret; else touch asked; echo wrong; fi";
    run(&mut pair.site.program("install", &["/dev/stdin", "ask"]), script.as_bytes()).ok();
    let mut sftp =
        pair.site.program("sftp", &["-o", "BatchMode=no", "-o", "PubkeyAuthentication=no"]);
    sftp.args(pair.site.openssh("sftp", port(&pair)).get_args()).arg("amy@127.0.0.1");
    sftp.env("SSH_ASKPASS", "./ask").env("SSH_ASKPASS_REQUIRE", "force");
    assert_has(&run(&mut sftp, b"pwd").ok(), &["directory: /"]);
    pair.servers[0].await_log("service=\"sftp\" user=\"amy\": wrong password");
}

#[test]
#[ignore = "needs OpenSSH and paramiko"]
fn paramiko_logs_in_with_a_password_and_asks_for_a_whole_file_at_once() {
    let pair = with_local_file();
    let script = r#"
import paramiko, sys
transport = paramiko.Transport(("127.0.0.1", int(sys.argv[1])))
transport.connect(username="amy", password="secret")
sftp = paramiko.SFTPClient.from_transport(transport)
sftp.put("local", "file")
sftp.get("file", "got")
print(*sftp.listdir())
transport.close()
"#;
    let mut python =
        pair.site.program("/usr/bin/python3", &["-c", script, &port(&pair).to_string()]);
    assert_eq!(run(&mut python, b"").ok(), "file");
    assert_same_as_local(&pair, &["root/amy/file", "got"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn writes_through_two_handles_of_one_file_all_arrive() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let mut amy = login(&pair);
    let handles = [0, 1].map(|_| amy.open(b"file", Sftp::WRITE | Sftp::CREATE).unwrap());
    for (handle, offset, bytes) in [(0, 0, b"aa"), (1, 2, b"bb"), (0, 4, b"cc"), (1, 1, b"dd")] {
        amy.write(&handles[handle], offset, bytes).unwrap();
    }
    for handle in handles {
        amy.close(&handle).unwrap();
    }
    assert_eq!(pair.site.read("root/amy/file"), "addbcc");
    assert_settled(&pair, &[("file", 6)]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_upload_that_is_stored_in_parts_is_reported_once_at_its_close() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "transfer_log: xferlog");
    let mut amy = login(&pair);
    let handle = amy.open(b"file", Sftp::WRITE | Sftp::CREATE).unwrap();
    amy.write(&handle, 0, b"12").unwrap();
    amy.request(200, &[b"\0\0\0\x11fsync@openssh.com\0\0\0\x08", &handle]).unwrap();
    amy.write(&handle, 2, b"34").unwrap();
    amy.open(b"file", Sftp::READ).unwrap();
    amy.write(&handle, 4, b"56").unwrap();
    amy.rename(b"file", b"final").unwrap();
    assert_eq!(pair.site.read("xferlog"), "");
    amy.close(&handle).unwrap();

    let log = pair.site.read("xferlog");
    assert_eq!(log.lines().count(), 1);
    assert_has(&log, &[" 127.0.0.1 6 ", "/amy/final ", "* c"]);
    pair.servers[0].await_log("uploaded \"/amy/final\", 6 bytes");
    assert_eq!(pair.servers[0].log().matches("uploaded").count(), 1);
    assert_eq!(pair.sum("/users/amy/stats/**/filesuploaded"), "1");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_connection_keeps_only_so_many_listed_items_in_memory() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let file = pair.site.write("root/amy/0", "");
    for number in 1..20_000 {
        std::fs::hard_link(&file, file.with_file_name(number.to_string())).unwrap();
    }
    let open_home = |client: &mut Sftp| client.request(11, &[b"\0\0\0\x01/"]);
    let mut amy = login(&pair);
    let replies = Vec::from_iter((0..10).map(|_| open_home(&mut amy).unwrap()));
    assert_has(&open_home(&mut amy).unwrap_err(), &["too many"]);
    open_home(&mut login(&pair)).unwrap();
    amy.close(&replies[0][4..]).unwrap();
    open_home(&mut amy).unwrap();
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_download_goes_on_while_hundreds_of_requests_wait() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let content = Vec::from_iter((0..24 * MB).map(|n| (n % 251) as u8));
    pair.site.write("root/amy/large", &content);
    let mut sftp = pair.site.openssh("sftp", port(&pair));
    sftp.args(["-R", "512", "-B", "32768", "-b", "-", "amy@127.0.0.1"]);
    run(&mut sftp, b"get large copy").ok();
    assert!(std::fs::read(pair.site.path("copy")).unwrap() == content);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_change_of_owner_is_refused() {
    let pair = Pair::with_sftp(json!({"amy": {}}), "");
    let mut amy = login(&pair);
    amy.send(b"file", Sftp::WRITE | Sftp::CREATE, b"x").unwrap();
    let mut set_attributes = |numbers: &[u32]| {
        let attributes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes()));
        amy.request(9, &[b"\0\0\0\x04file", &attributes])
    };
    // The first number has the flags: 2 for a user and a group, and 4 for a mode.
    assert_has(&set_attributes(&[2, 1000, 1000]).unwrap_err(), &["denied"]);
    set_attributes(&[6, 1000, 1000, 0o640]).unwrap();
    assert_eq!(pair.site.path("root/amy/file").metadata().unwrap().mode() & 0o777, 0o640);
}
