//! The bans as a server applies them, and the automatic ones that it makes.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicU64, Ordering},
};

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use rosterd_plugin::{Result, fields::BANS};
use rosterd_store::{Mirror, Store};
use serde::Serialize;

use super::{
    automatic_bans, network,
    tables::{AutomaticBans, ManualBans},
};

/// How long an automatic ban lasts.
const AUTOMATIC_BAN: SignedDuration = SignedDuration::from_mins(15);

pub struct BansInForce {
    store: Store,
    /// None if no mount holds `/bans`.
    manual: Option<Mirror<ManualBans>>,
    automatic: Option<Mirror<AutomaticBans>>,
    manual_hits: AtomicU64,
    automatic_hits: AtomicU64,
}

/// One kind of ban, for the status.
#[derive(Serialize)]
pub struct BanCount {
    /// `manual` or `automatic`.
    pub kind: &'static str,
    /// The bans that hold now.
    pub count: usize,
    /// The logins that they have turned away on this server.
    pub turned_away: u64,
}

impl BansInForce {
    pub(crate) fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            manual: store.mirror(BANS),
            automatic: store.mirror(automatic_bans(store).collection()),
            manual_hits: AtomicU64::new(0),
            automatic_hits: AtomicU64::new(0),
        }
    }

    /// The network in which an operator has banned an address, if they have.
    pub(crate) async fn manual_ban(&self, address: IpAddr) -> Result<Option<IpNet>> {
        let Some(manual) = &self.manual else { return Ok(None) };
        manual.confirm().await?;
        let banned = manual.read(|bans| bans.find(address));
        if banned.is_some() {
            self.manual_hits.fetch_add(1, Ordering::Relaxed);
        }
        Ok(banned)
    }

    /// If the automatic bans cannot be read there are none, since this server's own throttle still holds.
    pub(crate) async fn has_automatic_ban(&self, address: IpAddr) -> bool {
        let Some(automatic) = &self.automatic else { return false };
        automatic.wait_for_first_read().await;
        automatic.read(|bans| bans.has(address))
    }

    pub(crate) fn count_automatic_hit(&self) {
        self.automatic_hits.fetch_add(1, Ordering::Relaxed);
    }

    /// Bans a client for a while, and returns once every server knows.
    pub(crate) async fn ban_automatically(&self, address: IpAddr) -> Result<()> {
        let name = network::name(network::of_client(address));
        let until = Timestamp::now() + AUTOMATIC_BAN;
        if automatic_bans(&self.store).put_if_absent(&name, (), until).await? {
            log::warn!("banned {name} until {until:.0}, after too many failed logins");
        }
        self.store.await_revocation().await;
        Ok(())
    }

    pub(crate) fn counts(&self) -> [BanCount; 2] {
        [
            BanCount {
                kind: "manual",
                count: self.manual.as_ref().map_or(0, |bans| bans.read(ManualBans::count)),
                turned_away: self.manual_hits.load(Ordering::Relaxed),
            },
            BanCount {
                kind: "automatic",
                count: self.automatic.as_ref().map_or(0, |bans| bans.read(AutomaticBans::count)),
                turned_away: self.automatic_hits.load(Ordering::Relaxed),
            },
        ]
    }
}
