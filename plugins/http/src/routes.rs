//! The table of routes, and finding the one for a request. `openapi.yaml` describes each.

use http::{Method, header::ALLOW};

use crate::{resources::Resource, response::Response};

/// What `{collection}` stands for at the start of a route. Any other is below `/records`.
const ACCOUNT_COLLECTIONS: [&str; 4] = ["users", "aliases", "domains", "groups"];

pub struct Route {
    method: &'static str,
    /// Its path below `/v1`. A `{key}` is one segment. `{path}` and `{network}` take all the rest.
    pattern: &'static str,
    pub action: Action,
}

pub enum Action {
    Tree(TreeAction),
    Dovecot(DovecotAction),
    Login,
    Password,
    Description,
    /// One of the host's `admin` requests.
    Resource(Resource),
}

pub enum TreeAction {
    Get,
    Write,
    List,
    Find,
    Sum,
    Add,
    Take,
}

pub enum DovecotAction {
    Passdb,
    Userdb,
    Users,
}

const fn route(method: &'static str, pattern: &'static str, action: Action) -> Route {
    Route { method, pattern, action }
}

const fn resource(method: &'static str, pattern: &'static str, resource: Resource) -> Route {
    route(method, pattern, Action::Resource(resource))
}

const fn request(name: &'static str) -> Resource {
    Resource::new(name)
}

/// Dovecot's come first, since they are asked most.
const ROUTES: &[Route] = &[
    route("POST", "dovecot/passdb", Action::Dovecot(DovecotAction::Passdb)),
    route("POST", "dovecot/userdb", Action::Dovecot(DovecotAction::Userdb)),
    route("POST", "dovecot/users", Action::Dovecot(DovecotAction::Users)),
    route("GET", "tree/{path}", Action::Tree(TreeAction::Get)),
    route("PUT", "tree/{path}", Action::Tree(TreeAction::Write)),
    route("DELETE", "tree/{path}", Action::Tree(TreeAction::Write)),
    route("GET", "list/{path}", Action::Tree(TreeAction::List)),
    route("GET", "find/{path}", Action::Tree(TreeAction::Find)),
    route("GET", "sum/{path}", Action::Tree(TreeAction::Sum)),
    route("POST", "add/{path}", Action::Tree(TreeAction::Add)),
    route("POST", "take/{path}", Action::Tree(TreeAction::Take)),
    route("POST", "login", Action::Login),
    route("POST", "password", Action::Password),
    route("GET", "openapi.yaml", Action::Description),
    resource("GET", "me", request("who-am-i")),
    // Records
    resource("GET", "{collection}", request("search")),
    resource("POST", "{collection}", request("create").creates()),
    resource("GET", "{collection}/{name}", request("read")),
    resource("PATCH", "{collection}/{name}", request("edit")),
    resource("DELETE", "{collection}/{name}", request("delete").for_one_name()),
    resource("POST", "{collection}/{name}/disable", DISABLE.for_one_name()),
    resource("POST", "{collection}/{name}/enable", ENABLE.for_one_name()),
    resource("GET", "records/{collection}", request("search")),
    resource("POST", "records/{collection}", request("create").creates()),
    resource("GET", "records/{collection}/{name}", request("read")),
    resource("PATCH", "records/{collection}/{name}", request("edit")),
    resource("DELETE", "records/{collection}/{name}", request("delete").for_one_name()),
    resource("POST", "bulk/{collection}/disable", DISABLE),
    resource("POST", "bulk/{collection}/enable", ENABLE),
    resource("POST", "bulk/{collection}/delete", request("delete")),
    resource("GET", "fields/{collection}", request("describe")),
    resource("POST", "users/{name}/rename", request("rename")),
    resource("GET", "domains/{name}/usage", request("domain-usage")),
    resource("GET", "history", request("history")),
    resource("POST", "history/{id}/undo", request("undo")),
    // Credentials and logins
    resource("GET", "users/{user}/credentials", request("list-credentials")),
    resource("PUT", "users/{user}/password", request("set-password")),
    resource("POST", "users/{user}/app-passwords", request("add-app-password").creates()),
    resource("DELETE", "users/{user}/app-passwords/{label}", request("delete-app-password")),
    resource("POST", "users/{user}/tokens", request("add-token").creates()),
    resource("DELETE", "users/{user}/tokens/{label}", request("delete-token")),
    resource("POST", "users/{user}/totp/propose", request("propose-totp")),
    resource("POST", "users/{user}/totp/enable", request("enable-totp")),
    resource("POST", "users/{user}/totp/disable", request("disable-totp")),
    resource("POST", "users/{user}/invitation", request("invite").creates()),
    resource("POST", "invitations/check", request("check-invitation")),
    resource("POST", "invitations/accept", request("accept-invitation")),
    resource("GET", "users/{user}/sessions", request("list-sessions")),
    resource("DELETE", "users/{user}/sessions", request("end-sessions")),
    resource("GET", "users/{user}/logins", request("recent-logins")),
    // The server
    resource("GET", "status", request("status")),
    resource("GET", "online", request("who")),
    resource("DELETE", "online/{user}", request("kick")),
    resource("GET", "bans", request("list-bans")),
    resource("POST", "bans", request("add-ban")),
    resource("DELETE", "bans/{network}", request("delete-ban")),
    resource("GET", "import-formats", request("import-formats")),
    resource("POST", "tasks/check", request("start-check").starts_task()),
    resource("POST", "tasks/import", request("start-import").starts_task()),
    resource("POST", "tasks/{id}/confirm", request("confirm-import").starts_task()),
    resource("GET", "tasks/{id}", request("read-task")),
];

const DISABLE: Resource = request("set-disabled").with("disabled", true);
const ENABLE: Resource = request("set-disabled").with("disabled", false);

/// Each `{key}` of a route, with its part of the URL, which is still percent-encoded.
pub type Captures<'a> = Vec<(&'static str, &'a str)>;

/// The route for a request, or the response that says why there is none.
pub fn find<'a>(
    method: &Method,
    path: &'a str,
) -> Result<(&'static Route, Captures<'a>), Response> {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let path = path.strip_prefix("/v1/").unwrap_or_default();
    for route in ROUTES.iter().filter(|route| route.method == method) {
        if let Some(captures) = route.captures(path) {
            return Ok((route, captures));
        }
    }
    let others = ROUTES.iter().filter(|route| route.captures(path).is_some());
    let methods = Vec::from_iter(others.map(|route| route.method));
    if methods.is_empty() {
        // This is not 404, which means that a record or a path in the tree is absent.
        return Err(Response::problem(400, "there is no such resource: see /v1/openapi.yaml"));
    }
    let refusal = Response::problem(405, "that method is not offered here: see /v1/openapi.yaml");
    Err(refusal.with(ALLOW, methods.join(", ")))
}

impl Route {
    fn captures<'a>(&self, path: &'a str) -> Option<Captures<'a>> {
        let mut captures = Vec::new();
        let mut rest = Some(path);
        for (position, expected) in self.pattern.split('/').enumerate() {
            let key = expected.strip_prefix('{').and_then(|key| key.strip_suffix('}'));
            if let Some(key @ ("path" | "network")) = key {
                captures.push((key, rest.take().unwrap_or_default()));
                break;
            }
            let mut segments = rest?.splitn(2, '/');
            let segment = segments.next()?;
            rest = segments.next();
            match key {
                None if segment == expected => {}
                Some(_) if position == 0 && !ACCOUNT_COLLECTIONS.contains(&segment) => return None,
                Some(key) if !segment.is_empty() => captures.push((key, segment)),
                _ => return None,
            }
        }
        if rest.is_none() { Some(captures) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    /// The requests that have no route, each with the reason.
    const NOT_OFFERED: [(&str, &str); 9] = [
        ("check-credential", "it tells LDAP whether a bind still holds"),
        ("record-readers", "it is the ldap plugin's word about its own readers"),
        ("note-proxy", "it is a plugin's word about its own clients"),
        ("give-code", "it finishes a login to the web pages"),
        ("bind", "its proof belongs to one connection of a protocol such as LDAP"),
        ("log-in", "it begins a session of the web pages, and REST takes tokens"),
        ("log-out", "it ends the caller's own session, and a token has none"),
        ("first-admin-code", "it serves the link that `serve --web` prints"),
        ("create-first-admin", "POST /v1/users makes a user who manages `*`"),
    ];

    fn request_of(action: &Action) -> Option<&'static str> {
        match action {
            Action::Resource(resource) => Some(resource.request),
            Action::Tree(TreeAction::Get) => Some("get"),
            Action::Tree(TreeAction::List) => Some("list"),
            Action::Tree(TreeAction::Find) => Some("find"),
            Action::Tree(TreeAction::Sum) => Some("sum"),
            Action::Tree(TreeAction::Write | TreeAction::Add | TreeAction::Take) => Some("write"),
            Action::Dovecot(_) | Action::Login | Action::Password | Action::Description => None,
        }
    }

    #[test]
    fn every_request_has_a_route_or_a_reason_to_have_none() {
        let routed =
            BTreeSet::from_iter(ROUTES.iter().filter_map(|route| request_of(&route.action)));
        let mut expected = BTreeSet::from_iter(rosterd_plugin::admin::request_names());
        for (name, _reason) in NOT_OFFERED {
            assert!(expected.remove(name), "there is no request {name}");
        }
        assert_eq!(routed, expected);
    }

    #[test]
    fn the_description_has_exactly_the_routes() {
        let description: Value = yaml_serde::from_str(crate::DESCRIPTION).unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
                described.insert(format!("{} {path}", method.to_uppercase()));
            }
        }
        let routes = ROUTES.iter().map(|route| format!("{} /{}", route.method, route.pattern));
        assert_eq!(described, BTreeSet::from_iter(routes));
    }

    #[test]
    fn no_route_hides_a_later_one() {
        for route in ROUTES {
            let path = format!("/v1/{}", route.pattern.replace("{collection}", "users"));
            let Ok((found, _)) = find(&route.method.parse().unwrap(), &path) else {
                panic!("{path} is not found");
            };
            assert_eq!(found.pattern, route.pattern);
        }
    }
}
