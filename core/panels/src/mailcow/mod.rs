//! mailcow, as its maps for Postfix and its login functions read its database.

mod accounts;
mod aliases;
mod senders;

use rosterd_plugin::Result;
use rosterd_sql::ForeignRow;
use senders::Senders;

use crate::{
    output::Output,
    records::{MAX_QUOTA_NOT_ARRIVED, MIB, set_alias_domain, set_total_quota, suspend},
    tables::Tables,
};

pub const TABLES: &[&str] = &[
    "sender_acl",
    "admin",
    "alias",
    "alias_domain",
    "app_passwd",
    "domain",
    "domain_admins",
    "mailbox",
    "spamalias",
    "tfa",
    "transports",
];

const UNREAD: &[(&str, &str)] = &[
    ("bcc_maps", "copies of mail"),
    ("recipient_maps", "rewritten recipients"),
    ("relayhosts", "relay hosts by sender"),
    ("tls_policy_override", "TLS policies"),
    ("sieve_filters", "Sieve filters"),
    ("filterconf", "settings of the spam filter"),
    ("imapsync", "sync jobs"),
    ("fido2", "passkeys"),
];

/// Postfix's `virtual_transport` in the manual's set-up.
const LOCAL_TRANSPORT: &str = "lmtp:unix:private/dovecot-lmtp";

/// rosterd takes the transports that are for a whole domain of its own and need no password.
const DOMAINS: &str = "
    SELECT d.*, u.domain AS unlimited, t.nexthop
    FROM {domain} d
    LEFT JOIN (SELECT DISTINCT domain FROM {mailbox} WHERE quota <= 0 AND kind = '') u
        ON u.domain = d.domain
    LEFT JOIN (
        SELECT destination, MIN(nexthop) AS nexthop FROM {transports}
        WHERE active = 1 AND username = '' GROUP BY destination
    ) t ON t.destination = d.domain";

const OTHER_TRANSPORTS: &str = "
    SELECT destination FROM {transports}
    WHERE active = 1 AND (username <> '' OR destination NOT IN (SELECT domain FROM {domain}))";

pub fn read(tables: &mut Tables, output: &mut Output) -> Result<()> {
    let mut senders = Senders::read(tables)?;
    tables.each(DOMAINS, |row| domain(row, &mut senders, output))?;
    tables.each("SELECT * FROM {alias_domain}", |row| {
        let name = row.text("alias_domain")?;
        output.domain(name, |domain| {
            domain.set_list("senders", senders.take_for_domain(name));
            set_alias_domain(domain, row)
        })
    })?;
    accounts::read(tables, &mut senders, output)?;
    aliases::read(tables, &mut senders, output)?;
    senders.report_rest(output)?;
    tables.each(OTHER_TRANSPORTS, |row| {
        output.report(format_args!("not arrived: the transport for {:?}", row.text("destination")?))
    })?;
    output.report_unread(tables, UNREAD)?;
    output.report(
        "mailcow encrypts and compresses the mail: Dovecot needs its keys, and the plugins \
         mail_crypt and zlib",
    )
}

fn domain(row: &ForeignRow, senders: &mut Senders, output: &mut Output) -> Result<()> {
    let name = row.text("domain")?;
    if row.number("maxquota")? != 0 {
        output.count(MAX_QUOTA_NOT_ARRIVED);
    }
    output.domain(name, |domain| {
        domain.keep("description", &*row.free_text("description")?);
        domain.set_list("senders", senders.take_for_domain(name));
        if !row.flag("active")? {
            suspend(domain);
        }
        if row.flag("backupmx")? {
            domain.set("relay", "true");
        }
        if stays_local_in_relay(row)? {
            domain.report(format_args!(
                "its mailboxes get the transport {LOCAL_TRANSPORT}, which must be your \
                 virtual_transport"
            ));
        }
        let next_hop = row.text("nexthop")?;
        if !next_hop.is_empty() {
            domain.set_text("transport", &format!("smtp:{next_hop}"));
        }
        // As in rosterd, a limit of 0 allows none.
        domain.set("limits/users", row.number("mailboxes")?.max(0));
        domain.set("limits/aliases", row.number("aliases")?.max(0));
        let default_quota = row.number("defquota")?;
        if default_quota > 0 {
            domain.set("quota/bytes", default_quota.saturating_mul(MIB));
        }
        set_total_quota(domain, row, row.number("quota")?.saturating_mul(MIB))
    })
}

/// Whether the mailboxes of a domain are on this server, although it relays all its other mail.
fn stays_local_in_relay(domain: &ForeignRow) -> Result<bool> {
    Ok(domain.flag("backupmx")?
        && domain.flag("relay_all_recipients")?
        && domain.flag("relay_unknown_only")?)
}
