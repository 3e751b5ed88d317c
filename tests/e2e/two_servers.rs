//! Promises 1 and 2, with two server processes on one SQLite file.

use std::time::Duration;

use rosterd_tests::{Client, Site, wait_until};

#[test]
fn racing_writers_on_one_user_lose_no_field() {
    let site = Site::default();
    let servers = [site.serve("a"), site.serve("b")];
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let mut client = servers[writer % 2].client();
            scope.spawn(move || {
                for field in 0..40 {
                    let path = format!("/users/john/w{writer}/f{field}");
                    assert_eq!(
                        [client.ask(&["SET", &path, "1"]), client.ask(&["GET", &path])],
                        ["OK", "1"]
                    );
                }
            });
        }
    });
    assert_eq!(site.ok(&["sum", "/users/john/**"]), "320");
    for server in &servers {
        wait_until("it has every field", || server.ask(&["TREE.SUM", "/users/john/**"]) == "320");
    }
}

#[test]
fn a_read_that_begins_100_ms_after_a_write_sees_it_on_the_other_server() {
    let site = Site::default();
    let (a, b) = (site.serve("a"), site.serve("b"));
    for round in 0..6 {
        // Absent answers hold to the promise however slow the machine is, so this needs no timing.
        let path = format!("/users/john/field{round}");
        assert_eq!([b.ask(&["GET", &path]), a.ask(&["SET", &path, "1"])], ["nil", "OK"]);
        std::thread::sleep(Duration::from_millis(101));
        assert_eq!(b.ask(&["GET", &path]), "1");
    }
    assert_eq!(a.ask(&["SET", "/users/john/field0", "2"]), "OK");
    b.await_value("/users/john/field0", "2");
}

#[test]
fn kill_9_loses_no_acknowledged_write_and_splits_none() {
    let (site, mut random) = (Site::default(), fastrand::Rng::with_seed(1));
    let survivor = site.serve("b");
    for round in 0..8 {
        let victim = site.serve("a");
        let write = |mut client: Client, name: String| {
            let (left, right) = (format!("/left/{name}/n"), format!("/right/{name}/n"));
            let written = (1..)
                .map(|n: u32| n.to_string())
                .take_while(|n| client.ask(&["MSET", &left, n, &right, n]) == "OK");
            (written.count(), name)
        };
        let writers: Vec<_> = (0..4).map(|n| (victim.client(), format!("r{round}w{n}"))).collect();
        let writers: Vec<_> = writers
            .into_iter()
            .map(|(client, name)| std::thread::spawn(move || write(client, name)))
            .collect();
        wait_until("a write of this round is stored", || {
            site.run(&["get", &format!("/left/r{round}w0/n")]).status == 0
        });
        // So that the kill comes at another point of a commit each time.
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
        drop(victim);
        for (acknowledged, name) in writers.into_iter().map(|writer| writer.join().unwrap()) {
            let stored = |side| {
                survivor.ask(&["TREE.SUM", &format!("/{side}/{name}/n")]).parse::<usize>().unwrap()
            };
            assert_eq!(stored("left"), stored("right"));
            assert!(
                (acknowledged..=acknowledged + 1).contains(&stored("left")),
                "{name}: {acknowledged} acknowledged"
            );
        }
    }
}
