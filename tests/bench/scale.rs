//! A server on ten million accounts, beside one on 100,000.

use rosterd_tests::{
    Client, free_port,
    ldap_client::{LdapClient, equal, search},
};

use crate::{
    large_store::{LargeStore, OPERATOR, PASSWORD, USERS_PER_DOMAIN, domain, name},
    mariadb::resp_rate,
    measure::{median, print_head, scaled, time},
    web::PAGES,
};

/// For how long random lookups run before the memory is read. That fills the cache.
const SECONDS_OF_LOOKUPS: usize = 20;
const BASE: &str = "dc=example,dc=org";
const AT_MOST_TWICE: &str = "ratio ≤ 2";

struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    goal: &'static str,
}

fn milliseconds(what: &str, value: f64, goal: &'static str) -> Figure {
    Figure { what: what.into(), value, unit: "ms", goal }
}

fn mebibytes(what: &str, bytes: u64, goal: &'static str) -> Figure {
    Figure { what: what.into(), value: bytes as f64 / f64::from(1 << 20), unit: "MiB", goal }
}

/// The median milliseconds of some work, each time for another user.
fn for_random_users(store: &LargeStore, runs: usize, mut work: impl FnMut(usize)) -> f64 {
    median((0..runs).map(|_| time(|| work(store.random_user()))).collect())
}

fn get_full_name(client: &mut Client, user: usize) {
    let path = format!("/users/{}/fullname", name(user));
    assert_eq!(client.ask(&["GET", &path]), format!("User {user}"));
}

fn measure(users: usize) -> Vec<Figure> {
    let store = LargeStore::open(users);
    store.read_into_page_cache();
    let ready =
        for_random_users(&store, 5, |user| get_full_name(&mut store.serve("").client(), user));
    let mut figures = vec![milliseconds("start, until the first answer", ready, "≤ 1 s")];

    let port = free_port();
    let server = store.serve(&format!(
        "{{name: ldap, listen: '127.0.0.1:{port}', base: '{BASE}', readers: [{OPERATOR}]}}"
    ));
    let mut client = server.client();
    let lookup = for_random_users(&store, 201, |user| get_full_name(&mut client, user));
    figures.push(milliseconds("an uncached `GET`", lookup, AT_MOST_TWICE));
    let list = for_random_users(&store, 21, |user| {
        let listed = store.site.ok(&["user", "list", "--domain", &domain(user / USERS_PER_DOMAIN)]);
        assert_eq!(listed.lines().count(), USERS_PER_DOMAIN);
    });
    figures.push(milliseconds("`user list --domain`", list, AT_MOST_TWICE));
    let mut reader = LdapClient::bound(port, &format!("uid={OPERATOR},ou=users,{BASE}"), PASSWORD);
    for attribute in ["uid", "mail"] {
        let time = for_random_users(&store, 101, |user| {
            let answer = reader.ask(&search(BASE, &equal(attribute, &name(user)), &[], 0));
            assert_eq!((answer.code, answer.entries.len()), (0, 1));
        });
        figures.push(milliseconds(
            &format!("an LDAP search by `{attribute}`"),
            time,
            AT_MOST_TWICE,
        ));
    }
    let session = store.log_in(OPERATOR);
    for page in PAGES {
        let time = median(page.times(&store, &session, users));
        figures.push(milliseconds(&format!("web: {}", page.title), time, AT_MOST_TWICE));
    }

    for _ in 0..SECONDS_OF_LOOKUPS {
        resp_rate(&server, None, |client, turn| {
            get_full_name(client, store.random_user());
            // Unknown names make the server build its filter of all names.
            if turn % 10 == 0 {
                assert_eq!(client.ask(&["GET", &format!("/users/x{}", fastrand::u64(..))]), "nil");
            }
        });
    }
    figures.push(mebibytes("the server's peak memory", server.memory("VmHWM") << 10, "≤ 356 MiB"));
    figures.push(mebibytes("the store on disk", store.bytes(), ""));
    figures.push(mebibytes("a plain table on disk", store.bytes_as_plain_table(), ""));
    figures
}

pub fn by_accounts() {
    let sizes = [100_000, 10_000_000].map(scaled);
    let [small, large] = sizes.map(measure);
    let [few, many] = sizes.map(|users| format!("{users} accounts"));
    print_head(&["What", &few, &many, "Ratio", "Goal"]);
    for (small, Figure { what, value, unit, goal }) in small.into_iter().zip(large) {
        let decimals = if unit == "ms" { 2 } else { 0 };
        let small = small.value;
        let ratio = value / small;
        println!(
            "| {what} | {small:.decimals$} {unit} | {value:.decimals$} {unit} | {ratio:.2} | {goal} |"
        );
    }
}
