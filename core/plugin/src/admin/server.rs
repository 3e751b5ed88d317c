//! What is the operator's alone: the server's status, sessions, bans and long tasks.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::online::Session;

super::requests! {
    "status": Status => serde_json::Value,
    "who": Who => Vec<Session>,
    "kick": Kick => (),
    "list-bans": ListBans => Vec<Ban>,
    "add-ban": AddBan => (),
    "delete-ban": DeleteBan => (),
    "note-proxy": NoteProxy => (),
    "import-formats": ImportFormats => Vec<String>,
    "start-check": StartCheck => Task,
    "start-import": StartImport => Task,
    "confirm-import": ConfirmImport => Task,
    "read-task": ReadTask => Task,
}

/// What `rosterd status --json` prints for this server.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Status {}

/// The FTP and SFTP sessions on every server.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Who {}

/// Ends a user's FTP and SFTP sessions on every server.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kick {
    /// Whose.
    pub user: String,
}

/// The bans that hold now.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListBans {}

/// A network from which logins are refused.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ban {
    /// An address or a network.
    pub network: String,
    /// When it ends, in Unix time; none if it does not.
    pub until: Option<i64>,
    /// Whether a server made it, after too many wrong passwords.
    pub is_automatic: bool,
}

/// Bans a network on every server.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddBan {
    /// An address or a network.
    pub network: String,
    /// For how long, such as `1h`; for good unless set.
    pub duration: Option<String>,
}

/// Lifts a ban.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteBan {
    /// The network, as [`ListBans`] gives it.
    pub network: String,
}

/// Says that the program at an address logs in for many people, as Nextcloud does over LDAP.
///
/// For the next 24 hours this server throttles the address as one of `proxies`: its users' typos do not
/// lock the others out, and it is not banned automatically. `allow_from`, an operator's bans and the
/// limit on guesses at each user apply as before.
///
/// Send it as [`Credential::Listener`](super::Credential::Listener), each time that a trusted account,
/// such as an LDAP reader, has logged in from the address. It touches no store, so it is cheap, and a
/// read-only entry may send it. Go on giving the address as the caller's `remote` in each bind.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoteProxy {
    /// The program's address.
    pub address: IpAddr,
}

/// The names that [`StartImport`] takes as its `format`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImportFormats {}

/// Begins `rosterd check` in the background. Each problem is a line of the task.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartCheck {}

/// Begins the preview of an import in the background. It writes nothing.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartImport {
    /// What kind of file or database it is.
    pub format: String,
    /// The file's bytes, in base 64.
    pub file: Option<String>,
    /// A panel's database, in place of a file.
    pub url: Option<String>,
    /// The domain for names that have none.
    pub domain: Option<String>,
    /// Whether records that exist and differ are overwritten.
    #[serde(default)]
    pub replace: bool,
    /// Any other options of `rosterd import`, such as `--mail-base=/var/vmail`.
    #[serde(default)]
    pub options: Vec<String>,
}

/// Begins the import that a preview has shown. The server that made the preview must be asked.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfirmImport {
    /// The preview's task.
    pub id: String,
}

/// How far a task has come.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadTask {
    /// The task.
    pub id: String,
}

/// Work that goes on in the background.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// What [`ReadTask`] takes.
    pub id: String,
    /// What it does.
    pub kind: TaskKind,
    /// Whether it has ended, and how.
    pub state: TaskState,
    /// The step that it is at, such as `checking`.
    pub step: String,
    /// How far that step has come, in records or bytes.
    pub done: u64,
    /// How far it has to go, if that is known.
    pub total: Option<u64>,
    /// The first 1,000 lines that the command would have printed.
    pub lines: Vec<String>,
    /// How many more there were.
    pub omitted_lines: u64,
    /// Once it has ended: its result in a sentence, or why it failed.
    pub summary: Option<String>,
}

/// What a [`Task`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// It looks for problems in the stored records.
    Check,
    /// It says what an import would do.
    Preview,
    /// It imports.
    Import,
}

/// Whether a [`Task`] has ended, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It has not ended.
    Running,
    /// It has done its work. A check may have found problems.
    Done,
    /// It could not do its work.
    Failed,
}
