//! Deleting, renaming and making files and folders, with their records.
//!
//! The store goes first, since it is what can be down, and its part can be undone.

use futures_util::TryStreamExt;
use rosterd_ftp_user::Right;
use rosterd_plugin::{Host, Path, Write};

use crate::{
    account::Account,
    browse,
    locks::{Hold, Locks, Patience},
    place::Place,
    record::{Record, commit},
    refusal::{Refusal, Result},
    sections::Sections,
    tally::Tally,
};

/// Passes on how the disk's part went. If it failed, `undo` takes back the store's.
pub async fn on_disk(host: Host, done: Result<()>, undo: Write) -> Result<()> {
    if done.is_err() {
        commit(host, &undo).await?;
    }
    done
}

/// Commits the `steps` for the latest records of `places`, and gives those records.
async fn rewrite(
    account: &Account,
    locks: &mut Locks,
    places: &[&Place],
    steps: impl Fn(&[Record], Write) -> Write,
) -> Result<Vec<Record>> {
    let patience = Patience::new();
    loop {
        let (mut records, mut write) = (Vec::new(), Write::new());
        for place in places {
            let record = Record::read(account.host, place).await?;
            locks.user(record.holder(&account.name), Hold::Shared).await?;
            write = record.unchanged(write)?;
            records.push(record);
        }
        if commit(account.host, &steps(&records, write)).await? {
            return Ok(records);
        }
        patience.wait().await?;
    }
}

/// Deletes the latest record of `place`, and gives it.
async fn delete_record(account: &Account, locks: &mut Locks, place: &Place) -> Result<Record> {
    let steps = |records: &[Record], write: Write| write.delete(records[0].path.clone());
    Ok(rewrite(account, locks, &[place], steps).await?.remove(0))
}

async fn account_for(host: Host, tally: Tally) {
    tally.post(host).await;
    // If this fails, the adds reach the store with the next flush.
    drop(tally.flush(host).await);
}

pub async fn delete(account: &Account, place: &Place) -> Result<()> {
    account.permit(Right::Delete).await?;
    let mut locks = Locks::names(&account.root, &[place]).await?;
    let (folder, name) = account.home.parent_of(place)?;
    let file = folder.occupant(name)?.ok_or(Refusal::Missing)?;
    let record = delete_record(account, &mut locks, place).await?;
    let mut tally = Tally::default();
    let removed = record.retire(&account.name, file, 0, &mut tally);
    let removed = removed.and_then(|_| folder.remove_file(name));
    on_disk(account.host, removed, record.restore(Write::new())).await?;
    account_for(account.host, tally).await;
    Ok(())
}

pub async fn make_folder(account: &Account, place: &Place) -> Result<()> {
    account.permit(Right::Mkdir).await?;
    browse::refuse_message_name(place)?;
    let _locks = Locks::names(&account.root, &[place]).await?;
    // A read-only listener, or an outage, shows only in a write.
    commit(account.host, &Write::new().if_absent(place.record()?)).await?;
    let (folder, name) = account.home.parent_of(place)?;
    Ok(folder.make(name)?)
}

pub async fn remove_folder(account: &Account, place: &Place) -> Result<()> {
    account.permit(Right::Delete).await?;
    let mut locks = Locks::names(&account.root, &[place]).await?;
    let (parent, name) = account.home.parent_of(place)?;
    if !parent.folder(place)?.entries()?.is_empty() {
        return Err(rustix::io::Errno::NOTEMPTY.into());
    }
    let record = delete_record(account, &mut locks, place).await?;
    on_disk(account.host, parent.remove_folder(name), record.restore(Write::new())).await
}

pub async fn rename(account: &Account, from: &Place, to: &Place) -> Result<()> {
    let terms = account.permit(Right::Rename).await?;
    browse::refuse_message_name(to)?;
    let is_folder = browse::entry(account, from).await?.kind.is_dir();
    if from == to {
        return Ok(());
    }
    // Users may not change the price of a file, except that of their own upload to another price.
    let sections = Sections::read(account.host).await?;
    let is_free = |place| terms.ratio(sections.of(place)) == 0;
    let repriced = !is_free(from)
        && sections.of(from) != sections.of(to)
        && (is_free(to) || !Record::read(account.host, from).await?.has_earned_for(&account.name));
    if repriced || sections.any_within(from) || to.below(from).is_some() {
        return Err(Refusal::Denied);
    }
    let mut locks = if is_folder {
        Locks::tree(&account.root, Hold::Alone).await?
    } else {
        Locks::names(&account.root, &[from, to]).await?
    };
    let (source, name) = account.home.parent_of(from)?;
    let (target, new_name) = account.home.parent_of(to)?;
    let (moved, replaced) = (source.entry(name)?, target.occupant(new_name)?);
    if moved.kind.is_dir() != is_folder || replaced == Some(moved) {
        return Err(Refusal::Busy);
    } else if replaced.is_some() {
        terms.require(Right::Delete)?;
    }

    let inner = if is_folder { records_within(account.host, from, to).await? } else { Vec::new() };
    let steps = |records: &[Record], write: Write| {
        let (old, new) = (&records[0], &records[1]);
        let own = old.node.is_some().then(|| (old.path.clone(), new.path.clone()));
        move_all(write.delete(new.path.clone()), inner.iter().cloned().chain(own))
    };
    let records = rewrite(account, &mut locks, &[from, to], steps).await?;
    let mut tally = Tally::default();
    let mut rename = || {
        if let Some(replaced) = replaced {
            records[1].retire(&account.name, replaced, 0, &mut tally)?;
        }
        source.rename(name, &target, new_name)
    };
    let undo = records.iter().fold(Write::new(), |write, record| record.restore(write));
    let undo = move_all(undo, inner.into_iter().map(|(from, to)| (to, from)));
    on_disk(account.host, rename(), undo).await?;
    account_for(account.host, tally).await;
    Ok(())
}

fn move_all(write: Write, moves: impl Iterator<Item = (Path, Path)>) -> Write {
    moves.fold(write, |write, (from, to)| write.delete(to.clone()).rename(from, to))
}

/// The records of all that is in the folder `from`, each with its path once that is called `to`.
async fn records_within(host: Host, from: &Place, to: &Place) -> Result<Vec<(Path, Path)>> {
    let (files, prefix) = (Path::new(["files"])?, format!("{}/", from.as_str()));
    let mut moves = Vec::new();
    if let Some(mut names) = host.names(&files, &prefix, usize::MAX).await?.found() {
        while let Some(name) = names.try_next().await?
            && let Some(rest) = name.strip_prefix(&prefix)
        {
            moves.push((files.child(&name)?, to.descend(rest)?.record()?));
        }
    }
    Ok(moves)
}
