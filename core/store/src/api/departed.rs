//! The names whose users have been deleted or renamed, for the commands that must not bring them back.

use std::collections::HashSet;

use rosterd_plugin::Result;

use super::Store;
use crate::{admission::identity, record, reserved};

/// The names that users had left when this was read. To undo a user's creation does not count.
#[derive(Default)]
pub struct DepartedUsers {
    /// The names of their marks.
    marks: HashSet<String>,
}

impl DepartedUsers {
    /// Whether a user has left this name. Somebody may have it again by now.
    pub fn contains(&self, name: &str) -> bool {
        !self.marks.is_empty()
            && identity::mark(name).is_some_and(|mark| self.marks.contains(mark.name()))
    }
}

impl Store {
    /// Reads the mark of every name that has been used.
    pub async fn departed_users(&self) -> Result<DepartedUsers> {
        let mut departed = DepartedUsers::default();
        if !self.is_mounted(identity::USERS) {
            return Ok(departed);
        }
        let mut after = identity::MARK_PREFIX.to_owned();
        loop {
            let page = self.raw_page_at(identity::USERS, reserved::ACCOUNTS, &after).await?;
            let Some(last) = page.last() else { return Ok(departed) };
            after = last.key.name().into();
            for mark in page {
                if !identity::is_left_by_undo(&record::parse(&mark.key, &mark.json)?) {
                    departed.marks.insert(mark.key.name().into());
                }
            }
        }
    }
}
