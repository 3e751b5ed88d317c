//! The running server, as the requests of admins see it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use arc_swap::ArcSwap;
use futures_util::future::{BoxFuture, FutureExt};
use rosterd_admin::{Importer, Progress, Server, Step, Tasks};
use rosterd_check::Problem;
use rosterd_plugin::{Error, Key, Node, Result, online::Session};
use rosterd_store::Store;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::{Config, Finding, data_check, online};

pub struct ForAdmins {
    config: ArcSwap<Config>,
    ldap_readers: ArcSwap<Vec<String>>,
    status_requests: mpsc::Sender<oneshot::Sender<Value>>,
    importer: Arc<dyn Importer>,
    tasks: Tasks,
}

impl ForAdmins {
    pub fn new(
        config: &Config,
        status_requests: mpsc::Sender<oneshot::Sender<Value>>,
        importer: Arc<dyn Importer>,
    ) -> Result<Self> {
        Ok(Self {
            config: ArcSwap::from_pointee(config.clone()),
            ldap_readers: ArcSwap::from_pointee(ldap_readers(config)?),
            status_requests,
            importer,
            tasks: Tasks::default(),
        })
    }

    /// Puts the readers of a configuration that is about to start out of the admins' reach too.
    pub fn prepare_for(&self, config: &Config) -> Result<()> {
        self.ldap_readers.store(Arc::new([self.ldap_readers(), ldap_readers(config)?].concat()));
        Ok(())
    }

    /// Takes the configuration that has started.
    pub fn change_to(&self, config: &Config) -> Result<()> {
        self.ldap_readers.store(Arc::new(ldap_readers(config)?));
        self.config.store(Arc::new(config.clone()));
        Ok(())
    }
}

fn ldap_readers(config: &Config) -> Result<Vec<String>> {
    let mut readers = Vec::new();
    for entry in config.features()?.iter().filter(|entry| entry.name == "ldap") {
        // The plugin refuses a list that cannot be read.
        let listed = entry.settings.get(["readers"]).and_then(|list| list.decode().ok());
        let listed: Vec<String> = listed.unwrap_or_default();
        if let Some(domain) = &entry.default_domain {
            readers.extend(listed.iter().map(|name| format!("{name}@{domain}")));
        }
        readers.extend(listed);
    }
    Ok(readers)
}

impl Server for ForAdmins {
    fn ldap_readers(&self) -> Vec<String> {
        self.ldap_readers.load().to_vec()
    }

    fn status(&self) -> BoxFuture<'_, Result<Value>> {
        let ask = async {
            let (reply, status) = oneshot::channel();
            drop(self.status_requests.send(reply).await);
            status.await.map_err(|_| Error::unavailable("the server is stopping"))
        };
        ask.boxed()
    }

    fn sessions<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<Vec<Session>>> {
        async { online::sessions(store, &self.config.load_full()).await }.boxed()
    }

    fn kick<'a>(&'a self, store: &'a Store, user: &'a Key) -> BoxFuture<'a, Result<bool>> {
        async { online::kick(store, &self.config.load_full(), user).await }.boxed()
    }

    fn check_record(
        &self,
        store: Store,
        key: Key,
        record: Node,
    ) -> BoxFuture<'_, Result<Vec<Problem>>> {
        let config = self.config.load_full();
        blocking::unblock(move || data_check::check_record(&config, &store, &key, &record)).boxed()
    }

    fn check(&self, store: &Store, progress: &Progress) -> Result<String> {
        let records = Arc::new(AtomicU64::new(0));
        let so_far = Arc::clone(&records);
        progress.follow(move || Step {
            name: "checking".into(),
            done: so_far.load(Ordering::Relaxed),
            total: None,
        });
        let mut problems = 0;
        let count = |checked| _ = records.fetch_add(checked, Ordering::Relaxed);
        let report = |findings: Vec<Finding>| -> Result<()> {
            problems += findings.len() as u64;
            findings.iter().for_each(|finding| progress.add_line(finding.to_string()));
            Ok(())
        };
        data_check::check_data(&self.config.load_full(), store, count, report)?;
        Ok(data_check::summary(problems, records.load(Ordering::Relaxed)))
    }

    fn importer(&self) -> Arc<dyn Importer> {
        Arc::clone(&self.importer)
    }

    fn tasks(&self) -> &Tasks {
        &self.tasks
    }
}
