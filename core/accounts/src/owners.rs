//! Finding the user whom a token or an invitation belongs to.

use foldhash::HashMap;
use parking_lot::Mutex;
use rosterd_plugin::{
    Key, Node, Result,
    fields::{IDENTITY, Index},
};
use rosterd_store::Freshness;

use crate::{Accounts, secrets};

/// How many names are remembered. Only a secret that was right adds one.
const MAX_REMEMBERED: usize = 100_000;
/// An identity belongs to one user, unless someone has copied their record.
const MAX_WITH_ONE_IDENTITY: usize = 16;

/// The names of those owners whose identity is not their name. Each is a hint that saves a lookup.
#[derive(Default)]
pub struct OwnerNames(Mutex<HashMap<String, Key>>);

/// The identity of a user, given their fields.
pub fn identity<'a>(user: &'a Key, fields: &'a Node) -> &'a str {
    let stored = fields.get([IDENTITY]).and_then(Node::text);
    stored.filter(|identity| !identity.is_empty()).unwrap_or(user.name())
}

impl Accounts {
    /// Reads a user's identity. One who does not exist has their name.
    pub(crate) async fn read_identity(&self, user: &Key) -> Result<String> {
        let fields = self.store.fields(user, &[IDENTITY], Freshness::Best).await?.found();
        Ok(identity(user, &fields.unwrap_or_default()).to_owned())
    }

    /// The user whose identity stands in `secret`, and what `find` finds in their `fields`.
    pub(crate) async fn find_owner<T>(
        &self,
        secret: &str,
        fields: &[&str],
        find: impl Fn(&Node) -> Option<T>,
    ) -> Result<Option<(Key, T)>> {
        let Some(identity) = secrets::owner_in(secret) else { return Ok(None) };
        let Some(of_that_name) = self.stored_user(identity.as_bytes()).await? else {
            return Ok(None);
        };
        let remembered = self.owner_names.0.lock().get(&identity).cloned();
        for user in remembered.into_iter().chain([of_that_name]) {
            let record = self.store.fields(&user, fields, Freshness::ForLogin).await?.found();
            if let Some(found) = record.as_ref().and_then(&find) {
                return Ok(Some((user, found)));
            }
        }
        let index = Index::UsersWithIdentity;
        let others = self.store.lookup_first(index, &identity, MAX_WITH_ONE_IDENTITY).await?;
        for (user, record) in others.records {
            let Some(found) = find(&record) else { continue };
            let mut names = self.owner_names.0.lock();
            if names.len() >= MAX_REMEMBERED {
                names.clear();
            }
            names.insert(identity, user.clone());
            return Ok(Some((user, found)));
        }
        Ok(None)
    }
}
