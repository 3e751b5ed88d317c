//! Accounts: one login behind every protocol.

mod guard;
mod hashing;
mod profile;
mod recent;
mod rules;

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use guard::Guard;
use hashing::Hashing;
use rosterd_password::{Hash, MAX_PASSWORD};
use rosterd_plugin::{Error, Key, Login, Outcome, Result, Write};
use rosterd_store::Store;
pub use rules::parse_network;
use rules::{Origin, Refusal};

/// The accounts in a store. Clones share what they remember.
#[derive(Clone)]
pub struct Accounts {
    store: Store,
    guard: Arc<Guard>,
    hashing: Arc<Hashing>,
    /// One for each of [`OUTCOMES`].
    counts: Arc<[AtomicU64; 4]>,
}

/// How a login ended, as an index into [`OUTCOMES`].
enum Counted {
    Remembered,
    Accepted,
    Refused,
    Deferred,
}

const OUTCOMES: [&str; 4] = ["remembered", "accepted", "refused", "deferred"];

/// A user whose password was right, with the hash that showed it.
struct Accepted {
    key: Key,
    stored: Vec<u8>,
    remembered: bool,
}

impl Accounts {
    /// `store` must be able to see passwords.
    pub fn new(store: Store) -> Result<Self> {
        let guard = Arc::new(Guard::new()?);
        Ok(Self {
            hashing: Arc::new(Hashing::new(store.clone(), Arc::clone(&guard))),
            guard,
            store,
            counts: Arc::default(),
        })
    }

    /// The accounts of another store, with the same memory of successes and failures.
    #[must_use]
    pub fn on(&self, store: Store) -> Self {
        Self {
            hashing: Arc::new(Hashing::new(store.clone(), Arc::clone(&self.guard))),
            store,
            ..self.clone()
        }
    }

    /// The user's name as it is stored, if the login succeeds. An unknown user, a wrong password
    /// and a rule that refuses look the same; the log says which it was. While guessing is being
    /// throttled the answer is unavailable.
    pub async fn login(&self, login: &Login<'_>) -> Result<Option<String>> {
        let accepted = self.accept(login, Some(login.into()), true).await?;
        Ok(accepted.map(|accepted| accepted.key.name().to_owned()))
    }

    /// A login for an operator, to which `allow_from` and `services` do not apply.
    pub async fn check(&self, user: &[u8], password: &[u8]) -> Result<bool> {
        let login = Login { user, password, service: "check", remote: None };
        Ok(self.accept(&login, None, true).await?.is_some())
    }

    /// Whether the user exists and no rule refuses this service and address, whatever the password.
    pub async fn admits(&self, user: &[u8], service: &str, remote: Option<IpAddr>) -> Result<bool> {
        let origin = Origin { service, remote };
        let (_, rules) = self.credentials(user_key(user).as_ref(), Some(origin)).await?;
        Ok(rules.is_ok())
    }

    /// Sets a new password, if the login with the old one succeeds.
    pub async fn change_password(&self, login: &Login<'_>, new: &[u8]) -> Result<bool> {
        check_new(new)?;
        let Some(Accepted { key, stored, .. }) =
            self.accept(login, Some(login.into()), false).await?
        else {
            return Ok(false);
        };
        let field = key.path().child("password")?;
        let write = Write::new().if_value(field.clone(), stored).set(field, self.hash(new).await?);
        Ok(matches!(self.store.write(write).await?, Outcome::Done(_)))
    }

    /// The hash to store for a new password.
    pub async fn hash(&self, password: &[u8]) -> Result<String> {
        check_new(password)?;
        self.hashing.hash(password).await
    }

    /// How many logins have had each outcome, and what the hash stage is doing.
    pub fn status(&self) -> (Vec<(&'static str, u64)>, rosterd_stage::Load) {
        let counts = self.counts.iter().map(|count| count.load(Ordering::Relaxed));
        (OUTCOMES.into_iter().zip(counts).collect(), self.hashing.load())
    }

    /// Finishes the hashes in the queue, and queues the upgrades that they lead to. Blocks.
    pub fn close(&self) {
        self.hashing.close();
    }

    async fn accept(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        upgrade: bool,
    ) -> Result<Option<Accepted>> {
        let verdict = self.judge(login, origin, upgrade).await;
        let outcome = match &verdict {
            Ok(Ok(Accepted { remembered: true, .. })) => Counted::Remembered,
            Ok(Ok(_)) => Counted::Accepted,
            Ok(Err(refusal)) => {
                log::warn!("login failed: {}: {refusal}", describe(login));
                Counted::Refused
            }
            Err(error) => {
                self.guard.note_deferred(login, error);
                Counted::Deferred
            }
        };
        self.counts[outcome as usize].fetch_add(1, Ordering::Relaxed);
        verdict.map(Result::ok)
    }

    async fn judge(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        upgrade: bool,
    ) -> Result<Result<Accepted, Refusal>> {
        let key = user_key(login.user);
        let (stored, rules) = self.credentials(key.as_ref(), origin).await?;
        let name = key.as_ref().map_or(login.user, |key| key.name().as_bytes());
        // The password is checked even if a rule refuses, so that guesses count alike for everyone.
        let attempt = self.guard.attempt(name, &stored, login, rules.is_ok());
        let remembered = self.guard.recall(&attempt)?;
        let password = if remembered {
            Ok(())
        } else {
            let hash = Hash::parse(&stored);
            let refusal =
                hash.as_ref().map_or_else(|why| Refusal::Hash(*why), |_| Refusal::WrongPassword);
            let upgrade =
                key.clone().filter(|_| upgrade && rules.is_ok()).map(|key| (key, stored.clone()));
            let right = self.hashing.verify(attempt, hash.ok(), login.password, upgrade).await?;
            if right { Ok(()) } else { Err(refusal) }
        };
        let key = rules.and(password).and(key.ok_or(Refusal::UnknownUser));
        Ok(key.map(|key| Accepted { key, stored, remembered }))
    }
}

/// The record of a login name; none if it cannot be a name.
fn user_key(user: &[u8]) -> Option<Key> {
    Key::new("users", str::from_utf8(user).ok()?).ok()
}

fn check_new(password: &[u8]) -> Result<()> {
    if (1..=MAX_PASSWORD).contains(&password.len()) && !password.contains(&0) {
        return Ok(());
    }
    Err(Error::invalid(format!("a password has 1 to {MAX_PASSWORD} bytes, and no NUL")))
}

/// A login for the log. The address comes first and the client's own text is quoted, so that
/// fail2ban can trust the line.
fn describe(login: &Login) -> String {
    let remote = login.remote.map_or("-".into(), |remote| remote.to_string());
    let cut = |text: &[u8]| String::from_utf8_lossy(&text[..text.len().min(128)]).into_owned();
    let (user, service) = (cut(login.user), cut(login.service.as_bytes()));
    format!("remote={remote} service={service:?} user={user:?}")
}
