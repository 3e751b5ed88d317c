//! The revisions of one open store, and what each of them changed.

use std::collections::VecDeque;

use rosterd_plugin::backend::{Change, Changes, Cursor};

use crate::document::Difference;

/// Past this many changes the oldest revisions are forgotten, though never the newest.
const KEPT_CHANGES: usize = 50_000;

/// A file has nowhere to keep revisions, so they are local to the instance that reads it.
pub struct History {
    cursor: Cursor,
    /// Each revision's changes, with the cursor that came before it.
    revisions: VecDeque<(Cursor, Difference)>,
    kept: usize,
}

impl History {
    pub fn new() -> Self {
        Self { cursor: Cursor::first(), revisions: VecDeque::new(), kept: 0 }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Makes a revision of `difference`, if there is any.
    pub fn push(&mut self, difference: Difference) {
        if difference.is_empty() {
            return;
        }
        while self.kept > KEPT_CHANGES {
            self.kept -= self.revisions.pop_front().map_or(self.kept, |(_, old)| old.len());
        }
        self.kept += difference.len();
        self.revisions.push_back((self.cursor, difference));
        self.cursor = self.cursor.next();
    }

    pub fn since(&self, since: Cursor) -> Changes {
        let first = self.revisions.partition_point(|(before, _)| before.revision < since.revision);
        let known = self.revisions.get(first).map_or(self.cursor, |(before, _)| *before) == since;
        let changes = self.revisions.range(first..).flat_map(|(before, difference)| {
            let revision = before.next().revision;
            difference.iter().cloned().map(move |(key, deleted)| Change { revision, key, deleted })
        });
        Changes { cursor: self.cursor, changes: known.then(|| changes.collect()) }
    }
}
