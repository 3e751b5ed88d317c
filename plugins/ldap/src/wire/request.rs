//! Requests, from their bytes.

use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, BERReader, BERReaderSeq, Tag, TagClass};

/// The most parts in one filter, and the most attributes that one search names.
const MAX_ITEMS: usize = 2000;
const MAX_FILTER_DEPTH: usize = 64;

pub struct Message {
    pub id: i64,
    pub operation: Operation,
    pub controls: Vec<Control>,
}

pub struct Control {
    pub oid: String,
    pub is_critical: bool,
    pub value: Vec<u8>,
}

pub enum Operation {
    /// The password is none for SASL.
    Bind {
        version: i64,
        name: Vec<u8>,
        password: Option<Vec<u8>>,
    },
    Unbind,
    Search(Search),
    Compare {
        dn: Vec<u8>,
        attribute: String,
        value: Vec<u8>,
    },
    Abandon(i64),
    Extended {
        oid: String,
        value: Option<Vec<u8>>,
    },
    /// A modify, add, delete or rename, with the number of its tag.
    Write(u64),
}

pub struct Search {
    pub base: Vec<u8>,
    pub scope: Scope,
    /// 0 is no limit, for both.
    pub size_limit: u64,
    pub time_limit: u64,
    pub types_only: bool,
    pub filter: Filter,
    pub attributes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Base,
    OneLevel,
    Subtree,
    /// The subtree without its base.
    Children,
}

pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Present(String),
    Compare { attribute: String, comparison: Comparison, value: Vec<u8> },
    Substrings { attribute: String, parts: Vec<(Position, Vec<u8>)> },
    Extensible { attribute: String, rule: Option<String>, value: Vec<u8>, with_dn: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    AtLeast,
    AtMost,
}

/// Where a part of a substring filter must stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Start,
    Anywhere,
    End,
}

/// The value of the control of RFC 2696.
pub struct Paging {
    pub size: u64,
    pub cookie: Vec<u8>,
}

/// The value of the request of RFC 3062.
pub struct PasswordChange {
    pub user: Option<Vec<u8>>,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

fn invalid() -> ASN1Error {
    ASN1Error::new(ASN1ErrorKind::Invalid)
}

pub fn parse(bytes: &[u8]) -> ASN1Result<Message> {
    yasna::parse_ber(bytes, |reader| {
        reader.read_sequence(|fields| {
            let id = fields.next().read_i32()?.into();
            let operation = operation(fields.next())?;
            let controls = fields.read_optional(|reader| {
                reader
                    .read_tagged_implicit(Tag::context(0), |list| list.collect_sequence_of(control))
            })?;
            Ok(Message { id, operation, controls: controls.unwrap_or_default() })
        })
    })
}

pub fn parse_paging(value: &[u8]) -> ASN1Result<Paging> {
    yasna::parse_ber(value, |reader| {
        reader.read_sequence(|fields| {
            Ok(Paging { size: fields.next().read_u64()?, cookie: fields.next().read_bytes()? })
        })
    })
}

pub fn parse_password_change(value: &[u8]) -> ASN1Result<PasswordChange> {
    yasna::parse_ber(value, |reader| {
        reader.read_sequence(|fields| {
            let user = optional_bytes(fields, 0)?;
            let old = optional_bytes(fields, 1)?;
            Ok(PasswordChange { user, old, new: optional_bytes(fields, 2)? })
        })
    })
}

/// The name of an attribute or an OID. One that is not text is simply unknown.
fn name(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|_| "?".into())
}

fn read_name(reader: BERReader) -> ASN1Result<String> {
    reader.read_bytes().map(name)
}

fn optional_bytes(fields: &mut BERReaderSeq, number: u64) -> ASN1Result<Option<Vec<u8>>> {
    fields.read_optional(|reader| {
        reader.read_tagged_implicit(Tag::context(number), |reader| reader.read_bytes())
    })
}

fn control(reader: BERReader) -> ASN1Result<Control> {
    reader.read_sequence(|fields| {
        let oid = read_name(fields.next())?;
        let is_critical = fields.read_optional(|reader| reader.read_bool())?.unwrap_or(false);
        let value = fields.read_optional(|reader| reader.read_bytes())?.unwrap_or_default();
        Ok(Control { oid, is_critical, value })
    })
}

fn operation(reader: BERReader) -> ASN1Result<Operation> {
    let tag = reader.lookahead_tag()?;
    if tag.tag_class != TagClass::Application {
        return Err(invalid());
    }
    match tag.tag_number {
        2 => return reader.read_der().map(|_| Operation::Unbind),
        6 | 8 | 10 | 12 => return reader.read_der().map(|_| Operation::Write(tag.tag_number)),
        _ => {}
    }
    reader.read_tagged_implicit(tag, |reader| match tag.tag_number {
        0 => reader.read_sequence(bind),
        3 => reader.read_sequence(search).map(Operation::Search),
        14 => reader.read_sequence(|fields| {
            let dn = fields.next().read_bytes()?;
            let (attribute, value) = assertion(fields.next())?;
            Ok(Operation::Compare { dn, attribute, value })
        }),
        16 => reader.read_i64().map(Operation::Abandon),
        23 => reader.read_sequence(|fields| {
            let oid = name(optional_bytes(fields, 0)?.ok_or_else(invalid)?);
            Ok(Operation::Extended { oid, value: optional_bytes(fields, 1)? })
        }),
        _ => Err(invalid()),
    })
}

fn bind(fields: &mut BERReaderSeq) -> ASN1Result<Operation> {
    let version = fields.next().read_i64()?;
    let name = fields.next().read_bytes()?;
    let password = optional_bytes(fields, 0)?;
    if password.is_none() {
        fields.next().read_der()?;
    }
    Ok(Operation::Bind { version, name, password })
}

fn search(fields: &mut BERReaderSeq) -> ASN1Result<Search> {
    let base = fields.next().read_bytes()?;
    let scope = match fields.next().read_enum()? {
        0 => Scope::Base,
        1 => Scope::OneLevel,
        2 => Scope::Subtree,
        3 => Scope::Children,
        _ => return Err(invalid()),
    };
    // No entry is an LDAP alias, so it does not matter whether the client wants those followed.
    fields.next().read_enum()?;
    let size_limit = fields.next().read_u32()?.into();
    let time_limit = fields.next().read_u32()?.into();
    let types_only = fields.next().read_bool()?;
    let filter = filter(fields.next(), 0, &mut 0)?;
    let attributes = fields.next().collect_sequence_of(read_name)?;
    if attributes.len() > MAX_ITEMS {
        return Err(invalid());
    }
    Ok(Search { base, scope, size_limit, time_limit, types_only, filter, attributes })
}

fn assertion(reader: BERReader) -> ASN1Result<(String, Vec<u8>)> {
    reader.read_sequence(|fields| Ok((read_name(fields.next())?, fields.next().read_bytes()?)))
}

/// `items` counts the parts of the whole filter so far.
fn filter(reader: BERReader, depth: usize, items: &mut usize) -> ASN1Result<Filter> {
    let tag = reader.lookahead_tag()?;
    *items += 1;
    if tag.tag_class != TagClass::ContextSpecific || depth > MAX_FILTER_DEPTH || *items > MAX_ITEMS
    {
        return Err(invalid());
    }
    let compare = |reader: BERReader, comparison| {
        let (attribute, value) = assertion(reader)?;
        Ok(Filter::Compare { attribute, comparison, value })
    };
    reader.read_tagged_implicit(tag, |reader| match tag.tag_number {
        0 => reader.collect_sequence_of(|part| filter(part, depth + 1, items)).map(Filter::And),
        1 => reader.collect_sequence_of(|part| filter(part, depth + 1, items)).map(Filter::Or),
        2 => reader.read_sequence(|fields| {
            Ok(Filter::Not(Box::new(filter(fields.next(), depth + 1, items)?)))
        }),
        // An approximate match is taken as equality.
        3 | 8 => compare(reader, Comparison::Equal),
        4 => reader.read_sequence(substrings),
        5 => compare(reader, Comparison::AtLeast),
        6 => compare(reader, Comparison::AtMost),
        7 => read_name(reader).map(Filter::Present),
        9 => reader.read_sequence(extensible),
        _ => Err(invalid()),
    })
}

fn substrings(fields: &mut BERReaderSeq) -> ASN1Result<Filter> {
    let attribute = read_name(fields.next())?;
    let parts = fields.next().collect_sequence_of(|reader| {
        let tag = reader.lookahead_tag()?;
        let position = match (tag.tag_class, tag.tag_number) {
            (TagClass::ContextSpecific, 0) => Position::Start,
            (TagClass::ContextSpecific, 1) => Position::Anywhere,
            (TagClass::ContextSpecific, 2) => Position::End,
            _ => return Err(invalid()),
        };
        Ok((position, reader.read_tagged_implicit(tag, |reader| reader.read_bytes())?))
    })?;
    if parts.is_empty() || parts.len() > MAX_ITEMS {
        return Err(invalid());
    }
    Ok(Filter::Substrings { attribute, parts })
}

fn extensible(fields: &mut BERReaderSeq) -> ASN1Result<Filter> {
    let rule = optional_bytes(fields, 1)?.map(name);
    let attribute = optional_bytes(fields, 2)?.map(name).unwrap_or_default();
    let value = optional_bytes(fields, 3)?.ok_or_else(invalid)?;
    let with_dn = optional_bytes(fields, 4)?.is_some_and(|flag| flag != [0]);
    Ok(Filter::Extensible { attribute, rule, value, with_dn })
}
