//! `hooks`: for each event, runs a program, posts to a URL or ends the user's sessions in Dovecot.
//!
//! Each hook has its own subscription and its own job, so a slow one holds up no other.

mod delivery;
mod kick;
mod post;
mod program;
mod settings;
mod suspensions;

use std::path::Path;

use rosterd_plugin::{Host, Result, Task};
use settings::Settings;

rosterd_plugin::export_task!(hooks, Hooks);

struct Hooks;

impl Task for Hooks {
    type Settings = Settings;

    fn check_settings(settings: Settings, folder: &Path) -> Result<()> {
        settings.into_hooks(folder).map(drop)
    }

    fn start(host: Host, settings: Settings, folder: &Path) -> Result<Self> {
        for hook in settings.into_hooks(folder)? {
            let events = host.subscribe_to(&hook.event)?;
            host.spawn(async move {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(hook.deliver_all(host, events));
                // The lookup of a host's name cannot be cancelled, and must not hold up the stop.
                runtime.shutdown_background();
                Ok(())
            })?;
        }
        Ok(Self)
    }
}
