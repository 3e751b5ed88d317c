//! PostfixAdmin 3.3 and 4, as its POSTFIX_CONF.txt, BACKUP_MX.txt and DOVECOT.txt set it up.

use rosterd_import::{RecordBuilder, dovecot_password, parse_time};
use rosterd_plugin::Result;
use rosterd_sql::ForeignRow;

use crate::{
    Settings,
    credentials::{AppPasswords, keep_password_for_mail, set_totp},
    output::Output,
    records::{
        MAX_QUOTA_NOT_ARRIVED, MailPlace, Services, Vacation, is_self_alias, managed_domains,
        set_active, set_limit_unless_zero, set_quota, set_time, set_total_quota, split_list,
        suspend, without_closed_mailbox,
    },
    tables::Tables,
};

pub const TABLES: &[&str] =
    &["alias_domain", "admin", "alias", "domain", "domain_admins", "mailbox", "vacation"];

const UNREAD: &[(&str, &str)] = &[
    ("fetchmail", "fetchmail jobs"),
    ("dkim", "DKIM keys"),
    ("totp_exception_address", "addresses that need no second factor"),
];

/// The default of `$CONF['quota_multiplier']`.
const QUOTA_MULTIPLIER: u32 = 1_024_000;

/// `ALL` is no domain: it is what the rows of superadmins refer to.
const DOMAINS: &str = "
    SELECT d.*, a.target_domain, a.active AS alias_active, u.domain AS unlimited
    FROM {domain} d
    LEFT JOIN {alias_domain} a ON a.alias_domain = d.domain
    LEFT JOIN (SELECT DISTINCT domain FROM {mailbox} WHERE quota <= 0) u ON u.domain = d.domain
    WHERE d.domain <> 'ALL'";

const ALIAS_DOMAINS_WITHOUT_DOMAIN: &str = "
    SELECT a.alias_domain FROM {alias_domain} a
    LEFT JOIN {domain} d ON d.domain = a.alias_domain
    WHERE d.domain IS NULL";

const MAILBOXES: &str = "
    SELECT m.*, d.password_expiry AS expiry_days,
        v.active AS is_away, v.subject, v.body, v.activefrom, v.activeuntil
    FROM {mailbox} m
    LEFT JOIN {domain} d ON d.domain = m.domain
    LEFT JOIN {vacation} v ON v.email = m.username";

const ALIASES: &str = "
    SELECT a.address, a.goto, a.active, m.username AS mailbox, m.active AS mailbox_active
    FROM {alias} a
    LEFT JOIN {mailbox} m ON m.username = a.address
    WHERE m.username IS NULL OR a.goto <> a.address";

/// The panel's pages do not show an admin their inactive domains and backup MX domains.
const ADMINS: &str = "
    SELECT a.*, d.domain AS managed
    FROM {admin} a
    LEFT JOIN {domain_admins} r ON r.username = a.username AND r.active = '1'
    LEFT JOIN {domain} d ON d.domain = r.domain
        AND d.domain <> 'ALL' AND d.active = '1' AND d.backupmx = '0'
    ORDER BY LOWER(a.username), d.domain";

const APP_PASSWORDS: &str = "SELECT username AS owner, description AS label, password_hash AS hash FROM {mailbox_app_password} ORDER BY id";

pub fn read(tables: &mut Tables, output: &mut Output) -> Result<()> {
    tables.each(DOMAINS, |row| domain(row, output))?;
    tables.each(ALIAS_DOMAINS_WITHOUT_DOMAIN, |row| {
        let name = row.text("alias_domain")?;
        output.skip(format_args!("the alias domain {name:?} is not among the domains"))
    })?;
    let app_passwords = if tables.has("mailbox_app_password") {
        AppPasswords::read(tables, APP_PASSWORDS)?
    } else {
        AppPasswords::default()
    };
    tables.each(MAILBOXES, |row| mailbox(row, &app_passwords, output))?;
    tables.each_group(ADMINS, "username", |rows| admin(rows, output))?;
    tables.each(ALIASES, |row| alias(row, output))?;
    output.report_unread(tables, UNREAD)
}

fn domain(row: &ForeignRow, output: &mut Output) -> Result<()> {
    let megabyte = i64::from(output.settings.quota_multiplier.unwrap_or(QUOTA_MULTIPLIER));
    if row.number("maxquota")? != 0 {
        output.count(MAX_QUOTA_NOT_ARRIVED);
    }
    output.domain(row.text("domain")?, |domain| {
        domain.keep("description", &*row.free_text("description")?);
        if !row.flag("active")? {
            suspend(domain);
            domain.report("it is inactive, so its users cannot log in either");
        }
        if row.flag("alias_active")? {
            domain.set_text("alias_of", row.text("target_domain")?);
        }
        let transport = row.text("transport")?;
        if transport != "virtual" {
            domain.set_text("transport", transport);
        }
        let is_passed_on = transport.starts_with("smtp") || transport.starts_with("relay");
        if row.flag("backupmx")? || is_passed_on {
            domain.set("relay", "true");
        }
        set_limit_unless_zero(domain, "limits/users", row.number("mailboxes")?);
        set_limit_unless_zero(domain, "limits/aliases", row.number("aliases")?);
        set_total_quota(domain, row, row.number("quota")?.saturating_mul(megabyte))
    })
}

fn mailbox(row: &ForeignRow, app_passwords: &AppPasswords, output: &mut Output) -> Result<()> {
    let settings = output.settings;
    if settings.mail_base.is_none() && !row.free_text("maildir")?.starts_with('/') {
        output.count(
            "not arrived: where a mailbox is on disk; give --mail-base with the folder that \
             Dovecot puts before the column maildir",
        );
    }
    let password_expires = row.number("expiry_days")? != 0;
    if password_expires && !settings.password_expiry {
        output.count(
            "not arrived: the day on which a password expires; give --password-expiry if \
             Dovecot's password_query tests it",
        );
    }
    if row.flag("is_away")? {
        output.count("not arrived: how often a vacation answers one sender");
    }
    output.mailbox(row.text("username")?, |user| {
        dovecot_password(user, row.text("password")?);
        user.set_text("fullname", &row.free_text("name")?);
        for column in ["phone", "email_other"] {
            if row.has(column) {
                user.keep(column, &*row.free_text(column)?);
            }
        }
        set_quota(user, row.number("quota")?);
        set_home(user, row.text("maildir")?, settings)?;
        if !row.flag("active")? {
            suspend(user);
        }
        if password_expires
            && settings.password_expiry
            && let Some(time) = parse_time(row.text("password_expiry")?)
        {
            set_time(user, "expires", time);
        }
        app_passwords.set_on(user)?;
        let web = match totp_key(row)? {
            None => true,
            Some(key) if set_totp(user, key) => {
                // In the panel the second factor guards only the pages.
                keep_password_for_mail(user);
                true
            }
            Some(_) => {
                user.report("not arrived: its second factor, so the password opens only its mail");
                false
            }
        };
        let smtp = row.flag_or("smtp_active", true)?;
        Services { smtp, web, ..Services::MAIL }.set_on(user);
        if row.flag("is_away")? {
            set_vacation(user, row)?;
        }
        Ok(())
    })
}

fn totp_key(row: &ForeignRow) -> Result<Option<&str>> {
    let key = row.text_or("totp_secret", "")?;
    Ok(if key.is_empty() { None } else { Some(key) })
}

fn set_home(user: &mut RecordBuilder, maildir: &str, settings: &Settings) -> Result<()> {
    if maildir.trim_matches('/').is_empty() {
        user.report("not arrived: where it is on disk, since its maildir is empty");
    } else if settings.mail_base.is_some() || maildir.starts_with('/') {
        MailPlace { base: "", home: maildir, format: "maildir", folder: "" }
            .set_on(user, settings)?;
    } else {
        user.keep("maildir", maildir);
    }
    Ok(())
}

fn set_vacation(user: &mut RecordBuilder, row: &ForeignRow) -> Result<()> {
    let from = row.text("activefrom")?;
    let until = row.text("activeuntil")?;
    // PostfixAdmin's own script fills in these two placeholders.
    let day = |time: &str| time.split(' ').next().unwrap_or_default().to_owned();
    let text = row.free_text("body")?.replace("<%From_Date>", &day(from));
    let text = text.replace("<%Until_Date>", &day(until));
    let subject = &*row.free_text("subject")?;
    let subject = if subject.contains("$SUBJECT") {
        user.report("not arrived: the subject of its vacation, which has $SUBJECT in it");
        ""
    } else {
        subject
    };
    Vacation { subject, text: &text, from: parse_time(from), until: parse_time(until) }
        .set_on(user);
    Ok(())
}

fn alias(row: &ForeignRow, output: &mut Output) -> Result<()> {
    let address = row.text("address")?;
    // During a vacation a copy goes to `amy#example.org@<vacation_domain>`, which sends the reply.
    let vacation_target = format!("{}@", address.replace('@', "#")).to_lowercase();
    let goto = row.free_text("goto")?;
    let (vacation_targets, mut targets): (Vec<_>, Vec<_>) = split_list(&goto)
        .into_iter()
        .partition(|target| target.to_lowercase().starts_with(&vacation_target));
    if is_self_alias(row, &targets)? {
        return Ok(());
    }
    let has_closed_mailbox = !row.text("mailbox")?.is_empty() && !row.flag("mailbox_active")?;
    let forwards_alone = has_closed_mailbox && row.flag("active")?;
    if forwards_alone {
        targets = without_closed_mailbox(&targets, address);
    }
    output.alias(address, &targets.join(", "), |alias| {
        if forwards_alone {
            alias.set("incoming", "accept");
        }
        set_active(alias, row.flag("active")?);
        let keeps_copy = targets.iter().any(|target| target.eq_ignore_ascii_case(address));
        if !vacation_targets.is_empty() && !keeps_copy {
            alias.report("its vacation sends no reply, since the mailbox gets no copy");
        }
        Ok(())
    })
}

fn admin(rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let row = &rows[0];
    let domains = managed_domains(rows, "superadmin")?;
    output.admin(row.text("username")?, &domains, |admin| {
        dovecot_password(admin, row.text("password")?);
        set_active(admin, row.flag("active")?);
        if totp_key(row)?.is_some_and(|key| !set_totp(admin, key)) {
            admin.disable("its second factor has not arrived");
        }
        Ok(())
    })
}
