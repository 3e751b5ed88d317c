//! What holds guessing back on every server, and spares honest users.
//!
//! An address that uses up its allowance of failures is banned for a while. A user who has logged in
//! from it before is **familiar** there, and neither the ban nor other people's failures apply to them.
//! A server learns that from its own logins, or else from the user's recent logins in the store.

use std::{net::IpAddr, time::Instant};

use ipnet::IpNet;
use rosterd_plugin::{Key, Result, admin::logins::RecentLogin};
use rosterd_store::Freshness;

use crate::{Accounts, bans::BanCount, fingerprint::Fingerprint, memory};

impl Accounts {
    /// Names the networks through which many people log in, such as a webmail server's.
    pub fn set_proxies(&self, networks: &[IpNet]) {
        self.memory.set_proxies(networks);
    }

    /// Treats an address as a proxy for a day.
    pub fn vouch_for_proxy(&self, address: IpAddr) {
        self.memory.vouch_for_proxy(address, Instant::now());
    }

    /// How many bans there are, and how many logins they have turned away.
    pub fn ban_counts(&self) -> [BanCount; 2] {
        self.bans.counts()
    }

    /// Where a user has logged in from lately, newest first.
    pub async fn recent_logins(&self, user: &Key) -> Result<Vec<RecentLogin>> {
        self.recent_logins.of(&self.read_identity(user).await?, Freshness::Best).await
    }

    /// Tells a login from an automatically banned address to try later, unless its user is familiar there.
    pub(crate) async fn check_automatic_ban(
        &self,
        identity: &str,
        remote: Option<IpAddr>,
    ) -> Result<()> {
        let Some(remote) = remote else { return Ok(()) };
        if !self.bans.has_automatic_ban(remote).await
            || self.memory.is_proxy(remote, Instant::now())
            || Box::pin(self.is_familiar(identity, remote)).await
        {
            return Ok(());
        }
        self.bans.count_automatic_hit();
        Err(memory::throttled())
    }

    /// Asks the store whether a login's address is familiar, if the throttle would treat it differently.
    pub(crate) async fn recall_familiar_address(&self, identity: &str, login: &Fingerprint) {
        if let Some(address) = login.address
            && self.memory.meets_failures(login, Instant::now())
        {
            Box::pin(self.is_familiar(identity, address.remote)).await;
        }
    }

    async fn is_familiar(&self, identity: &str, remote: IpAddr) -> bool {
        let pair = self.fingerprint_key.address_with_user(identity, remote);
        if self.memory.is_familiar(pair) {
            return true;
        }
        // In an outage the address counts as a stranger's.
        let is_stored = self.recent_logins.has_address(identity, remote).await == Ok(true);
        if is_stored {
            self.memory.make_familiar(pair);
        }
        is_stored
    }

    /// Bans the address of a failed login, if that has used up its allowance.
    pub(crate) async fn ban_if_exhausted(&self, login: &Fingerprint) {
        let Some(address) = login.address else { return };
        if !self.memory.is_address_exhausted(login, Instant::now()) {
            return;
        }
        match self.bans.ban_automatically(address.remote).await {
            // The ban takes the place of the count, so that lifting it lets the address in at once.
            Ok(()) => self.memory.forget_failures_of_address(login),
            Err(error) => log::debug!("only this server throttles {}: {error}", address.remote),
        }
    }
}
