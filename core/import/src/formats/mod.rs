//! One reader for each format.

pub mod docker_mailserver;
pub mod dovecot;
pub mod htpasswd;
pub mod ldif;
pub mod postfix;
pub mod postfix_virtual;
pub mod proftpd;
pub mod pure_ftpd;
pub mod sftpgo;
pub mod spreadsheet;
pub mod userdb;
pub mod wzdftpd;
