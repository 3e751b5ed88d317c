//! Promise 9: every route, as each role, against another customer's records.

use std::collections::BTreeSet;

use rosterd_tests::{Page, Pages, assert_has, root};
use serde_json::{Value, json};

use super::{ADMIN, AMY, EVE, Hosting, OPERATOR, PASSWORD};

/// What a route must answer to someone who aims it at another customer.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Refusal,
    /// It shows what is theirs, which is nothing of the other customer's.
    OwnPage,
    /// It needs no login.
    Public,
}
use Expected::{OwnPage, Public, Refusal};

type Fields = &'static [(&'static str, &'static str)];

/// Each route, what it must answer, and the query or form that aims it. `$` stands for the record's name.
const ROUTES: &[(&str, Expected, Fields)] = &[
    ("GET /assets/{file}", Public, &[]),
    ("GET /login", Public, &[]),
    ("POST /login", Public, &[("user", "$"), ("password", "a wrong password")]),
    ("POST /login/code", Public, &[("ticket", "$"), ("code", "123456")]),
    ("GET /setup", Public, &[("code", "guess")]),
    ("POST /setup", Public, &[("code", "guess"), ("user", "$"), ("password", "a new password")]),
    ("GET /invitation/{secret}", Public, &[]),
    ("POST /invitation/{secret}", Public, &[("new", "a new password")]),
    ("GET /", OwnPage, &[]),
    ("GET /{collection}", OwnPage, &[("q", "$")]),
    ("GET /{collection}", OwnPage, &[("domain", "example.net")]),
    ("GET /{collection}", OwnPage, &[("q", "example.net")]),
    ("GET /{collection}", Refusal, &[("group", "staff")]),
    ("GET /export/{collection}", OwnPage, &[]),
    ("GET /export/{collection}", OwnPage, &[("domain", "example.net")]),
    ("POST /{collection}", Refusal, &[("name", "$"), ("action", "disable")]),
    ("POST /{collection}", Refusal, &[("name", "$"), ("action", "enable")]),
    ("POST /{collection}", Refusal, &[("name", "$"), ("action", "invite")]),
    ("POST /{collection}", Refusal, &[("name", "$"), ("action", "delete"), ("confirmed", "yes")]),
    ("GET /new/{collection}", OwnPage, &[("domain", "example.net")]),
    ("POST /new/{collection}", Refusal, &[("name", "$"), ("to", AMY)]),
    ("GET /{collection}/{name}", Refusal, &[]),
    ("POST /{collection}/{name}", Refusal, &[("old:senders", ""), ("senders", AMY)]),
    ("GET /domains/{name}/usage", Refusal, &[]),
    ("POST /users/{name}/rename", Refusal, &[("to", "taken@example.org")]),
    ("GET /users/{name}/mail", Refusal, &[]),
    ("POST /users/{name}/mail", Refusal, &[("old:vacation/text", ""), ("vacation/text", "away")]),
    ("POST /users/{name}/forward", Refusal, &[("to", AMY)]),
    ("GET /users/{name}/files", Refusal, &[]),
    ("POST /users/{name}/files", Refusal, &[("old:ftp/home", ""), ("ftp/home", "/")]),
    ("GET /users/{name}/history", Refusal, &[]),
    ("GET /users/{name}/security", Refusal, &[]),
    ("POST /users/{name}/password", Refusal, &[("new", "a new password")]),
    ("POST /users/{name}/app-passwords", Refusal, &[("label", "mine")]),
    ("POST /users/{name}/app-passwords/delete", Refusal, &[("label", "phone")]),
    ("POST /users/{name}/tokens", Refusal, &[("label", "mine")]),
    ("POST /users/{name}/tokens/delete", Refusal, &[("label", "script")]),
    ("POST /users/{name}/sessions/end", Refusal, &[]),
    ("GET /users/{name}/totp", Refusal, &[]),
    (
        "POST /users/{name}/totp",
        Refusal,
        &[("key", "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"), ("code", "123456")],
    ),
    ("POST /users/{name}/totp/disable", Refusal, &[]),
    ("GET /history", OwnPage, &[]),
    ("GET /history", OwnPage, &[("path", "/*/*@example.net")]),
    ("POST /history/{id}/undo", Refusal, &[]),
    ("GET /online", Refusal, &[]),
    ("POST /online/kick", Refusal, &[("user", "$")]),
    ("GET /bans", Refusal, &[]),
    ("POST /bans", Refusal, &[("network", "192.0.2.1")]),
    ("POST /bans/delete", Refusal, &[("network", "198.51.100.0/24")]),
    ("GET /status", Refusal, &[]),
    ("GET /check", Refusal, &[]),
    ("POST /check", Refusal, &[]),
    ("GET /import", Refusal, &[]),
    ("POST /import", Refusal, &[("format", "postfixadmin"), ("url", "sqlite:roster.db")]),
    ("GET /tasks/{id}", Refusal, &[]),
    ("POST /tasks/{id}/confirm", Refusal, &[]),
    ("GET /tree", OwnPage, &[("path", "/users")]),
    ("GET /tree", Refusal, &[("path", "/users/$")]),
    ("POST /tree", Refusal, &[("path", "/users/$"), ("action", "delete")]),
    (
        "POST /tree",
        Refusal,
        &[("path", "/users/$"), ("action", "add"), ("name", "senders"), ("value", AMY)],
    ),
    ("POST /logout", OwnPage, &[]),
];

/// For each collection, a record of the other customer's and a name there that does not exist.
const TARGETS: [(&str, &str, &str); 4] = [
    ("users", EVE, "nobody@example.net"),
    ("aliases", "info@example.net", "nobody@example.net"),
    ("domains", "example.net", "example.com"),
    ("groups", "staff", "nobody"),
];

#[test]
fn the_walk_has_every_route() {
    let source = std::fs::read_to_string(root().join("plugins/web/src/routes.rs")).unwrap();
    let mut routes = BTreeSet::new();
    for method in ["get", "post"] {
        let call = format!("{method}(\"");
        let paths = source.split(&call).skip(1).filter_map(|rest| rest.split('"').next());
        routes.extend(paths.map(|path| format!("{} {path}", method.to_uppercase())));
    }
    assert_eq!(BTreeSet::from_iter(ROUTES.iter().map(|(route, _, _)| route.to_string())), routes);
}

struct Walker {
    pages: Pages,
    token: String,
    /// A change to the other customer's records.
    change: String,
}

impl Walker {
    fn visit(&self, route: &str, fields: Fields, collection: &str, name: &str) -> Page {
        let (method, pattern) = route.split_once(' ').unwrap();
        let url = pattern
            .replace("{collection}", collection)
            .replace("{id}", &self.change)
            .replace("{file}", "style.css");
        let url = url.replace("{name}", name).replace("{secret}", name);
        let values = Vec::from_iter(fields.iter().map(|(_, value)| value.replace('$', name)));
        let mut fields = Vec::from_iter(
            fields.iter().zip(&values).map(|((key, _), value)| (*key, value.as_str())),
        );
        let mut pages = self.pages.clone();
        if method == "GET" {
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            return pages.get(&format!("{url}?{query}"));
        }
        fields.push(("csrf", &self.token));
        pages.post(&url, &fields)
    }
}

/// The export without what logins keep up to date.
fn accounts(hosting: &Hosting) -> Vec<Value> {
    let without_logins = |line| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["value"].as_object_mut().map(|fields| fields.remove("last_login"));
        record
    };
    hosting.site.ok(&["export"]).lines().map(without_logins).collect()
}

#[test]
fn no_route_shows_or_changes_another_customers_records() {
    let hosting = Hosting::start();
    let site = &hosting.site;
    site.ok(&["user", "app-password", "add", EVE, "phone"]);
    site.ok(&["user", "token", "add", EVE, "script"]);
    site.ok(&["ban", "add", "198.51.100.0/24"]);
    site.ok(&["set", &format!("/users/{EVE}/vacation/text"), "Confidential too"]);
    let history = site.ok(&["history", "--json"]);
    let change = serde_json::from_str::<Value>(history.lines().next().unwrap()).unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut eve = hosting.log_in(EVE);
    let visitors =
        [Some(ADMIN), Some(AMY), None].map(|user| (user, user.map(|user| hosting.log_in(user))));
    let before = accounts(&hosting);

    for (user, pages) in visitors {
        let token = pages.clone().map(|mut pages| pages.csrf_token()).unwrap_or_default();
        let walker = Walker {
            pages: pages.unwrap_or(Pages::at(hosting.port)),
            token,
            change: change.clone(),
        };
        for &(route, expected, fields) in ROUTES {
            let is_for = |collection: &str| {
                route.contains("{collection}")
                    || (collection == if route.contains("/domains/") { "domains" } else { "users" })
            };
            for (collection, theirs, absent) in
                TARGETS.into_iter().filter(|(collection, _, _)| is_for(collection))
            {
                let page = walker.visit(route, fields, collection, theirs);
                let what = format!("{user:?}: {route} {fields:?} in {collection}: {page:?}");
                match (user, expected) {
                    (_, Public) => assert!(page.status < 500, "{what}"),
                    (None, _) => assert!(page.header("location").starts_with("/login"), "{what}"),
                    (Some(_), Refusal) => assert!([403, 404].contains(&page.status), "{what}"),
                    (Some(_), OwnPage) if collection == "groups" => {
                        assert_eq!(page.status, 403, "{what}")
                    }
                    (Some(_), OwnPage) => assert!([200, 303, 400].contains(&page.status), "{what}"),
                }
                // A page may repeat the name that it was asked for, and must show no other.
                let told = page.body.replace(theirs, "NAME");
                for secret in ["Confidential", EVE, "info@example.net", "198.51.100"] {
                    assert!(!told.contains(secret), "{what}");
                }
                assert!(
                    !page.body.contains(&format!("href=\"/{collection}/{theirs}\""))
                        || fields.iter().any(|(key, _)| *key == "domain"),
                    "{what}"
                );
                if route.contains("{name}") || fields.iter().any(|(_, value)| value.contains('$')) {
                    let other = walker.visit(route, fields, collection, absent);
                    assert_eq!(
                        (page.status, told),
                        (other.status, other.body.replace(absent, "NAME").replace(theirs, "NAME")),
                        "{what}"
                    );
                }
            }
        }
    }
    assert_eq!(accounts(&hosting), before);
    assert_eq!(eve.get(&format!("/users/{EVE}")).status, 200);
}

#[test]
fn markup_in_names_and_values_stays_text_on_every_page() {
    const MARKUP: &str = "\"'><script>alert(1)</script></textarea>";
    let hosting = Hosting::start();
    let user = format!("{MARKUP}@example.org");
    let fields = json!({
        "password": format!("{{PLAIN}}{PASSWORD}"),
        "manages": ["*"],
        "fullname": MARKUP,
        "groups": [MARKUP],
        "vacation": {"text": MARKUP},
        "credits": {MARKUP: 5},
        "stats": {MARKUP: {"2027": {"01": {"filesuploaded": 1}}}},
    });
    let names = [
        ("users", user.clone(), fields),
        ("aliases", user.clone(), json!({"to": [MARKUP]})),
        ("domains", MARKUP.into(), json!({})),
        ("groups", MARKUP.into(), json!({})),
    ];
    for (collection, name, fields) in &names {
        hosting.site.store_unchecked(&format!("/{collection}"), &json!({name: fields}).to_string());
    }
    hosting.site.ok(&["user", "app-password", "add", &user, MARKUP]);
    let mut pages = hosting.log_in(&user);
    let walker = Walker { token: pages.csrf_token(), pages, change: "none".into() };
    let encode = |name: &str| String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()));

    let mut pages_with_the_text = 0;
    for (route, _, _) in
        ROUTES.iter().filter(|(route, _, _)| route.starts_with("GET") && !route.contains("export"))
    {
        for (collection, name, _) in &names {
            const QUERY: Fields = &[("next", MARKUP), ("code", MARKUP), ("manages", MARKUP)];
            const FILTER: Fields = &[("q", MARKUP), ("domain", MARKUP), ("path", MARKUP)];
            for query in [QUERY, FILTER] {
                let body = walker.visit(route, query, collection, &encode(name)).body;
                assert!(
                    !body.contains("<script>") && !body.contains("\"'"),
                    "{route} in {collection}: {body}"
                );
                pages_with_the_text += usize::from(body.contains("&#60;script&#62;"));
            }
        }
    }
    assert!(pages_with_the_text > 100, "{pages_with_the_text}");
}

#[test]
fn a_csv_file_has_every_row_and_no_formula() {
    let hosting = Hosting::start();
    let mut users = serde_json::Map::from_iter(
        (0..2500).map(|number| (format!("u{number}@example.net"), json!({}))),
    );
    users.insert("=cmd@example.net".into(), json!({"fullname": "+1, \"two\"\n@three"}));
    hosting.site.store_unchecked("/users", &Value::from(users).to_string());
    let file = hosting.log_in(OPERATOR).get("/export/users?domain=example.net");
    assert_has(file.header("content-disposition"), &["attachment", "users.csv"]);
    assert_has(
        &file.body,
        &["name,fullname,", "\n'=cmd@example.net,\"'+1, \"\"two\"\"\n@three\","],
    );
    assert_eq!(file.body.matches("@example.net").count(), 2502);
}
