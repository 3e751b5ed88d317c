//! Reads the databases of mail panels as rosterd records.
//!
//! Each panel has a module, which follows the queries that the panel gives to Postfix and Dovecot.
//! What they share is in `tables`, which finds and reads tables, and `records`, which says how a
//! mailbox, an alias, a domain and an admin look in rosterd.
//!
//! Domains are given first, so that no user of a suspended domain is ever stored without it.

mod credentials;
mod iredmail;
mod ispmail;
mod mailcow;
mod mailu;
mod output;
mod postfixadmin;
mod query;
mod records;
mod tables;
mod unique;

use output::Output;
pub use query::read_query;
use rosterd_import::{Format, Item, Reader};
use rosterd_plugin::{Error, Result};
use rosterd_sql::ForeignDatabase;
use tables::Tables;

/// A program that keeps mail accounts in a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panel {
    /// PostfixAdmin 3.3 or 4.
    PostfixAdmin,
    /// mailcow: dockerized.
    Mailcow,
    /// iRedMail with an SQL backend.
    IRedMail,
    /// Mailu.
    Mailu,
    /// The three tables of the ISPmail guide.
    IspMail,
}

/// What only a panel's configuration knows, and its database does not.
#[derive(Clone, Default)]
pub struct Settings {
    /// What stands before each table's name. Without it, it is found from the tables.
    pub table_prefix: Option<String>,
    /// The folder that holds all the homes.
    pub mail_base: Option<String>,
    /// The folder in each home that holds the mail.
    pub mail_folder: Option<String>,
    /// The bytes in one of PostfixAdmin's megabytes.
    pub quota_multiplier: Option<u32>,
    /// Whether Dovecot refuses the passwords that have expired in PostfixAdmin.
    pub password_expiry: bool,
}

/// What tells whether a database was whole when it was read.
#[derive(Clone, PartialEq)]
pub struct State {
    /// It changes when one of the tables is created again, as a restore does.
    pub tables_version: String,
    /// Whether there was no mailbox at all, or no row of a query.
    pub is_empty: bool,
    /// Whether a user or a domain was left out because not even its name could be used.
    pub has_unusable_account: bool,
}

impl Panel {
    /// Every panel.
    pub const ALL: [Self; 5] =
        [Self::PostfixAdmin, Self::Mailcow, Self::IRedMail, Self::Mailu, Self::IspMail];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::PostfixAdmin => "postfixadmin",
            Self::Mailcow => "mailcow",
            Self::IRedMail => "iredmail",
            Self::Mailu => "mailu",
            Self::IspMail => "ispmail",
        }
    }

    /// The panel of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|panel| panel.name().eq_ignore_ascii_case(name))
    }

    /// The format for the [`Reader`] that [`Panel::read`] takes.
    pub fn format(self) -> Format {
        Format::Database(self.name())
    }

    /// Refuses settings that mean nothing for this panel.
    pub fn check(self, settings: &Settings) -> Result<()> {
        let has_postfixadmin_setting =
            settings.password_expiry || settings.quota_multiplier.is_some();
        if has_postfixadmin_setting && self != Self::PostfixAdmin {
            return Err(Error::invalid(
                "--password-expiry and --quota-multiplier are for --format postfixadmin",
            ));
        }
        if settings.mail_base.as_ref().is_some_and(|base| !base.starts_with('/')) {
            return Err(Error::invalid("--mail-base must begin with /"));
        }
        Ok(())
    }

    /// Hands each record and note to `sink`. Their line is 0, since a database has none.
    pub fn read(
        self,
        database: &mut dyn ForeignDatabase,
        reader: &Reader,
        settings: &Settings,
        sink: &mut dyn FnMut(Item) -> Result<()>,
    ) -> Result<State> {
        let required = match self {
            Self::PostfixAdmin => postfixadmin::TABLES,
            Self::Mailcow => mailcow::TABLES,
            Self::IRedMail => iredmail::TABLES,
            Self::Mailu => mailu::TABLES,
            Self::IspMail => ispmail::TABLES,
        };
        let mut tables = Tables::find(database, self, required, settings.table_prefix.as_deref())?;
        let mut output = Output::new(reader, settings, sink);
        match self {
            Self::PostfixAdmin => postfixadmin::read(&mut tables, &mut output)?,
            Self::Mailcow => mailcow::read(&mut tables, &mut output)?,
            Self::IRedMail => iredmail::read(&mut tables, &mut output)?,
            Self::Mailu => mailu::read(&mut tables, &mut output)?,
            Self::IspMail => ispmail::read(&mut tables, &mut output)?,
        }
        for error in tables.take_bad_rows() {
            output.skip_unknown_row(&error)?;
        }
        output.finish(tables.version()?)
    }
}
