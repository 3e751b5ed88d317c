//! An entry and its key in one allocation. Among many records, a hit is as slow as the number of
//! times that it waits for memory, one after the other; this makes that twice.
//!
//! The layout is the packed record, the collection, the name, and then [`NUMBERS`] `u64`s.

use std::sync::Arc;

use rosterd_plugin::{
    Key,
    backend::{Cursor, Revision},
};

use super::{Entry, Packed};
use crate::clock::Tick;

/// The two names' lengths, the cursor, the mark and the time of the read.
const NUMBERS: usize = 5;

pub struct Sleeve(Arc<[u8]>);

impl Sleeve {
    /// The entry's record must be freshly packed.
    pub fn new(key: &Key, entry: &Entry) -> Self {
        let record = entry.record.as_ref().map_or(&[][..], |record| &record.bytes);
        let lengths = (key.collection().len() as u64) << 32 | key.name().len() as u64;
        let numbers =
            [lengths, entry.cursor.revision.0, entry.cursor.tag, entry.mark, entry.read_at.0];
        let numbers = numbers.map(u64::to_ne_bytes);
        Self(
            [record, key.collection().as_bytes(), key.name().as_bytes(), numbers.as_flattened()]
                .concat()
                .into(),
        )
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The record, the collection, the name and the numbers.
    fn parts(&self) -> (&[u8], &[u8], &[u8], [u64; NUMBERS]) {
        let (rest, numbers) = self.0.split_at(self.0.len() - 8 * NUMBERS);
        let numbers: [u64; NUMBERS] =
            std::array::from_fn(|at| u64::from_ne_bytes(numbers.as_chunks().0[at]));
        let (rest, name) = rest.split_at(rest.len() - numbers[0] as u32 as usize);
        let (record, collection) = rest.split_at(rest.len() - (numbers[0] >> 32) as usize);
        (record, collection, name, numbers)
    }

    pub fn names(&self) -> (&[u8], &[u8]) {
        let (_, collection, name, _) = self.parts();
        (collection, name)
    }

    /// Asks for the first cache lines all at once, before anything depends on them.
    #[allow(unsafe_code)]
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for line in self.0.chunks(64).take(8).chain(self.0.rchunks(1).take(1)) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has this instruction, and it only hints.
            unsafe { _mm_prefetch(line.as_ptr().cast(), _MM_HINT_T0) }
        }
    }

    pub fn is_for(&self, key: &Key) -> bool {
        self.prefetch();
        self.names() == (key.collection().as_bytes(), key.name().as_bytes())
    }

    pub fn open(&self) -> Entry {
        let (record, _, _, [_, revision, tag, mark, read_at]) = self.parts();
        let record = (!record.is_empty()).then(|| Packed { bytes: Arc::clone(&self.0), at: 0 });
        Entry {
            record,
            cursor: Cursor { revision: Revision(revision), tag },
            mark,
            read_at: Tick(read_at),
        }
    }
}
