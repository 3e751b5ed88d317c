//! A panel's app passwords and second factors.

use std::collections::HashMap;

use rosterd_check::credentials::{ALLOW_FROM, SERVICES, parse_totp_key, stored_totp_key};
use rosterd_import::{MAIL_SERVICES, RecordBuilder, dovecot_password};
use rosterd_plugin::{Node, Result, fields::SECRET_NAME};
use rosterd_sql::ForeignRow;

use crate::{records::split_list, tables::Tables};

/// mailcow's columns that allow an app password a service.
const ACCESS_COLUMNS: [(&str, &str); 5] = [
    ("imap", "imap_access"),
    ("pop3", "pop3_access"),
    ("smtp", "smtp_access"),
    ("submission", "smtp_access"),
    ("sieve", "sieve_access"),
];

struct AppPassword {
    label: String,
    hash: String,
    services: Vec<&'static str>,
    networks: Vec<String>,
}

/// The app passwords of each mailbox, by its name in lower case.
#[derive(Default)]
pub struct AppPasswords(HashMap<String, Vec<AppPassword>>);

impl AppPasswords {
    /// `sql` gives each one's `owner`, `label` and `hash`, and any columns that limit it.
    pub fn read(tables: &mut Tables, sql: &str) -> Result<Self> {
        let mut all = Self::default();
        tables.each(sql, |row| {
            let app_password = AppPassword::of(row)?;
            all.0.entry(row.text("owner")?.to_lowercase()).or_default().push(app_password);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn set_on(&self, user: &mut RecordBuilder) -> Result<()> {
        for app_password in self.0.get(&user.name().to_lowercase()).into_iter().flatten() {
            app_password.set_on(user)?;
        }
        Ok(())
    }
}

impl AppPassword {
    fn of(row: &ForeignRow) -> Result<Self> {
        let mut services = Vec::new();
        for (service, column) in ACCESS_COLUMNS {
            if row.flag_or(column, true)? {
                services.push(service);
            }
        }
        Ok(Self {
            label: row.free_text("label")?.into(),
            hash: row.text("hash")?.into(),
            services,
            networks: split_list(row.text_or("ip", "")?).into_iter().map(String::from).collect(),
        })
    }

    fn set_on(&self, user: &mut RecordBuilder) -> Result<()> {
        // The hash is read as a main password's is, on a record that is then dropped.
        let mut scratch = RecordBuilder::user(user.location, user.name())?;
        dovecot_password(&mut scratch, &self.hash);
        let can_be_limited =
            self.networks.iter().all(|network| rosterd_check::parse_network(network).is_ok());
        let reason = match scratch.stored_password() {
            _ if self.services.is_empty() => "it opens no mail service",
            _ if !can_be_limited => "its list of addresses cannot be read",
            Some(hash) if !scratch.is_disabled() => {
                user.add_app_password(&self.label, entry(hash, &self.services, &self.networks));
                return Ok(());
            }
            _ => "its hash cannot be used",
        };
        user.report(format_args!("not arrived: the app password {:?}, since {reason}", self.label));
        Ok(())
    }
}

fn entry(hash: &Node, services: &[&str], networks: &[String]) -> Node {
    let services = Node::list(services.iter().map(|service| (*service).into()));
    let mut fields = vec![(SECRET_NAME, hash.clone()), (SERVICES, services)];
    if !networks.is_empty() {
        fields
            .push((ALLOW_FROM, Node::list(networks.iter().map(|network| network.as_str().into()))));
    }
    Node::from_iter(fields)
}

/// Gives a user the second factor with this key in base 32. The result is false if it cannot be read.
pub fn set_totp(user: &mut RecordBuilder, key: &str) -> bool {
    let stored = stored_totp_key(&key.trim().trim_end_matches('=').to_ascii_uppercase());
    let can_be_read = parse_totp_key(stored.as_bytes()).is_ok();
    if can_be_read {
        user.set("totp/password", stored);
    }
    can_be_read
}

/// Lets the main password go on opening a user's mail, which their second factor would end.
pub fn keep_password_for_mail(user: &mut RecordBuilder) {
    let Some(hash) = user.stored_password() else { return };
    let content = entry(hash, &MAIL_SERVICES, &[]);
    user.add_app_password("mail password from before the move", content);
    user.report("it has a second factor, so its password for mail has become an app password");
}
