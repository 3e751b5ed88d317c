//! The fields that rosterd itself and its own plugins use. This is the only list of them.

use super::{
    Field, LoginRole, Right,
    Role::{Admin, User},
    Type::{self, Address, Choice, Counter, Date, Flag, Hash, Line, Network, Number, Path, Size},
};

/// A field of this name is secret wherever it stands, declared or not.
pub const SECRET_NAME: &str = "password";

/// The collection and the name of the record in which operators declare fields.
pub const DECLARATIONS: [&str; 2] = ["config", "fields"];

/// The field that says under which name a user's mail and files are kept. [`Host::profile`] always
/// gives it: where none is stored, it is the user's name.
///
/// [`Host::profile`]: crate::Host::profile
pub const IDENTITY: &str = "identity";

/// The field that lists the SSH keys with which a user can log in.
pub const PUBLIC_KEYS: &str = "publickeys";

/// The field that holds a user's app passwords, by their labels.
pub const APP_PASSWORDS: &str = "app_passwords";

/// The field that holds a user's bearer tokens, by their labels.
pub const TOKENS: &str = "tokens";

/// The field that holds a user's second factor.
pub const TOTP: &str = "totp";

/// The field that holds a user's open invitation.
pub const INVITATION: &str = "invitation";

/// The field that says when each app password and token was last used.
pub const CREDENTIALS_USED: &str = "credentials_used";

/// The field whose change ends a user's FTP and SFTP sessions.
pub const KICKED: &str = "kicked";

/// The collection of the operator's bans, each of which is named by its network.
pub const BANS: &str = "bans";

/// The field that lists the domains which a user administers.
pub const MANAGES: &str = "manages";

/// What stands for every domain in [`MANAGES`].
pub const ALL_DOMAINS: &str = "*";

/// The flag that tells a suspension by a domain's admin from one by the operator.
pub const ADMIN_MAY_ENABLE: &str = "admin_may_enable";

/// The field that holds the address of a user whose name is none, or another.
pub const EMAIL: &str = "email";

/// The field that holds a UUID which a user or a group had in another directory.
pub const ENTRY_UUID: &str = "entry_uuid";

/// Where the `ldap` plugin lists its readers, so that servers without that plugin know them too.
pub const LDAP_READERS: [&str; 3] = ["config", "ldap", "readers"];

/// The collections whose records are of no use as a single value.
pub(super) const NEED_FIELDS: [&str; 1] = ["aliases"];

const USERS: &[&str] = &["users"];
const ACCOUNTS: &[&str] = &["users", "groups"];
const DOMAINS: &[&str] = &["domains"];
const ACCOUNTS_AND_DOMAINS: &[&str] = &["users", "groups", "domains"];
const ALIASES: &[&str] = &["aliases"];
const FILES: &[&str] = &["files"];

pub(super) fn fields() -> Vec<Field> {
    [
        login_fields(),
        credential_fields(),
        mail_fields(),
        routing_fields(),
        customer_fields(),
        ftp_fields(),
        directory_fields(),
        other_fields(),
    ]
    .concat()
}

fn login_fields() -> Vec<Field> {
    vec![
        Field::new(USERS, SECRET_NAME, Hash)
            .secret()
            .resets(INVITATION)
            .login_role(LoginRole::Password)
            .meaning("the hash of the password; without one, nobody logs in"),
        Field::new(ACCOUNTS_AND_DOMAINS, "disabled", Flag)
            .shown_to(User)
            .edited_by(Admin)
            .resets(ADMIN_MAY_ENABLE)
            .login_role(LoginRole::Disabled)
            .attribute("nsAccountLock")
            .meaning("refuses every login, whatever the user's own says; mail still arrives"),
        Field::new(ACCOUNTS, "expires", Date)
            .shown_to(User)
            .login_role(LoginRole::Expires)
            .meaning("refuses every login from then on"),
        Field::new(USERS, "groups", Line)
            .list()
            .refers_to("groups")
            .not_inherited()
            .login_role(LoginRole::Groups)
            .attribute("memberOf")
            .meaning("the groups that give the user defaults; an earlier one wins"),
        Field::new(ACCOUNTS, "allow_from", Network)
            .list()
            .login_role(LoginRole::AllowFrom)
            .meaning("the only addresses and networks that logins may come from"),
        Field::new(ACCOUNTS, "services", Line)
            .shown_to(User)
            .list()
            .login_role(LoginRole::Services)
            .attribute("authorizedService")
            .meaning("the only services that the user may log in to, such as imap or ftp"),
        Field::new(USERS, "last_login", Date)
            .shown_to(User)
            .automatic()
            .meaning("when a login was last accepted, in Unix time and to within an hour"),
    ]
}

fn credential_fields() -> Vec<Field> {
    let credential = |name| Field::new(USERS, name, Type::Any).secret();
    vec![
        credential(APP_PASSWORDS)
            .decides_logins()
            .meaning("further passwords, each for one device; see `rosterd user app-password`"),
        credential(TOTP)
            .decides_logins()
            .meaning("the second factor; with it, the main password opens only the web pages"),
        credential(TOKENS)
            .decides_logins()
            .meaning("bearer tokens that act as the user in REST; see `rosterd user token`"),
        credential(INVITATION).meaning("an open invitation; any write to password removes it"),
        Field::new(USERS, CREDENTIALS_USED, Type::Any)
            .automatic()
            .meaning("when each app password and token was last used, to within an hour"),
    ]
}

fn mail_fields() -> Vec<Field> {
    vec![
        Field::new(ACCOUNTS, "home", Path)
            .attribute("homeDirectory")
            .meaning("the home that Dovecot is given"),
        Field::new(USERS, "mail_location", Line)
            .protected()
            .meaning("where Dovecot keeps the mail, such as maildir:/var/vmail/example.org/amy/"),
        Field::new(USERS, "userdb/*", Line)
            .protected()
            .meaning("any other field that Dovecot's userdb is given, as it is"),
        Field::new(ACCOUNTS, "uid", Line)
            .attribute("uidNumber")
            .meaning("the unix user for Dovecot and for uploaded files"),
        Field::new(ACCOUNTS, "gid", Line)
            .attribute("gidNumber")
            .meaning("the unix group for Dovecot and for uploaded files"),
        Field::new(ACCOUNTS_AND_DOMAINS, "quota/bytes", Size)
            .shown_to(User)
            .edited_by(Admin)
            .attribute("mailQuota")
            .meaning("the limit for mail, and apart from that for files; 0 is no limit"),
        Field::new(ACCOUNTS_AND_DOMAINS, "quota/messages", Number)
            .shown_to(User)
            .edited_by(Admin)
            .meaning("the most messages in the mailbox; 0 is no limit"),
        Field::new(ACCOUNTS_AND_DOMAINS, "send_limit/hour", Number)
            .shown_to(User)
            .meaning("the most recipients that a user may send to in an hour"),
        Field::new(ACCOUNTS_AND_DOMAINS, "send_limit/day", Number)
            .shown_to(User)
            .meaning("the most recipients that a user may send to in a day"),
        Field::new(USERS, "sent", Counter)
            .automatic()
            .meaning("the recent recipients that count towards send_limit, by Unix time"),
        Field::new(USERS, "vacation/subject", Line)
            .edited_by(User)
            .not_inherited()
            .meaning("the subject of the out-of-office reply"),
        Field::new(USERS, "vacation/text", Type::Text)
            .edited_by(User)
            .not_inherited()
            .meaning("the text of that reply; without one, none is sent"),
        Field::new(USERS, "vacation/from", Date)
            .edited_by(User)
            .not_inherited()
            .meaning("when the replies begin"),
        Field::new(USERS, "vacation/until", Date)
            .edited_by(User)
            .not_inherited()
            .meaning("when they end; a day with no time is their last"),
    ]
}

fn routing_fields() -> Vec<Field> {
    vec![
        Field::new(ACCOUNTS_AND_DOMAINS, "transport", Line)
            .meaning("where Postfix sends the mail, such as lmtp:[192.0.2.2]:24"),
        Field::new(&["users", "groups", "domains", "aliases"], "incoming", Choice)
            .shown_to(Admin)
            .choices(["accept", "defer", "reject"])
            .meaning("what Postfix does with mail that arrives; it accepts unless this is set"),
        Field::new(&["users", "aliases", "domains"], "senders", Line)
            .edited_by(Admin)
            .list()
            .refers_to("users")
            .not_inherited()
            .meaning("the users who may also send as it"),
        Field::new(USERS, "sends_as_self", Flag).not_inherited().meaning(
            "whether the user may send as their own address; they may unless this is false",
        ),
        Field::new(DOMAINS, "local", Flag)
            .meaning("lets aliases that have no domain, such as postmaster, hold in this one"),
        Field::new(DOMAINS, "alias_of", Line)
            .refers_to("domains")
            .meaning("the domain whose addresses exist in this one too"),
        Field::new(DOMAINS, "relay", Flag)
            .meaning("puts it in the map relays, for a backup MX, and not in domains"),
        Field::new(ALIASES, "to", Address).edited_by(User).list().meaning("where the mail goes"),
        Field::new(ALIASES, "disabled", Flag)
            .shown_to(User)
            .edited_by(Admin)
            .resets(ADMIN_MAY_ENABLE)
            .meaning("turns the alias off"),
        Field::new(ALIASES, "targets_may_send", Flag)
            .edited_by(Admin)
            .meaning("whether its direct targets may send as it, in place of the usual rule"),
    ]
}

fn customer_fields() -> Vec<Field> {
    vec![
        Field::new(DOMAINS, "limits/users", Number)
            .shown_to(Admin)
            .meaning("the most users that it may have"),
        Field::new(DOMAINS, "limits/aliases", Number)
            .shown_to(Admin)
            .meaning("the most aliases that it may have"),
        Field::new(DOMAINS, "limits/bytes", Size)
            .shown_to(Admin)
            .meaning("the most that its users' quotas may add up to"),
        Field::new(USERS, MANAGES, Line)
            .shown_to(User)
            .edited_by(Admin)
            .list()
            .refers_to("domains")
            .protected()
            .decides_logins()
            .meaning("the domains that the user administers; * is all of them"),
        Field::new(&["users", "aliases"], ADMIN_MAY_ENABLE, Flag)
            .not_inherited()
            .meaning("says that a domain's admin disabled it; any write to disabled removes this"),
        Field::new(USERS, "fullname", Type::Text)
            .edited_by(User)
            .not_inherited()
            .attribute("cn")
            .meaning("the person's name"),
        Field::new(USERS, IDENTITY, Line)
            .protected()
            .meaning("the name under which their mail and files are kept; their own unless set"),
    ]
}

fn ftp_fields() -> Vec<Field> {
    let rights = |on, name| {
        let every_word = Right::ALL.into_iter().chain([Right::DeleteOwn, Right::None]);
        Field::new(on, name, Choice).list().choices(every_word.map(Right::name))
    };
    vec![
        Field::new(ACCOUNTS, "ftp/home", Path).meaning("the FTP home, in or relative to root"),
        Field::new(ACCOUNTS, "ftp/folders/*", Path)
            .meaning("a folder below root that appears in the home under that name"),
        Field::new(ACCOUNTS, "ftp/limits/sessions", Number)
            .meaning("the most FTP and SFTP sessions of a user, over all servers"),
        Field::new(ACCOUNTS, "ftp/limits/upload_rate", Size)
            .meaning("the most bytes a second that a user may upload to each server"),
        Field::new(ACCOUNTS, "ftp/limits/download_rate", Size)
            .meaning("the most bytes a second that a user may download from each server"),
        Field::new(USERS, PUBLIC_KEYS, Type::PublicKey)
            .edited_by(User)
            .list()
            .protected()
            .decides_logins()
            .attribute("sshPublicKey")
            .meaning("the SSH keys with which the user can log in to SFTP"),
        Field::new(USERS, KICKED, Line).automatic().meaning("when `rosterd kick` was last used"),
        rights(ACCOUNTS, "rights")
            .meaning("what the user may do over FTP and SFTP; everything unless set"),
        Field::new(ACCOUNTS, "ratio/*", Type::Decimal)
            .shown_to(User)
            .meaning("the credits that an uploaded byte earns in a section"),
        Field::new(ACCOUNTS, "credits", Counter)
            .shown_to(User)
            .not_inherited()
            .meaning("the bytes that the user may download, by section"),
        Field::new(USERS, "credits_held", Counter)
            .automatic()
            .meaning("the credits that have been taken for each download under way"),
        Field::new(USERS, "daily_stats", Counter)
            .shown_to(User)
            .automatic()
            .meaning("the transfers of 13 weeks, such as <week>/<day>/<section>/bytesuploaded"),
        rights(FILES, "rights/users/*").meaning("what that user may do in a folder"),
        rights(FILES, "rights/groups/*").meaning("what that group's members may do in a folder"),
        rights(FILES, "rights/others").meaning("what everyone else may do in a folder"),
        Field::new(FILES, "message", Type::Text).meaning("a folder's message to visitors"),
        Field::new(FILES, "owner", Line)
            .automatic()
            .meaning("the identity of the user whose usage has the file"),
        Field::new(FILES, "downloads", Counter).automatic().meaning("how often it was fetched"),
        Field::new(FILES, "earned", Counter).automatic().meaning("what it earned its owner"),
        Field::new(FILES, "stamp", Line)
            .automatic()
            .meaning("a value that each upload and rename changes"),
        Field::new(&["config/ftp"], "sections/*", Path).meaning("a section's folder, below root"),
        Field::new(&["ftp/recount"], "*", Type::Text)
            .automatic()
            .meaning("asks for that user's files to be recounted"),
        Field::new(&[crate::online::COLLECTION], "*", Type::Any)
            .automatic()
            .meaning("a listener's FTP or SFTP sessions, for `rosterd who`"),
    ]
}

fn directory_fields() -> Vec<Field> {
    vec![
        Field::new(USERS, EMAIL, Line)
            .shown_to(User)
            .protected()
            .attribute("mail")
            .meaning("the address that LDAP gives for the user, in place of their name"),
        Field::new(ACCOUNTS, "shell", Path)
            .attribute("loginShell")
            .meaning("the login shell that LDAP gives"),
        Field::new(ACCOUNTS, ENTRY_UUID, Line)
            .protected()
            .attribute("entryUUID")
            .meaning("the UUID that LDAP gives, in place of one that follows from the identity"),
        Field::new(&["config/ldap"], LDAP_READERS[2], Line)
            .list()
            .protected()
            .meaning("the LDAP readers of all servers, whom no domain's admin can reach"),
    ]
}

fn other_fields() -> Vec<Field> {
    vec![
        Field::new(ACCOUNTS, "usage", Counter)
            .shown_to(User)
            .automatic()
            .meaning("what is stored: mail/bytes, mail/messages and ftp/bytes"),
        Field::new(ACCOUNTS, "stats", Type::Any)
            .shown_to(User)
            .automatic()
            .meaning("statistics, such as <section>/<year>/<month>/bytesuploaded"),
        Field::new(&[BANS], "since", Date).meaning("when the network was banned"),
        Field::new(&[BANS], "until", Date).meaning("when its ban ends; never unless set"),
        Field::new(&[&DECLARATIONS.join("/")], "*", Type::Any)
            .meaning("the fields that you declare for that collection"),
    ]
}
