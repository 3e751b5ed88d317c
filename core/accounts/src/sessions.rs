//! Sessions on the web pages.
//!
//! A session is an expiring record, so every server has it at once. Its name is a digest of the user's
//! identity and one of the secret, so a user's sessions stand together and the store holds no secret.
//!
//! Each request checks the user's rules again, and compares the session's **stamps** with what it rests
//! on: who the user is, their password and their second factor. So whatever revokes a login ends the
//! session by the time that it returns, and need not know of sessions. Only a
//! [suspension](crate::Suspension) also deletes them.

use std::net::IpAddr;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rosterd_plugin::{Key, Node, Result, admin::logins::SessionInfo};
use rosterd_store::{Expiring, Freshness, Kept, Update};
use serde::{Deserialize, Serialize};

use crate::{
    Accounts, Editor,
    login::{Accepted, Credentials},
    owners,
    profile::READS_AT_ONCE,
    rules::Origin,
    second_factor, secrets,
};

/// The service that a session is a login to.
pub const WEB: &str = "web";

const CODE_LIMIT: SignedDuration = SignedDuration::from_mins(5);
const IDLE_LIMIT: SignedDuration = SignedDuration::from_hours(1);
const ABSOLUTE_LIMIT: SignedDuration = SignedDuration::from_hours(12);
/// A session that is in use is written this often.
const RENEW_EVERY: SignedDuration = SignedDuration::from_mins(5);

/// The digest of one thing that a login rests on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp(String);

impl Stamp {
    /// All that a session rests on.
    fn of_session(user: &Key, stored_hash: &[u8], account: &Node) -> [Self; 3] {
        [
            Self::of_account(user, account),
            Self::of_password(stored_hash),
            Self::of_second_factor(second_factor::stored_key(account)),
        ]
    }

    /// A stamp that changes if the name gets a new owner.
    pub fn of_account(user: &Key, account: &Node) -> Self {
        Self(secrets::digest(&[b"account", owners::identity(user, account).as_bytes()]))
    }

    pub fn of_password(stored_hash: &[u8]) -> Self {
        Self(secrets::digest(&[b"password", stored_hash]))
    }

    pub fn of_second_factor(stored_key: &[u8]) -> Self {
        Self(secrets::digest(&[b"second factor", stored_key]))
    }
}

/// How far a login to the pages has come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The password was right. The session's secret is only a ticket for giving the code.
    AwaitsCode,
    LoggedIn,
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    stage: Stage,
    user: String,
    /// In Unix time.
    since: i64,
    address: Option<IpAddr>,
    /// It holds while all of the user's stamps are among these.
    stamps: Vec<Stamp>,
}

impl Session {
    /// When it ends unless it is used again.
    fn expiry(&self, now: Timestamp) -> Timestamp {
        let began = Timestamp::from_second(self.since).unwrap_or_default();
        match self.stage {
            Stage::AwaitsCode => began + CODE_LIMIT,
            Stage::LoggedIn => (now + IDLE_LIMIT).min(began + ABSOLUTE_LIMIT),
        }
    }
}

/// What the names of one user's sessions begin with, and their secrets too.
fn prefix(identity: &str) -> String {
    format!("{}.", &secrets::digest(&[identity.as_bytes()])[..16])
}

/// The name of a session's record; none if `secret` cannot be a session's.
fn record_name(secret: &str) -> Option<String> {
    let (user, _) = secret.split_once('.')?;
    let is_digest = user.len() == 16 && user.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| format!("{user}.{}", secrets::digest(&[secret.as_bytes()])))
}

impl Accounts {
    fn sessions(&self) -> Expiring<Session> {
        self.store.expiring("sessions")
    }

    /// Begins a session for a user who has just logged in, and gives its secret.
    pub(crate) async fn begin_session(
        &self,
        accepted: &Accepted,
        stage: Stage,
        address: Option<IpAddr>,
    ) -> Result<String> {
        let Accepted { user, stored_hash, account, .. } = accepted;
        let secret = prefix(owners::identity(user, account)) + &secrets::random_text()?;
        let now = Timestamp::now();
        let stamps = Stamp::of_session(user, stored_hash, account).into();
        let session =
            Session { stage, user: user.name().into(), since: now.as_second(), address, stamps };
        let expiry = session.expiry(now);
        self.sessions().put(&record_name(&secret).unwrap_or_default(), session, expiry).await?;
        Ok(secret)
    }

    /// The user whose session this is, unless it has ended or their rules refuse this address.
    pub async fn resume_session(
        &self,
        secret: &str,
        remote: Option<IpAddr>,
    ) -> Result<Option<Key>> {
        Ok(self.find_session(secret, Stage::LoggedIn, remote).await?.map(|accepted| accepted.user))
    }

    pub(crate) async fn find_session(
        &self,
        secret: &str,
        stage: Stage,
        remote: Option<IpAddr>,
    ) -> Result<Option<Accepted>> {
        let Some(name) = record_name(secret) else { return Ok(None) };
        let sessions = self.sessions();
        let mut kept = sessions.get(&name, Freshness::ForLogin).await?;
        if kept.is_none() {
            // Another server may have begun it within the last 100 ms.
            kept = sessions.list(&name).await?.pop().map(|(_, kept)| kept);
        }
        let Some(Kept { value: session, expires }) = kept else { return Ok(None) };
        if session.stage != stage {
            return Ok(None);
        }
        let Some(accepted) =
            self.accept_if_session_holds(&session, Some(Origin { service: WEB, remote })).await?
        else {
            // A stranger who has the secret is refused by `allow_from`, and ends the session with it.
            sessions.delete(&name).await?;
            return Ok(None);
        };
        let renewed = session.expiry(Timestamp::now());
        if renewed >= expires + RENEW_EVERY {
            let renew = move |kept: Option<Kept<Session>>| match kept {
                Some(kept) => Update::Put(Kept { expires: renewed, ..kept }),
                None => Update::Keep,
            };
            // If this fails the session still holds, and its next request tries again.
            drop(sessions.update(&name, renew).await);
        }
        Ok(Some(accepted))
    }

    async fn accept_if_session_holds(
        &self,
        session: &Session,
        origin: Option<Origin<'_>>,
    ) -> Result<Option<Accepted>> {
        let (user, credentials) = self.credentials(session.user.as_bytes(), origin).await?;
        let (Some(user), Credentials { refusal: None, stored_hash, account }) = (user, credentials)
        else {
            return Ok(None);
        };
        let stamps = Stamp::of_session(&user, &stored_hash, &account);
        if !stamps.iter().all(|stamp| session.stamps.contains(stamp)) {
            return Ok(None);
        }
        Ok(Some(Accepted { user, account, stored_hash, app_password: None, was_remembered: false }))
    }

    /// Ends a session. No server accepts it once this returns.
    pub async fn end_session(&self, secret: &str) -> Result<()> {
        if let Some(name) = record_name(secret) {
            self.sessions().revoke(&name).await?;
        }
        Ok(())
    }

    /// Lets a session go on when its user gets this stamp. Every server knows that once this returns.
    pub(crate) async fn let_session_accept(&self, secret: &str, stamp: Stamp) -> Result<()> {
        let add_stamp = move |kept: Option<Kept<Session>>| match kept {
            Some(mut kept) => {
                kept.value.stamps.push(stamp.clone());
                Update::Put(kept)
            }
            None => Update::Keep,
        };
        self.sessions().update(&record_name(secret).unwrap_or_default(), add_stamp).await?;
        self.store.await_revocation().await;
        Ok(())
    }

    /// Deletes the sessions that the rules now refuse: those of one user, or else anybody's.
    pub(crate) async fn delete_refused_sessions(&self, of_user: Option<&Key>) -> Result<()> {
        let prefix = match of_user {
            Some(user) => prefix(&self.read_identity(user).await?),
            None => String::new(),
        };
        let mut refused = Vec::new();
        let mut first_error = None;
        for sessions in self.sessions().list(&prefix).await?.chunks(READS_AT_ONCE) {
            let mut reads = Vec::new();
            for (_, kept) in sessions {
                reads.push(self.credentials(kept.value.user.as_bytes(), None));
            }
            for ((name, _), read) in sessions.iter().zip(join_all(reads).await) {
                match read {
                    Ok((_, Credentials { refusal: Some(_), .. })) => refused.push(name.clone()),
                    Ok(_) => {}
                    // One user who cannot be read must not spare the sessions of the others.
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
        }
        if !refused.is_empty() {
            self.sessions().update_all(refused, |_, _| Update::Delete).await?;
        }
        first_error.map_or(Ok(()), Err)
    }

    /// Deletes the sessions of the user with this identity, except the one whose secret is `kept`.
    pub(crate) async fn delete_sessions(&self, identity: &str, kept: Option<&str>) -> Result<()> {
        let kept = kept.and_then(record_name);
        let all = self.sessions().list(&prefix(identity)).await?;
        let names = all.into_iter().map(|(name, _)| name);
        let names: Vec<_> = names.filter(|name| Some(name) != kept.as_ref()).collect();
        if !names.is_empty() {
            self.sessions().update_all(names, |_, _| Update::Delete).await?;
        }
        Ok(())
    }
}

impl Editor<'_> {
    /// The user's sessions, newest first. `current` is the secret of the caller's.
    pub async fn list_sessions(&self, current: Option<&str>) -> Result<Vec<SessionInfo>> {
        let current = current.and_then(record_name);
        let mut listed = Vec::new();
        for (name, kept) in self.accounts.sessions().list(&prefix(self.identity())).await? {
            let Session { stage, since, address, .. } = kept.value;
            if stage == Stage::LoggedIn
                && self.accounts.accept_if_session_holds(&kept.value, None).await?.is_some()
            {
                listed.push(SessionInfo { since, address, is_current: Some(name) == current });
            }
        }
        listed.sort_by_key(|session| std::cmp::Reverse(session.since));
        Ok(listed)
    }

    /// Ends the user's sessions on every server, except the one whose secret is `kept`.
    pub async fn end_sessions(&self, kept: Option<&str>) -> Result<()> {
        self.accounts.delete_sessions(self.identity(), kept).await?;
        self.accounts.store.await_revocation().await;
        Ok(())
    }
}
