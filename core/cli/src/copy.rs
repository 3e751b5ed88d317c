//! `copy`: from one store to another, once or as it changes. The marks that say which journalled
//! adds a store includes are copied too, and so are the history and what `apply` remembers, unless
//! the copy is a file. The copy makes its own index entries, and gets no expiring records.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use rosterd_host::{Config, Create, Plugins, redact};
use rosterd_plugin::{
    Error, Key, Result,
    backend::{Change, Cursor, Record},
};
use rosterd_store::{Actor, Overwrite, Store, reserved};
use tokio::signal::unix::{SignalKind, signal};

use crate::{args::Copy, batches::Batches, exit::Ended, progress};

const POLL: Duration = Duration::from_millis(50);
/// How many keys one read asks for.
const CHUNK: usize = 256;

pub fn run(options: &Copy, plugins: &Plugins) -> Ended {
    if options.from == options.to {
        return Err(Error::invalid("FROM and TO are the same store").into());
    }
    let from = rosterd_host::open_store(&Config::for_store(&options.from), plugins, Create::Never)?;
    let to = rosterd_host::open_store(&Config::for_store(&options.to), plugins, Create::IfMissing)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let copied = runtime.block_on(copy(&from, &to, options));
    from.close();
    to.close();
    Ok(copied?)
}

async fn copy(from: &Store, to: &Store, options: &Copy) -> Result<()> {
    let cursor = from.raw_changes(Cursor::default()).await?.cursor;
    let holds_data = to.raw_collections().await?.iter().any(|name| name != reserved::INDEX);
    // After a resync the only way to find deletions is to remove all that the source lacks.
    if holds_data && options.follow && !options.delete {
        let to = redact(&options.to);
        return Err(Error::invalid(format!(
            "{to} holds data, and --follow makes it a mirror: add --delete to allow that"
        )));
    }
    // A new store and a mirror have the source's history. Any other copy can be undone.
    let is_on_record = holds_data && !options.follow;
    let actor =
        if is_on_record { Actor::command(&rosterd_host::unix_user()) } else { Actor::NOBODY };
    let to = &to.with_actor(actor);
    let copier = Copier { from, to, to_file: to.rewrites_store("")? };
    copier.copy_all(options.delete).await?;
    crate::history::tell_how_to_undo(to);
    if options.follow {
        copier.follow(cursor).await?;
    }
    to.finish_writing(false).await
}

struct Copier<'a> {
    from: &'a Store,
    to: &'a Store,
    to_file: bool,
}

/// Visits every record in the `wanted` collections of a store, a page at a time. The next page is
/// read during each visit.
async fn each_page(
    store: &Store,
    wanted: impl Fn(&str) -> bool,
    mut visit: impl AsyncFnMut(Vec<Record>) -> Result<()>,
) -> Result<()> {
    for collection in store.raw_collections().await?.into_iter().filter(|name| wanted(name)) {
        let mut page = store.raw_page(&collection, "").await?;
        while let Some(last) = page.last().map(|record| record.key.clone()) {
            let (next, visited) =
                tokio::join!(store.raw_page(&collection, last.name()), visit(page));
            visited?;
            page = next?;
        }
    }
    Ok(())
}

impl Copier<'_> {
    fn copies(&self, collection: &str) -> bool {
        match collection {
            reserved::INDEX => false,
            reserved::HISTORY | reserved::SOURCES => !self.to_file,
            _ => !reserved::is_expiring(collection),
        }
    }

    /// Whether `--delete` removes the records of this collection that the source lacks. A copy that
    /// is on record leaves the history, in which it stands itself, and what `apply` remembers and which
    /// names have been used, which its undo would not bring back.
    fn deletes_in(&self, collection: &str) -> bool {
        let is_on_record = self.to.actor().name().is_some();
        let lasting = [reserved::HISTORY, reserved::SOURCES, reserved::ACCOUNTS];
        let must_stay = is_on_record && lasting.contains(&collection);
        self.copies(collection) && !must_stay
    }

    /// Copies the changes after `cursor` until a signal comes.
    async fn follow(&self, mut cursor: Cursor) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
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
        self.catch_up(&mut cursor).await?;
        log::info!("caught up");
        Ok(())
    }

    async fn copy_all(&self, delete: bool) -> Result<()> {
        let mut batches = Batches::new(self.to, Overwrite::Exactly);
        let bar = progress::records("copied", None);
        if delete {
            each_page(
                self.to,
                |name| self.deletes_in(name),
                async |page| {
                    let keys: Vec<_> = page.into_iter().map(|record| record.key).collect();
                    for (key, json) in self.read_source(&keys).await? {
                        if json.is_none() {
                            batches.delete(key).await?;
                        }
                    }
                    Ok(())
                },
            )
            .await?;
        }
        each_page(
            self.from,
            |name| self.copies(name),
            async |page| {
                for record in page {
                    bar.inc(u64::from(!reserved::contains(record.key.collection())));
                    batches.put(record).await?;
                }
                Ok(())
            },
        )
        .await?;
        batches.finish().await?;
        bar.finish_and_clear();
        log::info!("copied {} records", bar.position());
        Ok(())
    }

    /// The source's JSON for each of `keys`, which are at most one page.
    async fn read_source(&self, keys: &[Key]) -> Result<Vec<(Key, Option<String>)>> {
        let reads = keys.chunks(CHUNK).map(|keys| self.from.raw_get(keys.to_vec()));
        let records = try_join_all(reads).await?.into_iter().flat_map(|snapshot| snapshot.records);
        Ok(keys.iter().cloned().zip(records).collect())
    }

    async fn catch_up(&self, cursor: &mut Cursor) -> Result<()> {
        let polled = self.from.raw_changes(*cursor).await?;
        match polled.changes {
            None => self.copy_all(true).await?,
            Some(changes) if changes.is_empty() => {}
            Some(changes) => self.copy_changes(changes).await?,
        }
        *cursor = polled.cursor;
        Ok(())
    }

    /// Copies each changed record as it is now. One that was deleted and then made again is also
    /// deleted in the copy, so that servers there drop their unflushed adds to the old record.
    async fn copy_changes(&self, changes: Vec<Change>) -> Result<()> {
        let mut was_deleted = BTreeMap::<Key, bool>::new();
        for change in changes.into_iter().filter(|change| self.copies(change.key.collection())) {
            *was_deleted.entry(change.key).or_default() |= change.deleted;
        }
        let keys: Vec<_> = was_deleted.keys().cloned().collect();
        let mut batches = Batches::new(self.to, Overwrite::Exactly);
        for keys in keys.chunks(CHUNK) {
            for (key, json) in self.read_source(keys).await? {
                match json {
                    None => batches.delete(key).await?,
                    Some(json) if was_deleted[&key] => {
                        batches.recreate(Record { key, json }).await?
                    }
                    Some(json) => batches.put(Record { key, json }).await?,
                }
            }
        }
        batches.finish().await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rosterd_conformance::Memory;
    use rosterd_plugin::{backend::Edits, fields::Schema};
    use rosterd_store::{MountOptions, Opened};

    use super::*;
    use crate::batches;

    fn store_in_memory() -> Result<Store> {
        let opened = Opened { backend: Arc::new(Memory::default()), rewrites_store: false };
        let mount = MountOptions::new("memory".into(), Box::new(move |_, _| Ok(opened.clone())));
        let store = Store::new(vec![mount], Schema::built_in().clone(), None)?;
        Ok(store.with_actor(Actor::NOBODY))
    }

    /// If its deletion and its new content were two commits, a reader would find it absent between.
    #[test]
    fn a_record_that_is_recreated_at_the_end_of_a_batch_is_followed_in_one_commit() -> Result<()> {
        let from = store_in_memory()?;
        let to = store_in_memory()?;
        let copier = Copier { from: &from, to: &to, to_file: false };
        let record = |name: &str, json: &str| -> Result<Record> {
            Ok(Record { key: Key::new("items", name)?, json: json.into() })
        };
        let put = |puts| from.raw_write(Edits { puts, deletes: Vec::new() }, Overwrite::Exactly);
        let recreated = Key::new("items", "m")?;

        tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
            put(vec![record("m", r#""old""#)?]).await?;
            copier.copy_all(false).await?;
            let mut followed = from.raw_changes(Cursor::default()).await?.cursor;
            let copied = to.raw_changes(Cursor::default()).await?.cursor;

            // Changes are copied in key order, so these leave room for one more edit in the batch.
            let fillers =
                (1..batches::RECORDS).map(|number| record(&format!("a{number}"), r#""""#));
            put(fillers.collect::<Result<_>>()?).await?;
            from.raw_write(
                Edits { deletes: vec![recreated.clone()], puts: Vec::new() },
                Overwrite::Exactly,
            )
            .await?;
            put(vec![record("m", r#""new""#)?, record("z", r#""next batch""#)?]).await?;
            copier.catch_up(&mut followed).await?;

            let committed = to.raw_changes(copied).await?;
            let first_batch = copied.next().revision;
            assert_eq!(committed.cursor.revision, copied.next().next().revision);
            let changes = committed.changes.unwrap_or_default();
            let changes: Vec<_> = changes
                .iter()
                .filter(|change| change.key == recreated)
                .map(|change| (change.revision, change.deleted))
                .collect();
            assert_eq!(changes, [(first_batch, true), (first_batch, false)]);
            assert_eq!(
                to.raw_get(vec![recreated.clone()]).await?.records,
                [Some(r#""new""#.into())]
            );
            Ok(())
        })
    }
}
