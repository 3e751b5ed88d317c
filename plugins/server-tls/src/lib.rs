//! TLS for rosterd's listeners, with a certificate that is renewed by replacing its files.
//!
//! A handshake looks at the two files if none has for a second. So a renewal needs no restart and no
//! signal, and connections that are open go on as they are.

use std::{
    fmt::{self, Display},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rosterd_plugin::{Error, Result, protocol::Listener};
use rustls::{
    NamedGroup, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The paths of an entry's `certificate` and `key`, which must come together; none if it has neither.
pub fn files(
    listener: &Listener,
    certificate: Option<&Path>,
    key: Option<&Path>,
) -> Result<Option<(PathBuf, PathBuf)>> {
    match (certificate, key) {
        (Some(certificate), Some(key)) => {
            Ok(Some((listener.folder.join(certificate), listener.folder.join(key))))
        }
        (None, None) => Ok(None),
        _ => Err(Error::invalid("`certificate` and `key` go together")),
    }
}

/// The settings for TLS 1.2 and 1.3, with the chain and the key in these PEM files.
pub fn server_config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but sqlx uses it too")]
    let mut provider = rustls::crypto::ring::default_provider();
    // rustls would prefer this group, and make a client that began with another say hello again. After
    // that, older Go programs such as Debian 12's rclone cannot resume their session.
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let provider = Arc::new(provider);
    let files =
        Files { certificate: certificate.into(), key: key.into(), provider: Arc::clone(&provider) };
    let state =
        State { versions: files.versions(), current: files.read()?, checked: Instant::now() };
    let resolver = Arc::new(RenewingCertificate { files, state: Mutex::new(state) });
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::invalid)?;
    Ok(builder.with_no_client_auth().with_cert_resolver(resolver))
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
    provider: Arc<CryptoProvider>,
}

/// A file's inode, size and time of change, or none if it is missing.
type Version = Option<(u64, u64, i64, i64)>;

impl Files {
    fn versions(&self) -> [Version; 2] {
        [&self.certificate, &self.key].map(|file| {
            let metadata = file.metadata().ok()?;
            Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
        })
    }

    /// Fails if the key is not that of the certificate, as happens when only one has been replaced.
    fn read(&self) -> Result<Arc<CertifiedKey>> {
        fn about<E: Display>(file: &Path) -> impl Fn(E) -> Error {
            move |error| Error::invalid(error).at(file.display())
        }
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain = chain.map_err(about(&self.certificate))?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(about(&self.key))?;
        let pair = CertifiedKey::from_der(chain, key, &self.provider);
        Ok(Arc::new(pair.map_err(about(&self.certificate))?))
    }
}

struct State {
    current: Arc<CertifiedKey>,
    /// The files as they were last read, whether that worked or not.
    versions: [Version; 2],
    checked: Instant,
}

struct RenewingCertificate {
    files: Files,
    state: Mutex<State>,
}

impl RenewingCertificate {
    fn renew_if_changed(&self, state: &mut State) {
        state.checked = Instant::now();
        let versions = self.files.versions();
        if versions == state.versions {
            return;
        }
        state.versions = versions;
        match self.files.read() {
            Ok(renewed) => {
                state.current = renewed;
                log::info!("the certificate {} is renewed", self.files.certificate.display());
            }
            Err(error) => log::warn!("the old certificate stays in use: {error}"),
        }
    }
}

impl ResolvesServerCert for RenewingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= CHECK_EVERY {
            self.renew_if_changed(&mut state);
        }
        Some(Arc::clone(&state.current))
    }
}

/// rustls requires `Debug`, and the key must not be shown.
impl fmt::Debug for RenewingCertificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RenewingCertificate").finish_non_exhaustive()
    }
}
