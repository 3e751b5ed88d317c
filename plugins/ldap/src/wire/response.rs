//! Responses, as bytes.

use yasna::{DERWriterSeq, Tag, tags::TAG_SET};

use super::{Code, PAGED_RESULTS, Refusal};

/// The numbers of the responses' tags.
pub const BIND: u64 = 1;
const ENTRY: u64 = 4;
pub const SEARCH_DONE: u64 = 5;
pub const COMPARE: u64 = 15;
pub const EXTENDED: u64 = 24;

const NOTICE_OF_DISCONNECTION: &str = "1.3.6.1.4.1.1466.20036";

fn operation(message: &mut DERWriterSeq, id: i64, tag: u64, write: impl FnOnce(&mut DERWriterSeq)) {
    message.next().write_i64(id);
    message.next().write_tagged_implicit(Tag::application(tag), |body| body.write_sequence(write));
}

fn message(id: i64, tag: u64, write: impl FnOnce(&mut DERWriterSeq)) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|message| operation(message, id, tag, write))
    })
}

fn write_result(fields: &mut DERWriterSeq, code: Code, text: &str) {
    fields.next().write_enum(code as i64);
    fields.next().write_bytes(b"");
    fields.next().write_bytes(text.as_bytes());
}

fn write_tagged(fields: &mut DERWriterSeq, number: u64, text: &str) {
    let tag = Tag::context(number);
    fields.next().write_tagged_implicit(tag, |writer| writer.write_bytes(text.as_bytes()));
}

pub fn result(id: i64, tag: u64, code: Code) -> Vec<u8> {
    message(id, tag, |fields| write_result(fields, code, ""))
}

pub fn refusal(id: i64, tag: u64, refusal: &Refusal) -> Vec<u8> {
    message(id, tag, |fields| write_result(fields, refusal.code, &refusal.message))
}

/// The success of an extended operation.
pub fn extended(id: i64, oid: Option<&str>, value: Option<&str>) -> Vec<u8> {
    message(id, EXTENDED, |fields| {
        write_result(fields, Code::Success, "");
        if let Some(oid) = oid {
            write_tagged(fields, 10, oid);
        }
        if let Some(value) = value {
            write_tagged(fields, 11, value);
        }
    })
}

/// Says why the server is about to close the connection.
pub fn disconnection(reason: &Refusal) -> Vec<u8> {
    message(0, EXTENDED, |fields| {
        write_result(fields, reason.code, &reason.message);
        write_tagged(fields, 10, NOTICE_OF_DISCONNECTION);
    })
}

/// One entry of a search, with the name and the values of each attribute.
pub fn entry<'a>(
    id: i64,
    dn: &str,
    attributes: impl Iterator<Item = (&'a str, impl Iterator<Item = &'a str>)>,
) -> Vec<u8> {
    message(id, ENTRY, |fields| {
        fields.next().write_bytes(dn.as_bytes());
        fields.next().write_sequence(|list| {
            for (name, values) in attributes {
                list.next().write_sequence(|attribute| write_attribute(attribute, name, values));
            }
        });
    })
}

fn write_attribute<'a>(
    fields: &mut DERWriterSeq,
    name: &str,
    values: impl Iterator<Item = &'a str>,
) {
    fields.next().write_bytes(name.as_bytes());
    // Written as a set, the values would be sorted, which LDAP does not ask for.
    fields.next().write_tagged_implicit(TAG_SET, |writer| {
        writer.write_sequence(|set| {
            values.for_each(|value| set.next().write_bytes(value.as_bytes()))
        });
    });
}

/// The end of a page of a search. The cookie of the last page is empty.
pub fn page_done(id: i64, code: Code, cookie: &[u8]) -> Vec<u8> {
    let value = yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            // The number of entries in all is not known.
            fields.next().write_u8(0);
            fields.next().write_bytes(cookie);
        });
    });
    let write_control = |fields: &mut DERWriterSeq| {
        fields.next().write_bytes(PAGED_RESULTS.as_bytes());
        fields.next().write_bytes(&value);
    };
    yasna::construct_der(|writer| {
        writer.write_sequence(|message| {
            operation(message, id, SEARCH_DONE, |fields| write_result(fields, code, ""));
            message.next().write_tagged_implicit(Tag::context(0), |writer| {
                writer.write_sequence(|controls| controls.next().write_sequence(write_control));
            });
        });
    })
}
