//! Accounts: one login behind every protocol.
//!
//! A login reads the user's record with its defaults (`profile`) and checks its `rules`.
//! It is put to the plugins' vetoes in `events`, passes the throttle, and is accepted at once if the `history` has seen it succeed.
//! Otherwise the password is checked on the `hashing` stage.

pub mod domains;
mod events;
mod failures;
mod fingerprint;
mod hashing;
mod history;
mod key_login;
mod last_login;
pub mod names;
mod operations;
mod profile;
mod recent_map;
mod report;
mod rules;

use std::{net::IpAddr, sync::Arc, time::Instant};

use fingerprint::FingerprintKey;
use hashing::{Hashing, Upgrade};
use history::LoginHistory;
pub use last_login::LastLogin;
use last_login::LastLogins;
use report::LoginReport;
use rosterd_events::Events;
use rosterd_password::{Hash, MAX_PASSWORD};
use rosterd_plugin::{Error, Key, Login, Lookup, Node, Outcome, Result, Write, fields::LoginRole};
use rosterd_store::{Actor, Freshness, Store};
use rules::{LoginFields, Origin, Refusal};

/// The collection of the accounts.
const USERS: &str = "users";
const DOMAINS: &str = "domains";

/// The accounts in a store. Clones share what they remember.
#[derive(Clone)]
pub struct Accounts {
    store: Store,
    login_fields: Arc<LoginFields>,
    last_logins: Arc<LastLogins>,
    fingerprint_key: Arc<FingerprintKey>,
    history: Arc<LoginHistory>,
    hashing: Arc<Hashing>,
    report: Arc<LoginReport>,
    events: Events,
}

/// What the store says about a user who is logging in.
struct Credentials {
    /// This is empty if there is no such user, or they have no password.
    stored_hash: Vec<u8>,
    /// Why the login fails whatever the password, if it does.
    refusal: Option<Refusal>,
    last_login: Option<Node>,
}

/// What a successful login does about a stored hash that is weak.
#[derive(Clone, Copy, PartialEq)]
enum WeakHash {
    Upgrade,
    Keep,
}

enum Decision {
    Accepted(Accepted),
    Refused(Refusal),
}

/// A user whose password was right.
struct Accepted {
    user: Key,
    /// The hash that the password matched.
    stored_hash: Vec<u8>,
    was_remembered: bool,
    last_login: Option<Node>,
}

impl Accounts {
    /// `store` must be able to see passwords.
    pub fn new(store: Store, last_login: LastLogin) -> Result<Self> {
        let history = Arc::new(LoginHistory::new());
        let events = Events::default();
        Ok(Self {
            fingerprint_key: Arc::new(FingerprintKey::random()?),
            login_fields: Arc::new(LoginFields::new(store.schema())),
            last_logins: Arc::new(LastLogins::new(&store, last_login)),
            hashing: Arc::new(Hashing::new(&store, Arc::clone(&history), events.clone())),
            history,
            store,
            report: Arc::default(),
            events,
        })
    }

    /// The accounts of another store, with the same events and the same memory of logins.
    #[must_use]
    pub fn on(&self, store: Store, last_login: LastLogin) -> Self {
        Self {
            login_fields: Arc::new(LoginFields::new(store.schema())),
            last_logins: Arc::new(LastLogins::new(&store, last_login)),
            hashing: Arc::new(Hashing::new(&store, Arc::clone(&self.history), self.events.clone())),
            store,
            ..self.clone()
        }
    }

    /// The user's name as it is stored, if the login succeeds. An unknown user, a wrong password
    /// and a rule that refuses look the same; the log says which it was. While guessing is being
    /// throttled the answer is unavailable.
    pub async fn login(&self, login: &Login<'_>) -> Result<Option<String>> {
        let accepted = self.authenticate(login, Some(login.into()), WeakHash::Upgrade).await?;
        let Some(Accepted { user, last_login, .. }) = accepted else { return Ok(None) };
        self.last_logins.note(&user, last_login);
        Ok(Some(user.name().to_owned()))
    }

    /// A login for an operator, to which `allow_from` and `services` do not apply.
    pub async fn check(&self, user: &[u8], password: &[u8]) -> Result<bool> {
        let login = Login { user, password, service: "check", remote: None };
        Ok(self.authenticate(&login, None, WeakHash::Upgrade).await?.is_some())
    }

    /// Whether the user exists and no rule refuses this service and address, whatever the password.
    /// It is no login, so no veto is asked.
    pub async fn admits(&self, user: &[u8], service: &str, remote: Option<IpAddr>) -> Result<bool> {
        let origin = Origin { service, remote };
        let (_, credentials) = self.credentials(user, Some(origin)).await?;
        Ok(credentials.refusal.is_none())
    }

    /// Sets a new password, if the login with the old one succeeds. The history names the user, and
    /// `client` as the way by which they came.
    pub async fn change_password(
        &self,
        login: &Login<'_>,
        new: &[u8],
        client: &Actor,
    ) -> Result<bool> {
        check_new_password(new)?;
        // An earlier login may be upgrading the hash just now. That happens once, so a second try does.
        for _ in 0..2 {
            let accepted = self.authenticate(login, Some(login.into()), WeakHash::Keep).await?;
            let Some(Accepted { user, stored_hash, .. }) = accepted else { return Ok(false) };
            let field = self.login_fields.path(&user, LoginRole::Password)?;
            let new_hash = self.hash(new).await?;
            let write = Write::new().if_value(field.clone(), stored_hash).set(field, new_hash);
            let at = login.remote.map(|remote| format!(" at {remote}")).unwrap_or_default();
            let client = client.name().unwrap_or_default();
            let actor = Actor::client(&format!("{}{at} through {client}", user.name()));
            if let Outcome::Done(_) = self.store.with_actor(actor).write(write).await? {
                return Ok(true);
            }
        }
        Err(Error::unavailable("the password keeps being changed by someone else"))
    }

    /// The hash to store for a new password.
    pub async fn hash(&self, password: &[u8]) -> Result<String> {
        check_new_password(password)?;
        self.hashing.hash(password).await
    }

    /// How many logins have had each outcome, and what the hash stage is doing.
    pub fn status(&self) -> (Vec<(&'static str, u64)>, rosterd_stage::Load) {
        (self.report.counts(), self.hashing.load())
    }

    /// For a server: starts a thread for hashing now, since later the system may allow no more.
    pub fn start_thread(&self) -> Result<()> {
        Ok(self.hashing.start_thread()?)
    }

    /// Finishes the hashes in the queue, queues the upgrades that they lead to, and writes the last
    /// logins. Blocks.
    pub fn close(&self) {
        self.hashing.close();
        self.last_logins.close();
    }

    /// Decides a login, and logs, counts and emits its outcome.
    async fn authenticate(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        weak_hash: WeakHash,
    ) -> Result<Option<Accepted>> {
        let (known_user, decision) = match self.credentials(login.user, origin).await {
            Ok((user, credentials)) => {
                let exists = !matches!(credentials.refusal, Some(Refusal::UnknownUser));
                let decision = self.decide(login, user.as_ref(), credentials, weak_hash).await;
                (if exists { user } else { None }, decision)
            }
            Err(error) => (None, Err(error)),
        };
        self.conclude(login, known_user.as_ref(), decision)
    }

    /// Logs, counts and emits the outcome of a login.
    fn conclude(
        &self,
        login: &Login<'_>,
        known_user: Option<&Key>,
        decision: Result<Decision>,
    ) -> Result<Option<Accepted>> {
        self.emit_login(login, known_user, &decision);
        match decision {
            Ok(Decision::Accepted(accepted)) => {
                self.report.accepted(accepted.was_remembered);
                Ok(Some(accepted))
            }
            Ok(Decision::Refused(refusal)) => {
                self.report.refused(login, &refusal);
                Ok(None)
            }
            Err(error) => {
                self.report.deferred(login, &error);
                Err(error)
            }
        }
    }

    /// The password is checked even if the user is unknown or a rule refuses them. Every guess
    /// therefore takes as long, and is throttled alike.
    async fn decide(
        &self,
        login: &Login<'_>,
        user: Option<&Key>,
        credentials: Credentials,
        weak_hash: WeakHash,
    ) -> Result<Decision> {
        let Credentials { mut stored_hash, mut refusal, last_login } = credentials;
        if let Some(reason) = self.ask_vetoes(login, user).await? {
            // With no hash every password is wrong. So neither the time that the login takes nor the
            // throttle shows whether this one was right.
            stored_hash.clear();
            refusal.get_or_insert(Refusal::Veto(reason));
        }
        let name = match user {
            Some(user) => user.name().as_bytes(),
            None => login.user,
        };
        let fingerprint =
            self.fingerprint_key.fingerprint(name, &stored_hash, login, refusal.is_none());

        let was_remembered = self.history.recognize(&fingerprint, Instant::now())?;
        if !was_remembered {
            let (hash, mismatch) = match Hash::parse(&stored_hash) {
                Ok(hash) => (Some(hash), Refusal::WrongPassword),
                Err(error) => (None, Refusal::UnusableHash(error)),
            };
            let upgrade = match user {
                Some(user) if weak_hash == WeakHash::Upgrade && refusal.is_none() => {
                    let field = self.login_fields.path(user, LoginRole::Password)?;
                    Some(Upgrade { field, stored_hash: stored_hash.clone() })
                }
                _ => None,
            };
            let is_right = self.hashing.verify(fingerprint, hash, login.password, upgrade).await?;
            if !is_right && refusal.is_none() {
                refusal = Some(mismatch);
            }
        }

        Ok(match (refusal, user) {
            (Some(refusal), _) => Decision::Refused(refusal),
            (None, Some(user)) => {
                let user = user.clone();
                Decision::Accepted(Accepted { user, stored_hash, was_remembered, last_login })
            }
            (None, None) => Decision::Refused(Refusal::UnknownUser),
        })
    }

    /// Reads a user's stored hash, and checks their rules. It also gives their record's key, unless no
    /// record can have that name.
    async fn credentials(
        &self,
        name: &[u8],
        origin: Option<Origin<'_>>,
    ) -> Result<(Option<Key>, Credentials)> {
        let user = self.stored_user(name).await?;
        let fields = Vec::from_iter(self.login_fields.names().chain([last_login::FIELD]));
        let account = match &user {
            Some(user) => self.with_defaults(user, &fields, Freshness::ForLogin).await?,
            None => Lookup::Absent,
        };
        let Lookup::Found(account) = account else {
            let refusal = Some(Refusal::UnknownUser);
            return Ok((user, Credentials { stored_hash: Vec::new(), refusal, last_login: None }));
        };
        let password = account.get([self.login_fields.name(LoginRole::Password)]);
        let credentials = Credentials {
            stored_hash: password.and_then(Node::value).unwrap_or_default().to_vec(),
            refusal: self.login_fields.check(&account, origin).err(),
            last_login: account.get([last_login::FIELD]).cloned(),
        };
        Ok((user, credentials))
    }

    /// As [`user_key`], with an international domain spelt as the store has it.
    async fn stored_user(&self, name: &[u8]) -> Result<Option<Key>> {
        match user_key(name) {
            Some(user) => self.store.stored_key(user).await.map(Some),
            None => Ok(None),
        }
    }
}

/// The key of a login name's record. The result is none if no record can have that name.
fn user_key(user: &[u8]) -> Option<Key> {
    let name = str::from_utf8(user).ok()?;
    Key::new(USERS, name).ok()
}

fn check_new_password(password: &[u8]) -> Result<()> {
    if (1..=MAX_PASSWORD).contains(&password.len()) && !password.contains(&0) {
        return Ok(());
    }
    Err(Error::invalid(format!("a password has 1 to {MAX_PASSWORD} bytes, and no NUL")))
}
