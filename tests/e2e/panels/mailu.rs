//! What arrives from Mailu.

use rosterd_tests::assert_has;
use serde_json::{Value, json};

use super::{HASH, Move, admin, app_password, with};

pub const DATABASE: &str = "
CREATE TABLE domain (name VARCHAR(80), max_users INT, max_aliases INT, max_quota_bytes BIGINT,
    comment TEXT);
CREATE TABLE alternative (name VARCHAR(80), domain_name VARCHAR(80));
CREATE TABLE relay (name VARCHAR(80), smtp VARCHAR(80));
CREATE TABLE manager (domain_name VARCHAR(80), user_email VARCHAR(99));
CREATE TABLE token (id INT, user_email VARCHAR(99), comment TEXT, password VARCHAR(99), ip TEXT);
CREATE TABLE `user` (email VARCHAR(99), domain_name VARCHAR(80) DEFAULT 'example.org',
    password VARCHAR(99) DEFAULT '{MD5-CRYPT}HASH', displayed_name TEXT, quota_bytes BIGINT DEFAULT 1000,
    global_admin BOOLEAN DEFAULT FALSE, enabled BOOLEAN DEFAULT TRUE, enable_imap BOOLEAN DEFAULT TRUE,
    enable_pop BOOLEAN DEFAULT FALSE, allow_spoofing BOOLEAN DEFAULT FALSE,
    change_pw_next_login BOOLEAN DEFAULT FALSE, forward_enabled BOOLEAN DEFAULT FALSE,
    forward_destination TEXT, forward_keep BOOLEAN DEFAULT TRUE, reply_enabled BOOLEAN DEFAULT FALSE,
    reply_subject TEXT, reply_body TEXT, reply_startdate DATE DEFAULT '1900-01-01', reply_enddate DATE);
CREATE TABLE alias (email VARCHAR(99), localpart VARCHAR(80), destination TEXT, wildcard BOOLEAN,
    owner_email VARCHAR(99));

INSERT INTO domain VALUES ('example.org', -1, 0, 0, NULL);
INSERT INTO alternative VALUES ('old.example', 'example.org');
INSERT INTO relay VALUES ('a.example', NULL), ('b.example', 'host.example:26'),
    ('c.example', 'mx:mx.example'), ('d.example', 'lmtp:[2001:db8::1]:24');
INSERT INTO `user` (email, global_admin, allow_spoofing, forward_enabled, forward_destination)
    VALUES ('amy@example.org', TRUE, TRUE, TRUE, 'zoe@bücher.example');
INSERT INTO `user` (email, enabled, forward_destination, reply_enabled, reply_subject, reply_body,
    reply_enddate) VALUES ('bob@example.org', FALSE, 'old@else.example', TRUE, 'Away', 'Bye', '2030-01-31');
INSERT INTO `user` (email, change_pw_next_login) VALUES ('cid@example.org', TRUE);
INSERT INTO manager VALUES ('example.org', 'cid@example.org');
INSERT INTO token VALUES (1, 'amy@example.org', 'phone', 'HASH', NULL),
    (2, 'amy@example.org', NULL, 'HASH', '192.0.2.0/24,2001:db8::1'),
    (3, 'amy@example.org', 'office', 'HASH', 'office.example');
INSERT INTO alias VALUES
    ('%@example.org', '%', 'amy@example.org', TRUE, NULL),
    ('shop-%@example.org', 'shop-%', 'amy@example.org', TRUE, NULL),
    ('a_b@example.org', 'a_b', 'amy@example.org,bob@example.org', FALSE, NULL),
    ('cid@example.org', 'cid', 'zoe@else.example', FALSE, NULL),
    ('mask@example.org', 'mask', 'bob@example.org', FALSE, 'bob@example.org');
";

fn mailbox(address: &str, changes: Value) -> Value {
    let mailbox = json!({
        "password": HASH,
        "home": format!("/mail/{address}"),
        "mail_location": "maildir:~/",
        "quota": {"bytes": "1000"},
        "services": ["imap", "smtp", "submission", "sieve", "web"],
    });
    with(&mailbox, changes)
}

fn relay(transport: &str) -> Value {
    json!({"relay": "true", "transport": transport})
}

pub fn check(panel: &Move) {
    panel.sql(DATABASE);
    let printed = panel.import("mailu", &[]);
    panel.assert_records(&json!({
        "/domains/example.org": {"limits": {"aliases": "0"}, "senders": ["amy@example.org"]},
        "/domains/old.example": {"alias_of": "example.org"},
        "/domains/a.example": relay("smtp:a.example"),
        "/domains/b.example": relay("smtp:[host.example]:26"),
        "/domains/c.example": relay("smtp:mx.example"),
        "/domains/d.example": relay("lmtp:[ipv6:2001:db8::1]:24"),
        "/users/amy@example.org": mailbox("amy@example.org", json!({"app_passwords": {
            "phone": app_password(HASH),
            "imported": with(&app_password(HASH), json!({"allow_from": ["192.0.2.0/24", "2001:db8::1"]})),
        }})),
        "/users/bob@example.org": mailbox("bob@example.org", json!({
            "disabled": "true",
            "vacation": {"subject": "Away", "text": "Bye", "until": "2030-02-01T00:00:00Z"},
        })),
        "/users/cid@example.org":
            mailbox("cid@example.org", json!({"services": ["imap", "smtp", "submission", "sieve"]})),
        "/users/amy@example.org@admin": admin(&["*"]),
        "/users/cid@example.org@admin": with(&admin(&["example.org"]), json!({"disabled": "true"})),
        "/aliases/amy@example.org": {"to": ["zoe@xn--bcher-kva.example", "amy@example.org"]},
        "/aliases/@example.org": {"to": ["amy@example.org"]},
        "/aliases/a_b@example.org": {"to": ["amy@example.org", "bob@example.org"]},
        "/aliases/mask@example.org": {"to": ["bob@example.org"], "disabled": "true"},
    }));
    assert_has(
        &printed,
        &[
            "\"shop-%@example.org\" is a pattern",
            "\"cid@example.org\" is hidden by the user",
            "/users/amy@example.org: not arrived: the app password \"office\"",
        ],
    );
}

#[test]
fn mailu_arrives_with_its_forwards_relays_and_catch_all() {
    check(&Move::from_sqlite());
}

#[test]
fn a_catch_all_does_not_get_the_mail_of_a_pattern_for_somebody_else() {
    let panel = Move::from_sqlite();
    panel.sql(DATABASE);
    panel.sql("UPDATE alias SET destination = 'bob@example.org' WHERE localpart = 'shop-%'");
    assert_has(&panel.import("mailu", &[]), &["/aliases/@example.org: it refuses all mail"]);
    assert_eq!(panel.records()["/aliases/@example.org"]["incoming"], "reject");
}
