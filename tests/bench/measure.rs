//! Taking turns between rosterd and a peer, and printing the row.

use std::{
    io::{Read, Write},
    os::unix::net::UnixListener,
    path::Path,
    process::{Command, Stdio},
    sync::{Barrier, Mutex, Once},
    time::{Duration, Instant},
};

use rosterd_tests::{Client, Site, run};

pub const CONNECTIONS: usize = 16;
const ROUNDS: usize = 5;

/// Each comparison so far, and how many times as fast as its peer rosterd was.
pub static SPEEDS: Mutex<Vec<(String, f64)>> = Mutex::new(Vec::new());

/// What is measured. The ratio is always rosterd's figure over the peer's.
#[derive(Clone, Copy)]
pub enum Unit {
    PerSecond,
    Milliseconds,
    Nanoseconds,
}

/// `BENCH_DIVISOR=100` makes this count or size that many times smaller, for a quick try.
pub fn scaled(number: usize) -> usize {
    number / std::env::var("BENCH_DIVISOR").map_or(1, |divisor| divisor.parse().unwrap())
}

pub fn percentile(mut figures: Vec<f64>, percent: usize) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() * percent / 100]
}

pub fn median(figures: Vec<f64>) -> f64 {
    percentile(figures, 50)
}

/// The least and the greatest of some figures, with two decimals.
pub fn range(figures: &[f64]) -> String {
    let least = figures.iter().copied().fold(f64::INFINITY, f64::min);
    let greatest = figures.iter().copied().fold(0.0, f64::max);
    format!("{least:.2} to {greatest:.2}")
}

/// Prints the head of a table whose columns are all figures, but for the first.
pub fn print_head(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

/// Runs the two sides in turn. It prints their medians, and the range of the ratios of the rounds.
pub fn compare(
    work: &str,
    peer: &str,
    goal: &str,
    unit: Unit,
    mut ours: impl FnMut() -> f64,
    mut theirs: impl FnMut() -> f64,
) {
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| (ours(), theirs())));
    let range = range(&Vec::from_iter(rounds.iter().map(|(ours, theirs)| ours / theirs)));
    let (ours, theirs) = rounds.into_iter().unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    let speed = if matches!(unit, Unit::PerSecond) { ours / theirs } else { theirs / ours };
    SPEEDS.lock().unwrap().push((format!("{work} vs {peer}").replace('`', ""), speed));
    let shown = |figure: f64| match unit {
        Unit::PerSecond => format!("{figure:.0}/s"),
        Unit::Nanoseconds => format!("{figure:.0} ns"),
        Unit::Milliseconds => format!("{figure:.2} ms"),
    };
    print_common_head_once();
    println!(
        "| {work} | {} | {peer} | {} | {:.2} | {range} | {goal} |",
        shown(ours),
        shown(theirs),
        ours / theirs
    );
}

/// Prints a figure that has no peer.
pub fn report(work: &str, figure: impl std::fmt::Display, goal: &str) {
    print_common_head_once();
    println!("| {work} | {figure} | | | | | {goal} |");
}

fn print_common_head_once() {
    static HEAD: Once = Once::new();
    HEAD.call_once(|| {
        println!("\n| Work | rosterd | Peer | Its result | Ratio | Range | Goal |");
        println!("|---|--:|---|--:|--:|--:|--:|");
    });
}

/// The rate at which [`CONNECTIONS`] threads, each with a client from `connect`, do their work so many
/// `turns`, or else for a second. Each turn gets a number that no other has.
pub fn closed_loop<W: FnMut(usize)>(turns: Option<usize>, connect: impl Fn() -> W + Sync) -> f64 {
    let start = Barrier::new(CONNECTIONS);
    let client = |first| {
        let mut work = connect();
        start.wait();
        let began = Instant::now();
        let goes_on = |&turn: &usize| match turns {
            Some(turns) => turn < turns,
            None => began.elapsed() < Duration::from_secs(1),
        };
        (
            (first..).step_by(CONNECTIONS).take_while(goes_on).map(&mut work).count(),
            began,
            Instant::now(),
        )
    };
    let clients: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..CONNECTIONS).map(|first| scope.spawn(move || client(first))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let time = clients.iter().map(|client| client.2).max().unwrap()
        - clients.iter().map(|client| client.1).min().unwrap();
    clients.iter().map(|client| client.0).sum::<usize>() as f64 / time.as_secs_f64()
}

/// The rate at which one thread does `work`, so many times in a row.
pub fn rate(times: u32, mut work: impl FnMut()) -> f64 {
    f64::from(times) * 1000.0 / time(|| (0..times).for_each(|_| work()))
}

/// A server that gives one `reply` to whatever it reads, on a thread for each client.
pub fn start_idle_server(socket: &Path, reply: String) {
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let reply = reply.clone();
            std::thread::spawn(move || {
                while client.read(&mut [0; 2048]).is_ok_and(|size| size > 0)
                    && client.write_all(reply.as_bytes()).is_ok()
                {}
            });
        }
    });
}

/// The rate that `redis-benchmark` reports. It stops at the first error reply.
pub fn redis_benchmark(site: &Site, socket: &str, arguments: &str) -> f64 {
    let arguments = format!("-s {socket} -c {CONNECTIONS} --csv {arguments}");
    let csv =
        run(&mut site.program("redis-benchmark", &arguments.split(' ').collect::<Vec<_>>()), b"")
            .ok();
    csv.lines().last().unwrap().split('"').nth(3).unwrap().parse().unwrap()
}

/// The median time of a command that must succeed, in milliseconds.
pub fn command_time(command: &mut Command, runs: usize) -> f64 {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    median(
        (0..runs)
            .map(|_| time(|| assert!(command.status().unwrap().success(), "{command:?}")))
            .collect(),
    )
}

/// The milliseconds from the return of a write until `reader` is served it.
pub fn lag(writer: &mut Client, reader: &mut Client, path: &str, value: &str) -> f64 {
    assert_eq!(writer.ask(&["SET", path, value]), "OK");
    time(|| {
        while reader.ask(&["GET", path]) != value {
            std::thread::sleep(Duration::from_millis(1));
        }
    })
}

/// How long something takes, in milliseconds.
pub fn time(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1000.0
}
