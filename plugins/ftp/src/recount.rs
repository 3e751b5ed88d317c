//! Setting a user's usage to what is on disk, and clearing away what dead uploads left.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use serde::Deserialize;

use crate::{
    Server,
    account::home_of,
    disk::{Entry, Folder, optional},
    locks::{Hold, Locks, Patience},
    place::Place,
    quota::UPLOADS,
    record::{Record, commit},
    refusal::{Refusal, Result},
    tally::{USAGE, field, if_exists},
    ticket,
};

/// How long another server's write can take to reach this one's cache.
const CACHE_LAG: Duration = Duration::from_millis(120);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    bytes: Option<String>,
    uploads: BTreeMap<String, i64>,
}

/// Changes to the user's files wait while it runs. Transfers go on.
pub async fn recount(server: &Server, root: &Folder, user: &str, home: Place) -> Result<()> {
    let host = server.host;
    let mut locks = Locks::tree(root, Hold::Shared).await?;
    locks.user(user, Hold::Alone).await?;
    if root.folder(&home).is_ok() {
        tokio::time::sleep(CACHE_LAG).await;
    }
    let mut stored = 0i64;
    let measure = async |files: &[(Place, Entry)]| {
        let own =
            try_join_all(files.iter().map(|(file, _)| counts_for(server, user, file))).await?;
        let sizes =
            files.iter().zip(own).filter_map(|((_, entry), own)| own.then_some(entry.bytes()));
        stored = sizes.fold(stored, i64::saturating_add);
        Ok(())
    };
    walk(root, home, measure).await?;

    let (bytes, patience) = (field(user, USAGE)?, Patience::new());
    loop {
        let usage: Usage = host.read(&field(user, &USAGE[..2])?).await?.found().unwrap_or_default();
        if stored == 0 && usage.bytes.is_none() && usage.uploads.is_empty() {
            return Ok(());
        }
        let mut write = if_exists(user)?;
        write = match usage.bytes {
            Some(old) => write.if_value(bytes.clone(), old),
            // Adding nothing makes 0 of a counter that is absent or empty.
            None => write.add(bytes.clone(), 0).if_value(bytes.clone(), "0"),
        };
        let mut total = stored;
        for (name, held) in usage.uploads {
            let share = field(user, UPLOADS)?.child(&name)?;
            write = write.if_value(share.clone(), held.to_string());
            if ticket::is_alive(root, &name)? {
                total = total.saturating_add(held);
            } else {
                write = write.delete(share);
            }
        }
        if commit(host, &write.set(bytes.clone(), total.to_string())).await? {
            return Ok(());
        }
        patience.wait().await?;
    }
}

/// Visits the files below `top`, a folder at a time. It removes those of dead uploads on its way.
pub async fn walk(
    root: &Folder,
    top: Place,
    mut visit: impl AsyncFnMut(&[(Place, Entry)]) -> Result<()>,
) -> Result<()> {
    let mut waiting = vec![top];
    while let Some(place) = waiting.pop() {
        let folder = match root.folder(&place) {
            Err(Refusal::Missing) => continue,
            Err(Refusal::Disk(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                log::warn!("ftp: a recount leaves out {:?}: {error}", place.as_str());
                continue;
            }
            folder => folder?,
        };
        let mut files = Vec::new();
        for (name, entry) in folder.entries()? {
            match (ticket::of_part(&name), place.child(&name)) {
                (Some(ticket), _) if entry.kind.is_file() && !ticket::is_alive(root, ticket)? => {
                    optional(folder.remove_file(&name))?;
                }
                (_, Ok(child)) if entry.kind.is_dir() => waiting.push(child),
                (_, Ok(child)) if entry.kind.is_file() => files.push((child, entry)),
                _ => {}
            }
        }
        for files in files.chunks(200) {
            visit(files).await?;
        }
    }
    Ok(())
}

/// Whether a file in the home of `user` is theirs. It becomes so if nobody else's recount finds it.
async fn counts_for(server: &Server, user: &str, file: &Place) -> Result<bool> {
    let record = Record::read(server.host, file).await?;
    match record.owner() {
        Some(owner) if owner == user => return Ok(true),
        Some(owner) => match home_of(server.host, &server.config.root, owner).await {
            Ok(home) if file.below(&home).is_some() => return Ok(false),
            Err(refusal) if refusal.is_outage() => return Err(refusal),
            _ => {}
        },
        None => {}
    }
    commit(server.host, &record.adopt(user, &ticket::new_name()?)?).await
}
