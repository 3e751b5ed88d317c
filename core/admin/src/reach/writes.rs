//! Turns a caller's write into one that touches only what is open to them.
//!
//! A write to a whole record becomes one for each open field that differs, so the closed ones stay as
//! they are. All that the decision rested on becomes a condition of the commit: if the operator
//! suspends or promotes the user in between, the write is declined.

use std::collections::{BTreeMap, BTreeSet};

use rosterd_plugin::{
    Declined, Error, Key, Node, Outcome, Path, Result, Step, Write, domain_of,
    fields::{ADMIN_MAY_ENABLE, Field, Index, Known, MANAGES, PUBLIC_KEYS, Role},
    is_one_address, is_one_word, is_set,
};
use rosterd_store::Freshness;

use super::{
    Opened, Reach,
    fields::{DISABLED, closed},
    one_form,
};
use crate::{ALIASES, DOMAINS, USERS};

const SENDERS: &str = "senders";
const TO: &str = "to";

/// A write that has passed the rules.
#[derive(Default)]
pub struct Plan {
    pub write: Write,
    /// For each of the caller's steps, the step here that gives its number, if one does.
    numbered_by: Vec<Option<usize>>,
    /// Set if one of the caller's conditions does not hold.
    pub is_declined: bool,
}

impl Plan {
    /// The outcome as the caller's own write would have had it.
    pub fn outcome(&self, committed: Outcome) -> Outcome {
        let Outcome::Done(numbers) = committed else { return committed };
        let number = |step: &Option<usize>| step.and_then(|step| numbers.get(step)).copied();
        Outcome::Done(self.numbered_by.iter().map(|step| number(step).unwrap_or(0)).collect())
    }

    pub fn declined(&self) -> Option<Outcome> {
        self.is_declined.then_some(Outcome::Declined(Declined::Mismatch))
    }

    fn push(&mut self, path: Path, step: Step) -> usize {
        self.write.steps.push((path, step));
        self.write.steps.len() - 1
    }

    /// Makes it a condition that `path` still holds what was read.
    fn rest_on(&mut self, record: &Opened, path: Path) {
        let step = record.stored_at(&path).cloned().map_or(Step::IfAbsent, Step::IfNode);
        self.push(path, step);
    }
}

impl Reach {
    /// Checks a write, and gives the one to commit in its place.
    pub async fn plan(&self, write: &Write) -> Result<Plan> {
        let mut records = BTreeMap::new();
        let mut plan = Plan::default();
        for (path, step) in &write.steps {
            let moved_to = if let Step::Move(to) = step { Some(to) } else { None };
            for path in [path].into_iter().chain(moved_to) {
                let key = record_of(path)?;
                if records.contains_key(&key) {
                    continue;
                }
                self.allow_name(&key)?;
                self.catch_up(&key).await?;
                let record = self.open(&key).await?;
                guard(&record, &mut plan)?;
                records.insert(key, record);
            }
        }
        let mut departed = BTreeSet::new();
        for (path, step) in &write.steps {
            let key = record_of(path)?;
            let record = &records[&key];
            // The rules judge by what is stored, which a later step would no longer meet.
            if departed.contains(&record.key) {
                return Err(Error::invalid(format!("{key} is gone after an earlier step")));
            }
            let path = Path::new(record.key.path().names().chain(path.fields()))?;
            if !step.is_condition() {
                self.allow_change_in(record).await?;
            }
            let numbered_by = match step {
                _ if step.is_condition() => check_condition(record, path, step, &mut plan)?,
                Step::Move(to) if path.depth() == 2 && to.depth() == 2 => {
                    let new = &records[&record_of(to)?];
                    self.allow_rename(record, new).await?;
                    departed.extend([record.key.clone(), new.key.clone()]);
                    Some(plan.push(path, Step::Move(new.key.path())))
                }
                Step::Delete if path.depth() == 2 => {
                    self.allow_removal(record).await?;
                    departed.insert(record.key.clone());
                    Some(plan.push(path, Step::Delete))
                }
                _ => self.plan_change(record, path, step, &mut plan)?,
            };
            plan.numbered_by.push(numbered_by);
        }
        Ok(plan)
    }

    /// Refuses any change in a suspended domain, and a new record that they may not make.
    pub async fn allow_change_in(&self, record: &Opened<'_>) -> Result<()> {
        let key = &record.key;
        if let Some(domain) = super::domain_name(key).filter(|_| self.store.is_mounted(DOMAINS)) {
            for domain in Key::new(DOMAINS, &domain)?.spellings() {
                let rules = self.store.fields(&domain, &[DISABLED], Freshness::ForLogin).await?;
                if is_set(rules.found().unwrap_or_default().get([DISABLED])) {
                    return Err(Error::denied(format!("the operator has suspended {domain}")));
                }
            }
        }
        if record.stored.is_some() {
            return Ok(());
        }
        allow_new(record)?;
        // A program that logs people in by their address would take the new user for the other.
        if key.collection() == USERS
            && !self
                .store
                .lookup_first(Index::UsersWithEmail, key.name(), 1)
                .await?
                .records
                .is_empty()
        {
            return Err(Error::denied(format!("{} is another user's address", key.name())));
        }
        Ok(())
    }

    /// To delete a suspended record and make it again would lift the suspension.
    pub async fn allow_removal(&self, record: &Opened<'_>) -> Result<()> {
        let key = &record.key;
        let is_allowed = match key.collection() {
            USERS => record.role == Role::Admin,
            ALIASES => true,
            _ => false,
        };
        if !is_allowed {
            return Err(Error::denied(format!("you cannot delete or rename {key}")));
        }
        let is_suspended = record.is_disabled_by_operator()
            || (key.collection() == USERS
                && !self.accounts.disabled_by(key.name()).await?.is_empty());
        if is_suspended {
            return Err(suspended(key));
        }
        if record.role == Role::User && record.stored.as_ref().is_some_and(has_more_than_targets) {
            return Err(Error::denied(format!("{key} has settings that only an admin can remove")));
        }
        Ok(())
    }

    pub async fn allow_rename(&self, old: &Opened<'_>, new: &Opened<'_>) -> Result<()> {
        if old.key.collection() != new.key.collection() || new.role != Role::Admin {
            return Err(Error::denied(format!("you cannot move {} to {}", old.key, new.key)));
        }
        self.allow_removal(old).await?;
        self.allow_change_in(new).await
    }

    fn plan_change(
        &self,
        record: &Opened,
        path: Path,
        step: &Step,
        plan: &mut Plan,
    ) -> Result<Option<usize>> {
        let place = self.schema.place(path.names());
        if place.known() != Known::Parent {
            return self.plan_field(record, path, step.clone(), plan).map(Some);
        }
        let new = match step {
            Step::Replace(new) => Some(new.clone()),
            Step::Set(value) => Some(value.as_slice().into()),
            Step::Delete => None,
            _ => return Err(closed(&path)),
        };
        let mut writes = Vec::new();
        record.plan_replacing(&path, new.as_ref(), &mut writes)?;
        if record.stored.is_none() && path.depth() == 2 {
            plan.push(path, Step::Replace(Node::EMPTY));
        }
        let mut last = None;
        for (field, new) in writes {
            last = Some(self.plan_field(
                record,
                field,
                new.map_or(Step::Delete, Step::Replace),
                plan,
            )?);
        }
        Ok(if *step == Step::Delete { last } else { None })
    }

    /// Adds a step at or inside one field.
    fn plan_field(
        &self,
        record: &Opened,
        path: Path,
        step: Step,
        plan: &mut Plan,
    ) -> Result<usize> {
        let written = match &step {
            Step::Replace(node) | Step::Append(node) => Some(node.clone()),
            Step::Set(value) => Some(value.as_slice().into()),
            Step::Move(_) => return Err(closed(&path)),
            _ => None,
        };
        self.allow_field(record, &path, written.as_ref())?;
        // The result of an add would pass none of the rules above, and would have no history.
        let field = self.schema.place(path.names()).field();
        let is_counter = field.is_some_and(Field::is_plain_counter);
        if matches!(step, Step::Add(_) | Step::Take(_)) && !is_counter {
            return Err(Error::invalid(format!("{path} is not a counter")));
        }
        let is_flag = path.fields().next().is_some_and(|name| name == DISABLED);
        let position = plan.push(path, step);
        if is_flag && is_set(written.as_ref()) {
            plan.push(record.key.path().child(ADMIN_MAY_ENABLE)?, Step::Replace("true".into()));
        }
        Ok(position)
    }

    /// Refuses to write `new`, or to remove what there is, at or inside one field.
    pub fn allow_field(&self, record: &Opened, path: &Path, new: Option<&Node>) -> Result<()> {
        let place = self.schema.place(path.names());
        let Some(field) = place.field().filter(|field| record.can_edit(field)) else {
            return Err(closed(path));
        };
        let mut sides = record.stored_at(path).into_iter().chain(new);
        if place.is_secret() || sides.any(|node| place.has_secret(node)) {
            return Err(closed(path));
        }
        if field.name == DISABLED && record.is_disabled_by_operator() {
            return Err(suspended(&record.key));
        }
        let stored = record.stored.as_ref().and_then(|stored| stored.get([&field.name]));
        let old_items = stored.map(items).unwrap_or_default();
        for item in new.map(items).unwrap_or_default().difference(&old_items) {
            self.allow_item(record, &field.name, item).map_err(|error| error.at(path))?;
        }
        Ok(())
    }

    /// Refuses a new item of a list that would lead out of the reach, or outlast the caller's login.
    fn allow_item(&self, record: &Opened, field: &str, item: &str) -> Result<()> {
        let is_managed = |domain: &str| self.domains.contains(&one_form(domain));
        match (record.key.collection(), field) {
            (USERS, MANAGES) if !is_managed(item) => {
                Err(Error::denied(format!("you do not manage {item}")))
            }
            // A stolen token or session must not leave a way in that stays when it is revoked.
            (USERS, PUBLIC_KEYS) if self.is_own(&record.key) && !self.is_confirmed => {
                Err(Error::invalid(
                    "a new SSH key needs your password as its confirmation, so add it by editing your own record",
                ))
            }
            // The store itself also takes a placeholder.
            (USERS, PUBLIC_KEYS) => rosterd_check::parse_public_key(item).map(drop),
            (_, SENDERS) if !is_one_address(item) || !domain_of(item).is_some_and(is_managed) => {
                Err(Error::denied(format!("{item} is not an address in a domain that you manage")))
            }
            // Postfix gives a target with no domain to a local user or program of the server.
            (ALIASES, TO) if !item.contains('@') || !is_one_address(item) => Err(Error::invalid(
                format!("{item:?}: expected an address such as amy@example.org"),
            )),
            _ => Ok(()),
        }
    }
}

fn record_of(path: &Path) -> Result<Key> {
    path.key().ok_or_else(|| Error::denied("only an operator can write a whole collection"))
}

fn suspended(key: &Key) -> Error {
    Error::denied(format!("the operator has suspended {key}"))
}

/// The texts in a list, at any depth. A single value counts as a list of one.
pub(super) fn items(node: &Node) -> BTreeSet<String> {
    match node.value() {
        Some([]) => BTreeSet::new(),
        Some(value) => BTreeSet::from([String::from_utf8_lossy(value).into_owned()]),
        None => node.children().values().flat_map(items).collect(),
    }
}

fn has_more_than_targets(alias: &Node) -> bool {
    alias.children().keys().any(|name| name != TO)
}

/// A new record's name becomes part of paths on disk, so it must be a plain address.
fn allow_new(record: &Opened) -> Result<()> {
    let key = &record.key;
    if key.collection() == DOMAINS {
        return Err(Error::denied("only an operator can make a domain"));
    }
    let (local_part, _) = key.name().rsplit_once('@').unwrap_or_default();
    let is_catch_all = local_part.is_empty() && key.collection() == ALIASES;
    let is_plain = is_one_word(local_part)
        && !local_part.starts_with('.')
        && !local_part.contains(['@', '/', '%', '~', '!', '*', '$', '|']);
    if is_catch_all || is_plain || record.role == Role::User {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{:?}: expected a plain address such as amy@example.org",
        key.name()
    )))
}

/// Adds the conditions under which a record is the caller's to change.
fn guard(record: &Opened, plan: &mut Plan) -> Result<()> {
    if record.stored.is_none() {
        plan.push(record.key.path(), Step::IfAbsent);
        return Ok(());
    }
    plan.push(record.key.path(), Step::IfPresent);
    for field in [MANAGES, DISABLED, ADMIN_MAY_ENABLE] {
        plan.rest_on(record, record.key.path().child(field)?);
    }
    Ok(())
}

/// Judges a condition by what the caller can see, so that it tells them nothing else.
fn check_condition(
    record: &Opened,
    path: Path,
    step: &Step,
    plan: &mut Plan,
) -> Result<Option<usize>> {
    let place = record.schema.place(path.names());
    record.allow_reading(&path)?;
    if place.field().is_some()
        && !record.stored_at(&path).is_some_and(|node| place.has_secret(node))
    {
        return Ok(Some(plan.push(path, step.clone())));
    }
    let visible = record.visible();
    let seen = visible.as_ref().and_then(|visible| visible.get(path.fields()));
    let holds = match step {
        Step::IfValue(value) => seen.and_then(Node::value) == Some(value),
        Step::IfNode(node) => seen == Some(node),
        Step::IfAbsent => seen.is_none(),
        _ => seen.is_some(),
    };
    plan.is_declined |= !holds;
    if matches!(step, Step::IfNode(_)) {
        let editable = record.schema.fields_on(record.key.collection());
        for field in editable.filter(|field| record.can_edit(field)) {
            let names = field.name.split('/').take_while(|name| *name != "*");
            let field =
                Path::parse(format!("{}/{}", record.key.path(), Vec::from_iter(names).join("/")))?;
            if field.starts_with(&path) {
                plan.rest_on(record, field);
            }
        }
    }
    Ok(None)
}
