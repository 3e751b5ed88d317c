//! Feature plugins: checking and starting an instance of each, and handing it its listener's clients.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rosterd_abi::{
    protocol::Protocol1,
    service::Service1,
    task::{Check1, Task1},
};
use rosterd_accounts::Accounts;
use rosterd_admin::Server;
use rosterd_plugin::{Error, FieldError, Result};
use rosterd_store::{Access, Store};
use serde::de::Error as _;
use tokio::sync::{Semaphore, watch};

use crate::{
    Config, Plugin, Plugins,
    abi::{
        Background, FeatureHost, StartOptions, protocol::Instance, service::Service, task::Task,
    },
    actor,
    config::{Address, Feature},
    connection,
    listener::{Client, Listener},
    socket::{Stream, group_id},
};

/// The file descriptors that are set aside for a client of a service. During a transfer an FTP client
/// has two sockets, a runtime, and several files, folders and locks open.
const DESCRIPTORS_PER_SERVICE_CLIENT: usize = 16;

/// One permit for each client that may stay connected after it has been turned away. Their file
/// descriptors come from the reserve.
static LINGERING: Semaphore = Semaphore::const_new(32);

/// A feature that has started, and is not listening yet.
pub struct Started {
    pub feature: Feature,
    kind: Kind,
    /// This is dropped after `kind`, so the plugin reaches the store until it has been stopped.
    pub host: FeatureHost,
}

enum Kind {
    Protocol(Instance),
    Service(Service),
    Task { _instance: Task },
}

/// The table that says which kind of feature a plugin is.
enum Table {
    Protocol(&'static Protocol1),
    Service(&'static Service1),
    Task(&'static Task1),
}

/// What features are checked and started with.
pub struct Environment<'a> {
    /// Where relative paths start.
    pub folder: &'a Path,
    /// Where leases are locked if all mounts are files.
    pub store_file: Option<PathBuf>,
    pub plugins: &'a Plugins,
    pub store: &'a Store,
    pub accounts: &'a Accounts,
    /// None unless the features are to run in a server.
    pub server: Option<Arc<dyn Server>>,
}

/// Calls `call` for each feature in the configuration that is `wanted`. An error gets its line.
pub fn for_each<T>(
    config: &Config,
    wanted: impl Fn(&Feature) -> bool,
    call: impl Fn(Feature) -> Result<T, FieldError>,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for (feature, number) in config.features()?.into_iter().zip(1u32..) {
        if wanted(&feature) {
            let locate = |error: FieldError| {
                config.locate(&error.within(&number.to_string()).within("plugins"))
            };
            results.push(call(feature).map_err(locate)?);
        }
    }
    Ok(results)
}

fn at_name(error: Error) -> FieldError {
    FieldError::from(error).within("name")
}

impl<'a> Environment<'a> {
    pub fn new(
        config: &'a Config,
        plugins: &'a Plugins,
        store: &'a Store,
        accounts: &'a Accounts,
    ) -> Self {
        let store_file = config.shared_store_file();
        Self { folder: &config.folder, store_file, plugins, store, accounts, server: None }
    }

    /// Finds what is wrong with an entry. A plugin that lacks `check/1` is started and stopped for it.
    pub fn check(&self, feature: &Feature) -> Result<(), FieldError> {
        let (plugin, _) = self.find(feature)?;
        match plugin.table::<Check1>().map_err(at_name)? {
            Some(table) => self.options(feature, &self.host(feature)).check(table),
            None => self.start(feature.clone()).map(drop),
        }
    }

    pub fn start(&self, feature: Feature) -> Result<Started, FieldError> {
        let (plugin, table) = self.find(&feature)?;
        let host = self.host(&feature);
        let options = self.options(&feature, &host);
        let turned_away = plugin.table().map_err(at_name)?;
        let kind = match table {
            Table::Service(table) => Kind::Service(Service::start(table, turned_away, &options)?),
            Table::Protocol(table) => {
                let buffered = plugin.table().map_err(at_name)?;
                Kind::Protocol(Instance::start(table, buffered, turned_away, &options)?)
            }
            Table::Task(table) => Kind::Task { _instance: Task::start(table, &options)? },
        };
        Ok(Started { feature, kind, host })
    }

    /// Finds an entry's plugin, and checks the host's keys against it.
    fn find(&self, feature: &Feature) -> Result<(Plugin, Table), FieldError> {
        let name = &feature.name;
        let plugin = self.plugins.find(name).map_err(at_name)?;
        let service = plugin.table::<Service1>().map_err(at_name)?;
        let protocol = plugin.table().map_err(at_name)?;
        let for_clients = service.map(Table::Service).or(protocol.map(Table::Protocol));
        let task = plugin.table().map_err(at_name)?.map(Table::Task);
        let table = match (feature.address(), for_clients, task) {
            (Some(_), Some(table), _) | (None, _, Some(table)) => table,
            (None, Some(_), None) => return Err(FieldError::missing_field("listen")),
            (Some(_), None, Some(_)) => {
                let reason = format!("{name} has no clients, so leave this key out");
                return Err(FieldError::custom(reason).within("listen"));
            }
            (_, None, None) => {
                let reason = format!("{name} ({plugin}) is not a feature plugin");
                return Err(FieldError::custom(reason).within("name"));
            }
        };
        let is_public = service.is_some_and(|service| service.flags & Service1::PUBLIC != 0);
        if feature.is_open_to_all() && !is_public {
            let reason = "a listener beyond loopback needs allow_from";
            return Err(FieldError::custom(reason).within("listen"));
        }
        if let Some(group) = &feature.group {
            group_id(group).map_err(|error| FieldError::custom(error).within("group"))?;
        }
        Ok((plugin, table))
    }

    fn host(&self, feature: &Feature) -> FeatureHost {
        let access = Access::of_listener(feature.read_only, feature.secrets);
        let store = self.store.with_access(access).with_actor(actor::of_listener(feature));
        let background = Background::new(&feature.name.replace('_', "-"), self.store_file.clone());
        let default_domain = feature.default_domain.clone();
        FeatureHost::with_background(
            store,
            self.accounts.clone(),
            default_domain,
            self.server.clone(),
            background,
        )
    }

    fn options<'b>(&'b self, feature: &'b Feature, host: &FeatureHost) -> StartOptions<'b> {
        let tcp = match feature.address() {
            Some(Address::Tcp(address)) => Some(*address),
            _ => None,
        };
        StartOptions { host: host.raw(), settings: &feature.settings, tcp, folder: self.folder }
    }
}

impl Started {
    pub fn descriptors_per_client(&self) -> usize {
        match self.kind {
            Kind::Protocol(_) => 1,
            Kind::Service(_) => DESCRIPTORS_PER_SERVICE_CLIENT,
            Kind::Task { .. } => 0,
        }
    }

    /// Serves the listener's clients until `stop`, and then waits for those that are left.
    pub async fn listen(self: Arc<Self>, mut listener: Listener, mut stop: watch::Receiver<bool>) {
        while let Some(client) = listener.next(&mut stop).await {
            match client {
                Client::Admitted(stream, permit) => {
                    let serving = Arc::clone(&self).serve_and_log(stream, stop.clone());
                    tokio::spawn(async move {
                        serving.await;
                        drop(permit);
                    });
                }
                Client::TurnedAway(stream) => self.turn_away(stream),
            }
        }
        if let Kind::Service(service) = &self.kind {
            service.drain();
        }
        listener.close().await;
    }

    fn turn_away(&self, stream: Stream) {
        let reply = match &self.kind {
            Kind::Service(service) => return stream.send_and_close(&service.turned_away()),
            Kind::Protocol(instance) => instance.turned_away(),
            Kind::Task { .. } => return,
        };
        if reply.is_empty() {
            return;
        }
        let Ok(permit) = LINGERING.try_acquire() else { return stream.send_and_close(&reply) };
        tokio::spawn(async move {
            match stream {
                Stream::Unix(stream) => connection::turn_away(stream, &reply).await,
                Stream::Tcp(stream, _) => connection::turn_away(stream, &reply).await,
            }
            drop(permit);
        });
    }

    pub async fn serve_and_log(self: Arc<Self>, stream: Stream, stop: watch::Receiver<bool>) {
        let client = actor::of_client(&self.feature, &stream);
        if let Err(error) = actor::CLIENT.scope(client, self.serve(stream, stop)).await {
            // An error from the system, such as a reset, is routine. The others are broken limits.
            let level =
                if error.raw_os_error().is_some() { log::Level::Debug } else { log::Level::Warn };
            log::log!(level, "a client of {} was cut off: {error}", self.feature);
        }
    }

    async fn serve(&self, stream: Stream, stop: watch::Receiver<bool>) -> io::Result<()> {
        let idle_timeout = self.feature.idle_timeout();
        match (&self.kind, stream) {
            (Kind::Protocol(instance), Stream::Unix(stream)) => {
                connection::serve(instance, stream, None, idle_timeout, stop).await
            }
            (Kind::Protocol(instance), Stream::Tcp(stream, peer)) => {
                connection::serve(instance, stream, Some(peer), idle_timeout, stop).await
            }
            (Kind::Service(service), stream) => {
                service.serve(stream.into_fd()?).await;
                Ok(())
            }
            (Kind::Task { .. }, _) => Ok(()),
        }
    }
}
