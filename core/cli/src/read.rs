//! The commands that read. Whatever may be large is printed a page at a time.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, Write},
    os::unix::ffi::OsStrExt,
};

use indicatif::ProgressBar;
use rosterd_plugin::{Error, Event, Key, Lookup, Node, Path, Pattern, json};
use rosterd_store::Store;
use serde::Serialize;

use crate::{
    args::Read,
    exit::{Ended, Out, Stop, absent},
    progress,
};

pub async fn run(command: Read, store: &Store, out: &mut Out) -> Ended {
    match command {
        Read::Get { path, json } => {
            let Some(key) = path.key() else { return get_records(store, &path, json, out).await };
            let record = store.raw_record(&key)?.found();
            let node = record.as_ref().and_then(|record| record.get(path.fields()));
            print(node.ok_or_else(|| absent(&path))?, json, out)
        }
        Read::Ls { path } => list(store, &path, out).await,
        Read::Sum { pattern, by } => sum(store, &pattern, by, out).await,
        Read::Find { pattern, value } => {
            find(store, &pattern, value.as_deref().map(OsStrExt::as_bytes), out).await
        }
        Read::Watch { path } => watch(store, &path, out).await,
        Read::Export { path } => export(store, &path, out).await,
    }
}

/// Prints a value as it is and a subtree as YAML, or either of them as JSON.
pub fn print(node: &Node, as_json: bool, out: &mut Out) -> Ended {
    if as_json {
        writeln!(out, "{}", json::to_string(node))?;
    } else if let Some(value) = node.value() {
        out.write_all(value)?;
        writeln!(out)?;
    } else {
        out.write_all(yaml(node)?.as_bytes())?;
    }
    Ok(())
}

fn yaml(value: &impl Serialize) -> Ended<String> {
    Ok(crate::yaml::to_string(value)?)
}

fn quoted(text: &str) -> String {
    json::to_string(&text.into())
}

/// Prints one line of an export.
fn write_line(path: &Path, node: &Node, out: &mut Out) -> Ended {
    Ok(writeln!(out, r#"{{"path":{},"value":{}}}"#, quoted(path.as_str()), json::to_string(node))?)
}

/// Visits the records at or below `scope`, and gives the key of the last. `visit` gets the
/// previous record's key, and then the record's own key and content.
async fn each_record(
    store: &Store,
    scope: &Path,
    mut visit: impl FnMut(Option<&Key>, &Key, &Node) -> Ended,
) -> Ended<Option<Key>> {
    let mut last = None;
    loop {
        let page = store.records(scope, last.as_ref()).await?;
        if page.is_empty() {
            return Ok(last);
        }
        for (key, record) in page {
            visit(last.as_ref(), &key, &record)?;
            last = Some(key);
        }
    }
}

/// Prints a collection or the whole tree, a record at a time.
async fn get_records(store: &Store, scope: &Path, as_json: bool, out: &mut Out) -> Ended {
    let whole_tree = scope.depth() == 0;
    let last = each_record(store, scope, |previous, key, record| {
        let opens_collection =
            whole_tree && previous.is_none_or(|previous| previous.collection() != key.collection());
        if as_json {
            print_json_member(key, record, previous.is_none(), opens_collection, out)
        } else if whole_tree {
            print_nested_yaml(key, record, opens_collection, out)
        } else {
            Ok(out.write_all(yaml(&BTreeMap::from([(key.name(), record)]))?.as_bytes())?)
        }
    });
    let is_empty = last.await?.is_none();
    if is_empty && !whole_tree {
        return Err(absent(scope));
    }
    if is_empty {
        writeln!(out, "{{}}")?;
    } else if as_json {
        writeln!(out, "{}", if whole_tree { "}}" } else { "}" })?;
    }
    Ok(())
}

fn print_json_member(
    key: &Key,
    record: &Node,
    is_first: bool,
    opens_collection: bool,
    out: &mut Out,
) -> Ended {
    let before = if is_first {
        "{"
    } else if opens_collection {
        "},"
    } else {
        ","
    };
    write!(out, "{before}")?;
    if opens_collection {
        write!(out, "{}:{{", quoted(key.collection()))?;
    }
    write!(out, "{}:{}", quoted(key.name()), json::to_string(record))?;
    Ok(())
}

/// Prints a record indented below its collection. The YAML library writes only whole documents, so
/// each part is written with a placeholder for the other, which is then cut off.
fn print_nested_yaml(key: &Key, record: &Node, opens_collection: bool, out: &mut Out) -> Ended {
    if opens_collection {
        let heading = yaml(&BTreeMap::from([(key.collection(), 0)]))?;
        writeln!(out, "{}", heading.trim_end_matches(" 0\n"))?;
    }
    let nested = yaml(&BTreeMap::from([("_", BTreeMap::from([(key.name(), record)]))]))?;
    out.write_all(nested.trim_start_matches("_:\n").as_bytes())?;
    Ok(())
}

async fn list(store: &Store, path: &Path, out: &mut Out) -> Ended {
    let mut after = String::new();
    loop {
        let mut names =
            store.list(path, &after, usize::MAX).await?.found().ok_or_else(|| absent(path))?;
        for name in &names {
            writeln!(out, "{name}")?;
        }
        let Some(last) = names.pop() else { return Ok(()) };
        after = last;
    }
}

async fn sum(store: &Store, pattern: &Pattern, by: Option<usize>, out: &mut Out) -> Ended {
    for (name, total) in store.sum(pattern, by).await? {
        match by {
            Some(_) => writeln!(out, "{name}\t{total}")?,
            None => writeln!(out, "{total}")?,
        }
    }
    Ok(())
}

async fn find(store: &Store, pattern: &Pattern, value: Option<&[u8]>, out: &mut Out) -> Ended {
    let mut after = None;
    let mut found_any = false;
    loop {
        let page = store.find(pattern, value, after.as_ref()).await?;
        found_any |= !page.matches.is_empty();
        for found in &page.matches {
            writeln!(out, "{}", found.path)?;
        }
        after = page.next;
        if after.is_none() {
            return if found_any {
                Ok(())
            } else {
                Err(Stop::No(format!("nothing matches {pattern}")))
            };
        }
    }
}

async fn export(store: &Store, scope: &Path, out: &mut Out) -> Ended {
    if scope.depth() > 2 {
        return Err(
            Error::invalid(format!("{scope} is a field: an export holds whole records")).into()
        );
    }
    let bar = if std::io::stdout().is_terminal() {
        ProgressBar::hidden()
    } else {
        progress::records("exported", None)
    };
    let last = each_record(store, scope, |_, key, record| {
        bar.inc(1);
        write_line(&key.path(), record, out)
    });
    let is_empty = last.await?.is_none();
    if scope.depth() > 0 {
        return if is_empty { Err(absent(scope)) } else { Ok(()) };
    }
    // The marks come last, so that a user who is deleted meanwhile has a record or a mark.
    store.each_mark_of_used_name(|key, mark| write_line(&key.path(), mark, out)).await
}

async fn watch(store: &Store, scope: &Path, out: &mut Out) -> Ended {
    let mut watch = store.watch(scope).await?;
    log::info!("watching {scope}");
    loop {
        let (path, what) = match watch.next().await {
            Event::Changed(path) => match store.get(&path).await {
                Ok(Lookup::Found(node)) => {
                    write_line(&path, &node, out)?;
                    out.flush()?;
                    continue;
                }
                // The deletion is the next event.
                Ok(Lookup::Absent) => continue,
                Err(_) => (path, "resync"),
            },
            Event::Deleted(path) => (path, "deleted"),
            Event::Resync => (scope.clone(), "resync"),
        };
        writeln!(out, r#"{{"path":{},"{what}":true}}"#, quoted(path.as_str()))?;
        out.flush()?;
    }
}
