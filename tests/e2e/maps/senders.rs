//! Who the map `senders` lets send as an address.

use super::Maps;

const RECORDS: &str = "
domains:
  a.org:
  old.org: {alias_of: a.org}
  older.org:
  firm.org: {senders: [boss@a.org]}
  firm.net: {alias_of: firm.org}
  firm.com:
users:
  amy@a.org: {senders: [help@a.org, 'x, bob@a.org']}
  bob@a.org: {incoming: reject}
  bob+own@a.org:
  cy@firm.org:
aliases:
  bob@a.org: {to: amy@a.org}
  sales@a.org: {to: [amy+sales@a.org, bob+own@a.org], senders: help@a.org}
  amy+list@a.org: {to: cy@firm.org}
  tags@a.org: {to: [bob+x@a.org, amy+list@a.org]}
  off@a.org: {to: amy@a.org, senders: help@a.org, disabled: true}
  '@older.org': {to: [archive@a.org, '@a.org']}
  '@firm.com': {to: [amy@a.org, '@firm.org'], senders: help@a.org}
";

#[test]
fn a_user_an_alias_and_a_domain_each_name_further_senders() {
    Maps::on(RECORDS).assert_replies(&[
        ("senders amy+x@a.org", "OK amy@a.org,help@a.org"),
        ("senders bob@a.org", "OK bob@a.org"),
        ("senders sales@a.org", "OK amy@a.org,bob+own@a.org,help@a.org"),
        ("senders tags@a.org", "OK bob@a.org,amy+list@a.org"),
        ("senders off@a.org", "NOTFOUND "),
        ("senders cy@firm.org", "OK cy@firm.org,boss@a.org"),
        ("senders any@firm.org", "OK boss@a.org"),
        ("senders any@firm.com", "OK help@a.org"),
    ]);
}

#[test]
fn an_address_has_the_same_senders_in_the_domains_that_stand_for_its_own() {
    Maps::on(RECORDS).assert_replies(&[
        ("senders amy@old.org", "OK amy@a.org,help@a.org"),
        ("senders sales+x@old.org", "OK amy@a.org,bob+own@a.org,help@a.org"),
        ("senders nobody@old.org", "NOTFOUND "),
        ("senders bob@older.org", "OK bob@a.org"),
        ("senders nobody@older.org", "NOTFOUND "),
        ("senders cy@firm.net", "OK cy@firm.org,boss@a.org"),
        ("senders any@firm.net", "NOTFOUND "),
    ]);
}

#[test]
fn the_alias_that_answers_for_an_address_decides_whether_its_targets_send() {
    let records = "
domains: {a.org: }
users: {mary@a.org: {senders: [help@a.org]}, bob@a.org: }
aliases:
  mary-jo@a.org: {to: bob@a.org}
  mute@a.org: {to: bob@a.org, targets_may_send: false, senders: mary@a.org}
  '@a.org': {to: bob@a.org, targets_may_send: true}
";
    Maps::with_settings(records, "delimiter: '+-'").assert_replies(&[
        ("senders mary-jo@a.org", "OK bob@a.org"),
        ("senders mary-x@a.org", "OK mary@a.org,help@a.org"),
        ("senders mute@a.org", "OK mary@a.org"),
        ("senders any@a.org", "OK bob@a.org"),
    ]);
}

#[test]
fn a_user_can_be_kept_from_sending_as_their_own_address_alone() {
    let records = "
domains: {a.org: , old.org: {alias_of: a.org}}
users: {amy@a.org: {sends_as_self: false}, bob@a.org: {sends_as_self: false, senders: [amy@a.org]}}
aliases:
  sales@a.org: {to: amy@a.org}
";
    Maps::on(records).assert_replies(&[
        ("senders amy+x@a.org", "NOTFOUND "),
        ("senders amy@old.org", "NOTFOUND "),
        ("senders bob@a.org", "OK amy@a.org"),
        ("senders sales@a.org", "OK amy@a.org"),
    ]);
}
