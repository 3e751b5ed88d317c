//! What the requests need from the server around them.

use futures_util::future::{BoxFuture, FutureExt, ready};
use rosterd_check::Problem;
use rosterd_plugin::{Key, Node, Result};

/// The running server.
pub trait Server: Send + Sync {
    /// The users whom this server's `ldap` entries name in `readers`.
    fn ldap_readers(&self) -> Vec<String>;

    /// The problems that `check` would find in a record if it were written.
    fn check_record(&self, key: Key, record: Node) -> BoxFuture<'static, Result<Vec<Problem>>>;
}

/// For a feature that runs without a server, as it does in a test or while its settings are checked.
pub struct NoServer;

impl Server for NoServer {
    fn ldap_readers(&self) -> Vec<String> {
        Vec::new()
    }

    fn check_record(&self, _: Key, _: Node) -> BoxFuture<'static, Result<Vec<Problem>>> {
        ready(Ok(Vec::new())).boxed()
    }
}
