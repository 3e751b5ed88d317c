//! The rosterd fields for what several panels have.

use jiff::Timestamp;
use rosterd_import::{RecordBuilder, format_time};
use rosterd_plugin::{Error, Result};
use rosterd_sql::ForeignRow;

use crate::Settings;

pub const MIB: i64 = 1 << 20;

/// A longer text could make a record too large, and so hold up the whole database.
const MAX_VACATION_BYTES: usize = 64 << 10;

pub const MAX_QUOTA_NOT_ARRIVED: &str =
    "not arrived: a domain's limit on the quota of each mailbox";

/// What the user of a mailbox may log in to.
pub struct Services {
    pub imap: bool,
    pub pop3: bool,
    pub smtp: bool,
    pub sieve: bool,
    /// Whether the password alone opens the panel's pages.
    pub web: bool,
}

impl Services {
    pub const MAIL: Self = Self { imap: true, pop3: true, smtp: true, sieve: true, web: false };

    pub fn set_on(self, user: &mut RecordBuilder) {
        let all = [
            ("imap", self.imap),
            ("pop3", self.pop3),
            ("smtp", self.smtp),
            ("submission", self.smtp),
            ("sieve", self.sieve),
            ("web", self.web),
        ];
        let allowed: Vec<_> =
            all.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name).collect();
        // An empty list is not stored, and without one every service is allowed.
        if allowed.is_empty() {
            user.disable("it may use no service");
        }
        user.set_list("services", allowed);
    }
}

/// Stops the logins and the mail of a mailbox or a domain.
pub fn suspend(account: &mut RecordBuilder) {
    account.set("disabled", "true");
    account.set("incoming", "reject");
}

/// Sets a mailbox's quota. No limit is stored as 0, so that no default takes its place.
pub fn set_quota(user: &mut RecordBuilder, bytes: i64) {
    user.set("quota/bytes", bytes.max(0));
}

/// Sets a limit from a panel in which 0 is unlimited and -1 allows none.
pub fn set_limit_unless_zero(domain: &mut RecordBuilder, path: &'static str, limit: i64) {
    if limit != 0 {
        domain.set(path, limit.max(0));
    }
}

/// Sets the most that a domain's quotas may add up to. `row` has the column `unlimited`, which is
/// empty unless one of its mailboxes has no quota.
pub fn set_total_quota(domain: &mut RecordBuilder, row: &ForeignRow, bytes: i64) -> Result<()> {
    if bytes <= 0 {
        return Ok(());
    }
    if row.text("unlimited")?.is_empty() {
        domain.set("limits/bytes", bytes);
    } else {
        domain.report("not arrived: its total quota, since it has a mailbox without a quota");
    }
    Ok(())
}

/// Where a panel keeps one mailbox, unless the settings say otherwise.
pub struct MailPlace<'a> {
    /// The folder that holds all the homes.
    pub base: &'a str,
    /// The home, below that.
    pub home: &'a str,
    /// Dovecot's name for the format, such as `maildir`.
    pub format: &'a str,
    /// The mail's folder in the home; empty if it is the home itself.
    pub folder: &'a str,
}

impl MailPlace<'_> {
    /// The location is given from `~`, since Dovecot would read a `:` or `%` in a name as its syntax.
    pub fn set_on(self, user: &mut RecordBuilder, settings: &Settings) -> Result<()> {
        // These are made from what customers type, and must not lead to somebody else's mail.
        for path in [self.base, self.home, self.folder] {
            if path.contains("%{") || path.split('/').any(|part| part == "..") {
                return Err(Error::invalid(format!("its folder {path:?} has .. or %{{ in it")));
            }
        }
        let base = settings.mail_base.as_deref().unwrap_or(self.base).trim_end_matches('/');
        let folder = settings.mail_folder.as_deref().unwrap_or(self.folder).trim_matches('/');
        user.set_text("home", &format!("{base}/{}", self.home.trim_matches('/')));
        user.set_text("mail_location", &format!("{}:~/{folder}", self.format));
        Ok(())
    }
}

/// Dovecot's `%d/%n`.
pub fn domain_then_local_part(address: &str) -> String {
    let (local_part, domain) = address.rsplit_once('@').unwrap_or((address, ""));
    format!("{domain}/{local_part}").to_lowercase()
}

/// An out-of-office reply.
pub struct Vacation<'a> {
    pub subject: &'a str,
    pub text: &'a str,
    pub from: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Vacation<'_> {
    pub fn set_on(self, user: &mut RecordBuilder) {
        if self.subject.len() + self.text.len() > MAX_VACATION_BYTES {
            user.report("not arrived: its vacation, which is over 64 KiB");
            return;
        }
        let subject = self.subject.replace(char::is_control, " ");
        // rosterd sends no reply that has no text.
        let text = if self.text.trim().is_empty() { &subject } else { self.text };
        user.set_text("vacation/subject", &subject);
        user.set_text("vacation/text", &text.replace("\r\n", "\n"));
        if let Some(from) = self.from {
            set_time(user, "vacation/from", from);
        }
        if let Some(until) = self.until {
            set_time(user, "vacation/until", until);
        }
    }
}

pub fn set_time(record: &mut RecordBuilder, path: &'static str, time: Timestamp) {
    record.set_text(path, &format_time(time));
}

/// The texts in one column of some rows, without those that are empty.
pub fn column_of<'a>(
    rows: impl IntoIterator<Item = &'a ForeignRow>,
    column: &str,
) -> Result<Vec<&'a str>> {
    let mut texts = rows.into_iter().map(|row| row.text(column)).collect::<Result<Vec<_>>>()?;
    texts.retain(|text| !text.is_empty());
    Ok(texts)
}

/// The domains that an admin manages: all if the column `superadmin_flag` says so, and else those in the
/// column `managed` of their rows.
pub fn managed_domains<'a>(rows: &'a [ForeignRow], superadmin_flag: &str) -> Result<Vec<&'a str>> {
    if rows[0].flag(superadmin_flag)? { Ok(vec!["*"]) } else { column_of(rows, "managed") }
}

/// The items of a list with commas.
pub fn split_list(text: &str) -> Vec<&str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// Whether an alias only leads a mailbox to itself, which keeps a catch-all from taking its mail.
/// rosterd needs no such alias. `row` has the column `mailbox`, which is empty if there is none.
pub fn is_self_alias(row: &ForeignRow, targets: &[&str]) -> Result<bool> {
    let mailbox = row.text("mailbox")?.to_lowercase();
    Ok(!mailbox.is_empty() && targets.iter().all(|target| target.to_lowercase() == mailbox))
}

/// Makes an alias refuse all mail, since the panel takes only some.
pub fn refuse_for_rule(alias: &mut RecordBuilder, rule: &str) {
    alias.set("incoming", "reject");
    alias.report(format_args!("it refuses all mail: rosterd cannot enforce its rule on {rule}"));
}

/// The targets of a forward whose mailbox takes no mail. The panels go on forwarding, and keep no copy.
/// Such an alias needs `incoming: accept`, or it would follow its user's.
pub fn without_closed_mailbox<'a>(targets: &[&'a str], address: &str) -> Vec<&'a str> {
    let address = address.to_lowercase();
    targets.iter().copied().filter(|target| target.to_lowercase() != address).collect()
}

/// Turns an alias or a login off unless it `is_active`.
pub fn set_active(record: &mut RecordBuilder, is_active: bool) {
    if !is_active {
        record.set("disabled", "true");
    }
}

/// Sets the fields of a domain from the columns `target_domain` and `active` of an alias domain that
/// has no row among the domains.
pub fn set_alias_domain(domain: &mut RecordBuilder, row: &ForeignRow) -> Result<()> {
    if row.flag("active")? {
        domain.set_text("alias_of", row.text("target_domain")?);
    } else {
        suspend(domain);
    }
    Ok(())
}
