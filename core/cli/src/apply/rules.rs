//! What an apply does to one record, given what the source gave last time and what it gives now.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use rosterd_history::{Change, Difference, merge, secrets::restore_clear_text};
use rosterd_plugin::{
    Key, Node, Path, Result,
    fields::{Field, IDENTITY, LoginRole, Place, SECRET_NAME, Schema},
    is_set, json,
};
use rosterd_store::DepartedUsers;
use serde_json::value::RawValue;

use super::{content::Given, former_users::FormerUsers, memory::Entry};
use crate::owners::{identity_of, stored_identity};

const CHANGED: &str = "it was changed in the store; --reset sets it back";
const DELETED: &str = "it was deleted or renamed in the store; --reset adds it anew";
const OTHER_USER: &str = "the source means an earlier user of this name, and this is somebody else; \
     if they are one person, give the source their identity or their password hash, and \
     apply it once with --reset";
const NAMES_FORMER_USER: &str = "the source names a user who was deleted or renamed in the store";
const FORMER_USERS_FORWARD: &str = "the source means the forward of a user who was deleted or \
     renamed in the store; a renamed user's forward is under their new name";
const SUSPENDED: &str = "it was suspended in the store, and that holds until it is lifted there";
const HAD_CREDENTIAL: &str = "the store had a credential before the source gave this record";
const HAD_COUNT: &str = "the store had a count before the source gave this record";
const OLD_CREDENTIAL: &str = "--reset brings no credential back";
const HAS_OTHER_FIELDS: &str =
    "the store has fields of its own here, and the source gave one value";

/// The fields in which a panel says where a user's mail is.
const MAIL_PLACE: [&str; 2] = ["home", "mail_location"];

/// The three versions of a record. None stands for absent.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub key: &'a Key,
    pub stored: Option<&'a Node>,
    pub remembered: Option<&'a Entry>,
    /// The identity of the user to whom the source gave the remembered version, unless that is their name.
    pub remembered_identity: Option<&'a str>,
    pub given: Option<&'a Entry>,
}

impl Versions<'_> {
    /// Whether the stored user may be another person than the one to whom the source gave this record. A
    /// user with no stored identity never is, since whoever comes to a used name gets one.
    pub fn has_unknown_identity(&self) -> bool {
        let identity = self.stored.and_then(|stored| stored_identity(self.key, stored));
        let known = self.remembered_identity.unwrap_or(self.key.name());
        identity.is_some_and(|identity| identity != known)
    }
}

pub struct Decision {
    /// What the record becomes.
    pub record: Option<Node>,
    /// What stays different from the source and is worth telling, and why.
    kept: Vec<(Path, Cow<'static, str>)>,
}

/// What is done about one field that differs from the source.
enum Verdict {
    Take,
    Keep(&'static str),
    /// It stays, and that is no news.
    Ignore,
}

#[derive(Clone)]
pub struct Rules {
    pub schema: Arc<Schema>,
    /// Whether what was changed in the store is set back.
    pub resets: bool,
    /// Whether the source is a database, from which the store has usually been imported. A suspension
    /// that both have at first is then the source's.
    pub is_from_database: bool,
    /// Whether this source has not been applied before.
    pub is_first_apply: bool,
    /// The collections of a database that are remembered, but of which no apply has finished.
    pub initial: BTreeSet<String>,
    pub departed: Arc<DepartedUsers>,
    pub former_users: Arc<FormerUsers>,
    /// At a first apply, the identities of the users whom other sources have given. A source that has
    /// moved is such another source.
    pub identities_from_other_sources: Arc<HashSet<String>>,
}

/// What the source gave last time, with each password that it still gives in place of its stand-in.
pub fn comparable(key: &Key, mut remembered: Entry, given: Option<&Entry>) -> Entry {
    if let Some(given) = given {
        restore_clear_text(&mut remembered.value, &given.value, key.name());
    }
    remembered
}

/// What a row remembers of the record `key`, made [`comparable`].
pub fn remembered_in(
    row_key: &Key,
    row: Option<&Node>,
    key: &Key,
    given: Option<&Entry>,
) -> Result<Option<Entry>> {
    let Some(row) = row else { return Ok(None) };
    Ok(Some(comparable(key, Entry::from_row(row_key, row)?, given)))
}

impl Rules {
    pub fn place(&self, key: &Key) -> Place<'_> {
        self.schema.place([key.collection(), key.name()])
    }

    /// A record of the source, in the form in which it is stored.
    pub fn entry(&self, given: &Given) -> Result<Entry> {
        let typed = json::parse(given.json.as_bytes())?;
        let value = as_stored(self.place(&given.key), typed).unwrap_or_default();
        Ok(Entry { value, is_implied: given.is_implied })
    }

    /// Whether a record that has not changed in the source plainly needs nothing done or told. Both
    /// sides are JSON. This parses only the fields whose texts differ, and so is quicker than a merge.
    pub fn is_plainly_applied(&self, key: &Key, stored: &str, given: &str) -> bool {
        if stored == given {
            return true;
        }
        let fields = |json| serde_json::from_str::<BTreeMap<&str, &RawValue>>(json);
        let (Ok(stored), Ok(given)) = (fields(stored), fields(given)) else { return false };
        given.into_iter().all(|(name, given)| {
            let Some(stored) = stored.get(name) else { return false };
            if stored.get() == given.get() {
                return true;
            }
            let place = self.place(key).child(name);
            if place.is_secret() || is_count(place) {
                return true;
            }
            let [stored, given] = [stored, given].map(|field| json::parse(field.get().as_bytes()));
            let (Ok(stored), Ok(given)) = (stored, given) else { return false };
            as_stored(place, given) == Some(stored)
        })
    }

    /// `versions.remembered` must have been made [`comparable`].
    pub fn decide(&self, versions: Versions) -> Decision {
        let Versions { key, stored, .. } = versions;
        let keep = |reason| Decision { record: stored.cloned(), kept: vec![(key.path(), reason)] };
        if self.is_somebody_else(versions) {
            return keep(OTHER_USER.into());
        }
        if let Some(new) = self.former_users.new_name_of(key) {
            let advice = "no change in the source reaches them until they have that name there too";
            return keep(format!("it was renamed to {} in the store; {advice}", new.name()).into());
        }
        if self.would_change_anothers_forward(versions) {
            return keep(FORMER_USERS_FORWARD.into());
        }
        let Some(translated) = self.former_users.translate(versions) else {
            return self.merge(versions);
        };
        let remembered = translated.remembered.as_ref();
        let given = translated.given.as_ref();
        let mut decision = self.merge(Versions { remembered, given, ..versions });
        for note in translated.notes {
            decision.kept.push((key.path(), format!("{NAMES_FORMER_USER}: {note}").into()));
        }
        decision
    }

    /// Whether the source changes or drops a user's forward, and that user has left the name since.
    fn would_change_anothers_forward(&self, versions: Versions) -> bool {
        let Versions { key, stored, remembered, given, .. } = versions;
        if self.former_users.is_forward_of_former_user(key) {
            return remembered != given || self.merge(versions).record.as_ref() != stored;
        }
        // The forward that the source gave was deleted with its user.
        let is_from_the_store = stored.is_some() && stored != remembered.map(|entry| &entry.value);
        given.is_none() && is_from_the_store && self.former_users.is_forward_of_new_user(key)
    }

    /// Whether the stored user has got their name after the user whom the source means had left it.
    pub fn is_somebody_else(&self, versions: Versions) -> bool {
        let Versions { key, stored: Some(stored), remembered, given, .. } = versions else {
            return false;
        };
        if !versions.has_unknown_identity() {
            return false;
        }
        let has_same = |field| {
            let own = stored.get([field]);
            own.is_some() && own == given.and_then(|given| given.value.get([field]))
        };
        if has_same(IDENTITY) || has_same(SECRET_NAME) {
            return false;
        }
        if remembered.is_some() {
            return true;
        }
        // A user who is new in the source is meant to be the present one. But at its first apply, as
        // after a restore, a source may still have the earlier one.
        let is_from_other_source = identity_of(key, stored)
            .is_some_and(|identity| self.identities_from_other_sources.contains(identity));
        let may_mean_earlier_user =
            !self.creates_new_users() || (self.is_first_apply && !is_from_other_source);
        may_mean_earlier_user && self.has_departed(key)
    }

    fn merge(&self, versions: Versions) -> Decision {
        let Versions { key, stored, remembered, given, .. } = versions;
        let path = key.path();
        let mut kept = Vec::new();
        let Some(given) = given else {
            let is_dropped = remembered.is_some_and(|entry| !entry.is_implied);
            return Decision { record: if is_dropped { None } else { stored.cloned() }, kept };
        };
        let record = match (stored, remembered) {
            // The panel's user would get the mail of the one who has left this name in the store.
            (None, None) if self.has_departed(key) && !self.creates_new_users() => {
                kept.push((path, DELETED.into()));
                None
            }
            (None, None) => Some(given.value.clone()),
            (None, Some(_)) if self.may_be_undone_import(key) => Some(given.value.clone()),
            (None, Some(_)) if self.resets => {
                let mut record = given.value.clone();
                self.place(key).remove_secrets(&mut record);
                if record != given.value {
                    kept.push((path, OLD_CREDENTIAL.into()));
                }
                Some(record)
            }
            // A changed field must not revive an account that somebody has deleted.
            (None, Some(_)) => {
                kept.push((path, DELETED.into()));
                None
            }
            (Some(_), _) => {
                let from = remembered.map(|entry| &entry.value);
                let whole =
                    Difference { path: &path, current: stored, from, to: Some(&given.value) };
                merge(whole, &mut |at| match self.verdict(at, versions) {
                    Verdict::Take => true,
                    Verdict::Ignore => false,
                    Verdict::Keep(reason) => {
                        kept.push((at.path.clone(), reason.into()));
                        false
                    }
                })
            }
        };
        Decision { record, kept }
    }

    /// Whether this is a user who has been deleted or renamed, or their forward.
    pub fn has_departed(&self, key: &Key) -> bool {
        matches!(key.collection(), "users" | "aliases") && self.departed.contains(key.name())
    }

    /// Whether a record that the store lacks may be gone because its import was undone. That leaves the
    /// memory behind, and no trace.
    fn may_be_undone_import(&self, key: &Key) -> bool {
        self.initial.contains(key.collection()) && !self.has_departed(key)
    }

    fn verdict(&self, at: Difference, versions: Versions) -> Verdict {
        if (at.from.is_none() && at.to.is_none()) || self.is_earlier_owners_place(at, versions) {
            return Verdict::Ignore;
        }
        let is_first_time = versions.remembered.is_none();
        let place = self.schema.place(at.path.names());
        let is_secret =
            [at.current, at.to].into_iter().flatten().any(|node| place.has_secret(node));
        let is_count = is_count(place);
        let has_fields =
            at.current.is_some_and(|node| node.value().is_none() && node.items().is_none());
        let is_from_the_store = at.current.is_some() && at.current != at.from;

        if has_fields && is_from_the_store && place.field().is_none() {
            return Verdict::Keep(HAS_OTHER_FIELDS);
        }
        // A source lifts only a suspension that it has made itself.
        let source_suspends = is_suspension(place, at.from) || is_suspension(place, at.to);
        if is_suspension(place, at.current) && !source_suspends {
            return Verdict::Keep(SUSPENDED);
        }
        if at.from == at.to {
            return if is_secret || is_count {
                Verdict::Ignore
            } else if self.resets {
                Verdict::Take
            } else {
                Verdict::Keep(CHANGED)
            };
        }
        // Nothing says that the source's value is the newer one. The store may have been copied from
        // this very file, or the file may have been applied under another name.
        if is_first_time && is_from_the_store {
            if is_secret {
                return Verdict::Keep(HAD_CREDENTIAL);
            } else if is_count {
                return Verdict::Keep(HAD_COUNT);
            }
        }
        // The source gave only the value that the count started from.
        if is_count && is_from_the_store && at.to.is_none() {
            return Verdict::Ignore;
        }
        Verdict::Take
    }

    /// A panel gives a name that is used again the folder of its earlier owner. Whether this is that
    /// folder, for a user who has been given an identity of their own.
    fn is_earlier_owners_place(&self, at: Difference, versions: Versions) -> bool {
        self.is_from_database
            && versions.stored.is_some_and(|stored| identity_of(versions.key, stored).is_some())
            && at.path.fields().next().is_some_and(|field| MAIL_PLACE.contains(&&*field))
    }

    /// Whether a record that the store lacks is somebody new. At first, a database's users are those who
    /// have their mail already.
    pub fn creates_new_users(&self) -> bool {
        // A first apply that was stopped may have finished other collections, but not the users.
        let is_first_for_users = self.is_first_apply || self.initial.contains("users");
        !(self.is_from_database && is_first_for_users)
    }

    /// Whether a user whom the store lacks would be added as the next owner of a used name.
    pub fn is_new_owner(&self, key: &Key) -> bool {
        key.collection() == "users" && self.creates_new_users() && self.has_departed(key)
    }

    /// Takes the folder of a name's earlier owner out of the record for its new one.
    pub fn remove_earlier_owners_place(&self, user: &mut Node) {
        if let (true, Some(fields)) = (self.is_from_database, user.children_mut()) {
            fields.retain(|name, _| !MAIL_PLACE.contains(&name.as_str()));
        }
    }

    /// What the store is to remember of the source. A suspension that the store had first is left out,
    /// so that the source cannot lift it later.
    pub fn to_remember(&self, versions: Versions) -> Option<Entry> {
        let Versions { key, stored, remembered, given, .. } = versions;
        let suspends = |record: Option<&Node>, field: &str| {
            is_suspension(
                self.place(key).child(field),
                record.and_then(|record| record.get([field])),
            )
        };
        let last = remembered.map(|entry| &entry.value);
        let mut entry = given?.clone();
        if self.is_from_database && remembered.is_none() {
            return Some(entry);
        }
        let given = given.map(|entry| &entry.value);
        if let Some(fields) = entry.value.children_mut() {
            fields.retain(|field, _| {
                let store_was_first = suspends(stored, field) && !suspends(last, field);
                !(store_was_first && suspends(given, field))
            });
        }
        Some(entry)
    }

    /// Whether a record goes, is left without any credential, or is told by a panel that its mail is
    /// elsewhere.
    pub fn is_removal(&self, key: &Key, old: Option<&Node>, new: Option<&Node>) -> bool {
        match (old, new) {
            (Some(old), Some(new)) => {
                let has_moved =
                    |field| old.get([field]).is_some_and(|old| Some(old) != new.get([field]));
                (self.place(key).has_secret(old) && !self.place(key).has_secret(new))
                    || (self.is_from_database && MAIL_PLACE.into_iter().any(has_moved))
            }
            (Some(_), None) => true,
            (None, _) => false,
        }
    }

    /// The lines of the diff, and those about what is kept. They show no secret.
    pub fn describe(&self, versions: Versions, decision: &Decision) -> Vec<String> {
        let mut changes = Vec::new();
        let (old, new) = (versions.stored.cloned(), decision.record.clone());
        Change::push_differences(&mut changes, versions.key.path(), old, new);
        let shown = changes.iter().flat_map(|change| change.shown(&Path::root(), &self.schema));
        let kept = decision.kept.iter().map(|(path, reason)| format!("kept {path}: {reason}"));
        shown.map(|line| line.to_string()).chain(kept).collect()
    }
}

impl Decision {
    pub fn kept_count(&self) -> u64 {
        self.kept.len() as u64
    }
}

/// What a source has typed, with its sizes in bytes and without its nulls.
pub fn as_stored(place: Place, typed: Node) -> Option<Node> {
    let mut node = place.without_nulls(typed)?;
    place.expand_sizes(&mut node);
    Some(node)
}

/// Whether a field changes with use: a counter, or one that servers keep up to date.
fn is_count(place: Place) -> bool {
    place.field().is_some_and(Field::changes_with_use)
}

/// Whether a field with this value refuses every login now. One that cannot be read does.
pub fn is_suspension(place: Place, node: Option<&Node>) -> bool {
    let (Some(field), Some(node)) = (place.field(), node) else { return false };
    match field.login {
        Some(LoginRole::Disabled) => is_set(Some(node)),
        Some(LoginRole::Expires) => {
            let date = node.text().and_then(|text| rosterd_check::parse_date(text).ok());
            date.is_none_or(|date| date <= Timestamp::now())
        }
        _ => false,
    }
}
