//! Making the first user who manages everything.
//!
//! Whoever does that must have a code, which the server draws and writes to its log.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rosterd_plugin::{
    Key, Node, Outcome, Result, Write,
    admin::{
        Failure, FailureKind,
        logins::{LoginOutcome, NewSession},
    },
    fields::{ALL_DOMAINS, Index, MANAGES, SECRET_NAME},
};
use rosterd_store::{Actor, Store};
use subtle::ConstantTimeEq;

use crate::{Accounts, USERS, actor_of, editor::invalid, names, password_policy, secrets};

const LOCK: &str = "first-admin";
/// This is far longer than the reads and the write under the lock may take.
const LOCK_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

/// The code that this process has given out, until there is such a user.
#[derive(Default)]
pub struct FirstAdminCode(Mutex<Option<String>>);

fn has_been_set_up() -> Failure {
    Failure::new(FailureKind::Conflict, "someone else has made the first admin: log in instead")
}

impl Accounts {
    /// The code for [`Accounts::create_first_admin`]; none if some user manages `*`.
    pub async fn first_admin_code(&self) -> Result<Option<String>> {
        if self.has_operator().await? {
            return Ok(None);
        }
        let drawn = secrets::random_text()?;
        Ok(Some(self.first_admin_code.0.lock().get_or_insert(drawn).clone()))
    }

    /// Whether some user manages `*`. If so, the code is of no more use, even if they are deleted later.
    async fn has_operator(&self) -> Result<bool> {
        let operators = self.store.lookup_first(Index::ManagersOfDomain, ALL_DOMAINS, 1).await?;
        let has_operator = !operators.records.is_empty();
        if has_operator {
            self.first_admin_code.0.lock().take();
        }
        Ok(has_operator)
    }

    /// Makes a user who manages `*` while there is none, and begins a session for them. `client` is the
    /// way by which they came.
    pub async fn create_first_admin(
        &self,
        code: &str,
        name: &str,
        password: &str,
        remote: Option<IpAddr>,
        client: &Actor,
    ) -> Result<NewSession, Failure> {
        let expected = self.first_admin_code.0.lock().clone();
        if !expected.is_some_and(|expected| expected.as_bytes().ct_eq(code.as_bytes()).into()) {
            let message = "this link has been used, or is not the one in this server's log";
            return Err(Failure::new(FailureKind::Denied, message).in_field("code"));
        }
        let user = Key::new(USERS, name.trim()).map_err(|error| invalid("user", error))?;
        names::check_new(&user).map_err(|error| invalid("user", error))?;
        let chosen = password_policy::check(user.name(), password.as_bytes());
        chosen.map_err(|error| invalid("password", error))?;
        let hash = self.hash(password.as_bytes()).await?;

        // Two set-ups may give different names, so no condition on a user could keep them apart.
        let locks = self.store.expiring("locks");
        if !locks.put_if_absent(LOCK, (), Timestamp::now() + LOCK_LIFETIME).await? {
            return Err(has_been_set_up());
        }
        let store = self.store.with_actor(actor_of(&user, remote, client));
        let created = self.create_unless_set_up(&store, &user, &hash).await;
        // A write whose outcome is unknown may still commit, so its lock is left to expire.
        if !created.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unknown) {
            drop(locks.delete(LOCK).await);
        }
        created?;
        self.first_admin_code.0.lock().take();
        // The other servers must know the user before the session's first request reaches one.
        self.store.await_revocation().await;
        match self.log_in_to_pages(user.name().as_bytes(), password, remote).await? {
            Some(LoginOutcome::Session(session)) => Ok(session),
            _ => Err(Failure::new(
                FailureKind::NotLoggedIn,
                "the admin is made, but cannot log in; the log says why",
            )),
        }
    }

    async fn create_unless_set_up(
        &self,
        store: &Store,
        user: &Key,
        hash: &str,
    ) -> Result<(), Failure> {
        if self.has_operator().await? {
            return Err(has_been_set_up());
        }
        let manages = Node::list([ALL_DOMAINS.into()]);
        let record = Node::from_iter([(SECRET_NAME, hash.into()), (MANAGES, manages)]);
        match store.write(Write::new().if_absent(user.path()).replace(user.path(), record)).await? {
            Outcome::Done(_) => Ok(()),
            Outcome::Declined(_) => {
                let message = format!("{} exists: choose another name", user.name());
                Err(Failure::new(FailureKind::Conflict, message).in_field("user"))
            }
        }
    }
}
