//! A plugin's `service/1` table as an instance.

use std::os::fd::{IntoRawFd, OwnedFd};

use rosterd_abi::{Handle, service::Service1};
use rosterd_plugin::FieldError;

use super::Launch;

/// A service on one listener. Its futures borrow it, so it is stopped after them.
pub struct Service {
    table: &'static Service1,
    handle: Handle,
}

impl Service {
    pub fn start(table: &'static Service1, launch: &Launch) -> Result<Self, FieldError> {
        Ok(Self { table, handle: launch.start(table.start)? })
    }

    pub async fn serve(&self, socket: OwnedFd) {
        // SAFETY: the instance is running, and the socket is given up.
        unsafe { (self.table.serve)(self.handle, socket.into_raw_fd()) }.await;
    }

    pub fn drain(&self) {
        // SAFETY: the instance is running.
        unsafe { (self.table.drain)(self.handle) }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // SAFETY: no future is left, and no call follows.
        unsafe { (self.table.stop)(self.handle) }
    }
}
