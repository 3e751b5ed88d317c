//! The names whose users have been deleted or renamed. An import must not bring those users back, and a
//! backup must keep their marks, or the next user of such a name would get their mail.

use std::collections::HashSet;

use rosterd_plugin::{Error, Key, Node, Result};

use super::Store;
use crate::{admission::identity, draft::Records, record, reserved};

const MARKS_PER_COMMIT: usize = 4096;

/// The names that users had left when this was read. To undo a user's creation does not count.
#[derive(Default)]
pub struct DepartedUsers {
    /// The names of their marks.
    marks: HashSet<String>,
}

impl DepartedUsers {
    /// Whether no user has left a name.
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// Whether a user has left this name. Somebody may have it again by now.
    pub fn contains(&self, name: &str) -> bool {
        !self.is_empty()
            && identity::mark(name).is_some_and(|mark| self.marks.contains(mark.name()))
    }
}

impl Store {
    /// Reads the mark of every name that has been used.
    pub async fn departed_users(&self) -> Result<DepartedUsers> {
        let mut departed = DepartedUsers::default();
        let note = |key: &Key, mark: &Node| -> Result<()> {
            if !identity::is_left_by_undo(mark) {
                departed.marks.insert(key.name().into());
            }
            Ok(())
        };
        self.each_mark_of_used_name(note).await?;
        Ok(departed)
    }

    /// Visits the marks as they are stored.
    pub async fn each_mark_of_used_name<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Key, &Node) -> Result<(), E>,
    ) -> Result<(), E> {
        if !self.is_mounted(identity::USERS) {
            return Ok(());
        }
        let mut after = identity::MARK_PREFIX.to_owned();
        loop {
            let page = self.raw_page_at(identity::USERS, reserved::ACCOUNTS, &after).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.key.name().into();
            for mark in page {
                visit(&mark.key, &record::parse(&mark.key, &mark.json)?)?;
            }
        }
    }

    /// Stores those of a backup's marks that the store lacks.
    pub async fn restore_marks_of_used_names(&self, marks: &[(Key, Node)]) -> Result<()> {
        if marks.is_empty() || !self.is_mounted(identity::USERS) {
            return Ok(());
        }
        let is_file = self.rewrites_store(identity::USERS)?;
        for marks in marks.chunks(if is_file { usize::MAX } else { MARKS_PER_COMMIT }) {
            let keys = marks.iter().map(|(key, _)| key.clone()).collect();
            let marks = marks.to_vec();
            let add_missing = move |records: &mut Records| {
                for (key, mark) in &marks {
                    if records.get(key)?.is_none() {
                        records.put(key, mark.clone());
                    }
                }
                Ok(())
            };
            self.rewrite_at(identity::USERS, keys, add_missing).await?;
        }
        Ok(())
    }
}

/// Whether this is the key of such a mark.
pub fn is_mark_of_used_name(key: &Key) -> bool {
    key.collection() == reserved::ACCOUNTS && key.name().starts_with(identity::MARK_PREFIX)
}
