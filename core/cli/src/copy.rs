//! `copy`: from one store to another, once or as it changes. Counter marks go along.

use std::{collections::BTreeMap, time::Duration};

use rosterd_host::{Config, Create, Plugins, redact};
use rosterd_plugin::{
    Error, Key, Result,
    backend::{Cursor, Record},
};
use rosterd_store::Store;
use tokio::signal::unix::{SignalKind, signal};

use crate::{args::Copy, batches::Batches, exit::Ended, progress};

const POLL: Duration = Duration::from_millis(50);
/// The keys that are read at once.
const CHUNK: usize = 256;

pub fn run(options: &Copy, plugins: &Plugins) -> Ended {
    if options.from == options.to {
        return Err(Error::invalid("FROM and TO are the same store").into());
    }
    let from = rosterd_host::open_store(&Config::for_store(&options.from), plugins, Create::Never)?;
    let to = rosterd_host::open_store(&Config::for_store(&options.to), plugins, Create::IfMissing)?;
    let copier = Copier { from: &from, to: &to };
    let copied = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(copier.run(options));
    from.close();
    to.close();
    Ok(copied?)
}

struct Copier<'a> {
    from: &'a Store,
    to: &'a Store,
}

/// Visits every record of a store, a page at a time.
async fn each_page(
    store: &Store,
    mut visit: impl AsyncFnMut(Vec<Record>) -> Result<()>,
) -> Result<()> {
    for collection in store.raw_collections().await? {
        let mut page = store.raw_page(&collection, "").await?;
        while let Some(last) = page.last().map(|record| record.key.clone()) {
            let (next, visited) =
                tokio::join!(store.raw_page(&collection, last.name()), visit(page));
            page = visited.and(next)?;
        }
    }
    Ok(())
}

impl Copier<'_> {
    async fn run(&self, options: &Copy) -> Result<()> {
        let mut cursor = self.from.raw_changes(Cursor::default()).await?.cursor;
        // After a resync the only way to find deletions is to remove all that the source lacks.
        if !self.to.raw_collections().await?.is_empty() && options.follow && !options.delete {
            let to = redact(&options.to);
            return Err(Error::invalid(format!(
                "{to} holds data, and --follow makes it a mirror: add --delete to allow that"
            )));
        }
        self.copy_all(options.delete).await?;
        if !options.follow {
            return Ok(());
        }
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        log::info!("following; SIGINT or SIGTERM catches up once more and ends");
        let mut failing = false;
        loop {
            tokio::select! {
                () = tokio::time::sleep(POLL) => {}
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
            let caught_up = self.catch_up(&mut cursor).await;
            match &caught_up {
                Err(error) if error.kind().is_refusal() => return caught_up,
                Err(error) if !failing => log::warn!("waiting: {error}"),
                Ok(()) if failing => log::info!("following again"),
                _ => {}
            }
            failing = caught_up.is_err();
        }
        self.catch_up(&mut cursor).await.inspect(|()| log::info!("caught up"))
    }

    async fn copy_all(&self, delete: bool) -> Result<()> {
        let (mut batches, bar) = (Batches::new(self.to), progress::records("copied", None));
        if delete {
            each_page(self.to, async |page| {
                let keys: Vec<_> = page.into_iter().map(|record| record.key).collect();
                for (key, _) in
                    self.current(&keys).await?.into_iter().filter(|(_, json)| json.is_none())
                {
                    batches.delete(key).await?;
                }
                Ok(())
            })
            .await?;
        }
        each_page(self.from, async |page| {
            bar.inc(page.len() as u64);
            for record in page {
                batches.put(record).await?;
            }
            Ok(())
        })
        .await?;
        batches.finish().await?;
        bar.finish_and_clear();
        log::info!("copied {} records", bar.position());
        Ok(())
    }

    async fn current(&self, keys: &[Key]) -> Result<Vec<(Key, Option<String>)>> {
        let mut records = Vec::new();
        for keys in keys.chunks(CHUNK) {
            records
                .extend(keys.iter().cloned().zip(self.from.raw_get(keys.to_vec()).await?.records));
        }
        Ok(records)
    }

    async fn catch_up(&self, cursor: &mut Cursor) -> Result<()> {
        let polled = self.from.raw_changes(*cursor).await?;
        match polled.changes {
            None => self.copy_all(true).await?,
            Some(changes) if changes.is_empty() => {}
            Some(changes) => {
                let mut deleted = BTreeMap::<_, bool>::new();
                for change in changes {
                    *deleted.entry(change.key).or_default() |= change.deleted;
                }
                let mut batches = Batches::new(self.to);
                for keys in Vec::from_iter(deleted.keys().cloned()).chunks(CHUNK) {
                    for (key, json) in self.current(keys).await? {
                        match json {
                            None => batches.delete(key).await?,
                            Some(json) if deleted[&key] => {
                                batches.recreate(Record { key, json }).await?
                            }
                            Some(json) => batches.put(Record { key, json }).await?,
                        }
                    }
                }
                batches.finish().await?;
            }
        }
        *cursor = polled.cursor;
        Ok(())
    }
}
