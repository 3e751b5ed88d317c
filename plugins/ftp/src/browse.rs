//! Looking at files and folders, among them each folder's `.message`.

use rosterd_ftp_user::{Right, is_usable};
use rosterd_plugin::Node;

use crate::{
    account::Account,
    disk::Entry,
    place::Place,
    refusal::{Refusal, Result},
};

pub const MESSAGE_FILE: &str = ".message";

fn folder_of_message(place: &Place) -> Option<Place> {
    place.split().filter(|(_, name)| *name == MESSAGE_FILE).map(|(folder, _)| folder)
}

/// A file of that name could pass for the operator's message.
pub fn refuse_message_name(place: &Place) -> Result<()> {
    folder_of_message(place).map_or(Ok(()), |_| Err(Refusal::BadName))
}

/// The message of a file or folder that exists.
pub async fn message(account: &Account, place: &Place) -> Result<Option<(Vec<u8>, Entry)>> {
    let modified = on_disk(account, place)?.modified;
    let found = account.host.get(&place.record()?.child("message")?).await?.found();
    let text = found.as_ref().and_then(Node::value).filter(|text| !text.is_empty());
    Ok(text.map(|text| (text.to_vec(), Entry::made_up(text.len(), modified))))
}

/// The message that `place` stands for, if it is a folder's `.message`.
pub async fn message_file(account: &Account, place: &Place) -> Result<Option<(Vec<u8>, Entry)>> {
    match folder_of_message(place) {
        Some(folder) => message(account, &folder).await,
        None => Ok(None),
    }
}

fn on_disk(account: &Account, place: &Place) -> Result<Entry> {
    if *place == account.home.place {
        return account.home.entry("");
    }
    let (folder, name) = account.home.parent_of(place)?;
    Some(folder.entry(name)?).filter(Entry::is_visible).ok_or(Refusal::Missing)
}

pub async fn entry(account: &Account, place: &Place) -> Result<Entry> {
    match message_file(account, place).await? {
        Some((_, entry)) => Ok(entry),
        None => on_disk(account, place),
    }
}

/// An entry for a client, which needs it to list a file or to resume one.
pub async fn look(account: &Account, place: &Place) -> Result<Entry> {
    let terms = account.terms().await?;
    terms
        .require(Right::List)
        .or(terms.require(Right::Download))
        .or(terms.require(Right::Upload))?;
    entry(account, place).await
}

/// What a path lists as.
pub enum Listed {
    /// A file by itself, with its name.
    File(String, Entry),
    Folder(Vec<(String, Entry)>),
}

pub async fn list(account: &Account, place: &Place) -> Result<Listed> {
    account.permit(Right::List).await?;
    let listed = entry(account, place).await?;
    if let Some((_, name)) = place.split().filter(|_| listed.kind.is_file()) {
        return Ok(Listed::File(name.into(), listed));
    }
    let mut entries = account.home.folder(place)?.entries()?;
    entries.retain(|(name, entry)| is_usable(name) && entry.is_visible());
    if let Some((_, message)) = message(account, place).await? {
        entries.retain(|(name, _)| name != MESSAGE_FILE);
        entries.insert(0, (MESSAGE_FILE.into(), message));
    }
    Ok(Listed::Folder(entries))
}
