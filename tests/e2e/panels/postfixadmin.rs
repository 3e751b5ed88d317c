//! What arrives from PostfixAdmin.

use rosterd_tests::{PostfixAdmin, assert_has};
use serde_json::{Value, json};

use super::{HASH, Move, TOTP_KEY, admin, app_password, totp, with};
use crate::accounts::OLD;

fn host() -> PostfixAdmin {
    let limits = [("mailboxes", "1"), ("aliases", "-1"), ("quota", "100"), ("maxquota", "10")];
    let vacation = [
        ("email", "bob@example.org"),
        ("subject", "Away\nBcc: x"),
        ("body", "Back on <%Until_Date>.\r\nBob's \"phone\" is off."),
        ("activefrom", "2030-01-01 08:00:00"),
        ("activeuntil", "2030-01-31 23:59:59"),
    ];
    let phone = [
        ("id", "1"),
        ("username", "amy@example.org"),
        ("description", "phone"),
        ("password_hash", OLD),
    ];
    let mut panel = PostfixAdmin::version_4("pa_");
    panel
        .domain("example.org", &[("quota", "2048")])
        .domain("small.example", &limits)
        .domain("old.example", &[])
        .domain("gone.example", &[("active", "0")])
        .domain("backup.example", &[("backupmx", "1"), ("transport", "smtp:[192.0.2.1]")])
        .alias_domain("old.example", "example.org", &[])
        .alias_domain("small.example", "example.org", &[("active", "0")])
        .alias_domain("unlisted.example", "example.org", &[])
        .mailbox("amy@example.org", &[("name", "Amy Ré"), ("totp_secret", TOTP_KEY)])
        .mailbox_with_targets(
            "bob@example.org",
            "bob@example.org,bob#example.org@away.example",
            &[],
        )
        .mailbox_with_targets(
            "cid@example.org",
            "cid@else.example",
            &[("smtp_active", "0"), ("totp_secret", "?")],
        )
        .mailbox("dan@example.org", &[("active", "0"), ("maildir", "dan@example.org/")])
        .mailbox("eve@small.example", &[("quota", "1024000")])
        .mailbox("fay@small.example", &[("quota", "204800000")])
        .mailbox("gus@gone.example", &[])
        .alias("sales@example.org", "amy@example.org, bob@example.org", &[])
        .alias("off@example.org", "amy@example.org", &[("active", "0")])
        .alias("@example.org", "amy@example.org", &[])
        .alias("empty@example.org", "", &[])
        .admin("root@example.org", &["ALL"], &[])
        .admin(
            "amy@example.org",
            &["example.org", "small.example", "gone.example"],
            &[("totp_secret", TOTP_KEY)],
        )
        .admin("left@example.org", &["example.org"], &[("active", "0")])
        .admin("two@example.org", &["example.org"], &[("totp_secret", "?")])
        .insert("vacation", &vacation, &[])
        .insert("vacation", &[("email", "amy@example.org"), ("body", "Old"), ("active", "0")], &[])
        .insert("mailbox_app_password", &phone, &[]);
    panel
}

fn mailbox(maildir: &str, changes: Value) -> Value {
    let mailbox = json!({
        "password": HASH,
        "home": format!("/var/vmail/{maildir}"),
        "mail_location": "maildir:~/",
        "quota": {"bytes": "0"},
        "services": ["imap", "pop3", "smtp", "submission", "sieve", "web"],
    });
    with(&mailbox, changes)
}

pub fn check(panel: &Move) {
    panel.sql(&host().sql());
    let printed = panel.import("postfixadmin", &["--mail-base", "/var/vmail/"]);
    panel.assert_records(&json!({
        "/domains/example.org": "",
        "/domains/small.example": {"limits": {"users": "1", "aliases": "0", "bytes": "102400000"}},
        "/domains/old.example": {"alias_of": "example.org"},
        "/domains/gone.example": {"disabled": "true", "incoming": "reject"},
        "/domains/backup.example": {"relay": "true", "transport": "smtp:[192.0.2.1]"},
        "/users/amy@example.org": mailbox("example.org/amy", json!({
            "fullname": "Amy Ré",
            "totp": totp(),
            "app_passwords":
                {"phone": app_password(OLD), "mail password from before the move": app_password(HASH)},
        })),
        "/users/bob@example.org": mailbox("example.org/bob", json!({"vacation": {
            "subject": "Away Bcc: x",
            "text": "Back on 2030-01-31.\nBob's \"phone\" is off.",
            "from": "2030-01-01T08:00:00Z",
            "until": "2030-01-31T23:59:59Z",
        }})),
        "/users/cid@example.org":
            mailbox("example.org/cid", json!({"services": ["imap", "pop3", "sieve"]})),
        "/users/dan@example.org":
            mailbox("dan@example.org", json!({"disabled": "true", "incoming": "reject"})),
        // Both arrive, although they are over each of their domain's limits.
        "/users/eve@small.example": mailbox("small.example/eve", json!({"quota": {"bytes": "1024000"}})),
        "/users/fay@small.example": mailbox("small.example/fay", json!({"quota": {"bytes": "204800000"}})),
        "/users/gus@gone.example": mailbox("gone.example/gus", json!({})),
        "/users/root@example.org@admin": admin(&["*"]),
        "/users/amy@example.org@admin":
            with(&admin(&["example.org", "small.example"]), json!({"totp": totp()})),
        "/users/left@example.org@admin": with(&admin(&["example.org"]), json!({"disabled": "true"})),
        "/users/two@example.org@admin": with(&admin(&["example.org"]), json!({"disabled": "true"})),
        "/aliases/cid@example.org": {"to": ["cid@else.example"]},
        "/aliases/sales@example.org": {"to": ["amy@example.org", "bob@example.org"]},
        "/aliases/empty@example.org": {"incoming": "reject"},
        "/aliases/off@example.org": {"to": ["amy@example.org"], "disabled": "true"},
        "/aliases/@example.org": {"to": ["amy@example.org"]},
    }));
    assert_has(
        &printed,
        &[
            "/domains/example.org: not arrived: its total quota",
            "/domains/gone.example: it is inactive, so its users cannot log in",
            "skipped: the alias domain \"unlisted.example\"",
            "skipped: \"empty@example.org\" in /aliases",
            "/users/cid@example.org: not arrived: its second factor",
            "/users/two@example.org@admin: disabled: its second factor",
            "/users/amy@example.org: it has a second factor",
            "limit on the quota of each mailbox (1 in all)",
            "imported 21 new records",
        ],
    );
}

#[test]
fn postfixadmin_arrives_whole_and_a_second_import_changes_nothing() {
    let panel = Move::from_sqlite();
    check(&panel);
    let again = panel.import("postfixadmin", &["--mail-base", "/var/vmail"]);
    assert_has(&again, &["imported 0 new records; 0 changed, 0 disabled, 21 unchanged"]);
    assert!(panel.logs_in("amy@example.org", "secret"));
    assert!(panel.logs_in("root@example.org@admin", "secret"));
    for name in ["dan@example.org", "gus@gone.example", "root@example.org", "two@example.org@admin"]
    {
        assert!(!panel.logs_in(name, "secret"), "{name}");
    }
}

#[test]
fn what_only_the_configuration_knows_is_asked_for_and_never_guessed() {
    let panel = Move::from_sqlite();
    let md5_of_secret = "5ebe2294ecd0e0f08eab7690d2a6ee69";
    let mut old = PostfixAdmin::version_3_3("");
    old.domain("example.org", &[("password_expiry", "365"), ("quota", "2")])
        .domain("never.example", &[])
        .mailbox("amy@example.org", &[("quota", "1")])
        .mailbox("bob@never.example", &[("password", md5_of_secret)]);
    panel.sql(&old.sql());

    let printed = panel.import("postfixadmin", &[]);
    assert_has(&printed, &["give --mail-base", "give --password-expiry", "give --default-scheme"]);
    let amy = &panel.records()["/users/amy@example.org"];
    assert!(amy["home"].is_null() && amy["mail_location"].is_null() && amy["expires"].is_null());
    assert!(!panel.logs_in("bob@never.example", "secret"));
    assert!(!panel.logs_in("bob@never.example", md5_of_secret));

    let options = "--mail-base /srv --mail-folder Maildir --password-expiry \
         --default-scheme PLAIN-MD5 --quota-multiplier 1048576";
    let mut options = Vec::from_iter(options.split(' '));
    assert_has(&panel.import("postfixadmin", &options), &["--replace overwrites it", "3 skipped"]);
    options.push("--replace");
    assert!(!panel.import("postfixadmin", &options).contains("not arrived"));
    let records = panel.records();
    assert_eq!(records["/users/amy@example.org"]["home"], "/srv/example.org/amy");
    assert_eq!(records["/users/amy@example.org"]["mail_location"], "maildir:~/Maildir");
    assert_eq!(records["/domains/example.org"]["limits"]["bytes"], "2097152");
    assert!(!panel.logs_in("amy@example.org", "secret"), "her password expired in 2000");
    assert!(panel.logs_in("bob@never.example", "secret"));
}

#[test]
fn a_user_who_is_imported_again_has_the_same_identity() {
    let panel = Move::from_sqlite();
    panel.sql(&PostfixAdmin::default().mailbox("amy@example.org", &[]).sql());
    panel.import("postfixadmin", &[]);
    panel.site.ok(&["user", "del", "amy@example.org"]);
    assert_has(&panel.import("postfixadmin", &["--replace"]), &["1 new record"]);
    assert_eq!(panel.site.run(&["get", "/users/amy@example.org/identity"]).status, 1);

    panel.site.ok(&["user", "rename", "amy@example.org", "ann@example.org"]);
    panel.sql("UPDATE mailbox SET name = 'Ann', username = 'ann@example.org'; DELETE FROM alias");
    assert_has(&panel.import("postfixadmin", &["--replace"]), &["1 changed"]);
    assert_eq!(panel.site.ok(&["get", "/users/ann@example.org/identity"]), "amy@example.org");
}

#[test]
fn nothing_that_a_customer_types_holds_up_the_import() {
    let panel = Move::from_sqlite();
    let long_text = "x".repeat(2 << 20);
    let mut host = PostfixAdmin::default();
    host.domain("example.org", &[])
        .mailbox("amy@example.org", &[])
        .mailbox("bob@example.org", &[])
        .mailbox("line\nend@example.org", &[])
        .alias("quote@example.org", "\"open@example.org", &[])
        .alias("pipe@example.org", "|/bin/true", &[])
        .insert("vacation", &[("email", "amy@example.org"), ("body", &long_text)], &[])
        .insert("vacation", &[("email", "bob@example.org"), ("subject", "Re: $SUBJECT")], &[]);
    panel.sql(&host.sql());
    panel.sql(
        "UPDATE mailbox SET name = CAST(x'41ff' AS TEXT);
         UPDATE vacation SET body = 'Bye', activefrom = '0000-00-00', activeuntil = '0001-01-01'
         WHERE body IS NULL",
    );
    let printed = panel.import("postfixadmin", &[]);
    assert_has(
        &printed,
        &["over 64 KiB", "$SUBJECT", "(2 in /aliases, 1 in /domains, 2 in /users)", "3 skipped"],
    );
    assert_eq!(panel.records()["/users/amy@example.org"]["fullname"], "A\u{fffd}");
}

#[test]
fn what_cannot_arrive_is_closed_and_an_inactive_mailbox_still_forwards() {
    let panel = Move::from_sqlite();
    let too_many = Vec::from_iter((0..1001).map(|number| format!("u{number}@else.example")));
    let mut host = PostfixAdmin::default();
    host.domain("example.org", &[])
        .mailbox("%{user}x@example.org", &[])
        .mailbox("up@example.org", &[("maildir", "example.org/../example.net/amy/")])
        .mailbox_with_targets("left@example.org", "left@example.org,zoe@else.example", &[])
        .alias("big@example.org", &too_many.join(","), &[])
        .alias("off@example.org", &too_many.join(","), &[("active", "0")]);
    panel.sql(&host.sql());
    panel.sql("UPDATE mailbox SET active = 0 WHERE local_part = 'left'");
    panel.import("postfixadmin", &["--mail-base", "/var/vmail"]);
    let closed = json!({"disabled": "true", "incoming": "defer"});
    panel.assert_records(&json!({
        "/domains/example.org": "",
        "/users/%{user}x@example.org": closed,
        "/users/up@example.org": closed,
        "/users/left@example.org":
            mailbox("example.org/left", json!({"disabled": "true", "incoming": "reject"})),
        "/aliases/left@example.org": {"to": ["zoe@else.example"], "incoming": "accept"},
        "/aliases/big@example.org": {"incoming": "reject"},
    }));
}
