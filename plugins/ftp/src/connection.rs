//! One control connection, from its greeting until its last transfer is accounted for.

use std::{
    fmt, io,
    net::IpAddr,
    os::fd::OwnedFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use libunftp::{
    ServerBuilder,
    options::{PassiveHost, SiteMd5},
};
use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::timeout};
use unftp_core::auth::DefaultUser;

use crate::{
    Server,
    account::Account,
    control::Control,
    passive::AnyFreePort,
    place::Place,
    refusal::{Refusal, Result},
    revocation::revoked,
    site,
    tls::Handshakes,
};

/// How much of a file is moved at a time.
pub const CHUNK: usize = 256 << 10;
const LOGIN_WITHIN: Duration = Duration::from_secs(30);
const STALLED_AFTER: Duration = Duration::from_secs(300);

pub struct Connection {
    pub server: Arc<Server>,
    pub peer: IpAddr,
    pub control: Control,
    pub account: SetOnce<Account>,
    pub handshakes: Arc<Handshakes>,
    /// Where the last `CWD` led.
    pub folder: Mutex<Option<Place>>,
    /// Held by a command that changes something, so that the end of the connection waits for it.
    pub busy: tokio::sync::Mutex<()>,
    /// Whether a transfer has failed whose `REST` offset libunftp would apply to the next one too.
    stale_offset: AtomicBool,
    ended: SetOnce<()>,
}

/// The connection, in each of the parts that libunftp lets it play.
#[derive(Clone)]
pub struct Client(pub Arc<Connection>);

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.peer.fmt(f)
    }
}

pub async fn run(server: Arc<Server>, socket: OwnedFd) -> io::Result<()> {
    let (control, stream) = Control::new(socket)?;
    let connection = Arc::new(Connection {
        server,
        peer: stream.peer_addr()?.ip().to_canonical(),
        control,
        account: SetOnce::new(),
        handshakes: Arc::default(),
        folder: Mutex::default(),
        busy: tokio::sync::Mutex::default(),
        stale_offset: AtomicBool::new(false),
        ended: SetOnce::new(),
    });
    let protocol = protocol(Client(Arc::clone(&connection))).build().map_err(io::Error::other)?;
    let served = async {
        tokio::select! {
            _ = protocol.service(stream) => {}
            spent = connection.control.spent() => if spent.is_err() { return },
        }
        // A transfer may outlast the control connection.
        drop(connection.busy.lock().await);
    };
    tokio::select! {
        () = served => {}
        () = connection.unwelcome() => {}
        () = connection.server.stopped() => {}
        _ = connection.ended.wait() => {}
    }
    connection.hang_up();
    drop(connection.busy.lock().await);
    Ok(())
}

fn protocol(client: Client) -> ServerBuilder<Client, DefaultUser> {
    let (storage, config) = (client.clone(), &client.0.server.config);
    let mut builder = ServerBuilder::new(Box::new(move || storage.clone()))
        .authenticator(Arc::new(client.clone()))
        .greeting("rosterd")
        .logger(slog::Logger::root(slog::Discard, slog::o!()))
        .binder(AnyFreePort)
        .passive_ports(config.passive_ports.clone())
        .passive_host(config.passive_address.map_or(PassiveHost::FromConnection, PassiveHost::Ip))
        .ftps_required(config.requires_tls, config.requires_tls)
        .sitemd5(SiteMd5::None);
    if let Some(tls) = &config.tls {
        builder = builder.ftps_manual::<String>(client.0.handshakes.observe(tls));
    }
    site::COMMANDS.into_iter().fold(builder, |all, (name, command)| all.site_command(name, command))
}

impl Connection {
    /// Returns when the client is late to log in, or has lost its access.
    async fn unwelcome(&self) {
        if let Ok(account) = timeout(LOGIN_WITHIN, self.account.wait()).await {
            revoked(&self.server, account, self.peer).await;
            log::info!("ftp: ended a connection of {:?}, whose access has ended", account.name);
        }
    }

    /// Closes the control connection, and stops any transfer.
    pub fn hang_up(&self) {
        _ = self.ended.set(());
        self.control.close();
    }

    /// The user, and the place that a path of theirs names.
    pub fn locate(&self, path: &std::path::Path) -> Result<(&Account, Place)> {
        let account = self.account.get().filter(|_| !self.ended.initialized());
        let account = account.ok_or(Refusal::Ended)?;
        let (home, path) = (&account.home.place, path.to_str().ok_or(Refusal::BadName)?);
        if path.starts_with('/') {
            return Ok((account, home.descend(path)?));
        }
        let folder = self.folder.lock();
        let folder = folder.as_ref().and_then(|folder| folder.below(home)).unwrap_or_default();
        Ok((account, home.descend(&format!("{folder}/{path}"))?))
    }

    /// Refuses a data connection in the clear where TLS is required.
    pub fn check_encryption(&self) -> Result<()> {
        let allowed = self.handshakes.take() || !self.server.config.requires_tls;
        allowed.then_some(()).ok_or(Refusal::Denied)
    }

    /// Runs a download or an upload that starts at `offset`.
    pub async fn transfer(
        &self,
        offset: u64,
        work: impl Future<Output = Result<u64>>,
    ) -> Result<u64> {
        let _busy = self.busy.lock().await;
        if offset > 0 && self.stale_offset.load(Relaxed) {
            // It may be left over or asked for again. A new connection has no such doubt.
            self.hang_up();
        }
        let moved = async { self.check_encryption().and(Ok(work))?.await }.await;
        let stale = moved.is_err() && (offset > 0 || self.stale_offset.load(Relaxed));
        self.stale_offset.store(stale, Relaxed);
        moved
    }

    /// Waits for one read or write on the data connection.
    pub async fn on_data<T>(&self, step: impl Future<Output = io::Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            _ = self.ended.wait() => Err(Refusal::Ended),
            done = timeout(STALLED_AFTER, step) => done.ok().and_then(Result::ok).ok_or(Refusal::Broken),
        }
    }
}
