//! A write leaves the file whole, and the rest of it as it was.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use fastrand::Rng;
use rosterd_tests::{Server, Site, binary, run, wait_for, wait_until};

use super::each_format;

fn temporary_files(site: &Site) -> usize {
    let names = fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".users.")).count()
}

#[test]
fn hand_edits_that_race_with_writes_from_two_servers_all_survive() {
    each_format(|format, site| {
        let servers = [site.serve("a"), site.serve("b")];
        let comment = |n| {
            if format.tail.is_empty() {
                format!("# hand {n}\n")
            } else {
                format!("<!-- hand {n} -->\n")
            }
        };
        let (mut by_hand, mut random, written) = (0, Rng::with_seed(1), &AtomicU64::new(0));
        std::thread::scope(|scope| {
            let write = |(server, user): (&Server, &'static str)| {
                let mut client = server.client();
                scope.spawn(move || {
                    for n in 0..40 {
                        let path = format!("/users/{user}/n/f{n}");
                        // On a busy machine, an edit can keep the file open for longer than a write waits.
                        let reply = wait_for("the file is closed", || {
                            let reply = client.ask(&["SET", &path, "1"]);
                            if reply.contains("open for writing") { None } else { Some(reply) }
                        });
                        assert_eq!(reply, "OK");
                        written.fetch_add(1, Relaxed);
                    }
                })
            };
            let writers: Vec<_> = servers.iter().zip(["ann", "bob"]).map(write).collect();
            let are_done = || writers.iter().all(|writer| writer.is_finished());
            while !are_done() {
                let mut file = File::options().append(true).open(site.path("users")).unwrap();
                file.write_all(comment(by_hand).as_bytes()).unwrap();
                drop(file);
                by_hand += 1;
                // A write starts again after each edit, so edits on a timer would starve it on a slow
                // disk. The next one comes at a random moment of a later write.
                let (before, began) = (written.load(Relaxed), Instant::now());
                wait_until("a write is done", || written.load(Relaxed) > before || are_done());
                std::thread::sleep(
                    began.elapsed().min(Duration::from_millis(200)).mul_f64(random.f64()),
                );
            }
        });
        assert_eq!(site.ok(&["sum", "/users/*/n/*"]), "80");
        // One that lands in the instant of a replacement is kept in a file that the log names.
        let logs = servers.map(|server| server.log()).concat();
        let rescued = logs.split_whitespace().filter(|word| word.ends_with(".conflict"));
        let kept: String = rescued.chain(["users"]).map(|file| site.read(file)).collect();
        assert!((0..by_hand).all(|n| kept.contains(&comment(n))), "{kept}");
    });
}

#[test]
fn a_write_changes_only_its_own_bytes_and_a_read_only_file_refuses_it() {
    each_format(|format, site| {
        let as_on_windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
        site.write("users", as_on_windows(format.with_bob("2")));
        site.ok(&["set", "/users/bob/pin", "3"]);
        fs::set_permissions(site.path("users"), Permissions::from_mode(0o444)).unwrap();
        site.run(&["set", "/users/bob/pin", "4"]).fails(2, &["users: the file is read-only"]);
        assert_eq!(site.ok(&["get", "/users/bob/pin"]), "3");
        assert_eq!(site.read("users"), as_on_windows(format.with_bob("3")));
    });
}

#[test]
fn a_write_that_finds_no_room_fails_and_leaves_the_old_file() {
    each_format(|format, site| {
        let mut limited =
            site.program("sh", &["-c", r#"trap '' XFSZ; ulimit -f 1; exec "$@""#, "-"]);
        limited.arg(binary()).args(["--store", &site.store, "set", "/users/bob/pin", "--stdin"]);
        run(&mut limited, &[b'x'; 4096]).fails(75, &["users: it cannot be rewritten"]);
        assert_eq!((site.read("users"), temporary_files(site)), (format.with_bob("2"), 0));
    });
}

#[test]
fn kill_9_during_a_write_leaves_the_old_file_whole() {
    each_format(|format, site| {
        let long = "7".repeat(1 << 20);
        let [old, new] = ["1", "9"].map(|pin| format.text(&[("ann", pin), ("bob", &long)]));
        wait_until("a kill lands before the replacement", || {
            site.write("users", &old);
            let (server, earlier) = (site.serve("a"), temporary_files(site));
            let mut client = server.client();
            let reply = std::thread::scope(|scope| {
                let writer = scope.spawn(|| client.ask(&["SET", "/users/ann/pin", "9"]));
                while temporary_files(site) == earlier && !writer.is_finished() {}
                drop(server);
                writer.join().unwrap()
            });
            let text = site.read("users");
            assert!(text == new || (text == old && reply == "-CLOSED"), "{reply}");
            text == old && temporary_files(site) > 0
        });
        site.ok(&["set", "/users/ann/pin", "9"]);
        assert!(site.read("users") == new && temporary_files(site) == 0);
    });
}
