//! Makes every call in `openapi.yaml` with each kind of token, against another customer's records.

use std::collections::{BTreeMap, BTreeSet};

use rosterd_tests::root;
use serde_json::Value;

use super::{Caller, Customers, assert_lacks, text};

/// An operation, the values of its path's parameters with any query, its body, and the status that a
/// user and a domain's admin get. A `$word` is a name from [`Targets`]. Deletions come last.
const CALLS: &[(&str, &str, &str, u16)] = &[
    ("description", "", "", 200),
    ("whoAmI", "", "", 200),
    ("get", "", "", 200),
    ("get", "users", "", 200),
    ("get", "users/$user", "", 403),
    ("get", "users/$user/fullname", "", 403),
    ("get", "aliases/$alias", "", 403),
    ("get", "domains/$domain", "", 403),
    ("get", "groups", "", 403),
    ("get", "groups/$group", "", 403),
    ("list", "", "", 200),
    ("list", "users?limit=1", "", 200),
    ("list", "aliases", "", 200),
    ("list", "domains", "", 200),
    ("list", "users/$user", "", 403),
    ("list", "bans", "", 403),
    ("find", "**", "", 200),
    ("find", "users/*@$domain/**", "", 200),
    ("find", "aliases/*/to/*?value=$user", "", 200),
    ("find", "users/$user/*", "", 403),
    ("sum", "users/*/usage/mail/bytes?by=1", "", 200),
    ("sum", "users/*@$domain/usage/mail/bytes", "", 200),
    ("sum", "users/$user/usage/mail/bytes", "", 403),
    ("put", "users/$user/fullname", r#""x""#, 403),
    ("put", "users/new@$domain", "{}", 403),
    ("put", "aliases/@$domain", r#"{"to": ["bob@our.example"]}"#, 403),
    ("put", "domains/$domain/senders", r#"["bob@our.example"]"#, 403),
    ("put", "groups/$group/quota/bytes", "1", 403),
    ("add", "users/$user/credits", "1", 403),
    ("take", "users/$user/credits", "1", 403),
    ("login", "", r#"{"user": "$user", "password": "a long old phrase"}"#, 403),
    ("dovecotPassdb", "", "$user\nimap\n\na long old phrase", 403),
    ("dovecotUserdb", "", "$user", 403),
    ("dovecotUsers", "", "", 403),
    ("password", "", r#"{"user": "$user", "new": "a long new phrase"}"#, 403),
    ("search", "users", "", 200),
    ("search", "users?domain=$domain", "", 200),
    ("search", "users?prefix=$user", "", 200),
    ("search", "users?group=$group", "", 403),
    ("search", "users?manages=$domain", "", 403),
    ("search", "aliases?limit=1", "", 200),
    ("search", "domains", "", 200),
    ("search", "groups", "", 403),
    ("searchRecords", "users?domain=$domain", "", 200),
    ("searchRecords", "bans", "", 403),
    ("describe", "users", "", 200),
    ("describe", "groups", "", 403),
    ("read", "users $user", "", 403),
    ("read", "aliases $alias", "", 403),
    ("read", "domains $domain", "", 403),
    ("read", "groups $group", "", 403),
    ("readRecord", "users $user", "", 403),
    ("domainUsage", "$domain", "", 403),
    ("create", "users", r#"{"name": "$user"}"#, 403),
    ("create", "aliases", r#"{"name": "$user", "fields": {"to": ["bob@our.example"]}}"#, 403),
    ("create", "domains", r#"{"name": "$domain"}"#, 403),
    ("createRecord", "groups", r#"{"name": "$group"}"#, 403),
    ("edit", "users $user", r#"{"changes": [{"field": "quota/bytes", "new": "1"}]}"#, 403),
    ("editRecord", "aliases $alias", r#"{"changes": [{"field": "disabled", "new": "no"}]}"#, 403),
    ("history", "", "", 200),
    ("history", "?path=/users/*@$domain", "", 200),
    ("history", "?path=/users/$user", "", 403),
    ("undo", "$change", "", 404),
    ("listCredentials", "$user", "", 403),
    ("setPassword", "$user", r#"{"new": "a long new phrase"}"#, 403),
    ("addAppPassword", "$user", r#"{"label": "new"}"#, 403),
    ("addToken", "$user", r#"{"label": "new"}"#, 403),
    ("proposeTotp", "$user", "", 403),
    ("enableTotp", "$user", r#"{"key": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", "code": "1"}"#, 403),
    ("disableTotp", "$user", "", 403),
    ("invite", "$user", "", 403),
    ("checkInvitation", "", r#"{"invitation": "$user"}"#, 404),
    ("acceptInvitation", "", r#"{"invitation": "$user", "new": "a long new phrase"}"#, 404),
    ("listSessions", "$user", "", 403),
    ("endSessions", "$user", "", 403),
    ("recentLogins", "$user", "", 403),
    ("status", "", "", 403),
    ("who", "", "", 403),
    ("kick", "$user", "", 403),
    ("listBans", "", "", 403),
    ("addBan", "", r#"{"network": "$network"}"#, 403),
    ("importFormats", "", "", 403),
    ("readTask", "$task", "", 403),
    ("confirmImport", "$task", "", 403),
    ("startCheck", "", "", 403),
    ("startImport", "", r#"{"format": "jsonl", "file": ""}"#, 403),
    ("disable", "users $user", "", 403),
    ("disable", "domains $domain", "", 403),
    ("enable", "domains $domain", "", 403),
    ("enable", "users $user", "", 403),
    ("disableMany", "users", r#"{"names": ["bob@our.example", "$user"]}"#, 403),
    ("enableMany", "users", r#"{"names": ["bob@our.example", "$user"]}"#, 403),
    ("deleteAppPassword", "$user phone", "", 403),
    ("deleteToken", "$user tests", "", 403),
    ("deleteBan", "$network", "", 403),
    ("rename", "$user", r#"{"to": "taken@our.example"}"#, 403),
    ("rename", "bob@our.example", r#"{"to": "$user"}"#, 403),
    ("delete", "users/$user/fullname", "", 403),
    ("removeRecord", "aliases $alias", "", 403),
    ("deleteMany", "users", r#"{"names": ["$user"]}"#, 403),
    ("remove", "users $user", "", 403),
    ("remove", "groups $group", "", 403),
    ("remove", "domains $domain", "", 403),
];

/// The names that stand for each `$word`.
struct Targets(Vec<(&'static str, String)>);

impl Targets {
    fn new(domain: &str, group: &str, network: &str, change: &str, task: &str) -> Self {
        Self(vec![
            ("$user", format!("eve@{domain}")),
            ("$alias", format!("sales@{domain}")),
            ("$domain", domain.into()),
            ("$group", group.into()),
            ("$network", network.into()),
            ("$change", change.into()),
            ("$task", task.into()),
        ])
    }

    /// Makes a call. A name that it has sent becomes its `$word` again in the reply.
    fn call(&self, caller: &Caller, request: &str, body: &str) -> (u16, String) {
        let is_sent = |word: &str| request.contains(word) || body.contains(word);
        let sent = Vec::from_iter(self.0.iter().filter(|(word, _)| is_sent(word)));
        let fill = |text: &str| {
            sent.iter().fold(text.to_owned(), |text, (word, name)| text.replace(word, name))
        };
        let (status, reply) = caller.call(&fill(request), &fill(body));
        (status, sent.iter().fold(reply, |reply, (word, name)| reply.replace(name, word)))
    }
}

/// The method and the path of each operation in the description.
fn operations() -> BTreeMap<String, String> {
    let description = std::fs::read_to_string(root().join("plugins/http/openapi.yaml")).unwrap();
    let description: Value = yaml_serde::from_str(&description).unwrap();
    let mut operations = BTreeMap::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            if method != "parameters" {
                let request = format!("{} {}", method.to_uppercase(), &path[1..]);
                assert!(operations.insert(text(&operation["operationId"]), request).is_none());
            }
        }
    }
    operations
}

fn request_for(template: &str, arguments: &str) -> String {
    let (values, query) = arguments.split_at(arguments.find('?').unwrap_or(arguments.len()));
    let mut values = values.split(' ');
    let mut request = template.to_owned();
    while let (Some(start), Some(end)) = (request.find('{'), request.find('}')) {
        request.replace_range(start..=end, values.next().unwrap());
    }
    request + query
}

/// Gives the other customer one of everything. Returns those names, and others that do not exist.
fn prepare(customers: &Customers) -> (Targets, Targets) {
    let listener = customers.listener();
    // Otherwise Dovecot's login would replace her weak hash.
    listener.ok("PUT users/eve@other.example/password", r#"{"new": "a long old phrase"}"#);
    listener.ok("POST users/eve@other.example/app-passwords", r#"{"label": "phone"}"#);
    listener.ok("POST users/eve@other.example/invitation", "");
    listener.ok("POST bans", r#"{"network": "192.0.2.0/24"}"#);
    let edit = r#"{"changes": [{"field": "vacation/text", "new": "private"}]}"#;
    let change = text(&listener.ok("PATCH users/eve@other.example", edit)["id"]);
    let task = text(&listener.finished(&listener.ok("POST tasks/check", ""))["id"]);
    let no_change = change.replace(|digit: char| digit.is_ascii_hexdigit(), "7");
    (
        Targets::new("other.example", "private-plan", "192.0.2.0/24", &change, &task),
        Targets::new("void.example", "no-plan", "198.51.100.0/24", &no_change, "no-task"),
    )
}

#[test]
fn the_walk_covers_every_operation() {
    let walked = BTreeSet::from_iter(CALLS.iter().map(|(operation, ..)| operation.to_string()));
    assert_eq!(walked, BTreeSet::from_iter(operations().into_keys()));
}

#[test]
fn no_token_of_a_customer_or_a_program_reaches_another_customer() {
    let customers = Customers::new();
    let eve = customers.user("eve@other.example");
    let (existing, missing) = prepare(&customers);
    let callers = [
        ("user", customers.user("bob@our.example")),
        ("admin", customers.admin()),
        ("dovecot", customers.with_token("dovecot")),
        ("webmail", customers.with_token("webmail")),
        ("nobody", Caller { server: &customers.server, header: String::new() }),
    ];
    let operations = operations();
    let before = (customers.everything(), customers.listener().history(""));
    for (role, caller) in &callers {
        for (operation, arguments, body, status_for_customers) in CALLS {
            let request = request_for(&operations[*operation], arguments);
            let (status, mut reply) = existing.call(caller, &request, body);
            let expected = match *role {
                // Dovecot logs in the users of every customer.
                "dovecot" if operation.starts_with("dovecot") => {
                    assert_eq!((status, &reply[..2]), (200, "ok"), "{request}");
                    assert_lacks(&reply, &["password", "argon", "phrase"]);
                    continue;
                }
                "dovecot" | "webmail" => 403,
                "nobody" => 401,
                _ => *status_for_customers,
            };
            assert_eq!(status, expected, "{role}: {request} {body}: {reply}");
            if request.contains('$') || body.contains('$') {
                let twin = missing.call(caller, &request, body);
                assert_eq!(twin, (status, reply.clone()), "{role}: {request} {body}");
            }
            if *operation == "description" {
                reply.clear();
            }
            let theirs = ["private", "other.example", "eve@", "root@", "192.0.2.0", "\"7000\""];
            assert_lacks(&reply, &theirs);
            assert_lacks(&reply, &["/closed/", "lmtp:closed", "PLAIN", "$argon", "$random"]);
        }
    }
    assert_eq!((customers.everything(), customers.listener().history("")), before);
    assert_eq!(eve.get("me")["user"], "eve@other.example");
}

/// Without this, a call could be refused above only because it is malformed.
#[test]
fn the_same_calls_are_open_to_the_entrys_own_token() {
    let customers = Customers::new();
    customers.user("eve@other.example");
    let (existing, _) = prepare(&customers);
    let operations = operations();
    let mut failures = Vec::new();
    for (operation, arguments, body, _) in CALLS {
        let request = request_for(&operations[*operation], arguments);
        let (status, reply) = existing.call(&customers.listener(), &request, body);
        if status == 202 {
            customers.listener().finished(&serde_json::from_str(&reply).unwrap());
        }
        if status >= 300 {
            failures.push(format!("{operation} {status}"));
        }
    }
    // These name what exists already or does not, give a wrong code, or remove a group with a member.
    let expected = [
        "create 409",
        "create 409",
        "createRecord 409",
        "enableTotp 400",
        "disableTotp 404",
        "checkInvitation 404",
        "acceptInvitation 404",
        "confirmImport 404",
        "remove 404",
        "remove 400",
    ];
    assert_eq!(failures, expected);
}
