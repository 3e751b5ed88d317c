//! Accounts: one login behind every protocol.

mod guard;
mod hashing;
mod profile;
mod recent;
mod rules;

use std::{net::IpAddr, sync::Arc};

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
}

/// A user whose password was right, with the hash that showed it.
struct Accepted {
    key: Key,
    stored: Vec<u8>,
}

impl Accounts {
    /// `store` must be able to see passwords.
    pub fn new(store: Store) -> Result<Self> {
        let guard = Arc::new(Guard::new()?);
        Ok(Self {
            hashing: Arc::new(Hashing::new(store.clone(), Arc::clone(&guard))),
            guard,
            store,
        })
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
        Ok(self
            .accept(&Login { user, password, service: "check", remote: None }, None, true)
            .await?
            .is_some())
    }

    /// Whether the user exists and no rule refuses this service and address, whatever the password.
    pub async fn admits(&self, user: &[u8], service: &str, remote: Option<IpAddr>) -> Result<bool> {
        Ok(self
            .credentials(user_key(user).as_ref(), Some(Origin { service, remote }))
            .await?
            .is_ok())
    }

    /// Sets a new password, if the login with the old one succeeds.
    pub async fn change_password(&self, login: &Login<'_>, new: &[u8]) -> Result<bool> {
        check_new(new)?;
        let Some(Accepted { key, stored }) = self.accept(login, Some(login.into()), false).await?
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
        let key = user_key(login.user);
        let credentials = self.credentials(key.as_ref(), origin).await?;
        let name = key.as_ref().map_or(login.user, |key| key.name().as_bytes());
        let attempt = self.guard.attempt(name, credentials.as_deref().unwrap_or_default(), login);
        let verdict = match (self.guard.recall(&attempt), credentials, key) {
            (Err(throttled), ..) => Err(throttled),
            (Ok(true), Ok(stored), Some(key)) => Ok(Ok(Accepted { key, stored })),
            (Ok(_), credentials, key) => {
                let parse =
                    |stored: Vec<u8>| Ok((Hash::parse(&stored).map_err(Refusal::Hash)?, stored));
                match (credentials.and_then(parse), key) {
                    (Ok((hash, stored)), Some(key)) => {
                        let upgrade = upgrade.then(|| (key.clone(), stored.clone()));
                        let right =
                            self.hashing.verify(attempt, Some(hash), login.password, upgrade).await;
                        right.map(|right| {
                            if right {
                                Ok(Accepted { key, stored })
                            } else {
                                Err(Refusal::WrongPassword)
                            }
                        })
                    }
                    (refused, _) => {
                        let spent = self.hashing.verify(attempt, None, login.password, None).await;
                        spent.map(|_| Err(refused.err().unwrap_or(Refusal::UnknownUser)))
                    }
                }
            }
        };
        let verdict = verdict.inspect_err(|error| self.guard.note_deferred(login, error))?;
        Ok(verdict
            .inspect_err(|refusal| log::warn!("login failed: {}: {refusal}", describe(login)))
            .ok())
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
