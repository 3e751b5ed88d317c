//! An LDAP directory in LDIF, as `slapcat` prints it.
//!
//! A group lists its members, while in rosterd a user lists their groups. So the whole file is read
//! before the first record is made.

mod dn;
mod entry;
mod groups;
mod locks;
mod syntax;
mod user;

use rosterd_plugin::Result;

use self::{entry::Entry, groups::Memberships};
use crate::{Item, NoteKind, Sink, lines::Lines};

/// The classes of entries that only give the directory its shape.
const CONTAINERS: [&str; 6] =
    ["dcObject", "domain", "organization", "organizationalUnit", "container", "nsContainer"];

pub fn read(lines: Lines, sink: Sink) -> Result<()> {
    let entries = syntax::read_entries(lines)?;
    let mut memberships = Memberships::among(&entries);
    for (index, entry) in entries.into_iter().enumerate() {
        let location = entry.location;
        let found = if let Some(name) = user::name(&entry) {
            user::record(entry, &name, &memberships.take_groups(index))
        } else if let Some(name) = groups::name(&entry) {
            groups::record(entry, &name, memberships.lost_members(index))
        } else {
            Ok(left_out(&entry))
        };
        location.deliver(found, sink)?;
    }
    Ok(())
}

fn left_out(entry: &Entry) -> Vec<Item> {
    if entry.has_class(&CONTAINERS) {
        return Vec::new();
    }
    let reason = format!("{:?} is left out: it is neither a user with a uid nor a group", entry.dn);
    vec![Item::Note(entry.location.note(NoteKind::Reported, reason))]
}
