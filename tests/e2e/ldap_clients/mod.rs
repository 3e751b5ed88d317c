//! Real LDAP clients with the settings of `docs/ldap-clients.md`, and rosterd beside slapd.

mod comparison;
mod directory;
mod import;
mod mail;
mod password;
mod postfix;
