//! Searches that find many entries: pages, limits and abandoning.

use rosterd_tests::ldap_client::{abandon, element, equal, message, paging, present, search};

use super::*;

/// More than two of the batches in which the server reads.
const CROWD: usize = 2500;

fn crowd() -> Vec<String> {
    (0..CROWD).map(|number| format!("u{number:04}")).collect()
}

fn crowded_site(home: &str) -> Site {
    let site = site();
    site.store_unchecked("/groups", r#"{"crowd": {"gid": 9}}"#);
    let record = serde_json::json!({"groups": ["crowd"], "home": home});
    let users = serde_json::Map::from_iter(crowd().into_iter().map(|name| (name, record.clone())));
    site.store_unchecked("/users", &serde_json::to_string(&users).unwrap());
    site
}

#[test]
#[ignore = "needs OpenLDAP's tools"]
fn pages_are_full_and_have_each_entry_once() {
    let site = crowded_site("/home");
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    for (filter, size) in [
        (equal("homeDirectory", "/home"), 1250),
        (equal("memberOf", &group_dn("crowd")), 700),
        (equal("gidNumber", "9"), 2000),
    ] {
        let search = search(&format!("ou=users,{BASE}"), &filter, &["1.1"], 0);
        let pages = Vec::from_iter(client.pages(&search, size).map(|page| page.dns()));
        let expected = Vec::from_iter(crowd().iter().map(|name| dn(name)));
        assert!(pages == Vec::from_iter(expected.chunks(size as usize)), "pages of {size}");
    }
    assert_eq!(find(&mut client, &equal("cn", "crowd"), &[]).only_entry()["memberUid"], crowd());
    let filter = "(|(!(uid=u*))(uid=*99))";
    let whole = directory.names(BASE, &[filter]);
    assert_eq!(whole.len(), 9 + CROWD / 100);
    assert_eq!(directory.names(BASE, &["-E", "!pr=7/noprompt", filter]), whole);

    for paged in [&[][..], &["-E", "pr=2/noprompt"]] {
        let limited = directory.tool(
            "ldapsearch",
            READER,
            &[&["-LLL", "-b", BASE, "-z", "5"], paged].concat(),
        );
        assert_eq!((limited.status, limited.out.matches("dn: ").count()), (4, 5));
    }
    assert_eq!(
        directory.names(BASE, &["-z", "2", "(memberUid=amy@example.org)"]),
        ["cooks", "staff"]
    );
}

#[test]
fn a_cookie_gives_nobody_more_than_they_may_see() {
    let site = site();
    let directory = Directory::serve(&site);
    let everyone = search(BASE, &present("uid"), &["1.1"], 0);
    let mut reader = directory.client(READER);
    let cookie = reader.ask(&[everyone.clone(), paging(1, b"")].concat()).cookie;
    let next_page = |size, cookie: &[u8]| [everyone.clone(), paging(size, cookie)].concat();
    assert_eq!(directory.client(READER).ask(&next_page(9, &cookie)).dns(), [dn(READER), dn("bob")]);
    assert_eq!(directory.client("bob").ask(&next_page(9, &cookie)).dns(), [dn("bob")]);
    assert_eq!(reader.ask(&next_page(9, b"9 x")).code, PROTOCOL_ERROR);
    let given_up = reader.ask(&next_page(0, &cookie));
    assert_eq!((given_up.code, given_up.entries.len(), given_up.cookie.len()), (SUCCESS, 0, 0));
}

#[test]
fn an_abandoned_search_stops_and_has_no_result() {
    let site = crowded_site("/home");
    let directory = Directory::serve(&site);
    let mut client = directory.client(READER);
    let everyone = search(BASE, &present("uid"), &["1.1"], 0);
    let nobody = search(BASE, &element(0xa1, []), &[], 0);
    client.send_bytes(
        &[message(7, &everyone), message(8, &abandon(7)), message(9, &nobody)].concat(),
    );
    let answer = client.receive();
    assert_eq!((answer.id, answer.code), (9, SUCCESS));
    assert!(answer.entries.len() < CROWD);
}

#[test]
fn a_search_that_is_not_read_holds_up_no_login_and_ends_at_its_time_limit() {
    // The first batch is larger than the buffers of a socket, so the search waits for its client.
    let site = crowded_site(&"/long".repeat(2000));
    let directory = Directory::serve(&site);
    let mut slow = directory.client(READER);
    slow.send_bytes(&message(7, &search(BASE, &present("homeDirectory"), &[], 1)));
    assert!(!slow.is_closed());
    let began = std::time::Instant::now();
    rosterd_tests::wait_until("the limit has passed", || {
        assert_eq!(found(&mut directory.client("bob"), &equal("uid", "bob")), ["bob"]);
        began.elapsed().as_secs() >= 1
    });
    let answer = slow.receive();
    assert_eq!(answer.code, 3);
    assert!((1..CROWD).contains(&answer.entries.len()));
}
