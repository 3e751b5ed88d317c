//! Values and messages, as a person reads them.

use bytesize::ByteSize;
use rosterd_plugin::{Node, fields::parse_date};

/// The most characters of a value in a list.
const BRIEF: usize = 160;

/// A text with a capital first letter, unless its first word is a name, a path or an address.
pub fn capitalized(text: &str) -> String {
    let first_word = text.split(' ').next().unwrap_or_default().trim_end_matches([',', ';']);
    let mut text = text.to_owned();
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        text[..1].make_ascii_uppercase();
    }
    text
}

/// One of the host's messages as a whole sentence.
pub fn sentence(message: &str) -> String {
    let end = if message.ends_with(['.', '?', '!']) { "" } else { "." };
    format!("{}{end}", capitalized(message))
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// A number with commas between its thousands.
pub fn count(number: u64) -> String {
    let mut text = number.to_string();
    let mut position = text.len();
    while position > 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}

/// Any node in one short line, such as `fullname: Amy; quota/bytes: 1024`.
pub fn brief(node: &Node) -> String {
    let mut parts = Vec::new();
    describe(node, "", &mut parts);
    let text = parts.join("; ");
    match text.char_indices().nth(BRIEF) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Adds a part for each value or list at or below `node`, which stands at `path`.
fn describe(node: &Node, path: &str, parts: &mut Vec<String>) {
    let items: Option<Vec<_>> =
        node.items().and_then(|items| items.into_iter().map(Node::text).collect());
    let text = match (node.value(), items) {
        (Some(value), _) => String::from_utf8_lossy(value).into_owned(),
        (None, Some(items)) => items.join(", "),
        (None, None) => {
            for (name, child) in node.ordered().into_iter().take(BRIEF) {
                describe(child, format!("{path}/{name}").trim_start_matches('/'), parts);
            }
            return;
        }
    };
    parts.push(if path.is_empty() { text } else { format!("{path}: {text}") });
}

/// The text of a record's field, such as `quota/bytes`; empty if it has none.
pub fn text_at<'a>(record: &'a Node, field: &str) -> &'a str {
    record.get(field.split('/')).and_then(Node::text).unwrap_or_default()
}

/// The items of a list. A single value is a list of one.
pub fn texts_at(record: &Node, field: &str) -> Vec<String> {
    record.get(field.split('/')).and_then(|list| list.decode().ok()).unwrap_or_default()
}

/// A counter that has fallen below zero reads as none.
pub fn number_at(record: &Node, field: &str) -> Option<u64> {
    text_at(record, field).parse().ok()
}

/// A date in Unix time.
pub fn time_at(record: &Node, field: &str) -> Option<i64> {
    Some(parse_date(text_at(record, field)).ok()?.as_second())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_keeps_the_letter_case_of_a_name() {
        assert_eq!(sentence("the password is wrong"), "The password is wrong.");
        assert_eq!(sentence("amy@example.org exists"), "amy@example.org exists.");
        assert_eq!(sentence("did you mean quota?"), "Did you mean quota?");
    }

    #[test]
    fn numbers_are_easy_to_read() {
        assert_eq!([count(999), count(1000), count(12_345_678)], ["999", "1,000", "12,345,678"]);
        assert_eq!([size(0), size(2 << 30), size(1536)], ["0 B", "2 GiB", "1.5 KiB"]);
    }
}
