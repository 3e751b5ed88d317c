//! The Redis protocol, as far as it is the same for every plugin that speaks it.
#![allow(missing_docs)]

mod handshake;
mod reply;
mod request;

pub use handshake::{Peer, Token};
pub use reply::Reply;
pub use request::{Args, Command, Framer, MAX_SIZE, number, shown};
