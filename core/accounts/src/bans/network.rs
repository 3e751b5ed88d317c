//! The networks that can be banned, and the one name that each has.

use std::net::IpAddr;

use ipnet::IpNet;
use rosterd_plugin::{Error, Result};

/// The shortest prefixes that a ban may have. A shorter one is most likely a slip, such as /3 for /32.
const WIDEST_IPV4: u8 = 8;
const WIDEST_IPV6: u8 = 16;
/// Whoever has one address of an IPv6 network of this size has them all.
const IPV6_CLIENT: u8 = 64;

/// Reads an address or a network, and refuses one that is too wide to ban.
pub fn parse(text: &str) -> Result<IpNet> {
    let network = rosterd_check::parse_network(text.trim())
        .map_err(|error| error.at(format_args!("{text:?}")))?
        .trunc();
    let widest = if network.addr().is_ipv4() { WIDEST_IPV4 } else { WIDEST_IPV6 };
    if network.prefix_len() < widest {
        return Err(Error::invalid(format!(
            "{network} is too wide to ban: the widest is a /{widest}. To let only some addresses \
             in, use `allow_from`"
        )));
    }
    Ok(network)
}

/// What a ban's record is called. A single address has no prefix length.
pub fn name(network: IpNet) -> String {
    if network.prefix_len() == network.max_prefix_len() {
        network.addr().to_string()
    } else {
        network.to_string()
    }
}

/// What counts as one client: an IPv4 address, or the /64 of an IPv6 address.
pub fn of_client(remote: IpAddr) -> IpNet {
    match remote.to_canonical() {
        address @ IpAddr::V4(_) => address.into(),
        address @ IpAddr::V6(_) => IpNet::new_assert(address, IPV6_CLIENT).trunc(),
    }
}
