//! `check`: the configuration, the plugins, the stores and what is in them.

use std::{io::Write, thread};

use rosterd_host::{Config, Finding, Plugins};
use rosterd_plugin::{Error, Result, backend::misnamed_record};
use rosterd_store::Store;

use crate::{
    exit::{Ended, Out, Stop},
    inspect::last_error,
    progress,
};

pub fn run(config: &Config, plugins: &Plugins, with_data: bool, out: &mut Out) -> Ended {
    rosterd_host::check(config, plugins, |store| {
        check_stores(store, out)?;
        if with_data { check_data(config, store, out) } else { Ok(()) }
    })?
}

fn check_stores(store: &Store, out: &mut Out) -> Ended {
    let stores = store.check();
    writeln!(out, "ok\tconfiguration and plugins")?;
    for (name, checked) in &stores {
        writeln!(out, "{}\t{name}", if checked.is_ok() { "ok" } else { "FAILED" })?;
    }
    last_error(stores.into_iter().filter_map(|(_, checked)| checked.err()))
}

/// Lists the problems. The indexes are compared meanwhile, since that too reads most of the store.
fn check_data(config: &Config, store: &Store, out: &mut Out) -> Ended {
    let bar = progress::records("checked", None);
    let mut problems = 0;
    let (listed, repaired) = thread::scope(|scope| {
        let repair = scope.spawn(|| futures_executor::block_on(store.repair_indexes()));
        let report = |findings: Vec<Finding>| -> Ended {
            if findings.is_empty() {
                return Ok(());
            }
            problems += findings.len() as u64;
            Ok(bar.suspend(|| print(&findings, out))?)
        };
        let listed = rosterd_host::check_data(config, store, |records| bar.inc(records), report);
        bar.set_message("comparing the indexes with");
        let panicked = |_| Err(Error::unavailable("the comparison of the indexes failed"));
        (listed, repair.join().unwrap_or_else(panicked))
    });
    bar.finish_and_clear();
    match listed {
        // Problems were found even if nobody reads them all.
        Ok(()) | Err(Stop::OutputClosed) => {}
        Err(stop) => return Err(stop),
    }
    report_repair(repaired)?;
    if problems > 0 {
        return Err(Stop::No(rosterd_host::check_summary(problems, bar.position())));
    }
    Ok(writeln!(out, "ok\t{}", progress::count(bar.position(), "record"))?)
}

fn print(findings: &[Finding], out: &mut Out) -> std::io::Result<()> {
    for finding in findings {
        writeln!(out, "{finding}")?;
    }
    out.flush()
}

fn report_repair(repaired: Result<u64>) -> Result<()> {
    match repaired {
        Ok(0) => {}
        Ok(1) => log::info!("corrected 1 entry of the indexes"),
        Ok(entries) => log::info!("corrected {entries} entries of the indexes"),
        // That record is among the problems.
        Err(error) if misnamed_record(&error).is_some() => {
            log::warn!("the indexes cannot be corrected while a record needs a new name");
        }
        Err(error) => return Err(error.at("the indexes are not corrected")),
    }
    Ok(())
}
