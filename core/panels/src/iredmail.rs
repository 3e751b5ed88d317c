//! iRedMail's database `vmail`, as its maps for Postfix and its queries for Dovecot read it.

use rosterd_import::{RecordBuilder, dovecot_password};
use rosterd_plugin::Result;
use rosterd_sql::ForeignRow;

use crate::{
    Settings,
    output::Output,
    records::{
        MIB, MailPlace, Services, column_of, is_self_alias, managed_domains, refuse_for_rule,
        set_active, set_alias_domain, set_limit_unless_zero, set_quota, split_list, suspend,
        without_closed_mailbox,
    },
    tables::Tables,
};

pub const TABLES: &[&str] =
    &["forwardings", "admin", "alias", "alias_domain", "domain", "domain_admins", "mailbox"];

const UNREAD: &[(&str, &str)] = &[
    ("sender_bcc_domain", "copies of a domain's sent mail"),
    ("sender_bcc_user", "copies of a user's sent mail"),
    ("recipient_bcc_domain", "copies of a domain's received mail"),
    ("recipient_bcc_user", "copies of a user's received mail"),
    ("sender_relayhost", "relay hosts by sender"),
];

const DOMAINS: &str = "
    SELECT d.*, a.target_domain FROM {domain} d
    LEFT JOIN {alias_domain} a ON a.alias_domain = d.domain AND a.active = 1";

const ALIAS_DOMAINS: &str = "
    SELECT a.* FROM {alias_domain} a
    LEFT JOIN {domain} d ON d.domain = a.alias_domain
    WHERE d.domain IS NULL";

const MAILBOXES: &str = "
    SELECT m.*, d.domain AS hosted_domain FROM {mailbox} m
    LEFT JOIN {domain} d ON d.domain = m.domain AND d.backupmx = 0";

/// An alias has a row for each target.
const ALIASES: &str = "
    SELECT f.*, a.accesspolicy, d.backupmx,
        m.username AS mailbox, m.active AS mailbox_active, m.enabledeliver
    FROM {forwardings} f
    LEFT JOIN {alias} a ON a.address = f.address
    LEFT JOIN {mailbox} m ON m.username = f.address
    LEFT JOIN {domain} d ON d.domain = f.domain
    ORDER BY LOWER(f.address), f.id";

/// An admin has a row in `admin`, or else is a mailbox with a flag.
const ADMINS: &str = "
    SELECT a.*, r.domain AS managed
    FROM (
        SELECT username, password, active, 0 AS isglobaladmin, '' AS allow_nets FROM {admin}
        UNION ALL
        SELECT username, password, active, isglobaladmin, allow_nets FROM {mailbox}
        WHERE (isadmin = 1 OR isglobaladmin = 1) AND username NOT IN (SELECT username FROM {admin})
    ) a
    LEFT JOIN {domain_admins} r ON r.username = a.username AND r.active = 1
    ORDER BY LOWER(a.username), r.domain";

/// The transport that delivers to the server's own Dovecot.
const LOCAL_TRANSPORT: &str = "dovecot";

pub fn read(tables: &mut Tables, output: &mut Output) -> Result<()> {
    tables.each(DOMAINS, |row| domain(row, output))?;
    tables.each(ALIAS_DOMAINS, |row| {
        let fill = |domain: &mut RecordBuilder| set_alias_domain(domain, row);
        output.domain(row.text("alias_domain")?, fill)
    })?;
    tables.each(MAILBOXES, |row| mailbox(row, output))?;
    tables.each_group(ADMINS, "username", |rows| admin(rows, output))?;
    tables.each_group(ALIASES, "address", |rows| {
        // The address of a catch-all is the domain alone.
        let address = rows[0].text("address")?;
        let address =
            if address.contains('@') { address.to_owned() } else { format!("@{address}") };
        output.reading_alias(&address, |output| alias(&address, rows, output))
    })?;
    output.report_unread(tables, UNREAD)
}

fn domain(row: &ForeignRow, output: &mut Output) -> Result<()> {
    output.domain(row.text("domain")?, |domain| {
        domain.keep("description", &*row.free_text("description")?);
        domain.set_text("alias_of", row.text("target_domain")?);
        if !row.flag("active")? {
            suspend(domain);
        }
        if row.flag("backupmx")? {
            domain.set("relay", "true");
        }
        set_transport(domain, row)?;
        set_limit_unless_zero(domain, "limits/users", row.number("mailboxes")?);
        set_limit_unless_zero(domain, "limits/aliases", row.number("aliases")?);
        if row.number("maxquota")? != 0 {
            domain.report("not arrived: its maxquota, whose unit the database does not tell");
        }
        Ok(())
    })
}

fn set_transport(account: &mut RecordBuilder, row: &ForeignRow) -> Result<()> {
    let transport = row.text("transport")?;
    if transport != LOCAL_TRANSPORT {
        account.set_text("transport", transport);
    }
    Ok(())
}

fn mailbox(row: &ForeignRow, output: &mut Output) -> Result<()> {
    let settings = output.settings;
    output.mailbox(row.text("username")?, |user| {
        set_login(user, row)?;
        user.set_text("fullname", &row.free_text("name")?);
        set_quota(user, row.number("quota")?.saturating_mul(MIB));
        set_home(user, row, settings)?;
        set_transport(user, row)?;
        if !row.flag("active")? || !row.flag("enabledeliver")? {
            user.set("incoming", "reject");
        }
        if row.text("hosted_domain")?.is_empty() {
            user.disable("its domain is missing, or is a backup MX");
        }
        let services = Services {
            imap: allows(user, row, "imap")?,
            pop3: allows(user, row, "pop3")?,
            smtp: allows(user, row, "smtp")?,
            sieve: allows(user, row, "sieve")?,
            web: false,
        };
        services.set_on(user);
        Ok(())
    })
}

/// Sets what mailboxes and admins have alike.
fn set_login(user: &mut RecordBuilder, row: &ForeignRow) -> Result<()> {
    dovecot_password(user, row.text("password")?);
    set_active(user, row.flag("active")?);
    let networks = split_list(row.text("allow_nets")?);
    if !networks.is_empty() {
        user.allow_only(networks);
    }
    Ok(())
}

/// iRedMail has a flag for each way to connect to a service, and rosterd has one for all.
fn allows(user: &mut RecordBuilder, row: &ForeignRow, service: &str) -> Result<bool> {
    let plain = row.flag(&format!("enable{service}"))?;
    let secured = row.flag(&format!("enable{service}secured"))?;
    let tls = row.flag_or(&format!("enable{service}tls"), secured)?;
    if plain != secured || secured != tls {
        user.report(format_args!(
            "not arrived: {service}, which it may use over some kinds of connection only"
        ));
    }
    Ok(plain && secured && tls)
}

fn set_home(user: &mut RecordBuilder, row: &ForeignRow, settings: &Settings) -> Result<()> {
    let or_default = |column, default| {
        row.text_or(column, default).map(|text| if text.is_empty() { default } else { text })
    };
    let place = MailPlace {
        base: &row.text("storagebasedirectory")?.to_lowercase(),
        home: &format!("{}/{}", row.text("storagenode")?, row.text("maildir")?).to_lowercase(),
        format: &or_default("mailboxformat", "maildir")?.to_lowercase(),
        folder: or_default("mailboxfolder", "Maildir")?,
    };
    place.set_on(user, settings)
}

fn alias(address: &str, rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let first = &rows[0];
    let mut active_rows = Vec::new();
    for row in rows {
        if row.flag("active")? {
            active_rows.push(row);
        }
    }
    let is_active = !active_rows.is_empty() && !first.flag("backupmx")?;
    if first.flag_or("is_maillist", false)? {
        output.skip(format_args!("{address:?} is a mailing list of mlmmj"))?;
        return if is_active { output.refuse(address, &[]) } else { Ok(()) };
    }
    let mut targets = if active_rows.is_empty() {
        column_of(rows, "forwarding")?
    } else {
        column_of(active_rows, "forwarding")?
    };
    if is_self_alias(first, &targets)? {
        return Ok(());
    }
    let takes_mail = first.flag("mailbox_active")? && first.flag("enabledeliver")?;
    let forwards_alone = is_active && !first.text("mailbox")?.is_empty() && !takes_mail;
    if forwards_alone {
        targets = without_closed_mailbox(&targets, address);
    }
    output.alias(address, &targets.join(", "), |alias| {
        set_active(alias, is_active);
        if forwards_alone {
            alias.set("incoming", "accept");
        }
        let policy = first.text("accesspolicy")?;
        if !policy.is_empty() && !policy.eq_ignore_ascii_case("public") {
            refuse_for_rule(alias, &format!("who may write to it ({policy:?})"));
        }
        Ok(())
    })
}

fn admin(rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let row = &rows[0];
    let mut domains = managed_domains(rows, "isglobaladmin")?;
    if domains.contains(&"ALL") {
        domains = vec!["*"];
    }
    output.admin(row.text("username")?, &domains, |admin| set_login(admin, row))
}
