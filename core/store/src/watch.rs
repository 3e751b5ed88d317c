//! Telling callers what the followers find.

use std::{collections::VecDeque, sync::Arc};

use rosterd_plugin::{
    Event, Node, Path, Result,
    backend::{Change, Changes},
};
use tokio::sync::broadcast;

use crate::{RESERVED, Store, clock::Tick, mount::Mount};

/// One poll's findings, and the collection of the mount that they come from.
pub(crate) struct News {
    mount: Option<String>,
    changes: Option<Vec<Change>>,
}

pub(crate) type Sender = broadcast::Sender<Arc<News>>;

/// A watcher that falls this many polls behind gets a resync instead of them.
pub(crate) fn channel() -> Sender {
    Sender::new(256)
}

impl Mount {
    pub(crate) fn publish(&self, polled: Changes) {
        drop(
            self.news
                .send(Arc::new(News { mount: self.collection.clone(), changes: polled.changes })),
        );
    }
}

/// The changes at or below a path, in commit order within each mount.
pub struct Watch {
    store: Store,
    path: Path,
    news: broadcast::Receiver<Arc<News>>,
    events: VecDeque<Event>,
    /// For a path below a record: what it held last, since most changes to the record leave it be.
    field: Option<Node>,
    field_touched: bool,
}

impl Store {
    /// Follows what any instance commits at or below `path` from now on.
    pub async fn watch(&self, path: &Path) -> Result<Watch> {
        let mounts = match path.collection() {
            Some(collection) => std::slice::from_ref(self.mount(&collection)?),
            None => &self.mounts.all,
        };
        for mount in mounts {
            mount.follow()?;
            mount.follower.caught_up(Tick::now()).await?;
        }
        let news = self.mounts.news.subscribe();
        let field = if path.depth() > 2 { self.get(path).await?.found() } else { None };
        let (store, path, events) = (self.clone(), path.clone(), VecDeque::new());
        Ok(Watch { store, path, news, events, field, field_touched: false })
    }
}

impl Watch {
    /// Waits for the next change. Dropping the future loses none.
    pub async fn next(&mut self) -> Event {
        loop {
            if self.field_touched {
                self.compare_field().await;
            }
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            match self.news.recv().await {
                Ok(news) => self.sift(&news),
                Err(_) => self.resync(),
            }
        }
    }

    fn resync(&mut self) {
        if self.path.depth() > 2 {
            self.field_touched = true
        } else {
            self.events.push_back(Event::Resync)
        }
    }

    fn sift(&mut self, news: &News) {
        let from =
            |store: &Store, name: &str| store.route(name).is_ok_and(|m| m.collection == news.mount);
        if self.path.collection().is_some_and(|collection| !from(&self.store, &collection)) {
            return;
        }
        let Some(changes) = &news.changes else { return self.resync() };
        for Change { key, deleted, .. } in changes {
            let record = key.path();
            if key.collection() == RESERVED || !from(&self.store, key.collection()) {
                continue;
            } else if record.starts_with(&self.path) {
                self.events.push_back(if *deleted {
                    Event::Deleted(record)
                } else {
                    Event::Changed(record)
                });
            } else if self.path.starts_with(&record) {
                self.field_touched = true;
            }
        }
    }

    async fn compare_field(&mut self) {
        let now = self.store.get(&self.path).await.map(|found| found.found());
        self.field_touched = false;
        match now {
            Ok(now) if now == self.field => {}
            Ok(now) => {
                let event = if now.is_some() { Event::Changed } else { Event::Deleted };
                self.events.push_back(event(self.path.clone()));
                self.field = now;
            }
            Err(_) => self.events.push_back(Event::Resync),
        }
    }
}
