//! Limits and indexes: the three servers race to fill domains that have room for two users.

use std::{collections::BTreeSet, path::PathBuf, sync::Mutex};

use rosterd_tests::{Client, Site};
use serde_json::{Value, json};

use super::{Workload, command, tree_at};

const DOMAINS: usize = 300;
const LIMIT: usize = 2;

pub struct Customers<'a> {
    site: &'a Site,
    sockets: Vec<PathBuf>,
    /// Each user that a server was asked to add, and its reply.
    replies: Mutex<Vec<(String, String)>>,
}

impl<'a> Customers<'a> {
    pub fn prepare(site: &'a Site, sockets: Vec<PathBuf>) -> Self {
        let domain = |number| (format!("d{number}.example"), json!({"limits": {"users": LIMIT}}));
        let domains = Value::from_iter((0..DOMAINS).map(domain)).to_string();
        command(site, &["set", "/domains", "--json", &domains]);
        command(site, &["set", "/groups/members/quota/bytes", "1G"]);
        Self { site, sockets, replies: Mutex::default() }
    }
}

impl Workload for Customers<'_> {
    fn step(&self, server: usize, turn: usize) {
        let Ok(mut client) = Client::unix(&self.sockets[server]) else { return };
        let domain = self.replies.lock().unwrap().len() / (2 * LIMIT) % DOMAINS;
        let user = format!("s{server}t{turn}@d{domain}.example");
        let reply =
            client.ask(&["TREE.SET", &format!("/users/{user}"), r#"{"groups": ["members"]}"#]);
        self.replies.lock().unwrap().push((user, reply));
    }

    fn check(&self) -> Vec<String> {
        let mut broken = Vec::new();
        let tree = tree_at(self.site, "/users");
        let names = tree.as_object().unwrap().keys().map(String::as_str);
        let users: BTreeSet<_> = names.filter(|name| name.ends_with(".example")).collect();

        let replies = self.replies.lock().unwrap();
        assert!(replies.iter().any(|(_, reply)| reply == "OK"), "{replies:?}");
        assert!(replies.iter().any(|(_, reply)| reply.contains("limits/users")), "{replies:?}");
        for (user, reply) in replies.iter() {
            let is_unknown = reply.starts_with("-UNKNOWN") || reply == "-CLOSED";
            let exists = users.contains(user.as_str());
            if !is_unknown && exists != (reply == "OK") {
                broken.push(format!("adding {user} was answered {reply}, which is not so"));
            }
        }
        for domain in (0..DOMAINS).map(|number| format!("@d{number}.example")) {
            let count = users.iter().filter(|user| user.ends_with(&domain)).count();
            if count > LIMIT {
                broken.push(format!("{domain} has {count} users, and a limit of {LIMIT}"));
            }
        }
        let members = command(self.site, &["user", "list", "--group", "members"]);
        for user in users.symmetric_difference(&members.lines().collect()) {
            broken.push(format!("the index and the records disagree about {user}"));
        }
        broken
    }
}
