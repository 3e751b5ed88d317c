//! The life of a server: its start, its signals, and what it tells systemd.

use std::{sync::Arc, thread, time::Duration};

use listenfd::ListenFd;
use rosterd_admin::{Importer, Server};
use rosterd_plugin::Result;
use rosterd_store::Store;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use sd_notify::NotifyState;
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};

use crate::{
    Config, Plugins,
    for_admins::ForAdmins,
    running::{DRAIN, Running, dry_run},
    socket::Socket,
    state::State,
    status,
};

const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(4);

/// Checks the configuration and the plugins, and changes nothing. If they are right, `then` gets the
/// store.
pub fn check<T>(config: &Config, plugins: &Plugins, then: impl FnOnce(&Store) -> T) -> Result<T> {
    for name in plugins.names()? {
        plugins.find(&name)?.extensions()?;
    }
    dry_run(config, plugins, then)
}

/// Serves until SIGTERM or SIGINT. `plugins` are without the configuration's own folders, which a
/// reload can change. `release_memory` is called every few seconds, to let the program's allocator give
/// free memory back to the system.
pub fn serve(
    config: Config,
    plugins: &Plugins,
    importer: Arc<dyn Importer>,
    release_memory: fn(),
) -> Result<()> {
    // This comes first, since it changes the environment, which is safe only while there is one thread.
    let passed = ListenFd::from_env();
    // A mistake in the configuration should leave no store or state behind.
    dry_run(&config, &plugins.with_folders_of(&config), |_| ())?;
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let state = Arc::new(State::lock(&config.state_dir)?);
    let (status_sender, status_requests) = mpsc::channel(16);
    let for_admins = Arc::new(ForAdmins::new(&config, status_sender.clone(), importer)?);
    let with_tasks = Arc::clone(&for_admins);
    thread::Builder::new().name("memory".into()).spawn(move || {
        loop {
            thread::sleep(RELEASE_MEMORY_EVERY);
            with_tasks.tasks().forget_old();
            release_memory();
        }
    })?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("socket").build()?;
    let served = runtime.block_on(async {
        let mut running =
            Running::new(config, plugins, state, Socket::inherit(passed)?, for_admins)?;
        let served = run(&mut running, status_sender, status_requests).await;
        _ = sd_notify::notify(&[NotifyState::Stopping]);
        running.stop(DRAIN).await;
        served
    });
    runtime.shutdown_background();
    served.inspect(|()| log::info!("stopped"))
}

async fn run(
    running: &mut Running,
    status_sender: mpsc::Sender<oneshot::Sender<Value>>,
    mut status_requests: mpsc::Receiver<oneshot::Sender<Value>>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // SIGXFSZ would kill the process. With a handler, a write beyond the size limit only fails.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let _status_listeners = status::serve(&running.config, &status_sender)?;
    running.start().await?;
    log::info!("ready");
    _ = sd_notify::notify(&[NotifyState::Ready]);
    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            Some(reply) = status_requests.recv() => drop(reply.send(status::gather(running))),
            _ = hangup.recv() => match running.reload().await {
                Ok(()) => log::info!("reloaded the configuration"),
                // The stores were changed, and then the features did not start on them.
                Err(error) if running.stopped => return Err(error),
                Err(error) => log::error!("the configuration is not reloaded: {error}"),
            },
        }
    }
}
