//! Who gets in on a feature's socket.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    config::Feature,
    socket::{Socket, Stream},
};

pub struct Listener {
    socket: Arc<Socket>,
    feature: Feature,
    /// The places that are free among `max_connections`.
    pub room: Arc<Semaphore>,
    /// When a refusal was last logged.
    complained: Option<Instant>,
}

impl Listener {
    pub fn new(socket: Arc<Socket>, feature: Feature) -> Self {
        Self {
            socket,
            room: Arc::new(Semaphore::new(feature.max_connections() as usize)),
            feature,
            complained: None,
        }
    }

    /// The next client that may come in, and its place.
    pub async fn accept(&mut self) -> (Stream, OwnedSemaphorePermit) {
        loop {
            match (self.socket.accept().await, Arc::clone(&self.room).try_acquire_owned()) {
                (Ok(Stream::Tcp(_, peer)), _) if !self.allows(peer) => {
                    self.complain(format_args!("{peer} is not in allow_from"))
                }
                (Ok(stream), Ok(place)) => return (stream, place),
                (Ok(_), Err(_)) => self.complain("max_connections is reached"),
                (Err(error), _) => {
                    // Out of file descriptors, most likely: the client stays in the backlog meanwhile.
                    self.complain(error);
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }

    fn allows(&self, peer: IpAddr) -> bool {
        self.feature
            .allow_from
            .as_ref()
            .is_none_or(|networks| networks.iter().any(|network| network.0.0.contains(&peer)))
    }

    fn complain(&mut self, reason: impl std::fmt::Display) {
        if self.complained.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
            self.complained = Some(Instant::now());
            log::warn!("{} refuses connections: {reason}", self.feature.listen.0);
        }
    }

    /// Stops listening. The future ends when every client has gone.
    pub fn close(self) -> impl Future<Output = ()> {
        let (room, all) = (self.room, self.feature.max_connections());
        async move { drop(room.acquire_many(all).await) }
    }
}
