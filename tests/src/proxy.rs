//! A TCP proxy on loopback between rosterd and a database, for faults on the wire.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

/// Runs when a client sends some text, before that is passed on. It says whether to lose the reply.
type Trap = (&'static str, Box<dyn FnOnce() -> bool + Send>);

#[derive(Default)]
struct Shared {
    target: AtomicU16,
    latency_ms: AtomicU64,
    /// The bytes a second that all replies share, and when those so far will have passed.
    link: Mutex<Option<(f64, Instant)>>,
    trap: Mutex<Option<Trap>>,
    closed: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

/// Copies until either side ends or `pass` says no.
fn pump(mut from: &TcpStream, mut to: &TcpStream, mut pass: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 8 << 10];
    while let Ok(size @ 1..) = from.read(&mut buffer)
        && pass(&buffer[..size])
        && to.write_all(&buffer[..size]).is_ok()
    {}
    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

impl Shared {
    fn await_turn(&self, bytes: usize) {
        let mut link = self.link.lock().unwrap();
        let Some((rate, free)) = &mut *link else { return };
        *free = Instant::now().max(*free) + Duration::from_secs_f64(bytes as f64 / *rate);
        let wait = free.saturating_duration_since(Instant::now());
        drop(link);
        std::thread::sleep(wait);
    }

    fn relay(&self, client: TcpStream) {
        let Ok(server) = TcpStream::connect(("127.0.0.1", self.target.load(SeqCst))) else {
            return;
        };
        _ = (client.set_nodelay(true), server.set_nodelay(true));
        let lose_reply = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pump(&server, &client, |bytes| {
                    self.await_turn(bytes.len());
                    !lose_reply.load(SeqCst)
                })
            });
            pump(&client, &server, |bytes| {
                let sprung = |trap: &mut Trap| {
                    bytes.strip_suffix(&[0]).unwrap_or(bytes).ends_with(trap.0.as_bytes())
                };
                let trap = self.trap.lock().unwrap().take_if(sprung);
                lose_reply.fetch_or(trap.is_some_and(|trap| trap.1()), SeqCst);
                std::thread::sleep(Duration::from_millis(self.latency_ms.load(SeqCst)));
                true
            });
        });
    }
}

impl Proxy {
    pub fn new(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        proxy.lead_to(target);
        let shared = Arc::clone(&proxy.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst))
            {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || shared.relay(client));
            }
        });
        proxy
    }

    /// Sends new connections to another port. Those that are open stay where they are.
    pub fn lead_to(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    pub fn set_latency(&self, milliseconds: u64) {
        self.shared.latency_ms.store(milliseconds, SeqCst);
    }

    pub fn set_bandwidth(&self, bytes_per_second: f64) {
        *self.shared.link.lock().unwrap() = Some((bytes_per_second, Instant::now()));
    }

    /// Runs `action` the next time that a statement ends with `text`. If it gives true, the text is passed
    /// on but the connection is cut in place of the reply.
    pub fn trap(&self, text: &'static str, action: impl FnOnce() -> bool + Send + 'static) {
        *self.shared.trap.lock().unwrap() = Some((text, Box::new(action)));
    }

    /// Passes the next `COMMIT` on, and cuts the connection in place of its reply.
    pub fn lose_next_commit(&self) {
        self.trap("COMMIT", || true);
    }

    pub fn await_sprung(&self) {
        crate::wait_until("the proxy sees the statement", || {
            self.shared.trap.lock().unwrap().is_none()
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}
