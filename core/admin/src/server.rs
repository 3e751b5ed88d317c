//! What the requests need from the server around them.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rosterd_check::Problem;
use rosterd_plugin::{Key, Node, Result, online::Session};
use rosterd_store::Store;

use crate::{Progress, Tasks};

/// The running server. A feature that runs in a test has none.
pub trait Server: Send + Sync {
    /// The users whom its `ldap` entries name in `readers`.
    fn ldap_readers(&self) -> Vec<String>;

    /// What `rosterd status --json` prints.
    fn status(&self) -> BoxFuture<'_, Result<serde_json::Value>>;

    /// The FTP and SFTP sessions on every server.
    fn sessions<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<Vec<Session>>>;

    /// Ends a user's FTP and SFTP sessions. The result is false if there is no such user.
    fn kick<'a>(&'a self, store: &'a Store, user: &'a Key) -> BoxFuture<'a, Result<bool>>;

    /// The problems that `check` would find in a record if it were written.
    fn check_record(
        &self,
        store: Store,
        key: Key,
        record: Node,
    ) -> BoxFuture<'_, Result<Vec<Problem>>>;

    /// Checks every record, and says what it has found in a sentence. Blocks.
    fn check(&self, store: &Store, progress: &Progress) -> Result<String>;

    /// What reads other servers' files and databases.
    fn importer(&self) -> Arc<dyn Importer>;

    /// Its tasks, which outlast a reload.
    fn tasks(&self) -> &Tasks;
}

/// What `rosterd import` does, for a source that came with a request.
pub trait Importer: Send + Sync {
    /// The names of the formats.
    fn formats(&self) -> Vec<String>;

    /// Imports, or with `is_preview` only says what it would do. It gives the result in a sentence. Blocks.
    fn import(
        &self,
        import: &Import,
        is_preview: bool,
        store: &Store,
        progress: &Progress,
    ) -> Result<String>;
}

/// What to import, and how.
pub struct Import {
    /// Where the records come from.
    pub source: ImportSource,
    /// The command's options, such as `--format=csv`.
    pub options: Vec<String>,
}

/// Where the records of an [`Import`] come from.
pub enum ImportSource {
    /// The bytes of a file.
    File(Arc<[u8]>),
    /// A database's URL. It must not be taken for the name of a file on the server.
    Database(String),
}
