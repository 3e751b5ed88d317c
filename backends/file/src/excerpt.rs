//! Finds the runs of records that need not be parsed again, and cuts them out of a text.
//!
//! A run keeps its first and last record. If those two parse in the excerpt as they did before,
//! the parser passes from one to the other in the state it had then, so the records between them,
//! whose bytes are the same, also mean the same.

use std::{borrow::Cow, ops::Range};

use crate::block::Block;

/// Blocks that follow each other, and whose bytes stand unchanged in the text to be cut.
pub struct Run {
    pub first: usize,
    pub last: usize,
    /// Where the first begins in the text to be cut.
    pub start: usize,
}

impl Run {
    /// Where the block numbered `index` begins in the text to be cut.
    pub fn place(&self, blocks: &[Block], index: usize) -> usize {
        blocks[index].start - blocks[self.first].start + self.start
    }

    /// The numbers of the blocks that are cut out.
    pub fn inner(&self) -> Range<usize> {
        self.first + 1..self.last
    }
}

/// The runs within the blocks numbered `same`, which stand unchanged from the offset `start`.
pub fn runs(blocks: &[Block], same: Range<usize>, start: usize) -> impl Iterator<Item = Run> {
    let mut next = same.start;
    blocks[same.clone()].chunk_by(|_, block| block.follows).filter_map(move |chunk| {
        let first = next;
        next += chunk.len();
        let start = chunk[0].start - blocks[same.start].start + start;
        (chunk.len() > 2).then_some(Run { first, last: next - 1, start })
    })
}

/// The runs of `old` that are also in `new`, in order. It may miss some, which only costs time.
pub fn shared_runs(blocks: &[Block], old: &[u8], new: &[u8]) -> Vec<Run> {
    let mut found = Vec::new();
    let (mut index, mut old_done, mut new_done, mut stride) = (0, 0, 0, 1);
    while let Some([block, next]) = blocks.get(index..index + 2) {
        // The stride and the window double with each miss, so all the searching stays linear.
        let window = &new[new_done..new.len().min(new_done + 2 * (next.start - old_done) + 4096)];
        let hit = memchr::memmem::find(window, &old[block.start..next.start]);
        let Some(start) = hit.map(|offset| new_done + offset).filter(|_| next.start > block.start)
        else {
            index += stride;
            stride *= 2;
            continue;
        };
        let same_until = block.start + common_prefix(&old[block.start..], &new[start..]);
        let end = match same_until == old.len() {
            true => blocks.len(),
            false => blocks.partition_point(|block| block.start <= same_until) - 1,
        };
        found.extend(runs(blocks, index..end, start));
        old_done = blocks.get(end).map_or(old.len(), |block| block.start);
        (index, new_done, stride) = (end, start + old_done - block.start, 1);
    }
    found
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    const CHUNK: usize = 256;
    let chunks = a.chunks_exact(CHUNK).zip(b.chunks_exact(CHUNK));
    let whole = chunks.take_while(|(a, b)| a == b).count() * CHUNK;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// A text without the inner blocks of some runs.
pub struct Excerpt<'t> {
    pub text: Cow<'t, str>,
    /// For each cut, its offset in the excerpt and the bytes cut out up to and with it.
    cuts: Vec<(usize, usize)>,
}

impl<'t> Excerpt<'t> {
    pub fn new(source: &'t str, blocks: &[Block], runs: &[Run]) -> Self {
        let (mut text, mut cuts, mut done) = (String::new(), Vec::new(), 0);
        for run in runs {
            text += &source[done..run.place(blocks, run.first + 1)];
            done = run.place(blocks, run.last);
            cuts.push((text.len(), done - text.len()));
        }
        let text = if runs.is_empty() { source.into() } else { (text + &source[done..]).into() };
        Self { text, cuts }
    }

    /// Where the byte at `offset` is in the source.
    pub fn place(&self, offset: usize) -> usize {
        let passed = self.cuts.partition_point(|&(at, _)| at <= offset);
        offset + self.cuts[..passed].last().map_or(0, |&(_, cut)| cut)
    }

    /// Where the gap before the byte at `offset` is in the source: before a cut that is there.
    pub fn place_gap(&self, offset: usize) -> usize {
        offset.checked_sub(1).map_or(0, |before| self.place(before) + 1)
    }
}
