//! Feature plugins: starting an instance of each, and handing it its listener's clients.

use std::{io, sync::Arc};

use rosterd_abi::service::Service1;
use rosterd_accounts::Accounts;
use rosterd_plugin::{Error, FieldError, Result};
use rosterd_store::{Access, Store};
use tokio::sync::watch;

use crate::{
    Config, Plugins,
    abi::{self, Context, Launch, protocol::Instance, service::Service},
    config::{Address, Feature},
    connection::Served,
    listener::Listener,
    socket::{Stream, group_id},
};

/// A feature that has started, and is not listening yet.
pub struct Started {
    pub feature: Feature,
    kind: Kind,
}

enum Kind {
    Protocol(Instance),
    Service(Service),
}

/// Starts an instance of each feature in the configuration.
pub fn start(
    config: &Config,
    plugins: &Plugins,
    store: &Store,
    accounts: &Accounts,
) -> Result<Vec<Started>> {
    let start = |feature: Feature| {
        let at = |key| move |error: Error| FieldError::from(error).within(key);
        let plugin = plugins.find(&feature.name).map_err(at("name"))?;
        let (protocol, service) =
            (plugin.table().map_err(at("name"))?, plugin.table::<Service1>().map_err(at("name"))?);
        if feature.is_open_to_all()
            && service.is_none_or(|service| service.flags & Service1::PUBLIC == 0)
        {
            return Err(at("listen")(Error::invalid(
                "a listener beyond loopback needs allow_from",
            )));
        }
        feature
            .group
            .as_deref()
            .map(group_id)
            .transpose()
            .map_err(Error::from)
            .map_err(at("group"))?;
        let store =
            store.with_access(Access { read_only: feature.read_only, secrets: feature.secrets });
        let launch = Launch {
            host: abi::feature_host(Context { store, accounts: accounts.clone() }),
            settings: &feature.settings,
            tcp: if let Address::Tcp(address) = feature.listen.0 { Some(address) } else { None },
            folder: &config.folder,
        };
        let kind = match (service, protocol) {
            (Some(table), _) => Kind::Service(Service::start(table, &launch)?),
            (_, Some(table)) => Kind::Protocol(Instance::start(table, &launch)?),
            _ => {
                return Err(at("name")(Error::invalid(format!(
                    "{} ({plugin}) is not a feature plugin",
                    feature.name
                ))));
            }
        };
        Ok(Started { feature, kind })
    };
    let located = |(feature, number): (_, u32)| {
        start(feature).map_err(|e| config.locate(&e.within(&number.to_string()).within("plugins")))
    };
    config.features()?.into_iter().zip(1..).map(located).collect()
}

impl Started {
    /// Serves the listener's clients until `stop`, and then waits for those that are left.
    pub async fn listen(self, mut listener: Listener, mut stop: watch::Receiver<bool>) {
        let this = Arc::new(self);
        loop {
            let (stream, place) = tokio::select! {
                client = listener.accept() => client,
                _ = stop.wait_for(|stop| *stop) => break,
            };
            let (this, stop) = (Arc::clone(&this), stop.clone());
            tokio::spawn(async move {
                if let Err(error) = this.serve(stream, stop).await {
                    let level = if error.raw_os_error().is_some() {
                        log::Level::Debug
                    } else {
                        log::Level::Warn
                    };
                    log::log!(level, "a client of {} was cut off: {error}", this.feature.listen.0);
                }
                drop(place);
            });
        }
        if let Kind::Service(service) = &this.kind {
            service.drain();
        }
        listener.close().await;
    }

    async fn serve(&self, stream: Stream, stop: watch::Receiver<bool>) -> io::Result<()> {
        let served =
            |instance| Served { instance, idle_timeout: self.feature.idle_timeout(), stop };
        match (&self.kind, stream) {
            (Kind::Protocol(instance), Stream::Unix(stream)) => {
                return served(instance).run(stream, None).await;
            }
            (Kind::Protocol(instance), Stream::Tcp(stream, peer)) => {
                return served(instance).run(stream, Some(peer)).await;
            }
            (Kind::Service(service), Stream::Unix(stream)) => {
                service.serve(stream.into_std()?.into()).await
            }
            (Kind::Service(service), Stream::Tcp(stream, _)) => {
                service.serve(stream.into_std()?.into()).await
            }
        }
        Ok(())
    }
}
