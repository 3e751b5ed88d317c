//! Whether one value fits its field's type.

use rosterd_password::{Hash, HashError};
use rosterd_plugin::{
    Error, Result,
    fields::{Field, LoginRole, Type, parse_date, parse_network, parse_size},
    is_one_address, limits, parse_counter, parse_flag,
    routing::MAX_ADDRESS,
};

/// Checks a field's value, or one item of its list. The error gives the form that would work.
pub fn check(field: &Field, value: &[u8]) -> Result<()> {
    if field.kind == Type::Any || (value.is_empty() && can_be_empty(field)) {
        return Ok(());
    }
    if field.kind == Type::Hash {
        return check_hash(value);
    }
    let text = str::from_utf8(value).map_err(|_| Error::invalid("expected text in UTF-8"))?;
    if let Some(collection) = &field.refers_to {
        let is_name = (1..=limits::NAME).contains(&text.len()) && is_line(text);
        return require(is_name, &format!("the name of a record in /{collection}"));
    }
    if field.login == Some(LoginRole::Services) && text.contains([',', ' ']) {
        return Err(Error::invalid(
            "expected one service in each item: append each with services/-",
        ));
    }
    match field.kind {
        Type::Date if is_date_without_dashes(text) => Err(Error::invalid(
            "this number would be read as Unix time before 1974: write a day as 2030-01-31",
        )),
        Type::Line | Type::Path => require(!text.is_empty() && is_line(text), "one line of text"),
        Type::Flag => require(parse_flag(value).is_ok(), "true or false"),
        Type::Number => require(text.parse::<u64>().is_ok(), "a whole number from 0 up"),
        Type::Counter => require(parse_counter(value).is_ok(), "a whole number of at most 64 bits"),
        Type::Size => parse_size(text, 1).map(drop),
        Type::Decimal => rosterd_plugin::fields::parse_thousandths(text).map(drop),
        Type::PublicKey => crate::public_key::check(text),
        Type::Date => parse_date(text).map(drop),
        Type::Network => parse_network(text).map(drop),
        Type::Address if text.len() > MAX_ADDRESS => Err(Error::invalid(format!(
            "expected an address of at most {MAX_ADDRESS} bytes, which is the most that Postfix takes"
        ))),
        Type::Address => {
            require(is_one_address(text), "one address such as amy@example.org in each item")
        }
        Type::Choice => {
            let is_choice = field.choices.iter().any(|choice| choice == text);
            require(is_choice, &format!("one of {}", field.choices.join(", ")))
        }
        _ => Ok(()),
    }
}

/// An empty flag or date cannot be read, and an empty item of a list stands for nothing.
pub fn can_be_empty(field: &Field) -> bool {
    !field.is_list && !matches!(field.kind, Type::Flag | Type::Date)
}

/// Whether a number is more likely a year or a day, such as 2030 or 20300131, than Unix time.
fn is_date_without_dashes(text: &str) -> bool {
    matches!(text.parse::<u32>(), Ok(1970..=2999 | 1_000_000..=99_999_999))
}

fn is_line(text: &str) -> bool {
    !text.contains(char::is_control)
}

fn require(holds: bool, expected: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(format!("expected {expected}"))) }
}

/// Whether what begins as a lock is one, and not a password in clear text that begins with its sign.
fn is_lock(value: &[u8]) -> bool {
    let signs = value.iter().take_while(|byte| matches!(byte, b'!' | b'*')).count();
    let rest = &value[signs..];
    let is_word_for_lock = [&b""[..], b"LK*", b"NP*", b"LOCK*", b"locked"].contains(&rest);
    // With no sign at its start, the lock stands after the name of a scheme.
    signs == 0 || is_word_for_lock || Hash::parse(rest).is_ok()
}

fn check_hash(value: &[u8]) -> Result<()> {
    match Hash::parse(value) {
        Ok(_) => Ok(()),
        Err(HashError::Locked) if is_lock(value) => Ok(()),
        Err(HashError::Locked) => Err(Error::invalid(
            "a lock, ! or *, stands alone or before a hash: use `rosterd user passwd` for a password",
        )),
        Err(error) => Err(Error::invalid(format!(
            "{error}: use `rosterd user passwd`, or write a hash such as $argon2id$… or {{SCHEME}}…"
        ))),
    }
}
