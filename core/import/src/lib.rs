//! Reads the account files of other servers as rosterd records.
//!
//! Nobody gains access by an import: an account that was locked, or had a login rule that rosterd
//! cannot enforce, arrives disabled.
//!
//! ```
//! use rosterd_import::{Format, Item, Reader};
//!
//! let mut keys = Vec::new();
//! Reader::new(Format::Htpasswd).read("Amy:{PLAIN}secret\n".as_bytes(), |item| {
//!     if let Item::Record(record) = item {
//!         keys.push(record.key.to_string());
//!     }
//!     Ok(())
//! })?;
//! assert_eq!(keys, ["/users/amy"]);
//! # Ok::<(), rosterd_plugin::Error>(())
//! ```

mod address_list;
mod builder;
mod domain;
mod format;
mod formats;
mod item;
mod lines;
mod password;
mod plan;
mod secrets;
mod table;
mod values;

use std::io::BufRead;

pub use builder::{MAIL_SERVICES, RecordBuilder};
pub use domain::DefaultDomain;
pub use format::Format;
pub use formats::{dovecot::password as dovecot_password, postfix::with_targets};
pub use item::{Item, Note, NoteKind, Record, Role};
pub use lines::Location;
pub use plan::Plan;
use rosterd_password::{Hash, HashError};
use rosterd_plugin::{Error, Result};
pub use table::Table;
pub use values::{parse_time, time as format_time};

use crate::{
    formats::{postfix::Entries, postfix_virtual::Hosted, *},
    lines::Lines,
};

/// Receives each record and note that a format has read.
type Sink<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

/// Reads files of one format.
#[derive(Clone, Debug)]
pub struct Reader {
    format: Format,
    default_scheme: Option<String>,
    domain: Option<DefaultDomain>,
    /// The bytes that a table's quota counts if it names no unit.
    quota_unit: Option<u64>,
    kept_columns: Vec<String>,
}

impl Reader {
    /// A reader that takes passwords as the format's own program does by default.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            default_scheme: None,
            domain: None,
            quota_unit: None,
            kept_columns: Vec::new(),
        }
    }

    /// Completes the names of users and aliases, and the targets of aliases, that have no domain.
    pub fn domain(self, domain: DefaultDomain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// Names the unit, such as `MB`, of a table's quotas that do not name their own.
    pub fn quota_unit(self, unit: &str) -> Result<Self> {
        self.require_table("--quota-unit")?;
        let bytes = table::unit(unit).ok_or_else(|| {
            Error::invalid(format!("{unit:?} is not one of the units B, KB, MB, GB and TB"))
        })?;
        Ok(Self { quota_unit: Some(bytes), ..self })
    }

    /// Has a table's column kept without effect, whatever its title says.
    pub fn keep_column(mut self, title: &str) -> Result<Self> {
        self.require_table("--keep-column")?;
        self.kept_columns.push(title.into());
        Ok(self)
    }

    fn require_table(&self, option: &str) -> Result<()> {
        if self.format == Format::Csv {
            return Ok(());
        }
        Err(Error::invalid(format!("{option} is for tables, not for the {} format", self.format)))
    }

    /// The name with the default domain, if there is one and the name has none.
    fn completed(&self, name: &str) -> String {
        match &self.domain {
            Some(domain) => domain.complete(name),
            None => name.into(),
        }
    }

    /// Names the scheme, such as `PLAIN-MD5`, of passwords that do not name their own.
    pub fn default_scheme(self, scheme: &str) -> Result<Self> {
        let format = self.format;
        if !matches!(format, Format::Dovecot | Format::Htpasswd | Format::Csv | Format::Database(_))
        {
            return Err(Error::invalid(format!(
                "the {format} format has no default scheme to set"
            )));
        }
        // Every known scheme takes this DES hash for either valid or malformed, never for unknown.
        let probe = format!("{{{scheme}}}abNANd1rDfiNc");
        if Hash::parse(probe.as_bytes()).err() == Some(HashError::UnknownScheme) {
            return Err(Error::invalid(format!("{scheme:?} is no known password scheme")));
        }
        Ok(Self { default_scheme: Some(scheme.to_ascii_uppercase()), ..self })
    }

    /// Hands each record and note to `sink`, in the order of the file.
    ///
    /// An error in the file starts with `line N:` and never holds a password. An error from `sink`
    /// ends the reading and is returned as it is. Only SFTPGo's dump and LDIF are held in memory.
    pub fn read(
        &self,
        mut input: impl BufRead,
        mut sink: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        let lines = Lines::new(self, &mut input);
        let sink = &mut sink;
        match self.format {
            Format::Wzdftpd => wzdftpd::read(lines, sink),
            Format::Dovecot => dovecot::read(lines, sink),
            Format::PureFtpd => lines.each(pure_ftpd::entry, sink),
            Format::Proftpd => proftpd::read(lines, sink),
            Format::Htpasswd => lines.each(htpasswd::entry, sink),
            Format::PostfixVirtual => {
                postfix_virtual::read(Entries::new(lines)?, Hosted::Declared, sink)
            }
            Format::PostfixAliases => postfix::read_aliases(Entries::new(lines)?, sink),
            Format::DockerMailserver => docker_mailserver::read(lines, sink),
            Format::Sftpgo => sftpgo::read(lines, sink),
            Format::Csv => spreadsheet::read(lines, sink),
            Format::Ldif => ldif::read(lines, sink),
            Format::Database(name) => Err(Error::invalid(format!("{name} is no format of a file"))),
        }
    }
}
