//! The rules for the name that a field has in LDAP.

use super::{Field, SECRET_NAME, Type};
use crate::{Error, Result};

/// The attributes that the `ldap` plugin works out by itself, and those that would pass for a secret.
const RESERVED: [&str; 15] = [
    "authPassword",
    "commonName",
    "dn",
    "entryDN",
    "hasSubordinates",
    "mailLocalAddress",
    "member",
    "memberUid",
    "objectClass",
    "ou",
    "structuralObjectClass",
    "subschemaSubentry",
    "uid",
    "userid",
    "userPassword",
];

/// Refuses an attribute that `field` cannot have beside the `known` fields.
pub(super) fn check<'a>(field: &Field, known: impl Iterator<Item = &'a Field>) -> Result<()> {
    let Some(attribute) = &field.attribute else { return Ok(()) };
    let refusal =
        |reason: &str| Err(Error::invalid(format!("the attribute {attribute:?} {reason}")));
    let is_word = attribute.starts_with(|first: char| first.is_ascii_alphabetic())
        && attribute.chars().all(|character| character.is_ascii_alphanumeric() || character == '-');
    if !is_word {
        return refusal("must be a letter and then letters, digits or hyphens");
    }
    let has_secret_name = field.name.split('/').any(|name| name == SECRET_NAME);
    if field.is_secret || field.kind == Type::Hash || has_secret_name {
        return refusal("would show a secret");
    }
    if field.name.split('/').any(|name| name == "*" || name.contains('~')) {
        return refusal("needs a field with no *, ~ or / in its names");
    }
    if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(attribute)) {
        return refusal("is reserved");
    }
    for other in known {
        let is_same =
            other.attribute.as_ref().is_some_and(|its| its.eq_ignore_ascii_case(attribute));
        if is_same && other.on.iter().any(|collection| field.is_on(collection)) {
            return refusal(&format!("belongs to the field {} already", other.name));
        }
    }
    Ok(())
}
