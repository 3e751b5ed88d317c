//! An LDAP client that can send what OpenLDAP's tools will not. It shares no code with the server.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

const SEQUENCE: u8 = 0x30;
const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";

/// One BER element.
pub fn element(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    match u8::try_from(content.len()) {
        Ok(length @ 0..=0x7f) => [&[tag, length], content].concat(),
        _ => [&[tag, 0x84], &(content.len() as u32).to_be_bytes()[..], content].concat(),
    }
}

fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
    element(4, text)
}

fn integer(tag: u8, number: u32) -> Vec<u8> {
    let bytes = u64::from(number).to_be_bytes();
    let first = (0..7).find(|&at| bytes[at] != 0 || bytes[at + 1] >= 0x80).unwrap_or(7);
    element(tag, &bytes[first..])
}

/// Takes one element off `bytes`, and gives its tag and its content.
fn take<'a>(bytes: &mut &'a [u8]) -> (u8, &'a [u8]) {
    let head = bytes.split_off(..2).unwrap();
    let length = match head[1] {
        short @ 0..=0x7f => usize::from(short),
        long => number(bytes.split_off(..usize::from(long - 0x80)).unwrap()),
    };
    (head[0], bytes.split_off(..length).unwrap())
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn take_text(bytes: &mut &[u8]) -> String {
    String::from_utf8(take(bytes).1.into()).unwrap()
}

pub fn message(id: u32, operation_and_controls: &[u8]) -> Vec<u8> {
    element(SEQUENCE, [&integer(2, id), operation_and_controls].concat())
}

pub fn bind(version: u32, dn: &str, password: &str) -> Vec<u8> {
    element(0x60, [integer(2, version), text(dn), element(0x80, password)].concat())
}

pub fn abandon(id: u32) -> Vec<u8> {
    integer(0x50, id)
}

pub fn extended(oid: &str) -> Vec<u8> {
    element(0x77, element(0x80, oid))
}

pub fn equal(attribute: &str, value: &str) -> Vec<u8> {
    element(0xa3, [text(attribute), text(value)].concat())
}

pub fn present(attribute: &str) -> Vec<u8> {
    element(0x87, attribute)
}

/// A search of a subtree. A `time_limit` of 0 is none.
pub fn search(base: &str, filter: &[u8], attributes: &[&str], time_limit: u32) -> Vec<u8> {
    let options =
        [integer(10, 2), integer(10, 0), integer(2, 0), integer(2, time_limit), element(1, [0])];
    let attributes = element(SEQUENCE, Vec::from_iter(attributes.iter().flat_map(text)));
    element(0x63, [&text(base), &options.concat(), filter, &attributes].concat())
}

/// The controls that ask for one page. They follow the search in its message.
pub fn paging(size: u32, cookie: &[u8]) -> Vec<u8> {
    let value = element(SEQUENCE, [integer(2, size), text(cookie)].concat());
    element(0xa0, element(SEQUENCE, [text(PAGED_RESULTS), text(value)].concat()))
}

/// All the responses to one request.
#[derive(Debug, Default)]
pub struct Answer {
    pub id: usize,
    pub code: usize,
    pub message: String,
    /// Each entry as it was sent.
    pub entries: Vec<Vec<u8>>,
    /// For the next page.
    pub cookie: Vec<u8>,
}

impl Answer {
    pub fn dns(&self) -> Vec<String> {
        self.entries.iter().map(|entry| take_text(&mut entry.as_slice())).collect()
    }

    /// The attributes of the only entry.
    #[track_caller]
    pub fn only_entry(&self) -> BTreeMap<String, Vec<String>> {
        assert_eq!((self.code, self.entries.len()), (0, 1), "{}", self.message);
        let mut entry = self.entries[0].as_slice();
        take(&mut entry);
        let mut list = take(&mut entry).1;
        let mut attributes = BTreeMap::new();
        while !list.is_empty() {
            let mut attribute = take(&mut list).1;
            let values: &mut Vec<_> = attributes.entry(take_text(&mut attribute)).or_default();
            let mut set = take(&mut attribute).1;
            while !set.is_empty() {
                values.push(take_text(&mut set));
            }
        }
        attributes
    }
}

pub struct LdapClient {
    stream: BufReader<TcpStream>,
    last_id: u32,
}

impl LdapClient {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream: BufReader::with_capacity(64 << 10, stream), last_id: 0 }
    }

    #[track_caller]
    pub fn bound(port: u16, dn: &str, password: &str) -> Self {
        let mut client = Self::connect(port);
        let answer = client.ask(&bind(3, dn, password));
        assert_eq!(answer.code, 0, "{}", answer.message);
        client
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
    }

    pub fn ask(&mut self, operation_and_controls: &[u8]) -> Answer {
        self.last_id += 1;
        self.send_bytes(&message(self.last_id, operation_and_controls));
        let answer = self.receive();
        // The id of a notice of disconnection is 0.
        assert!([0, self.last_id as usize].contains(&answer.id), "{answer:?}");
        answer
    }

    /// Reads entries up to the next result.
    pub fn receive(&mut self) -> Answer {
        let mut answer = Answer::default();
        loop {
            let message = self.read_message();
            let mut message = message.as_slice();
            answer.id = number(take(&mut message).1);
            let (tag, mut content) = take(&mut message);
            if tag == 0x64 {
                answer.entries.push(content.into());
                continue;
            }
            answer.code = number(take(&mut content).1);
            take(&mut content);
            answer.message = take_text(&mut content);
            if !message.is_empty() {
                answer.cookie = cookie_in(message).into();
            }
            return answer;
        }
    }

    fn read_message(&mut self) -> Vec<u8> {
        let mut read = |length: usize| {
            let mut bytes = vec![0; length];
            self.stream.read_exact(&mut bytes).unwrap();
            bytes
        };
        let length = match read(2)[..] {
            [SEQUENCE, short @ 0..=0x7f] => usize::from(short),
            [SEQUENCE, long] => number(&read(usize::from(long - 0x80))),
            ref other => panic!("a message begins with {other:?}"),
        };
        read(length)
    }

    /// Waits for the server, and says whether it has closed the connection with nothing more to say.
    pub fn is_closed(&mut self) -> bool {
        self.stream.fill_buf().unwrap().is_empty()
    }

    /// Asks for one page after the other.
    pub fn pages(&mut self, search: &[u8], size: u32) -> impl Iterator<Item = Answer> {
        let mut cookie = Some(Vec::new());
        std::iter::from_fn(move || {
            let page = self.ask(&[search, &paging(size, &cookie.take()?)].concat());
            assert_eq!(page.code, 0, "{}", page.message);
            cookie = Some(page.cookie.clone()).filter(|cookie| !cookie.is_empty());
            Some(page)
        })
    }
}

fn cookie_in(mut controls: &[u8]) -> &[u8] {
    let mut control = take(&mut take(&mut controls).1).1;
    assert_eq!(take_text(&mut control), PAGED_RESULTS);
    let mut value = take(&mut take(&mut control).1).1;
    take(&mut value);
    take(&mut value).1
}
