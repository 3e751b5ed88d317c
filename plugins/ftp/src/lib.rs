//! An FTP server on the file area, whose users, credits, statistics and quotas are shared by every
//! server on a store.

pub mod command;
mod config;
mod connection;
mod control;
mod data_port;
mod delivery;
mod download;
mod general;
mod limited_socket;
pub mod line_ends;
mod listing;
mod login;
pub mod reply;
mod session;
mod site;
mod socket;
mod stream;
mod tls;
mod transfer;
mod upload;

use std::{os::fd::OwnedFd, sync::Arc};

use rosterd_file_area::RunningServer;
use rosterd_plugin::{Host, Result, Service, protocol::Listener};

use crate::{
    config::{Config, SERVICE},
    reply::Reply,
};

rosterd_plugin::export_service!(ftp, Ftp);

/// The most threads that the connections which have not logged in share. Their only heavy work is
/// the TLS handshake.
const MAX_SHARED_THREADS: usize = 4;

struct Ftp {
    running: RunningServer,
    config: Arc<Config>,
}

impl Service for Ftp {
    type Settings = config::Settings;
    const PUBLIC: bool = true;

    fn check_settings(_: Host, settings: Self::Settings, listener: &Listener) -> Result<()> {
        settings.check(listener).map(drop)
    }

    fn start(host: Host, settings: Self::Settings, listener: &Listener) -> Result<Self> {
        let (config, area) = settings.check(listener)?;
        let running = RunningServer::start(host, SERVICE, area, MAX_SHARED_THREADS)?;
        if let Some(guest) = &config.anonymous {
            host.spawn(login::warn_if_guest_is_missing(host, guest.clone()))?;
        }
        Ok(Self { running, config: Arc::new(config) })
    }

    async fn serve(&self, socket: OwnedFd) {
        let server = Arc::clone(&self.running.server);
        self.running.serve(connection::serve(server, Arc::clone(&self.config), socket)).await;
    }

    fn turned_away(&self, out: &mut Vec<u8>) {
        if !self.config.implicit_tls {
            out.extend_from_slice(Reply::too_many_connections().as_bytes());
        }
    }

    fn drain(&self) {
        self.running.drain();
    }
}
