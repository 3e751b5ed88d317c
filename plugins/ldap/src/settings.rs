//! The plugin's keys in the configuration file.

use std::{path::PathBuf, sync::Arc};

use rosterd_plugin::{Error, Result, protocol::Listener};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

/// The plugin's keys in the configuration file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub(crate) base: String,
    #[serde(default)]
    pub(crate) readers: Vec<String>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    #[serde(default)]
    pub(crate) implicit_tls: bool,
}

impl Settings {
    pub(crate) fn tls(&self, listener: &Listener) -> Result<Option<TlsAcceptor>> {
        let files =
            rosterd_server_tls::files(listener, self.certificate.as_deref(), self.key.as_deref())?;
        if let Some((certificate, key)) = files {
            let config = rosterd_server_tls::server_config(&certificate, &key)?;
            return Ok(Some(Arc::new(config).into()));
        }
        if self.implicit_tls {
            return Err(Error::invalid("`implicit_tls` needs `certificate` and `key`"));
        }
        if !listener.is_local() {
            return Err(Error::invalid(
                "passwords would cross the network in clear: set `certificate` and `key`, or listen on loopback",
            ));
        }
        Ok(None)
    }
}
