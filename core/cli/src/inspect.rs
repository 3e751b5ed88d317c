//! The commands that look at a set-up: `check`, `plugin list` and `plugin test`.

use std::io::Write;

use rosterd_host::{Config, Plugins};
use rosterd_plugin::backend::Open;

use crate::exit::{Ended, Out, Stop};

pub fn check(config: &Config, plugins: &Plugins, out: &mut Out) -> Ended {
    let stores = rosterd_host::check(config, plugins)?;
    writeln!(out, "ok\tconfiguration and plugins")?;
    for (name, checked) in &stores {
        writeln!(out, "{}\t{name}", if checked.is_ok() { "ok" } else { "FAILED" })?;
    }
    last_error(stores.into_iter().filter_map(|(_, checked)| checked.err()))
}

pub fn list_plugins(plugins: &Plugins, out: &mut Out) -> Ended {
    let mut errors = Vec::new();
    for name in plugins.names()? {
        match plugins.find(&name).and_then(|plugin| Ok((plugin.extensions()?, plugin))) {
            Ok((extensions, plugin)) => {
                writeln!(out, "{name:<14} {:<12} {plugin}", extensions.join(","))?
            }
            Err(error) => errors.push(error),
        }
    }
    last_error(errors.into_iter())
}

/// Logs each error but the last, which ends the command.
fn last_error(errors: impl Iterator<Item = rosterd_plugin::Error>) -> Ended {
    let last = errors.reduce(|earlier, later| {
        log::error!("{earlier}");
        later
    });
    last.map_or(Ok(()), |error| Err(error.into()))
}

pub fn test_backend(plugins: &Plugins, url: &str, out: &mut Out) -> Ended {
    let (mut passed, mut failed, mut printed) = (0, 0, Ok(()));
    let opener = |options: &Open, deadline| rosterd_host::open_backend(plugins, options, deadline);
    let report = |name: &str, result: rosterd_plugin::Result<()>| {
        *if result.is_ok() { &mut passed } else { &mut failed } += 1;
        let line = result
            .map_or_else(|error| format!("FAILED\t{name}: {error}"), |()| format!("ok\t{name}"));
        printed = writeln!(out, "{line}").and_then(|()| out.flush());
    };
    rosterd_conformance::run(url, &opener, report)
        .map_err(|error| error.at(rosterd_host::redact(url)))?;
    if failed > 0 {
        return Err(Stop::No(format!("{failed} of {} checks failed", passed + failed)));
    }
    Ok(printed.and_then(|()| writeln!(out, "all {passed} checks passed"))?)
}
