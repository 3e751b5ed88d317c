//! mailcow's mailboxes and admins.

use rosterd_import::{RecordBuilder, dovecot_password};
use rosterd_plugin::{Error, Result};
use rosterd_sql::ForeignRow;
use serde_json::Value;

use super::{LOCAL_TRANSPORT, Senders, stays_local_in_relay};
use crate::{
    credentials::{AppPasswords, set_totp},
    output::Output,
    records::{
        MailPlace, Services, domain_then_local_part, managed_domains, set_active, set_quota,
        suspend,
    },
    tables::Tables,
};

const MAILBOXES: &str = "
    SELECT m.*, d.domain AS hosted_domain, t.factors, k.secret AS totp_key,
        d.backupmx, d.relay_all_recipients, d.relay_unknown_only
    FROM {mailbox} m
    LEFT JOIN {domain} d ON d.domain = m.domain
    LEFT JOIN (SELECT username, COUNT(*) AS factors FROM {tfa} WHERE active = 1 GROUP BY username) t
        ON t.username = m.username
    LEFT JOIN (SELECT username, MAX(secret) AS secret FROM {tfa}
        WHERE active = 1 AND authmech = 'totp' GROUP BY username) k ON k.username = m.username";

const ADMINS: &str = "
    SELECT a.*, r.domain AS managed, t.factors, k.secret AS totp_key
    FROM {admin} a
    LEFT JOIN {domain_admins} r ON r.username = a.username AND r.active = 1 AND r.domain <> 'ALL'
    LEFT JOIN (SELECT username, COUNT(*) AS factors FROM {tfa} WHERE active = 1 GROUP BY username) t
        ON t.username = a.username
    LEFT JOIN (SELECT username, MAX(secret) AS secret FROM {tfa}
        WHERE active = 1 AND authmech = 'totp' GROUP BY username) k ON k.username = a.username
    ORDER BY LOWER(a.username), r.domain";

const APP_PASSWORDS: &str = "
    SELECT p.*, p.mailbox AS owner, p.name AS label, p.password AS hash
    FROM {app_passwd} p WHERE p.active = 1 ORDER BY p.id";

/// The kinds of mailbox that are only calendars. They have no login, and their mail is discarded.
const RESOURCES: [&str; 3] = ["location", "thing", "group"];

pub fn read(tables: &mut Tables, senders: &mut Senders, output: &mut Output) -> Result<()> {
    let mut resources = Vec::new();
    let app_passwords = AppPasswords::read(tables, APP_PASSWORDS)?;
    tables.each(MAILBOXES, |row| mailbox(row, &app_passwords, senders, &mut resources, output))?;
    tables.each_group(ADMINS, "username", |rows| admin(rows, output))?;
    for address in resources {
        output.refuse(&address, &senders.take(&address))?;
    }
    Ok(())
}

/// The JSON in the column `attributes`.
struct Attributes(Value);

impl Attributes {
    fn of(row: &ForeignRow) -> Result<Self> {
        match row.text_or("attributes", "")? {
            "" => Ok(Self(Value::Null)),
            json => serde_json::from_str(json)
                .map(Self)
                .map_err(|_| Error::invalid("the column attributes is not JSON")),
        }
    }

    fn is_on(&self, name: &str) -> bool {
        let value = &self.0[name];
        value == "1" || value == 1 || value == true
    }

    /// A service that is not named is allowed.
    fn allows(&self, name: &str) -> bool {
        self.0[name].is_null() || self.is_on(name)
    }

    /// Whether the pages open only after a new password or a second factor has been set.
    fn force_a_change(&self) -> bool {
        self.is_on("force_pw_update") || self.is_on("force_tfa")
    }
}

fn mailbox(
    row: &ForeignRow,
    app_passwords: &AppPasswords,
    senders: &mut Senders,
    resources: &mut Vec<String>,
    output: &mut Output,
) -> Result<()> {
    let settings = output.settings;
    let address = row.text("username")?;
    if RESOURCES.contains(&row.text("kind")?) {
        output.skip(format_args!("{address:?} is a resource of the calendar"))?;
        resources.push(address.to_owned());
        return Ok(());
    }
    output.mailbox(address, |user| {
        let attributes = Attributes::of(row)?;
        set_login(user, row, &attributes)?;
        app_passwords.set_on(user)?;
        user.set_text("fullname", &row.free_text("name")?);
        user.set_list("senders", senders.take(address));
        if !senders.sends_as_self(address) {
            user.set("sends_as_self", "false");
        }
        set_quota(user, row.number("quota")?);
        let format = attributes.0["mailbox_format"].as_str().unwrap_or("maildir");
        let place = MailPlace {
            base: row.text("mailbox_path_prefix")?,
            home: &domain_then_local_part(address),
            format: format.trim_end_matches(':'),
            folder: "Maildir",
        };
        place.set_on(user, settings)?;
        if stays_local_in_relay(row)? {
            user.set("transport", LOCAL_TRANSPORT);
        }
        if attributes.is_on("tls_enforce_in") || attributes.is_on("tls_enforce_out") {
            user.report("not arrived: that its mail must travel over TLS");
        }
        Ok(())
    })
}

fn set_login(user: &mut RecordBuilder, row: &ForeignRow, attributes: &Attributes) -> Result<()> {
    // With a second factor, mailcow takes only app passwords for mail, as rosterd does.
    let has_lost_second_factor = !set_second_factor(user, row)?;
    match row.text_or("authsource", "")? {
        _ if has_lost_second_factor => user.no_password("its second factor has not arrived"),
        "" | "mailcow" => dovecot_password(user, row.text("password")?),
        // The column may still hold an old hash, which opens nothing.
        provider => user.no_password(format_args!("it is checked by {provider:?}")),
    }
    match row.number("active")? {
        1 => {}
        2 => user.set("disabled", "true"),
        _ => suspend(user),
    }
    if row.text("hosted_domain")?.is_empty() {
        user.disable("its domain is missing");
    }
    let web = !attributes.force_a_change();
    if !web {
        user.report(
            "not arrived: that it must set a password or a second factor, so it opens only its mail",
        );
    }
    let services = Services {
        imap: attributes.allows("imap_access"),
        pop3: attributes.allows("pop3_access"),
        smtp: attributes.allows("smtp_access"),
        sieve: attributes.allows("sieve_access"),
        web,
    };
    services.set_on(user);
    Ok(())
}

/// Gives one authenticator app, and no security key. The result is false if the row has a second factor
/// and none has arrived.
fn set_second_factor(user: &mut RecordBuilder, row: &ForeignRow) -> Result<bool> {
    let factors = row.number("factors")?;
    let has_arrived = set_totp(user, row.text("totp_key")?);
    if has_arrived && factors > 1 {
        user.report(format_args!(
            "only one authenticator app of its {factors} second factors has arrived"
        ));
    }
    Ok(has_arrived || factors == 0)
}

fn admin(rows: &[ForeignRow], output: &mut Output) -> Result<()> {
    let row = &rows[0];
    let domains = managed_domains(rows, "superadmin")?;
    output.admin(row.text("username")?, &domains, |admin| {
        dovecot_password(admin, row.text("password")?);
        set_active(admin, row.flag("active")?);
        if Attributes::of(row)?.force_a_change() {
            admin.disable_for_rule("setting a password or a second factor first");
        }
        if !set_second_factor(admin, row)? {
            admin.disable("its second factor has not arrived");
        }
        Ok(())
    })
}
