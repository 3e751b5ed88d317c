//! The suite passes a sound backend, and names what is wrong with others.

use std::time::Instant;

use rosterd_conformance::{Memory, check};
use rosterd_plugin::{
    Answer, Backend, Key, Result,
    backend::{Changes, Cursor, Edit, Open, Record, Snapshot},
};

/// A sound backend but for the flaw that its URL names.
struct Flawed {
    store: Memory,
    /// The store as it was when this instance opened it.
    old: Memory,
    flaw: String,
}

impl Backend for Flawed {
    fn open(options: &Open, deadline: Instant) -> Answer<Self> {
        Ok(Memory::open(options, deadline)?.map(|store| {
            let old = Memory::default();
            old.copy_from(&store);
            Self { store, old, flaw: options.url.clone() }
        }))
    }

    fn get(&self, keys: &[Key], deadline: Instant) -> Result<Snapshot> {
        let mut snapshot = self.store.get(keys, deadline)?;
        if self.flaw == "torn read" && keys.len() > 1 {
            snapshot.records[0] = self.old.get(&keys[..1], deadline)?.records.remove(0);
        }
        Ok(snapshot)
    }

    fn collections(&self, deadline: Instant) -> Result<Vec<String>> {
        self.store.collections(deadline)
    }

    fn scan(
        &self,
        collection: &str,
        after: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<Vec<Record>> {
        let mut page = self.store.scan(collection, after, limit, deadline)?;
        if self.flaw == "misordered page" {
            page.sort_by_key(|record| record.key.name().len());
        }
        Ok(page)
    }

    fn update(&self, keys: &[Key], edit: &mut Edit, deadline: Instant) -> Result<Cursor> {
        if self.flaw == "lost update" {
            let edits = edit(self.store.get(keys, deadline)?);
            return self.store.update(keys, &mut |_| edits.clone(), deadline);
        }
        self.store.update(keys, edit, deadline)
    }

    fn changes(&self, since: Cursor, deadline: Instant) -> Result<Changes> {
        let mut answer = self.store.changes(since, deadline)?;
        match (self.flaw.as_str(), &mut answer.changes) {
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
