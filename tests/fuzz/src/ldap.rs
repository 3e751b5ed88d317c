//! The LDAP server. An input is all that one client sends, once anonymously and once after a reader's bind.

use std::{
    io::{Read, Write},
    net::Shutdown,
    sync::LazyLock,
};

use rosterd_testkit::TestServer;
use yasna::{Tag, parse_ber};

use crate::host::{self, HIDDEN};

/// Only those who have bound may see this name.
const PRIVATE: &str = "Known To Readers";
/// A bind as `r` with the password `s3`.
const READERS_BIND: &[u8] = b"\x30\x0f\x02\x01\x01\x60\x0a\x02\x01\x03\x04\x01r\x80\x02s3";
const BIND_SUCCEEDED: &[u8] = b"\x30\x0c\x02\x01\x01\x61\x07\x0a\x01\x00\x04\x00\x04\x00";

static SERVER: LazyLock<TestServer> = LazyLock::new(|| {
    host::count_panics();
    let tree = serde_json::json!({
        "aliases": {"sales@example.org": {"to": ["amy@example.org"]}},
        "groups": {"staff": {"gid": "50"}},
        "users": {
            "r": {"password": "{PLAIN}s3"},
            "amy@example.org": {"password": format!("{{PLAIN}}{HIDDEN}"), "fullname": PRIVATE,
                "uid": "1000", "groups": ["staff"]},
            "a+b,c": {"email": "é@bücher.example", "disabled": "true"},
        },
    });
    let settings = "{base: dc=org, readers: [r], read_only: true}";
    TestServer::start_with(rosterd_ldap::ROSTERD_PLUGIN, settings, &tree.to_string()).unwrap()
});

fn converse(input: &[u8]) -> Vec<u8> {
    let mut client = SERVER.connect().unwrap();
    let mut sender = client.try_clone().unwrap();
    let mut out = Vec::new();
    std::thread::scope(|scope| {
        // The server may close the connection before it has read everything.
        scope.spawn(move || drop(sender.write_all(input).and(sender.shutdown(Shutdown::Write))));
        if let Err(error) = client.read_to_end(&mut out) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
    });
    out
}

fn has(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

/// The output is whole messages, each with an id and a response.
fn assert_responses(out: &[u8]) {
    let as_sequence = [&[0x30, 0x84], &(out.len() as u32).to_be_bytes()[..], out].concat();
    let read_message = |message: yasna::BERReader| {
        message.read_sequence(|fields| {
            fields.next().read_i32()?;
            let tag = fields.next().read_tagged_der()?.tag();
            assert!([1, 4, 5, 7, 9, 11, 13, 15, 24].map(Tag::application).contains(&tag));
            fields.read_optional(|controls| controls.read_der()).map(drop)
        })
    };
    parse_ber(&as_sequence, |all| all.read_sequence_of(read_message)).unwrap();
}

pub fn ldap(input: &[u8]) {
    let panics = host::panics();
    let anonymous = converse(input);
    let bound = converse(&[READERS_BIND, input].concat());
    for out in [&anonymous, &bound] {
        assert_responses(out);
        assert!(has(input, HIDDEN) || !has(out, HIDDEN));
    }
    assert!(has(input, "s3") || has(input, HIDDEN) || !has(&anonymous, PRIVATE));
    if !bound.starts_with(BIND_SUCCEEDED) {
        // Earlier inputs have guessed at the reader's password, and a new one ends the throttle.
        ["other", "s3"].iter().for_each(|password| SERVER.add_user("r", password).unwrap());
        assert!(converse(READERS_BIND).starts_with(BIND_SUCCEEDED));
    }
    assert_eq!(host::panics(), panics, "a panic was caught");
}
