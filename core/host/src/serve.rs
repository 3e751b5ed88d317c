//! The life of a server: start, listen, and stop cleanly.

use std::{sync::Arc, time::Duration};

use rosterd_abi::protocol::Protocol1;
use rosterd_plugin::{Error, ErrorKind, FieldError, Result};
use rosterd_store::{Access, Store};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

use crate::{
    Config, Create, Plugins,
    abi::{self, protocol::Instance},
    config::{Address, Feature},
    connection::Served,
    listener::{Listener, Stream, group_id},
    state::State,
    stores,
};

/// How long requests that are under way get to finish.
const DRAIN: Duration = Duration::from_secs(6);

/// Starts an instance of each feature, with nothing listening yet.
fn start(config: &Config, plugins: &Plugins, store: &Store) -> Result<Vec<(Feature, Instance)>> {
    let start = |feature: &Feature| {
        let table = plugins.find(&feature.name).and_then(|plugin| {
            let not_a_feature =
                || Error::invalid(format!("{} ({plugin}) is not a feature plugin", feature.name));
            plugin.table::<Protocol1>()?.ok_or_else(not_a_feature)
        });
        let table = table.map_err(|error| FieldError::from(error).within("name"))?;
        if feature.is_open_to_all() {
            return Err(FieldError::from(Error::invalid(
                "a listener beyond loopback needs allow_from",
            ))
            .within("listen"));
        }
        feature
            .group
            .as_deref()
            .map(group_id)
            .transpose()
            .map_err(|error| FieldError::from(Error::from(error)).within("group"))?;
        let store =
            store.with_access(Access { read_only: feature.read_only, secrets: feature.secrets });
        let tcp = matches!(feature.listen.0, Address::Tcp(_));
        Instance::start(table, abi::feature_host(abi::Context { store }), &feature.settings, tcp)
    };
    let started = config.features()?.into_iter().zip(1..).map(|(feature, number): (_, u32)| {
        let instance = start(&feature)
            .map_err(|error| config.locate(&error.within(&number.to_string()).within("plugins")))?;
        Ok((feature, instance))
    });
    started.collect()
}

/// Checks the configuration, the plugins and the stores, and changes nothing. Gives each store's
/// name and whether it answers.
pub fn check(config: &Config, plugins: &Plugins) -> Result<Vec<(String, Result<()>)>> {
    plugins.names()?.iter().try_for_each(|name| plugins.find(name)?.extensions().map(drop))?;
    let store = stores::open_store(config, plugins, Create::Never)?;
    let checked = start(config, plugins, &store).map(|_| store.check());
    store.close();
    checked
}

/// Serves until SIGTERM or SIGINT.
pub fn serve(config: &Config, plugins: &Plugins) -> Result<()> {
    // A mistake in the configuration should leave no store or state behind.
    start(config, plugins, &stores::open_store(config, plugins, Create::Never)?)?;
    raise_file_limit();
    let state = Arc::new(State::lock(&config.state_dir)?);
    let store = stores::open_served(config, plugins, &state)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("socket").build()?;
    let served = runtime.block_on(run(config, plugins, &store));
    runtime.shutdown_background();
    store.close();
    served.inspect(|()| log::info!("stopped"))
}

fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

async fn run(config: &Config, plugins: &Plugins, store: &Store) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With a handler, a file that reaches its size limit is an error to the writer, not the end.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    let started = start(config, plugins, store)?;
    // A URL that is wrong stops the start. A store that is away, or slow to say so, does not.
    let errors =
        tokio::time::timeout(Duration::from_millis(500), store.polled()).await.unwrap_or_default();
    errors.into_iter().find(|error| error.kind() == ErrorKind::Invalid).map_or(Ok(()), Err)?;
    let (stop, mut listeners) = (watch::Sender::new(false), JoinSet::new());
    for (feature, instance) in started {
        let listener = Listener::bind(&feature)?;
        log::info!("{} listens on {}", feature.name, listener.address());
        let served =
            Served { instance, idle_timeout: feature.idle_timeout(), stop: stop.subscribe() };
        listeners.spawn(listen(listener, Arc::new(served)));
    }
    log::info!("ready");
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    stop.send_replace(true);
    drop(tokio::time::timeout(DRAIN, listeners.join_all()).await);
    Ok(())
}

async fn listen(mut listener: Listener, served: Arc<Served>) {
    let mut stop = served.stop.clone();
    loop {
        let (stream, place) = tokio::select! {
            client = listener.accept() => client,
            _ = stop.wait_for(|stop| *stop) => break,
        };
        let served = Arc::clone(&served);
        tokio::spawn(async move {
            let ended = match stream {
                Stream::Unix(stream) => served.run(stream, None).await,
                Stream::Tcp(stream, peer) => served.run(stream, Some(peer)).await,
            };
            if let Err(error) = ended {
                let level = if error.raw_os_error().is_some() {
                    log::Level::Debug
                } else {
                    log::Level::Warn
                };
                log::log!(level, "a client was cut off: {error}");
            }
            drop(place);
        });
    }
    listener.close().await;
}
