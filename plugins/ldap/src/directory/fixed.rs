//! The entries that no record stands for: the root DSE, the subschema, the base and its two units.

use super::{
    Attributes, Entry, GROUPS, Place, Tree, USERS,
    attributes::{self as attribute, Attribute},
    tree::SUBSCHEMA,
};
use crate::wire::{self, request::Scope};

/// The names under which a search goes through these entries. A parent sorts before its children.
const BASE: &str = "base";
const SCHEMA: &str = "schema";

/// `+` for all operational attributes, and the filters `(&)` and `(|)`.
const FEATURES: [&str; 2] = ["1.3.6.1.4.1.4203.1.5.1", "1.3.6.1.4.1.4203.1.5.3"];

const CLASSES: [&str; 12] = [
    "( 2.5.6.0 NAME 'top' ABSTRACT MUST objectClass )",
    "( 2.5.6.4 NAME 'organization' SUP top STRUCTURAL MUST o )",
    "( 2.5.6.5 NAME 'organizationalUnit' SUP top STRUCTURAL MUST ou )",
    "( 2.5.6.6 NAME 'person' SUP top STRUCTURAL MUST ( sn $ cn ) )",
    "( 2.5.6.7 NAME 'organizationalPerson' SUP person STRUCTURAL )",
    "( 2.5.6.9 NAME 'groupOfNames' SUP top STRUCTURAL MUST cn MAY member )",
    "( 2.5.20.1 NAME 'subschema' AUXILIARY MAY ( attributeTypes $ objectClasses ) )",
    "( 0.9.2342.19200300.100.4.13 NAME 'domain' SUP top STRUCTURAL MUST dc )",
    "( 1.3.6.1.4.1.1466.101.120.111 NAME 'extensibleObject' SUP top AUXILIARY )",
    "( 1.3.6.1.1.1.2.0 NAME 'posixAccount' SUP top AUXILIARY MUST ( cn $ uid $ uidNumber $ gidNumber ) \
     MAY ( homeDirectory $ loginShell ) )",
    "( 1.3.6.1.1.1.2.2 NAME 'posixGroup' SUP top AUXILIARY MUST gidNumber MAY memberUid )",
    "( 1.3.6.1.4.1.24552.500.1.1.2.0 NAME 'ldapPublicKey' SUP top AUXILIARY MAY sshPublicKey )",
];

/// The names of those that a search covers, in order.
pub fn names_in(place: &Place, scope: Scope) -> &'static [&'static str] {
    match (place, scope) {
        (Place::Subschema, Scope::Base | Scope::Subtree) => &[SCHEMA],
        (Place::Root, Scope::OneLevel) | (Place::Base, Scope::Base) => &[BASE],
        (Place::Root, Scope::Subtree | Scope::Children) | (Place::Base, Scope::Subtree) => {
            &[BASE, GROUPS, USERS]
        }
        (Place::Base, Scope::OneLevel | Scope::Children) => &[GROUPS, USERS],
        (Place::Users, Scope::Base | Scope::Subtree) => &[USERS],
        (Place::Groups, Scope::Base | Scope::Subtree) => &[GROUPS],
        _ => &[],
    }
}

/// The entry for one of [`names_in`].
pub fn entry<'a>(name: &'a str, tree: &'a Tree, attributes: &Attributes) -> Entry<'a> {
    match name {
        SCHEMA => subschema(attributes),
        BASE => {
            let own = &tree.base.0[0];
            let id = attributes.find(&own.attribute);
            let class = match id {
                Some(attribute::DC) => "domain",
                Some(attribute::O) => "organization",
                Some(attribute::OU) => "organizationalUnit",
                _ => "extensibleObject",
            };
            let mut entry = parent(tree.base_text.clone(), class);
            if let Some(id) = id {
                entry.add(id, [&own.value]);
            }
            entry
        }
        unit => {
            let mut entry =
                parent(["ou=", unit, ",", &tree.base_text].concat(), "organizationalUnit");
            entry.add(attribute::OU, [unit]);
            entry
        }
    }
}

fn parent<'a>(dn: String, class: &'a str) -> Entry<'a> {
    let mut entry = Entry::new(dn);
    entry.add(attribute::OBJECT_CLASS, ["top", class]);
    for id in attribute::ENTRY_DN..=attribute::SUBSCHEMA_SUBENTRY {
        entry.add_operational(id, class, true);
    }
    entry
}

pub fn root_dse(tree: &Tree, has_tls: bool) -> Entry<'_> {
    let mut entry = Entry::new(String::new());
    entry.add(attribute::OBJECT_CLASS, ["top"]);
    entry.add(attribute::NAMING_CONTEXTS, [&tree.base_text]);
    entry.add(attribute::SUBSCHEMA_SUBENTRY, [SUBSCHEMA]);
    entry.add(attribute::SUPPORTED_VERSION, ["2", "3"]);
    entry.add(attribute::SUPPORTED_CONTROL, [wire::PAGED_RESULTS, wire::MANAGE_DSA_IT]);
    entry.add(attribute::SUPPORTED_EXTENSION, [wire::MODIFY_PASSWORD, wire::WHO_AM_I]);
    entry.add(attribute::SUPPORTED_EXTENSION, has_tls.then_some(wire::START_TLS));
    entry.add(attribute::SUPPORTED_FEATURES, FEATURES);
    entry.add(attribute::VENDOR_NAME, ["rosterd"]);
    entry
}

fn subschema(attributes: &Attributes) -> Entry<'static> {
    let mut entry = Entry::new(SUBSCHEMA.into());
    entry.add(attribute::OBJECT_CLASS, ["top", "subschema"]);
    entry.add(attribute::CN, ["Subschema"]);
    entry.add(attribute::ATTRIBUTE_TYPES, attributes.all().iter().map(attribute_type));
    entry.add(attribute::OBJECT_CLASSES, CLASSES);
    entry.add(attribute::OBJECT_CLASSES, [inet_org_person(attributes)]);
    entry
}

fn attribute_type(attribute: &Attribute) -> String {
    let Attribute { name, oid, syntax, .. } = attribute;
    let usage = if attribute.is_operational {
        " NO-USER-MODIFICATION USAGE directoryOperation"
    } else {
        ""
    };
    format!("( {oid} NAME '{name}' {}{usage} )", syntax.description())
}

/// The class that allows whatever the fields of a user give.
fn inet_org_person(attributes: &Attributes) -> String {
    let mut allowed = Vec::new();
    for (id, known) in attributes.all().iter().enumerate() {
        let is_derived =
            [attribute::UID, attribute::GIVEN_NAME, attribute::DISPLAY_NAME, attribute::ALIASES]
                .contains(&id);
        if is_derived
            || (known.user_field.is_some() && !known.is_operational && id != attribute::CN)
        {
            allowed.push(known.name.as_str());
        }
    }
    format!(
        "( 2.16.840.1.113730.3.2.2 NAME 'inetOrgPerson' SUP organizationalPerson STRUCTURAL MAY ( {} ) )",
        allowed.join(" $ ")
    )
}
