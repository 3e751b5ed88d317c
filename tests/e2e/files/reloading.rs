//! What a server makes of each way to save, break or remove its file.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    time::SystemTime,
};

use rosterd_tests::{Server, Site, assert_has};

use super::each_format;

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
        server.await_value("/users/bob/pin", "2");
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
        server.await_value("/users/bob/pin", "2");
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
