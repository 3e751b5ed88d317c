//! The suite passes a sound backend, and names what is wrong with others.

use std::time::Instant;

use rosterd_conformance::{Memory, check};
use rosterd_plugin::{
    Answer, Backend, Key, Result,
    backend::{Changes, Cursor, Edit, Open, Record, Snapshot},
};

/// A sound backend but for the flaw that its URL names.
struct Flawed(Memory, String);

impl Backend for Flawed {
    fn open(options: &Open, deadline: Instant) -> Answer<Self> {
        Ok(Memory::open(options, deadline)?.map(|memory| Self(memory, options.url.clone())))
    }

    fn get(&self, keys: &[Key], deadline: Instant) -> Result<Snapshot> {
        let mut snapshot = self.0.get(keys, deadline)?;
        if let (true, Some(last)) = (self.1 == "torn read", keys.len().checked_sub(1)) {
            std::thread::sleep(std::time::Duration::from_millis(2));
            snapshot.records[last] = self.0.get(&keys[last..], deadline)?.records.remove(0);
        }
        Ok(snapshot)
    }

    fn collections(&self, deadline: Instant) -> Result<Vec<String>> {
        self.0.collections(deadline)
    }

    fn scan(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<Vec<Record>> {
        let mut page = self.0.scan(collection, after, limit, deadline)?;
        if self.1 == "misordered page" {
            page.sort_by_key(|record| record.key.name().len());
        }
        Ok(page)
    }

    fn update(&self, keys: &[Key], edit: &mut Edit, deadline: Instant) -> Result<Cursor> {
        if self.1 == "lost update" {
            let edits = edit(self.0.get(keys, deadline)?);
            return self.0.update(keys, &mut |_| edits.clone(), deadline);
        }
        self.0.update(keys, edit, deadline)
    }

    fn changes(&self, since: Cursor, deadline: Instant) -> Result<Changes> {
        let mut answer = self.0.changes(since, deadline)?;
        match (self.1.as_str(), &mut answer.changes) {
            ("skipped change", Some(changes)) => {
                changes.retain(|change| change.revision.0 % 16 != 0)
            }
            ("no resync", changes @ None) => *changes = Some(Vec::new()),
            _ => {}
        }
        Ok(answer)
    }
}

#[test]
fn a_sound_backend_passes() {
    assert_eq!(check::<Flawed>("sound"), Ok(()));
}

#[test]
fn each_flaw_fails_the_check_that_names_it() {
    for (flaw, named) in [
        ("lost update", "no update is lost"),
        ("skipped change", "a follower skips no change"),
        ("misordered page", "pages come in name order"),
        ("torn read", "a read is as of one revision"),
        ("no resync", "an unknown cursor is a resync"),
    ] {
        let failures = check::<Flawed>(flaw).expect_err(flaw).to_string();
        assert!(failures.contains(named), "{flaw}: {failures}");
    }
}
