//! The plugins that are linked in. They go through the same tables as those that are loaded.

use std::path::PathBuf;

use rosterd_host::{Entry, Plugins};
use rosterd_plugin::{Error, Result, backend::Open};
use rosterd_sql::ForeignDatabase;

/// The built-in plugins, and the libraries in `folders`.
#[allow(unsafe_code)]
pub fn plugins(folders: Vec<PathBuf>) -> Plugins {
    // SAFETY: each entry of `PLUGINS` is the function that an export macro defines in a crate that is
    // linked into this program.
    unsafe { Plugins::new(PLUGINS, folders) }
}

/// Opens another program's database with the connector that a store of this scheme has.
#[cfg(feature = "built-in")]
pub fn open_read_only(scheme: &str, location: &Open) -> Result<Box<dyn ForeignDatabase>> {
    match scheme {
        "mysql" => rosterd_sql::open_read_only::<rosterd_mysql::MySql>(location),
        "postgres" => rosterd_sql::open_read_only::<rosterd_postgres::Postgres>(location),
        "sqlite" => rosterd_sql::open_read_only::<rosterd_sqlite::Sqlite>(location),
        _ => Err(no_driver(scheme)),
    }
}

#[cfg(not(feature = "built-in"))]
pub fn open_read_only(scheme: &str, _location: &Open) -> Result<Box<dyn ForeignDatabase>> {
    Err(no_driver(scheme))
}

fn no_driver(scheme: &str) -> Error {
    Error::invalid(format!("this rosterd was built without the driver for {scheme}"))
}

#[cfg(feature = "built-in")]
const PLUGINS: &[Entry] = &[
    // Backends
    rosterd_mysql::rosterd_plugin,
    rosterd_plaintext::rosterd_plugin,
    rosterd_postgres::rosterd_plugin,
    rosterd_sqlite::rosterd_plugin,
    rosterd_xml::rosterd_plugin,
    rosterd_yaml::rosterd_plugin,
    // Features
    rosterd_dovecot_auth::rosterd_plugin,
    rosterd_dovecot_dict::rosterd_plugin,
    rosterd_ftp::rosterd_plugin,
    rosterd_hooks::rosterd_plugin,
    rosterd_http::rosterd_plugin,
    rosterd_ldap::rosterd_plugin,
    rosterd_policy::rosterd_plugin,
    rosterd_postfix::rosterd_plugin,
    rosterd_saslauthd::rosterd_plugin,
    rosterd_sessions::rosterd_plugin,
    rosterd_sftp::rosterd_plugin,
    rosterd_pure_ftpd::rosterd_plugin,
    rosterd_resp::rosterd_plugin,
    rosterd_web::rosterd_plugin,
];

#[cfg(not(feature = "built-in"))]
const PLUGINS: &[Entry] = &[];
