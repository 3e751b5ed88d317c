//! Drawing random secrets, and the digests under which they are stored.
//!
//! Each has at least 112 random bits. Nobody can guess that, with or without the digest, so one round of
//! SHA-256 is enough and checking one needs neither the hash stage nor the throttle.

use base64ct::{Base64UrlUnpadded, Encoding};
use rosterd_check::credentials::RANDOM_SCHEME;
use rosterd_plugin::{Error, Node, Result};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// 24 letters have 112.8 bits.
const LETTERS: usize = 24;
const LETTERS_IN_A_GROUP: usize = 4;

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::unavailable)?;
    Ok(bytes)
}

/// 160 random bits, as text that can stand in a URL, a cookie or a header.
pub fn random_text() -> Result<String> {
    Ok(hex::encode(random_bytes::<20>()?))
}

/// A secret for a person to type, such as `kdwm-xqpa-zrue-hbnt-ysgc-olvf`.
pub fn random_letters() -> Result<String> {
    let mut number = u128::from_le_bytes(random_bytes()?);
    let mut text = String::new();
    for position in 0..LETTERS {
        if position > 0 && position % LETTERS_IN_A_GROUP == 0 {
            text.push('-');
        }
        text.push(char::from(b'a' + (number % 26) as u8));
        number /= 26;
    }
    Ok(text)
}

/// What [`random_letters`] gave, in lower case and without hyphens or spaces. It is none if `typed`
/// cannot be such a secret.
pub fn letters_in(typed: &[u8]) -> Option<Vec<u8>> {
    let letters = || typed.iter().filter(|byte| !matches!(byte, b'-' | b' '));
    if letters().count() != LETTERS || !letters().all(u8::is_ascii_alphabetic) {
        return None;
    }
    Some(letters().map(u8::to_ascii_lowercase).collect())
}

/// What is stored for a random secret.
pub fn stored_form(secret: &[u8]) -> String {
    format!("{RANDOM_SCHEME}{}", hex::encode(Sha256::digest(secret)))
}

/// What is stored for a secret that [`random_letters`] gave.
pub fn stored_form_of_letters(secret: &str) -> String {
    stored_form(secret.replace('-', "").as_bytes())
}

/// Whether a stored value is `expected`. The time that it takes does not show where they differ.
pub fn is_same(stored: Option<&Node>, expected: &str) -> bool {
    stored.and_then(Node::value).is_some_and(|stored| stored.ct_eq(expected.as_bytes()).into())
}

/// A digest of several texts, which keeps them apart.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(&digest.finalize()[..16])
}

/// A random secret that begins with its owner's identity, by which they are found after a rename too.
pub fn random_for_owner(identity: &str) -> Result<String> {
    Ok(format!("{}.{}", Base64UrlUnpadded::encode_string(identity.as_bytes()), random_text()?))
}

/// The identity in what [`random_for_owner`] gave.
pub fn owner_in(secret: &str) -> Option<String> {
    let (identity, _) = secret.split_once('.')?;
    String::from_utf8(Base64UrlUnpadded::decode_vec(identity).ok()?).ok()
}
