//! `STOR`, `STOU` and `APPE`.

use std::time::{Duration, Instant};

use rosterd_file_area::{
    ClientPath, Direction, FileError, Result,
    upload::{Plan, Start, Upload},
};

use crate::{
    line_ends::FromWire,
    reply::Reply,
    transfer::{DataConnection, Transfer},
};

/// How long after the end of the data the server waits for a sign that the client has given up.
/// It waits longer if a mistake would destroy something.
const GRACE: Duration = Duration::from_millis(1);
const GRACE_WHEN_REPLACING: Duration = Duration::from_millis(10);

/// Receives a file. If the client has `announced` its size, an upload of that size needs no grace, and
/// a file that ends up smaller is a broken upload.
pub async fn receive(
    transfer: Transfer<'_>,
    path: &ClientPath,
    start: Start,
    announced: Option<u64>,
) -> Result<(), Reply> {
    let is_text = transfer.is_text;
    let plan = Plan::new(transfer.account, path, start).await?;
    let mut data = transfer.open(Direction::Upload).await?;
    let mut chunk = Vec::with_capacity(plan.step());
    data.receive(&mut chunk).await?;

    let mut upload = match Upload::begin(plan, None).await {
        Ok(upload) => upload,
        Err(error) => {
            close(data, Some(&error));
            return Err(error.into());
        }
    };
    let line_ends = is_text.then(FromWire::default);
    if is_text {
        upload.mark_as_text();
    }
    let mut received = receive_all(&mut data, &mut upload, chunk, line_ends).await;
    if received.is_ok() {
        data.shutdown().await;
        // A client that resumes announces either the whole file or its rest, and the file reaches both.
        // The size of a text depends on its line ends, so that proves nothing.
        if !is_text && announced.is_some_and(|size| upload.file_size() < size) {
            received = Err(FileError::Interrupted);
        } else if announced != Some(upload.received()) {
            received = confirm_end(&mut data, &mut upload).await;
        }
    }
    close(data, received.as_ref().err());
    Ok(upload.finish(received).await?)
}

/// A client whose file is refused is still sending, and must get to read why.
fn close(data: DataConnection<'_>, failure: Option<&FileError>) {
    if matches!(failure, Some(FileError::OverQuota | FileError::Disk(_))) {
        data.discard_rest();
    }
}

async fn receive_all(
    data: &mut DataConnection<'_>,
    upload: &mut Upload<'_>,
    mut chunk: Vec<u8>,
    mut line_ends: Option<FromWire>,
) -> Result<()> {
    while !chunk.is_empty() {
        match &mut line_ends {
            Some(line_ends) => upload.append(&line_ends.convert(&chunk)).await?,
            None => upload.append(&chunk).await?,
        }
        data.unless_aborted(upload.keep_to_rate(chunk.len())).await?;
        chunk.clear();
        tokio::select! {
            biased;
            received = data.receive(&mut chunk) => received?,
            error = wait_for_interruption(upload) => return Err(error),
        }
    }
    match line_ends {
        Some(line_ends) => upload.append(line_ends.rest()).await,
        None => Ok(()),
    }
}

async fn wait_for_interruption(upload: &Upload<'_>) -> FileError {
    loop {
        tokio::time::sleep(Upload::CHECK_EVERY).await;
        if let Err(error) = upload.check_while_silent() {
            return error;
        }
    }
}

/// The file goes to the disk while the grace runs.
async fn confirm_end(data: &mut DataConnection<'_>, upload: &mut Upload<'_>) -> Result<()> {
    let grace = if upload.destroys_old_bytes() { GRACE_WHEN_REPLACING } else { GRACE };
    let deadline = Instant::now() + grace;
    upload.flush()?;
    data.confirm_end(deadline).await
}
