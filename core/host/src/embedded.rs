//! One feature on a given store, with no configuration file, state or listening socket. The test kit
//! is built on this.

use std::{os::unix::net::UnixStream, sync::Arc};

use rosterd_accounts::{Accounts, LastLogin};
use rosterd_events::{Member, Subscription};
use rosterd_plugin::{Error, Node, Path, Result, Write};
use rosterd_store::{MountOptions, Store};
use tokio::{runtime::Runtime, sync::watch};

use crate::{
    Plugins,
    config::Feature,
    features::{Environment, Started},
    schema,
    socket::Stream,
};

/// A feature that is running. Dropping it stops the feature and closes the store.
pub struct Embedded {
    /// The store, with full access.
    pub store: Store,
    /// Its accounts, whose logins the feature hears of and can refuse.
    pub accounts: Accounts,
    started: Arc<Started>,
    observer: Member,
    stop: watch::Sender<bool>,
    runtime: Runtime,
}

impl Embedded {
    /// Checks and starts the plugin `name`. `entry` is its entry under `plugins` as YAML, without `name`
    /// and `listen`. The collections in `tree` are written first.
    pub fn start(
        plugins: &Plugins,
        name: &str,
        entry: &str,
        mount: MountOptions,
        tree: Node,
        folder: &std::path::Path,
    ) -> Result<Self> {
        let store = Store::new(vec![mount], schema::of_plugins(plugins)?, None)?;
        for (collection, records) in tree.into_children() {
            let write = Write::new().replace(Path::new([collection])?, records);
            drop(pollster::block_on(store.write(write))?);
        }
        let accounts = Accounts::new(store.clone(), LastLogin::Never)?;
        let listens = plugins.find(name)?.table::<rosterd_abi::task::Task1>()?.is_none();
        let feature = Feature::from_yaml(name, listens, entry, folder).map_err(Error::invalid)?;
        let environment = Environment {
            folder,
            store_file: None,
            plugins,
            store: &store,
            accounts: &accounts,
            server: None,
        };
        environment.check(&feature).map_err(Error::invalid)?;
        let started = Arc::new(environment.start(feature).map_err(Error::invalid)?);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;

        let observer = Member::new("test");
        let background = started.host.background();
        accounts.events().activate(vec![background.member.clone(), observer.clone()], &store);
        pollster::block_on(accounts.events().followed());
        background.jobs.begin();
        Ok(Self { store, accounts, started, observer, stop: watch::Sender::new(false), runtime })
    }

    /// Hears the events of one name from now on.
    pub fn subscribe(&self, name: &str) -> Result<Subscription> {
        let subscription = self.accounts.events().subscribe(&self.observer, name)?;
        pollster::block_on(self.accounts.events().followed());
        Ok(subscription)
    }

    /// Connects a client to the feature.
    pub fn connect(&self) -> Result<UnixStream> {
        if self.started.feature.address().is_none() {
            return Err(Error::invalid("a task has no clients"));
        }
        let (client, server) = UnixStream::pair()?;
        server.set_nonblocking(true)?;
        let _in_runtime = self.runtime.enter();
        let stream = Stream::Unix(tokio::net::UnixStream::from_std(server)?);
        tokio::spawn(Arc::clone(&self.started).serve_and_log(stream, self.stop.subscribe()));
        Ok(client)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        self.accounts.events().close();
        let jobs = &self.started.host.background().jobs;
        jobs.stop();
        self.runtime.block_on(jobs.end_in_time());
        self.started.host.revoke();
        self.store.close();
    }
}
