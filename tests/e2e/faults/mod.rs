//! The fault program: three servers, concurrent clients and a seeded schedule of faults. Then the
//! history is checked against the promises. `$FAULT_SEED` and `$FAULT_ROUNDS` make other runs.

mod customers;
mod history;
mod schedule;
mod sessions;
mod topology;
mod transfers;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use customers::Customers;
use history::History;
use rosterd_tests::{Database, Engine, Site, assert_has};
use schedule::{Fault, Fleet};
use sessions::Sessions;
use topology::{Galera, Pair, ThroughOdbc, Topology};
use transfers::Transfers;

/// How long a client of a [`Workload`] waits before each step.
const PAUSE: Duration = Duration::from_millis(500);

/// Work beside that of [`History`], which has one client on each server.
trait Workload: Sync {
    fn step(&self, server: usize, turn: usize);

    /// Gives the broken promises. The faults have ended, and the servers still run.
    fn check(&self) -> Vec<String>;
}

/// The output of a command on the store of the three servers.
fn command(site: &Site, arguments: &[&str]) -> String {
    site.ok(&[&["--config", "s0.yaml"], arguments].concat())
}

fn tree_at(site: &Site, path: &str) -> serde_json::Value {
    serde_json::from_str(&command(site, &["get", path, "--json"])).unwrap()
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Sets the flag when dropped, so that the clients end even if a fault panics.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Each round has every one of `faults`, in a random order. Gives the broken promises.
fn run(topology: &mut dyn Topology, scheme: Option<&str>, faults: &[Fault]) -> Vec<String> {
    let seed = setting("FAULT_SEED", 1);
    let site = Site::default();
    let mut fleet = Fleet::start(&site, topology, scheme);
    let mut random = fastrand::Rng::with_seed(seed);
    History::prepare(&fleet.servers[0]);
    let mut workloads = Vec::<Box<dyn Workload>>::new();
    // These wait for the store to come right, which it never does with a faulty plugin.
    if scheme.is_none() {
        workloads.push(Box::new(Customers::prepare(&site, fleet.sockets())));
        workloads.push(Box::new(Sessions::prepare(&site)));
        workloads.push(Box::new(Transfers::prepare(&site, fleet.ftp_ports)));
    }
    let (history, ended) = (History::new(fleet.sockets()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let (history, ended, _ending) = (&history, &ended, Ending(&ended));
        for client in 0..6 {
            scope.spawn(move || history.work(client, seed, ended));
        }
        for workload in &workloads {
            for server in 0..3 {
                scope.spawn(move || {
                    for turn in (0..).take_while(|_| !ended.load(Ordering::Relaxed)) {
                        std::thread::sleep(PAUSE);
                        workload.step(server, turn);
                    }
                });
            }
        }
        for _ in 0..setting("FAULT_ROUNDS", 1) {
            let mut faults = faults.to_vec();
            random.shuffle(&mut faults);
            for fault in faults {
                history.await_progress();
                let server = random.usize(..3);
                eprintln!("{fault:?} at server {server}");
                fleet.inflict(fault, server, &mut random);
            }
        }
        history.await_progress();
    });
    let mut broken = Vec::from_iter(workloads.iter().flat_map(|workload| workload.check()));
    fleet.stop();
    broken.extend(history.check(&tree_at(&site, "/"), &command(&site, &["history", "/left"])));
    broken
}

#[test]
#[ignore = "needs MariaDB"]
fn the_promises_hold_under_faults_on_mariadb() {
    assert_eq!(run(&mut Database::new(Engine::MariaDb, &[]), None, &Fault::ALL), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_promises_hold_under_faults_on_a_postgres_pair_with_a_failover() {
    assert_eq!(run(&mut Pair::new(), None, &Fault::ALL), [""; 0]);
}

#[test]
#[ignore = "needs Galera"]
fn the_promises_hold_under_faults_on_galera_with_a_node_killed() {
    assert_eq!(run(&mut Galera::new(), None, &Fault::ALL), [""; 0]);
}

#[test]
#[ignore = "needs MariaDB and its ODBC driver"]
fn the_promises_hold_under_faults_on_mariadb_through_odbc() {
    let mut topology = ThroughOdbc(Database::new(Engine::MariaDb, &[]));
    assert_eq!(run(&mut topology, None, &Fault::ALL), [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL and its ODBC driver"]
fn the_promises_hold_under_faults_on_postgres_through_odbc() {
    let mut topology = ThroughOdbc(Database::new(Engine::Postgres, &[]));
    assert_eq!(run(&mut topology, None, &Fault::ALL), [""; 0]);
}

#[test]
#[ignore = "needs MariaDB"]
fn the_program_notices_when_the_mark_or_the_write_lock_is_taken_out() {
    let mut database = Database::new(Engine::MariaDb, &[]);
    assert_has(
        &run(&mut database, Some("unmarked"), &[Fault::Cloned; 8]).concat(),
        &["counted 2 times"],
    );
    database.sql("DROP TABLE rosterd_head, rosterd_records, rosterd_changes");
    assert_has(
        &run(&mut database, Some("unlocked"), &[Fault::Killed]).concat(),
        &["acknowledged", "lost"],
    );
}
