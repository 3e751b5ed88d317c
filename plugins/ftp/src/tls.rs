//! The certificate, and telling whether a data connection is encrypted.

use std::{
    fmt::Display,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rosterd_plugin::{Error, Result};
use rustls::{
    KeyLog, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

pub fn load(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    fn bad<E: Display>(file: &Path) -> impl Fn(E) -> Error {
        move |error| Error::invalid(error).at(file.display())
    }
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(bad(certificate))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(bad(key))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but sqlx uses it too")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(bad(certificate))?;
    // A client that uploads never reads its data connection. Closing that with a ticket unread
    // resets it, and the end of the file is lost.
    config.send_tls13_tickets = 0;
    Ok(config.into())
}

/// Notices the handshakes of one client. libunftp demands `PROT P` before `PASV` but not before
/// `EPSV`, and does not tell its storage which kind of stream it hands over.
#[derive(Debug, Default)]
pub struct Handshakes(AtomicBool);

impl Handshakes {
    pub fn observe(self: &Arc<Self>, shared: &ServerConfig) -> Arc<ServerConfig> {
        let mut config = shared.clone();
        config.key_log = Arc::<Self>::clone(self);
        config.into()
    }

    /// Whether there was one since the last call.
    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

impl KeyLog for Handshakes {
    fn log(&self, _label: &str, _client_random: &[u8], _secret: &[u8]) {
        self.0.store(true, Relaxed);
    }
}
