//! The part of the history that is the caller's.
//!
//! A name can have had an earlier owner: a user who was deleted, or a customer who gave the domain up.
//! The history is read from the newest entry backwards, so the deletion or renaming of a name is met
//! before any of its earlier owner's changes. From there on that name is no longer the caller's.
//! The same goes for a user who used to manage more than the caller does.

use std::collections::{BTreeSet, HashMap};

use rosterd_history::{Change, Entry, Moved, Shown};
use rosterd_plugin::{
    Key, Node, Result,
    backend::Record,
    fields::{MANAGES, Role},
    other_spelling,
};

use super::{Opened, Reach, domain_name, one_form, writes::items};
use crate::{ALIASES, DOMAINS, USERS, call::user_in_actor_name};

/// What the history calls anyone outside the caller's reach.
const SOMEONE_ELSE: &str = "an administrator";

pub struct HistoryFilter<'a> {
    pub reach: &'a Reach,
    /// A row that has none of these texts cannot concern the caller.
    mentions: Vec<String>,
    /// The domains whose earlier owner has been reached.
    ended_domains: BTreeSet<String>,
    has_own_name_ended: bool,
    roles: HashMap<Key, Option<Role>>,
}

impl<'a> HistoryFilter<'a> {
    pub fn new(reach: &'a Reach) -> Self {
        let mut mentions = Vec::from_iter(reach.domains.iter().cloned());
        // In a row, a name has some characters escaped. The longest run without any is enough.
        let own_name = reach.user.name().split(['/', '~', '"', '\\']).max_by_key(|part| part.len());
        mentions.extend(own_name.map(String::from));
        mentions.extend(mentions.clone().iter().filter_map(|name| other_spelling(name)));
        Self {
            reach,
            mentions,
            ended_domains: BTreeSet::new(),
            has_own_name_ended: false,
            roles: HashMap::new(),
        }
    }

    pub fn may_concern(&self, row: &Record) -> bool {
        self.mentions.iter().any(|name| row.json.contains(name))
    }

    /// The changes of an entry that are the caller's, newest first, each with its record as it is now
    /// theirs. Every entry that [may concern](Self::may_concern) them must come through here in turn.
    pub async fn changes_in<'e>(&mut self, entry: &'e Entry) -> Result<Vec<(&'e Change, Role)>> {
        let mut theirs = Vec::new();
        for change in entry.changes.iter().rev() {
            let Some(key) = change.path.key().filter(|key| self.reach.has_name(key)) else {
                continue;
            };
            if change.deletes_record() {
                self.note_departure(&key);
            }
            if let Some(role) = self.role_in(&key, change).await? {
                theirs.push((change, role));
            }
            // An alias that had the name before the user did was not their forward.
            self.has_own_name_ended |= change.creates_record() && key == self.reach.user;
        }
        Ok(theirs)
    }

    fn note_departure(&mut self, key: &Key) {
        if key.collection() == DOMAINS {
            self.ended_domains.extend(domain_name(key));
        }
        self.has_own_name_ended |= *key == self.reach.user;
    }

    async fn role_in(&mut self, key: &Key, change: &Change) -> Result<Option<Role>> {
        if self.was_above(key, change) {
            // The older changes under this name were made to that user too, or to their forward.
            for key in [key.clone(), Key::new(ALIASES, key.name())?] {
                let role = self.reach.role_if(false, &key);
                self.roles.insert(key, role);
            }
        }
        let role = self.role_then(key).await?;
        self.roles.insert(key.clone(), role);
        let has_domain_ended =
            domain_name(key).is_some_and(|name| self.ended_domains.contains(&name));
        Ok(match role {
            Some(Role::Admin) if !has_domain_ended => Some(Role::Admin),
            Some(_) if self.reach.is_own(key) && !self.has_own_name_ended && !has_domain_ended => {
                Some(Role::User)
            }
            _ => None,
        })
    }

    /// The caller's role towards a record, at the point that the reading has reached.
    async fn role_then(&self, key: &Key) -> Result<Option<Role>> {
        match self.roles.get(key) {
            Some(role) => Ok(*role),
            None => self.reach.role_towards(key).await,
        }
    }

    /// Whether, just before this change, its record was a user with powers that the caller lacks.
    fn was_above(&self, key: &Key, change: &Change) -> bool {
        let Some(old) = change.old.as_ref().filter(|_| key.collection() == USERS) else {
            return false;
        };
        match change.path.fields().next().as_deref() {
            None => self.reach.is_above(key.name(), old),
            Some(MANAGES) => {
                items(old).iter().any(|domain| !self.reach.domains.contains(&one_form(domain)))
            }
            Some(_) => false,
        }
    }

    /// What the caller sees of one line of a change; none if that is nothing.
    pub fn visible(&self, role: Role, shown: Shown) -> Option<Shown> {
        let record =
            Opened { schema: &self.reach.schema, key: shown.path.key()?, role, stored: None };
        let place = record.schema.place(shown.path.names());
        if place.is_secret() {
            // Its value is masked, and that a credential has changed is what its owner must know.
            return place.field().map(|_| shown);
        }
        let part = |side: &Option<Node>| match side {
            Some(whole) if shown.path.depth() == 2 => Some(record.visible_in_record(whole)),
            Some(node) => record.visible_part(place, node),
            None => None,
        };
        let (old, new) = (part(&shown.old), part(&shown.new));
        if old == new { None } else { Some(Shown { old, new, ..shown }) }
    }

    /// The user who made an entry, if that is the caller or someone whom they manage.
    pub async fn actor_in_reach(&self, entry: &Entry) -> Result<Option<Key>> {
        let Some(user) = user_in_actor_name(&entry.actor) else { return Ok(None) };
        Ok(self.role_then(&user).await?.map(|_| user))
    }

    /// Who made an entry, as far as the caller may know.
    pub async fn actor(&self, entry: &Entry) -> Result<String> {
        let person = entry.actor.rsplit_once(" through ").map(|(person, _)| person);
        Ok(match (self.actor_in_reach(entry).await?, person) {
            (Some(_), Some(person)) => person.to_owned(),
            _ => SOMEONE_ELSE.to_owned(),
        })
    }
}

/// The name that a renamed record had before this change.
pub fn former_name(change: &Change) -> Option<&Key> {
    match &change.moved {
        Some(Moved::From(former)) => Some(former),
        _ => None,
    }
}
