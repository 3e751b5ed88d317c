//! What a server is running now, and the change from one configuration to the next.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use rosterd_accounts::{Accounts, LastLogin};
use rosterd_plugin::{Error, ErrorKind, Result};
use rosterd_store::Store;
use tokio::{
    sync::{Semaphore, watch},
    task::{JoinHandle, block_in_place},
};

use crate::{
    Config, Create, Plugins,
    config::{Address, Feature},
    descriptors::Descriptors,
    features::{self, Environment, Started},
    file_log::FileLog,
    for_admins::ForAdmins,
    listener::Listener,
    schema,
    socket::Socket,
    state::State,
    stores,
};

/// How long requests that are under way get to finish.
pub const DRAIN: Duration = Duration::from_secs(6);
/// How long they get before a change of mounts. It is short, since all new clients wait meanwhile.
const REMOUNT_DRAIN: Duration = Duration::from_millis(500);
/// How long the start waits until the store is followed for the subscribers.
const FOLLOW_LIMIT: Duration = Duration::from_secs(5);

/// An entry of the configuration that is running.
pub struct Entry {
    pub started: Arc<Started>,
    /// None for a task.
    pub listening: Option<Listening>,
}

/// The listener of a feature.
pub struct Listening {
    pub address: Address,
    pub free_slots: Arc<Semaphore>,
    socket: Arc<Socket>,
    stop: watch::Sender<bool>,
    /// It ends when the feature no longer listens and its last client has gone.
    serving: JoinHandle<()>,
}

/// A feature that has been told to stop. Its plugin is stopped when its clients and jobs have ended.
struct Stopping {
    handle: JoinHandle<()>,
    started: Weak<Started>,
}

pub struct Running {
    pub config: Config,
    pub store: Store,
    pub accounts: Accounts,
    pub entries: Vec<Entry>,
    /// Features that a reload has ended, and whose clients or jobs may still be finishing.
    stopping: Vec<Stopping>,
    /// From [`Running::stop`] until the features listen again.
    pub stopped: bool,
    /// Without the configuration's own folders.
    plugins: Plugins,
    state: Arc<State>,
    descriptors: Descriptors,
    inherited: Vec<Arc<Socket>>,
    file_log: FileLog,
    for_admins: Arc<ForAdmins>,
}

/// Each feature of a configuration, with its socket unless it is a task.
type Sockets = Vec<(Feature, Option<Arc<Socket>>)>;

/// Checks each feature, to find mistakes in the configuration. It creates no store and binds no socket.
/// If all features pass, `then` gets the store before it is closed.
pub fn dry_run<T>(config: &Config, plugins: &Plugins, then: impl FnOnce(&Store) -> T) -> Result<T> {
    let store = stores::open_store(config, plugins, Create::Never)?;
    let accounts = Accounts::new(store.clone(), LastLogin::Never)?;
    let environment = Environment::new(config, plugins, &store, &accounts);
    let checked = features::for_each(config, |_| true, |feature| environment.check(&feature));
    let result = checked.map(|_| then(&store));
    // A feature that was started for its check may have opened the store.
    store.close();
    result
}

impl Entry {
    fn new(started: Started, socket: Option<Arc<Socket>>, descriptors: &Descriptors) -> Self {
        let started = Arc::new(started);
        let listening = match started.feature.address().zip(socket) {
            Some((address, socket)) => Some(Listening::new(&started, address, socket, descriptors)),
            None => {
                log::info!("{} has started", started.feature.name);
                None
            }
        };
        started.host.background().jobs.begin();
        Self { started, listening }
    }

    fn stop(self) -> Stopping {
        let Self { started, listening } = self;
        let serving = listening.map(Listening::stop);
        started.host.background().jobs.stop();
        Stopping {
            started: Arc::downgrade(&started),
            handle: tokio::spawn(async move {
                let background = started.host.background();
                if !background.jobs.end_in_time().await {
                    log::error!(
                        "{}: a job blocks, and cannot be stopped. It keeps its leases while it does, \
                         and {} events wait for the plugin",
                        started.feature.name,
                        background.member.queued()
                    );
                }
                join_all(serving).await;
            }),
        }
    }
}

impl Listening {
    fn new(
        started: &Arc<Started>,
        address: &Address,
        socket: Arc<Socket>,
        descriptors: &Descriptors,
    ) -> Self {
        log::info!("{} listens on {address}", started.feature.name);
        let listener = Listener::new(
            Arc::clone(&socket),
            address.clone(),
            started.feature.clone(),
            descriptors.clone(),
            started.descriptors_per_client(),
        );
        let free_slots = Arc::clone(&listener.free_slots);
        let stop = watch::Sender::new(false);
        let serving = tokio::spawn(Arc::clone(started).listen(listener, stop.subscribe()));
        Self { address: address.clone(), free_slots, socket, stop, serving }
    }

    fn stop(self) -> JoinHandle<()> {
        self.stop.send_replace(true);
        self.serving
    }
}

impl Running {
    /// Opens the store, with nothing listening yet.
    pub fn new(
        config: Config,
        plugins: &Plugins,
        state: Arc<State>,
        inherited: Vec<Socket>,
        for_admins: Arc<ForAdmins>,
    ) -> Result<Self> {
        let store = stores::open_for_server(&config, &plugins.with_folders_of(&config), &state)?;
        let accounts = Accounts::new(store.clone(), config.last_login())?;
        accounts.set_proxies(config.proxies());
        accounts.start_thread()?;
        Ok(Self {
            file_log: FileLog::start(&config, &store)?,
            for_admins,
            config,
            accounts,
            store,
            entries: Vec::new(),
            stopping: Vec::new(),
            stopped: false,
            plugins: plugins.clone(),
            state,
            descriptors: Descriptors::default(),
            inherited: inherited.into_iter().map(Arc::new).collect(),
        })
    }

    pub async fn start(&mut self) -> Result<()> {
        let sockets = self.sockets(&self.config)?;
        // A URL that is wrong stops the start. A store that is down or slow does not.
        let errors = tokio::time::timeout(Duration::from_millis(500), self.store.polled())
            .await
            .unwrap_or_default();
        if let Some(error) = errors.into_iter().find(|error| error.kind() == ErrorKind::Invalid) {
            return Err(error);
        }
        self.begin(self.start_features(&self.config)?, sockets).await
    }

    /// A socket for each feature. Those that are open already stay, so that no client is refused.
    fn sockets(&self, config: &Config) -> Result<Sockets> {
        let listening = self.entries.iter().flat_map(|entry| &entry.listening);
        let mut open =
            Vec::from_iter(listening.map(|listening| &listening.socket).chain(&self.inherited));
        let mut sockets = Sockets::new();
        for feature in config.features()? {
            let Some(address) = feature.address() else {
                sockets.push((feature, None));
                continue;
            };
            let socket = match open.extract_if(.., |socket| socket.is_at(address)).last() {
                Some(socket) => Arc::clone(socket),
                None => Arc::new(Socket::bind(address)?),
            };
            socket.check_group(feature.group.as_deref())?;
            sockets.push((feature, Some(socket)));
        }
        let used = || sockets.iter().flat_map(|(_, socket)| socket);
        let is_used = |passed| used().any(|socket| Arc::ptr_eq(socket, passed));
        if !self.inherited.iter().all(is_used) {
            log::warn!(
                "no listener has the address of a socket from systemd, whose clients will wait"
            );
        }
        Ok(sockets)
    }

    fn is_new(&self, feature: &Feature) -> bool {
        self.entries.iter().all(|entry| entry.started.feature != *feature)
    }

    /// Checks the features that are new or changed.
    fn check_new_features(&self, config: &Config, plugins: &Plugins) -> Result<()> {
        let environment = Environment::new(config, plugins, &self.store, &self.accounts);
        let check = |feature| environment.check(&feature);
        features::for_each(config, |feature| self.is_new(feature), check).map(drop)
    }

    /// Starts the features that are new or changed.
    fn start_features(&self, config: &Config) -> Result<Vec<Started>> {
        let plugins = self.plugins.with_folders_of(config);
        self.for_admins.prepare_for(config)?;
        let mut environment = Environment::new(config, &plugins, &self.store, &self.accounts);
        environment.server = Some(self.for_admins.clone());
        let start = |feature| environment.start(feature);
        features::for_each(config, |feature| self.is_new(feature), start)
    }

    /// Gives each feature that has just started its socket and begins its jobs, and ends those that are
    /// gone.
    async fn begin(&mut self, mut started: Vec<Started>, sockets: Sockets) -> Result<()> {
        for (feature, socket) in &sockets {
            if let Some(socket) = socket {
                socket.set_permissions(feature.mode(), feature.group.as_deref())?;
            }
        }
        let addresses = sockets.iter().filter_map(|(feature, _)| feature.address().cloned());
        self.descriptors.divide(self.store.status().len(), &Vec::from_iter(addresses));

        // The vetoes and the subscriptions must be in place before a new listener has a client.
        let is_kept = |old: &&Started| sockets.iter().any(|(feature, _)| *feature == old.feature);
        let kept = self.entries.iter().map(|entry| &*entry.started).filter(is_kept);
        let members = kept.chain(&started).map(|started| started.host.background().member.clone());
        self.accounts.events().activate(members.collect(), &self.store);

        let mut old = std::mem::take(&mut self.entries);
        for (feature, socket) in sockets {
            match started.extract_if(.., |started| started.feature == feature).next() {
                Some(started) => self.entries.push(Entry::new(started, socket, &self.descriptors)),
                None => {
                    self.entries.extend(old.extract_if(.., |old| old.started.feature == feature))
                }
            }
        }
        self.stopping.retain(|stopping| !stopping.handle.is_finished());
        self.stopping.extend(old.into_iter().map(Entry::stop));
        self.stopped = false;
        drop(tokio::time::timeout(FOLLOW_LIMIT, self.accounts.events().followed()).await);
        Ok(())
    }

    /// Reads the configuration again. All that can be wrong with it is found before anything changes.
    pub async fn reload(&mut self) -> Result<()> {
        let config = self.config.read_again()?;
        if (&config.state_dir, &config.metrics) != (&self.config.state_dir, &self.config.metrics) {
            return Err(Error::invalid("a change to state_dir or metrics takes a restart"));
        }
        let plugins = self.plugins.with_folders_of(&config);
        // A store keeps its schema, so a plugin that brings new fields takes a new store too.
        if config.mounts != self.config.mounts
            || schema::of_plugins(&plugins)? != *self.store.schema()
        {
            self.remount(&config, &plugins).await?;
        } else {
            if config.plugin_dirs != self.config.plugin_dirs {
                // The plugins that go on running must still be found at the next start.
                block_in_place(|| dry_run(&config, &plugins, |_| ()))?;
            }
            self.check_new_features(&config, &plugins)?;
            let sockets = self.sockets(&config)?;
            self.begin(self.start_features(&config)?, sockets).await?;
        }
        self.for_admins.change_to(&config)?;
        self.accounts.set_proxies(config.proxies());
        self.config = config;
        Ok(())
    }

    /// Starts every feature anew on other mounts, once each of those has answered.
    async fn remount(&mut self, config: &Config, plugins: &Plugins) -> Result<()> {
        for (_, checked) in block_in_place(|| dry_run(config, plugins, Store::check))? {
            checked?;
        }
        let sockets = self.sockets(config)?;
        // The old journals must be flushed or closed before the new mounts look at them.
        self.stop(REMOUNT_DRAIN).await;
        self.store = stores::open_for_server(config, plugins, &self.state)?;
        self.file_log = FileLog::start(config, &self.store)?;
        self.accounts = self.accounts.on(self.store.clone(), config.last_login());
        self.accounts.start_thread()?;
        self.begin(self.start_features(config)?, sockets).await
    }

    /// Lets running requests and then the jobs finish, flushes the counters and closes the store.
    pub async fn stop(&mut self, drain: Duration) {
        self.stopped = true;
        // The last clients still need the vetoes, and emit events.
        let listening = self.entries.iter_mut().filter_map(|entry| entry.listening.take());
        let mut handles = Vec::from_iter(listening.map(Listening::stop));
        let mut left = Vec::new();
        for Stopping { handle, started } in self.stopping.drain(..) {
            handles.push(handle);
            left.push(started);
        }
        drop(tokio::time::timeout(drain, join_all(handles)).await);

        self.accounts.events().close();
        let mut handles = Vec::new();
        for Stopping { handle, started } in self.entries.drain(..).map(Entry::stop) {
            handles.push(handle);
            left.push(started);
        }
        drop(tokio::time::timeout(drain, join_all(handles)).await);
        // A feature that has not finished in time must not keep the closed store's cache.
        for started in left.iter().filter_map(Weak::upgrade) {
            started.host.revoke();
        }
        block_in_place(|| {
            self.accounts.close();
            self.store.close();
        });
    }
}
