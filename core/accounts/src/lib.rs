//! Accounts: one login behind every protocol, and the credentials that it takes.
//!
//! | Part | Job |
//! |---|---|
//! | `login` | the steps of a login with a password |
//! | `profile`, `rules` | read a user with their defaults, and say whether they may log in |
//! | `choice`, `hashing` | pick the passwords that a login can match, and check them |
//! | `memory`, `guessing`, `bans` | remember successes, throttle failures and ban addresses |
//! | `key_login`, `tokens`, `binding`, `page_login`, `sessions` | the other ways to log in |
//! | `editor` | changes a user's credentials |
//! | `operations`, `domains`, `names` | make, suspend and delete users and domains |

mod app_passwords;
pub mod bans;
mod binding;
mod choice;
pub mod domains;
mod editor;
mod events;
mod failures;
mod fingerprint;
mod first_admin;
mod guessing;
mod hashing;
mod invitations;
mod key_login;
mod labelled;
mod last_login;
mod listing;
mod login;
mod login_names;
mod memory;
pub mod names;
mod operations;
mod owners;
mod page_login;
pub mod password_policy;
mod profile;
mod proxies;
mod recent_logins;
mod recent_map;
mod report;
mod rules;
mod second_factor;
mod secrets;
mod sessions;
mod suspension;
mod tokens;

use std::{net::IpAddr, sync::Arc};

use bans::BansInForce;
use binding::ProofKey;
pub use editor::Editor;
use fingerprint::FingerprintKey;
use first_admin::FirstAdminCode;
use hashing::Hashing;
pub use labelled::NewEntry;
pub use last_login::LastLogin;
use last_login::LastLogins;
use memory::LoginMemory;
use owners::OwnerNames;
use recent_logins::RecentLogins;
use report::LoginReport;
use rosterd_events::Events;
use rosterd_plugin::{Key, Result};
use rosterd_store::{Actor, Store};
use rules::LoginFields;
pub use sessions::WEB;
pub use suspension::Suspension;
pub use tokens::HTTP;

/// The collection of the accounts.
const USERS: &str = "users";
const DOMAINS: &str = "domains";

/// The accounts in a store. Clones share what they remember.
#[derive(Clone)]
pub struct Accounts {
    store: Store,
    login_fields: Arc<LoginFields>,
    last_logins: Arc<LastLogins>,
    recent_logins: Arc<RecentLogins>,
    hashing: Arc<Hashing>,
    bans: Arc<BansInForce>,
    owner_names: Arc<OwnerNames>,
    // The rest outlasts a change of stores.
    fingerprint_key: Arc<FingerprintKey>,
    proof_key: Arc<ProofKey>,
    first_admin_code: Arc<FirstAdminCode>,
    memory: Arc<LoginMemory>,
    report: Arc<LoginReport>,
    events: Events,
}

impl Accounts {
    /// `store` must be able to see passwords.
    pub fn new(store: Store, last_login: LastLogin) -> Result<Self> {
        let memory = Arc::new(LoginMemory::new());
        let events = Events::default();
        Ok(Self {
            login_fields: Arc::new(LoginFields::new(store.schema())),
            last_logins: Arc::new(LastLogins::new(&store, last_login)),
            recent_logins: Arc::new(RecentLogins::new(&store, last_login)),
            hashing: Arc::new(Hashing::new(&store, Arc::clone(&memory), events.clone())),
            bans: Arc::new(BansInForce::new(&store)),
            owner_names: Arc::default(),
            fingerprint_key: Arc::new(FingerprintKey::random()?),
            proof_key: Arc::new(ProofKey::random()?),
            first_admin_code: Arc::default(),
            report: Arc::default(),
            memory,
            store,
            events,
        })
    }

    /// The accounts of another store, with the same events and the same memory of logins.
    #[must_use]
    pub fn on(&self, store: Store, last_login: LastLogin) -> Self {
        Self {
            login_fields: Arc::new(LoginFields::new(store.schema())),
            last_logins: Arc::new(LastLogins::new(&store, last_login)),
            recent_logins: Arc::new(RecentLogins::new(&store, last_login)),
            hashing: Arc::new(Hashing::new(&store, Arc::clone(&self.memory), self.events.clone())),
            bans: Arc::new(BansInForce::new(&store)),
            owner_names: Arc::default(),
            store,
            ..self.clone()
        }
    }

    /// The hash to store for a new password.
    pub async fn hash(&self, password: &[u8]) -> Result<String> {
        password_policy::check_can_be_hashed(password)?;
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
        self.recent_logins.close();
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

/// What the history calls a user. `client` is the way by which they came.
pub fn actor_of(user: &Key, remote: Option<IpAddr>, client: &Actor) -> Actor {
    let at = remote.map(|remote| format!(" at {remote}")).unwrap_or_default();
    Actor::client(&format!("{}{at} through {}", user.name(), client.name().unwrap_or_default()))
}
