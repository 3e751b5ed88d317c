//! A directory's groups, and who is in them.

use std::collections::HashMap;

use rosterd_plugin::Result;

use super::{dn, entry::Entry, user};
use crate::{Item, builder::RecordBuilder};

const CLASSES: [&str; 5] =
    ["groupOfNames", "groupOfUniqueNames", "groupOfMembers", "groupOfURLs", "posixGroup"];

/// The entry's name as a group, if it is one.
pub fn name(entry: &Entry) -> Option<String> {
    if !entry.has_class(&CLASSES) {
        return None;
    }
    entry.naming_value("cn").or_else(|| entry.first("cn").map(Into::into))
}

pub fn record(mut entry: Entry, name: &str, lost_members: &[String]) -> Result<Vec<Item>> {
    let mut group = RecordBuilder::new(entry.location, "groups", name)?;
    entry.remove_value("cn", name);
    if let Some(gid) = entry.take_first("gidNumber") {
        group.set_text("gid", &gid);
    }
    for attribute in ["member", "uniqueMember", "memberUid"] {
        entry.take(attribute);
    }
    for member in lost_members {
        group.report(format_args!("the member {member:?} is left out: it is no user in the file"));
    }
    if entry.has("memberURL") {
        group.report("the members that its memberURL finds are left out");
    }
    entry.keep_rest(&mut group);
    group.finish()
}

/// Users and groups are known by their index among the entries.
#[derive(Default)]
pub struct Memberships {
    groups_of_user: HashMap<usize, Vec<String>>,
    /// The members that are not users, such as nested groups.
    lost_of_group: HashMap<usize, Vec<String>>,
}

impl Memberships {
    /// A user's primary group comes first, and the others follow in the order of the file.
    pub fn among(entries: &[Entry]) -> Self {
        let mut groups = Vec::new();
        let mut group_by_gid = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            let Some(name) = name(entry) else { continue };
            if let Some(gid) = entry.first("gidNumber") {
                group_by_gid.entry(gid).or_insert_with(|| name.clone());
            }
            groups.push((index, entry, name));
        }

        let mut memberships = Self::default();
        let mut user_by_dn = HashMap::new();
        let mut user_by_uid = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            if user::name(entry).is_none() {
                continue;
            }
            user_by_dn.insert(dn::folded(&entry.dn), index);
            user_by_uid.extend(entry.values("uid").map(|uid| (uid, index)));
            if let Some(primary) = entry.first("gidNumber").and_then(|gid| group_by_gid.get(gid)) {
                memberships.groups_of_user.insert(index, vec![primary.clone()]);
            }
        }

        for (index, entry, name) in groups {
            let dns = entry.values("member").chain(entry.values("uniqueMember").map(without_id));
            let by_dn = dns.map(|member| (member, user_by_dn.get(&dn::folded(member))));
            let by_uid = entry.values("memberUid").map(|member| (member, user_by_uid.get(member)));
            for (member, user) in by_dn.chain(by_uid) {
                if let Some(&user) = user {
                    memberships.groups_of_user.entry(user).or_default().push(name.clone());
                } else if !member.is_empty() {
                    // The empty DN is only a placeholder, since a groupOfNames needs one member.
                    memberships.lost_of_group.entry(index).or_default().push(member.into());
                }
            }
        }
        memberships
    }

    pub fn take_groups(&mut self, user: usize) -> Vec<String> {
        self.groups_of_user.remove(&user).unwrap_or_default()
    }

    pub fn lost_members(&self, group: usize) -> &[String] {
        self.lost_of_group.get(&group).map_or(&[], Vec::as_slice)
    }
}

/// A `uniqueMember` may have an id such as `#'0101'B` after its DN.
fn without_id(member: &str) -> &str {
    match member.rsplit_once("#'") {
        Some((dn, id)) if id.ends_with("'B") => dn,
        _ => member,
    }
}
