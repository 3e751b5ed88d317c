//! Whether an entry matches a filter.

use rosterd_plugin::{fold_case, other_spelling};

use super::{Attributes, Dn, Entry, Place, Tree, attributes::Id, syntax::Syntax};
use crate::wire::request::{Comparison, Filter, Position};

/// Active Directory's rule for membership through other groups. Groups do not nest, so it is equality.
const IN_CHAIN: &str = "1.2.840.113556.1.4.1941";

/// A filter about an unknown attribute is undefined, and so is its opposite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    False,
    Undefined,
    True,
}

/// A filter whose attributes have been looked up, and whose values are in their normal form.
pub enum Test {
    Always(Truth),
    And(Vec<Test>),
    Or(Vec<Test>),
    Not(Box<Test>),
    Present(Id),
    Equal(Id, Syntax, String),
    /// An equality of DNs: what the DN stands for, and each way in which an entry may have it.
    NamesPlace(Id, Place, Vec<String>),
    AtLeast(Id, i64),
    AtMost(Id, i64),
    Substrings(Id, Syntax, Vec<(Position, String)>),
    /// A part of the entry's own DN has this attribute and value.
    InDn(String, String),
}

impl Test {
    pub fn new(filter: &Filter, attributes: &Attributes, tree: &Tree) -> Self {
        Self::if_defined(filter, attributes, tree).unwrap_or(Self::Always(Truth::Undefined))
    }

    fn if_defined(filter: &Filter, attributes: &Attributes, tree: &Tree) -> Option<Self> {
        let test = |filter| Self::new(filter, attributes, tree);
        match filter {
            Filter::And(parts) => Some(Self::And(parts.iter().map(test).collect())),
            Filter::Or(parts) => Some(Self::Or(parts.iter().map(test).collect())),
            Filter::Not(part) => Some(Self::Not(Box::new(test(part)))),
            Filter::Present(name) => {
                Some(attributes.find(name).map_or(Self::Always(Truth::False), Self::Present))
            }
            Filter::Compare { attribute, comparison, value } => {
                let id = attributes.find(attribute)?;
                let syntax = attributes[id].syntax;
                let value = str::from_utf8(value).ok()?;
                match (comparison, syntax) {
                    (Comparison::Equal, _) => Self::equal(id, syntax, value, tree),
                    (Comparison::AtLeast, Syntax::Integer) => {
                        Some(Self::AtLeast(id, value.parse().ok()?))
                    }
                    (Comparison::AtMost, Syntax::Integer) => {
                        Some(Self::AtMost(id, value.parse().ok()?))
                    }
                    _ => None,
                }
            }
            Filter::Substrings { attribute, parts } => {
                let id = attributes.find(attribute)?;
                Self::substrings(id, attributes[id].syntax, parts)
            }
            Filter::Extensible { attribute, rule, value, with_dn } => {
                let id = attributes.find(attribute)?;
                let value = str::from_utf8(value).ok()?;
                let syntax = match rule.as_deref().map(str::to_ascii_lowercase).as_deref() {
                    None | Some(IN_CHAIN) => attributes[id].syntax,
                    Some("2.5.13.2" | "caseignorematch") => Syntax::Text,
                    Some("2.5.13.5" | "caseexactmatch") => Syntax::Exact,
                    Some(_) => return None,
                };
                let equal = Self::equal(id, syntax, value, tree)?;
                if !with_dn {
                    return Some(equal);
                }
                let name = attributes[id].name.to_ascii_lowercase();
                Some(Self::Or(vec![equal, Self::InDn(name, fold_case(value).into())]))
            }
        }
    }

    fn equal(id: Id, syntax: Syntax, value: &str, tree: &Tree) -> Option<Self> {
        if syntax != Syntax::Dn {
            return Some(Self::Equal(id, syntax, syntax.normalize(value)?.into()));
        }
        let dn = Dn::parse(value)?;
        let place = tree.place_of(&dn);
        let mut forms = vec![dn.to_text()];
        if let Place::User(name) = &place {
            forms.extend(other_spelling(&fold_case(name)).map(|other| tree.user_dn(&other)));
        }
        Some(Self::NamesPlace(id, place, forms.iter().map(|form| fold_case(form).into()).collect()))
    }

    fn substrings(id: Id, syntax: Syntax, parts: &[(Position, Vec<u8>)]) -> Option<Self> {
        let mut normal_parts = Vec::new();
        for (position, part) in parts {
            let part = match (syntax, position, str::from_utf8(part).ok()?) {
                (Syntax::Text, Position::Start, part) => part.trim_start_matches(' '),
                (Syntax::Text, Position::End, part) => part.trim_end_matches(' '),
                (_, _, part) => part,
            };
            normal_parts.push((*position, syntax.normalize_part(part)?.into()));
        }
        Some(Self::Substrings(id, syntax, normal_parts))
    }

    pub fn of(&self, entry: &Entry) -> Truth {
        let numbers = |id| entry.values(id).filter_map(|value| value.parse::<i64>().ok());
        let holds = match self {
            Self::Always(truth) => return *truth,
            Self::And(parts) => return combine(parts, entry, Truth::False, Truth::True),
            Self::Or(parts) => return combine(parts, entry, Truth::True, Truth::False),
            Self::Not(part) => match part.of(entry) {
                Truth::Undefined => return Truth::Undefined,
                truth => truth == Truth::False,
            },
            Self::Present(id) => entry.values(*id).next().is_some(),
            Self::Equal(id, syntax, wanted) => {
                entry.values(*id).any(|value| syntax.is_equal(value, wanted))
            }
            Self::NamesPlace(id, _, forms) => {
                entry.values(*id).any(|dn| forms.iter().any(|form| Syntax::Dn.is_equal(dn, form)))
            }
            Self::AtLeast(id, least) => numbers(*id).any(|number| number >= *least),
            Self::AtMost(id, most) => numbers(*id).any(|number| number <= *most),
            Self::Substrings(id, syntax, parts) => {
                let mut values = entry.values(*id).filter_map(|value| syntax.normalize_part(value));
                values.any(|value| has_parts(&value, parts))
            }
            Self::InDn(attribute, value) => Dn::parse(&entry.dn).is_some_and(|dn| {
                dn.0.iter()
                    .any(|part| part.attribute == *attribute && fold_case(&part.value) == **value)
            }),
        };
        if holds { Truth::True } else { Truth::False }
    }

    /// Calls `visit` with each part that looks at an attribute.
    pub fn for_each_item<'a>(&'a self, visit: &mut impl FnMut(Id, &'a Self)) {
        match self {
            Self::Always(_) | Self::InDn(..) => {}
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().for_each(|part| part.for_each_item(visit))
            }
            Self::Not(part) => part.for_each_item(visit),
            Self::Present(id)
            | Self::Equal(id, ..)
            | Self::NamesPlace(id, ..)
            | Self::AtLeast(id, _)
            | Self::AtMost(id, _)
            | Self::Substrings(id, ..) => visit(*id, self),
        }
    }
}

/// `deciding` as soon as one part is that. Otherwise it is undefined if a part is, or else `otherwise`.
fn combine(parts: &[Test], entry: &Entry, deciding: Truth, mut otherwise: Truth) -> Truth {
    for part in parts {
        match part.of(entry) {
            truth if truth == deciding => return deciding,
            Truth::Undefined => otherwise = Truth::Undefined,
            _ => {}
        }
    }
    otherwise
}

fn has_parts(mut value: &str, parts: &[(Position, String)]) -> bool {
    for (position, part) in parts {
        let rest = match position {
            Position::Start => value.strip_prefix(part.as_str()),
            Position::Anywhere => value.split_once(part.as_str()).map(|(_, rest)| rest),
            Position::End => value.ends_with(part.as_str()).then_some(""),
        };
        let Some(rest) = rest else { return false };
        value = rest;
    }
    true
}
