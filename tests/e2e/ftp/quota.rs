//! Quotas across servers, and what a recount repairs.

use std::io::Write;

use super::*;

fn with_8_of_12_used() -> Pair {
    let pair = Pair::new(json!({"amy": {"quota": {"bytes": 12 * MB}}}));
    assert_eq!(pair.login(0, "amy").send("STOR old", &vec![0; 8 * MB]), "226");
    pair
}

#[test]
#[ignore = "needs curl"]
fn an_upload_over_the_quota_fails_and_leaves_nothing() {
    let pair = with_8_of_12_used();
    pair.site.write("large", vec![0; 30 * MB]);
    assert_ne!(pair.curl(1, "", &["-T", "large"]).status, 0);
    wait_until("the upload has ended", || pair.on_disk(".rosterd/uploads").is_empty());
    assert_settled(&pair, &[("old", 8 * MB)]);
}

#[test]
fn a_client_that_is_far_over_the_quota_is_told_so_while_it_still_sends() {
    let pair = with_8_of_12_used();
    let mut amy = pair.login(0, "amy");
    let mut data = amy.begin("STOR huge");
    data.write_all(&vec![0; 40 * MB]).unwrap();
    assert!(amy.reply().starts_with("552"));
    data.write_all(&vec![0; MB]).unwrap();
}

#[test]
fn of_two_racing_uploads_that_do_not_both_fit_exactly_one_succeeds() {
    let pair = with_8_of_12_used();
    let mut clients = [0, 1].map(|server| pair.login(server, "amy"));
    for _ in 0..10 {
        // Both get close to the quota, and then they pass it at the same moment.
        let mut first = pair.half_upload(&mut clients[0], "new0", 1_700_000);
        let mut second = pair.half_upload(&mut clients[1], "new1", 1_700_001);
        let codes = std::thread::scope(|scope| {
            let [a, b] = &mut clients;
            let finish = |client: &mut Ftp, data: &mut TcpStream, rest: usize| {
                // The server closes the connection of the upload that fails.
                drop(data.write_all(&vec![0; rest]));
                drop(data.shutdown(std::net::Shutdown::Write));
                client.reply()[..3].to_owned()
            };
            let other = scope.spawn(move || finish(b, &mut second, 1_299_999));
            [finish(a, &mut first, 1_300_000), other.join().unwrap()]
        });
        let winner = match codes.each_ref().map(String::as_str) {
            ["226", "552"] => "new0",
            ["552", "226"] => "new1",
            other => panic!("{other:?}"),
        };
        assert_settled(&pair, &[(winner, 3 * MB), ("old", 8 * MB)]);
        clients[0].expect(&format!("DELE {winner}"), "250");
    }
}

#[test]
fn a_user_who_is_over_the_quota_can_upload_nothing() {
    let pair = with_8_of_12_used();
    pair.set("/users/amy/quota/bytes", json!(MB.to_string()));
    assert_eq!(pair.login(1, "amy").send("STOR new", b"x"), "552");
    assert_settled(&pair, &[("old", 8 * MB)]);
}

#[test]
fn the_hidden_file_of_a_replacement_counts() {
    let pair = with_8_of_12_used();
    let [mut a, mut b] = [0, 1].map(|server| pair.login(server, "amy"));
    b.expect(&format!("REST {MB}"), "350");
    assert_eq!(b.send("STOR old", &vec![0; 5 * MB]), "552");
    let data = pair.half_upload(&mut a, "old", 3 * MB);
    assert_eq!(b.send("STOR old", &vec![0; 3 * MB]), "552");
    assert_eq!(a.end(data), "226");
    assert_settled(&pair, &[("old", 3 * MB)]);
}

#[test]
fn a_file_counts_on_every_server_while_it_arrives() {
    let pair = with_8_of_12_used();
    let [mut a, mut b] = [0, 1].map(|server| pair.login(server, "amy"));
    let data = pair.half_upload(&mut a, "first", 3 * MB);
    assert_eq!(b.send("STOR second", &vec![0; 3 * MB]), "552");
    assert_eq!(a.end(data), "226");
    // The quota can be filled to the byte.
    assert_eq!(b.send("STOR second", &vec![0; MB]), "226");
    assert_eq!(a.send("STOR third", b"x"), "552");
    assert_settled(&pair, &[("first", 3 * MB), ("old", 8 * MB), ("second", MB)]);
}

#[test]
fn a_killed_server_leaves_no_reservation_and_no_half_file() {
    let mut pair = with_8_of_12_used();
    for killed in [1, 2] {
        let mut amy = pair.login(0, "amy");
        let _data = pair.half_upload(&mut amy, "half", 3 * MB);
        assert!(pair.sum("/users/amy/usage/ftp/bytes").parse::<usize>().unwrap() >= 11 * MB);
        pair.servers.drain(..killed);
        assert!(!pair.site.path("root/amy/half").exists());
        // First the other server cleans up, and then one that starts anew.
        if killed == 2 {
            pair.start(0);
        }
        wait_until("the marker is gone", || pair.on_disk(".rosterd/uploads").is_empty());
        assert_settled(&pair, &[("old", 8 * MB)]);
        if killed == 1 {
            pair.start(0);
        }
    }
}

#[test]
fn a_server_that_stops_keeps_what_arrived_to_be_resumed() {
    let mut pair = with_8_of_12_used();
    pair.servers.pop();
    let mut amy = pair.login(0, "amy");
    let _data = pair.half_upload(&mut amy, "half", MB);
    assert_eq!(pair.servers[0].stop(), 0);
    assert_settled(&pair, &[("half", MB), ("old", 8 * MB)]);
}

#[test]
fn a_recount_repairs_usage_and_a_second_changes_nothing() {
    let pair = with_8_of_12_used();
    pair.site.write("root/amy/by/hand", [0; 500]);
    pair.site.ok(&["set", "/users/amy/usage/ftp/bytes", "17"]);
    let mut amy = pair.login(1, "amy");
    let mut data = pair.half_upload(&mut amy, "during", MB);
    pair.recount("Amy");
    data.write_all(&vec![0; MB]).unwrap();
    assert_eq!(amy.end(data), "226");
    assert_settled(&pair, &[("by/hand", 500), ("during", 2 * MB), ("old", 8 * MB)]);
    // The rest of the user's record can change meanwhile, as the first login upgrades the hash.
    let counted = || ["/users/amy/usage", "/files"].map(|path| pair.site.ok(&["get", path]));
    let before = counted();
    pair.recount("*");
    assert_eq!(counted(), before);
}

#[test]
fn a_file_frees_only_the_usage_that_it_is_in() {
    let pair = with_8_of_12_used();
    let mut amy = pair.login(0, "amy");
    pair.site.write("root/amy/uncounted", vec![0; MB]);
    amy.expect("DELE uncounted", "250");
    assert_settled(&pair, &[("old", 8 * MB)]);

    pair.site.ok(&["set", "/users/amy/ftp/home", "amy"]);
    pair.site.ok(&["mv", "/users/amy", "/users/ann"]);
    pair.site.write("root/amy/counted", vec![0; MB]);
    pair.recount("ann");
    let mut ann = pair.login(1, "ann");
    assert_eq!(pair.sum("/users/ann/usage/**"), (9 * MB).to_string());
    ["DELE old", "DELE counted"].iter().for_each(|command| ann.expect(command, "250"));
    assert_eq!(pair.sum("/users/ann/usage/**"), "0");
}
