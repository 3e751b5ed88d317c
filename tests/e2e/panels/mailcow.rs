//! What arrives from mailcow.

use rosterd_tests::assert_has;
use serde_json::{Value, json};

use super::{HASH, Move, admin, totp, with};

/// The panel has a view whose name ends like that of the table `sender_acl`.
pub const DATABASE: &str = r#"
CREATE TABLE mc_domain (domain VARCHAR(99), description TEXT, aliases INT DEFAULT 400,
    mailboxes INT DEFAULT 0, defquota INT DEFAULT 0, maxquota INT DEFAULT 0, quota INT DEFAULT 0,
    backupmx INT DEFAULT 0, relay_all_recipients INT DEFAULT 0, relay_unknown_only INT DEFAULT 0,
    active INT DEFAULT 1);
CREATE TABLE mc_alias_domain (alias_domain VARCHAR(99), target_domain VARCHAR(99), active INT);
CREATE TABLE mc_transports (destination VARCHAR(99), nexthop VARCHAR(99), username VARCHAR(99), active INT);
CREATE TABLE mc_mailbox (username VARCHAR(99), password VARCHAR(99) DEFAULT 'HASH', name TEXT,
    mailbox_path_prefix VARCHAR(99) DEFAULT '/var/vmail/', quota BIGINT DEFAULT 1048576,
    domain VARCHAR(99) DEFAULT 'example.org', attributes TEXT, kind VARCHAR(99) DEFAULT '',
    authsource VARCHAR(99) DEFAULT 'mailcow', active INT DEFAULT 1);
CREATE TABLE mc_alias (address VARCHAR(99), goto TEXT, internal INT, active INT,
    sender_allowed INT DEFAULT 1);
CREATE TABLE mc_spamalias (address VARCHAR(99), goto TEXT, validity BIGINT, permanent INT);
CREATE TABLE mc_sender_acl (id INT, logged_in_as VARCHAR(99), send_as VARCHAR(99));
CREATE VIEW mc_grouped_sender_acl AS SELECT logged_in_as FROM mc_sender_acl;
CREATE TABLE mc_tfa (id INT, username VARCHAR(99), authmech VARCHAR(99), secret VARCHAR(99), active INT);
CREATE TABLE mc_app_passwd (id INT, name TEXT, mailbox VARCHAR(99), password VARCHAR(99),
    imap_access INT, pop3_access INT, smtp_access INT, sieve_access INT, active INT);
CREATE TABLE mc_admin (username VARCHAR(99), password VARCHAR(99), superadmin INT, active INT);
CREATE TABLE mc_domain_admins (username VARCHAR(99), domain VARCHAR(99), active INT);

INSERT INTO mc_domain (domain, mailboxes, defquota, quota) VALUES ('example.org', 10, 3, 100);
INSERT INTO mc_domain (domain, backupmx) VALUES ('backup.example', 1);
INSERT INTO mc_alias_domain VALUES ('old.example', 'example.org', 1);
INSERT INTO mc_transports VALUES ('backup.example', '[192.0.2.1]', '', 1), ('else.example', 'x', 'me', 1);
INSERT INTO mc_mailbox (username, attributes, active) VALUES
    ('amy@example.org', '{"pop3_access": "0", "imap_access": "1", "mailbox_format": "maildir:"}', 1),
    ('bob@example.org', '{}', 2),
    ('cid@example.org', NULL, 0),
    ('dan@example.org', '{}', 1),
    ('eve@example.org', '{"force_pw_update": "1"}', 1);
INSERT INTO mc_mailbox (username, authsource) VALUES ('fay@example.org', 'ldap');
INSERT INTO mc_mailbox (username, kind, quota) VALUES ('room@example.org', 'location', 0);
INSERT INTO mc_alias (address, goto, internal, active) VALUES
    ('amy@example.org', 'amy@example.org', 0, 1),
    ('sales@example.org', 'amy@example.org,bob@example.org', 0, 2),
    ('staff@example.org', 'amy@example.org', 1, 1),
    ('@example.org', 'amy@example.org', 0, 1),
    ('@backup.example', 'amy@example.org', 0, 0),
    ('cid@example.org', 'cid@example.org,zoe@else.example', 0, 1),
    ('junk@example.org', 'null@localhost', 0, 1);
INSERT INTO mc_alias VALUES ('mute@example.org', 'amy@example.org', 0, 1, 0),
    ('fay@example.org', 'fay@example.org', 0, 1, 0);
INSERT INTO mc_domain (domain, backupmx, relay_all_recipients, relay_unknown_only)
    VALUES ('split.example', 1, 1, 1);
INSERT INTO mc_mailbox (username, domain) VALUES ('gus@split.example', 'split.example');
INSERT INTO mc_mailbox (username, attributes) VALUES ('bad@example.org', '{');
INSERT INTO mc_spamalias VALUES
    ('past@example.org', 'amy@example.org', 1, 0), ('kept@example.org', 'amy@example.org', 1, 1);
INSERT INTO mc_sender_acl VALUES (1, 'amy@example.org', 'bob@example.org'),
    (2, 'eve@example.org', 'sales@example.org'), (3, 'eve@example.org', '@old.example'),
    (4, 'amy@example.org', 'amy@else.example');
INSERT INTO mc_tfa VALUES (1, 'dan@example.org', 'totp', 'AAAAAAAA', 1),
    (2, 'dan@example.org', 'totp', 'TOTP_KEY', 1), (3, 'dan@example.org', 'webauthn', NULL, 1),
    (4, 'two', 'webauthn', NULL, 1), (5, 'admin', 'totp', 'TOTP_KEY', 0),
    (6, 'bob@example.org', 'yubi_otp', 'ABCD', 1);
INSERT INTO mc_app_passwd VALUES (1, 'phone', 'dan@example.org', 'HASH', 1, 0, 0, 0, 1),
    (2, 'phone', 'dan@example.org', 'HASH', 1, 0, 1, 0, 1),
    (3, 'calendar', 'dan@example.org', 'HASH', 0, 0, 0, 0, 1),
    (4, 'lost', 'dan@example.org', 'HASH', 1, 1, 1, 1, 0);
INSERT INTO mc_admin VALUES ('admin', 'HASH', 1, 1), ('two', 'HASH', 0, 1);
INSERT INTO mc_domain_admins VALUES ('admin', 'ALL', 1), ('two', 'example.org', 1);
"#;

fn mailbox(local_part: &str, changes: Value) -> Value {
    let mailbox = json!({
        "password": HASH,
        "home": format!("/var/vmail/example.org/{local_part}"),
        "mail_location": "maildir:~/Maildir",
        "quota": {"bytes": "1048576"},
        "services": ["imap", "pop3", "smtp", "submission", "sieve", "web"],
    });
    with(&mailbox, changes)
}

pub fn check(panel: &Move) {
    panel.sql(DATABASE);
    let printed = panel.import("mailcow", &[]);
    panel.assert_records(&json!({
        "/domains/example.org": {
            "limits": {"users": "10", "aliases": "400", "bytes": "104857600"},
            "quota": {"bytes": "3145728"},
        },
        "/domains/backup.example":
            {"relay": "true", "transport": "smtp:[192.0.2.1]", "limits": {"users": "0", "aliases": "400"}},
        "/domains/old.example": {"alias_of": "example.org", "senders": ["eve@example.org"]},
        "/users/amy@example.org":
            mailbox("amy", json!({"services": ["imap", "smtp", "submission", "sieve", "web"]})),
        "/users/bob@example.org":
            mailbox("bob", json!({"password": null, "disabled": "true", "senders": ["amy@example.org"]})),
        "/users/cid@example.org": mailbox("cid", json!({"disabled": "true", "incoming": "reject"})),
        "/users/dan@example.org": mailbox("dan", json!({"totp": totp(), "app_passwords": {
            "phone": {"password": HASH, "services": ["imap"]},
            "phone (2)": {"password": HASH, "services": ["imap", "smtp", "submission"]},
        }})),
        "/users/eve@example.org":
            mailbox("eve", json!({"services": ["imap", "pop3", "smtp", "submission", "sieve"]})),
        "/users/fay@example.org": mailbox("fay", json!({"password": null, "sends_as_self": "false"})),
        "/users/admin@admin": admin(&["*"]),
        "/users/two@admin": with(&admin(&["example.org"]), json!({"disabled": "true"})),
        "/aliases/sales@example.org":
            {"to": ["amy@example.org", "bob@example.org"], "senders": ["eve@example.org"], "targets_may_send": "false"},
        "/aliases/staff@example.org": {"to": ["amy@example.org"], "incoming": "reject"},
        "/aliases/kept@example.org": {"to": ["amy@example.org"], "targets_may_send": "false"},
        "/aliases/mute@example.org": {"to": ["amy@example.org"], "targets_may_send": "false"},
        "/aliases/@example.org": {"to": ["amy@example.org"], "targets_may_send": "true"},
        "/aliases/cid@example.org":
            {"to": ["zoe@else.example"], "incoming": "accept", "targets_may_send": "true"},
        "/aliases/junk@example.org": {"incoming": "reject"},
        "/aliases/room@example.org": {"incoming": "reject"},
        "/aliases/@backup.example": {"incoming": "reject"},
        "/domains/split.example": {"relay": "true", "limits": {"users": "0", "aliases": "400"}},
        "/users/gus@split.example": mailbox("gus", json!({
            "home": "/var/vmail/split.example/gus",
            "transport": "lmtp:unix:private/dovecot-lmtp",
        })),
        "/users/bad@example.org": {"disabled": "true", "incoming": "defer"},
    }));
    assert_has(
        &printed,
        &[
            "/domains/split.example: its mailboxes get the transport",
            "\"bad@example.org\" in /users: the column attributes is not JSON",
            "/users/bob@example.org: arrives without a password: its second factor",
            "/users/two@admin: disabled: its second factor",
            "/users/fay@example.org: arrives without a password: it is checked by \"ldap\"",
            "\"room@example.org\" is a resource",
            "\"junk@example.org\" leads to mailcow's null@localhost",
            "\"amy@example.org\" may send as \"amy@else.example\"",
            "the transport for \"else.example\"",
            "/users/dan@example.org: not arrived: the app password \"calendar\"",
        ],
    );
}

#[test]
fn mailcow_arrives_and_lets_nobody_in_with_less_than_it_asked_for() {
    check(&Move::from_sqlite());
}
