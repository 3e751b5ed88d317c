//! The users whom a source still names, although they have been deleted or renamed in the store.
//!
//! Somebody else may have such a name by now, or get it later, and must not get the mail or the rights that
//! the source gives to it. So both versions of the source's record are put into the store's terms before they
//! are merged.
//!
//! For example, the source's list was `[amy, bob]` and is now `[amy, bob, zoe]`. If bob has been deleted in the
//! store, the change to merge is from `[amy]` to `[amy, zoe]`. If he has been renamed to rob, it is from
//! `[amy, rob]` to `[amy, rob, zoe]`. The store still remembers the list as the source gave it.

use std::{collections::HashSet, sync::Arc};

use rosterd_plugin::{Key, Node};
use rosterd_store::{DepartedUsers, renamed_reference};

use super::{
    memory::Entry,
    rules::Versions,
    used_names::{Fate, Holders, UsedNames},
};
use crate::user_references::{self, Reference, normalized};

#[derive(Default)]
pub struct FormerUsers {
    pub departed: Arc<DepartedUsers>,
    pub names: UsedNames,
    /// Whether a name that is no user of the source always means whoever has it now.
    pub resets: bool,
}

/// The versions of a source's record, in the store's terms. An alias that has lost all its targets counts as
/// absent.
pub struct Translated {
    pub remembered: Option<Entry>,
    pub given: Option<Entry>,
    /// What has become of each name that was changed in the given version.
    pub notes: Vec<String>,
}

/// What stands in the store's terms for one name in a list.
enum Translation {
    Same,
    Renamed(String),
    LeftOut,
    /// It is left out, but the source may be meant to follow the name to its new user.
    LeftOutUntilReset,
}

type ReferenceIds = HashSet<(&'static str, String)>;

/// The references in each version of a record.
struct References {
    stored: ReferenceIds,
    remembered: ReferenceIds,
    given: ReferenceIds,
}

impl FormerUsers {
    fn fate_of(&self, key: &Key) -> Option<&Fate> {
        let fates = &self.names.fates;
        if fates.is_empty() { None } else { fates.get(&normalized(key.name())) }
    }

    /// The name in the store of one of the source's users who has been renamed there.
    pub fn new_name_of(&self, key: &Key) -> Option<&Key> {
        match (key.collection(), self.fate_of(key)) {
            ("users", Some(Fate::RenamedTo(new))) => Some(new),
            _ => None,
        }
    }

    /// Whether a record is the forward of one of the source's users who has left that name.
    pub fn is_forward_of_former_user(&self, key: &Key) -> bool {
        key.collection() == "aliases"
            && matches!(self.fate_of(key), Some(Fate::Deleted | Fate::RenamedTo(_)))
    }

    /// Whether a record is the forward of a name's new user, and the source is dropping the earlier one.
    pub fn is_forward_of_new_user(&self, key: &Key) -> bool {
        if key.collection() != "aliases" || !self.departed.contains(key.name()) {
            return false;
        }
        let holders = self.names.holders.get(&normalized(key.name()));
        holders.is_some_and(|holders| holders.has_user && holders.was_user_of_source)
    }

    /// The result is none if there is nothing to translate. A record that the source drops goes as a whole,
    /// whomever it names.
    pub fn translate(&self, versions: Versions) -> Option<Translated> {
        let Versions { key, stored, remembered, given: Some(given), .. } = versions else {
            return None;
        };
        if self.departed.is_empty() {
            return None;
        }
        let references_of = |record: Option<&Node>| -> ReferenceIds {
            let all = record.map(|record| user_references::all(key, record));
            all.iter().flatten().map(Reference::id).collect()
        };
        let references = References {
            stored: references_of(stored),
            remembered: references_of(remembered.map(|entry| &entry.value)),
            given: references_of(Some(&given.value)),
        };
        let new_name = |reference: &Reference| match self.translation(reference, &references) {
            Translation::Same => Some(reference.name.clone()),
            Translation::Renamed(name) => Some(name),
            // To drop a name is a change to the list, which the source wins even if that user is gone.
            _ if stored.is_some() && !references.given.contains(&reference.id()) => {
                Some(reference.name.clone())
            }
            Translation::LeftOut | Translation::LeftOutUntilReset => None,
        };
        let translate = |entry: &Entry| {
            let value = user_references::replaced(key, entry.value.clone(), new_name)?;
            Some(Entry { value, is_implied: entry.is_implied })
        };
        let mut notes = Vec::new();
        for reference in user_references::all(key, &given.value) {
            let name = &reference.name;
            match self.translation(&reference, &references) {
                Translation::Same => {}
                Translation::Renamed(new) => notes.push(format!("{name} is now {new}")),
                Translation::LeftOut => notes.push(format!("{name} is left out")),
                Translation::LeftOutUntilReset => {
                    notes.push(format!("{name} is left out, and --reset adds the name's new user"));
                }
            }
        }
        Some(Translated {
            remembered: remembered.and_then(translate),
            given: translate(given),
            notes,
        })
    }

    fn translation(&self, reference: &Reference, references: &References) -> Translation {
        if references.stored.contains(&reference.id()) {
            return Translation::Same;
        }
        let nobody = Holders::default();
        for name in self.names.alias_domains.users_behind(&reference.name) {
            match self.names.fates.get(&name) {
                Some(Fate::Present) => break,
                // To keep the next user out too does no harm.
                Some(Fate::Deleted) if reference.is_denial => break,
                Some(Fate::Deleted) => return Translation::LeftOut,
                Some(Fate::RenamedTo(new)) => {
                    return Translation::Renamed(renamed(reference, &name, new));
                }
                None => {}
            }
            let holders = self.names.holders.get(&name).unwrap_or(&nobody);
            if self.departed.contains(&name) {
                return self.without_user_in_source(reference, &name, holders, references);
            }
            if holders.has_user || holders.has_alias {
                break;
            }
        }
        Translation::Same
    }

    /// For a used name that the store's record lacks, and that is no user of the source.
    fn without_user_in_source(
        &self,
        reference: &Reference,
        name: &str,
        holders: &Holders,
        references: &References,
    ) -> Translation {
        // A name that the source has only now added means whoever has it now.
        if !references.remembered.contains(&reference.id()) {
            return Translation::Same;
        }
        // Only the stored record can confirm that the source meant this one of the name's users.
        if let Some(new) = &holders.renamed_to {
            let new = Reference { name: renamed(reference, name, new), ..*reference };
            // A renamed user stays when the source drops them, and must then still be kept out.
            let lifts_denial = reference.is_denial && !references.given.contains(&reference.id());
            if references.stored.contains(&new.id()) && !lifts_denial {
                return Translation::Renamed(new.name);
            }
        }
        // An address can get mail without a user: as an alias, by a catch-all, or on another server.
        match holders {
            _ if reference.is_denial => Translation::Same,
            _ if self.resets && (holders.has_user || reference.is_target()) => Translation::Same,
            Holders { has_user: true, .. } => Translation::LeftOutUntilReset,
            Holders { has_alias: true, .. } if reference.is_target() => Translation::Same,
            _ => Translation::LeftOut,
        }
    }
}

/// What a reference to the user `old` becomes when they are renamed.
fn renamed(reference: &Reference, old: &str, new: &Key) -> String {
    match Key::new("users", old) {
        Ok(old) => renamed_reference(&reference.name, &old, new),
        Err(_) => new.name().into(),
    }
}
