//! The addresses through which many people log in: loopback, the configuration's `proxies`, and those
//! that a plugin has vouched for.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use ipnet::IpNet;

/// How long a plugin's word holds.
const VOUCHED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Beyond this many addresses at a time, a plugin's word is ignored.
const MAX_VOUCHED: usize = 10_000;

#[derive(Default)]
pub struct Proxies {
    named: Vec<IpNet>,
    vouched_until: HashMap<IpAddr, Instant>,
}

impl Proxies {
    pub fn set_named(&mut self, named: Vec<IpNet>) {
        self.named = named;
    }

    pub fn vouch_for(&mut self, address: IpAddr, now: Instant) {
        let address = address.to_canonical();
        if self.vouched_until.len() >= MAX_VOUCHED {
            self.vouched_until.retain(|other, until| *until > now && *other != address);
        }
        if self.vouched_until.len() < MAX_VOUCHED {
            self.vouched_until.insert(address, now + VOUCHED_FOR);
        }
    }

    pub fn contains(&self, address: IpAddr, now: Instant) -> bool {
        let address = address.to_canonical();
        address.is_loopback()
            || self.named.iter().any(|network| network.contains(&address))
            || self.vouched_until.get(&address).is_some_and(|until| *until > now)
    }
}
