//! Sending a file, paid for in advance.

use rosterd_ftp_user::Right;
use rosterd_plugin::{ErrorKind, Host, Write};

use crate::{
    account::Account,
    browse,
    place::Place,
    record::commit,
    refusal::{Refusal, Result},
    sections::Sections,
    tally::{Moved, Tally, field},
    transfer::Transfer,
};

/// Sends the file at `place` from `offset` on.
pub async fn send(
    account: &Account,
    place: &Place,
    offset: u64,
    transfer: Transfer<'_>,
) -> Result<()> {
    let (host, user) = (account.host, &account.name);
    if let Some((text, _)) = browse::message_file(account, place).await? {
        let rest = text.get(offset.try_into().unwrap_or(usize::MAX)..).ok_or(Refusal::PastEnd)?;
        return transfer.send_text(rest).await;
    }
    let terms = account.permit(Right::Download).await?;
    let (file, entry) = account.home.read(place)?;
    let length = entry.size.checked_sub(offset).ok_or(Refusal::PastEnd)?.cast_signed();
    let sections = Sections::read(host).await?;
    let section = sections.of(place);
    let paid = terms.ratio(section) > 0 && length > 0;
    if paid && host.take(field(user, &["credits", section])?, length).await?.is_none() {
        return Err(Refusal::TooDear);
    }

    let mut moved = Moved::default();
    let sent = transfer.send_file(&file, offset..entry.size, &mut moved.bytes).await;
    // A client that resumes a file which it has whole fetches nothing.
    moved.whole = sent.is_ok() && (length > 0 || offset == 0);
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
    sent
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
