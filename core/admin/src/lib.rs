//! The requests of operators, admins and users, each kept within the caller's reach.
//!
//! The web pages, REST and LDAP all come here, through `admin/1`, and have no access rules of their
//! own. A request becomes a `Call` once its credential has been checked. The call then offers the tree
//! only as that caller may see and change it.
//!
//! | Part | Job |
//! |---|---|
//! | `requests` | answers each request of the SDK's `admin` module |
//! | `call` | says who is calling |
//! | `reach` | the rules: which records and fields are theirs |
//! | `empty_parents` | lets a field that is cleared fall back to its default |
//! | `tasks` | runs checks and imports in the background |

mod call;
mod empty_parents;
mod reach;
mod requests;
mod server;
mod tasks;

use std::sync::Arc;

use rosterd_accounts::Accounts;
use rosterd_plugin::{
    Error,
    admin::{Caller, Failure},
};
use rosterd_store::{Access, Store};
pub use server::{Import, ImportSource, Importer, Server};
pub use tasks::{Progress, Step, Tasks};

/// A reply, or why there is none.
type Answer<T> = Result<T, Failure>;

const USERS: &str = "users";
const ALIASES: &str = "aliases";
const DOMAINS: &str = "domains";

/// Answers the requests that come through one entry of the configuration.
pub struct Administration {
    /// It has full access, and the entry is its actor.
    store: Store,
    /// What the entry's `read_only` and `secrets` allow.
    access: Access,
    accounts: Accounts,
    default_domain: Option<String>,
    server: Option<Arc<dyn Server>>,
    read_only_check: requests::ReadOnlyCheck,
}

impl Administration {
    /// `store` carries the entry's access rules and its actor.
    pub fn new(
        store: &Store,
        accounts: Accounts,
        default_domain: Option<String>,
        server: Option<Arc<dyn Server>>,
    ) -> Self {
        Self {
            access: store.access(),
            store: store.with_access(Access::FULL),
            accounts,
            default_domain,
            server,
            read_only_check: requests::ReadOnlyCheck::default(),
        }
    }

    fn server(&self) -> Result<&Arc<dyn Server>, Error> {
        self.server.as_ref().ok_or_else(|| Error::unavailable("this needs a running server"))
    }

    /// Answers the request called `name`. The request and the reply are JSON.
    pub async fn answer(&self, caller: Caller, name: &str, request: &str) -> Answer<String> {
        requests::answer(self, caller, name, request).await
    }
}
