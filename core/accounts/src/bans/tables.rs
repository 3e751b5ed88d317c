//! The bans in memory, in a form in which a login finds its address quickly however many there are.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use foldhash::HashMap;
use ipnet::IpNet;
use jiff::Timestamp;
use rosterd_plugin::Node;
use rosterd_store::{Kept, Mirrored};

use super::{end_of, network};

/// The operator's bans. An address is looked up once for each prefix length that is in use.
#[derive(Default)]
pub struct ManualBans {
    /// When each ban ends, by the name of its record. In a file, two names can spell one network.
    ends: HashMap<IpNet, BTreeMap<String, Timestamp>>,
    prefix_lengths: BTreeSet<u8>,
}

impl ManualBans {
    /// A banned network that has this address, if there is one.
    pub fn find(&self, address: IpAddr) -> Option<IpNet> {
        let address = address.to_canonical();
        let lengths = self.prefix_lengths.iter();
        let mut networks =
            lengths.filter_map(|length| Some(IpNet::new(address, *length).ok()?.trunc()));
        networks.find(|network| self.is_banned(network))
    }

    /// How many bans hold now.
    pub fn count(&self) -> usize {
        self.ends.keys().filter(|network| self.is_banned(network)).count()
    }

    fn is_banned(&self, network: &IpNet) -> bool {
        let Some(ends) = self.ends.get(network) else { return false };
        ends.values().any(|end| *end > Timestamp::now())
    }
}

impl Mirrored for ManualBans {
    fn set(&mut self, name: &str, record: Option<&Node>) {
        match (network::parse(name), record) {
            (Ok(network), Some(record)) => {
                let end = end_of(record).unwrap_or(Timestamp::MAX);
                self.ends.entry(network).or_default().insert(name.into(), end);
                self.prefix_lengths.insert(network.prefix_len());
            }
            (Ok(network), None) => {
                let ends = self.ends.entry(network).or_default();
                ends.remove(name);
                if ends.is_empty() {
                    self.ends.remove(&network);
                }
            }
            (Err(error), Some(_)) => log::warn!("a record in /bans bans nobody: {error}"),
            (Err(_), None) => {}
        }
    }
}

/// When each automatic ban ends.
#[derive(Default)]
pub struct AutomaticBans(HashMap<IpNet, Timestamp>);

impl AutomaticBans {
    pub fn has(&self, address: IpAddr) -> bool {
        self.0.get(&network::of_client(address)).is_some_and(|end| *end > Timestamp::now())
    }

    /// How many bans hold now.
    pub fn count(&self) -> usize {
        let now = Timestamp::now();
        self.0.values().filter(|end| **end > now).count()
    }
}

impl Mirrored for AutomaticBans {
    fn set(&mut self, name: &str, record: Option<&Node>) {
        let Ok(network) = network::parse(name) else { return };
        match record.and_then(Kept::<()>::from_record) {
            Some(ban) => self.0.insert(network, ban.expires),
            None => self.0.remove(&network),
        };
    }
}
