//! A login with a password.
//!
//! It reads the user's record and checks the bans and their rules. It is then put to the plugins'
//! vetoes, passes the throttle, and is accepted at once if it is remembered. Otherwise the password is
//! checked on the hash stage.

use std::{net::IpAddr, time::Instant};

use rosterd_password::Hash;
use rosterd_plugin::{
    Error, Key, Login, Lookup, Node, Outcome, Result, Write,
    fields::{APP_PASSWORDS, CREDENTIALS_USED, IDENTITY, LoginRole, TOTP},
};
use rosterd_store::{Actor, Freshness};

use crate::{
    Accounts, actor_of, app_passwords,
    choice::{Candidates, Purpose},
    fingerprint::{Fingerprint, Subject},
    hashing::Upgrade,
    last_login, owners, password_policy,
    rules::{Origin, Refusal},
};

/// What a login reads beside the rules.
const OTHER_FIELDS: [&str; 5] =
    [last_login::FIELD, IDENTITY, APP_PASSWORDS, TOTP, CREDENTIALS_USED];

/// What the store says about a user who is logging in.
pub(crate) struct Credentials {
    /// The fields that a login reads, with their defaults.
    pub account: Node,
    /// The main password's hash. It is empty if there is no such user, or they have no password.
    pub stored_hash: Vec<u8>,
    /// Why the login fails whatever the password, if it does.
    pub refusal: Option<Refusal>,
}

pub(crate) enum Decision {
    Accepted(Accepted),
    Refused(Refusal),
}

/// A user whose password was right.
pub(crate) struct Accepted {
    pub user: Key,
    pub account: Node,
    /// The main password's hash.
    pub stored_hash: Vec<u8>,
    /// The label, if an app password was used.
    pub app_password: Option<String>,
    pub was_remembered: bool,
}

/// Whether a login has sent one of its user's passwords.
enum Checked {
    Right { app_password: Option<String>, was_remembered: bool },
    Wrong(Refusal),
}

impl Accounts {
    /// The user's name as it is stored, if the login succeeds. An unknown user, a wrong password
    /// and a rule that refuses look the same; the log says which it was. While guessing is being
    /// throttled the answer is unavailable.
    pub async fn login(&self, login: &Login<'_>) -> Result<Option<String>> {
        let accepted = self.authenticate(login, Some(login.into()), Purpose::Protocol).await?;
        let Some(accepted) = accepted else { return Ok(None) };
        self.note_login(login, &accepted);
        Ok(Some(accepted.user.name().to_owned()))
    }

    /// A login for an operator, to which `allow_from` and `services` do not apply.
    pub async fn check(&self, user: &[u8], password: &[u8]) -> Result<bool> {
        let login = Login { user, password, service: "check", remote: None };
        Ok(self.authenticate(&login, None, Purpose::Protocol).await?.is_some())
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
        password_policy::check(&String::from_utf8_lossy(login.user), new)?;
        // An earlier login may be upgrading the hash just now. That happens once, so a second try does.
        for _ in 0..2 {
            let accepted = self.authenticate(login, Some(login.into()), Purpose::PasswordChange);
            let Some(Accepted { user, stored_hash, .. }) = accepted.await? else {
                return Ok(false);
            };
            let field = self.login_fields.path(&user, LoginRole::Password)?;
            let new_hash = self.hash(new).await?;
            let write = Write::new().if_value(field.clone(), stored_hash).set(field, new_hash);
            let store = self.store.with_actor(actor_of(&user, login.remote, client));
            if let Outcome::Done(_) = store.write(write).await? {
                return Ok(true);
            }
        }
        Err(Error::unavailable("the password keeps being changed by someone else"))
    }

    /// Decides a login, and logs, counts and emits its outcome.
    pub(crate) async fn authenticate(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        purpose: Purpose,
    ) -> Result<Option<Accepted>> {
        let (known_user, decision) = self.read_and_decide(login, origin, purpose).await;
        self.conclude(login, known_user.as_ref(), decision)
    }

    /// Decides a login, and gives its user if they exist.
    pub(crate) async fn read_and_decide(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        purpose: Purpose,
    ) -> (Option<Key>, Result<Decision>) {
        match self.credentials(login.user, origin).await {
            Ok((user, credentials)) => {
                let exists = credentials.is_of_known_user();
                let decision =
                    self.decide(login, origin, purpose, user.as_ref(), credentials).await;
                (if exists { user } else { None }, decision)
            }
            Err(error) => (None, Err(error)),
        }
    }

    /// Logs, counts and emits the outcome of a login.
    pub(crate) fn conclude(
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

    /// Notes when and from where a user has logged in, and with which app password.
    pub(crate) fn note_login(&self, login: &Login, accepted: &Accepted) {
        let Accepted { user, account, app_password, .. } = accepted;
        self.last_logins.note(user, account, &[last_login::FIELD]);
        if let Some(label) = app_password {
            self.last_logins.note(user, account, &[CREDENTIALS_USED, APP_PASSWORDS, label]);
        }
        self.recent_logins.note(owners::identity(user, account), login);
    }

    /// The password is checked even if the user is unknown or a rule refuses them. Every guess
    /// therefore takes as long, and is throttled alike.
    async fn decide(
        &self,
        login: &Login<'_>,
        origin: Option<Origin<'_>>,
        purpose: Purpose,
        user: Option<&Key>,
        credentials: Credentials,
    ) -> Result<Decision> {
        let Credentials { account, stored_hash, mut refusal } = credentials;
        if let Some(banned @ Refusal::Banned(_)) = refusal {
            return Ok(Decision::Refused(banned));
        }
        let (name, identity) = match user {
            Some(user) => (user.name().as_bytes(), owners::identity(user, &account)),
            None => (login.user, ""),
        };
        self.check_automatic_ban(identity, login.remote).await?;

        let mut candidates = Candidates::of(&account, &stored_hash, origin, purpose);
        let mut generated = app_passwords::find_generated(&account, login.password);
        if let Some(reason) = self.ask_vetoes(login, user).await? {
            // With no candidate every password is wrong. So neither the time that the login takes nor
            // the throttle shows whether this one was right.
            candidates = Candidates::NONE;
            generated = None;
            refusal.get_or_insert(Refusal::Veto(reason));
        }
        let is_allowed = refusal.is_none();
        let checked = match generated {
            Some(entry) => match app_passwords::check(entry, origin, purpose) {
                Ok(()) => {
                    Checked::Right { app_password: Some(entry.label.into()), was_remembered: true }
                }
                Err(refusal) => Checked::Wrong(refusal),
            },
            None => {
                let subject = Subject { name, identity, candidates: &candidates, is_allowed };
                let upgraded = if is_allowed && purpose == Purpose::Protocol { user } else { None };
                self.check_password(login, &subject, upgraded).await?
            }
        };
        Ok(match (refusal, checked, user) {
            (Some(refusal), _, _) | (None, Checked::Wrong(refusal), _) => {
                Decision::Refused(refusal)
            }
            (None, Checked::Right { app_password, was_remembered }, Some(user)) => {
                let user = user.clone();
                Decision::Accepted(Accepted {
                    user,
                    account,
                    stored_hash,
                    app_password,
                    was_remembered,
                })
            }
            (None, Checked::Right { .. }, None) => Decision::Refused(Refusal::UnknownUser),
        })
    }

    /// Checks a password that could have been guessed. If it is right and its hash is weak, the user
    /// `upgraded` gets a new hash.
    async fn check_password(
        &self,
        login: &Login<'_>,
        subject: &Subject<'_>,
        upgraded: Option<&Key>,
    ) -> Result<Checked> {
        let candidates = subject.candidates;
        let fingerprint = self.fingerprint_key.fingerprint(subject, login);
        self.recall_familiar_address(subject.identity, &fingerprint).await;
        if let Some(position) = self.memory.recognize(&fingerprint, Instant::now())? {
            return Ok(Checked::Right {
                app_password: candidates.label(position),
                was_remembered: true,
            });
        }
        if self.memory.is_known_wrong(&fingerprint) {
            return Ok(Checked::Wrong(Refusal::Repeated(Box::new(candidates.mismatch()))));
        }
        // The box keeps the future of a remembered login small.
        Box::pin(self.check_hashes(login, candidates, fingerprint, upgraded)).await
    }

    async fn check_hashes(
        &self,
        login: &Login<'_>,
        candidates: &Candidates<'_>,
        fingerprint: Fingerprint,
        upgraded: Option<&Key>,
    ) -> Result<Checked> {
        let upgrade = match upgraded {
            Some(user) => {
                let field = self.login_fields.path(user, LoginRole::Password)?;
                Some(Upgrade { field, stored_hash: candidates.main_hash.to_vec() })
            }
            None => None,
        };
        let hashes = candidates.hashes().map(|stored| Hash::parse(stored).ok()).collect();
        match self.hashing.verify(fingerprint, hashes, login.password, upgrade).await? {
            Some(position) => Ok(Checked::Right {
                app_password: candidates.label(position),
                was_remembered: false,
            }),
            None => {
                self.ban_if_exhausted(&fingerprint).await;
                Ok(Checked::Wrong(candidates.mismatch()))
            }
        }
    }

    /// Reads a user's account, and checks the operator's bans and their rules. It also gives their
    /// record's key, unless no record can have that name.
    pub(crate) async fn credentials(
        &self,
        name: &[u8],
        origin: Option<Origin<'_>>,
    ) -> Result<(Option<Key>, Credentials)> {
        let user = self.stored_user(name).await?;
        let fields = Vec::from_iter(self.login_fields.names().chain(OTHER_FIELDS));
        let found = match &user {
            Some(user) => self.with_defaults(user, &fields, Freshness::ForLogin).await?,
            None => Lookup::Absent,
        };
        let (account, mut refusal) = match found {
            Lookup::Found(account) => {
                let refusal = self.login_fields.check(&account, origin).err();
                (account, refusal)
            }
            Lookup::Absent => (Node::EMPTY, Some(Refusal::UnknownUser)),
        };
        if let Some(remote) = origin.and_then(|origin| origin.remote)
            && let Some(network) = self.bans.manual_ban(remote).await?
        {
            refusal = Some(Refusal::Banned(network));
        }
        let password = account.get([self.login_fields.name(LoginRole::Password)]);
        let stored_hash = password.and_then(Node::value).unwrap_or_default().to_vec();
        Ok((user, Credentials { account, stored_hash, refusal }))
    }
}

impl Credentials {
    /// A banned client's name is not looked into, since it may be a password that was typed there.
    pub fn is_of_known_user(&self) -> bool {
        !matches!(self.refusal, Some(Refusal::UnknownUser | Refusal::Banned(_)))
    }
}
