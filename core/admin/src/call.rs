//! One request's caller: who they are, and the store as they write to it.

use std::sync::Arc;

use rosterd_accounts::{HTTP, WEB, actor_of};
use rosterd_plugin::{
    Error, Key, Node,
    admin::{Caller, Credential, Failure, FailureKind},
    fields::{Role, Schema},
};
use rosterd_store::{Access, Actor, Store};

use crate::{Administration, Answer, USERS, reach::Reach};

/// A caller whose credential has just been checked.
pub struct Call<'a> {
    pub admin: &'a Administration,
    pub caller: Caller,
    /// None for the listener itself.
    pub user: Option<Key>,
    /// What the user has logged in to.
    pub service: String,
    /// None for an operator and for the listener, who reach the whole tree.
    pub reach: Option<Reach>,
    /// What an operator or the listener may do. For anyone else it says only whether they may write.
    access: Access,
    /// The store with full access, and this caller as its actor. Ask the reach before using it.
    pub unchecked: Store,
}

pub fn not_logged_in() -> Failure {
    Failure::new(FailureKind::NotLoggedIn, "the login is refused, or has ended")
}

pub fn absent(key: &Key) -> Failure {
    Failure::new(FailureKind::Absent, format!("{key} does not exist"))
}

/// The user whom [`actor_of`] has named; none if a command or a listener made the change.
pub fn user_in_actor_name(actor: &str) -> Option<Key> {
    let (person, _) = actor.rsplit_once(" through ")?;
    let name = person.rsplit_once(" at ").map_or(person, |(name, _)| name);
    Key::new(USERS, name).ok()
}

impl<'a> Call<'a> {
    /// Checks the caller's credential.
    pub async fn new(admin: &'a Administration, caller: Caller) -> Answer<Self> {
        let accounts = &admin.accounts;
        let remote = caller.remote;
        let (user, service, may_write) = match &caller.credential {
            Credential::Listener => return Ok(Self::of_listener(admin, caller)),
            Credential::None => return Err(not_logged_in()),
            Credential::Token(token) => {
                (accounts.login_with_token(token, remote).await?, HTTP.into(), true)
            }
            Credential::Session(secret) => {
                (accounts.resume_session(secret, remote).await?, WEB.into(), true)
            }
            Credential::Bound(proof) => {
                let bound =
                    accounts.resume_bound(proof, remote).await?.ok_or_else(not_logged_in)?;
                (Some(bound.user), bound.service, !bound.has_used_app_password)
            }
        };
        Self::of_user(admin, caller, user.ok_or_else(not_logged_in)?, service, may_write).await
    }

    fn of_listener(admin: &'a Administration, caller: Caller) -> Self {
        let listener = admin.store.actor().name().unwrap_or_default();
        let from = caller.remote.map(|remote| format!(" from {remote}")).unwrap_or_default();
        let unchecked = admin.store.with_actor(Actor::client(&format!("{listener}{from}")));
        Self {
            admin,
            caller,
            user: None,
            service: String::new(),
            reach: None,
            access: admin.access,
            unchecked,
        }
    }

    /// For a user whose credential holds. `may_write` is false for one that opens only reads.
    async fn of_user(
        admin: &'a Administration,
        caller: Caller,
        user: Key,
        service: String,
        may_write: bool,
    ) -> Answer<Self> {
        let reach = Reach::of(admin, &user).await?;
        let access = Access {
            read_only: admin.access.read_only || !may_write,
            secrets: admin.access.secrets && may_write,
            grants: true,
        };
        let unchecked = admin.store.with_actor(actor_of(&user, caller.remote, admin.store.actor()));
        Ok(Self { admin, caller, user: Some(user), service, reach, access, unchecked })
    }

    /// Makes all the writes from here on one change in the history.
    #[must_use]
    pub fn in_one_change(self) -> Self {
        let unchecked = self.unchecked.with_actor(self.unchecked.actor().for_operation());
        Self { unchecked, ..self }
    }

    /// The secret of the caller's session, if they have come by one.
    pub fn session(&self) -> Option<&str> {
        match &self.caller.credential {
            Credential::Session(secret) => Some(secret),
            _ => None,
        }
    }

    pub fn role(&self) -> Role {
        self.reach.as_ref().map_or(Role::Operator, Reach::role)
    }

    pub fn is_read_only(&self) -> bool {
        self.access.read_only
    }

    /// The store as an operator or the listener may use it.
    pub fn whole_tree(&self) -> Store {
        self.unchecked.with_access(self.access)
    }

    /// The known fields, with the operator's own.
    pub fn schema(&self) -> Arc<Schema> {
        match &self.reach {
            Some(reach) => Arc::clone(&reach.schema),
            None => self.unchecked.last_whole_schema(),
        }
    }

    pub fn require_operator(&self) -> Answer<()> {
        match self.reach {
            None => Ok(()),
            Some(_) => Err(Error::denied("only an operator can do this").into()),
        }
    }

    pub fn require_writing(&self) -> Answer<()> {
        if self.access.read_only && !self.admin.access.read_only {
            let reason = "an app password changes nothing: use the main password, or the web pages";
            return Err(Error::denied(reason).into());
        }
        Ok(self.access.allow_writing()?)
    }

    /// Refuses a listener without `secrets: true`. `what` is what it tried, in the plural.
    pub fn require_grants(&self, what: &str) -> Answer<()> {
        if self.access.grants {
            return Ok(());
        }
        Ok(self.access.require_secrets(what)?)
    }

    /// The key of a record, spelt as it is stored. It is refused if the name lies outside the reach.
    pub async fn key(&self, collection: &str, name: &str) -> Answer<Key> {
        let key = Key::new(collection, name)?;
        if let Some(reach) = &self.reach {
            reach.allow_name(&key)?;
        }
        Ok(self.unchecked.stored_key(key).await?)
    }

    /// The key of a user who exists and is within the reach, which the caller themselves is.
    pub async fn user_in_reach(&self, name: &str) -> Answer<Key> {
        let key = self.key(USERS, name).await?;
        self.read(&key).await?.ok_or_else(|| absent(&key))?;
        Ok(key)
    }

    /// A record as the caller sees it; none if it is absent.
    pub async fn read(&self, key: &Key) -> Answer<Option<Node>> {
        match &self.reach {
            Some(reach) => Ok(reach.open(key).await?.visible()),
            None => Ok(self.whole_tree().get(&key.path()).await?.found()),
        }
    }
}
