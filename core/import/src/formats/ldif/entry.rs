//! One entry of a directory, from which a record takes the attributes that it has fields for.

use std::collections::BTreeMap;

use rosterd_plugin::Node;

use super::dn;
use crate::{builder::RecordBuilder, lines::Location};

/// What the old server kept for itself. These change without any change to the account.
const BOOKKEEPING: [&str; 13] = [
    "objectclass",
    "structuralobjectclass",
    "creatorsname",
    "modifiersname",
    "modifytimestamp",
    "entrycsn",
    "entrydn",
    "hassubordinates",
    "subschemasubentry",
    "memberof",
    "pwdfailuretime",
    "pwdhistory",
    "pwdlastsuccess",
];

/// It has no `Debug`, since it may hold a password. Attributes are found in any letter case.
pub struct Entry<'a> {
    /// The line with its `dn`.
    pub location: Location<'a>,
    pub dn: String,
    /// By names in lower case. A value is none if it is not text, as a photo is not.
    attributes: BTreeMap<String, Vec<Option<String>>>,
}

impl<'a> Entry<'a> {
    pub fn new(location: Location<'a>, dn: String) -> Self {
        Self { location, dn, attributes: BTreeMap::new() }
    }

    pub fn add(&mut self, attribute: &str, value: Vec<u8>) {
        let values = self.attributes.entry(attribute.to_ascii_lowercase()).or_default();
        values.push(String::from_utf8(value).ok());
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.contains_key(&attribute.to_ascii_lowercase())
    }

    /// The values that are text.
    pub fn values(&self, attribute: &str) -> impl Iterator<Item = &str> + use<'_> {
        let values = self.attributes.get(&attribute.to_ascii_lowercase());
        values.into_iter().flatten().flatten().map(String::as_str)
    }

    pub fn first(&self, attribute: &str) -> Option<&str> {
        self.values(attribute).next()
    }

    pub fn has_class(&self, classes: &[&str]) -> bool {
        let is_wanted = |own: &str| classes.iter().any(|class| class.eq_ignore_ascii_case(own));
        self.values("objectClass").any(is_wanted)
    }

    /// The value that the entry's DN begins with, if that is of this attribute.
    pub fn naming_value(&self, attribute: &str) -> Option<String> {
        let part = dn::parts(&self.dn).into_iter().next()?;
        part.attribute.eq_ignore_ascii_case(attribute).then_some(part.value)
    }

    /// Removes the first value that is text.
    pub fn take_first(&mut self, attribute: &str) -> Option<String> {
        let values = self.attributes.get_mut(&attribute.to_ascii_lowercase())?;
        let index = values.iter().position(Option::is_some)?;
        values.remove(index)
    }

    /// Removes the attribute, and gives the values that are text.
    pub fn take(&mut self, attribute: &str) -> Vec<String> {
        let values = self.attributes.remove(&attribute.to_ascii_lowercase());
        values.into_iter().flatten().flatten().collect()
    }

    /// Removes a value, in any letter case.
    pub fn remove_value(&mut self, attribute: &str, value: &str) {
        if let Some(values) = self.attributes.get_mut(&attribute.to_ascii_lowercase()) {
            let value = Some(value.to_lowercase());
            values.retain(|own| own.as_deref().map(str::to_lowercase) != value);
        }
    }

    /// Gives the record the entry's UUID, and keeps the DN and all that has not been taken.
    pub fn keep_rest(mut self, record: &mut RecordBuilder) {
        if let Some(uuid) = self.take_first("entryUUID") {
            record.set_text("entry_uuid", &uuid);
        }
        record.keep("dn", self.dn);
        for (attribute, values) in self.attributes {
            if BOOKKEEPING.contains(&attribute.as_str()) {
                continue;
            }
            if values.contains(&None) {
                record.report(format_args!("{attribute} is left out, since it is not text"));
            }
            let mut texts: Vec<Node> = values.into_iter().flatten().map(Node::from).collect();
            let value = if texts.len() == 1 { texts.remove(0) } else { Node::list(texts) };
            record.keep(&attribute, value);
        }
    }
}
