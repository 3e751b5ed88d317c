//! LDAP, beside slapd on mdb with indexes. `BENCH_DIVISOR=100` takes that many times fewer users.

use rosterd_tests::{
    Site, Slapd, free_port,
    ldap_client::{LdapClient, bind, equal, search},
};

use crate::{
    accounts::{self, USERS, home, name},
    dovecot::PASSWORD,
    measure::{Unit, closed_loop, compare, scaled, time},
};

const BASE: &str = Slapd::BASE;
const PEER: &str = "slapd";
/// The users who bind again and again.
const REGULARS: usize = 200;
/// One user in so many has an alias.
const ALIAS_EVERY: usize = 10;
const PAGE: u32 = 1000;

fn dn(user: usize) -> String {
    format!("uid={},ou=users,{BASE}", name(user))
}

fn alias(user: usize) -> Option<String> {
    user.is_multiple_of(ALIAS_EVERY).then(|| format!("a{user}@example.org"))
}

/// The entry that rosterd makes of the same user.
fn entry(user: usize, hash: &str) -> String {
    let classes = [
        "top",
        "person",
        "organizationalPerson",
        "inetOrgPerson",
        "posixAccount",
        "extensibleObject",
    ];
    let mut lines = vec![format!("dn: {}", dn(user))];
    lines.extend(classes.map(|class| format!("objectClass: {class}")));
    lines.extend(
        ["uid", "cn", "sn", "displayName", "mail"]
            .map(|attribute| format!("{attribute}: {}", name(user))),
    );
    lines.extend(alias(user).map(|alias| format!("mailLocalAddress: {alias}")));
    lines.push(format!("uidNumber: 5000\ngidNumber: 5000\nhomeDirectory: {}", home(user)));
    lines.push(format!("mailQuota: {}\nuserPassword: {hash}\n\n", 1 << 30));
    lines.join("\n")
}

fn reader(port: u16) -> LdapClient {
    LdapClient::bound(port, &dn(0), PASSWORD)
}

/// Searches for random users, and asks for all their attributes.
fn searches(port: u16, attribute: &str, users: usize, turns: Option<usize>) -> f64 {
    closed_loop(turns, || {
        let mut client = reader(port);
        move |turn| {
            let user = if turns.is_some() { turn } else { fastrand::usize(..users) };
            let answer = client.ask(&search(BASE, &equal(attribute, &name(user)), &[], 0));
            assert_eq!((answer.code, answer.entries.len()), (0, 1));
        }
    })
}

fn bind_as(client: &mut LdapClient, user: usize) {
    let answer = client.ask(&bind(3, &dn(user), PASSWORD));
    assert_eq!(answer.code, 0, "{}", answer.message);
}

fn binds(port: u16) -> f64 {
    closed_loop(None, || {
        let mut client = LdapClient::connect(port);
        move |turn| bind_as(&mut client, turn % REGULARS)
    })
}

/// Entries a second.
fn listing(port: u16, users: usize) -> f64 {
    let mut client = reader(port);
    let everyone = search(BASE, &equal("objectClass", "inetOrgPerson"), &[], 0);
    let milliseconds = time(|| {
        assert_eq!(
            client.pages(&everyone, PAGE).map(|page| page.entries.len()).sum::<usize>(),
            users
        );
    });
    users as f64 * 1000.0 / milliseconds
}

pub fn beside_slapd() {
    let users = scaled(USERS).max(REGULARS);
    let hash = Slapd::hash("{CRYPT}", PASSWORD);
    let slapd = Slapd::start(&String::from_iter((0..users).map(|user| entry(user, &hash))));

    let site = Site::default();
    accounts::write_export(&site, users, |_| hash.clone());
    site.ok(&["import", "users.jsonl"]);
    let aliases =
        (0..users).filter_map(|user| Some((alias(user)?, serde_json::json!({"to": [name(user)]}))));
    site.store_unchecked("/aliases", &serde_json::Value::from_iter(aliases).to_string());
    let ours = free_port();
    let plugins = format!(
        "{{name: ldap, listen: '127.0.0.1:{ours}', base: '{BASE}', readers: ['{}']}}",
        name(0)
    );
    let _server = accounts::serve(&site, &plugins);

    // Each side first has every user read once, and every regular bound once.
    for port in [ours, slapd.port] {
        searches(port, "uid", users, Some(users));
        let mut client = LdapClient::connect(port);
        (0..REGULARS).for_each(|user| bind_as(&mut client, user));
    }
    let beside = |work: &str, goal, rate: &dyn Fn(u16) -> f64| {
        compare(work, PEER, goal, Unit::PerSecond, || rate(ours), || rate(slapd.port));
    };
    beside("LDAP searches by name", "≥ 2", &|port| searches(port, "uid", users, None));
    beside("LDAP searches by mail", "≥ 2", &|port| searches(port, "mail", users, None));
    beside("repeated LDAP binds, SHA512-CRYPT", "≥ 10", &|port| binds(port));
    beside("entries of a paged LDAP listing", "≥ 1", &|port| listing(port, users));
}
