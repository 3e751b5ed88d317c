//! The attributes that entries can have: the standard ones, and those that the schema gives to fields.

use std::{
    ops::Index,
    sync::{Arc, PoisonError, RwLock},
};

use rosterd_plugin::{
    Host,
    admin::{Failure, records::Describe},
    fields::{Field, Type},
};

use super::{GROUPS, USERS, syntax::Syntax};
use crate::as_listener;

/// An attribute's position in [`Attributes`].
pub type Id = usize;

/// Declares each standard attribute: a constant for its id, its name, its OID and its syntax.
macro_rules! standard {
    ($($id:ident $name:literal $oid:literal $syntax:ident,)+) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($id),+ }
        $(#[allow(dead_code)] pub const $id: Id = Position::$id as Id;)+
        const STANDARD: &[(&str, &str, Syntax)] = &[$(($name, $oid, Syntax::$syntax)),+];
    };
}

standard! {
    OBJECT_CLASS "objectClass" "2.5.4.0" Text,
    UID "uid" "0.9.2342.19200300.100.1.1" Name,
    CN "cn" "2.5.4.3" Text,
    SN "sn" "2.5.4.4" Text,
    GIVEN_NAME "givenName" "2.5.4.42" Text,
    DISPLAY_NAME "displayName" "2.16.840.1.113730.3.1.241" Text,
    MAIL "mail" "0.9.2342.19200300.100.1.3" Name,
    ALIASES "mailLocalAddress" "2.16.840.1.113730.3.1.13" Name,
    MEMBER_OF "memberOf" "1.2.840.113556.1.2.102" Dn,
    UID_NUMBER "uidNumber" "1.3.6.1.1.1.1.0" Integer,
    GID_NUMBER "gidNumber" "1.3.6.1.1.1.1.1" Integer,
    HOME "homeDirectory" "1.3.6.1.1.1.1.3" Exact,
    SHELL "loginShell" "1.3.6.1.1.1.1.4" Exact,
    SSH_KEY "sshPublicKey" "1.3.6.1.4.1.24552.500.1.1.1.13" Exact,
    LOCKED "nsAccountLock" "2.16.840.1.113730.3.1.610" Boolean,
    MEMBER "member" "2.5.4.31" Dn,
    MEMBER_UID "memberUid" "1.3.6.1.1.1.1.12" Name,
    OU "ou" "2.5.4.11" Text,
    O "o" "2.5.4.10" Text,
    DC "dc" "0.9.2342.19200300.100.1.25" Text,
    // These are operational: a search gets them only by name, or with `+`.
    UUID "entryUUID" "1.3.6.1.1.16.4" Uuid,
    ENTRY_DN "entryDN" "1.3.6.1.1.20" Dn,
    STRUCTURAL_CLASS "structuralObjectClass" "2.5.21.9" Text,
    HAS_SUBORDINATES "hasSubordinates" "2.5.18.9" Boolean,
    SUBSCHEMA_SUBENTRY "subschemaSubentry" "2.5.18.10" Dn,
    NAMING_CONTEXTS "namingContexts" "1.3.6.1.4.1.1466.101.120.5" Dn,
    SUPPORTED_VERSION "supportedLDAPVersion" "1.3.6.1.4.1.1466.101.120.15" Integer,
    SUPPORTED_CONTROL "supportedControl" "1.3.6.1.4.1.1466.101.120.13" Text,
    SUPPORTED_EXTENSION "supportedExtension" "1.3.6.1.4.1.1466.101.120.7" Text,
    SUPPORTED_FEATURES "supportedFeatures" "1.3.6.1.4.1.4203.1.3.5" Text,
    VENDOR_NAME "vendorName" "1.3.6.1.1.4" Text,
    ATTRIBUTE_TYPES "attributeTypes" "2.5.21.5" Text,
    OBJECT_CLASSES "objectClasses" "2.5.21.6" Text,
}

const OTHER_NAMES: [(&str, Id); 5] = [
    ("userid", UID),
    ("commonName", CN),
    ("surname", SN),
    ("gn", GIVEN_NAME),
    ("rfc822Mailbox", MAIL),
];

pub struct Attribute {
    pub name: String,
    pub oid: String,
    pub syntax: Syntax,
    pub is_operational: bool,
    /// The field that has its values for a user, and the one for a group.
    pub user_field: Option<String>,
    pub group_field: Option<String>,
}

pub struct Attributes(Vec<Attribute>);

impl Attribute {
    fn new(name: &str, oid: String, syntax: Syntax, is_operational: bool) -> Self {
        Self { name: name.into(), oid, syntax, is_operational, user_field: None, group_field: None }
    }
}

impl Attributes {
    pub fn new(fields: &[Field]) -> Self {
        let standard = STANDARD.iter().enumerate();
        let mut attributes = Self(Vec::from_iter(standard.map(|(id, (name, oid, syntax))| {
            Attribute::new(name, (*oid).into(), *syntax, id >= UUID)
        })));
        for field in fields {
            attributes.add(field);
        }
        attributes
    }

    fn add(&mut self, field: &Field) {
        let Some(name) = &field.attribute else { return };
        let id = self.find(name).unwrap_or_else(|| {
            let syntax = match field.kind {
                Type::Flag => Syntax::Boolean,
                Type::Number | Type::Counter | Type::Size => Syntax::Integer,
                Type::Path | Type::PublicKey => Syntax::Exact,
                _ => Syntax::Text,
            };
            // It has no registered OID, and this is what other servers write then.
            self.0.push(Attribute::new(name, format!("{name}-oid"), syntax, false));
            self.0.len() - 1
        });
        if field.is_on(USERS) {
            self.0[id].user_field = Some(field.name.clone());
        }
        // What a group has only as a default for its members is not its own.
        if field.is_on(GROUPS) && (!field.is_on(USERS) || [GID_NUMBER, UUID].contains(&id)) {
            self.0[id].group_field = Some(field.name.clone());
        }
    }

    /// The attribute with this name or OID.
    pub fn find(&self, name: &str) -> Option<Id> {
        let is_it = |known: &Attribute| known.name.eq_ignore_ascii_case(name) || known.oid == name;
        self.0.iter().position(is_it).or_else(|| {
            OTHER_NAMES
                .iter()
                .find(|(other, _)| other.eq_ignore_ascii_case(name))
                .map(|(_, id)| *id)
        })
    }

    pub fn all(&self) -> &[Attribute] {
        &self.0
    }
}

impl Index<Id> for Attributes {
    type Output = Attribute;

    fn index(&self, id: Id) -> &Attribute {
        &self.0[id]
    }
}

/// The attributes as they were last read, with the number of changes that the host had seen before.
#[derive(Default)]
pub struct KnownAttributes(RwLock<Option<(i64, Arc<Attributes>)>>);

impl KnownAttributes {
    pub async fn current(&self, host: Host, changes_seen: i64) -> Result<Arc<Attributes>, Failure> {
        if let Some((seen, attributes)) = &*self.0.read().unwrap_or_else(PoisonError::into_inner)
            && *seen >= changes_seen
        {
            return Ok(Arc::clone(attributes));
        }
        let mut fields = Vec::new();
        for collection in [USERS, GROUPS] {
            let form = as_listener(host).call(&Describe { collection: collection.into() }).await?;
            fields.extend(form.into_iter().map(|described| described.field));
        }
        let attributes = Arc::new(Attributes::new(&fields));
        let known = Some((changes_seen, Arc::clone(&attributes)));
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = known;
        Ok(attributes)
    }
}
