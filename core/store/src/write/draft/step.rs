//! What each step of a write does to a draft.

use rosterd_plugin::{Declined, Error, Node, Path, Result, Step};

use super::{Content, Draft, Stop};
use crate::{
    Access,
    write::{field, revocation::revokes},
};

impl Draft {
    /// Applies one step and gives its number. It sets `revoking` if the step revokes a login.
    pub(super) fn step(
        &mut self,
        path: &Path,
        step: &Step,
        access: Access,
        revoking: &mut bool,
    ) -> Result<i64, Stop> {
        let key =
            &path.key().ok_or_else(|| Error::invalid(format!("{path} is not in a record")))?;
        let slot = self.slot(key)?;
        let replaces_record =
            matches!(step, Step::Delete) || matches!(step, Step::Replace(_)) && access.secrets;
        if path.depth() == 2 && replaces_record && slot.tree(key).is_err() {
            // This is how a record that cannot be read is repaired.
            slot.content = Some(Content::Tree(Node::EMPTY));
        }
        let record = slot.tree(key)?.map(|record| &*record);
        *revoking |= revokes(key, path, step, record);
        let current = record.and_then(|record| record.get(path.fields()));
        let require = |holds, why| if holds { Ok(0) } else { Err(Stop::Declined(why)) };
        Ok(match step {
            Step::IfValue(value) => {
                require(current.and_then(Node::value) == Some(value), Declined::Mismatch)?
            }
            Step::IfNode(expected) => {
                let mut visible = current.cloned();
                visible.iter_mut().for_each(|node| access.conceal(node));
                require(visible.as_ref() == Some(expected), Declined::Mismatch)?
            }
            Step::IfAbsent => require(current.is_none(), Declined::Mismatch)?,
            Step::IfPresent => require(current.is_some(), Declined::Mismatch)?,
            Step::Set(value) => slot.change(key, |record| {
                field::value(record, path, 2)?;
                field::replace(record, path, 2, value.as_slice().into()).map(|()| 0)
            })?,
            Step::Replace(new) => {
                let mut new = new.clone();
                current
                    .map_or(Ok(()), |old| access.keep_hidden(old, &mut new))
                    .map_err(|e| e.at(path))?;
                slot.change(key, |record| field::replace(record, path, 2, new).map(|()| 0))?
            }
            Step::Append(item) => {
                slot.change(key, |record| field::append(record, path, item.clone()))?
            }
            Step::Delete if path.depth() == 2 => slot.delete().into(),
            Step::Delete if current.is_none() => 0,
            Step::Delete => {
                slot.change(key, |record| Ok(field::remove(record, path)))?.is_some().into()
            }
            Step::Add(delta) => {
                require(record.is_some(), Declined::Absent)?;
                slot.change(key, |record| field::add(record, path, 2, (*delta).into()))?
            }
            Step::Take(amount) => {
                let held = field::value(record.ok_or(Stop::Declined(Declined::Absent))?, path, 2)?;
                require(field::counted(held, path, 0)? >= *amount, Declined::TooFew)?;
                slot.change(key, |record| field::add(record, path, 2, (-amount).into()))?
            }
            Step::Move(to) => {
                let moved = current.cloned().ok_or(Stop::Declined(Declined::Absent))?;
                moved.check(to.depth()).map_err(|error| error.at(to))?;
                if self
                    .step(to, &Step::IfAbsent, access, revoking)
                    .is_err_and(|stop| matches!(stop, Stop::Declined(_)))
                {
                    return Err(Error::invalid(format!("{to} exists: delete it first")).into());
                }
                self.step(path, &Step::Delete, access, revoking)?;
                self.step(to, &Step::Replace(moved), access, revoking)?
            }
        })
    }
}
