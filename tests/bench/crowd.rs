//! Very many clients on one thread, which leaves the server a core.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use crate::{dovecot, measure::percentile};

const WARM_UP: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Resp,
    Auth,
}

/// What came of one rate, among the replies that arrived in the window.
pub struct Served {
    pub per_second: f64,
    /// From the moment that a request was due, in milliseconds.
    pub p99: f64,
}

struct Clients {
    socket: PathBuf,
    wire: Wire,
    idle: Mutex<Vec<BufReader<UnixStream>>>,
    /// When each request that succeeded was due, and when it ended.
    served: Mutex<Vec<(Instant, Instant)>>,
}

async fn line(stream: &mut BufReader<UnixStream>) -> Option<String> {
    let mut line = String::new();
    stream.read_line(&mut line).await.is_ok_and(|size| size > 0).then_some(line)
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

impl Clients {
    fn new(socket: &Path, wire: Wire) -> Arc<Self> {
        let (idle, served) = Default::default();
        Arc::new(Self { socket: socket.into(), wire, idle, served })
    }

    async fn connect(&self) -> Option<BufReader<UnixStream>> {
        let mut stream =
            BufReader::with_capacity(512, UnixStream::connect(&self.socket).await.ok()?);
        if self.wire == Wire::Auth {
            stream.write_all(dovecot::greeting().as_bytes()).await.ok()?;
            while line(&mut stream).await? != "DONE\n" {}
        }
        Some(stream)
    }

    /// Each request under way has a connection of its own.
    async fn ask(self: Arc<Self>, request: String, due: Instant) -> Option<()> {
        let idle = self.idle.lock().unwrap().pop();
        let mut stream = if idle.is_some() { idle } else { self.connect().await }?;
        stream.write_all(request.as_bytes()).await.ok()?;
        let reply = line(&mut stream).await?;
        assert_ne!(reply, "$-1\r\n", "overload must not look like absence");
        if reply.starts_with("OK") || reply.starts_with('$') && line(&mut stream).await.is_some() {
            self.served.lock().unwrap().push((due, Instant::now()));
        }
        self.idle.lock().unwrap().push(stream);
        Some(())
    }
}

/// So many clients, each of which asks again as soon as it is answered or turned away.
pub fn crowd(socket: &Path, wire: Wire, size: usize, request: impl Fn() -> Option<String>) {
    let (clients, mut asking) = (Clients::new(socket, wire), tokio::task::JoinSet::new());
    runtime().block_on(async {
        while let Some(request) = request() {
            asking.spawn(Arc::clone(&clients).ask(request, Instant::now()));
            if asking.len() == size {
                asking.join_next().await;
            }
        }
    });
}

/// Requests at a fixed rate, whether or not the earlier ones were answered. Each gets a new number.
pub fn offer(socket: &Path, wire: Wire, rate: f64, request: impl Fn(usize) -> String) -> Served {
    let (clients, began) = (Clients::new(socket, wire), Instant::now());
    runtime().block_on(async {
        for turn in 0..(rate * (WARM_UP + WINDOW).as_secs_f64()) as usize {
            let due = began + Duration::from_secs_f64(turn as f64 / rate);
            if due > Instant::now() {
                tokio::time::sleep_until(due.into()).await;
            }
            tokio::spawn(Arc::clone(&clients).ask(request(turn), due));
        }
    });
    let (served, window) = (clients.served.lock().unwrap(), began.elapsed() - WARM_UP);
    let waits = served.iter().filter(|(_, ended)| *ended > began + WARM_UP);
    let waits = Vec::from_iter(waits.map(|(due, ended)| (*ended - *due).as_secs_f64() * 1000.0));
    Served { per_second: waits.len() as f64 / window.as_secs_f64(), p99: percentile(waits, 99) }
}
