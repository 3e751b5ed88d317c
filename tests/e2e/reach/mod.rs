//! What a user's or a domain admin's token reaches through REST.

mod allowed;
mod history;
mod sideways;
mod walk;

use rosterd_tests::{Server, Site, exchange, wait_for};
use serde_json::{Value, json};

const ENTRY: &str = "{name: http, listen: 'unix:a.sock', secrets: true, \
                     token: listener, dovecot_token: dovecot, password_token: webmail}";
const PASSWORD: &str = "a long old phrase";

/// A server with two customers. amy manages our.example, where bob is an ordinary user, and root, who
/// manages everything, has an address too. All that other.example holds has the word "private" in it.
struct Customers {
    site: Site,
    server: Server,
}

impl Customers {
    fn new() -> Self {
        let site = Site::default();
        let password = format!("{{PLAIN}}{PASSWORD}");
        let records = json!({
            "groups": {"private-plan": {"services": ["imap", "http", "private"]}, "frozen": {"disabled": true}},
            "domains": {
                "our.example": {
                    "limits": {"users": 8, "aliases": 3, "bytes": 10000},
                    "quota": {"bytes": 1000},
                    "transport": "lmtp:closed",
                },
                "other.example": {"transport": "lmtp:private", "limits": {"users": 9}},
            },
            "users": {
                "amy@our.example": {"password": password, "manages": ["our.example"]},
                "bob@our.example": {
                    "password": password,
                    "fullname": "Bob",
                    "home": "/closed/bob",
                    "usage": {"mail": {"bytes": 5}},
                },
                "root@our.example": {
                    "password": password,
                    "manages": ["*"],
                    "fullname": "private",
                    "usage": {"mail": {"bytes": 300}},
                },
                "eve@other.example": {
                    "password": password,
                    "fullname": "private",
                    "groups": ["private-plan"],
                    "credits": 50,
                    "usage": {"mail": {"bytes": 7000}},
                },
            },
            "aliases": {
                "sales@our.example": {"to": ["bob@our.example"]},
                "sales@other.example": {"to": ["eve@other.example", "private@elsewhere.example"]},
            },
        });
        let mut lines = String::new();
        for collection in ["groups", "domains", "users", "aliases"] {
            for (name, value) in records[collection].as_object().unwrap() {
                lines +=
                    &json!({"path": format!("/{collection}/{name}"), "value": value}).to_string();
                lines += "\n";
            }
        }
        site.run_with(&["import", "-"], lines).ok();
        let server = site.serve_config("a", &format!("plugins: [{ENTRY}]"));
        Self { site, server }
    }

    fn with_token(&self, token: &str) -> Caller<'_> {
        Caller { server: &self.server, header: format!("Authorization: Bearer {token}\r\n") }
    }

    fn listener(&self) -> Caller<'_> {
        self.with_token("listener")
    }

    fn user(&self, name: &str) -> Caller<'_> {
        self.with_token(self.site.ok(&["user", "token", "add", name, "tests"]).trim())
    }

    fn admin(&self) -> Caller<'_> {
        self.user("amy@our.example")
    }

    /// The whole tree with its secrets, but without the times at which users logged in.
    fn everything(&self) -> Value {
        let mut tree = self.listener().get("tree/");
        for user in tree["users"].as_object_mut().unwrap().values_mut() {
            if let Some(fields) = user.as_object_mut() {
                fields.remove("last_login");
                fields.remove("credentials_used");
            }
        }
        tree
    }

    /// Asserts that each request gets `status`, and that none of them changes anything.
    #[track_caller]
    fn assert_refused(&self, caller: &Caller, status: u16, requests: &[(&str, &str)]) {
        let before = self.everything();
        for (request, body) in requests {
            let (got, reply) = caller.call(request, body);
            assert_eq!(got, status, "{request} {body}: {reply}");
        }
        assert_eq!(self.everything(), before);
    }
}

struct Caller<'a> {
    server: &'a Server,
    header: String,
}

impl Caller<'_> {
    /// The status and the body. `request` is a method and a path below `/v1/`.
    fn call(&self, request: &str, body: &str) -> (u16, String) {
        let (method, path) = request.split_once(' ').unwrap();
        let (header, length) = (&self.header, body.len());
        let request = format!(
            "{method} /v1/{path} HTTP/1.1\r\n{header}Content-Length: {length}\r\n\r\n{body}"
        );
        let response = exchange(&self.server.socket, request.as_bytes());
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.trim_end().into())
    }

    /// The reply to a request that must succeed; null if it has none.
    #[track_caller]
    fn ok(&self, request: &str, body: &str) -> Value {
        let (status, reply) = self.call(request, body);
        assert!((200..300).contains(&status), "{request} {body}: {status} {reply}");
        if reply.is_empty() { Value::Null } else { serde_json::from_str(&reply).unwrap() }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), "")
    }

    /// Makes a change, and gives the request that takes it back.
    #[track_caller]
    fn undo_for(&self, request: &str, body: &str) -> String {
        self.ok(request, body);
        format!("POST history/{}/undo", text(&self.history("")[0]["id"]))
    }

    /// The entries of every page of the history, newest first.
    fn history(&self, query: &str) -> Vec<Value> {
        self.pages(&format!("history?{query}"), "entries")
    }

    /// What is under `key` on every page.
    fn pages(&self, path: &str, key: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut page = self.get(path);
        loop {
            items.extend(page[key].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return items };
            page = self.get(&format!("{path}&after={next}"));
        }
    }

    /// A task once it has ended.
    fn finished(&self, task: &Value) -> Value {
        wait_for("the task has ended", || {
            let task = self.get(&format!("tasks/{}", text(&task["id"])));
            if task["state"] == "running" { None } else { Some(task) }
        })
    }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

/// The `name` of each record.
fn names(records: &[Value]) -> Vec<String> {
    records.iter().map(|record| text(&record["name"])).collect()
}

#[track_caller]
fn assert_lacks(reply: &str, words: &[&str]) {
    for word in words {
        assert!(!reply.contains(word), "{word:?} is in {reply}");
    }
}
