//! Turns what a format parsed into checked records, each with its place in the text.

use std::sync::Arc;

use rosterd_plugin::{Key, backend::Record};

use crate::{Fault, Format, Parsed};

/// A record's share of a text, which lasts until the next block.
#[derive(Clone)]
pub struct Block {
    pub start: usize,
    /// Whether it and the block before it are siblings, and neither is tied.
    pub follows: bool,
    pub record: Arc<Record>,
}

/// The blocks of `text`, in its order, and the length of its preamble.
pub fn read_blocks<F: Format>(text: &str) -> Result<(Vec<Block>, usize), Fault> {
    let bytes = text.as_bytes();
    if let Some(at) = memchr::memchr_iter(b'\r', bytes).find(|at| bytes.get(at + 1) != Some(&b'\n'))
    {
        return Err(Fault::new(at, "this line ends with CR alone: save the file with LF or CRLF"));
    }
    let Parsed { mut root, preamble } = F::parse(text, |record| record.collapse())?;
    root.sort()?;
    if let Some(value) = root.children.iter().chain([&root]).find(|tree| !tree.value.is_empty()) {
        let reason = "a value needs a collection and a record name above it, as in users/john";
        return Err(Fault::new(value.at, reason));
    }
    let mut found = Vec::new();
    for (number, collection) in root.children.into_iter().enumerate() {
        for mut tree in collection.children {
            let key = Key::new(&collection.name, &tree.name);
            let key = key.map_err(|error| Fault::new(tree.at, error))?;
            let record = Arc::new(Record { key, json: tree.take_json()?.into() });
            // The number of its collection, unless it is tied.
            let free_in = (!tree.tied).then_some(number);
            found.push((free_in, Block { start: tree.at, follows: false, record }));
        }
    }
    found.sort_by_key(|(_, block)| block.start);
    let (mut blocks, mut before) = (Vec::with_capacity(found.len()), None);
    for (free_in, block) in found {
        blocks.push(Block { follows: free_in.is_some() && free_in == before, ..block });
        before = free_in;
    }
    Ok((blocks, preamble))
}
