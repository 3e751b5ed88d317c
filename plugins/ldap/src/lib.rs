//! An LDAP server over the accounts.
