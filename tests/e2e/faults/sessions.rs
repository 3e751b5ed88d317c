//! Sessions of the web pages: a login holds on every server, and so does a logout.

use std::{path::PathBuf, sync::Mutex};

use rosterd_tests::{Site, WebSession, wait_for};

use super::{Workload, command};

/// A user may have only so many sessions, so each client keeps just its latest ones open.
const KEPT_OPEN: usize = 3;

pub struct Sessions<'a> {
    site: &'a Site,
    /// For each server, the sessions that it has begun and that nobody has tried to end.
    open: [Mutex<Vec<WebSession>>; 3],
    ended: Mutex<Vec<WebSession>>,
}

impl<'a> Sessions<'a> {
    pub fn prepare(site: &'a Site) -> Self {
        command(site, &["set", "/users/visitor/password", "{PLAIN}secret"]);
        Self { site, open: Default::default(), ended: Mutex::default() }
    }

    fn socket(&self, server: usize) -> PathBuf {
        self.site.path(&format!("web{}.sock", server % 3))
    }

    fn is_logged_in(&self, session: &WebSession, server: usize) -> bool {
        wait_for("the server knows", || {
            match session.page(&self.socket(server), "/users/visitor") {
                Ok(_) => Some(true),
                Err(response) if response.contains("location: /login") => Some(false),
                Err(_) => None,
            }
        })
    }
}

impl Workload for Sessions<'_> {
    fn step(&self, server: usize, _: usize) {
        let mut open = self.open[server].lock().unwrap();
        if open.len() < KEPT_OPEN {
            open.extend(WebSession::log_in(&self.socket(server), "visitor", "secret"));
            return;
        }
        let oldest = open.remove(0);
        if oldest.log_out(&self.socket(server + 1), "/users/visitor") {
            self.ended.lock().unwrap().push(oldest);
        }
    }

    fn check(&self) -> Vec<String> {
        let mut broken = Vec::new();
        for (server, open) in self.open.iter().enumerate() {
            if !open.lock().unwrap().iter().all(|session| self.is_logged_in(session, server + 1)) {
                broken.push(format!("a session that server {server} has begun is lost"));
            }
        }
        let ended = self.ended.lock().unwrap();
        assert!(!ended.is_empty(), "no logout was confirmed");
        for (number, session) in ended.iter().enumerate() {
            if self.is_logged_in(session, number) {
                broken.push("a session goes on after its logout".into());
            }
        }
        broken
    }
}
