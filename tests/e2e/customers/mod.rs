//! A domain as a customer: its commands, its limits, and what goes along with a user who leaves.

mod aliases;
mod departures;
mod domains;
mod former_users;
mod identity;
mod limits;
mod spelling;

use rosterd_tests::{Ran, Site, assert_has};

/// A database and a file, which find records in different ways.
const STORES: [&str; 2] = ["sqlite:roster.db", "yaml:roster.yaml"];

/// Runs a command that is given as one line of words.
fn run(site: &Site, command: &str) -> Ran {
    site.run(&Vec::from_iter(command.split(' ')))
}

#[track_caller]
fn ok(site: &Site, command: &str) -> String {
    run(site, command).ok()
}

/// Asserts that a command ends with `status`, says `reason`, and changes nothing.
#[track_caller]
fn assert_refused(site: &Site, command: &str, status: i32, reason: &str) {
    let before = ok(site, "export");
    let ran = run(site, command);
    assert_has(&ran.err, &[reason]);
    assert_eq!(ran.status, status, "{command}");
    assert_eq!(ok(site, "export"), before, "{command}");
}

/// Makes a user whose password is `x`.
#[track_caller]
fn add_user(site: &Site, name: &str) {
    ok(site, &format!("set /users/{name}/password {{PLAIN}}x"));
}
