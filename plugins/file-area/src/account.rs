//! A user who is logged in.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use rosterd_plugin::{Host, Login, online::Session};
use tokio::sync::SetOnce;

use crate::{
    area::Area,
    attributes::{Creation, Owner},
    backoff::{Backoff, outlast_overload},
    counters::CounterChanges,
    disk::Folder,
    error::{FileError, Result},
    identity::Person,
    intent::WrittenIntent,
    locks::Locks,
    path::AreaPath,
    presence::OnlineSession,
    profile::Profile,
    recovery,
    settle::settle,
};

/// A client can be back before the server has noticed the end of its last session.
const WAIT_FOR_PLACE: Duration = Duration::from_secs(1);

/// How a client has logged in.
#[derive(PartialEq)]
pub enum Credential {
    /// With the user's password or an app password. This holds the host's proof of that login.
    Password(String),
    /// With this public key, in SSH's wire format.
    Key(Vec<u8>),
    /// With none.
    Anonymous,
}

/// A client whose login has been accepted.
pub struct Visitor {
    /// The user's name as it is stored.
    pub user: String,
    /// The client's address.
    pub peer: IpAddr,
    /// How it has logged in.
    pub credential: Credential,
}

impl Visitor {
    /// Checks a login with a password. It gives none if that is refused.
    pub async fn with_password(
        host: Host,
        service: &str,
        peer: IpAddr,
        user: &[u8],
        password: &[u8],
    ) -> rosterd_plugin::Result<Option<Self>> {
        let login = Login { user, password, service, remote: Some(peer) };
        let Some(bound) = host.bind(&login).await? else { return Ok(None) };
        Ok(Some(Self { user: bound.user, peer, credential: Credential::Password(bound.proof) }))
    }
}

/// A file or folder that a session has put into a drop box.
#[derive(Clone)]
pub(crate) struct Dropped {
    pub path: AreaPath,
    pub inode: u64,
    /// That of its record. A later file can get the same inode, but never the same stamp.
    pub stamp: Option<String>,
}

/// The session of a user who is logged in.
pub struct Account {
    pub(crate) area: Arc<Area>,
    pub(crate) host: Host,
    pub(crate) user: Person,
    pub(crate) peer: IpAddr,
    pub(crate) credential: Credential,
    pub(crate) root: Folder,
    /// The profile as it was at the login.
    pub(crate) first_profile: Profile,
    /// What this session has put into drop boxes, by the path that it asked for.
    pub(crate) dropped: Mutex<HashMap<AreaPath, Dropped>>,
    pub(crate) listed: OnlineSession,
    /// Set when the user's access has ended or the server is stopping.
    pub(crate) ended: SetOnce<()>,
    /// The session's place among those that `ftp/limits/sessions` allows.
    place: Mutex<Option<Locks>>,
}

async fn wait_for_place(root: &Folder, identity: &str, limit: u32) -> Result<Locks> {
    let backoff = Backoff::with_limit(WAIT_FOR_PLACE);
    loop {
        if let Some(place) = Locks::session_place(root, identity, limit)? {
            return Ok(place);
        }
        backoff.wait().await.map_err(|_| FileError::TooManySessions)?;
    }
}

impl Account {
    /// Opens the user's home, and makes it if this is their first login.
    pub(crate) async fn open(area: Arc<Area>, visitor: Visitor) -> Result<Self> {
        let Visitor { user: name, peer, credential } = visitor;
        let profile = area.profile(&name).await?;
        let root = area.open_or_create_root()?;
        let mut place = None;
        if let Some(limit) = profile.limits.sessions {
            place = Some(wait_for_place(&root, &profile.identity, limit).await?);
        }
        root.open_or_create(&profile.home, Some(Creation::new(area.umask, &profile.owner)?))?;
        let listed = area.presence.add(Session {
            user: name.clone(),
            service: area.service.into(),
            address: peer,
            server: rustix::system::uname().nodename().to_string_lossy().into(),
            since: Timestamp::now().as_second(),
            activity: None,
        });
        Ok(Self {
            host: area.host,
            area,
            user: Person { name, identity: profile.identity.clone() },
            peer,
            credential,
            root,
            first_profile: profile,
            dropped: Mutex::default(),
            listed,
            ended: SetOnce::new(),
            place: Mutex::new(place),
        })
    }

    /// The user's name as it is stored.
    pub fn name(&self) -> &str {
        &self.user.name
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.credential == Credential::Anonymous
    }

    /// The user's profile as it is now. It fails if their name has passed to another person.
    pub(crate) async fn profile(&self) -> Result<Profile> {
        let profile = self.area.profile(&self.user.name).await?;
        if profile.identity == self.user.identity { Ok(profile) } else { Err(FileError::Denied) }
    }

    /// Makes the session count towards a limit that was set after its login.
    pub(crate) fn take_place(&self, limit: u32) -> Result<()> {
        let mut place = self.place.lock();
        if place.is_none() {
            *place = Locks::session_place(&self.root, &self.user.identity, limit)?;
        }
        Ok(())
    }

    /// Lets another session have this one's place. Call it before telling the client that it has left.
    pub fn give_up_place(&self) {
        *self.place.lock() = None;
    }

    /// Makes a shared folder, unless it exists. It belongs to no user.
    pub(crate) fn create_shared_folder(&self, path: &AreaPath) -> Result<()> {
        let creation = Creation::new(self.area.umask, &Owner::NONE)?;
        self.root.open_or_create(path, Some(creation)).map(drop)
    }

    pub(crate) fn counters(&self) -> CounterChanges {
        CounterChanges::new(&self.user)
    }

    /// Brings the store in line with a change that has been made, and says whether it could. If not,
    /// the intent is finished later, so the client need not be told.
    pub(crate) async fn settle(&self, intent: WrittenIntent, counters: &CounterChanges) -> bool {
        let attempt = async || {
            settle(self.host, &self.root, &intent.marker.id, &intent.intent, counters).await
        };
        let settled = outlast_overload(attempt).await;
        match settled.and_then(|()| intent.marker.remove()) {
            Ok(()) => true,
            Err(error) => {
                let service = self.area.service;
                log::warn!("{service}: a change by {:?} is recorded later: {error}", self.name());
                false
            }
        }
    }

    /// Records the earlier changes at, above or below `paths` that the store does not have yet. The
    /// caller must have locked those names.
    pub(crate) async fn finish_pending(&self, paths: &[&AreaPath]) -> Result<()> {
        recovery::finish_pending(self.host, &self.root, paths).await
    }

    /// Waits for `work`, which must be safe to drop. It fails if the user's access ends or the server
    /// stops.
    pub async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            _ = self.ended.wait() => Err(FileError::SessionEnded),
            result = work => Ok(result),
        }
    }

    /// Waits for as long as a rate demands.
    pub(crate) async fn pause(&self, time: Duration) -> Result<()> {
        if time.is_zero() { Ok(()) } else { self.unless_ended(tokio::time::sleep(time)).await }
    }
}
