//! The user whom a name at a login stands for.

use rosterd_plugin::{Answer, Key, Lookup, Result};

use crate::Accounts;

impl Accounts {
    /// Adds an entry's `default_domain` to a name that has no domain.
    ///
    /// A user who has exactly that name comes first. So a stored name always stands for its own user,
    /// which matters to a plugin that passes the name from a login on to later calls.
    pub async fn with_default_domain(
        &self,
        name: Vec<u8>,
        domain: Option<&str>,
    ) -> Result<Vec<u8>> {
        let Some(domain) = domain else { return Ok(name) };
        if name.contains(&b'@') || self.find_user(&name).await?.found().is_some() {
            return Ok(name);
        }
        Ok([&name, &b"@"[..], domain.as_bytes()].concat())
    }

    /// The key of the user with this name, spelt as it is stored.
    pub async fn find_user(&self, name: &[u8]) -> Answer<Key> {
        let Some(key) = self.stored_user(name).await? else { return Ok(Lookup::Absent) };
        Ok(self.store.list(&key.path(), "", 0).await?.map(|_| key))
    }
}
