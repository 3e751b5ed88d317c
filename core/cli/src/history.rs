//! `history` and `undo`.

use std::io::Write;

use clap::Args;
use jiff::Timestamp;
use rosterd_accounts::Suspension;
use rosterd_history::{Entry, Id, Shown};
use rosterd_plugin::{Error, Lookup, Node, Path, Pattern, json};
use rosterd_store::Store;

use crate::{
    exit::{Ended, Out, Stop},
    progress, web_sessions,
};

#[derive(Args)]
pub struct Options {
    /// Only the changes at or below this path, which may have wildcards
    #[arg(default_value = "/")]
    path: Pattern,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Print each change as it commits, from any instance, and no older one unless --since is given
    #[arg(long)]
    follow: bool,
    /// Only the changes from this time on: 2030-01-31, 2030-01-31T12:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    since: Option<Timestamp>,
}

#[derive(Args)]
pub struct Undo {
    /// The change, as `rosterd history` names it
    id: Id,
    /// Also bring back a password or other credential that the change replaced or removed
    #[arg(long)]
    credentials: bool,
}

/// Reads a date, or an age such as `90d` as the time that long ago.
pub fn time_or_age(text: &str) -> Result<Timestamp, Error> {
    // As Unix time, such a number would be in the 1970s.
    if text.parse::<u32>().is_ok_and(|number| (1..100_000_000).contains(&number)) {
        return Err(Error::invalid("an age needs its unit, such as 2h, 30d or 1y"));
    }
    match humantime::parse_duration(text) {
        Ok(age) => Ok(Timestamp::now().saturating_sub(age).unwrap_or(Timestamp::MIN)),
        Err(_) => rosterd_check::parse_date(text)
            .map_err(|error| Error::invalid(format!("{error}, or an age such as 2h, 30d or 1y"))),
    }
}

pub async fn list(options: &Options, store: &Store, out: &mut Out) -> Ended {
    let scope = options.path.prefix();
    if let Some(collection) = scope.collection() {
        store.check_writable(&collection)?;
    }
    refuse_file_store(store, &scope)?;
    if options.follow {
        return follow(options, store, out).await;
    }
    let mut history = store.history(&scope, options.since)?;
    let mut has_found_any = false;
    while let Some(entry) = history.next().await? {
        for change in entry.changes.iter().rev() {
            for shown in change.shown_at(&options.path, store.schema()) {
                print(&entry, &shown, options.json, out)?;
                has_found_any = true;
            }
        }
    }
    if !has_found_any {
        log::info!("no change to {} is on record", options.path);
    }
    Ok(())
}

fn refuse_file_store(store: &Store, scope: &Path) -> Ended {
    if store.is_only_in_files(scope)? {
        return Err(Stop::No("a file store keeps no history: a server logs its changes".into()));
    }
    Ok(())
}

async fn follow(options: &Options, store: &Store, out: &mut Out) -> Ended {
    let mut watch = store.watch_history(&options.path.prefix(), options.since).await?;
    log::info!("following the history of {}", options.path);
    loop {
        for entry in watch.next().await {
            for change in &entry.changes {
                for shown in change.shown_at(&options.path, store.schema()) {
                    print(&entry, &shown, options.json, out)?;
                }
            }
        }
        out.flush()?;
    }
}

fn print(entry: &Entry, shown: &Shown, as_json: bool, out: &mut Out) -> Ended {
    let Entry { id, time, actor, .. } = entry;
    if !as_json {
        let undoes = entry.undoes.map(|id| format!(" (undoing {id})")).unwrap_or_default();
        return Ok(writeln!(out, "{id}  {time:.0}  {actor}{undoes}  {shown}")?);
    }
    let [actor, path] = [actor, shown.path.as_str()].map(|text| json::to_string(&text.into()));
    let value = |node: &Option<Node>| node.as_ref().map_or("null".into(), json::to_string);
    let (old, new) = (value(&shown.old), value(&shown.new));
    let undoes = entry.undoes.map(|id| format!(r#","undoes":"{id}""#)).unwrap_or_default();
    Ok(writeln!(
        out,
        r#"{{"id":"{id}","time":"{time:.6}","actor":{actor},"path":{path},"old":{old},"new":{new}{undoes}}}"#
    )?)
}

/// Names the id of a command that has changed many records.
pub fn tell_how_to_undo(store: &Store) {
    if let Some(id) = store.actor().id() {
        log::info!("`rosterd undo {id}` takes this back");
    }
}

pub async fn undo(options: &Undo, store: &Store, out: &mut Out) -> Ended {
    let id = options.id;
    refuse_file_store(store, &Path::root())?;
    let bar = progress::records("undid", None);
    let mut printed = Ok(());
    let undone = store.undo(id, options.credentials, |batch| {
        bar.inc(batch.records);
        for kept in &batch.kept {
            if printed.is_ok() {
                printed = bar.suspend(|| writeln!(out, "kept {kept}"));
            }
        }
    });
    let undone = undone.await;
    bar.finish_and_clear();
    let undone = undone.map_err(|error| match bar.position() {
        0 => error,
        count => error.at(format_args!("stopped after {count} records; run it again to go on")),
    })?;
    let Lookup::Found(summary) = undone else {
        return Err(Stop::No(format!("the history has no change {id}; it may be too old")));
    };
    web_sessions::end_after(Suspension::OF_ANYBODY, store).await?;
    printed?;
    out.flush()?;
    match summary.id {
        Some(own) if summary.records > 0 => {
            let records = progress::count(summary.records, "record");
            let option = if summary.has_taken_credential { " --credentials" } else { "" };
            log::info!("took {id} back in {records}; `rosterd undo {own}{option}` makes it again");
            Ok(())
        }
        _ if summary.records > 0 => Ok(()),
        _ if summary.kept > 0 => Err(Stop::No(format!("nothing of {id} was taken back"))),
        _ => Err(Stop::No(format!("{id} has been taken back already"))),
    }
}
