//! The tree, as a feature plugin reaches it.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use abi_stable::std_types::ROption;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use rosterd_abi::{self as abi, Bytes, Handle, Sink, Slice, host::Store1};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Answer, Error, Lookup, Node, Outcome, Path, Pattern, Result, Write, export::convert, json,
};

/// The tree, under the access rules of the plugin's listener. Its futures work on any runtime.
///
/// Once the feature that it was given to has been dropped, every call is unavailable.
#[derive(Clone, Copy)]
pub struct Host {
    pub(crate) context: Handle,
    pub(crate) store: &'static Store1,
    pub(crate) accounts: Option<&'static abi::accounts::Accounts1>,
    pub(crate) admin: Option<&'static abi::admin::Admin1>,
    pub(crate) sync: Option<&'static abi::sync::Sync1>,
    pub(crate) index: Option<&'static abi::index::Index1>,
    pub(crate) records: Option<&'static abi::records::Records1>,
    pub(crate) users: Option<&'static abi::users::Users1>,
    pub(crate) credentials: Option<&'static abi::credentials::Credentials1>,
    pub(crate) user_names: Option<&'static abi::user_names::UserNames1>,
    pub(crate) events: Option<&'static abi::events::Events1>,
    pub(crate) vetoes: Option<&'static abi::events::Vetoes1>,
    pub(crate) jobs: Option<&'static abi::task::Jobs1>,
    pub(crate) plugin: &'static str,
}

/// One page of what [`Host::find`] matched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matches {
    /// The matches. There may be none on a page that is not the last.
    pub matches: Vec<Match>,
    /// What to pass for the next page; none at the end.
    pub next: Option<Path>,
}

/// A path that matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Match {
    /// The path.
    pub path: Path,
    /// Whether it holds children rather than a value.
    pub subtree: bool,
}

/// What a [`Watch`] saw. A path is a record, or the watched path if that lies below one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was written.
    Changed(Path),
    /// It was removed.
    Deleted(Path),
    /// Changes were missed: read again whatever matters.
    Resync,
}

fn raw_path(path: &Path) -> Bytes {
    Bytes::text(path.as_str())
}

pub(crate) fn name(item: &abi::host::Item) -> String {
    String::from_utf8_lossy(&item.data).into_owned()
}

impl Host {
    /// Hands a cached value to `read`, without waiting or copying. The result is none if the path is
    /// not cached or has children: use [`Host::get`] then.
    pub fn peek(&self, path: &Path, mut read: impl FnMut(&[u8])) -> Option<Lookup<()>> {
        let mut peeked = None;
        self.peek_all([path.as_str().as_bytes()], |value| {
            peeked = match value {
                Some(value) => {
                    read(value);
                    Some(Lookup::Found(()))
                }
                None => Some(Lookup::Absent),
            };
        });
        peeked
    }

    /// Peeks at up to 16 JSON Pointers in order, and hands each value, or none for an absent one,
    /// to `read`. It stops at the first that is not cached or has children, and gives how many it
    /// read. This is quicker than one at a time, since the processor fetches their memory together.
    pub fn peek_all<'a>(
        &self,
        pointers: impl IntoIterator<Item = &'a [u8]>,
        mut read: impl FnMut(Option<&[u8]>),
    ) -> usize {
        let mut paths = [Bytes::EMPTY; 16];
        let mut path_count = 0;
        for (path, pointer) in paths.iter_mut().zip(pointers) {
            *path = Bytes::new(pointer);
            path_count += 1;
        }
        // A panic that unwound into the host would abort the process. So it is caught here, and
        // resumed once the host has returned.
        let mut panic = None;
        let mut receive = |value: ROption<Bytes>| {
            if panic.is_none() {
                // SAFETY: the host keeps the bytes of `value` valid until this closure returns, and
                // the signature of `read` does not let it keep them.
                let value = value.into_option().map(|value| unsafe { value.read() });
                panic = catch_unwind(AssertUnwindSafe(|| read(value))).err();
            }
        };
        let paths = Slice::new(&paths[..path_count]);
        // SAFETY: the host keeps `self.context` valid for the life of the process. `paths`, the
        // pointers in it and `receive` all outlive this call.
        let count = unsafe { (self.store.peek)(self.context, paths, Sink::new(&mut receive)) };
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        count
    }

    /// The value or subtree at a path.
    pub async fn get(&self, path: &Path) -> Answer<Node> {
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `path` before the call returns.
        let reply = unsafe { (self.store.get)(self.context, raw_path(path)) }.await;
        convert::reply(reply)?.try_map(|reply| match reply.items.first() {
            Some(item) if item.number == 0 => Ok(item.data.as_slice().into()),
            Some(item) => json::parse(&item.data),
            None => Err(Error::unavailable("the host's reply is empty")),
        })
    }

    /// Whether there is anything at a path.
    pub async fn exists(&self, path: &Path) -> Result<bool> {
        match self.peek(path, |_| {}) {
            Some(peeked) => Ok(peeked.found().is_some()),
            None => Ok(self.list(path, "", 0).await?.found().is_some()),
        }
    }

    /// The subtree at a path, as a type of the plugin's own: see [`Node::decode`].
    pub async fn read<T: DeserializeOwned>(&self, path: &Path) -> Answer<T> {
        self.get(path).await?.try_map(|node| decode(&node, path))
    }

    /// The plugin's settings under `/config/<plugin>` as they are now. Reading them is a cache
    /// hit, so read them where they are used. If there are none, `T` is read from an empty node.
    pub async fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        let path = Path::new(["config", &self.plugin.replace('_', "-")])?;
        decode(&self.get(&path).await?.found().unwrap_or_default(), &path)
    }

    /// The names of at most `limit` children that come after `after`; the first page is after `""`.
    /// A page may be short; only an empty one is the end.
    pub async fn list(&self, path: &Path, after: &str, limit: usize) -> Answer<Vec<String>> {
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `path` and `after` before the call returns.
        let reply =
            unsafe { (self.store.list)(self.context, raw_path(path), Bytes::text(after), limit) };
        Ok(convert::reply(reply.await)?.map(|reply| reply.items.iter().map(name).collect()))
    }

    /// As [`Host::list`], but it goes on from page to page until there are `limit` names or no more.
    /// A page is read only when its first name is wanted, and an error is the last item.
    pub async fn names(
        &self,
        path: &Path,
        after: &str,
        limit: usize,
    ) -> Answer<BoxStream<'static, Result<String>>> {
        let host = *self;
        let parent = path.clone();
        let next_page = move |after: String, limit| {
            let parent = parent.clone();
            async move { Ok(host.list(&parent, &after, limit).await?.found().unwrap_or_default()) }
        };
        Ok(self.list(path, after, limit).await?.map(|first| paginate(first, limit, next_page)))
    }

    /// A page of the paths that match `pattern` and, if given, hold `value`.
    pub async fn find(
        &self,
        pattern: &Pattern,
        value: Option<&[u8]>,
        after: Option<&Path>,
    ) -> Result<Matches> {
        let pattern = Bytes::text(pattern.as_str());
        let value = ROption::from(value.map(Bytes::new));
        let after = after.map_or(Bytes::EMPTY, raw_path);
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `pattern`, `value` and `after` before the call returns.
        let reply = unsafe { (self.store.find)(self.context, pattern, value, after) }.await;
        let reply = convert::success(reply)?;
        let mut matches = Vec::new();
        for item in &reply.items {
            matches.push(Match { path: Path::parse(&item.data)?, subtree: item.number == 1 });
        }
        let next = if reply.text.is_empty() { None } else { Some(reply.text.parse()?) };
        Ok(Matches { matches, next })
    }

    /// The total of the counters that match.
    pub async fn sum(&self, pattern: &Pattern) -> Result<i64> {
        Ok(self.sum_by(pattern, 0).await?.first().map_or(0, |total| total.1))
    }

    /// A total for each name that the `by`-th `*` matches, counted from 1.
    pub async fn sum_by(&self, pattern: &Pattern, by: usize) -> Result<Vec<(String, i64)>> {
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `pattern` before the call returns.
        let reply = unsafe { (self.store.sum)(self.context, Bytes::text(pattern.as_str()), by) };
        let reply = convert::success(reply.await)?;
        Ok(reply.items.iter().map(|item| (name(item), item.number)).collect())
    }

    /// Queues an atomic write at once; the future gives its outcome.
    pub fn write(&self, write: &Write) -> impl Future<Output = Result<Outcome>> + Send + use<> {
        let reply = convert::with_raw_steps(write, |steps| {
            // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
            // `steps` before the call returns.
            unsafe { (self.store.write)(self.context, Slice::new(steps)) }
        });
        async { convert::outcome(reply.await) }
    }

    /// Replaces the subtree at a path with a type of the plugin's own: see [`Node::encode`].
    pub async fn put<T: Serialize + ?Sized>(&self, path: Path, value: &T) -> Result<()> {
        self.write(&Write::new().replace(path, Node::encode(value)?)).await.map(drop)
    }

    /// Changes a counter and gives its new value. It is absent if the record is.
    pub async fn add(&self, counter: Path, delta: i64) -> Answer<i64> {
        Ok(self.write(&Write::new().add(counter, delta)).await?.number().into())
    }

    /// Subtracts from a counter and gives what is left; none if there was too little.
    pub async fn take(&self, counter: Path, amount: i64) -> Result<Option<i64>> {
        Ok(self.write(&Write::new().take(counter, amount)).await?.number())
    }

    /// Follows what any server commits at or below a path from now on.
    pub async fn watch(&self, path: &Path) -> Result<Watch> {
        // SAFETY: the host keeps `self.context` valid for the life of the process, and copies
        // `path` before the call returns.
        let handle = unsafe { (self.store.watch)(self.context, raw_path(path)) };
        let mut watch = Watch { handle, store: self.store };
        convert::success(watch.reply().await)?;
        Ok(watch)
    }
}

/// Up to `limit` names: those of `first`, and then of the pages that follow it.
fn paginate<F: Future<Output = Result<Vec<String>>> + Send + 'static>(
    first: Vec<String>,
    limit: usize,
    next_page: impl Fn(String, usize) -> F + Send + 'static,
) -> BoxStream<'static, Result<String>> {
    let start = (first.last().cloned(), limit.saturating_sub(first.len()));
    let later = stream::try_unfold(start, move |(last, left)| {
        let page = match last {
            Some(last) if left > 0 => Some(next_page(last, left)),
            _ => None,
        };
        async move {
            let Some(page) = page else { return Ok::<_, Error>(None) };
            let page = page.await?;
            let next = (page.last().cloned(), left.saturating_sub(page.len()));
            Ok(Some((page, next)))
        }
    });
    let pages = stream::iter([Ok(first)]).chain(later);
    pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().take(limit).boxed()
}

fn decode<T: DeserializeOwned>(node: &Node, path: &Path) -> Result<T> {
    node.decode().map_err(|error| Error::invalid(error).at(path))
}

/// The changes at or below a path, in commit order.
pub struct Watch {
    handle: Handle,
    store: &'static Store1,
}

impl Watch {
    async fn reply(&mut self) -> abi::host::Reply {
        // SAFETY: the host keeps `self.handle` valid until `drop` passes it to `unwatch`. It allows
        // one future at a time, which `&mut self` ensures.
        unsafe { (self.store.next)(self.handle) }.await
    }

    /// Waits for the next change. Dropping the future loses none.
    pub async fn next(&mut self) -> Event {
        let reply = self.reply().await;
        let Some(item) = reply.items.first() else { return Event::Resync };
        match Path::parse(&item.data) {
            Ok(path) if item.number == 0 => Event::Changed(path),
            Ok(path) => Event::Deleted(path),
            Err(_) => Event::Resync,
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: `self.handle` came from the host's `watch`. No future borrows `self` any more,
        // and this is the last use of the handle.
        unsafe { (self.store.unwatch)(self.handle) }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// The letters from `a` on, two a page, from a store that is down once `down_after` is read.
    fn letters(limit: usize, down_after: &'static str) -> Vec<Result<String>> {
        let next_page = move |after: String, _| async move {
            if after == down_after {
                return Err(Error::unavailable("down"));
            }
            let rest = ["c", "d", "e"].into_iter().filter(|name| **name > *after);
            Ok(rest.take(2).map(String::from).collect())
        };
        let names = paginate(vec!["a".into(), "b".into()], limit, next_page);
        names.collect().now_or_never().unwrap()
    }

    fn found(letters: &str) -> Vec<Result<String>> {
        letters.chars().map(|letter| Ok(letter.into())).collect()
    }

    #[test]
    fn names_go_on_to_the_empty_page_or_the_limit() {
        assert_eq!(letters(usize::MAX, ""), found("abcde"));
        assert_eq!(letters(3, "d"), found("abc"));
        assert_eq!(letters(2, "b"), found("ab"));
    }

    #[test]
    fn a_page_that_is_unavailable_is_not_the_end_of_the_names() {
        let expected = [found("abcd"), vec![Err(Error::unavailable("down"))]].concat();
        assert_eq!(letters(usize::MAX, "d"), expected);
    }
}
