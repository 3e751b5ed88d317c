//! Letting the disk work while a large file arrives, so that little is left for the sync at its end.

use std::{
    fs::File,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
};

use rustix::fs::{Advice, fadvise};

/// The disk is asked to write once this many more bytes have arrived.
const STRETCH: u64 = 16 << 20;

#[derive(Default)]
pub struct Writeback {
    /// The offset from which the disk has not been asked to write. It is none before the first write.
    from: Option<u64>,
    /// Asking takes a third as long as receiving the bytes, so another thread does it.
    asking: Option<JoinHandle<()>>,
}

impl Writeback {
    /// Failures are ignored here, since the sync at the end writes what is left, and reports them.
    pub fn note_write(&mut self, file: &Arc<File>, written: Range<u64>) {
        let from = *self.from.get_or_insert(written.start);
        let is_busy = self.asking.as_ref().is_some_and(|thread| !thread.is_finished());
        if written.end.saturating_sub(from) < STRETCH || is_busy {
            return;
        }
        self.from = Some(written.end);
        let file = Arc::clone(file);
        let length = (written.end - from).try_into().ok();
        // On this advice Linux begins to write the pages, and does not wait for them.
        let ask = move || _ = fadvise(&file, from, length, Advice::DontNeed);
        self.asking = thread::Builder::new().name("writeback".into()).spawn(ask).ok();
    }
}
