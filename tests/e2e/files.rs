//! Promise 6, for each of the three file formats.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant, SystemTime},
};

use fastrand::Rng;
use rosterd_tests::{Server, Site, assert_has, binary, built, run, wait_until};
use serde_json::{Value, json};

/// A format, and how a person types users in it: one line each, after one line of `head`.
struct Format {
    scheme: &'static str,
    head: &'static str,
    user: &'static str,
    tail: &'static str,
}

const FORMATS: [Format; 3] = [
    Format { scheme: "plaintext", head: "[users]\n", user: "NAME/pin = PIN\n", tail: "" },
    Format { scheme: "yaml", head: "users:\n", user: "  NAME: {pin: PIN}\n", tail: "" },
    Format {
        scheme: "xml",
        head: "<roster><users>\n",
        user: "<user name='NAME'><pin>PIN</pin></user>\n",
        tail: "</users></roster>\n",
    },
];

impl Format {
    fn line(&self, name: &str, pin: &str) -> String {
        self.user.replace("NAME", name).replace("PIN", pin)
    }

    fn text(&self, users: &[(&str, &str)]) -> String {
        let lines: String = users.iter().map(|(name, pin)| self.line(name, pin)).collect();
        [self.head, &lines, self.tail].concat()
    }

    /// A file in which ann has the pin 1, and bob has this one.
    fn with_bob(&self, pin: &str) -> String {
        self.text(&[("ann", "1"), ("bob", pin)])
    }
}

/// Runs `test` for each format, on a site whose store is the file `users`, where bob's pin is 2.
fn each_format(test: impl Fn(&Format, &Site) + Sync) {
    std::thread::scope(|scope| {
        for format in &FORMATS {
            let site = Site::on(&format!("{}:users", format.scheme));
            site.write("users", format.with_bob("2"));
            let (thread, test) = (std::thread::Builder::new().name(format.scheme.into()), &test);
            thread.spawn_scoped(scope, move || test(format, &site)).unwrap();
        }
    });
}

/// Asserts that a server refuses writes for `cause`, and still has both users after looking.
#[track_caller]
fn assert_holds_on(server: &Server, cause: &str) {
    assert_has(&server.ask(&["SET", "/users/ann/pin", "9"]), &["-TRYAGAIN", cause]);
    assert_eq!(server.ask(&["MGET", "/users/ann/pin", "/users/bob/pin"]), "[1, 2]");
    assert_eq!(server.ask(&["TREE.LS", "/users"]), "[ann, bob]");
}

#[track_caller]
fn assert_logged_once(server: &Server, cause: &str) {
    let says_it = |line: &&str| line.contains(cause) && line.contains("last good state");
    assert_eq!(server.log().lines().filter(says_it).count(), 1);
}

fn drafts(site: &Site) -> usize {
    let names = fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".users.")).count()
}

#[test]
fn each_format_passes_the_conformance_suite_linked_in_and_loaded() {
    each_format(|Format { scheme, .. }, site| {
        assert_has(&site.ok(&["plugin", "test", &format!("{scheme}:linked")]), &["checks passed"]);
        site.install(scheme, &built(&format!("librosterd_{scheme}.so")));
        let loaded = ["--plugin-dir", "plugins", "plugin", "test", &format!("{scheme}:loaded")];
        assert_has(&site.ok(&loaded), &["checks passed"]);
    });
}

#[test]
fn each_way_of_saving_reloads_again_and_again() {
    let in_place = |site: &Site, text: &str| drop(site.write("users", text));
    let rename_over =
        |site: &Site, text: &str| fs::rename(site.write("new", text), site.path("users")).unwrap();
    let recreate = |site: &Site, text: &str| {
        fs::remove_file(site.path("users")).unwrap();
        site.write("users", text);
    };
    each_format(|format, site| {
        let server = site.serve("a");
        for (round, save) in [in_place, rename_over, recreate].iter().cycle().take(9).enumerate() {
            save(site, &format.with_bob(&round.to_string()));
            server.await_value("/users/bob/pin", &round.to_string());
        }
    });
}

#[test]
fn a_swapped_folder_symlink_reloads_though_size_and_time_are_the_same() {
    each_format(|format, site| {
        let swap = |pin: &str| {
            let (file, old) = (
                site.write(&format!("..{pin}/users"), format.with_bob(pin)),
                fs::read_link(site.path("..data")),
            );
            File::open(file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            symlink(format!("..{pin}"), site.path("..next")).unwrap();
            fs::rename(site.path("..next"), site.path("..data")).unwrap();
            old.into_iter().for_each(|old| fs::remove_dir_all(site.path("").join(old)).unwrap());
        };
        swap("0");
        fs::remove_file(site.path("users")).unwrap();
        symlink("..data/users", site.path("users")).unwrap();
        let server = site.serve("a");
        for pin in ["1", "2", "3"] {
            swap(pin);
            server.await_value("/users/bob/pin", pin);
        }
    });
}

#[test]
fn a_slow_writer_never_makes_a_user_absent() {
    each_format(|format, site| {
        let (server, text) = (site.serve("a"), format.with_bob("3"));
        let (first, rest) = text.split_at(text.find(&format.line("bob", "3")).unwrap());
        let mut writer = File::create(site.path("users")).unwrap();
        for half in [first, rest] {
            assert_holds_on(&server, "open for writing");
            writer.write_all(half.as_bytes()).unwrap();
        }
        drop(writer);
        server.await_value("/users/bob/pin", "3");
        assert_logged_once(&server, "open for writing");
    });
}

#[test]
fn a_broken_or_missing_file_changes_nothing_and_is_logged_once() {
    each_format(|format, site| {
        let (server, broken) = (site.serve("a"), format.text(&[("ann", "1"), ("\"bob'", "]")]));
        fs::rename(site.write("new", &broken), site.path("users")).unwrap();
        server.await_log("users:3:");
        assert_holds_on(&server, "users:3:");
        site.run(&["get", "/users/ann/pin"]).fails(75, &["users:3:"]);
        assert_eq!(site.read("users"), broken);

        fs::remove_file(site.path("users")).unwrap();
        server.await_log("users: the file is missing");
        assert_holds_on(&server, "users: the file is missing");
        assert!(!site.path("users").exists());

        site.write("users", format.with_bob("3"));
        server.await_value("/users/bob/pin", "3");
        assert_eq!(server.ask(&["SET", "/users/ann/pin", "9"]), "OK");
        for cause in ["users:3:", "the file is missing"] {
            assert_logged_once(&server, cause);
        }
    });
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
                        assert_eq!(client.ask(&["SET", &path, "1"]), "OK");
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
        assert_eq!((site.read("users"), drafts(site)), (format.with_bob("2"), 0));
    });
}

#[test]
fn kill_9_during_a_write_leaves_the_old_file_whole() {
    each_format(|format, site| {
        let long = "7".repeat(1 << 20);
        let [old, new] = ["1", "9"].map(|pin| format.text(&[("ann", pin), ("bob", &long)]));
        wait_until("a kill lands before the replacement", || {
            site.write("users", &old);
            let (server, earlier) = (site.serve("a"), drafts(site));
            let mut client = server.client();
            let reply = std::thread::scope(|scope| {
                let writer = scope.spawn(|| client.ask(&["SET", "/users/ann/pin", "9"]));
                while drafts(site) == earlier && !writer.is_finished() {}
                drop(server);
                writer.join().unwrap()
            });
            let text = site.read("users");
            assert!(text == new || (text == old && reply == "-CLOSED"), "{reply}");
            text == old && drafts(site) > 0
        });
        site.ok(&["set", "/users/ann/pin", "9"]);
        assert!(site.read("users") == new && drafts(site) == 0);
    });
}

fn random_tree(random: &mut Rng, depth: u8) -> Value {
    let names =
        ["name", "item", "<<", "007", "a = b", "1", "2", "5", "a/b~", " x", "#", "é😀", "xmlns"];
    let pieces = [
        "\n", "\r\n", "\0", "\u{1b}", "\t", " ", "😀", "\"", "'", "<&", "]]>", ": ", "#", "no",
        "\\",
    ];
    let count = random.usize(..4);
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => json!({"": random.choice(["/w==", "wyg=", "YQCA"])}),
        1 | 2 => (0..count).map(|_| random.choice(pieces).unwrap()).collect::<String>().into(),
        3 => (0..count).map(|_| random_tree(random, depth - 1)).collect(),
        _ => (0..count)
            .map(|_| (random.choice(names).unwrap(), random_tree(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn any_tree_survives_a_trip_through_every_format() {
    let (site, mut random) = (Site::default(), Rng::with_seed(1));
    let names = [
        "users", "name", "item", "<<", "007", "a = b", "1", "2", "[x]", "a~1b", "😀", "- x", "?",
        "no",
    ];
    let paths =
        names.iter().flat_map(|collection| names.map(|name| format!("/{collection}/{name}")));
    let line =
        |path| json!({"path": path, "value": random_tree(&mut random, 4)}).to_string() + "\n";
    site.run_with(&["import", "-"], paths.map(line).collect::<String>()).ok();
    let original = site.ok(&["export"]);
    assert_eq!(original.lines().count(), names.len() * names.len());
    for [from, to] in
        [&site.store, "plaintext:p", "yaml:y", "xml:x", "sqlite:back.db"].array_windows()
    {
        site.ok(&["--store", to, "copy", from, to]);
        assert_eq!(site.ok(&["--store", to, "export"]), original, "{to}");
    }
}

#[test]
fn hand_typed_values_mean_what_was_typed() {
    each_format(|format, site| {
        for pin in ["000000", "1e3", "no", "~", "12:30", "null", "0x1F"] {
            site.write("users", format.with_bob(pin));
            assert_eq!(site.ok(&["get", "/users/bob/pin"]), pin);
        }
    });
}

#[test]
fn a_duplicate_user_is_an_error_that_gives_both_lines() {
    each_format(|format, site| {
        site.write("users", format.text(&[("ann", "1"), ("bob", "2"), ("Ann", "3")]));
        site.run(&["ls", "/users"])
            .fails(75, &["users:4:", "\"ann\" is already defined on line 2"]);
    });
}

#[test]
fn bombs_and_deep_nesting_are_refused() {
    let aliases: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let entities: String = (1..30)
        .map(|n| format!("<!ENTITY a{n} '{}'>", format!("&a{};", n - 1).repeat(9)))
        .collect();
    let site = Site::default();
    for (scheme, text, cause) in [
        ("yaml", format!("a0: &a0 [x]\n{aliases}"), "aliases expand to more"),
        (
            "xml",
            format!("<!DOCTYPE r [<!ENTITY a0 'x'>{entities}]><r><u><a>&a29;</a></u></r>"),
            "DOCTYPE",
        ),
        ("yaml", "- ".repeat(1 << 20), "nested deeper"),
        ("xml", "<a>".repeat(1 << 20), "nested deeper"),
        ("plaintext", "a/".repeat(1 << 20) + "a = 1", "nested deeper"),
    ] {
        site.write("users", text);
        site.run(&["--store", &format!("{scheme}:users"), "export"]).fails(75, &[cause]);
    }
}

#[test]
fn no_external_entity_or_dtd_is_opened() {
    // Opening a named pipe that has no writer would never return.
    let site = Site::on("xml:users");
    run(&mut site.program("mkfifo", &["pipe"]), b"").ok();
    for (doctype, value, status) in [
        ("[<!ENTITY x SYSTEM 'pipe'>]", "&x;", 75),
        ("SYSTEM 'pipe'", "&x;", 75),
        ("SYSTEM 'pipe'", "1", 0),
    ] {
        site.write(
            "users",
            format!("<!DOCTYPE r {doctype}><r><users><ann>{value}</ann></users></r>"),
        );
        assert_eq!(site.start("get", &["get", "/users/ann"]).wait(), status, "{doctype}");
    }
}
