//! The life of a server: start, listen, and stop cleanly.

use std::{sync::Arc, time::Duration};

use rosterd_accounts::Accounts;
use rosterd_plugin::{ErrorKind, Result};
use rosterd_store::Store;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

use crate::{Config, Create, Plugins, features, listener::Listener, state::State, stores};

/// How long requests that are under way get to finish.
const DRAIN: Duration = Duration::from_secs(6);

/// Starts and stops each feature, on a store that is not opened for it.
fn rehearse(config: &Config, plugins: &Plugins) -> Result<Store> {
    let store = stores::open_store(config, plugins, Create::Never)?;
    features::start(config, plugins, &store, &Accounts::new(store.clone())?)?;
    Ok(store)
}

/// Checks the configuration, the plugins and the stores, and changes nothing. Gives each store's
/// name and whether it answers.
pub fn check(config: &Config, plugins: &Plugins) -> Result<Vec<(String, Result<()>)>> {
    plugins.names()?.iter().try_for_each(|name| plugins.find(name)?.extensions().map(drop))?;
    let store = rehearse(config, plugins)?;
    let checked = store.check();
    store.close();
    Ok(checked)
}

/// Serves until SIGTERM or SIGINT.
pub fn serve(config: &Config, plugins: &Plugins) -> Result<()> {
    // A mistake in the configuration should leave no store or state behind.
    rehearse(config, plugins)?.close();
    raise_file_limit();
    let state = Arc::new(State::lock(&config.state_dir)?);
    let store = stores::open_served(config, plugins, &state)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("socket").build()?;
    let accounts = Accounts::new(store.clone())?;
    let served = runtime.block_on(run(config, plugins, &store, &accounts));
    runtime.shutdown_background();
    accounts.close();
    store.close();
    served.inspect(|()| log::info!("stopped"))
}

fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

async fn run(config: &Config, plugins: &Plugins, store: &Store, accounts: &Accounts) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With a handler, a file that reaches its size limit is an error to the writer, not the end.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    let started = features::start(config, plugins, store, accounts)?;
    // A URL that is wrong stops the start. A store that is away, or slow to say so, does not.
    let errors =
        tokio::time::timeout(Duration::from_millis(500), store.polled()).await.unwrap_or_default();
    errors.into_iter().find(|error| error.kind() == ErrorKind::Invalid).map_or(Ok(()), Err)?;
    let (stop, mut listeners) = (watch::Sender::new(false), JoinSet::new());
    for started in started {
        let listener = Listener::bind(&started.feature)?;
        log::info!("{} listens on {}", started.feature.name, listener.address());
        listeners.spawn(started.listen(listener, stop.subscribe()));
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
