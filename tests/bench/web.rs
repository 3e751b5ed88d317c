//! The main web pages among a million users, for the operator and for the admin of one domain.

use rosterd_tests::WebSession;

use crate::{
    large_store::{DOMAIN_ADMIN, LargeStore, OPERATOR, USERS_PER_DOMAIN, domain, name},
    measure::{median, percentile, print_head, scaled, time},
};

const VISITS: usize = 21;

/// In its URL and its text, `USER`, `PREFIX` and `DOMAIN` stand for those of a random user.
pub struct Page {
    pub title: &'static str,
    url: &'static str,
    /// A text that shows that the page has done its work.
    text: &'static str,
    is_only_for_operator: bool,
}

const fn for_admins(title: &'static str, url: &'static str, text: &'static str) -> Page {
    Page { title, url, text, is_only_for_operator: false }
}

const fn for_operator(title: &'static str, url: &'static str, text: &'static str) -> Page {
    Page { title, url, text, is_only_for_operator: true }
}

pub const PAGES: &[Page] = &[
    for_operator("the overview", "/", "Latest changes"),
    for_admins("the list of users", "/users", "u00@d000000.example"),
    for_admins("a search by prefix", "/users?q=PREFIX", "USER"),
    for_admins("a search by domain", "/users?q=DOMAIN", "u01@DOMAIN"),
    for_admins("a user", "/users/USER", "USER"),
    for_admins("a user's mail", "/users/USER/mail", "USER"),
    for_admins("a user's security", "/users/USER/security", "USER"),
    for_admins("a user's history", "/users/USER/history", "USER"),
    for_admins("the form for a new user", "/new/users", "<form"),
    for_admins("the list of domains", "/domains", "d000000.example"),
    for_admins("a domain", "/domains/DOMAIN", "DOMAIN"),
    for_admins("a domain's usage", "/domains/DOMAIN/usage", "100"),
    for_admins("the list of aliases", "/aliases", "no aliases"),
    for_admins("the history", "/history", "History"),
    for_operator("the status", "/status", "Status"),
    for_operator("who is online", "/online", "nline"),
];

impl Page {
    /// The milliseconds of some visits, each for a random one of the first `users`.
    pub fn times(&self, store: &LargeStore, session: &WebSession, users: usize) -> Vec<f64> {
        let visit = |_| {
            let user = fastrand::usize(..users);
            let name = name(user);
            // Ten users begin with it.
            let prefix = &name[..name.find('.').unwrap() - 1];
            let domain = domain(user / USERS_PER_DOMAIN);
            let fill = |text: &str| {
                text.replace("USER", &name).replace("PREFIX", prefix).replace("DOMAIN", &domain)
            };
            time(|| store.visit(session, &fill(self.url), &fill(self.text)))
        };
        (0..VISITS).map(visit).collect()
    }
}

fn median_and_slowest(times: Vec<f64>) -> String {
    format!("{:.1} ms | {:.1} ms", median(times.clone()), percentile(times, 99))
}

pub fn among_a_million() {
    let store = LargeStore::open(scaled(1_000_000));
    store.read_into_page_cache();
    let _server = store.serve("");
    let operator = store.log_in(OPERATOR);
    let admin = store.log_in(DOMAIN_ADMIN);
    print_head(&["Page", "Operator", "Slowest", "A domain's admin", "Slowest", "Goal"]);
    for page in PAGES {
        let of_operator = median_and_slowest(page.times(&store, &operator, store.users));
        let of_admin = if page.is_only_for_operator {
            "|".into()
        } else {
            median_and_slowest(page.times(&store, &admin, USERS_PER_DOMAIN))
        };
        println!("| {} | {of_operator} | {of_admin} | ≤ 50 ms |", page.title);
    }
}
