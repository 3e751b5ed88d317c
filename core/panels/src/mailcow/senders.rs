//! Who may send as what. The table `sender_acl` says who else may send as an address or a domain, and
//! the alias of a mailbox's own name says whether the mailbox itself may.

use std::collections::{BTreeMap, BTreeSet};

use rosterd_plugin::Result;

use crate::{output::Output, tables::Tables};

/// What stands for any sender at all.
const ANY: &str = "*";

/// It takes every column, since older versions have no `sender_allowed`.
const ALIASES_OF_MAILBOXES: &str =
    "SELECT a.* FROM {alias} a JOIN {mailbox} m ON m.username = a.address";

pub struct Senders {
    /// The users by what they may send as. The table has no index to join it by, so it is read whole.
    by_address: BTreeMap<String, Vec<String>>,
    /// The mailboxes that may not send as themselves.
    barred: BTreeSet<String>,
}

impl Senders {
    pub fn read(tables: &mut Tables) -> Result<Self> {
        let mut senders = BTreeMap::<_, Vec<_>>::new();
        tables.each("SELECT logged_in_as, send_as FROM {sender_acl} ORDER BY id", |row| {
            let users = senders.entry(row.text("send_as")?.to_lowercase()).or_default();
            users.push(row.text("logged_in_as")?.to_owned());
            Ok(())
        })?;
        let mut barred = BTreeSet::new();
        tables.each(ALIASES_OF_MAILBOXES, |row| {
            // A row that cannot be read is reported with its alias, and must not stop the import here.
            if let Ok(address) = row.text("address")
                && !row.flag_or("sender_allowed", true).unwrap_or(false)
            {
                barred.insert(address.to_lowercase());
            }
            Ok(())
        })?;
        Ok(Self { by_address: senders, barred })
    }

    pub fn sends_as_self(&self, mailbox: &str) -> bool {
        !self.barred.contains(&mailbox.to_lowercase())
    }

    pub fn take(&mut self, address: &str) -> Vec<String> {
        self.by_address.remove(&address.to_lowercase()).unwrap_or_default()
    }

    pub fn take_for_domain(&mut self, domain: &str) -> Vec<String> {
        let mut users = self.take(&format!("@{domain}"));
        users.extend(self.by_address.get(ANY).into_iter().flatten().cloned());
        users
    }

    /// Tells of the rights that no record has taken.
    pub fn report_rest(self, output: &mut Output) -> Result<()> {
        for (address, users) in self.by_address {
            let what = if address == ANY {
                "addresses of other hosts".into()
            } else {
                format!("{address:?}")
            };
            for user in users {
                output.report(format_args!("not arrived: that {user:?} may send as {what}"))?;
            }
        }
        Ok(())
    }
}
