//! The one way in which a user's credentials are changed.
//!
//! An [`Editor`] says whose they are, who changes them, and on what conditions. The operations on it
//! stand with the kind of credential that they are about.

use std::fmt::Display;

use rosterd_plugin::{
    Error, Key, Node, Outcome, Path, Result, Write,
    admin::{Failure, FailureKind, credentials::Credentials},
    fields::{APP_PASSWORDS, SECRET_NAME, TOKENS},
};
use rosterd_store::Store;

use crate::{Accounts, USERS, invitations, labelled, owners, second_factor, sessions::Stamp};

/// Changes one user's credentials.
pub struct Editor<'a> {
    pub(crate) accounts: &'a Accounts,
    store: &'a Store,
    pub(crate) user: Key,
    /// The user's whole record, as any server had written it when the editor was made.
    pub(crate) record: Node,
    conditions: Write,
    own_session: Option<String>,
}

pub(crate) fn invalid(field: &str, message: impl Display) -> Failure {
    Failure::new(FailureKind::Invalid, message).in_field(field)
}

impl Accounts {
    /// An editor that writes through `store`, whose access rules and actor apply.
    pub async fn editor<'a>(&'a self, store: &'a Store, name: &str) -> Result<Editor<'a>, Failure> {
        let user = Key::new(USERS, name)?;
        self.store.catch_up(&user.path()).await?;
        let user = self.store.stored_key(user).await?;
        let Some(record) = self.store.get(&user.path()).await?.found() else {
            return Err(Failure::new(FailureKind::Absent, format!("there is no user {name}")));
        };
        let conditions = Write::new().if_present(user.path());
        let editor = Editor { accounts: self, store, user, record, conditions, own_session: None };
        // A new user of the same name has another identity.
        let is_same_user = editor.if_unchanged(rosterd_plugin::fields::IDENTITY)?;
        Ok(editor.only_if(is_same_user))
    }
}

impl Editor<'_> {
    /// Makes each change depend on these conditions too.
    #[must_use]
    pub fn only_if(mut self, conditions: Write) -> Self {
        self.conditions.steps.extend(conditions.steps);
        self
    }

    /// Lets this session of the user outlive a change that ends their others.
    #[must_use]
    pub fn keeping_session(self, session: &str) -> Self {
        Self { own_session: Some(session.into()), ..self }
    }

    /// What the user can log in with. It gives no secret.
    pub fn list(&self) -> Credentials {
        Credentials {
            has_password: self.record.get([SECRET_NAME]).is_some_and(|hash| !hash.is_empty()),
            has_totp: second_factor::is_on(&self.record),
            recovery_codes: second_factor::recovery_codes_left(&self.record),
            invited_until: invitations::open_until(&self.record),
            app_passwords: labelled::list(&self.record, APP_PASSWORDS),
            tokens: labelled::list(&self.record, TOKENS),
        }
    }

    /// Gives the user a new main password, whatever the old one was.
    pub async fn set_password(&self, new: &str) -> Result<(), Failure> {
        let hash = self.accounts.hash(new.as_bytes()).await;
        let hash = hash.map_err(|error| Failure::from(error).in_field("new"))?;
        let stamp = Stamp::of_password(hash.as_bytes());
        let write = Write::new().replace(self.path(SECRET_NAME)?, hash.into());
        self.commit_and_end_sessions(write, stamp).await
    }

    pub(crate) fn identity(&self) -> &str {
        owners::identity(&self.user, &self.record)
    }

    pub(crate) fn path(&self, field: &str) -> Result<Path, Error> {
        self.user.path().child(field)
    }

    /// The condition that a field is as it was read.
    pub(crate) fn if_unchanged(&self, field: &str) -> Result<Write> {
        Ok(match self.record.get([field]) {
            Some(content) => Write::new().if_node(self.path(field)?, content.clone()),
            None => Write::new().if_absent(self.path(field)?),
        })
    }

    pub(crate) async fn commit(&self, change: Write) -> Result<(), Failure> {
        let mut write = self.conditions.clone();
        write.steps.extend(change.steps);
        match self.store.write(write).await? {
            Outcome::Done(_) => Ok(()),
            Outcome::Declined(_) => Err(Failure::new(
                FailureKind::Conflict,
                format!("someone else has changed {} meanwhile", self.user.name()),
            )),
        }
    }

    /// Commits a change to what the user's sessions rest on. `new` is the stamp of its new state.
    pub(crate) async fn commit_and_end_sessions(
        &self,
        change: Write,
        new: Stamp,
    ) -> Result<(), Failure> {
        let own_session = self.own_session.as_deref();
        if let Some(session) = own_session {
            // This comes first, or a request that the session makes meanwhile would end it.
            self.accounts.let_session_accept(session, new).await?;
        }
        self.commit(change).await?;
        // Their stamps have ended the other sessions already, so this only tidies up.
        drop(self.accounts.delete_sessions(self.identity(), own_session).await);
        Ok(())
    }
}
