//! The formats, and their names.

use std::{fmt, str::FromStr};

use rosterd_plugin::Error;

/// A kind of file that another program keeps accounts or aliases in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The `users` file of wzdftpd's plaintext backend.
    Wzdftpd,
    /// Dovecot's passwd-file.
    Dovecot,
    /// `pureftpd.passwd`.
    PureFtpd,
    /// ProFTPD's AuthUserFile or AuthGroupFile.
    Proftpd,
    /// Apache's and nginx's password file.
    Htpasswd,
    /// The source of a Postfix `virtual` table.
    PostfixVirtual,
    /// The source of an `aliases` table.
    PostfixAliases,
    /// docker-mailserver's `postfix-accounts.cf`, `dovecot-quotas.cf` or `postfix-virtual.cf`.
    DockerMailserver,
    /// SFTPGo's JSON dump.
    Sftpgo,
    /// A table of users with a header row.
    Csv,
    /// An LDAP directory, as `slapcat` prints it.
    Ldif,
    /// The database of the program with this name, which another crate reads.
    Database(&'static str),
}

impl Format {
    /// Every format of a file.
    pub const ALL: [Self; 11] = [
        Self::Wzdftpd,
        Self::Dovecot,
        Self::PureFtpd,
        Self::Proftpd,
        Self::Htpasswd,
        Self::PostfixVirtual,
        Self::PostfixAliases,
        Self::DockerMailserver,
        Self::Sftpgo,
        Self::Csv,
        Self::Ldif,
    ];

    /// Its name on the command line, which is also that of the field that keeps whatever rosterd
    /// has no use for.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wzdftpd => "wzdftpd",
            Self::Dovecot => "dovecot",
            Self::PureFtpd => "pure-ftpd",
            Self::Proftpd => "proftpd",
            Self::Htpasswd => "htpasswd",
            Self::PostfixVirtual => "postfix-virtual",
            Self::PostfixAliases => "postfix-aliases",
            Self::DockerMailserver => "docker-mailserver",
            Self::Sftpgo => "sftpgo",
            Self::Csv => "csv",
            Self::Ldif => "ldif",
            Self::Database(name) => name,
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if let Some(format) =
            Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name))
        {
            return Ok(format);
        }
        let known = Self::ALL.map(Self::name).join(", ");
        Err(Error::invalid(format!("{name:?} is not one of the formats {known}")))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
