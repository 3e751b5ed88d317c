//! Promise 3: a revoked login is revoked everywhere.

use rosterd_tests::{
    Client, Doors,
    Said::{self, No, Yes},
    Site, assert_has, http_call,
};
use rustix::process::Signal;

use super::{OLD, user};

#[test]
fn a_revoked_login_is_revoked_at_once_on_a_warm_server_even_a_paused_one() {
    let site = Site::default();
    user(&site, "amy", "");
    let (a, b) = (Doors::open(&site, "a", ""), Doors::open(&site, "b", ""));
    let http =
        |request, body| assert_has(&http_call(&a.socket("http"), request, "", body), &["204"]);
    let resp = |command: &[&str]| assert!(["1", "OK"].contains(&a.server.ask(command).as_str()));
    let revocations: [(&dyn Fn(), Said); 9] = [
        (
            &|| {
                drop(
                    site.run_with(&["user", "passwd", "amy", "--password-stdin"], "new password")
                        .ok(),
                )
            },
            Yes,
        ),
        (&|| drop(site.ok(&["user", "disable", "amy"])), No),
        (&|| drop(site.ok(&["user", "del", "amy"])), No),
        (&|| resp(&["PASSWD", "amy", "old", "new password"]), Yes),
        (&|| resp(&["SET", "/groups/staff/disabled", "true"]), No),
        (&|| resp(&["DEL", "/users/amy"]), No),
        (&|| http("POST /v1/password", r#"{"user": "amy", "new": "new password"}"#), Yes),
        (&|| http("PUT /v1/tree/users/amy/expires", "1"), No),
        (&|| http("DELETE /v1/tree/users/amy", ""), No),
    ];
    for (number, (revoke, new)) in revocations.into_iter().enumerate() {
        // Each round has a hash of its own, and so a count of failures of its own.
        site.run_with(&["user", "del", "amy"], "");
        site.run_with(&["user", "add", "amy", "--password-stdin"], "old").ok();
        site.ok(&["set", "/groups", "--json", "{}"]);
        site.ok(&["set", "/users/amy/groups/1", "staff"]);
        assert_eq!([a.login("amy", "old"), b.login("amy", "old")], [Yes, Yes]);
        let mut waiting = Client::unix(&b.server.socket).unwrap();
        if number % 2 == 0 {
            b.server.signal(Signal::STOP);
        }
        revoke();
        // Sent while it is paused, so that it is the first thing that the server sees.
        waiting.0.send_packed_command(b"LOGIN amy old\r\n").unwrap();
        b.server.signal(Signal::CONT);
        assert_eq!(waiting.receive(), "0", "revocation {number}");
        if new == Yes {
            assert_eq!(
                [b.login("amy", "new password"), b.login("amy", "old"), a.login("amy", "old")],
                [Yes, No, No]
            );
        } else {
            assert_eq!(b.from("127.0.0.1", "smtp", "amy", "old"), No, "revocation {number}");
        }
    }
}

#[test]
fn a_hand_edit_of_a_file_revokes_within_100_ms() {
    let site = Site::on("plaintext:users.conf");
    site.write("users.conf", format!("[users/amy]\npassword = {OLD}\n"));
    let doors = Doors::open(&site, "a", "");
    assert_eq!(doors.login("amy", "old"), Yes);
    site.write("users.conf", format!("[users/amy]\npassword = {OLD}\ndisabled = yes\n"));
    std::thread::sleep(std::time::Duration::from_millis(101));
    assert_eq!(doors.login("amy", "old"), No);
}
