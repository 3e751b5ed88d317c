//! Sending a file, paid for in advance.

use std::{fs::File, os::unix::fs::FileExt};

use rosterd_plugin::{ErrorKind, Host, Write};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{
    account::{Account, Right},
    browse,
    connection::{CHUNK, Connection},
    place::Place,
    record::commit,
    refusal::{Refusal, Result},
    sections::Sections,
    tally::{Moved, Tally, field},
};

/// Sends the file at `place` from `offset` on.
pub async fn send(
    connection: &Connection,
    account: &Account,
    place: &Place,
    offset: u64,
    mut output: impl AsyncWrite + Unpin,
) -> Result<u64> {
    let (host, user) = (account.host, &account.name);
    if let Some((text, _)) = browse::message_file(account, place).await? {
        let rest = text.get(offset.try_into().unwrap_or(usize::MAX)..).ok_or(Refusal::Missing)?;
        return connection.on_data(output.write_all(rest)).await.map(|()| rest.len() as u64);
    }
    let terms = account.permit(Right::Download).await?;
    let (file, entry) = account.home.read(place)?;
    let length = entry.size.checked_sub(offset).ok_or(Refusal::Missing)?.cast_signed();
    let sections = Sections::read(host).await?;
    let section = sections.of(place);
    let paid = terms.ratio(section) > 0 && length > 0;
    if paid && host.take(field(user, &["credits", section])?, length).await?.is_none() {
        return Err(Refusal::Denied);
    }

    let mut moved = Moved::default();
    let sent = copy(connection, &file, offset..entry.size, &mut output, &mut moved.bytes).await;
    moved.whole = sent.is_ok();
    let mut tally = Tally::default();
    tally.credit(user, section, if paid { length - moved.bytes } else { 0 })?;
    tally.transfer(user, section, "downloaded", moved)?;
    let counted = async { if moved.whole { count(host, place).await } else { Ok(()) } };
    match tokio::join!(tally.post(host), counted).1 {
        Err(Refusal::Store(error)) if error.kind() != ErrorKind::Denied => {
            log::warn!("ftp: a download of {:?} was not counted: {error}", place.as_str());
        }
        _ => {}
    }
    sent.map(|()| moved.bytes.cast_unsigned())
}

async fn copy(
    connection: &Connection,
    file: &File,
    mut range: std::ops::Range<u64>,
    mut output: impl AsyncWrite + Unpin,
    sent: &mut i64,
) -> Result<()> {
    let next_length = |range: &std::ops::Range<u64>| (range.end - range.start).min(CHUNK as u64);
    let mut buffer = vec![0; next_length(&range) as usize];
    while !range.is_empty() {
        let chunk = &mut buffer[..next_length(&range) as usize];
        file.read_exact_at(chunk, range.start)?;
        range.start += chunk.len() as u64;
        let mut rest = &*chunk;
        while !rest.is_empty() {
            match connection.on_data(output.write_buf(&mut rest)).await? {
                0 => return Err(Refusal::Broken),
                written => *sent += written as i64,
            }
        }
    }
    // The client has its file without waiting for the counters. It may have closed already.
    drop(connection.on_data(output.shutdown()).await);
    Ok(())
}

/// An add cannot make a record, and a file that did not come by FTP has none.
async fn count(host: Host, place: &Place) -> Result<()> {
    let (record, downloads) = (place.record()?, place.record()?.child("downloads")?);
    if host.add(downloads.clone(), 1).await?.found().is_none() {
        let first = Write::new().if_absent(record.clone()).set(downloads.clone(), "1");
        if !commit(host, &first).await? {
            commit(host, &Write::new().if_present(record).add(downloads, 1)).await?;
        }
    }
    Ok(())
}
