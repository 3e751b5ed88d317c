//! What app passwords and tokens share. Each is an entry under its label:
//!
//! ```yaml
//! app_passwords:
//!   phone: {password: $random$sha256$…, services: [imap, smtp], created: 1798761600, expires: 2030-01-31}
//! credentials_used:
//!   app_passwords: {phone: 1798848000}
//! ```
//!
//! The digest is called `password`, since release 0.1.0 hides no other field. The last use stands apart,
//! so that noting it changes nothing that decides logins.

use jiff::Timestamp;
use rosterd_check::{
    credentials::{ALLOW_FROM, CREATED, EXPIRES, MAX_LABEL, SERVICES},
    parse_date,
};
use rosterd_plugin::{
    Node, Write,
    admin::{Failure, FailureKind, credentials::LabelledSecret},
    fields::{CREDENTIALS_USED, LoginRole, SECRET_NAME},
};
use rosterd_store::Actor;

use crate::{
    Editor,
    editor::invalid,
    rules::{self, Origin, Refusal},
    secrets,
};

/// The most app passwords that a user can add, and the most tokens.
const MAX_ENTRIES: usize = 100;

/// One app password or token.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The field that it is in.
    pub field: &'static str,
    pub label: &'a str,
    content: &'a Node,
}

/// What a new entry is called, and what it opens.
pub struct NewEntry<'a> {
    /// What its owner calls it.
    pub label: &'a str,
    /// The only services that it opens; all if there are none.
    pub services: &'a [String],
    /// The date on which it stops working.
    pub expires: Option<&'a str>,
}

/// The entries in one field of a user.
pub fn entries<'a>(user: &'a Node, field: &'static str) -> impl Iterator<Item = Entry<'a>> {
    let all = user.get([field]).into_iter().flat_map(Node::children);
    all.map(move |(label, content)| Entry { field, label, content })
}

/// The entry with this label.
pub fn entry<'a>(user: &'a Node, field: &'static str, label: &'a str) -> Option<Entry<'a>> {
    Some(Entry { field, label, content: user.get([field, label])? })
}

/// The entry whose random secret is `secret`.
pub fn find<'a>(user: &'a Node, field: &'static str, secret: &[u8]) -> Option<Entry<'a>> {
    let stored = secrets::stored_form(secret);
    entries(user, field).find(|entry| secrets::is_same(entry.content.get([SECRET_NAME]), &stored))
}

pub fn list(user: &Node, field: &'static str) -> Vec<LabelledSecret> {
    let describe = |entry: Entry| {
        let created = unix_time(entry.content.get([CREATED]));
        let services = entry.content.get([SERVICES]).and_then(|list| list.decode().ok());
        LabelledSecret {
            label: entry.label.into(),
            services: services.unwrap_or_default(),
            created,
            expires: unix_time(entry.content.get([EXPIRES])),
            // An earlier use was of an earlier entry with this label.
            last_used: unix_time(entry.last_use(user)).filter(|used| Some(*used) >= created),
        }
    };
    entries(user, field).map(describe).collect()
}

pub fn unix_time(date: Option<&Node>) -> Option<i64> {
    Some(parse_date(date?.text()?).ok()?.as_second())
}

impl<'a> Entry<'a> {
    pub fn stored_hash(&self) -> &'a [u8] {
        self.content.get([SECRET_NAME]).and_then(Node::value).unwrap_or_default()
    }

    pub fn last_use<'u>(&self, user: &'u Node) -> Option<&'u Node> {
        user.get([CREDENTIALS_USED, self.field, self.label])
    }

    /// Checks its own rules. One that cannot be read refuses the login, as a user's does.
    pub fn check(&self, origin: Option<Origin>) -> Result<(), Refusal> {
        for (name, content) in self.content.children() {
            let path = || format!("{}/{}/{name}", self.field, self.label);
            let role = match name.as_str() {
                SECRET_NAME | CREATED => continue,
                EXPIRES => LoginRole::Expires,
                SERVICES => LoginRole::Services,
                ALLOW_FROM => LoginRole::AllowFrom,
                // It is most likely a misspelt rule.
                _ => return Err(Refusal::Rule(path())),
            };
            match rules::lets_in(role, content, origin) {
                Ok(true) => {}
                Ok(false) => return Err(Refusal::Rule(path())),
                Err(error) => return Err(Refusal::Unreadable(path(), error)),
            }
        }
        Ok(())
    }
}

impl Editor<'_> {
    pub(crate) async fn add_entry(
        &self,
        field: &'static str,
        new: NewEntry<'_>,
        stored_secret: String,
    ) -> Result<(), Failure> {
        let label = new.label.trim();
        if label.is_empty() || label.chars().count() > MAX_LABEL {
            return Err(invalid("label", format!("a label has 1 to {MAX_LABEL} characters")));
        }
        if label.bytes().all(|byte| byte.is_ascii_digit()) {
            // Entries that are all numbered would be a list, which is merged and replaced as a whole.
            return Err(invalid("label", "a label needs more than digits"));
        }
        let path = self.path(field)?.child(label).map_err(|error| invalid("label", error))?;
        if entry(&self.record, field, label).is_some() {
            let message = format!("the label {label:?} is in use");
            return Err(Failure::new(FailureKind::Conflict, message).in_field("label"));
        }
        if entries(&self.record, field).count() >= MAX_ENTRIES {
            let message = format!("a user can have {MAX_ENTRIES} of these: delete one first");
            return Err(Failure::new(FailureKind::Invalid, message));
        }
        let now = Timestamp::now();
        let mut content =
            vec![(SECRET_NAME, stored_secret.into()), (CREATED, now.as_second().into())];
        if let Some(expires) = new.expires.map(str::trim) {
            if parse_date(expires).map_err(|error| invalid(EXPIRES, error))? <= now {
                return Err(invalid(EXPIRES, format!("{expires} has passed")));
            }
            content.push((EXPIRES, expires.into()));
        }
        if !new.services.is_empty() {
            let services = new.services.iter().map(|service| service.as_str().into());
            content.push((SERVICES, Node::list(services)));
        }
        let write = Write::new().if_absent(path.clone()).replace(path, Node::from_iter(content));
        self.commit(write).await
    }

    /// `what` is what a person calls an entry of this field.
    pub(crate) async fn delete_entry(
        &self,
        field: &'static str,
        what: &str,
        label: &str,
    ) -> Result<(), Failure> {
        let Some(entry) = entry(&self.record, field, label) else {
            let message = format!("{} has no {what} {label:?}", self.user.name());
            return Err(Failure::new(FailureKind::Absent, message).in_field("label"));
        };
        self.commit(Write::new().delete(self.path(field)?.child(label)?)).await?;
        if entry.last_use(&self.record).is_some() {
            let last_use = self.path(CREDENTIALS_USED)?.child(field)?.child(label)?;
            let store = self.accounts.store.with_actor(Actor::NOBODY);
            // The entry is gone, whether or not this succeeds.
            drop(store.write(Write::new().delete(last_use)).await);
        }
        Ok(())
    }
}
