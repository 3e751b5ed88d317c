//! The text form of distinguished names, as RFC 4514 has it.

/// The parts of a DN, from the entry's own up to the top.
#[derive(Clone, PartialEq, Eq)]
pub struct Dn(pub Vec<Rdn>);

#[derive(Clone, PartialEq, Eq)]
pub struct Rdn {
    /// In lower case.
    pub attribute: String,
    pub value: String,
}

impl Dn {
    /// No entry has several values in one part, so a `+` is part of the value even if it is not escaped.
    /// Clients that put a login name into a template rely on that.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = Vec::new();
        if text.trim().is_empty() {
            return Some(Self(parts));
        }
        let mut rest = Some(text);
        while let Some(text) = rest {
            let (attribute, text) = text.split_once('=')?;
            let attribute = attribute.trim().to_ascii_lowercase();
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
            if attribute.is_empty() || !attribute.bytes().all(is_allowed) {
                return None;
            }
            let value;
            (value, rest) = parse_value(text.trim_start_matches(' '))?;
            parts.push(Rdn { attribute, value });
        }
        Some(Self(parts))
    }

    pub fn to_text(&self) -> String {
        let parts = self.0.iter().map(|part| format!("{}={}", part.attribute, escape(&part.value)));
        Vec::from_iter(parts).join(",")
    }
}

/// The value at the start of `text`, and what follows its comma, if it has one.
fn parse_value(text: &str) -> Option<(String, Option<&str>)> {
    let mut value = Vec::with_capacity(text.len());
    // Spaces at the end count only if they are escaped.
    let mut length = 0;
    let mut rest = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((position, byte)) = bytes.next() {
        match byte {
            b',' => {
                rest = Some(&text[position + 1..]);
                break;
            }
            b'\\' => {
                let (_, first) = bytes.next()?;
                match char::from(first).to_digit(16) {
                    Some(high) => {
                        let low = char::from(bytes.next()?.1).to_digit(16)?;
                        value.push((high * 16 + low) as u8);
                    }
                    None => value.push(first),
                }
            }
            _ => value.push(byte),
        }
        if byte != b' ' {
            length = value.len();
        }
    }
    value.truncate(length);
    Some((String::from_utf8(value).ok()?, rest))
}

/// A value as it stands in a DN. The escapes are in hexadecimal, so that a client which splits a DN at
/// its commas still gets it right.
pub fn escape(value: &str) -> std::borrow::Cow<'_, str> {
    let needs_escape = |position: usize, character: char| match character {
        ',' | '+' | '"' | '\\' | '<' | '>' | ';' | '=' | '\0' => true,
        '#' => position == 0,
        ' ' => position == 0 || position + 1 == value.len(),
        _ => false,
    };
    if !value.char_indices().any(|(position, character)| needs_escape(position, character)) {
        return value.into();
    }
    let mut escaped = String::new();
    for (position, character) in value.char_indices() {
        if needs_escape(position, character) {
            escaped.push_str(&format!("\\{:02X}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}
