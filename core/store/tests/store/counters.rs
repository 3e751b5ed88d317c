//! An `add` that returned counts exactly once.

use std::{fs, path::PathBuf, sync::atomic::Ordering::SeqCst};

use futures_executor::block_on;
use rosterd_conformance::Memory;
use rosterd_plugin::{
    ErrorKind, Key, Write,
    backend::{Edits, Record},
};
use tempfile::TempDir;

use crate::rig::{Instance, Rigged, path};

const N: &str = "/users/john/n";

struct Cluster {
    memory: Memory,
    folder: TempDir,
    command: Instance,
}

impl Cluster {
    fn new() -> Self {
        let memory = Memory::default();
        let command = Instance::new(&memory, None);
        command.set(N, "0");
        Self { memory, folder: TempDir::new().unwrap(), command }
    }

    fn server(&self, name: &str) -> Instance {
        Instance::new(&self.memory, Some(&self.folder.path().join(name)))
    }

    fn stored(&self) -> Option<String> {
        Instance::new(&self.memory, None).get(N)
    }

    fn journals(&self, name: &str) -> Vec<PathBuf> {
        self.folder
            .path()
            .join(name)
            .join("root")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect()
    }

    fn clone_state(&self, from: &str, to: &str) {
        let folder = self.folder.path().join(to).join("root");
        fs::create_dir_all(&folder).unwrap();
        self.journals(from)
            .iter()
            .for_each(|file| _ = fs::copy(file, folder.join(file.file_name().unwrap())).unwrap());
    }

    fn replace_john(&self) {
        assert!(
            self.command
                .write(Write::new().delete(path("/users/john")).set(path(N), "100"))
                .is_ok()
        );
    }
}

#[test]
fn adds_show_locally_at_once_and_reach_the_store_in_one_commit() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    (1..=50).for_each(|n| assert_eq!(server.add(N, 2), Some(2 * n)));
    assert_eq!(server.add("/users/john/stats/up", 1), Some(1));
    assert_eq!(
        block_on(server.store.sum(&"/users/*/**".parse().unwrap(), None)).unwrap()[0].1,
        101
    );
    assert_eq!(cluster.stored().unwrap(), "0");
    // Only the store can refuse this one, and the commit that it takes carries the others.
    assert_eq!(
        server.write(Write::new().add(path("/users/john/stats"), 1)).unwrap_err().kind(),
        ErrorKind::Invalid
    );
    server.store.close();
    assert_eq!((cluster.stored().unwrap(), server.backend.commits.load(SeqCst)), ("100".into(), 1));
    assert_eq!(cluster.journals("a"), [] as [PathBuf; 0]);
}

#[test]
fn a_write_comes_after_the_adds_before_it() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    server.add(N, 5);
    server.set(N, "0");
    drop(server);
    assert_eq!(cluster.server("a").get(N).unwrap(), "0");
}

#[test]
fn a_commit_whose_reply_was_lost_is_not_repeated() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    server.add(N, 5);
    server.backend.lose_reply.store(true, SeqCst);
    assert_eq!(
        server.write(Write::new().set(path("/other/x"), "1")).unwrap_err().kind(),
        ErrorKind::Unknown
    );
    assert_eq!(server.add(N, 1), Some(6));
    server.poll();
    assert_eq!(server.get(N).unwrap(), "6");
    server.store.close();
    assert_eq!(cluster.stored().unwrap(), "6");
}

#[test]
fn adds_go_on_in_an_outage_and_survive_a_crash_with_a_torn_tail() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    server.add(N, 1);
    server.backend.down.store(true, SeqCst);
    assert_eq!(block_on(server.store.polled()).len(), 1);
    assert_eq!([server.add(N, 10), server.add(N, 100)], [Some(11), Some(111)]);
    drop(server);
    let file = &cluster.journals("a")[0];
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.iter().rposition(|&byte| byte != 0).unwrap()]).unwrap();
    assert_eq!(cluster.server("a").get(N).unwrap(), "11");
}

#[test]
fn a_clone_of_a_live_servers_state_counts_nothing_twice() {
    for reads_first in [false, true] {
        let cluster = Cluster::new();
        let server = cluster.server("a");
        server.add(N, 1);
        cluster.clone_state("a", "clone");
        cluster.clone_state("a", "late");
        server.add(N, 10);
        assert_eq!(cluster.server("clone").get(N).unwrap(), "1");
        if reads_first {
            server.poll();
            assert_eq!(server.add(N, 0), Some(11));
        }
        server.store.close();
        assert_eq!(cluster.server("late").get(N).unwrap(), "11");
    }
}

#[test]
fn a_flush_neither_revives_a_user_nor_credits_a_new_one_of_that_name() {
    let cluster = Cluster::new();
    let (flushes, crashes) = (cluster.server("a"), cluster.server("b"));
    assert_eq!([flushes.add(N, 5), crashes.add(N, 7)], [Some(5), Some(7)]);
    drop(crashes);
    cluster.replace_john();
    flushes.set("/other/x", "1");
    assert_eq!(cluster.server("b").get(N).unwrap(), "100");
    assert_eq!(flushes.add(N, 1), Some(101));
    assert!(cluster.command.write(Write::new().delete(path("/users/john"))).is_ok());
    flushes.store.close();
    assert_eq!(cluster.stored(), None);
}

#[test]
fn an_add_to_a_record_that_this_server_made_anew_counts() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    cluster.command.set("/files/f/n", "1");
    assert!(
        server.write(Write::new().delete(path("/files/f")).set(path("/files/f/n"), "10")).is_ok()
    );
    assert_eq!(server.add("/files/f/n", 5), Some(15));
    server.poll();
    assert_eq!(server.get("/files/f/n").unwrap(), "15");
}

#[test]
fn adds_commit_directly_when_the_journal_cannot_be_written() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    fs::remove_dir_all(cluster.folder.path().join("a")).unwrap();
    assert_eq!([server.add(N, 1), server.add(N, 1)], [Some(1), Some(2)]);
    assert_eq!(cluster.stored().unwrap(), "2");
}

#[test]
fn a_journal_as_old_as_its_pruned_mark_is_set_aside() {
    let cluster = Cluster::new();
    cluster.server("a").add(N, 5);
    let file = &cluster.journals("a")[0];
    let mut bytes = fs::read(file).unwrap();
    let frame = &mut bytes["rosterd journal 1\n".len()..];
    frame[24..32].fill(0);
    let writer = file.file_prefix().unwrap().as_encoded_bytes();
    let crc = crc32fast::hash(&[writer, &frame[8..][..frame[0].into()]].concat());
    frame[4..8].copy_from_slice(&crc.to_le_bytes());
    fs::write(file, bytes).unwrap();
    let old = Record {
        key: Key::new(".rosterd", "w0").unwrap(),
        json: r#"{"flushed":"1","through":"1"}"#.into(),
    };
    block_on(cluster.command.store.raw_write(
        Edits { deletes: Vec::new(), puts: vec![old] },
        rosterd_store::Overwrite::Exactly,
    ))
    .unwrap();
    assert_eq!(cluster.server("a").get(N).unwrap(), "0");
    assert_eq!(cluster.journals("a"), [file.with_extension("old")]);
    assert_eq!(block_on(cluster.command.store.raw_page(".rosterd", "")).unwrap(), []);
}

#[test]
fn adds_that_would_overfill_a_record_are_refused_and_those_before_them_count() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    let adds = |round: usize| {
        (0..1500).fold(Write::new(), |write, n| {
            write.add(path(&format!("/users/john/{round}-{n:0900}")), 1)
        })
    };
    for round in 0..5 {
        // On a busy machine, a write of this size may not be begun, or not be answered, in time.
        let error = loop {
            match server.write(adds(round)).err().map(|error| error.kind()) {
                Some(ErrorKind::Unavailable) => {}
                error => break error,
            }
        };
        let expected = if round < 3 { None } else { Some(ErrorKind::Invalid) };
        assert!(error == expected || error == Some(ErrorKind::Unknown), "{round}: {error:?}");
    }
    server.store.close();
    assert_eq!(
        block_on(cluster.command.store.sum(&"/users/john/*".parse().unwrap(), None)).unwrap()[0].1,
        4500
    );
}

#[test]
fn an_add_to_a_login_rule_is_in_the_store_when_it_returns() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    assert_eq!(server.add("/users/john/disabled", 1), Some(1));
    assert_eq!(cluster.command.get("/users/john/disabled").unwrap(), "1");
}

#[test]
fn damage_inside_a_journal_costs_only_the_add_that_it_hit() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    [1, 10, 100].into_iter().for_each(|delta| _ = server.add(N, delta));
    drop(server);
    let file = &cluster.journals("a")[0];
    let mut bytes = fs::read(file).unwrap();
    bytes[120] ^= 1;
    fs::write(file, bytes).unwrap();
    assert_eq!(cluster.server("a").get(N).unwrap(), "101");
}

#[test]
fn a_frame_made_without_the_writers_id_is_no_frame() {
    let cluster = Cluster::new();
    cluster.server("a").add(N, 5);
    let file = &cluster.journals("a")[0];
    fs::copy(file, file.with_file_name("w0.1.journal")).unwrap();
    assert_eq!(cluster.server("a").get(N).unwrap(), "5");
}

#[test]
fn after_a_restart_on_a_full_disk_reads_count_the_unflushed_adds() {
    let cluster = Cluster::new();
    cluster.server("a").add(N, 5);
    let backend = Rigged::new(&cluster.memory);
    backend.disk_full.store(true, SeqCst);
    let server = Instance::on(backend, Some(&cluster.folder.path().join("a")), |_| {});
    assert_eq!(server.get(N).unwrap(), "5");
    assert_eq!(server.add(N, 1), Some(6));
    assert_eq!(cluster.stored().unwrap(), "0");
    let status = server.store.status().remove(0);
    assert_eq!((status.available, status.writable, status.unflushed_adds), (true, false, 2));

    server.backend.disk_full.store(false, SeqCst);
    server.set("/other/x", "1");
    assert_eq!(server.get(N).unwrap(), "6");
    server.store.close();
    assert_eq!((cluster.stored().unwrap(), cluster.journals("a")), ("6".into(), Vec::new()));
}

#[test]
fn a_store_that_failed_a_write_is_found_writable_again_without_another() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    server.backend.disk_full.store(true, SeqCst);
    assert!(server.write(Write::new().set(path(N), "1")).is_err());
    // A write that changes nothing proves nothing.
    server.set(N, "0");
    assert!(!server.store.status()[0].writable);
    server.backend.disk_full.store(false, SeqCst);
    server.poll_until("it is writable", || server.store.status()[0].writable);
}

#[test]
fn an_add_to_an_uncached_record_counts_although_its_future_is_dropped() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    drop(server.store.write(Write::new().add(path(N), 5)));
    server.store.close();
    assert_eq!(cluster.stored().unwrap(), "5");
}

#[test]
fn writes_that_are_made_together_keep_their_order_whichever_way_each_goes() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    let add = |delta| Write::new().add(path(N), delta);
    let writes = vec![
        add(1),
        add(2),
        Write::new().set(path(N), "10"),
        add(3),
        Write::new().take(path(N), 13),
        add(4),
    ];
    let outcomes = block_on(server.store.write_all(writes));
    let numbers: Vec<_> =
        outcomes.into_iter().map(|outcome| outcome.unwrap().number().unwrap()).collect();
    assert_eq!(numbers, [1, 3, 0, 13, 0, 4]);
    assert_eq!(cluster.stored().unwrap(), "0");
    block_on(server.store.flush(&path("/users/john"))).unwrap();
    assert_eq!(cluster.stored().unwrap(), "4");
}

#[test]
fn a_write_on_a_counter_far_back_in_a_backlog_comes_after_its_adds() {
    const USERS: usize = 3000;
    let cluster = Cluster::new();
    let counter = |user| path(&format!("/users/u{user}/n"));
    let create = (0..USERS).fold(Write::new(), |write, user| write.set(counter(user), "0"));
    assert!(cluster.command.write(create).is_ok());
    let server = cluster.server("a");
    server.backend.disk_full.store(true, SeqCst);
    for first in (0..USERS).step_by(200) {
        let adds = (first..first + 200).map(|user| Write::new().add(counter(user), 1));
        assert!(block_on(server.store.write_all(adds.collect())).iter().all(Result::is_ok));
    }
    server.backend.disk_full.store(false, SeqCst);
    let reset = || server.write(Write::new().set(counter(USERS - 1), "0"));
    server.poll_until("the write is done", || reset().is_ok());
    server.store.close();
    let total = block_on(cluster.command.store.sum(&"/users/*/n".parse().unwrap(), None));
    assert_eq!(total.unwrap()[0].1, USERS as i64 - 1);
}

#[test]
fn a_full_journal_refuses_adds_until_the_store_has_them() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    // Each write is half a MiB in the journal, and one sum in memory.
    let name = "n".repeat(1000);
    let counter = path(&format!("/users/john{}", format!("/{name}").repeat(50)));
    let adds = || (0..10).fold(Write::new(), |write, _| write.add(counter.clone(), 1));
    let mut accepted = 0;
    let refusal = loop {
        match server.write(adds()) {
            Ok(_) => accepted += 10,
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    let bytes: u64 = cluster.journals("a").iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((255 << 20..=257 << 20).contains(&bytes), "{bytes}");

    server.set("/other/x", "1");
    assert_eq!(cluster.command.get(counter.as_str()).unwrap(), accepted.to_string());
    server.poll_until("adds are taken again", || server.write(adds()).is_ok());
}

#[test]
fn the_commits_of_a_lease_lose_no_add() {
    let cluster = Cluster::new();
    let server = cluster.server("a");
    let lease = server.store.lease("job").unwrap().unwrap();
    assert_eq!(server.add(N, 1), Some(1));
    assert_eq!(lease.try_take(), Ok(true));
    assert_eq!(server.add(N, 1), Some(2));
    assert_eq!(lease.renew(), Ok(true));
    assert_eq!(server.add(N, 1), Some(3));
    assert_eq!(lease.release(), Ok(()));
    server.store.close();
    assert_eq!(cluster.stored().as_deref(), Some("3"));
}
