//! LDAP.

mod server;
