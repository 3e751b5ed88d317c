//! How soon IMAP sessions end after a revocation, in the mail example. It needs root.

use std::time::Instant;

use rosterd_tests::MailSystem;
use serde_json::json;

use crate::measure::report;

const USERS: usize = 2000;
const SESSIONS: usize = 50;

pub fn after_a_revocation() {
    let mail = MailSystem::start("sqlite:roster.db");
    let name = |number: usize| format!("user{number}@example.org");
    mail.add_users((0..USERS).map(|number| (name(number), json!({}))).collect());

    let time_until_ended = |work: &str, online: Vec<String>, command: &[&str]| {
        let sessions = Vec::from_iter(online.iter().map(|user| mail.imap(user, "secret")));
        let began = Instant::now();
        mail.site.ok(command);
        for session in sessions {
            session.await_end();
        }
        report(work, format!("{} ms", began.elapsed().as_millis()), "under 1 s");
    };
    let command = ["user", "disable", &name(0)];
    time_until_ended("`user disable`, until the IMAP session has ended", vec![name(0)], &command);
    let online = (1..USERS).step_by(USERS / SESSIONS).map(name).collect();
    let work = format!("`domain disable` with {USERS} users, until {SESSIONS} sessions have ended");
    time_until_ended(&work, online, &["domain", "disable", "example.org"]);
}
