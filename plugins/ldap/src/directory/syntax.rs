//! How the values of an attribute compare.

use std::borrow::Cow;

use rosterd_plugin::{ascii_spelling, fold_case};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// Letter case and the number of spaces do not count.
    Text,
    /// The name of a record, or an address. It compares as it does in the store.
    Name,
    /// A path or a key.
    Exact,
    Integer,
    Boolean,
    Dn,
    Uuid,
}

/// The one form of a name, whatever its letter case and however its domain is spelt.
pub fn same_form(name: &str) -> Cow<'_, str> {
    let folded = fold_case(name);
    if folded.is_ascii() || !folded.contains('@') {
        return folded;
    }
    ascii_spelling(&folded).into_owned().into()
}

fn with_single_spaces(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains("  ") {
        return text;
    }
    let mut characters = Vec::from_iter(text.chars());
    characters.dedup_by(|one, other| *one == ' ' && *other == ' ');
    String::from_iter(characters).into()
}

impl Syntax {
    /// The form in which two values are equal; none if this is no value of the syntax. A DN must have
    /// been written by the [`Tree`](super::Tree).
    pub fn normalize(self, value: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::Text => Some(with_single_spaces(fold_case(value.trim_matches(' ')))),
            Self::Name => Some(same_form(value)),
            Self::Exact => Some(value.into()),
            Self::Integer => value.parse::<i64>().ok().map(|number| number.to_string().into()),
            Self::Boolean => ["TRUE", "FALSE"]
                .into_iter()
                .find(|word| word.eq_ignore_ascii_case(value))
                .map(Cow::from),
            Self::Dn | Self::Uuid => Some(fold_case(value)),
        }
    }

    /// Whether `value` has the normal form `wanted`.
    pub fn is_equal(self, value: &str, wanted: &str) -> bool {
        // Most values need no copy to tell.
        if matches!(self, Self::Text | Self::Name | Self::Dn)
            && value.is_ascii()
            && !value.contains(' ')
        {
            return value.eq_ignore_ascii_case(wanted);
        }
        self.normalize(value).is_some_and(|value| value == wanted)
    }

    /// The form in which a part is looked for in a value; none if the syntax has no substrings.
    pub fn normalize_part(self, part: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::Text => Some(with_single_spaces(fold_case(part))),
            Self::Name => Some(fold_case(part)),
            Self::Exact => Some(part.into()),
            Self::Integer | Self::Boolean | Self::Dn | Self::Uuid => None,
        }
    }

    /// What the subschema says about an attribute of this syntax.
    pub fn description(self) -> &'static str {
        match self {
            Self::Text | Self::Name => {
                "EQUALITY caseIgnoreMatch SUBSTR caseIgnoreSubstringsMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15"
            }
            Self::Exact => {
                "EQUALITY caseExactMatch SUBSTR caseExactSubstringsMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15"
            }
            Self::Integer => {
                "EQUALITY integerMatch ORDERING integerOrderingMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.27"
            }
            Self::Boolean => "EQUALITY booleanMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.7",
            Self::Dn => "EQUALITY distinguishedNameMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.12",
            Self::Uuid => "EQUALITY UUIDMatch SYNTAX 1.3.6.1.1.16.1",
        }
    }
}
