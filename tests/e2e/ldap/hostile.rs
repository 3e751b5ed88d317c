//! Requests that are malformed, too large or too deep.

use rosterd_tests::ldap_client::{bind, element, equal, extended, message, search};

use super::*;

fn negated(times: usize) -> Vec<u8> {
    (0..times).fold(equal("uid", "bob"), |filter, _| element(0xa2, filter))
}

fn either(parts: usize) -> Vec<u8> {
    element(0xa1, equal("uid", "bob").repeat(parts))
}

#[track_caller]
fn assert_disconnects(mut client: LdapClient, bytes: &[u8], reason: &str) {
    client.send_bytes(bytes);
    let notice = client.receive();
    assert_eq!((notice.id, notice.code), (0, PROTOCOL_ERROR));
    rosterd_tests::assert_has(&notice.message, &[reason]);
    assert!(client.is_closed());
}

#[test]
fn a_request_that_is_too_large_is_refused_by_its_first_bytes() {
    let site = site();
    let directory = Directory::serve(&site);
    let large = search(BASE, &equal("cn", &"x".repeat(100_000)), &[], 0);
    assert_eq!(directory.client(READER).ask(&large).code, SUCCESS);
    assert_disconnects(LdapClient::connect(directory.port), &message(1, &large)[..6], "too large");
    assert_disconnects(directory.client(READER), &[0x30, 0x83, 0x04, 0, 1], "too large");
    assert_disconnects(
        directory.client(READER),
        &[&[0x30, 0x88], &[0xff; 8][..]].concat(),
        "too large",
    );
}

#[test]
fn a_filter_that_is_too_deep_or_too_wide_is_refused() {
    let site = site();
    let directory = Directory::serve(&site);
    assert_eq!(found(&mut directory.client(READER), &negated(64)), ["bob"]);
    assert_eq!(found(&mut directory.client(READER), &either(1999)), ["bob"]);
    for filter in [negated(65), negated(20_000), either(2000)] {
        let request = message(2, &search(BASE, &filter, &[], 0));
        assert_disconnects(directory.client(READER), &request, "too complex");
    }
    assert_eq!(found(&mut directory.client(READER), &equal("uid", "bob")), ["bob"]);
}

#[test]
fn what_is_not_ldap_ends_the_connection_and_a_bad_request_does_not() {
    let site = site();
    let directory = Directory::serve(&site);
    let connect = || LdapClient::connect(directory.port);
    assert_disconnects(connect(), b"GET / HTTP/1.0\r\n\r\n", "not an LDAP request");
    assert_disconnects(connect(), &[0x30, 0x80, 2, 1, 1], "not an LDAP request");
    assert_disconnects(connect(), &message(1, &element(0x63, [4, 9])), "malformed");

    let mut client = connect();
    for byte in message(5, &bind(3, &dn(READER), PASSWORD)) {
        client.send_bytes(&[byte]);
    }
    assert_eq!(client.receive().code, SUCCESS);
    assert_eq!(client.ask(&extended("1.2.3")).code, PROTOCOL_ERROR);
    assert_eq!(client.ask(&search("no dn", &equal("uid", "bob"), &[], 0)).code, 34);
    for name in ["", "a\0b", "../bob", &"x".repeat(5000)] {
        for attribute in ["uid", "mail", "mailLocalAddress", "memberUid"] {
            assert_eq!(found(&mut client, &equal(attribute, name)), [""; 0]);
        }
    }
}
