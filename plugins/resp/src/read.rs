//! The commands that read.

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use rosterd_plugin::{Error, Node, Path, Pattern, Result, json, limits};
use rosterd_resp_wire::{Args, Reply, number};

use crate::Resp;

/// How many of one command's paths are read at once, so that they share a batch.
const AT_ONCE: usize = 64;

fn too_large() -> Error {
    Error::invalid(format!("the reply would be over the limit of {} MiB", limits::FILE_STORE >> 20))
}

/// The paths of the `GET`s in a pipeline whose replies are owed.
#[derive(Default)]
pub struct Gets {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Gets {
    /// The path, if the request is a well-formed `GET`.
    pub fn pointer<'a>(args: &Args<'a>) -> Option<&'a [u8]> {
        args.rest()
            .next()
            .filter(|_| args.rest().len() == 1 && args.name().eq_ignore_ascii_case(b"GET"))
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn can_take(&self, args: &Args) -> bool {
        self.ends.len() < 16 && Self::pointer(args).is_some()
    }

    pub fn push(&mut self, pointer: &[u8]) {
        self.bytes.extend_from_slice(pointer);
        self.ends.push(self.bytes.len());
    }

    fn pointers(&self) -> impl Iterator<Item = &[u8]> {
        self.ends
            .iter()
            .scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}

impl Resp {
    /// Answers the `GET`s that wait: from the cache as far as it goes, and the rest all at once.
    pub(crate) async fn settle_gets(&self, gets: &mut Gets, reply: &mut Reply<'_>) {
        let cached = self.host.peek_all(gets.pointers(), |value| reply.bulk_or_nil(value));
        if cached < gets.ends.len() {
            let read = async |pointer| {
                let path = Path::parse(pointer)?;
                Ok::<_, Error>((self.node(path.clone()).await?, path))
            };
            let mut reads = Vec::new();
            for pointer in gets.pointers().skip(cached) {
                reads.push(read(pointer));
            }
            for answer in Box::pin(join_all(reads)).await {
                match &answer {
                    Ok((None, _)) => reply.nil(),
                    Ok((Some(node), _)) if let Some(value) = node.value() => reply.bulk(value),
                    Ok((_, path)) => {
                        reply.refusal(&format!(
                            "WRONGTYPE {path} has fields: read it with TREE.GET"
                        ));
                    }
                    Err(error) => reply.error(error),
                }
            }
        }
        gets.ends.clear();
        gets.bytes.clear();
        gets.bytes.shrink_to(4096);
    }

    /// The node at a path; a collection, which has no value, is not read.
    async fn node(&self, path: Path) -> Result<Option<Node>> {
        if path.depth() >= 2 {
            return Ok(self.host.get(&path).await?.found());
        }
        Ok(self.first_child(path).await?.map(|_| Node::list([Node::EMPTY])))
    }

    pub(crate) async fn mget(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        let mut nodes = stream::iter(args.paths()?).map(|path| self.node(path)).buffered(AT_ONCE);
        let (mut values, mut size) = (Vec::new(), 0);
        while let Some(node) = nodes.try_next().await? {
            let value = node.as_ref().and_then(Node::value).map(<[u8]>::to_vec);
            size += value.as_ref().map_or(0, Vec::len);
            if size > limits::FILE_STORE {
                return Err(too_large());
            }
            values.push(value);
        }
        reply.array(values.len());
        values.into_iter().for_each(|value| reply.bulk_or_nil(value));
        Ok(())
    }

    async fn first_child(&self, path: Path) -> Result<Option<Vec<String>>> {
        Ok(self.host.list(&path, "", 1).await?.found())
    }

    pub(crate) async fn exists(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        let found =
            stream::iter(args.paths()?).map(|path| self.first_child(path)).buffered(AT_ONCE);
        reply.integer(
            found.try_fold(0, async |count, found| Ok(count + i64::from(found.is_some()))).await?,
        );
        Ok(())
    }

    pub(crate) async fn kind(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        let [path] = args.exactly()?;
        let children = self.first_child(Path::parse(path)?).await?;
        reply.status(
            children.map_or("none", |names| if names.is_empty() { "string" } else { "tree" }),
        );
        Ok(())
    }

    pub(crate) async fn tree_get(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        let [path] = args.exactly()?;
        reply.bulk_or_nil(
            self.host.get(&Path::parse(path)?).await?.found().as_ref().map(json::to_string),
        );
        Ok(())
    }

    /// `TREE.LS path [AFTER name] [COUNT n]`
    pub(crate) async fn tree_ls(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        let mut rest = args.rest();
        let path = Path::parse(rest.next().ok_or_else(|| args.wrong_number())?)?;
        let (mut after, mut count) = (String::new(), usize::MAX);
        while let Some(option) = rest.next() {
            match (option.to_ascii_uppercase().as_slice(), rest.next()) {
                (b"AFTER", Some(name)) => after = String::from_utf8_lossy(name).into(),
                (b"COUNT", Some(n)) => count = number(n)?,
                _ => {
                    return Err(Error::invalid(
                        "syntax error: TREE.LS path [AFTER name] [COUNT n]",
                    ));
                }
            }
        }
        let Some(mut children) = self.host.names(&path, &after, count).await?.found() else {
            reply.nil();
            return Ok(());
        };
        let (mut names, mut size) = (Vec::new(), 0);
        while let Some(name) = children.try_next().await? {
            size += name.len() + 32;
            if size > limits::FILE_STORE {
                return Err(too_large().at("use AFTER and COUNT"));
            }
            names.push(name);
        }
        reply.bulks(&names);
        Ok(())
    }

    /// `TREE.SUM pattern [BY k]`
    pub(crate) async fn tree_sum(&self, args: &Args<'_>, reply: &mut Reply<'_>) -> Result<()> {
        match args.rest().collect::<Vec<_>>()[..] {
            [pattern] => reply.integer(self.host.sum(&Pattern::parse(pattern)?).await?),
            [pattern, option, by] if option.eq_ignore_ascii_case(b"BY") => {
                let by: std::num::NonZeroUsize = number(by)?;
                let totals = self.host.sum_by(&Pattern::parse(pattern)?, by.get()).await?;
                reply.map(totals.len());
                for (name, total) in totals {
                    reply.bulk(name);
                    reply.integer(total);
                }
            }
            _ => return Err(Error::invalid("syntax error: TREE.SUM pattern [BY k]")),
        }
        Ok(())
    }
}
