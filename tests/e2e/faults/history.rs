//! What the clients do, what they were told, and whether the store agrees in the end.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rosterd_tests::{Client, Server, wait_until};
use serde_json::Value;

const CREDITS: i64 = 1_000_000;
/// Each add has an octal digit of a counter to itself, so the end shows how often it counted.
const DIGITS: usize = 20;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Told {
    Done,
    Refused,
    Unknown,
}

enum Operation {
    Add {
        counter: String,
        digit: usize,
    },
    /// The same new field in two records, in one write.
    Set {
        field: String,
        answered: Instant,
    },
    Take,
}

pub struct History {
    sockets: Vec<PathBuf>,
    operations: Mutex<Vec<(Operation, Told)>>,
    broken: Mutex<Vec<String>>,
    /// For each server, the writes that it has acknowledged.
    progress: [AtomicUsize; 3],
}

impl History {
    pub fn new(sockets: Vec<PathBuf>) -> Self {
        Self {
            sockets,
            operations: Mutex::default(),
            broken: Mutex::default(),
            progress: Default::default(),
        }
    }

    pub fn prepare(server: &Server) {
        let users = format!(r#"{{"even": "", "odd": "", "pool": {{"credits": {CREDITS}}}}}"#);
        assert_eq!(server.ask(&["TREE.SET", "/users", &users]), "OK");
        // Promise 2: until then, another server may still say that they are absent.
        std::thread::sleep(Duration::from_millis(100));
    }

    /// Waits until every server has acknowledged some more writes: recovery needs no restart.
    pub fn await_progress(&self) {
        for progress in &self.progress {
            let before = progress.load(Relaxed);
            wait_until("each server takes writes", || progress.load(Relaxed) >= before + 10);
        }
    }

    fn breaks(&self, promise: String) {
        self.broken.lock().unwrap().push(promise);
    }

    /// One client of one server, until `ended`.
    pub fn work(&self, number: usize, seed: u64, ended: &AtomicBool) {
        let (mut random, server) =
            (fastrand::Rng::with_seed(seed * 100 + number as u64), number % 3);
        let (mut connection, mut adds) = (None, 0..);
        for turn in (0..).take_while(|_| !ended.load(Relaxed)) {
            std::thread::sleep(Duration::from_millis(2));
            let Some(client) = connection.as_mut() else {
                connection = Client::unix(&self.sockets[server]).ok();
                continue;
            };
            let (reply, operation) = match random.u8(..8) {
                0 => (client.ask(&["TAKE", "/users/pool/credits", "1"]), Operation::Take),
                1 => {
                    let field = format!(
                        "r{}/c{number}t{turn}",
                        self.operations.lock().unwrap().len() / 500
                    );
                    let reply = client.ask(&[
                        "MSET",
                        &format!("/left/{field}"),
                        "1",
                        &format!("/right/{field}"),
                        "1",
                    ]);
                    (reply, Operation::Set { field, answered: Instant::now() })
                }
                2 => {
                    self.read_an_old_write(client);
                    continue;
                }
                _ => {
                    let add = adds.next().unwrap();
                    let counter = format!(
                        "/users/{}/c{number}n{}",
                        ["even", "odd"][number % 2],
                        add / DIGITS
                    );
                    (
                        client.ask(&[
                            "INCRBY",
                            &counter,
                            &(1u64 << (add % DIGITS * 3)).to_string(),
                        ]),
                        Operation::Add { counter, digit: add % DIGITS },
                    )
                }
            };
            let told = match reply.split(' ').next().unwrap() {
                "-TRYAGAIN" => Told::Refused,
                "-UNKNOWN" | "-CLOSED" => Told::Unknown,
                "OK" => Told::Done,
                number if number.parse::<i64>().is_ok() => Told::Done,
                _ => {
                    self.breaks(format!("a write to a record that exists was answered {reply}"));
                    Told::Refused
                }
            };
            connection.take_if(|_| reply == "-CLOSED");
            if told == Told::Done && !matches!(operation, Operation::Add { .. }) {
                self.progress[server].fetch_add(1, Relaxed);
            }
            self.operations.lock().unwrap().push((operation, told));
        }
    }

    /// Promise 2, and that unavailable never becomes absent.
    fn read_an_old_write(&self, client: &mut Client) {
        let old =
            self.operations.lock().unwrap().iter().rev().find_map(|operation| match operation {
                (Operation::Set { field, answered }, Told::Done)
                    if answered.elapsed().as_millis() > 100 =>
                {
                    Some(format!("/left/{field}"))
                }
                _ => None,
            });
        if let Some(path) = old.filter(|path| client.ask(&["GET", path]) == "nil") {
            self.breaks(format!(
                "{path} was absent more than 100 ms after its write was acknowledged"
            ));
        }
    }

    /// Compares what the clients were told with the tree at the end, and with `recorded`, which is
    /// what the command `history` then prints for `/left`.
    pub fn check(self, tree: &Value, recorded: &str) -> Vec<String> {
        let mut mentions = HashMap::<&str, i64>::new();
        for word in recorded.split(|character: char| !character.is_alphanumeric()) {
            *mentions.entry(word).or_default() += 1;
        }
        let number = |path: &str| {
            tree.pointer(path).map_or(0, |value| value.as_str().unwrap().parse::<i64>().unwrap())
        };
        let (operations, mut broken) =
            (self.operations.into_inner().unwrap(), self.broken.into_inner().unwrap());
        for (operation, told) in &operations {
            let (what, times) = match operation {
                Operation::Add { counter, digit } => (counter, number(counter) >> (digit * 3) & 7),
                Operation::Set { field, .. } => {
                    let [left, right] =
                        ["left", "right"].map(|side| number(&format!("/{side}/{field}")));
                    broken.extend(
                        (left != right).then(|| format!("half of the write to {field} is there")),
                    );
                    let (_, name) = field.split_once('/').unwrap();
                    let entries = mentions.get(name).copied().unwrap_or(0);
                    if entries != left {
                        broken.push(format!("{field} is {left}, with {entries} history entries"));
                    }
                    (field, left)
                }
                Operation::Take => continue,
            };
            match (told, times) {
                (Told::Done, 1) | (Told::Refused, 0) | (Told::Unknown, 0 | 1) => {}
                (Told::Done, 0) => broken.push(format!("an acknowledged write to {what} is lost")),
                _ => broken
                    .push(format!("a write to {what} that was {told:?} counted {times} times")),
            }
        }
        let count = |wanted, takes: bool| {
            operations
                .iter()
                .filter(|(o, told)| *told == wanted && (!takes || matches!(o, Operation::Take)))
                .count() as i64
        };
        let (granted, spent) = (count(Told::Done, true), CREDITS - number("/users/pool/credits"));
        if !(granted..=granted + count(Told::Unknown, true)).contains(&spent) {
            broken.push(format!("{granted} credits were granted, and {spent} are gone"));
        }
        let [done, refused, unknown] =
            [Told::Done, Told::Refused, Told::Unknown].map(|told| count(told, false));
        eprintln!(
            "{done} writes done, {refused} refused, {unknown} unknown; {} broken promises",
            broken.len()
        );
        broken
    }
}
