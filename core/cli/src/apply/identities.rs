//! What a plan does to the identities of users, for the checks that need the whole plan.

use std::collections::HashSet;

use rosterd_plugin::{Key, Node, Result, backend::Record, fold_case};
use rosterd_store::{DepartedUsers, Store};

use super::{
    content::{Content, Given},
    memory::Memory,
    rules::{Rules, Versions},
    used_names::{forget_followed_renames, read_rows, renamed_users},
};
use crate::{
    mix_ups,
    owners::{identity_in_json, identity_of},
};

#[derive(Default)]
pub struct IdentityChanges {
    /// The identities that the source gives to users who do not have them yet, in folded case.
    arriving: HashSet<String>,
    /// The stored users who are deleted, or get another identity.
    leaving: HashSet<Key>,
    /// The users whom the source drops, and who have left their name in the store before.
    dropped_former_users: Vec<Key>,
}

impl IdentityChanges {
    /// Notes that a record is to become `new`.
    pub fn note(&mut self, rules: &Rules, versions: Versions, new: Option<&Node>) {
        let Versions { key, stored, given, .. } = versions;
        if key.collection() != "users" {
            return;
        }
        let old_identity = stored.and_then(|user| identity_of(key, user));
        let new_identity = new.and_then(|user| identity_of(key, user));
        if new_identity != old_identity {
            self.arriving.extend(new_identity.map(|identity| fold_case(identity).into_owned()));
        }
        if stored.is_some() && (new.is_none() || new_identity != old_identity) {
            self.leaving.insert(key.clone());
        }
        if given.is_none() && new == stored && rules.has_departed(key) {
            self.dropped_former_users.push(key.clone());
        }
    }

    /// Refuses a plan that gives a user the identity of another who stays, unless the source has both.
    pub async fn refuse_shared_mail(&self, content: &Content, store: &Store) -> Result<()> {
        if self.arriving.is_empty() {
            return Ok(());
        }
        let is_arriving = |user: &Key, identity: Option<&str>| {
            self.arriving.contains(&*fold_case(identity.unwrap_or(user.name())))
        };
        let users = numbered_records(content)?.filter(|numbered| match numbered {
            Ok((_, Record { key, json })) => {
                is_arriving(key, identity_in_json(key, json).as_deref())
            }
            Err(_) => true,
        });
        let is_in_the_way = |user: &Key, identity: Option<&str>| {
            is_arriving(user, identity) && !self.leaving.contains(user)
        };
        mix_ups::refuse(users, |_| true, is_in_the_way, store).await
    }

    /// The users who stay although the source drops them, since they have been renamed in the store. Each
    /// comes with the line that says so.
    pub async fn kept_users(
        &self,
        content: &Content,
        users: &Memory,
        store: &Store,
    ) -> Result<Vec<(Key, String)>> {
        let dropped = &self.dropped_former_users;
        let rows = read_rows(dropped, users, store).await?;
        let mut renamed = renamed_users(dropped, &rows, store).await?;
        forget_followed_renames(&mut renamed, content)?;
        let mut kept = Vec::new();
        for (old, new) in renamed {
            let reason = "was renamed in the store; `rosterd user del` deletes them";
            let line = format!("kept {new}: the source drops {}, who {reason}", old.name());
            kept.push((new, line));
        }
        Ok(kept)
    }
}

/// At its first apply nothing says which of the store's users an export means, so it is checked as an import
/// checks it.
pub async fn check_first_export(
    content: &Content,
    departed: &DepartedUsers,
    store: &Store,
) -> Result<()> {
    let is_used = |name: &str| departed.contains(name);
    mix_ups::refuse(numbered_records(content)?, is_used, |_, _| true, store).await
}

fn numbered_records(content: &Content) -> Result<impl Iterator<Item = Result<(u64, Record)>>> {
    Ok(content.records()?.map(|given| {
        let Given { key, json, line, .. } = given?;
        Ok((line.unwrap_or_default(), Record { key, json }))
    }))
}
