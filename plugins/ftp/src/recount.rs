//! Setting a user's usage to what is on disk, and clearing away what dead uploads left.

use std::{collections::BTreeMap, time::Duration};

use rosterd_plugin::{Host, Write};
use serde::Deserialize;

use crate::{
    disk::{Folder, optional},
    locks::{Hold, Locks, Patience},
    place::Place,
    quota::UPLOADS,
    record::{Record, commit},
    refusal::Result,
    tally::{USAGE, field},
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
pub async fn recount(host: Host, root: &Folder, user: &str, home: Place) -> Result<()> {
    let mut locks = Locks::tree(root, Hold::Shared).await?;
    locks.user(user, Hold::Alone).await?;
    if optional(root.folder(&home))?.is_some() {
        tokio::time::sleep(CACHE_LAG).await;
    }
    let stored = measure(host, root, home, user).await?;

    let (bytes, patience) = (field(user, USAGE)?, Patience::new());
    loop {
        let usage: Usage = host.read(&field(user, &USAGE[..2])?).await?.found().unwrap_or_default();
        if stored == 0 && usage.bytes.is_none() && usage.uploads.is_empty() {
            return Ok(());
        }
        let mut write = Write::new().if_present(field(user, &[])?);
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

/// The bytes in `home` that count for `user`. It removes the files of dead uploads on its way.
pub async fn measure(host: Host, root: &Folder, home: Place, user: &str) -> Result<i64> {
    let (mut total, mut waiting) = (0i64, vec![home]);
    while let Some(place) = waiting.pop() {
        let Some(folder) = optional(root.folder(&place))? else { continue };
        for (name, entry) in folder.entries()? {
            match (ticket::of_part(&name), place.child(&name)) {
                (Some(ticket), _) if entry.kind.is_file() && !ticket::is_alive(root, ticket)? => {
                    optional(folder.remove_file(&name))?;
                }
                (_, Ok(child)) if entry.kind.is_dir() => waiting.push(child),
                (_, Ok(child))
                    if entry.kind.is_file()
                        && Record::read(host, &child).await?.holder(user) == user =>
                {
                    total = total.saturating_add(entry.bytes());
                }
                _ => {}
            }
        }
    }
    Ok(total)
}
