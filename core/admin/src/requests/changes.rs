//! Making, editing, renaming, disabling and deleting records. Each is one change in the history.

use rosterd_accounts::{Suspension, domains, names};
use rosterd_plugin::{
    Error, Key, Node, Outcome, Path, Write,
    admin::{
        Failure, FailureKind,
        records::{Create, Delete, Edit, FieldChange, Rename, SetDisabled, Written},
    },
    fields::{ALL_DOMAINS, MANAGES, SECRET_NAME},
    is_set,
};

use super::Answered;
use crate::{
    ALIASES, Answer, DOMAINS, USERS,
    call::{Call, absent},
    reach::DISABLED,
};

const TO: &str = "to";
/// The most records in one request.
const MAX_NAMES: usize = 1000;

fn conflict(message: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Conflict, message)
}

fn in_name(error: impl Into<Failure>) -> Failure {
    error.into().in_field("name")
}

impl Call<'_> {
    fn written(&self, warnings: Vec<String>) -> Written {
        Written { id: self.unchecked.actor().id().map(|id| id.to_string()), warnings }
    }

    /// Gives a failure the field of `key` that its message begins with, if it begins with one.
    fn locate(&self, key: &Key, failure: Failure) -> Failure {
        let Some(rest) = failure.message.strip_prefix(&format!("{key}/")) else { return failure };
        let schema = self.schema();
        let is_named = |name: &&str| {
            rest.strip_prefix(*name).is_some_and(|after| after.starts_with(['/', ':', ' ']))
        };
        let declared =
            schema.fields_on(key.collection()).map(|field| field.name.trim_end_matches("/*"));
        let Some(field) = declared.into_iter().find(is_named) else { return failure };
        let message = rest.split_once(": ").map_or(&*failure.message, |(_, reason)| reason);
        Failure::new(failure.kind, message).in_field(field)
    }

    /// Refuses a new target that leads nowhere or into a loop. Only the caller's own domains are looked
    /// at, since the answer would say which addresses another customer has.
    async fn refuse_useless_targets(&self, alias: &Key, targets: &Node) -> Answer<()> {
        let Some(server) = &self.admin.server else { return Ok(()) };
        let stored = self.read(alias).await?.unwrap_or_default();
        let old = names::targets_in(&stored);
        let new: Vec<String> = targets.decode().unwrap_or_default();
        let list = Node::list(new.iter().map(|target| target.as_str().into()));
        let record = Node::from_iter([(TO, list)]);
        for problem in server.check_record(self.unchecked.clone(), alias.clone(), record).await? {
            let number = problem.path.names().last().and_then(|name| name.parse::<usize>().ok());
            let Some(target) = number.and_then(|number| new.get(number.wrapping_sub(1))) else {
                continue;
            };
            let is_theirs = |reach: &crate::reach::Reach| {
                Key::new(USERS, target).is_ok_and(|target| reach.manages(&target))
            };
            if !names::includes(&old, target) && self.reach.as_ref().is_none_or(is_theirs) {
                let message = format!("{target}: {}", problem.reason);
                return Err(Failure::new(FailureKind::Invalid, message).in_field(TO));
            }
        }
        Ok(())
    }

    /// What keeps mail from reaching a record that has just got its name.
    async fn warnings_about(&self, key: &Key) -> Vec<String> {
        if self.reach.as_ref().is_some_and(|reach| !reach.manages(key)) {
            return Vec::new();
        }
        // The write is done, so a read that fails now must not look as if it had not been.
        names::warnings_about(&self.unchecked, key).await.unwrap_or_default()
    }

    /// The keys of some records that all exist, and that the caller can take out of use.
    async fn existing(&self, collection: &str, names: &[String]) -> Answer<Vec<Key>> {
        if names.is_empty() || names.len() > MAX_NAMES {
            return Err(Error::invalid(format!("name 1 to {MAX_NAMES} records")).into());
        }
        let mut keys = Vec::new();
        for name in names {
            keys.push(self.key(collection, name).await?);
        }
        keys.sort();
        keys.dedup();
        self.unchecked.catch_up(&Path::new([collection])?).await?;
        let reads = keys.iter().map(async |key| self.read(key).await?.ok_or_else(|| absent(key)));
        futures_util::future::try_join_all(reads).await?;
        Ok(keys)
    }

    /// It is almost always a slip, and nobody may be left who can take it back.
    fn refuse_locking_self_out(&self, keys: &[Key]) -> Answer<()> {
        let Some(user) = &self.user else { return Ok(()) };
        let own_domain = crate::reach::domain_name(user);
        let locks_out = |key: &&Key| {
            *key == user
                || (key.collection() == DOMAINS && crate::reach::domain_name(key) == own_domain)
        };
        match keys.iter().find(locks_out) {
            Some(key) => Err(Error::invalid(format!("{key}: this would lock you out")).into()),
            None => Ok(()),
        }
    }

    async fn commit_or_conflict(&self, write: Write) -> Answer<()> {
        self.commit_if(write, Write::new()).await
    }

    /// As [`Call::commit_or_conflict`], with further conditions on fields that the caller cannot see.
    async fn commit_if(&self, write: Write, hidden_conditions: Write) -> Answer<()> {
        match self.write(write, hidden_conditions).await? {
            Outcome::Done(_) => Ok(()),
            Outcome::Declined(_) => Err(conflict("someone else has changed this meanwhile")),
        }
    }
}

impl Answered for Create {
    async fn answer(self, call: Call<'_>) -> Answer<Written> {
        let call = call.in_one_change();
        call.require_writing()?;
        let key = call.key(&self.collection, self.name.trim()).await.map_err(in_name)?;
        names::check_new(&key).map_err(in_name)?;
        let exists = || conflict(format!("{} exists", key.name())).in_field("name");
        if call.read(&key).await.map_err(in_name)?.is_some() {
            return Err(exists());
        }
        let mut secrets = Write::new();
        if let Some(password) = &self.password {
            if key.collection() != USERS {
                return Err(
                    Failure::from(Error::invalid("only a user has one")).in_field("password")
                );
            }
            call.require_grants("new passwords")?;
            let chosen = call.check_chosen_password(&key, password);
            chosen.map_err(|failure| failure.in_field("password"))?;
            let hash = call.admin.accounts.hash(password.as_bytes()).await;
            let hash = hash.map_err(|error| Failure::from(error).in_field("password"))?;
            secrets = secrets.set(key.path().child(SECRET_NAME)?, hash);
        }
        match key.collection() {
            DOMAINS => {
                call.require_operator()?;
                let checked = domains::check_alias_of(&call.unchecked, &key, &self.fields).await;
                checked.map_err(|error| Failure::from(error).in_field("alias_of"))?;
            }
            ALIASES => {
                let Some(targets) = self.fields.get([TO]).filter(|to| !to.is_empty()) else {
                    return Err(
                        Failure::from(Error::invalid("an alias needs a target")).in_field(TO)
                    );
                };
                call.refuse_useless_targets(&key, targets).await?;
            }
            _ => {}
        }
        let write = Write::new().if_absent(key.path()).replace(key.path(), self.fields);
        match call.write(write, secrets).await.map_err(|failure| call.locate(&key, failure))? {
            Outcome::Done(_) => Ok(call.written(call.warnings_about(&key).await)),
            Outcome::Declined(_) => Err(exists()),
        }
    }
}

impl Answered for Edit {
    async fn answer(self, call: Call<'_>) -> Answer<Written> {
        let mut call = call.in_one_change();
        call.require_writing()?;
        let key = call.key(&self.collection, &self.name).await?;
        call.unchecked.catch_up(&key.path()).await?;
        let record = call.read(&key).await?.ok_or_else(|| absent(&key))?;
        let mut conditions = Write::new().if_present(key.path());
        let mut changes = Write::new();
        for change in self.changes {
            let path = Path::parse(format!("{key}/{}", change.field))?;
            let current = record.get(path.fields());
            if current != change.old.as_ref() && current != change.new.as_ref() {
                let message = "someone else has changed this since you opened it";
                return Err(conflict(message).in_field(&change.field));
            }
            if let (ALIASES, TO, Some(targets)) = (key.collection(), &*change.field, &change.new) {
                call.refuse_useless_targets(&key, targets).await?;
            }
            // Only an operator can change their own services, or manages everything.
            let can_lock_out = call.reach.is_none() || change.field == DISABLED;
            if can_lock_out && takes_access_away(&change, &call.service) {
                let checked = call.refuse_locking_self_out(std::slice::from_ref(&key));
                checked.map_err(|failure| failure.in_field(&change.field))?;
            }
            conditions = match current {
                Some(current) => conditions.if_node(path.clone(), current.clone()),
                None => conditions.if_absent(path.clone()),
            };
            changes = match change.new {
                Some(new) => changes.replace(path, new),
                None => changes.delete(path),
            };
        }
        conditions.steps.extend(changes.steps);
        let is_same_password = match &self.confirmation {
            Some(confirmation) => call.confirm_own_keys(confirmation).await?,
            None => Write::new(),
        };
        let committed = call.commit_if(conditions, is_same_password).await;
        committed.map_err(|failure| call.locate(&key, failure))?;
        Ok(call.written(Vec::new()))
    }
}

/// Whether someone who has logged in to `service` could no longer take this change back, if it were made
/// to their own record.
fn takes_access_away(change: &FieldChange, service: &str) -> bool {
    let has = |list: &Option<Node>, wanted: &str| {
        let items: Vec<String> =
            list.as_ref().and_then(|list| list.decode().ok()).unwrap_or_default();
        items.iter().any(|item| item.eq_ignore_ascii_case(wanted))
    };
    match change.field.as_str() {
        DISABLED => is_set(change.new.as_ref()),
        MANAGES => has(&change.old, ALL_DOMAINS) && !has(&change.new, ALL_DOMAINS),
        "services" => change.new.is_some() && !has(&change.new, service),
        _ => false,
    }
}

impl Answered for Rename {
    async fn answer(self, call: Call<'_>) -> Answer<Written> {
        let call = call.in_one_change();
        let in_new_name = |failure: Failure| failure.in_field("to");
        let from = call.user_in_reach(&self.name).await?;
        let to = call.key(USERS, self.to.trim()).await.map_err(in_new_name)?;
        names::check_rename(&from, &to).map_err(|error| in_new_name(error.into()))?;
        if call.read(&to).await.map_err(in_new_name)?.is_some() {
            return Err(in_new_name(conflict(format!("{} exists", to.name()))));
        }
        call.commit_or_conflict(Write::new().rename(from.path(), to.path())).await?;
        Ok(call.written(call.warnings_about(&to).await))
    }
}

impl Answered for SetDisabled {
    async fn answer(self, call: Call<'_>) -> Answer<Written> {
        let call = call.in_one_change();
        call.require_writing()?;
        if call.schema().place([&self.collection, "*", DISABLED]).field().is_none() {
            return Err(
                Error::invalid(format!("/{} has nothing to disable", self.collection)).into()
            );
        }
        let keys = call.existing(&self.collection, &self.names).await?;
        if self.disabled {
            call.refuse_locking_self_out(&keys)?;
        }
        if self.collection == DOMAINS {
            call.require_operator()?;
            for domain in &keys {
                domains::set_disabled(&call.whole_tree(), domain, self.disabled).await?;
            }
            if self.disabled {
                call.admin.accounts.end_sessions_after(Suspension::OF_ANYBODY).await;
            }
            return Ok(call.written(Vec::new()));
        }
        let mut write = Write::new();
        for key in &keys {
            let flag = key.path().child(DISABLED)?;
            write = write.if_present(key.path()).replace(flag, self.disabled.to_string().into());
        }
        call.commit_or_conflict(write).await?;
        let mut warnings = Vec::new();
        if self.collection == USERS && !self.disabled {
            for user in &keys {
                let suspending = call.admin.accounts.disabled_by(user.name()).await;
                if suspending.is_ok_and(|suspending| !suspending.is_empty()) {
                    warnings.push(format!(
                        "{} is still disabled by a group or the domain",
                        user.name()
                    ));
                }
            }
        }
        Ok(call.written(warnings))
    }
}

impl Answered for Delete {
    async fn answer(self, call: Call<'_>) -> Answer<Written> {
        let call = call.in_one_change();
        call.require_writing()?;
        let keys = call.existing(&self.collection, &self.names).await?;
        call.refuse_locking_self_out(&keys)?;
        if self.collection != DOMAINS {
            let write = keys.iter().fold(Write::new(), |write, key| write.delete(key.path()));
            call.commit_or_conflict(write).await?;
            return Ok(call.written(Vec::new()));
        }
        call.require_operator()?;
        call.require_grants("deletions of whole domains")?;
        let mut warnings = Vec::new();
        for domain in &keys {
            let deleted = domains::delete(&call.unchecked, domain).await;
            let deleted =
                deleted.map_err(|error| error.at("stopped early; try it again to go on"))?;
            warnings.extend(deleted.iter().flat_map(domains::Deleted::notes));
        }
        Ok(call.written(warnings))
    }
}
