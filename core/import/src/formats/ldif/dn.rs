//! Takes distinguished names apart, so that two spellings of one name compare as equal.

/// One `attribute=value` of a name. The attribute is in lower case.
#[derive(PartialEq, Eq, Hash)]
pub struct Part {
    pub attribute: String,
    pub value: String,
}

/// The parts of a name from left to right, without escapes and surrounding blanks.
pub fn parts(dn: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut current = Vec::new();
    let mut rest = dn.as_bytes();
    while let [byte, tail @ ..] = rest {
        rest = tail;
        match byte {
            b',' | b'+' => parts.push(part(&std::mem::take(&mut current))),
            b'\\' => {
                if let Some(escaped) = leading_hex_byte(tail) {
                    current.push(escaped);
                    rest = &tail[2..];
                } else if let [escaped, tail @ ..] = tail {
                    current.push(*escaped);
                    rest = tail;
                }
            }
            _ => current.push(*byte),
        }
    }
    parts.push(part(&current));
    parts
}

/// The parts in lower case, which are equal for all spellings of a name.
pub fn folded(dn: &str) -> Vec<Part> {
    let fold = |part: Part| Part { value: part.value.to_lowercase(), ..part };
    parts(dn).into_iter().map(fold).collect()
}

fn leading_hex_byte(bytes: &[u8]) -> Option<u8> {
    let digit = |index: usize| char::from(*bytes.get(index)?).to_digit(16);
    u8::try_from(digit(0)? * 16 + digit(1)?).ok()
}

fn part(bytes: &[u8]) -> Part {
    let text = String::from_utf8_lossy(bytes);
    let (attribute, value) = text.split_once('=').unwrap_or(("", &text));
    Part { attribute: attribute.trim().to_ascii_lowercase(), value: value.trim().into() }
}
