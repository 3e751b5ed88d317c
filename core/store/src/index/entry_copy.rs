//! All the entries of one index in memory, for an index that is small enough.

use std::ops::Range;

/// About 400,000 entries fit.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct EntryCopy {
    /// The names of the records, one after the other.
    text: String,
    /// Each term's checksum, and where its record's name is in `text`.
    entries: Vec<(u32, Range<u32>)>,
}

impl EntryCopy {
    /// Adds an entry, and says whether there was room for it.
    #[must_use]
    pub fn add(&mut self, checksum: u32, name: &str) -> bool {
        if self.text.len() + name.len() + size_of_val(self.entries.as_slice()) > MAX_BYTES {
            return false;
        }
        let start = self.text.len() as u32;
        self.text.push_str(name);
        self.entries.push((checksum, start..self.text.len() as u32));
        true
    }

    /// Puts the entries in order, which [`EntryCopy::names`] needs.
    pub fn finish(mut self) -> Self {
        let text = &self.text;
        self.entries.sort_unstable_by_key(|(checksum, place)| (*checksum, name_at(text, place)));
        self.entries.shrink_to_fit();
        self.text.shrink_to_fit();
        self
    }

    /// The records after `after` that have a term with this checksum.
    pub fn names(&self, checksum: u32, after: &str) -> impl Iterator<Item = &str> {
        let first = self.entries.partition_point(|(other, place)| {
            *other < checksum || (*other == checksum && name_at(&self.text, place) <= after)
        });
        let own = self.entries[first..].iter().take_while(move |(other, _)| *other == checksum);
        own.map(|(_, place)| name_at(&self.text, place))
    }
}

fn name_at<'a>(text: &'a str, place: &Range<u32>) -> &'a str {
    &text[place.start as usize..place.end as usize]
}
