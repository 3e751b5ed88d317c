//! The plugin's keys in the configuration file.

use std::{net::Ipv4Addr, num::NonZeroU32, ops::RangeInclusive, path::PathBuf, sync::Arc};

use rosterd_file_area::{self as area, Umask};
use rosterd_plugin::{Error, Result, protocol::Listener};
use serde::Deserialize;

use crate::tls::TlsConfig;

/// The name under which a user's `services` allows this plugin.
pub const SERVICE: &str = "ftp";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "rosterd_plugin::protocol::not_empty")]
    root: PathBuf,
    #[serde(default, deserialize_with = "rosterd_plugin::protocol::not_empty")]
    certificate: Option<PathBuf>,
    #[serde(default, deserialize_with = "rosterd_plugin::protocol::not_empty")]
    key: Option<PathBuf>,
    #[serde(default)]
    clear_text: bool,
    #[serde(default)]
    implicit_tls: bool,
    #[serde(default, deserialize_with = "rosterd_plugin::protocol::not_empty")]
    anonymous: Option<String>,
    #[serde(default, deserialize_with = "rosterd_plugin::protocol::not_empty")]
    transfer_log: Option<PathBuf>,
    #[serde(default)]
    umask: Umask,
    require_tls_resumption: Option<bool>,
    active_mode: Option<bool>,
    #[serde(default, deserialize_with = "rosterd_plugin::protocol::not_empty")]
    passive_ports: Option<Ports>,
    passive_address: Option<Ipv4Addr>,
    max_pending_per_address: Option<NonZeroU32>,
    max_sessions_per_address: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Ports(RangeInclusive<u16>);

impl TryFrom<String> for Ports {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected a range of ports, such as 50000-50999";
        let (low, high) = text.split_once('-').ok_or(EXPECTED)?;
        let low: u16 = low.trim().parse().map_err(|_| EXPECTED)?;
        let high: u16 = high.trim().parse().map_err(|_| EXPECTED)?;
        if low == 0 || low > high {
            return Err(EXPECTED);
        }
        Ok(Self(low..=high))
    }
}

/// The settings of the protocol, checked and with their files read.
pub struct Config {
    pub tls: Option<Arc<TlsConfig>>,
    pub requires_tls: bool,
    /// Whether a connection begins with the handshake.
    pub implicit_tls: bool,
    /// The user as whom anonymous visitors act.
    pub anonymous: Option<String>,
    pub active_mode: bool,
    pub listens_on_loopback: bool,
    pub passive_ports: RangeInclusive<u16>,
    pub passive_address: Option<Ipv4Addr>,
}

impl Settings {
    pub fn check(self, listener: &Listener) -> Result<(Config, area::Config)> {
        let address = listener.tcp.ok_or_else(|| Error::invalid("ftp needs a TCP address"))?;
        let listens_on_loopback = address.ip().to_canonical().is_loopback();
        let requires_tls = !self.clear_text && !listens_on_loopback;
        let tls = match rosterd_server_tls::files(
            listener,
            self.certificate.as_deref(),
            self.key.as_deref(),
        )? {
            Some((chain, key)) => {
                let rustls = rosterd_server_tls::server_config(&chain, &key)?;
                let requires_resumption = self.require_tls_resumption.unwrap_or(true);
                Some(Arc::new(TlsConfig { rustls, requires_resumption }))
            }
            None if self.implicit_tls => {
                return Err(Error::invalid("`implicit_tls` needs `certificate` and `key`"));
            }
            None if !requires_tls => None,
            None => {
                return Err(Error::invalid(
                    "beyond loopback, ftp needs `certificate` and `key`, or `clear_text: true`",
                ));
            }
        };
        let config = Config {
            tls,
            requires_tls,
            implicit_tls: self.implicit_tls,
            anonymous: self.anonymous,
            active_mode: self.active_mode.unwrap_or(true),
            listens_on_loopback,
            passive_ports: self.passive_ports.map_or(49152..=65535, |ports| ports.0),
            passive_address: self.passive_address,
        };
        let area = area::Settings {
            root: self.root,
            umask: self.umask,
            transfer_log: self.transfer_log,
            max_pending_per_address: self.max_pending_per_address,
            max_sessions_per_address: self.max_sessions_per_address,
        };
        Ok((config, area::Config::new(area, listener)?))
    }
}
