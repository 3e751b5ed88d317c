//! Deleting files, making and removing folders, and setting modes and times.

use std::io;

use rosterd_ftp_user::Right;

use crate::{
    account::Account,
    attributes::{NewAttributes, where_permitted},
    browse,
    disk::Entry,
    error::{FileError, Result},
    fixed::{refuse_fixed_folder, refuse_rights_on_file},
    intent::{Action, WrittenIntent},
    location::{LastLink, Location},
    locks::{LockMode, Locks},
    marker, partial,
    path::{AreaPath, ClientPath},
    record::{FileRecord, commit},
};

/// Locks the usage of the user, and of whoever owns the file at `location`, against a recount.
pub(crate) async fn lock_users(locks: &Locks, location: &Location<'_>) -> Result<()> {
    locks.user(location.user(), LockMode::Shared).await?;
    match location.record().await?.owner() {
        Some(owner) => locks.user(owner, LockMode::Shared).await,
        None => Ok(()),
    }
}

/// Deletes a file or a symlink.
pub async fn delete(account: &Account, path: &ClientPath) -> Result<()> {
    let location = Location::find(account, path, LastLink::Itself).await?;
    // Whoever may delete anything may delete their own too.
    location.require(Right::DeleteOwn)?;
    account.area.check_store().await?;
    let path = &location.path;
    let locks = Locks::names(&account.root, &[path]).await?;
    account.finish_pending(&[path]).await?;
    let (folder, name) = account.root.parent_of(path)?;
    if folder.entry(name)?.kind.is_symlink() {
        location.require(Right::Delete)?;
        browse::link_item(&location, path)?;
        folder.remove_file(name)?;
        account.log(format_args!("deleted the symlink {:?}", path.as_str()));
        return folder.sync();
    }
    location.require_removal().await?;
    refuse_rights_on_file(&location).await?;
    lock_users(&locks, &location).await?;
    let size = partial::accounted_file(&account.root, path)?.ok_or(FileError::NotFound)?.size;
    let change = Action::Delete { path: path.clone(), size };
    let intent = WrittenIntent::create(&account.root, &account.user, change)?;
    let intent = intent.carry_out(|_| folder.remove_file(name))?;
    let synced = folder.sync();
    account.settle(intent, &account.counters()).await;
    account.report_delete(path, size);
    synced
}

/// Makes a folder. With a `mode`, it gets no permission that this lacks.
pub async fn make_folder(account: &Account, path: &ClientPath, mode: Option<u32>) -> Result<()> {
    let mut location = Location::find(account, path, LastLink::Itself).await?;
    location.access.require(Right::Mkdir)?;
    browse::refuse_message_name(&location.path)?;
    location.claim_name().await?;
    account.area.check_store().await?;
    let lock = async |path: &AreaPath| Locks::names(&account.root, &[path]).await;
    let _locks = location.lock_claimed_name(None, lock).await?;
    let path = &location.path;
    account.finish_pending(&[path]).await?;
    let (folder, name) = account.root.parent_of(path).map_err(|error| match error {
        FileError::Denied => io::Error::from(io::ErrorKind::AlreadyExists).into(),
        error => error,
    })?;
    folder.make_folder(name, Some(location.creation()?))?;
    if let Some(mode) = mode {
        let (created, entry) = account.root.open_at(path)?;
        let narrowed = NewAttributes { mode: Some(mode & entry.mode), ..NewAttributes::default() };
        where_permitted(narrowed.apply(&created))?;
    }
    if location.is_in_drop_box() {
        // Only its record tells it from the folders of others.
        let record = FileRecord::read_latest(account.host, path).await?;
        commit(account.host, &record.give_to(location.user(), &marker::new_id()?)?).await?;
        location.remember().await;
    }
    account.log(format_args!("made the folder {:?}", path.as_str()));
    Ok(())
}

/// Removes an empty folder.
pub async fn remove_folder(account: &Account, path: &ClientPath) -> Result<()> {
    let location = Location::find(account, path, LastLink::Itself).await?;
    location.require(Right::Delete)?;
    refuse_fixed_folder(&location).await?;
    account.area.check_store().await?;
    let path = &location.path;
    let _locks = Locks::names(&account.root, &[path]).await?;
    account.finish_pending(&[path]).await?;
    let (parent, name) = account.root.parent_of(path)?;
    let change = Action::Delete { path: path.clone(), size: 0 };
    let intent = WrittenIntent::create(&account.root, &account.user, change)?;
    let intent = intent.carry_out(|_| parent.remove_folder(name))?;
    let synced = parent.sync();
    account.settle(intent, &account.counters()).await;
    account.log(format_args!("removed the folder {:?}", path.as_str()));
    synced
}

/// Sets the mode or the times of a file or folder. That takes the right to create it and, unless it is
/// the user's own, the right to delete it. It returns what is there afterwards.
pub async fn set_attributes(
    account: &Account,
    path: &ClientPath,
    new: NewAttributes,
) -> Result<Entry> {
    let location = Location::find(account, path, LastLink::Target).await?;
    if !location.access.allows(Right::Upload) {
        location.access.require(Right::Mkdir)?;
    }
    location.require_visible()?;
    account.area.check_store().await?;
    let (file, entry) = account.root.open_at(&location.path)?;
    let is_own = if entry.kind.is_dir() {
        location.require(Right::Mkdir)?;
        if location.is_top_folder() && !location.is_private() {
            return Err(FileError::Denied);
        }
        location.is_private()
    } else {
        location.require(Right::Upload)?;
        location.is_own(&location.record().await?)
    };
    if !is_own {
        location.require(Right::Delete)?;
    }
    new.apply(&file)?;
    let what = if new.mode.is_some() { "mode" } else { "time" };
    account.log(format_args!("set the {what} of {:?}", location.path.as_str()));
    Entry::of(&file)
}
