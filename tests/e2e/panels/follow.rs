//! The operator keeps their panel, and `apply` brings its changes over.

use rosterd_tests::{Engine, PostfixAdmin, Process, Ran, assert_has, wait_until};
use serde_json::Value;

use super::Move;
use crate::history::last_id;

fn host(mailboxes: usize) -> PostfixAdmin {
    let mut host = PostfixAdmin::default();
    host.domain("example.org", &[]).admin("root@example.org", &["example.org"], &[]);
    for number in 0..mailboxes {
        host.mailbox(&format!("u{number}@example.org"), &[]);
    }
    host
}

impl Move {
    fn apply(&self, options: &[&str]) -> Ran {
        self.site.run(&[&["apply", "--format", "postfixadmin", &self.url()], options].concat())
    }

    fn follow(&self) -> Process {
        let url = self.url();
        let args = ["apply", "--follow", "--format", "postfixadmin", "--mail-base", "/mail", &url];
        let follower = self.site.start("follow", &args);
        follower.await_log("applied ");
        follower
    }

    /// Waits until the store has no record or field at `path`.
    fn await_absent(&self, path: &str) {
        wait_until(&format!("{path} is absent"), || self.site.run(&["get", path]).status == 1);
    }
}

#[test]
fn suspensions_passwords_deletions_and_renames_arrive() {
    let panel = Move::from_sqlite();
    panel.sql(
        &host(5)
            .mailbox("off@example.org", &[("active", "0")])
            .alias("bad@example.org", "", &[])
            .sql(),
    );
    panel.import("postfixadmin", &["--mail-base", "/mail"]);
    let mut follower = panel.follow();
    assert!(panel.logs_in("u1@example.org", "secret"));
    panel.site.ok(&["user", "disable", "u4@example.org"]);

    panel.sql(
        "BEGIN;
         UPDATE mailbox SET active = 0 WHERE local_part = 'u0';
         UPDATE mailbox SET password = '{PLAIN}new' WHERE local_part = 'u1';
         DELETE FROM mailbox WHERE local_part = 'u2';
         UPDATE mailbox SET username = 'new@example.org' WHERE local_part = 'u3';
         DELETE FROM alias WHERE address IN ('u2@example.org', 'u3@example.org');
         UPDATE mailbox SET active = 1 WHERE local_part = 'off';
         COMMIT",
    );
    follower.await_log("1 added, 3 changed, 2 removed");
    assert!(!panel.logs_in("u0@example.org", "secret"));
    assert!(!panel.logs_in("u1@example.org", "secret") && panel.logs_in("u1@example.org", "new"));
    assert!(
        !panel.logs_in("u2@example.org", "secret") && !panel.logs_in("u3@example.org", "secret")
    );
    assert!(panel.logs_in("new@example.org", "secret"));
    assert_eq!(panel.records()["/users/new@example.org"]["home"], "/mail/example.org/u3");
    assert!(
        panel.logs_in("off@example.org", "secret"),
        "the panel lifts what was imported from it"
    );
    assert!(!panel.logs_in("u4@example.org", "secret"), "but not a suspension made in the store");

    assert_eq!(follower.stop(), 0);
    assert_eq!(follower.log().matches("bad@example.org").count(), 1, "a note is logged once");
}

#[test]
fn the_first_apply_brings_what_the_panel_has_changed_since_the_import() {
    for name in [&[][..], &["--name", "panel"]] {
        let panel = Move::from_sqlite();
        panel.sql(&host(5).mailbox("off@example.org", &[("active", "0")]).sql());
        panel.import("postfixadmin", name);
        panel.site.ok(&["set", "/users/u2@example.org/password", "{PLAIN}own"]);
        panel.site.ok(&["user", "disable", "u3@example.org"]);
        panel.site.ok(&["set", "/users/local@example.org/password", "{PLAIN}own"]);
        panel.sql(
            "DELETE FROM mailbox WHERE local_part = 'u0';
             DELETE FROM alias WHERE address = 'u0@example.org';
             UPDATE mailbox SET password = '{PLAIN}new' WHERE local_part = 'u1';
             UPDATE mailbox SET active = 1 WHERE local_part = 'off'",
        );
        // An import that skips a changed record must not forget what it gave the first time.
        panel.import("postfixadmin", name);

        let applied = panel.apply(name);
        assert_has(&applied.err, &["0 added, 2 changed, 1 removed"]);
        assert!(panel.records()["/users/u0@example.org"].is_null());
        assert!(!panel.logs_in("u1@example.org", "secret"));
        assert!(panel.logs_in("u1@example.org", "new"));
        assert!(panel.logs_in("off@example.org", "secret"));
        assert!(panel.logs_in("u2@example.org", "own"));
        assert!(!panel.logs_in("u3@example.org", "secret"));
        assert!(panel.logs_in("local@example.org", "own"));
    }
}

#[test]
fn a_user_who_is_deleted_after_the_import_stays_deleted_with_their_forward() {
    let panel = Move::from_sqlite();
    panel.sql(&host(3).sql());
    panel.sql("UPDATE alias SET goto = 'zoe@else.example' WHERE address = 'u0@example.org'");
    panel.import("postfixadmin", &[]);
    assert!(panel.records()["/aliases/u0@example.org"].is_object());
    panel.site.ok(&["user", "del", "u0@example.org"]);
    panel.site.ok(&["user", "rename", "u1@example.org", "new@example.org"]);
    let before = panel.records();

    assert_has(&panel.import("postfixadmin", &[]), &["0 new records", "3 skipped"]);
    assert_has(&panel.apply(&[]).ok(), &["kept /users/u0@example.org: it was deleted"]);
    assert_eq!(panel.records(), before);
}

#[test]
fn a_user_whom_the_import_skipped_as_renamed_is_not_added_by_the_first_apply() {
    let panel = Move::from_sqlite();
    panel.sql(&host(2).sql());
    panel.site.ok(&["set", "/users/u0@example.org/password", "{PLAIN}own"]);
    panel.site.ok(&["user", "rename", "u0@example.org", "new@example.org"]);
    assert_has(&panel.import("postfixadmin", &[]), &["1 skipped"]);
    for reason in ["it was deleted or renamed", "it was renamed to new@example.org"] {
        assert_has(&panel.apply(&[]).ok(), &[&format!("kept /users/u0@example.org: {reason}")]);
        assert!(panel.records()["/users/u0@example.org"].is_null());
    }
}

#[test]
fn whoever_gets_a_name_in_the_store_gets_nothing_of_the_panels_user() {
    let panel = Move::from_sqlite();
    let site = &panel.site;
    panel.sql(&host(3).alias("sales@example.org", "u0@example.org,u2@example.org", &[]).sql());
    panel.sql("UPDATE alias SET goto = 'old@else.example' WHERE address = 'u0@example.org'");
    let base = ["--mail-base", "/mail"];
    panel.import("postfixadmin", &base);
    site.ok(&["user", "del", "u0@example.org"]);
    site.ok(&["set", "/users/u0@example.org/password", "{PLAIN}own"]);
    site.ok(&["alias", "add", "u0@example.org", "new@else.example"]);
    site.ok(&["user", "rename", "u1@example.org", "renamed@example.org"]);
    panel.sql(
        "UPDATE alias SET goto = 'older@else.example' WHERE address = 'u0@example.org';
         UPDATE alias SET goto = goto || ',zoe@else.example' WHERE address = 'sales@example.org'",
    );
    let expected = "sales@example.org\tu2@example.org, zoe@else.example\n\
                    u0@example.org\tnew@else.example";
    for reset in [&[][..], &["--reset"]] {
        assert_has(&panel.apply(&[&base, reset].concat()).ok(), &["names a user who was deleted"]);
        assert_eq!(site.ok(&["alias", "list"]), expected);
    }

    let said = panel.import("postfixadmin", &[&base[..], &["--replace"]].concat());
    assert_has(&said, &["more than one user", "has been renamed"]);
    let records = panel.records();
    assert!(records["/users/u1@example.org"].is_null());
    assert!(records["/users/u0@example.org"]["home"].is_null());
    assert!(panel.logs_in("u0@example.org", "own"));
    assert_eq!(site.ok(&["get", "/aliases/u0@example.org/to/1"]), "new@else.example");
}

#[test]
fn a_panel_that_arrives_after_a_name_was_used_again_does_not_reach_the_new_user() {
    let panel = Move::from_sqlite();
    let site = &panel.site;
    panel.sql(&host(2).alias("sales@example.org", "u0+sales@example.org", &[]).sql());
    site.ok(&["set", "/users/u0@example.org/password", "{PLAIN}first"]);
    site.ok(&["user", "del", "u0@example.org"]);
    site.ok(&["set", "/users/u0@example.org/password", "{PLAIN}own"]);
    assert_has(&panel.import("postfixadmin", &[]), &["2 skipped"]);
    assert_has(&panel.apply(&[]).ok(), &["this is somebody else"]);
    panel.sql("UPDATE mailbox SET password = '{PLAIN}new' WHERE local_part = 'u0'");
    panel.apply(&[]).ok();
    assert!(panel.logs_in("u0@example.org", "own"));
    assert!(panel.records()["/aliases/sales@example.org"].is_null());
}

#[test]
fn a_panels_lists_do_not_take_a_deleted_user_back() {
    let panel = Move::from_sqlite();
    let site = &panel.site;
    let mut host = host(3);
    host.alias("sales@example.org", "u0@example.org", &[]);
    host.alias("team@example.org", "u0@example.org,u2@example.org", &[]);
    panel.sql(&host.sql());
    panel.import("postfixadmin", &[]);
    site.ok(&["user", "del", "u0@example.org"]);
    site.ok(&["alias", "del", "team@example.org"]);
    let said = panel.import("postfixadmin", &[]);
    assert_has(&said, &["leads only to users who have been deleted", "u0@example.org is left out"]);
    for _ in 0..2 {
        assert_eq!(site.ok(&["alias", "list"]), "team@example.org\tu2@example.org");
        panel.apply(&[]).ok();
    }

    // A user who was renamed joins a list under their new name, and stays on it.
    site.ok(&["user", "rename", "u1@example.org", "new@example.org"]);
    site.ok(&["set", "/users/u1@example.org/password", "{PLAIN}other"]);
    panel.sql("UPDATE alias SET goto = goto || ',u1@example.org' WHERE address LIKE 'team@%'");
    for _ in 0..2 {
        panel.apply(&[]).ok();
        assert_eq!(
            site.ok(&["alias", "list"]),
            "team@example.org\tu2@example.org, new@example.org"
        );
    }
}

#[test]
fn an_import_after_an_apply_keeps_to_the_stores_deletions_and_renames() {
    let panel = Move::from_sqlite();
    let site = &panel.site;
    let mut host = host(3);
    host.alias("out@example.org", "zoe@else.example", &[]);
    host.alias("team@example.org", "u0@example.org,u1+team@example.org", &[]);
    panel.sql(&host.sql());
    panel.apply(&[]).ok();
    site.ok(&["alias", "del", "out@example.org"]);
    site.ok(&["user", "rename", "u1@example.org", "new@example.org"]);
    let team = "team@example.org\tu0@example.org, new+team@example.org";

    assert_has(
        &panel.import("postfixadmin", &[]),
        &["out@example.org: skipped: it has been deleted"],
    );
    assert_eq!(site.ok(&["alias", "list"]), team);
    panel.import("postfixadmin", &["--replace"]);
    assert_eq!(site.ok(&["alias", "list"]), format!("out@example.org\tzoe@else.example\n{team}"));
}

#[test]
fn the_same_password_tells_a_panel_that_the_new_user_of_a_name_is_its_own() {
    let panel = Move::from_sqlite();
    let site = &panel.site;
    panel.sql(&host(2).sql());
    panel.apply(&[]).ok();
    let hash = site.ok(&["get", "/users/u0@example.org/password"]);
    site.ok(&["user", "del", "u0@example.org"]);
    site.ok(&["set", "/users/u0@example.org/password", "{PLAIN}own"]);
    let kept = "kept /users/u0@example.org: the source means an earlier user of this name, and \
                this is somebody else; if they are one person, give the source their identity \
                or their password hash, and apply it once with --reset";
    for options in [&["--dry-run", "--reset"][..], &["--reset"]] {
        assert_eq!(panel.apply(options).ok(), kept);
    }

    site.ok(&["set", "/users/u0@example.org/password", &hash]);
    panel.apply(&[]).ok();
    panel.sql("UPDATE mailbox SET password = '{PLAIN}new' WHERE local_part = 'u0'");
    panel.apply(&[]).ok();
    assert!(panel.logs_in("u0@example.org", "new"));
}

#[test]
fn an_import_does_not_bring_the_second_user_of_a_name_back_with_the_first_ones_mail() {
    let panel = Move::from_sqlite();
    panel.sql(&host(3).sql());
    panel.apply(&[]).ok();
    panel.sql("UPDATE mailbox SET username = 'away@example.org' WHERE local_part = 'u1'");
    panel.apply(&[]).ok();
    panel.sql("UPDATE mailbox SET username = 'u1@example.org' WHERE local_part = 'u1'");
    panel.apply(&[]).ok();
    assert_has(&panel.site.ok(&["get", "/users/u1@example.org/identity"]), &["u1~"]);

    panel.site.ok(&["user", "del", "u1@example.org"]);
    assert_has(&panel.import("postfixadmin", &["--replace"]), &["more than one user"]);
    assert!(panel.records()["/users/u1@example.org"].is_null());
}

#[test]
fn after_an_import_is_undone_everything_arrives_again_with_its_mail() {
    for command in ["import", "apply"] {
        let panel = Move::from_sqlite();
        panel.sql(&host(2).alias("sales@example.org", "u0@example.org", &[]).sql());
        panel.import("postfixadmin", &["--mail-base", "/mail"]);
        let import = last_id(&panel.site);
        let imported = panel.records();
        panel.site.ok(&["add", "/users/u0@example.org/usage/mail/bytes", "1"]);
        panel.site.ok(&["undo", &import]);
        panel.assert_records(&serde_json::json!({}));

        panel.site.ok(&[command, "--format", "postfixadmin", "--mail-base", "/mail", &panel.url()]);
        panel.assert_records(&imported);
    }
}

#[test]
fn after_the_first_apply_an_imported_alias_that_is_deleted_stays_deleted() {
    let panel = Move::from_sqlite();
    panel.sql(&host(2).alias("sales@example.org", "u0@example.org", &[]).sql());
    panel.import("postfixadmin", &[]);
    assert_eq!(panel.apply(&[]).ok(), "");
    panel.site.ok(&["alias", "del", "sales@example.org"]);
    assert_has(&panel.apply(&[]).ok(), &["kept /aliases/sales@example.org: it was deleted"]);
}

#[test]
fn the_first_apply_takes_nothing_away_if_the_tables_are_not_those_of_the_import() {
    let panel = Move::from_sqlite();
    panel.sql(&host(3).sql());
    panel.import("postfixadmin", &[]);
    panel.sql(
        "CREATE TABLE backup AS SELECT * FROM mailbox;
         DROP TABLE mailbox;
         CREATE TABLE mailbox AS SELECT * FROM backup WHERE local_part <> 'u0'",
    );
    panel.apply(&[]).fails(2, &["created again"]);
    assert!(panel.logs_in("u0@example.org", "secret"));
}

#[test]
fn a_bad_row_holds_up_nobody_else_and_arrives_once_it_is_mended() {
    let panel = Move::from_sqlite();
    panel.sql(&host(5).alias("sales@example.org", "u0@example.org", &[]).sql());
    panel.apply(&[]).ok();
    panel.sql(
        "UPDATE mailbox SET active = 0 WHERE local_part = 'u0';
         UPDATE mailbox SET password = CAST(x'e9e9' AS TEXT) WHERE local_part = 'u1';
         INSERT INTO mailbox (username, password) VALUES ('U2@example.org', '{PLAIN}other');
         INSERT INTO alias (rowid, address, goto) VALUES (0, 'Sales@example.org', 'x@else.example');
         DELETE FROM mailbox WHERE local_part = 'u3'",
    );
    let applied = panel.apply(&[]);
    assert_eq!(applied.status, 0, "{}", applied.err);
    assert_has(&applied.err, &["password is not UTF-8", "\"Sales@example.org\" is a second row"]);
    let records = panel.records();
    assert_eq!(records["/aliases/sales@example.org"]["to"][0], "u0@example.org");
    assert!(records["/users/u3@example.org"].is_null());
    assert!(!panel.logs_in("u0@example.org", "secret"));
    assert!(!panel.logs_in("u1@example.org", "secret"));
    assert!(panel.logs_in("u2@example.org", "secret"));

    panel.sql(
        "UPDATE mailbox SET password = 'HASH' WHERE local_part = 'u1';
         INSERT INTO mailbox (username, password) VALUES (CAST(x'e9e9' AS TEXT), 'HASH')",
    );
    assert_has(&panel.apply(&[]).err, &["a row in which the column username is not UTF-8"]);
    assert!(panel.logs_in("u1@example.org", "secret"));
    assert!(panel.records()["/users/u1@example.org"]["incoming"].is_null());
}

#[test]
fn a_table_that_was_emptied_or_dropped_changes_nothing() {
    let panel = Move::from_sqlite();
    let mut host = host(12);
    for number in 0..40 {
        host.alias(&format!("a{number}@example.org"), "zoe@else.example", &[]);
    }
    panel.sql(&host.sql());
    panel.apply(&[]).ok();
    let before = panel.records();

    // That is most of the users, although it is only a fifth of all the records.
    panel.sql("DELETE FROM mailbox WHERE local_part <> 'u0'");
    panel.apply(&[]).fails(2, &["would remove 11 of its 54 records"]);
    panel.sql("DROP TABLE vacation");
    panel.apply(&[]).fails(2, &["no table vacation"]);
    assert_eq!(panel.records(), before);
}

#[test]
fn a_small_panel_without_any_mailbox_changes_nothing_unless_that_is_meant() {
    let panel = Move::from_sqlite();
    panel.sql(&host(2).sql());
    panel.apply(&[]).ok();
    panel.sql("DELETE FROM mailbox");
    panel.apply(&[]).fails(2, &["would remove 2 of its 4 records"]);
    panel.apply(&["--allow-removals"]).ok();
    assert_eq!(panel.site.ok(&["ls", "/users"]), "root@example.org@admin");
}

/// Restores the table `mailbox` in two steps, and checks that nothing is lost between them.
fn restore_by_halves(panel: &Move, follower: &Process) {
    let before: Value = panel.records();
    panel.sql(
        "CREATE TABLE backup AS SELECT * FROM mailbox;
         DROP TABLE mailbox;
         CREATE TABLE mailbox AS SELECT * FROM backup WHERE local_part <> 'u0'",
    );
    follower.await_log("created again, as a restore does, and lack all or part of 1 record");
    assert_eq!(panel.records(), before);

    let applies = follower.log().matches(" removed, ").count();
    panel.sql("INSERT INTO mailbox SELECT * FROM backup WHERE local_part = 'u0'");
    wait_until("it has applied again", || follower.log().matches(" removed, ").count() > applies);
    assert_eq!(panel.records(), before);
    panel.sql("DELETE FROM mailbox WHERE local_part = 'u1'");
    panel.await_absent("/users/u1@example.org");
}

#[test]
fn a_half_restored_file_changes_nothing() {
    let panel = Move::from_sqlite();
    panel.sql(&host(5).sql());
    restore_by_halves(&panel, &panel.follow());
}

fn outage_and_restore(engine: Engine) {
    let mut panel = Move::from_server(engine);
    panel.sql(&host(5).sql());
    let clock = |panel: &Move| panel.server.as_ref().unwrap().sql("SELECT CURRENT_TIMESTAMP(0)");
    let created_at = clock(&panel);
    let follower = panel.follow();
    let before = panel.records();

    panel.server.as_mut().unwrap().stop();
    follower.await_log("waiting: nothing was applied");
    assert_eq!(panel.records(), before);
    panel.server.as_mut().unwrap().start();
    follower.await_log(" again");

    // MariaDB knows only the second in which a table was created.
    wait_until("a second has passed", || clock(&panel) != created_at);
    restore_by_halves(&panel, &follower);
    assert!(!follower.log().contains("p%40ss"));
}

#[test]
#[ignore = "needs MariaDB"]
fn an_outage_and_a_restore_of_mariadb_change_nothing() {
    outage_and_restore(Engine::MariaDb);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_and_a_restore_of_postgres_change_nothing() {
    outage_and_restore(Engine::Postgres);
}

#[test]
fn the_panel_does_not_reach_a_new_user_who_has_the_name_of_one_of_its_own() {
    let panel = Move::from_sqlite();
    panel.sql(&host(3).sql());
    panel.apply(&["--mail-base", "/var/vmail"]).ok();
    panel.site.ok(&["user", "rename", "u1@example.org", "old@example.org"]);
    panel.site.ok(&["set", "/users/u1@example.org/password", "{PLAIN}new"]);
    let new_user = panel.site.ok(&["get", "/users/u1@example.org"]);
    for change in ["UPDATE mailbox SET password = '{PLAIN}old'", "DELETE FROM mailbox"] {
        panel.sql(&format!("{change} WHERE username = 'u1@example.org'"));
        let printed = panel.apply(&["--mail-base", "/var/vmail", "--reset"]).ok();
        assert_has(&printed, &["kept /users/u1@example.org: the source means an earlier user"]);
        assert_eq!(panel.site.ok(&["get", "/users/u1@example.org"]), new_user);
    }
}

#[test]
fn a_name_that_is_used_again_in_the_panel_gets_nothing_of_its_last_owner() {
    let panel = Move::from_sqlite();
    panel.sql(&host(3).sql());
    let apply = || panel.apply(&["--mail-base", "/var/vmail", "--reset"]).ok();
    apply();
    panel.site.ok(&["alias", "add", "boss@example.org", "u1@example.org", "u2@example.org"]);
    panel.site.ok(&["set", "/users/u2@example.org/senders/-", "u1@example.org"]);
    panel.sql("UPDATE mailbox SET username = 'away@example.org' WHERE username = 'u1@example.org'");
    panel.sql("DELETE FROM alias WHERE address = 'u1@example.org'");
    apply();
    assert_eq!(panel.site.ok(&["alias", "list", "--to", "u1@example.org"]), "");
    assert_eq!(panel.site.run(&["get", "/users/u2@example.org/senders"]).status, 1);

    panel.sql("UPDATE mailbox SET username = 'u1@example.org' WHERE username = 'away@example.org'");
    panel.site.ok(&["alias", "add", "u1@example.org", "u0@example.org"]);
    let dry_run = panel.apply(&["--mail-base", "/var/vmail", "--dry-run"]).ok();
    let applied = panel.apply(&["--mail-base", "/var/vmail"]);
    assert_has(&applied.err, &["the alias u1@example.org sends this user's mail to u0@"]);
    assert_eq!(applied.ok(), dry_run);
    panel.sql("UPDATE mailbox SET name = 'New' WHERE username = 'u1@example.org'");
    apply();
    let user = panel.site.ok(&["get", "/users/u1@example.org"]);
    assert_has(&user, &["identity: u1~", "fullname: New"]);
    assert!(!user.contains("/var/vmail"), "{user}");
}

#[test]
fn an_apply_that_would_move_most_homes_changes_nothing() {
    let panel = Move::from_sqlite();
    panel.sql(&host(20).sql());
    panel.apply(&["--mail-base", "/var/vmail"]).ok();
    panel.apply(&[]).fails(2, &["passwords or homes"]);
    panel.apply(&["--mail-base", "/var/vmial"]).fails(2, &["passwords or homes"]);
}
