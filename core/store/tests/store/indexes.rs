//! Lookups find what a scan finds, whoever has written the records.

use std::{
    sync::atomic::Ordering::SeqCst,
    time::{Duration, Instant},
};

use futures_executor::block_on;
use rosterd_conformance::Memory;
use rosterd_plugin::{
    Backend, Key, Node, Path, Write,
    backend::{Edits, Record},
    fields::Index,
    json,
};
use rosterd_store::Store;
use tempfile::TempDir;

use crate::rig::{Instance, path};

fn lookup(store: &Store, index: Index, term: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut after = String::new();
    loop {
        let page = block_on(store.lookup(index, term, &after)).unwrap();
        names.extend(page.records.iter().map(|(key, _)| key.name().to_owned()));
        let Some(next) = page.next else { return names };
        after = next.name().into();
    }
}

#[track_caller]
pub fn assert_indexes_equal_a_scan(store: &Store, terms: &[&str]) {
    for index in Index::ALL {
        let collection = Path::new([index.collection()]).unwrap();
        let all = block_on(store.get(&collection)).unwrap().found().unwrap_or_default();
        for term in terms {
            let has_term = |name: &str, record: &Node| match index.field() {
                None => name.ends_with(&format!("@{term}")),
                Some(field) => {
                    let list = record.get([field]).map(json::to_string).unwrap_or_default();
                    list.to_lowercase().contains(&format!("\"{term}\""))
                }
            };
            let scanned = all.children().iter().filter(|(name, record)| has_term(name, record));
            let expected: Vec<_> = scanned.map(|(name, _)| name.as_str()).collect();
            let mut found = lookup(store, index, &term.to_uppercase());
            found.sort();
            assert_eq!(found, expected, "{index:?} {term}");
        }
    }
}

/// Commits records with no entries, as release 0.1.0 does.
fn write_as_last_release(memory: &Memory, records: &[(String, String)]) {
    let put =
        |(at, json): &(String, String)| Record { key: path(at).key().unwrap(), json: json.clone() };
    let mut edit = |_| Edits { puts: records.iter().map(put).collect(), deletes: Vec::new() };
    memory.update(&[], &mut edit, Instant::now() + Duration::from_secs(60)).unwrap();
}

/// Users of which every second is in `x.org`, and every third in the group `p`.
fn users(numbers: std::ops::Range<usize>) -> Vec<(String, String)> {
    let user = |number: usize| {
        let domain = if number.is_multiple_of(2) { "x.org" } else { "y.org" };
        let group = if number.is_multiple_of(3) { "P" } else { "q" };
        (format!("/users/u{number}@{domain}"), format!(r#"{{"groups": ["{group}"]}}"#))
    };
    numbers.map(user).collect()
}

/// Whether a lookup is answered by the entries: it then reads the records that it finds by name.
fn uses_entries(instance: &Instance) -> bool {
    let reads = instance.backend.reads.load(SeqCst);
    let page = block_on(instance.store.lookup(Index::UsersOfDomain, "x.org", "")).unwrap();
    !page.records.is_empty() && instance.backend.reads.load(SeqCst) > reads + 1
}

const TERMS: [&str; 4] = ["p", "q", "x.org", "amy@x.org"];

#[test]
fn an_existing_store_is_answered_rightly_before_during_and_after_its_indexing() {
    let (memory, folder) = (Memory::default(), TempDir::new().unwrap());
    write_as_last_release(&memory, &users(0..2500));
    let command = Instance::new(&memory, None);
    command.set("/aliases/a@x.org/to/1", "Amy@x.org");
    block_on(command.store.finish_writing(true)).unwrap();
    assert!(!uses_entries(&command), "a small write does not index a large store");
    assert_indexes_equal_a_scan(&command.store, &TERMS);

    let server = Instance::new(&memory, Some(folder.path()));
    server.store.start_upkeep().unwrap();
    let mut next = 2500;
    server.poll_until("the server has built the entries", || uses_entries(&command));
    for _ in 0..3 {
        write_as_last_release(&memory, &users(next..next + 300));
        next += 300;
        assert_indexes_equal_a_scan(&command.store, &TERMS);
    }
    let entry_count = || {
        let deadline = Instant::now() + Duration::from_secs(60);
        memory.scan(".rosterd-index", "", usize::MAX, deadline).unwrap().len()
    };
    server.poll_until("it has added the new entries", || entry_count() > 2 * next);
    server.store.close();
}

#[test]
fn what_the_last_release_changes_is_found_with_no_server_to_catch_up() {
    let memory = Memory::default();
    let command = Instance::new(&memory, None);
    block_on(command.store.prepare_indexes("users")).unwrap();
    command.set("/users/amy@x.org/groups/1", "p");
    write_as_last_release(&memory, &[("/users/amy@x.org".into(), r#"{"groups": "q"}"#.into())]);
    write_as_last_release(&memory, &users(0..5));
    for turn in 0..3 {
        assert!(uses_entries(&command));
        assert_indexes_equal_a_scan(&command.store, &TERMS);
        command.set("/items/a", &turn.to_string());
        block_on(command.store.finish_writing(true)).unwrap();
    }
    assert_eq!(block_on(command.store.repair_indexes()), Ok(1), "amy's old entry is removed");
    assert_eq!(block_on(command.store.repair_indexes()), Ok(0));
}

#[test]
fn names_of_the_greatest_length_that_differ_only_at_their_end_have_an_entry_each() {
    let command = Instance::new(&Memory::default(), None);
    block_on(command.store.prepare_indexes("users")).unwrap();
    let mut write = Write::new();
    for length in [890, 894, 895, 1017] {
        for last in ["a", "b"] {
            let name = format!("{}{}{last}@x.org", "é".repeat(length / 2), "e".repeat(length % 2));
            let groups = Key::new("users", &name).unwrap().path().child("groups").unwrap();
            write = write.append(groups, "p".into());
        }
    }
    assert!(command.write(write).is_ok());
    assert_eq!(lookup(&command.store, Index::MembersOfGroup, "p").len(), 8);
    assert!(uses_entries(&command));
    assert_indexes_equal_a_scan(&command.store, &TERMS);
    assert_eq!(block_on(command.store.repair_indexes()), Ok(0));
}

#[test]
fn cached_lookups_read_nothing_and_follow_both_releases() {
    let (memory, folder) = (Memory::default(), TempDir::new().unwrap());
    let command = Instance::new(&memory, None);
    block_on(command.store.prepare_indexes("users")).unwrap();
    let server = Instance::new(&memory, Some(folder.path()));
    let cached = |index, term: &str| {
        block_on(server.store.lookup_cached(index, &[term.into()], "", 10)).unwrap().concat()
    };
    // The first of these is copied whole, and the second is cached term by term.
    for (index, field) in [(Index::UsersWithEmail, "email"), (Index::UsersWithUid, "uid")] {
        command.set(&format!("/users/amy/{field}"), "1");
        server.poll_until("amy is found", || cached(index, "1") == ["amy"]);
        command.set(&format!("/users/bob/{field}"), "1");
        server.poll_until("bob is found", || cached(index, "1") == ["amy", "bob"]);
        let reads = server.backend.reads.load(SeqCst);
        assert_eq!(cached(index, "1"), ["amy", "bob"]);
        if index == Index::UsersWithEmail {
            assert!(cached(index, "never asked for").is_empty());
        }
        assert_eq!(server.backend.reads.load(SeqCst), reads);
    }
    write_as_last_release(&memory, &[("/users/cy".into(), r#"{"email": "1", "uid": "1"}"#.into())]);
    for index in [Index::UsersWithEmail, Index::UsersWithUid] {
        server.poll_until("cy is found", || cached(index, "1") == ["amy", "bob", "cy"]);
    }
    server.store.close();
}
