//! What a domain's admin or an ordinary user reaches. Operators have no [`Reach`].
//!
//! Three questions are asked, in this order, so that a refusal never depends on what exists outside:
//!
//! 1. Is the record's **name** theirs? That is their own user and forward, or anything in a domain
//!    that they manage.
//! 2. Is the **record** theirs? A user who manages more than they do, or reads all of LDAP, is not,
//!    and nor is an alias that would take that user's mail.
//! 3. Is the **field** open to their role? A field is closed unless the schema opens it.
//!
//! For example, amy manages example.org. `/users/bob@example.org/quota/bytes` passes all three.
//! `/users/bob@example.org/home` fails the third, `/users/root@example.org` the second if root manages
//! `*`, and `/users/eve@example.net` the first, whether or not eve exists.

mod fields;
pub mod history;
mod pages;
mod writes;

use std::{collections::BTreeSet, sync::Arc};

pub use fields::{DISABLED, Opened};
use rosterd_accounts::Accounts;
use rosterd_plugin::{
    Error, Key, Node, Path, Result, domain_of,
    fields::{ALL_DOMAINS, Index, LDAP_READERS, MANAGES, Role, Schema},
};
use rosterd_store::{Freshness, Store};

use crate::{ALIASES, Administration, DOMAINS, USERS};

/// The collections in which such a caller can have records.
pub const COLLECTIONS: [&str; 3] = [ALIASES, DOMAINS, USERS];

pub struct Reach {
    store: Store,
    accounts: Accounts,
    pub schema: Arc<Schema>,
    pub user: Key,
    /// The domains that they manage, each in its one form.
    pub domains: BTreeSet<String>,
    /// The users who read all of LDAP, each in their one form.
    readers: BTreeSet<String>,
    /// Whether this request has come with their main password.
    pub is_confirmed: bool,
}

/// A domain or an address, whatever its letter case and however it is spelt.
pub fn one_form(name: &str) -> String {
    Index::UsersOfDomain.term(name)
}

/// The domain that a record is, or lies in.
pub fn domain_name(key: &Key) -> Option<String> {
    rosterd_check::limits::domain_name(key)
}

fn managed_by(user: &Node) -> BTreeSet<String> {
    Index::ManagersOfDomain.terms("", user)
}

fn outside(key: &Key) -> Error {
    Error::denied(format!("{key} is outside your reach"))
}

impl Reach {
    /// None if the user is an operator. It rests on a read as fresh as a login's.
    pub async fn of(admin: &Administration, user: &Key) -> Result<Option<Self>> {
        let store = &admin.store;
        let record = store.fields(user, &[MANAGES], Freshness::ForLogin).await?;
        let domains = managed_by(&record.found().unwrap_or_default());
        let schema = store.current_whole_schema().await;
        if domains.contains(ALL_DOMAINS) {
            return Ok(None);
        }
        let readers = if domains.is_empty() { BTreeSet::new() } else { readers(admin).await? };
        let (store, accounts) = (store.clone(), admin.accounts.clone());
        Ok(Some(Self {
            store,
            accounts,
            schema,
            user: user.clone(),
            domains,
            readers,
            is_confirmed: false,
        }))
    }

    /// The highest role that they have towards any record.
    pub fn role(&self) -> Role {
        if self.domains.is_empty() { Role::User } else { Role::Admin }
    }

    pub fn manages(&self, key: &Key) -> bool {
        domain_name(key).is_some_and(|domain| self.domains.contains(&domain))
    }

    /// Whether this is their own record, or the alias that forwards their own mail.
    pub fn is_own(&self, key: &Key) -> bool {
        // An alias with no domain answers in every local one, so it is nobody's own.
        let can_be_own = key.collection() == USERS
            || (key.collection() == ALIASES && domain_of(key.name()).is_some());
        let is_own_name = match key.collection() {
            USERS => *key == self.user,
            _ => one_form(key.name()) == one_form(self.user.name()),
        };
        can_be_own && is_own_name
    }

    /// Whether the first question has the answer yes.
    pub fn has_name(&self, key: &Key) -> bool {
        self.manages(key) || self.is_own(key)
    }

    pub fn allow_name(&self, key: &Key) -> Result<()> {
        if self.has_name(key) { Ok(()) } else { Err(outside(key)) }
    }

    /// Whether a user with this name and record has powers that the caller lacks.
    pub fn is_above(&self, name: &str, user: &Node) -> bool {
        self.readers.contains(&one_form(name)) || !managed_by(user).is_subset(&self.domains)
    }

    /// Their role towards a record as it now stands; none if it is not theirs.
    pub async fn role_towards(&self, key: &Key) -> Result<Option<Role>> {
        let manages_it = match key.collection() {
            _ if !self.manages(key) => false,
            DOMAINS => true,
            _ => !self.is_name_of_user_above(key.name()).await?,
        };
        Ok(self.role_if(manages_it, key))
    }

    fn role_if(&self, manages_it: bool, key: &Key) -> Option<Role> {
        if manages_it {
            Some(Role::Admin)
        } else if self.is_own(key) {
            Some(Role::User)
        } else {
            None
        }
    }

    async fn is_name_of_user_above(&self, name: &str) -> Result<bool> {
        for user in Key::new(USERS, name)?.spellings() {
            let record = self.store.fields(&user, &[MANAGES], Freshness::ForLogin).await?;
            if self.is_above(name, &record.found().unwrap_or_default()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Their role towards a record that one of their pages has given.
    pub fn role_in_page(&self, key: &Key, record: &Node) -> Role {
        let is_above = key.collection() == USERS && self.is_above(key.name(), record);
        if self.manages(key) && !is_above { Role::Admin } else { Role::User }
    }

    /// Waits until a read of `key` shows what any server has written.
    pub async fn catch_up(&self, key: &Key) -> Result<()> {
        self.store.catch_up(&key.path()).await
    }

    /// Reads a record, which need not exist. It is refused unless it is theirs.
    pub async fn open(&self, key: &Key) -> Result<Opened<'_>> {
        self.allow_name(key)?;
        let key = self.store.stored_key(key.clone()).await?;
        let role = self.role_towards(&key).await?.ok_or_else(|| outside(&key))?;
        let stored = self.store.get(&key.path()).await?.found();
        Ok(Opened { schema: &self.schema, key, role, stored })
    }
}

async fn readers(admin: &Administration) -> Result<BTreeSet<String>> {
    let mut names = admin.server.as_ref().map(|server| server.ldap_readers()).unwrap_or_default();
    if admin.store.is_mounted(LDAP_READERS[0]) {
        let recorded = admin.store.get(&Path::new(LDAP_READERS)?).await?.found();
        names.extend(
            recorded.and_then(|list| list.decode::<Vec<String>>().ok()).unwrap_or_default(),
        );
    }
    Ok(names.iter().map(|name| one_form(name)).collect())
}
