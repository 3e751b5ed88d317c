//! Renaming files and folders, with their records.

use std::io;

use rosterd_ftp_user::Right;

use crate::{
    account::Account,
    browse,
    change::lock_users,
    disk::{Entry, Folder},
    error::{FileError, Result, optional},
    fixed::{refuse_fixed_folder, refuse_rights_on_file},
    intent::{Action, WrittenIntent},
    location::{LastLink, Location},
    locks::Locks,
    partial,
    path::{AreaPath, ClientPath, escape},
    sections::Sections,
};

/// What a rename does about a file that has the new name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    /// It replaces the file, if the user may delete that.
    Replace,
    /// It fails.
    Refuse,
}

/// Fails unless there is something at `path` that the user has the right to rename.
pub async fn check_source(account: &Account, path: &ClientPath) -> Result<()> {
    source(account, path).await.map(drop)
}

async fn source<'a>(account: &'a Account, path: &ClientPath) -> Result<(Location<'a>, Entry)> {
    let location = Location::find(account, path, LastLink::Itself).await?;
    location.require(Right::Rename)?;
    let entry = account.root.entry_at(&location.path)?;
    if entry.kind.is_symlink() {
        browse::link_item(&location, &location.path)?;
    } else if !entry.is_file_or_folder() {
        return Err(FileError::NotFound);
    }
    Ok((location, entry))
}

/// Renames a file, a folder or a symlink.
pub async fn rename(
    account: &Account,
    from: &ClientPath,
    to: &ClientPath,
    existing: Existing,
) -> Result<()> {
    let (from, moved) = source(account, from).await?;
    let mut to = Location::find(account, to, LastLink::Itself).await?;
    browse::refuse_message_name(&to.path)?;
    if from.path == to.path {
        return Ok(());
    }
    check_rights(&from, &to, moved).await?;
    if to.path.is_within(&from.path) || !sections_allow_move(&from, &to.path).await? {
        return Err(FileError::Denied);
    }
    account.area.check_store().await?;
    to.claim_name().await?;
    if moved.kind.is_dir() {
        rename_folder(&from, &mut to).await?;
    } else {
        rename_file(&from, &mut to, existing).await?;
    }
    account.log(format_args!("renamed {:?} to {:?}", from.path.as_str(), to.path.as_str()));
    Ok(())
}

/// A move to where other rights hold, or to another of the user's folders, is a download, a delete and an upload in one.
async fn check_rights(from: &Location<'_>, to: &Location<'_>, moved: Entry) -> Result<()> {
    if from.access.folder == to.access.folder && from.users_folder() == to.users_folder() {
        return Ok(());
    }
    from.require(Right::Download)?;
    to.access.require(Right::Upload)?;
    if moved.kind.is_dir() {
        from.require(Right::List)?;
        to.access.require(Right::Mkdir)?;
        return from.require(Right::Delete);
    }
    from.require_removal().await
}

/// A section's own folder cannot move. Out of a section with a ratio, users may move only their own
/// uploads, and only into another section with a ratio. Otherwise they could download for free.
async fn sections_allow_move(from: &Location<'_>, to: &AreaPath) -> Result<bool> {
    let sections = Sections::read(&from.account.area).await?;
    if sections.any_within(&from.path) {
        return Ok(false);
    }
    let old_section = sections.of(&from.path);
    let new_section = sections.of(to);
    if old_section == new_section || from.profile.ratio(old_section).is_free() {
        return Ok(true);
    }
    if from.profile.ratio(new_section).is_free() {
        return Ok(false);
    }
    Ok(from.record().await?.has_earned_for(from.user()))
}

async fn rename_file(from: &Location<'_>, to: &mut Location<'_>, existing: Existing) -> Result<()> {
    let account = from.account;
    let root = &account.root;
    // Otherwise a file could be uploaded under another name, and then be given this one.
    account.ask_to_upload(&to.path).await?;
    partial::wait_for_earlier_upload(root, from.user(), &from.path).await?;
    let lock = async |path: &AreaPath| Locks::names(root, &[&from.path, path]).await;
    let locks = to.lock_claimed_name(None, lock).await?;
    account.finish_pending(&[&from.path, &to.path]).await?;
    refuse_rights_on_file(from).await?;
    refuse_rights_on_file(to).await?;
    let (source, name) = root.parent_of(&from.path)?;
    let (target, new_name) = root.parent_of(&to.path)?;
    let moved = source.entry(name)?;
    partial::refuse_during_append(root, &from.path, moved)?;
    lock_users(&locks, from).await?;
    lock_users(&locks, to).await?;
    let replaced = partial::accounted_file(root, &to.path)?;
    if moved.kind.is_dir() || replaced == Some(moved) {
        return Err(FileError::Busy);
    }
    if replaced.is_some() {
        if existing == Existing::Refuse {
            return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
        }
        to.require_removal().await?;
        target.refuse_read_only(new_name)?;
    }

    let change = Action::Rename {
        from: from.path.clone(),
        to: to.path.clone(),
        inode: moved.inode,
        replaced_size: replaced.map(|file| file.size),
    };
    let intent = WrittenIntent::create(root, &account.user, change)?;
    let intent = intent.carry_out(|_| source.rename(name, &target, new_name))?;
    let synced = sync_both(&source, &target);
    account.settle(intent, &account.counters()).await;
    to.remember().await;
    if let Some(replaced) = replaced {
        account.report_delete(&to.path, replaced.size);
    }
    synced
}

async fn rename_folder(from: &Location<'_>, to: &mut Location<'_>) -> Result<()> {
    let account = from.account;
    let root = &account.root;
    refuse_fixed_folder(from).await?;
    refuse_fixed_folder(to).await?;
    let lock = async |path: &AreaPath| Locks::folder_move(root, &from.path, path).await;
    let _locks = to.lock_claimed_name(None, lock).await?;
    account.finish_pending(&[&from.path, &to.path]).await?;
    let (source, name) = root.parent_of(&from.path)?;
    let (target, new_name) = root.parent_of(&to.path)?;
    let moved = source.entry(name)?;
    if !moved.kind.is_dir() {
        return Err(FileError::Busy);
    }
    if optional(target.entry(new_name))?.is_some() {
        return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
    }
    check_lengths(account, &from.path, &to.path)?;

    let change =
        Action::RenameFolder { from: from.path.clone(), to: to.path.clone(), inode: moved.inode };
    let intent = WrittenIntent::create(root, &account.user, change)?;
    let intent = intent.carry_out(|intent| {
        // No recount could repair this change, so its intent must outlast a power cut too.
        intent.marker.sync()?;
        source.rename(name, &target, new_name)
    })?;
    let synced = sync_both(&source, &target);
    account.settle(intent, &account.counters()).await;
    to.remember().await;
    synced
}

/// Makes a rename durable. The new name comes first, so that a power cut cannot take both.
fn sync_both(source: &Folder, target: &Folder) -> Result<()> {
    target.sync()?;
    if source.path == target.path { Ok(()) } else { source.sync() }
}

/// Fails if a path below `from` would become too long below `to`.
fn check_lengths(account: &Account, from: &AreaPath, to: &AreaPath) -> Result<()> {
    let mut folders = vec![(from.clone(), to.clone())];
    while let Some((old_path, new_path)) = folders.pop() {
        for (name, kind) in account.root.folder(&old_path)?.children()? {
            // A name that clients cannot reach has no record.
            let Some(name) = escape(&name) else { continue };
            let Ok(old_child) = old_path.join(&name) else { continue };
            let new_child = new_path.join(&name)?;
            if kind.is_dir() {
                folders.push((old_child, new_child));
            }
        }
    }
    Ok(())
}
