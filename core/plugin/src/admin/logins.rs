//! Logging in and out.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::fields::Role;

super::requests! {
    "who-am-i": WhoAmI => Me,
    "log-in": LogIn => LoginOutcome,
    "give-code": GiveCode => NewSession,
    "log-out": LogOut => (),
    "bind": Bind => Bound,
    "list-sessions": ListSessions => Vec<SessionInfo>,
    "end-sessions": EndSessions => (),
    "recent-logins": RecentLogins => Vec<RecentLogin>,
    "first-admin-code": FirstAdminCode => Option<String>,
    "create-first-admin": CreateFirstAdmin => NewSession,
}

/// Who the caller is. Like every request, it fails once their credential has been revoked.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WhoAmI {}

/// What [`WhoAmI`] gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Me {
    /// Their name as it is stored; none for the listener itself.
    pub user: Option<String>,
    /// What they are.
    pub role: Role,
    /// The domains of an admin.
    pub domains: Vec<String>,
    /// Whether every change would be refused.
    pub is_read_only: bool,
    /// Whether the users are in a store that keeps a history.
    pub has_history: bool,
}

/// Logs in to the service `web` with the main password, and begins a session.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogIn {
    /// The name as it was typed.
    pub user: String,
    /// The password.
    pub password: String,
}

/// Finishes a login that needs a code. A wrong code is the failure `Invalid`, and can be tried again.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GiveCode {
    /// What [`LoginOutcome::NeedsCode`] gave.
    pub ticket: String,
    /// The second factor's code, or a recovery code.
    pub code: String,
}

/// What [`LogIn`] gives, unless it is refused.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginOutcome {
    /// The user is logged in.
    Session(NewSession),
    /// The password is right. This is the ticket for [`GiveCode`], which holds for five minutes.
    NeedsCode(String),
}

/// A session that has just begun.
#[derive(Serialize, Deserialize)]
pub struct NewSession {
    /// The secret for [`Credential::Session`](super::Credential::Session).
    pub session: String,
    /// The user's name as it is stored.
    pub user: String,
}

/// Ends the caller's session on every server.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogOut {}

/// Logs in for one connection of a protocol, such as LDAP. It writes no session.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bind {
    /// The name as the client gave it.
    pub user: String,
    /// The main password or an app password.
    pub password: String,
    /// What `services` is compared with.
    pub service: String,
}

/// What [`Bind`] gives. A refusal is the failure `NotLoggedIn`.
#[derive(Serialize, Deserialize)]
pub struct Bound {
    /// The secret for [`Credential::Bound`](super::Credential::Bound). It holds in this process, until
    /// that login would be refused.
    pub proof: String,
    /// The user's name as it is stored.
    pub user: String,
}

/// A user's sessions on the web pages.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListSessions {
    /// Whose.
    pub user: String,
}

/// One of those sessions.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    /// When it began, in Unix time.
    pub since: i64,
    /// Where it began.
    pub address: Option<IpAddr>,
    /// Whether it is the caller's.
    pub is_current: bool,
}

/// Ends a user's sessions on the web pages, except the caller's.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndSessions {
    /// Whose.
    pub user: String,
}

/// Where a user has logged in from lately, newest first.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecentLogins {
    /// Whose.
    pub user: String,
}

/// The last login to one service from one address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecentLogin {
    /// When it was, in Unix time and to within an hour.
    pub time: i64,
    /// Such as `imap`.
    pub service: String,
    /// The client's address, if it was given.
    pub address: Option<IpAddr>,
}

/// A code for [`CreateFirstAdmin`]; none if some user manages `*`. Only the listener may ask.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FirstAdminCode {}

/// Makes a user who manages `*` while there is none, and logs them in.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateFirstAdmin {
    /// What [`FirstAdminCode`] gave.
    pub code: String,
    /// The new user's name.
    pub user: String,
    /// Their password.
    pub password: String,
}
