//! App passwords, the second factor, tokens, invitations and the rule for chosen passwords.

mod app_passwords;
mod chosen_passwords;
mod invitations;
pub mod pages;
mod second_factor;
mod storage;
mod tokens;

use std::path::Path;

use rosterd_tests::{Doors, Said, Site, exchange};
use serde_json::{Value, json};

use crate::accounts::OLD;

pub const AMY: &str = "amy@example.org";
/// The token of the `http` entry.
pub const OPERATOR: &str = "secret";

/// Two servers on one store, which has the user [`AMY`] with the password `old`.
pub struct Cluster {
    pub a: Doors,
    pub b: Doors,
    pub site: Site,
}

impl Cluster {
    pub fn on(store: &str) -> Self {
        let site = Site::on(store);
        site.ok(&["set", &format!("/users/{AMY}/password"), OLD]);
        Self { a: Doors::with_pages(&site, "a", ""), b: Doors::with_pages(&site, "b", ""), site }
    }

    /// One on a database, and then one on a file that people edit.
    pub fn on_each_store() -> impl Iterator<Item = Self> {
        ["sqlite:roster.db", "yaml:users.yaml"].into_iter().map(Self::on)
    }

    /// The one answer that both servers give, by every protocol.
    #[track_caller]
    pub fn login(&self, password: &str) -> Said {
        let answer = self.a.login(AMY, password);
        assert_eq!(self.b.login(AMY, password), answer, "{}", self.site.store);
        answer
    }

    /// Stores users whose password is `old`, and waits until both servers have them.
    pub fn add_users(&self, names: &[String]) {
        let users = names.iter().map(|name| (name.clone(), json!({"password": OLD})));
        self.site.store_unchecked("/users", &Value::Object(users.collect()).to_string());
        self.catch_up();
    }

    /// Waits until both servers have seen all that has been written.
    pub fn catch_up(&self) {
        let mark = fastrand::u64(..).to_string();
        self.site.ok(&["set", "/notes/mark", &mark]);
        for doors in [&self.a, &self.b] {
            doors.server.await_value("/notes/mark", &mark);
        }
    }
}

/// The status and the JSON of a REST call. `null` stands for no body, both ways.
pub fn rest(doors: &Doors, token: &str, request: &str, body: Value) -> (u16, Value) {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let (status, reply) = call(&doors.socket("http"), token, request, "application/json", &body);
    (status, serde_json::from_str(&reply).unwrap_or_default())
}

fn call(
    socket: &Path,
    token: &str,
    request: &str,
    content_type: &str,
    body: &str,
) -> (u16, String) {
    let request = format!(
        "{request} HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Type: {content_type}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let response = exchange(socket, request.as_bytes());
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

/// The REST request for something of [`AMY`]'s, such as `POST tokens`.
fn for_amy(method: &str, resource: &str) -> String {
    format!("{method} /v1/users/{AMY}/{resource}")
}
