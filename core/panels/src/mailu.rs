//! Mailu, as its admin service answers Postfix and Dovecot.

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;
use rosterd_import::{RecordBuilder, parse_time};
use rosterd_plugin::{Result, ascii_spelling, domain_of};
use rosterd_sql::ForeignRow;

use crate::{
    credentials::AppPasswords,
    output::Output,
    records::{
        MAX_QUOTA_NOT_ARRIVED, MailPlace, Services, Vacation, column_of, managed_domains,
        set_active, set_quota, split_list,
    },
    tables::Tables,
};

pub const TABLES: &[&str] =
    &["alternative", "alias", "domain", "manager", "relay", "token", "user"];

const UNREAD: &[(&str, &str)] = &[("fetch", "fetchmail jobs")];

/// A user who may spoof sends as any address of their own domain.
const DOMAINS: &str = "
    SELECT d.*, u.email AS sender FROM {domain} d
    LEFT JOIN {user} u ON u.domain_name = d.name AND u.allow_spoofing = '1'
    ORDER BY LOWER(d.name), u.email";

const ALIASES: &str = "
    SELECT a.*, u.email AS mailbox FROM {alias} a
    LEFT JOIN {user} u ON u.email = a.email";

/// In later versions an alias may have an owner, and is off while they are not enabled.
const ALIASES_WITH_OWNERS: &str = "
    SELECT a.*, u.email AS mailbox, o.email AS disabled_owner FROM {alias} a
    LEFT JOIN {user} u ON u.email = a.email
    LEFT JOIN {user} o ON o.email = a.owner_email AND o.enabled = '0'";

const ADMINS: &str = "
    SELECT u.*, m.domain_name AS managed FROM {user} u
    LEFT JOIN {manager} m ON m.user_email = u.email
    WHERE u.global_admin = '1' OR m.user_email IS NOT NULL
    ORDER BY LOWER(u.email), m.domain_name";

const TOKENS: &str =
    "SELECT user_email AS owner, comment AS label, password AS hash, ip FROM {token} ORDER BY id";

/// Old rows have one of these before a hash that names its own scheme.
const OLD_LABELS: [&str; 6] =
    ["{PBKDF2}", "{BLF-CRYPT}", "{SHA512-CRYPT}", "{SHA256-CRYPT}", "{MD5-CRYPT}", "{CRYPT}"];

pub fn read(tables: &mut Tables, output: &mut Output) -> Result<()> {
    tables.each_group(DOMAINS, "name", |rows| domain(rows, output))?;
    tables.each("SELECT name, domain_name FROM {alternative}", |row| {
        output.domain(row.text("name")?, |domain| {
            domain.set_text("alias_of", row.text("domain_name")?);
            Ok(())
        })
    })?;
    tables.each("SELECT name, smtp FROM {relay}", |row| {
        output.domain(row.text("name")?, |domain| {
            domain.set("relay", "true");
            domain.set_text("transport", &relay_transport(row.text("name")?, row.text("smtp")?));
            Ok(())
        })
    })?;
    let tokens = AppPasswords::read(tables, TOKENS)?;
    tables.each("SELECT * FROM {user}", |row| mailbox(row, &tokens, output))?;
    tables.each_group(ADMINS, "email", |rows| admin(rows, output))?;
    tables.each("SELECT * FROM {user} WHERE forward_enabled = '1'", |row| forward(row, output))?;
    let has_owners = tables.has_rows_with("alias", "owner_email")?;
    let aliases = if has_owners { ALIASES_WITH_OWNERS } else { ALIASES };
    let patterns = read_patterns(tables, aliases)?;
    tables.each(aliases, |row| {
        let address = name_of_alias(row)?;
        output.reading_alias(address, |output| alias(address, row, &patterns, output))
    })?;
    output.report_unread(tables, UNREAD)
}

fn domain(rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let row = &rows[0];
    if row.number("max_quota_bytes")? != 0 {
        output.count(MAX_QUOTA_NOT_ARRIVED);
    }
    output.domain(row.text("name")?, |domain| {
        domain.keep("comment", &*row.free_text("comment")?);
        domain.set_list("senders", column_of(rows, "sender")?);
        for (path, column) in [("limits/users", "max_users"), ("limits/aliases", "max_aliases")] {
            // -1 is unlimited.
            let limit = row.number(column)?;
            if limit >= 0 {
                domain.set(path, limit);
            }
        }
        Ok(())
    })
}

/// Postfix's form of a relay's target, which is `[mx:|lmtp:][HOST][:PORT]`.
fn relay_transport(domain: &str, target: &str) -> String {
    let target = target.trim().to_lowercase();
    let (kind, address) = match target.split_once(':') {
        Some((kind @ ("mx" | "lmtp"), address)) => (kind, address),
        _ => ("smtp", target.as_str()),
    };
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, format!(":{port}")),
        _ => (address, String::new()),
    };
    let host = host.trim_matches(['[', ']']);
    let transport = if kind == "lmtp" { "lmtp" } else { "smtp" };
    if host.is_empty() {
        format!("{transport}:{domain}{port}")
    } else if host.contains(':') {
        format!("{transport}:[ipv6:{host}]{port}")
    } else if kind == "smtp" {
        format!("{transport}:[{host}]{port}")
    } else {
        format!("{transport}:{host}{port}")
    }
}

fn mailbox(row: &ForeignRow, tokens: &AppPasswords, output: &mut Output) -> Result<()> {
    let settings = output.settings;
    let address = row.text("email")?;
    if row.flag_or("spam_enabled", false)? {
        output.count("not arrived: a mailbox's filter that moves spam into Junk");
    }
    output.mailbox(address, |user| {
        set_login(user, row)?;
        tokens.set_on(user)?;
        user.set_text("fullname", &row.free_text("displayed_name")?);
        set_quota(user, row.number("quota_bytes")?);
        MailPlace { base: "/mail", home: address, format: "maildir", folder: "" }
            .set_on(user, settings)?;
        let web = !must_change_password(row)?;
        if !web {
            user.report("not arrived: that it must change its password, which opens only its mail");
        }
        let imap = row.flag("enable_imap")?;
        let pop3 = row.flag("enable_pop")?;
        Services { imap, pop3, web, ..Services::MAIL }.set_on(user);
        if row.flag("reply_enabled")? {
            // The last day is included.
            let last_day = parse_time(row.text("reply_enddate")?);
            let vacation = Vacation {
                subject: &row.free_text("reply_subject")?,
                text: &row.free_text("reply_body")?,
                // The default, 1900-01-01, means no first day.
                from: parse_time(row.text("reply_startdate")?).filter(|day| day.as_second() > 0),
                until: last_day
                    .and_then(|day| day.checked_add(SignedDuration::from_hours(24)).ok()),
            };
            vacation.set_on(user);
        }
        Ok(())
    })
}

/// Sets what mailboxes and admins have alike. A user who is not enabled still gets mail.
fn set_login(user: &mut RecordBuilder, row: &ForeignRow) -> Result<()> {
    let hash = row.text("password")?;
    user.password(OLD_LABELS.iter().find_map(|label| hash.strip_prefix(label)).unwrap_or(hash));
    set_active(user, row.flag("enabled")?);
    Ok(())
}

fn must_change_password(row: &ForeignRow) -> Result<bool> {
    row.flag_or("change_pw_next_login", false)
}

fn admin(rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let row = &rows[0];
    let domains = managed_domains(rows, "global_admin")?;
    output.admin(row.text("email")?, &domains, |admin| {
        if must_change_password(row)? {
            admin.disable_for_rule("changing the password first");
        }
        set_login(admin, row)
    })
}

/// Mailu keeps a target's domain as it was typed, and gives Postfix its ASCII spelling.
fn joined_in_ascii(targets: Vec<&str>) -> String {
    Vec::from_iter(targets.into_iter().map(ascii_spelling)).join(", ")
}

fn forward(row: &ForeignRow, output: &mut Output) -> Result<()> {
    let address = row.text("email")?;
    let mut targets = split_list(row.text("forward_destination")?);
    if targets.is_empty() {
        return Ok(());
    }
    if row.flag("forward_keep")? {
        targets.push(address);
    }
    output.alias(address, &joined_in_ascii(targets), |_| Ok(()))
}

/// For each domain, the destinations of its active patterns.
type Patterns = HashMap<String, HashSet<String>>;

fn read_patterns(tables: &mut Tables, aliases: &str) -> Result<Patterns> {
    let mut patterns = Patterns::new();
    tables.each(&format!("{aliases} WHERE a.wildcard = '1'"), |row| {
        if is_pattern(row)? && is_active(row)? {
            let domain = domain_of(row.text("email")?).unwrap_or_default().to_lowercase();
            patterns.entry(domain).or_default().insert(row.free_text("destination")?.into_owned());
        }
        Ok(())
    })?;
    Ok(patterns)
}

/// The local part of a wildcard is a pattern for SQL's LIKE. With `%` alone it is a catch-all.
fn is_pattern(row: &ForeignRow) -> Result<bool> {
    let local_part = row.text("localpart")?;
    Ok(row.flag("wildcard")? && local_part != "%" && local_part.contains(['%', '_']))
}

fn name_of_alias(row: &ForeignRow) -> Result<&str> {
    let address = row.text("email")?;
    let is_catch_all = row.flag("wildcard")? && address.starts_with("%@");
    Ok(if is_catch_all { &address[1..] } else { address })
}

fn is_active(alias: &ForeignRow) -> Result<bool> {
    Ok(!alias.flag_or("disabled", false)? && alias.text_or("disabled_owner", "")?.is_empty())
}

fn alias(address: &str, row: &ForeignRow, patterns: &Patterns, output: &mut Output) -> Result<()> {
    if !row.text("mailbox")?.is_empty() {
        return output
            .skip(format_args!("the alias {address:?} is hidden by the user of that name"));
    }
    if is_pattern(row)? {
        return output.skip(format_args!("the alias {address:?} is a pattern"));
    }
    let destination = row.text("destination")?;
    output.alias(address, &joined_in_ascii(split_list(destination)), |alias| {
        set_active(alias, is_active(row)?);
        // No record can stand for a pattern, so only the catch-all itself can refuse that mail.
        if let Some(domain) = address.strip_prefix('@')
            && let Some(destinations) = patterns.get(&domain.to_lowercase())
            && destinations.iter().any(|other| other != destination)
        {
            alias.set("incoming", "reject");
            alias.report("it refuses all mail, since it would get that of a pattern for others");
        }
        Ok(())
    })
}
