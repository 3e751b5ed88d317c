//! A revocation ends the sessions that are open, in Dovecot and in Postfix.

use rosterd_tests::{MailSystem, Smtp};
use serde_json::json;

use super::{AMY, BOB, STORE, set_password};

/// Each user, and the command that takes their access away.
const REVOCATIONS: [(&str, &[&str]); 6] = [
    ("own@example.org", &["user", "disable", "own@example.org"]),
    ("member@example.org", &["set", "/groups/staff/disabled", "true"]),
    ("customer@example.net", &["domain", "disable", "example.net"]),
    ("gone@example.org", &["user", "del", "gone@example.org"]),
    ("old@example.org", &["user", "rename", "old@example.org", "new@example.org"]),
    ("late@example.org", &["set", "/users/late@example.org/expires", "2020-01-01"]),
];

fn with_users_to_revoke() -> MailSystem {
    let mail = MailSystem::start(STORE);
    let mut users = json!({AMY: {}, BOB: {}});
    for (user, _) in REVOCATIONS {
        users[user] = json!({});
    }
    users["member@example.org"] = json!({"groups": ["staff"]});
    mail.site.ok(&["set", "/domains/example.net", ""]);
    mail.add_users(users);
    mail
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn imap_sessions_end_for_the_revoked_user_alone() {
    let mail = with_users_to_revoke();
    let mut bystander = mail.imap(BOB, "secret");
    for (user, command) in REVOCATIONS {
        let session = mail.imap(user, "secret");
        mail.site.ok(command);
        session.await_end();
    }
    let sessions = [mail.imap(AMY, "secret"), mail.imap("Amy@Example.org", "secret")];
    set_password(&mail, AMY, "new");
    for session in sessions {
        session.await_end();
    }
    mail.imap(AMY, "new");
    bystander.ok("NOOP");
    assert!(!mail.site.read("rosterd.log").contains("`revoke` hook"));
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn imap_sessions_end_for_a_name_with_a_wildcard_and_for_a_date_that_passes() {
    let mail = MailSystem::start(STORE);
    let starred = "b*@example.org";
    mail.add_users(json!({AMY: {}, BOB: {"expires": "2999-01-01"}, starred: {}}));
    let mut bystander = mail.imap(BOB, "secret");
    let session = mail.imap(starred, "secret");
    mail.site.ok(&["user", "disable", starred]);
    session.await_end();

    // A write that leaves no history revokes nobody, and neither does a date that passes.
    let session = mail.imap(AMY, "secret");
    mail.site.write("silent.yaml", format!("mounts: {{/: {{store: '{STORE}', history: 0s}}}}"));
    let expires = format!("/users/{AMY}/expires");
    mail.site.ok(&["--config", "silent.yaml", "set", &expires, "2020-01-01"]);
    session.await_end();
    bystander.ok("NOOP");
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn an_smtp_session_cannot_send_once_its_user_is_revoked() {
    let mail = with_users_to_revoke();
    for (user, command) in REVOCATIONS {
        let mut session = Smtp::log_in(mail.port(87), user, "secret");
        assert_eq!(session.try_recipient(user, BOB), "250");
        mail.site.ok(command);
        // The null sender passes Postfix's own check of who may send as whom.
        assert_eq!(session.try_recipient("", BOB), "521", "{user}");
    }

    let mut under_way = Smtp::log_in(mail.port(88), AMY, "secret");
    assert_eq!(under_way.try_recipient(AMY, BOB), "250");
    assert_eq!(under_way.send("DATA"), "354");
    mail.site.ok(&["user", "disable", AMY]);
    assert_eq!(under_way.send("Subject: too late\r\n\r\n."), "521");
}

#[test]
#[ignore = "needs root, Postfix, Dovecot and Roundcube"]
fn a_new_password_ends_the_smtp_sessions_of_the_old_one() {
    let mail = MailSystem::start(STORE);
    mail.add_users(json!({AMY: {}, BOB: {}}));
    for (port, user) in [(mail.port(87), AMY), (mail.port(88), BOB)] {
        let mut silent = Smtp::log_in(port, user, "secret");
        let mut busy = Smtp::log_in(port, &user.to_uppercase(), "secret");
        assert_eq!(busy.try_recipient(user, BOB), "250");
        assert_eq!(busy.send("RSET"), "250");
        let imap = mail.imap(user, "secret");

        set_password(&mail, user, "new");
        // The hook and the policy hear the same event.
        imap.await_end();
        assert_eq!(busy.try_recipient(user, BOB), "421");
        let mut owner = Smtp::log_in(port, user, "new");
        assert_eq!(owner.try_recipient(user, BOB), "250");
        assert_eq!(silent.try_recipient(user, BOB), "421");
        assert!(owner.send_message(user, BOB, "Subject: mine").starts_with("250"));
    }
}
