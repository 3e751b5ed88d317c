//! Records in `/files`, messages, and resuming.

use rosterd_tests::assert_has;

use super::*;

#[test]
fn records_follow_a_rename_and_go_with_a_delete() {
    let pair = Pair::new(json!({"amy": {}, "bob": {"ftp": {"home": "amy"}}}));
    let (mut amy, mut bob) = (pair.login(0, "amy"), pair.login(1, "bob"));
    amy.expect("MKD a", "257");
    assert_eq!([amy.send("STOR a/é", b"123"), amy.send("STOR a2", b"1")], ["226", "226"]);
    pair.set("/files/~1amy~1a/message", json!("hello"));
    assert_eq!(bob.fetch("RETR a/é").unwrap(), b"123");
    for (from, to) in [("a/é", "a/中"), ("a", "b")] {
        bob.expect(&format!("RNFR {from}"), "350");
        bob.expect(&format!("RNTO {to}"), "250");
    }
    assert_eq!(pair.site.ok(&["ls", "/files"]), "/amy/a2\n/amy/b\n/amy/b/中");
    assert_eq!(pair.site.ok(&["get", "/files/~1amy~1b~1中/owner"]), "amy");
    assert_eq!(pair.sum("/files/~1amy~1b~1中/downloads"), "1");
    bob.expect("RMD b", "550");
    bob.expect("DELE b/中", "250");
    amy.expect("RMD b", "250");
    assert_eq!(pair.site.ok(&["ls", "/files"]), "/amy/a2");
    assert_eq!(["amy", "bob"].map(|user| pair.sum(&format!("/users/{user}/usage/**"))), ["1", "0"]);
}

#[test]
fn a_message_cannot_pass_for_a_reply() {
    let (pair, message) = (Pair::new(json!({"amy": {}})), "230 ok\r\nhi\r200 fine\n200 End");
    pair.site.write("root/amy/pub/226 done\n226 again", "");
    pair.set("/files/~1amy~1pub/message", json!(message));
    let mut amy = pair.login(0, "amy");
    let quoted = "200-Message:\r\n 230 ok\r\n hi 200 fine\r\n 200 End\r\n200 End\r\n";
    assert_eq!(amy.ask("SITE MESSAGE pub"), quoted);
    assert_eq!(amy.fetch("RETR .message"), Err("550".into()));
    amy.expect("CWD pub", "250");
    assert_eq!(amy.ask("SITE MESSAGE"), quoted);
    assert_eq!(amy.fetch("NLST").unwrap(), b".message\r\n");
    assert_eq!(amy.fetch("RETR .message").unwrap(), message.as_bytes());
    assert_eq!(amy.send("STOR .message", b"mine"), "553");
    assert_has(&amy.ask("STAT ."), &[" .message\r\n213 End"]);
    amy.expect("PWD", "257");
}

#[test]
fn the_offset_of_a_failed_transfer_never_shifts_the_next() {
    let pair = Pair::new(json!({"amy": {}}));
    pair.site.write("root/amy/file", "0123456789");
    let mut amy = pair.login(0, "amy");
    amy.expect("REST 4", "350");
    assert_eq!(amy.fetch("RETR file").unwrap(), b"456789");
    amy.expect("REST 4", "350");
    assert_eq!(amy.send("STOR missing", b"x"), "554");
    assert_eq!(amy.fetch("RETR file").unwrap(), b"0123456789");
    amy.expect("REST 10", "350");
    assert_eq!(amy.fetch("RETR file").unwrap(), b"");
    pair.await_sum("/users/amy/stats/**/bytesdownloaded", 16);
    assert_eq!(pair.sum("/users/amy/stats/**/filesdownloaded"), "2");
}

#[test]
fn a_broken_upload_can_be_resumed_but_replaces_nothing() {
    let pair = Pair::new(json!({"amy": {}}));
    let mut amy = pair.login(0, "amy");
    let break_upload = |amy: &mut Ftp, size| {
        let data = pair.half_upload(amy, "file", size);
        rustix::net::sockopt::set_socket_linger(&data, Some(Default::default())).unwrap();
        assert_eq!(amy.end(data), "426");
    };
    break_upload(&mut amy, 1000);
    assert_eq!(pair.on_disk("amy"), files(&[("file", 1000)]));
    amy.expect("REST 1000", "350");
    assert_eq!(amy.send("STOR file", &[2; 500]), "226");
    assert_eq!(amy.fetch("RETR file").unwrap(), [&[1; 1000][..], &[2; 500]].concat());
    let counters = ["usage/**", "stats/**/bytesuploaded", "stats/**/filesuploaded"];
    assert_eq!(counters.map(|name| pair.sum(&format!("/users/amy/{name}"))), ["1500", "1500", "1"]);

    // To resume this one would add the end of the new file to the old.
    break_upload(&mut amy, 2000);
    let mut again = pair.login(1, "amy");
    again.expect("REST 1500", "350");
    assert_eq!([again.send("STOR file", b"x"), again.send("APPE file", b"x")], ["554", "554"]);
    assert_eq!(pair.on_disk("amy"), files(&[("file", 1500)]));
    assert_eq!([again.send("STOR file", b"x"), again.send("APPE file", b"y")], ["226", "226"]);
    assert_eq!(again.fetch("RETR file").unwrap(), b"xy");
    assert_eq!(pair.on_disk(".rosterd/replacing"), []);
}

#[test]
fn a_client_that_aborts_or_vanishes_replaces_nothing() {
    let pair = Pair::new(json!({"amy": {}}));
    pair.site.write("root/amy/file", vec![0; 64 * MB]);
    let mut amy = pair.login(0, "amy");
    for data in [
        |pair: &Pair, amy: &mut Ftp| pair.half_upload(amy, "file", 1000),
        |_: &Pair, amy: &mut Ftp| amy.begin("RETR file"),
    ] {
        let _open = data(&pair, &mut amy);
        amy.abort();
        assert_eq!([amy.reply(), amy.reply()].map(|reply| reply[..3].to_owned()), ["426", "226"]);
    }
    let data = pair.half_upload(&mut amy, "file", 1000);
    drop(amy);
    drop(data);
    wait_until("the upload has ended", || pair.on_disk(".rosterd/uploads").is_empty());
    assert_eq!(pair.on_disk("amy"), files(&[("file", 64 * MB)]));
}

#[test]
fn an_upload_that_is_smaller_than_announced_can_be_resumed_but_replaces_nothing() {
    let pair = Pair::new(json!({"amy": {}}));
    let mut amy = pair.login(0, "amy");
    amy.expect("ALLO 10", "200");
    assert_eq!(amy.send("STOR file", b"0123"), "426");
    amy.expect("ALLO 10", "200");
    amy.expect("REST 4", "350");
    assert_eq!(amy.send("STOR file", b"456789"), "226");

    amy.expect("ALLO 10", "200");
    assert_eq!(amy.send("STOR file", b"new"), "426");
    assert_eq!(amy.fetch("RETR file").unwrap(), b"0123456789");

    amy.expect("TYPE A", "200");
    amy.expect("ALLO 3", "200");
    assert_eq!(amy.send("STOR text", b"a\r\n"), "226");
}

#[test]
fn quit_before_the_reply_lets_an_upload_finish() {
    let pair = Pair::new(json!({"amy": {}}));
    pair.site.write("root/amy/file", "old");
    let mut amy = pair.login(0, "amy");
    let data = pair.half_upload(&mut amy, "file", 1000);
    amy.say("QUIT");
    assert_eq!(amy.end(data), "226");
    assert_has(&amy.reply(), &["221 "]);
    assert_eq!(pair.on_disk("amy"), files(&[("file", 1000)]));

    // This client does not wait for the replies.
    let mut amy = pair.login(0, "amy");
    let data = pair.half_upload(&mut amy, "file", 2000);
    amy.say("QUIT");
    drop(amy);
    drop(data);
    wait_until("the upload has ended", || pair.on_disk(".rosterd/uploads").is_empty());
    assert_eq!(pair.on_disk("amy"), files(&[("file", 2000)]));
    assert_eq!(pair.sum("/users/amy/stats/**/filesuploaded"), "2");
}

#[test]
fn folders_options_and_patterns_mean_what_they_do_in_a_shell() {
    let pair = Pair::new(json!({"amy": {}}));
    for file in ["x.txt", "y.dat", "-l", "d/e/x.txt"] {
        pair.site.write(&format!("root/amy/{file}"), file);
    }
    let mut amy = pair.login(0, "amy");
    ["CWD d/e", "CWD ..", "CDUP"].iter().for_each(|command| amy.expect(command, "250"));
    for (command, reply) in [
        ("PWD", "257 \"/\""),
        ("MODE Z", "504"),
        ("OPTS X", "501"),
        ("MKD d", "550"),
        ("SIZE d", "550"),
    ] {
        amy.expect(command, reply);
    }
    for (command, expected) in [
        ("RETR x.txt", "x.txt"),
        ("NLST -a d", "d/e"),
        ("NLST -l", "-l"),
        ("NLST *.txt", "x.txt"),
        ("NLST d/e/?.*", "d/e/x.txt"),
        ("NLST d/e/x.txt", "d/e/x.txt"),
    ] {
        assert_eq!(String::from_utf8(amy.fetch(command).unwrap()).unwrap().trim_end(), expected);
    }
    for command in ["NLST no/*", "NLST x.txt/*"] {
        assert_eq!(amy.fetch(command), Err("550".into()));
    }
}
