//! The keys of a `web` entry in the configuration file.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
};

use axum::http::Uri;
use ipnet::IpNet;
use rosterd_http_server::Tls;
use rosterd_plugin::{
    Error, Result,
    protocol::{Listener, not_empty},
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Where people find the pages. Links in invitations begin with it.
    #[serde(default, deserialize_with = "not_empty")]
    url: Option<String>,
    #[serde(default, deserialize_with = "not_empty")]
    certificate: Option<PathBuf>,
    #[serde(default, deserialize_with = "not_empty")]
    key: Option<PathBuf>,
    /// The reverse proxies that provide TLS, and whose `X-Forwarded-For` is believed.
    #[serde(default)]
    proxies: Vec<String>,
}

impl Settings {
    pub(crate) fn url(&self) -> Result<Option<String>> {
        let Some(url) = self.url.as_deref().map(|url| url.trim_end_matches('/')) else {
            return Ok(None);
        };
        let is_origin = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.path() == "/"
                && uri.query().is_none()
        };
        if !url.parse().is_ok_and(is_origin) {
            return Err(Error::invalid(
                "url: expected one such as https://accounts.example.org, with no path",
            ));
        }
        Ok(Some(url.into()))
    }

    pub(crate) fn proxies(&self) -> Result<Vec<IpNet>> {
        self.proxies
            .iter()
            .map(|text| {
                rosterd_plugin::fields::parse_network(text).map_err(|error| error.at("proxies"))
            })
            .collect()
    }

    /// Reads the certificate. Without one, other machines may come only through a proxy.
    pub(crate) fn tls(&self, listener: &Listener) -> Result<Option<Tls>> {
        let tls =
            rosterd_server_tls::files(listener, self.certificate.as_deref(), self.key.as_deref())?;
        if tls.is_none() && !listener.is_local() && self.proxies.is_empty() {
            return Err(Error::invalid(
                "beyond loopback the pages need TLS: give `certificate` and `key`, or name the \
                 proxy that provides it in `proxies`",
            ));
        }
        tls.map(|(certificate, key)| Tls::read(&certificate, &key)).transpose()
    }
}

/// Where a browser on this machine finds a listener; empty for a unix socket.
pub fn own_url(listener: &Listener, has_tls: bool) -> String {
    let Some(mut address) = listener.tcp else { return String::new() };
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let scheme = if has_tls { "https" } else { "http" };
    format!("{scheme}://{address}")
}
