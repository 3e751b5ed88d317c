//! The file stores, beside the parsers that read them and beside SQLite.

use std::{fs, hint::black_box, time::Duration};

use rosterd_tests::{Client, Site};

use crate::{
    accounts::{self, USERS, hash, home, name},
    measure::{Unit, command_time, compare, median, redis_benchmark, report, time},
};

/// Passes over a text and builds nothing.
type Parser = fn(&str);

const FORMATS: [(&str, &str, Parser); 3] = [
    ("plaintext", "its own line reader", |text| {
        rosterd_plaintext::lines(text).for_each(|line| drop(black_box(line.unwrap())));
    }),
    ("yaml", "granit-parser events", |text| {
        granit_parser::Parser::new_from_str(text).for_each(|event| drop(black_box(event.unwrap())));
    }),
    ("xml", "quick-xml events", |text| {
        let mut reader = quick_xml::Reader::from_str(text);
        while black_box(reader.read_event().unwrap()) != quick_xml::events::Event::Eof {}
    }),
];

/// A file store of `users` users, and the time that their import took.
fn site(scheme: &str, users: usize) -> (Site, f64) {
    let site = Site::on(&format!("{scheme}:users"));
    accounts::write_export(&site, users, hash);
    let import = time(|| drop(site.ok(&["import", "users.jsonl"])));
    (site, import)
}

/// Saves `text` with a new word for `old` in it, and gives the time until `user` has that home.
fn reload(site: &Site, client: &mut Client, text: &str, old: &str, user: usize) -> f64 {
    let new = format!("/new{}/", fastrand::u32(..));
    let draft = site.write("draft", text.replace(old, &new));
    // Holding the old file keeps the freeing of its pages out of the time.
    let _old = fs::File::open(site.path("users")).unwrap();
    fs::File::open(&draft).unwrap().sync_all().unwrap();
    let (path, wanted) = (format!("/users/{}/home", name(user)), home(user).replace(old, &new));
    time(|| {
        fs::rename(draft, site.path("users")).unwrap();
        while client.ask(&["GET", &path]) != wanted {
            std::thread::sleep(Duration::from_micros(100));
        }
    })
}

pub fn beside_parsers() {
    for (scheme, parser, parse) in FORMATS {
        for users in [100, USERS / 10, USERS] {
            let ((site, import), user) = (site(scheme, users), users / 2);
            let (server, text) = (site.serve("a"), site.read("users"));
            let mut client = server.client();
            let path = format!("/users/{}/home", name(user));
            // The server follows changes from its first read on.
            assert_eq!(client.ask(&["GET", &path]), home(user));
            std::thread::sleep(Duration::from_millis(200));
            let work = |what| format!("{what}, {scheme}, {users} users");
            if users == 100 {
                let times = (0..21).map(|_| reload(&site, &mut client, &text, &home(user), user));
                let live = format!("{:.2} ms", median(times.collect()));
                report(&work("an edit is live"), live, "≤ 100 ms");
                continue;
            }
            let row = |what, goal, ours: &mut dyn FnMut() -> f64| {
                let theirs = || time(|| parse(&site.read("users")));
                compare(&work(what), parser, goal, Unit::Milliseconds, ours, theirs);
            };
            row("reload of one change", "≤ 2", &mut || {
                reload(&site, &mut client, &text, &home(user), user)
            });
            row("reload with every user changed", "≤ 2", &mut || {
                reload(&site, &mut client, &text, "/mail/", user)
            });
            row("durable `SET`", "≤ 2", &mut || {
                let value = home(fastrand::usize(..1 << 39));
                time(|| assert_eq!(client.ask(&["SET", &path, &value]), "OK"))
            });
            row("`rosterd get`", "", &mut || command_time(&mut site.command(&["get", &path]), 1));
            report(&work("`import`"), format!("{import:.0} ms"), "");
        }
    }
}

/// Cached reads: their rate, and the longest wait for one while every other user is reloaded.
pub fn reads() {
    let (yaml, sqlite) = (site("yaml", USERS).0, accounts::site("sqlite:roster.db"));
    let servers = [yaml.serve("a"), sqlite.serve("a")];
    let command = "-n 1000000 -P 16 -r 1000 GET /users/u__rand_int__@example.org/home";
    let rate = |site| redis_benchmark(site, "a.sock", command);
    let work = "cached `GET` on YAML, 16 pipelined";
    compare(work, "rosterd on SQLite", "1", Unit::PerSecond, || rate(&yaml), || rate(&sqlite));

    let (mut reader, mut editor) = (servers[0].client(), servers[0].client());
    let text = yaml.read("users").replacen(&home(0), "/kept", 1);
    reload(&yaml, &mut editor, &text, &home(1), 1);
    let get = ["GET", &format!("/users/{}/home", name(0))];
    assert_eq!(reader.ask(&get), "/kept");
    let (mut longest, mut read) = (0.0, || assert_eq!(reader.ask(&get), "/kept"));
    let whole = std::thread::scope(|scope| {
        let reloading = scope.spawn(|| reload(&yaml, &mut editor, &text, "/mail/", 1));
        while !reloading.is_finished() {
            longest = time(&mut read).max(longest);
        }
        reloading.join().unwrap()
    });
    let work = format!("longest cached `GET` during a reload of {whole:.0} ms");
    report(&work, format!("{longest:.2} ms"), "no stall");
}
