//! The stored form of app passwords, tokens, the second factor and an invitation.
//!
//! Each secret is in a field called `password`, and has the form of a crypt string. So release 0.1.0
//! hides it, and the history does not take it for clear text.

use rosterd_password::Hash;
use rosterd_plugin::{
    Error, Node, Result,
    fields::{APP_PASSWORDS, INVITATION, SECRET_NAME, TOKENS, TOTP, parse_date},
    is_one_word,
};
use totp_rs::Secret;

/// What stands before the SHA-256 digest of a random secret, which is in hexadecimal.
pub const RANDOM_SCHEME: &str = "$random$sha256$";
const TOTP_SCHEME: &str = "$totp$sha1$";

/// When an app password or a token was made.
pub const CREATED: &str = "created";
/// When it, or an invitation, stops working.
pub const EXPIRES: &str = "expires";
/// The only services that an app password opens.
pub const SERVICES: &str = "services";
/// The only networks from which an app password works.
pub const ALLOW_FROM: &str = "allow_from";
/// The field of `totp` whose `password` has the digests of the recovery codes, with spaces between.
pub const RECOVERY_CODES: &str = "recovery_codes";
/// The most characters in the label of an app password or a token.
pub const MAX_LABEL: usize = 64;

/// What is stored for a second factor's key, which is given in base 32.
pub fn stored_totp_key(key: &str) -> String {
    format!("{TOTP_SCHEME}{key}")
}

/// Reads what [`stored_totp_key`] gave.
pub fn parse_totp_key(stored: &[u8]) -> Result<Vec<u8>> {
    let text = str::from_utf8(stored).ok().and_then(|text| text.strip_prefix(TOTP_SCHEME));
    match text.map(Secret::try_from_base32) {
        Some(Ok(key)) if !key.is_empty() => Ok(key.to_vec()),
        _ => Err(Error::invalid(format!(
            "expected {TOTP_SCHEME} and a key in base 32: use `rosterd user totp enable`"
        ))),
    }
}

/// What is wrong with the node that `names` lead to, if that is in one of these fields.
pub(crate) fn problem(names: &[&str], node: &Node) -> Option<String> {
    let ["users", _, field, rest @ ..] = names else { return None };
    let checked = match (*field, rest) {
        (APP_PASSWORDS | TOKENS | TOTP | INVITATION, []) if node.is_empty() => Ok(()),
        (APP_PASSWORDS, []) => has_fields(node, "`rosterd user app-password add`"),
        (TOKENS, []) => has_fields(node, "`rosterd user token add`"),
        (TOTP, []) => has_secret(node, "`rosterd user totp enable`"),
        (INVITATION, []) => has_secret(node, "`rosterd user invite`"),
        (APP_PASSWORDS, [_]) => has_secret(node, "`rosterd user app-password add`"),
        (TOKENS, [_]) => has_secret(node, "`rosterd user token add`"),
        (APP_PASSWORDS, [_, SECRET_NAME]) if node.value().is_some_and(is_hash) => Ok(()),
        (APP_PASSWORDS | TOKENS, [_, SECRET_NAME]) | (INVITATION, [SECRET_NAME]) => {
            require(node.text().is_some_and(is_digest), "the hash that rosterd has made")
        }
        (APP_PASSWORDS | TOKENS, [_, CREATED | EXPIRES]) | (INVITATION, [EXPIRES]) => {
            parse_date(node.text().unwrap_or_default()).map(drop)
        }
        (APP_PASSWORDS, [_, SERVICES, ..]) => {
            let is_service = |text: &str| is_one_word(text) && !text.contains(',');
            require(node.text().is_none_or(is_service), "one service in each item")
        }
        (APP_PASSWORDS, [_, ALLOW_FROM, ..]) => {
            node.text().map_or(Ok(()), |network| crate::parse_network(network).map(drop))
        }
        (APP_PASSWORDS, [_, _]) => {
            require(false, "password, services, allow_from, created or expires")
        }
        (TOKENS, [_, _]) => require(false, "password, created or expires"),
        (TOTP, [SECRET_NAME]) => parse_totp_key(node.value().unwrap_or_default()).map(drop),
        _ => Ok(()),
    };
    checked.err().map(|error| error.to_string())
}

fn is_hash(stored: &[u8]) -> bool {
    Hash::parse(stored).is_ok()
}

fn is_digest(stored: &str) -> bool {
    let digest = stored.strip_prefix(RANDOM_SCHEME).unwrap_or_default();
    digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_fields(node: &Node, command: &str) -> Result<()> {
    require(node.value().is_none(), &format!("fields, not one value: use {command}"))
}

fn has_secret(node: &Node, command: &str) -> Result<()> {
    require(node.get([SECRET_NAME]).is_some(), &format!("a field {SECRET_NAME}: use {command}"))
}

fn require(holds: bool, expected: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(format!("expected {expected}"))) }
}
