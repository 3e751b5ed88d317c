//! The commands that make one write.

use std::{
    ffi::OsString,
    io::{IsTerminal, Read as _, Write as _},
    os::unix::ffi::OsStringExt,
};

use rosterd_accounts::Suspension;
use rosterd_plugin::{
    Declined, Error, Key, Lookup, Outcome, Path, Step, Write, fields::Index, json, limits,
    parse_flag,
};
use rosterd_store::Store;

use crate::{
    args::{Change, Set},
    exit::{Ended, Out, Stop, absent},
    progress, question, web_sessions,
};

/// The question before a collection is deleted counts this many of its records.
const COUNTED_RECORDS: usize = 1000;

pub async fn run(command: Change, store: &Store, out: &mut Out) -> Ended {
    let is_counter = matches!(command, Change::Add { .. } | Change::Take { .. });
    let is_delete = matches!(command, Change::Del { .. });
    let is_set = matches!(command, Change::Set(_));
    let (path, write) = match command {
        Change::Set(set) => (set.path.clone(), set_write(set)?),
        Change::Del { path, yes } => {
            if path.depth() == 1 && !yes {
                confirm_deleting(store, &path).await?;
            }
            (path.clone(), Write::new().delete(path))
        }
        Change::Mv { from, to } => (from.clone(), Write::new().rename(from, to)),
        Change::Add { path, delta } => (path.clone(), Write::new().add(path, delta)),
        Change::Take { path, amount } => (path.clone(), Write::new().take(path, amount)),
    };
    let suspension = Suspension::by([&write]);
    let outcome = match path.key() {
        Some(key) if is_set => write_and_tell_if_new(store, &key, write).await?,
        _ => store.write(write).await?,
    };
    match outcome {
        Outcome::Done(numbers) if is_counter => Ok(writeln!(out, "{}", numbers[0])?),
        Outcome::Done(numbers) if is_delete && numbers == [0] => Err(absent(&path)),
        Outcome::Done(_) => {
            web_sessions::end_after(suspension, store).await?;
            if is_set && has_relayed_users(store, &path).await {
                log::warn!("the domain is a relay, so its users get no more mail on this server");
            }
            Ok(())
        }
        Outcome::Declined(Declined::Absent) => {
            match path.key() {
                // A counter's fields are made as needed, so it is the record that is absent.
                Some(key) if is_counter => Err(absent(&key.path())),
                _ => Err(absent(&path)),
            }
        }
        Outcome::Declined(Declined::Mismatch) => {
            Err(Stop::No(format!("{path} does not hold that value")))
        }
        Outcome::Declined(Declined::TooFew) => Err(Stop::No(format!("{path} holds too little"))),
    }
}

/// Makes a write, and says so if that creates its record, which may be a slip in the name.
async fn write_and_tell_if_new(store: &Store, key: &Key, write: Write) -> Ended<Outcome> {
    let mut if_it_exists = Write::new().if_present(key.path());
    if_it_exists.steps.extend(write.steps.iter().cloned());
    if let done @ Outcome::Done(_) = store.write(if_it_exists).await? {
        return Ok(done);
    }
    let outcome = store.write(write).await?;
    // A `null` that stands for no value creates nothing.
    if matches!(outcome, Outcome::Done(_)) && matches!(store.raw_record(key), Ok(Lookup::Found(_)))
    {
        log::info!("created {key}");
    }
    Ok(outcome)
}

/// Whether `path` is a domain or its `relay`, and that domain is a relay with users. A backup MX may
/// list its users on purpose, so this is worth only a warning, and a failed read gives none.
async fn has_relayed_users(store: &Store, path: &Path) -> bool {
    let Some(domain) = path.key().filter(|key| key.collection() == "domains") else { return false };
    if path.fields().any(|field| field != "relay") {
        return false;
    }
    let Ok(relay) = domain.path().child("relay") else { return false };
    let Ok(Lookup::Found(flag)) = store.get(&relay).await else { return false };
    if flag.value().map(parse_flag) != Some(Ok(true)) {
        return false;
    }
    let users = store.lookup(Index::UsersOfDomain, domain.name(), "").await;
    users.is_ok_and(|page| !page.records.is_empty())
}

/// On a terminal, asks whether a whole collection is to go.
async fn confirm_deleting(store: &Store, collection: &Path) -> Ended {
    if !std::io::stdin().is_terminal() {
        return Ok(());
    }
    let first = store.list(collection, "", COUNTED_RECORDS).await?.found();
    let count = first.ok_or_else(|| absent(collection))?.len();
    let at_least = if count == COUNTED_RECORDS { "at least " } else { "" };
    let records = progress::count(count as u64, "record");
    question::confirm_deleting(&format!("all of {collection}, with {at_least}{records}"))
}

fn set_write(Set { path, value, json, old, .. }: Set) -> Ended<Write> {
    let step = match (value, json.map(OsString::into_vec)) {
        (Some(value), _) => Step::Set(value.into_vec()),
        (_, Some(text)) if text == b"-" => {
            let text = read_stdin(limits::FILE_STORE)?;
            Step::Replace(json::parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?)
        }
        (_, Some(text)) => Step::Replace(json::parse(&text)?),
        _ => Step::Set(read_stdin(limits::RECORD)?),
    };
    let write = match old {
        Some(old) => Write::new().if_value(path.clone(), old.into_vec()),
        None => Write::new(),
    };
    Ok(write.typed(path, step))
}

pub fn read_stdin(limit: usize) -> Ended<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(
            Error::invalid(format!("standard input is over the limit of {limit} bytes")).into()
        );
    }
    Ok(bytes)
}
