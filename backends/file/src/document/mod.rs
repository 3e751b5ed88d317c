//! One state of a file: its text and its records, and the way from one state to the next.

mod edit;

use rosterd_plugin::{Key, Result, backend::Record};

use crate::{
    Fault, Format,
    block::{Block, read_blocks},
    excerpt::{self, Excerpt, Run},
};

const BOM: &str = "\u{feff}";

/// A text and the records that it holds. The default is the empty text.
#[derive(Default)]
pub struct Document {
    /// The text with its byte order mark, which the offsets in `blocks` do not count.
    whole: String,
    /// See [`crate::Parsed::preamble`].
    preamble: usize,
    blocks: Vec<Block>,
    /// The numbers of the blocks, in the order of their keys.
    order: Vec<usize>,
}

/// Records that differ between two documents, each with whether it is gone.
pub type Difference = Vec<(Key, bool)>;

/// Drops every mark at the start: a parser would skip a second one and leave it out of its offsets.
fn without_bom(whole: &str) -> &str {
    whole.trim_start_matches(BOM)
}

impl Document {
    /// The whole text.
    pub fn text(&self) -> &str {
        &self.whole
    }

    /// The JSON of a record.
    pub fn get(&self, key: &Key) -> Option<&str> {
        self.find(key).map(|index| self.blocks[index].record.json.as_str())
    }

    /// The records in key order, from the first that `before` does not hold for.
    pub fn records(&self, before: impl Fn(&Key) -> bool) -> impl Iterator<Item = &Record> {
        let skipped = self.order.partition_point(|&index| before(self.key(index)));
        self.order[skipped..].iter().map(|&index| &*self.blocks[index].record)
    }

    fn key(&self, index: usize) -> &Key {
        &self.blocks[index].record.key
    }

    fn find(&self, key: &Key) -> Option<usize> {
        let found = self.order.binary_search_by(|&index| self.key(index).cmp(key));
        found.ok().map(|position| self.order[position])
    }

    /// Reads the file's next state, parsing only what differs from this one where it can.
    /// An error starts with its line and column.
    pub fn reread<F: Format>(&self, bytes: Vec<u8>) -> Result<(Self, Difference)> {
        let whole = String::from_utf8(bytes).map_err(|error| {
            let at = error.utf8_error().valid_up_to();
            Fault::new(at, "this is not UTF-8: save the file as UTF-8").locate(error.as_bytes())
        })?;
        let (old, text) = (without_bom(&self.whole), without_bom(&whole));
        let runs = excerpt::shared_runs(&self.blocks, old.as_bytes(), text.as_bytes());
        let (next, difference) = match self.parse::<F>(text, &runs) {
            // Only the whole text can tell whether it is at fault, and on which line.
            Err(_) if !runs.is_empty() => self.parse::<F>(text, &[]),
            parsed => parsed,
        }
        .map_err(|fault| fault.locate(text.as_bytes()))?;
        Ok((Self { whole, ..next }, difference))
    }

    /// Finds the blocks of `text`, taking those inside `runs` from this document.
    fn parse<F: Format>(&self, text: &str, runs: &[Run]) -> Result<(Self, Difference), Fault> {
        let excerpt = Excerpt::new(text, &self.blocks, runs);
        let (blocks, preamble) = read_blocks::<F>(&excerpt.text)?;
        let mut next = Self { preamble: excerpt.place_gap(preamble), ..Self::default() };
        if !runs.is_empty() && text[..next.preamble] != without_bom(&self.whole)[..self.preamble] {
            return Err(Fault::new(0, "what later records depend on has changed"));
        }
        next.blocks.reserve(self.blocks.len());
        let (mut parsed, mut moved) = (Vec::new(), vec![None; self.blocks.len()]);
        let mut runs = runs.iter().peekable();
        for mut block in blocks {
            block.start = excerpt.place(block.start);
            if let Some(run) = runs.next_if(|run| self.closes(run, next.blocks.last(), &block)) {
                for index in run.inner() {
                    moved[index] = Some(next.blocks.len());
                    let start = run.place(&self.blocks, index);
                    next.blocks.push(Block { start, ..self.blocks[index].clone() });
                }
            }
            parsed.push(next.blocks.len());
            next.blocks.push(block);
        }
        if let Some(run) = runs.next() {
            return Err(Fault::new(run.start, "these records no longer mean what they did"));
        }
        parsed.sort_by_key(|&index| next.key(index));
        let carried: Vec<_> = self.order.iter().filter_map(|&index| moved[index]).collect();
        next.merge_order(&carried, &parsed)?;

        let dropped = self.order.iter().filter(|&&index| moved[index].is_none());
        let gone = dropped.map(|&index| self.key(index)).filter(|key| next.find(key).is_none());
        let mut difference: Difference = gone.map(|key| (key.clone(), true)).collect();
        let records = parsed.iter().map(|&index| &next.blocks[index].record);
        let changed = records.filter(|record| self.get(&record.key) != Some(&record.json));
        difference.extend(changed.map(|record| (record.key.clone(), false)));
        Ok((next, difference))
    }

    /// Whether `before` and `block`, just parsed, are the two ends of `run` as they were.
    fn closes(&self, run: &Run, before: Option<&Block>, block: &Block) -> bool {
        block.follows
            && block.start == run.place(&self.blocks, run.last)
            && block.record.key == *self.key(run.last)
            && before.is_some_and(|first| {
                first.start == run.start && first.record == self.blocks[run.first].record
            })
    }

    /// Sets `order` from two lists of blocks in key order, and refuses a key that comes twice.
    fn merge_order(&mut self, mut carried: &[usize], parsed: &[usize]) -> Result<(), Fault> {
        let mut order = Vec::with_capacity(self.blocks.len());
        for &index in parsed {
            let key = self.key(index);
            let (earlier, later) =
                carried.split_at(carried.partition_point(|&i| self.key(i) <= key));
            order.extend(earlier);
            carried = later;
            if let Some(&twin) = order.last().filter(|&&twin| self.key(twin) == key) {
                let (one, other) = (self.blocks[twin].start, self.blocks[index].start);
                return Err(Fault::twice(key.name(), one, other));
            }
            order.push(index);
        }
        order.extend(carried);
        self.order = order;
        Ok(())
    }
}
