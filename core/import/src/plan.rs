//! Decides what a record from a file does to the one that the store already holds.

use rosterd_plugin::{Key, Node, Result, Write};

use crate::{Format, Record, Role};

/// What importing a record comes to. Each write is declined if the record has come or gone since.
pub enum Plan {
    /// The record is new.
    Create(Write),
    /// The record exists, and changes.
    Change(Write),
    /// The store says the same already.
    Unchanged,
    /// The store stays as it is, for this reason.
    Skip(&'static str),
}

const DIFFERS: &str = "it exists and differs; --replace overwrites it";

impl Record {
    /// Plans the import, given what is stored under the record's key.
    ///
    /// What exists is overwritten only if `replace` is set. It may be someone else's account, or
    /// have been disabled or given a new password since the file was written.
    pub fn plan(&self, stored: Option<&Node>, replace: bool) -> Result<Plan> {
        let path = self.key.path();
        let Some(stored) = stored else {
            return Ok(match self.role {
                Role::Whole | Role::Implied => Plan::Create(
                    Write::new().if_absent(path.clone()).replace(path, self.node.clone()),
                ),
                Role::Membership | Role::Quota => {
                    Plan::Skip("no such user; import the users first")
                }
            });
        };
        let write = Write::new().if_present(path.clone());
        let overwrite = |fields: &[&str]| {
            let new = self.node.get(fields).cloned().unwrap_or_default();
            let path = fields.iter().try_fold(path.clone(), |path, field| path.child(field))?;
            Ok(match stored.get(fields) {
                Some(old) if *old == new => Plan::Unchanged,
                Some(_) if !replace => Plan::Skip(DIFFERS),
                _ => Plan::Change(write.clone().replace(path, new)),
            })
        };
        match self.role {
            Role::Whole => overwrite(&[]),
            Role::Quota => overwrite(&["quota", "bytes"]),
            Role::Implied => Ok(Plan::Unchanged),
            Role::Membership if stored.get([Format::Proftpd.name()]).is_none() => {
                Ok(Plan::Skip("the user of this name did not come from ProFTPD"))
            }
            Role::Membership => {
                let group = self.node.get(["groups", "1"]).cloned().unwrap_or_default();
                let key = |group: &Node| Key::new("groups", group.text()?).ok();
                let mut groups = stored.get(["groups"]).into_iter().flat_map(Node::children);
                Ok(match groups.any(|(_, joined)| key(joined) == key(&group)) {
                    true => Plan::Unchanged,
                    false => Plan::Change(write.append(path.child("groups")?, group)),
                })
            }
        }
    }
}
