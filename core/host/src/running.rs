//! What a server is running now, and the change from one configuration to the next.

use std::{sync::Arc, time::Duration};

use rosterd_accounts::Accounts;
use rosterd_plugin::{Error, ErrorKind, Result};
use rosterd_store::Store;
use tokio::{
    sync::{Semaphore, watch},
    task::{JoinHandle, block_in_place},
};

use crate::{
    Config, Create, Plugins, config::Feature, features, listener::Listener, socket::Socket,
    state::State, stores,
};

/// How long requests that are under way get to finish.
pub const DRAIN: Duration = Duration::from_secs(6);
/// The same before new mounts, for which every other client waits.
const REMOUNT_DRAIN: Duration = Duration::from_millis(500);

/// A feature that is listening.
pub struct Live {
    pub feature: Feature,
    pub room: Arc<Semaphore>,
    socket: Arc<Socket>,
    stop: watch::Sender<bool>,
    task: JoinHandle<()>,
}

pub struct Running {
    pub config: Config,
    pub store: Store,
    pub accounts: Accounts,
    pub live: Vec<Live>,
    /// From [`Running::stop`] until the features listen again.
    pub stopped: bool,
    /// Without the configuration's own folders.
    plugins: Plugins,
    state: Arc<State>,
    inherited: Vec<Arc<Socket>>,
}

/// Starts and stops each feature, on a store that is not opened for it.
pub fn rehearse(config: &Config, plugins: &Plugins) -> Result<Store> {
    let store = stores::open_store(config, plugins, Create::Never)?;
    features::start(config, plugins, &store, &Accounts::new(store.clone())?)?;
    Ok(store)
}

impl Running {
    /// Opens the store, with nothing listening yet.
    pub fn new(
        config: Config,
        plugins: &Plugins,
        state: Arc<State>,
        inherited: Vec<Socket>,
    ) -> Result<Self> {
        let store = stores::open_served(&config, &plugins.with_folders_of(&config), &state)?;
        let (accounts, inherited) =
            (Accounts::new(store.clone())?, inherited.into_iter().map(Arc::new).collect());
        Ok(Self {
            config,
            store,
            accounts,
            live: Vec::new(),
            stopped: false,
            plugins: plugins.clone(),
            state,
            inherited,
        })
    }

    pub async fn start(&mut self) -> Result<()> {
        let sockets = self.sockets(&self.config)?;
        // A URL that is wrong stops the start. A store that is away, or slow to say so, does not.
        let errors = tokio::time::timeout(Duration::from_millis(500), self.store.polled())
            .await
            .unwrap_or_default();
        errors.into_iter().find(|error| error.kind() == ErrorKind::Invalid).map_or(Ok(()), Err)?;
        self.listen(sockets)
    }

    /// A socket for each feature. Those that are open already stay, so that no client is refused.
    fn sockets(&self, config: &Config) -> Result<Vec<Arc<Socket>>> {
        let mut open: Vec<_> =
            self.live.iter().map(|live| &live.socket).chain(&self.inherited).collect();
        let socket = |feature: Feature| {
            let reused = open.extract_if(.., |socket| socket.is_at(&feature.listen.0)).last();
            let bind = || Socket::bind(&feature.listen.0).map(Arc::new);
            let socket = reused.cloned().map_or_else(bind, Ok)?;
            socket.check_group(feature.group.as_deref()).map(|()| socket)
        };
        let sockets = config.features()?.into_iter().map(socket).collect::<Result<Vec<_>>>()?;
        let is_used = |passed| sockets.iter().any(|socket| Arc::ptr_eq(socket, passed));
        if !self.inherited.iter().all(is_used) {
            log::warn!(
                "no listener has the address of a socket from systemd, whose clients will wait"
            );
        }
        Ok(sockets)
    }

    /// Starts the features that are new or changed, and ends those that are gone.
    fn listen(&mut self, sockets: Vec<Arc<Socket>>) -> Result<()> {
        let plugins = self.plugins.with_folders_of(&self.config);
        let started = features::start(&self.config, &plugins, &self.store, &self.accounts)?;
        for (features::Started { feature, .. }, socket) in started.iter().zip(&sockets) {
            socket
                .open_to(feature.mode.map_or(0o600, |mode| mode.0.0), feature.group.as_deref())?;
        }
        let mut old = std::mem::take(&mut self.live);
        for (started, socket) in started.into_iter().zip(sockets) {
            let feature = started.feature.clone();
            let unchanged = old.extract_if(.., |live| live.feature == feature).next();
            self.live.push(unchanged.unwrap_or_else(|| {
                log::info!("{} listens on {}", feature.name, feature.listen.0);
                let (listener, stop) = (
                    Listener::new(Arc::clone(&socket), feature.clone()),
                    watch::Sender::new(false),
                );
                let room = Arc::clone(&listener.room);
                Live {
                    task: tokio::spawn(started.listen(listener, stop.subscribe())),
                    feature,
                    room,
                    socket,
                    stop,
                }
            }));
        }
        old.iter().for_each(|live| _ = live.stop.send_replace(true));
        self.stopped = false;
        Ok(())
    }

    /// Reads the configuration again. All that can be wrong with it is found before anything changes.
    pub async fn reload(&mut self) -> Result<()> {
        let config = self.config.read_again()?;
        if (&config.state_dir, &config.metrics) != (&self.config.state_dir, &self.config.metrics) {
            return Err(Error::invalid("a change to state_dir or metrics takes a restart"));
        }
        let plugins = self.plugins.with_folders_of(&config);
        let remount = config.mounts != self.config.mounts;
        block_in_place(|| {
            let store = rehearse(&config, &plugins)?;
            let checked = if remount {
                store.check().into_iter().try_for_each(|(_, checked)| checked)
            } else {
                Ok(())
            };
            store.close();
            checked
        })?;
        let sockets = self.sockets(&config)?;
        if remount {
            // The old journals must be flushed or closed before the new mounts look at them.
            self.stop(REMOUNT_DRAIN).await;
            self.store = stores::open_served(&config, &plugins, &self.state)?;
            self.accounts = self.accounts.on(self.store.clone());
        }
        self.config = config;
        self.listen(sockets)
    }

    /// Lets running requests finish, flushes the counters and closes the store.
    pub async fn stop(&mut self, drain: Duration) {
        self.stopped = true;
        self.live.iter().for_each(|live| _ = live.stop.send_replace(true));
        let ended = futures_util::future::join_all(self.live.drain(..).map(|live| live.task));
        drop(tokio::time::timeout(drain, ended).await);
        block_in_place(|| {
            self.accounts.close();
            self.store.close();
        });
    }
}
