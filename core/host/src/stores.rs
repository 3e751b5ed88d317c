//! From URLs to mounts: which plugin opens a store, and who may create one.

use std::{path::Path, sync::Arc, time::Instant};

use rosterd_abi::backend::Backend1;
use rosterd_plugin::{Answer, Backend, Error, FieldError, Lookup, Result, backend::Open};
use rosterd_store::{MountOptions, Opened, Store};

use crate::{
    Config, Plugins,
    abi::backend::{BackendTables, PluginBackend},
    beside_file,
    config::MountConfig,
    schema,
    state::State,
};

/// What a command does about a store that does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Create {
    /// It is unavailable.
    Never,
    /// It is created.
    IfMissing,
}

/// A URL without its password and its parameters, even if its `://` is mistyped.
pub fn redact(url: &str) -> String {
    let (first_word, rest) = url.split_once([':', '/']).unwrap_or((url, ""));
    if first_word.eq_ignore_ascii_case("odbc") {
        return format!("odbc:{}", redact_odbc(rest));
    }
    // This is a connection string whose `odbc:` was forgotten.
    if first_word.contains('=') {
        return redact_odbc(url);
    }
    let after_scheme = url.trim_start_matches(|character| !matches!(character, ':' | '/'));
    let rest = after_scheme.trim_start_matches([':', '/']);
    let scheme = &url[..url.len() - rest.len()];
    // A password in a parameter can have an `@`, which must not be taken for the end of the user.
    let parameter = rest.find("?password=").or(rest.find("&password="));
    let rest = &rest[..parameter.unwrap_or(rest.len())];
    let (credentials, location) = rest.rsplit_once('@').unwrap_or(("", rest));
    let names_a_file = !scheme.ends_with("://") && !credentials.contains(':');
    if names_a_file {
        return format!("{scheme}{rest}");
    }
    let user = credentials.split(':').next().unwrap_or(credentials);
    let location = location.split('?').next().unwrap_or(location);
    if user.is_empty() {
        format!("{scheme}{location}")
    } else {
        format!("{scheme}{user}@{location}")
    }
}

/// Keeps only the attributes of an ODBC connection string that say where the store is, since drivers
/// have many names for secrets.
fn redact_odbc(connection_string: &str) -> String {
    const SHOWN: [&str; 8] =
        ["dsn", "filedsn", "driver", "server", "servername", "port", "database", "dbq"];
    let mut shown = Vec::new();
    let mut rest = connection_string.trim_start_matches([':', '/']);
    while let Some((name, after_name)) = rest.split_once('=') {
        // A value in braces can have semicolons, and `}}` is a brace within it.
        let braced = after_name.trim_start().starts_with('{');
        let closing_brace = after_name.replace("}}", "  ").find('}').unwrap_or(after_name.len());
        let start = if braced { closing_brace } else { 0 };
        let end = after_name[start..].find(';').map_or(after_name.len(), |end| start + end);
        let value;
        (value, rest) = after_name.split_at(end);
        let name = name.trim_start_matches([';', ' ']).trim_end();
        // With `=` a semicolon was forgotten, and with `@` it is Oracle's `user/password@server`.
        if SHOWN.contains(&name.to_ascii_lowercase().as_str()) && !value.contains(['=', '@']) {
            shown.push(format!("{name}={value}"));
        }
    }
    shown.join(";")
}

fn backend_tables(plugins: &Plugins, url: &str) -> Result<BackendTables> {
    // With `=` it is an ODBC connection string that lacks its scheme, and may hold a password.
    let Some((scheme, _)) = url.split_once(':').filter(|(scheme, _)| !scheme.contains('=')) else {
        let url = redact(url);
        return Err(Error::invalid(format!(
            "{url:?} is not a store's URL: write it like sqlite:roster.db"
        )));
    };
    let plugin = match scheme.to_ascii_lowercase().as_str() {
        "postgresql" => plugins.find("postgres")?,
        "mariadb" => plugins.find("mysql")?,
        scheme => plugins.find(scheme)?,
    };
    let Some(backend) = plugin.table()? else {
        let name = plugin.name();
        return Err(Error::invalid(format!("the plugin {name} ({plugin}) is not a backend")));
    };
    Ok(BackendTables { backend, database: plugin.table()?, text_file: plugin.table()? })
}

/// Opens a backend by itself, with no store around it.
pub fn open_backend(
    plugins: &Plugins,
    options: &Open,
    deadline: Instant,
) -> Answer<Box<dyn Backend>> {
    let opened = PluginBackend::connect(backend_tables(plugins, &options.url)?, options, deadline)?;
    Ok(opened.map(|backend| Box::new(backend) as _))
}

/// The store as a command sees it: it shares the backends with any servers, and has no journal.
pub fn open_store(config: &Config, plugins: &Plugins, create: Create) -> Result<Store> {
    Store::new(mounts(config, plugins, create, None)?, schema::of_plugins(plugins)?, None)
}

/// The store of a server, which creates only what its `state_dir` has never seen.
pub(crate) fn open_for_server(
    config: &Config,
    plugins: &Plugins,
    state: &Arc<State>,
) -> Result<Store> {
    let mounts = mounts(config, plugins, Create::IfMissing, Some(state))?;
    let store = Store::new(mounts, schema::of_plugins(plugins)?, Some(state.journals()))?;
    store.start_upkeep()?;
    Ok(store)
}

fn mounts(
    config: &Config,
    plugins: &Plugins,
    create: Create,
    state: Option<&Arc<State>>,
) -> Result<Vec<MountOptions>> {
    let mount = |(collection, mount): (&Option<String>, &MountConfig)| {
        let tables = backend_tables(plugins, &mount.store).map_err(|error| {
            let point = format!("/{}", collection.as_deref().unwrap_or_default());
            config.locate(&FieldError::from(error).within(&point).within("mounts"))
        })?;
        let connect = connector(tables, &mount.store, &config.folder, create, state.cloned());
        let default = MountOptions::new(redact(&mount.store), connect);
        let is_users_file = tables.backend.flags & Backend1::REWRITES_STORE != 0
            && config.shared_store_url() == Some(&mount.store);
        Ok(MountOptions {
            beside_file: is_users_file.then(|| beside_file_connector(tables, &mount.store, config)),
            collection: collection.clone(),
            cache_ttl: mount.cache_ttl.map_or(default.cache_ttl, |ttl| *ttl.0),
            cache_size: mount.cache_size.map_or(default.cache_size, |size| size.0.as_u64()),
            flush_every: mount.flush_every.map_or(default.flush_every, |every| *every.0),
            offline_logins: mount.offline_logins.map_or(default.offline_logins, |time| *time.0),
            frozen: mount.frozen,
            history: mount.history.map_or(default.history, |time| *time.0),
            ..default
        })
    };
    config.mounts.clone()?.iter().map(mount).collect()
}

fn connector(
    tables: BackendTables,
    url: &str,
    folder: &Path,
    create: Create,
    state: Option<Arc<State>>,
) -> rosterd_store::Connect {
    let name = redact(url);
    let url = url.to_owned();
    let folder = folder.to_owned();
    Box::new(move |signal, deadline| {
        let mut options = Open { url: url.clone(), folder: folder.clone(), create: false, signal };
        let mut opened = PluginBackend::connect(tables, &options, deadline)?;
        let seen = state.as_ref().is_some_and(|state| state.has_seen(&name));
        if matches!(opened, Lookup::Absent) && create == Create::IfMissing && !seen {
            options.create = true;
            opened = PluginBackend::connect(tables, &options, deadline)?;
            log::info!("created the store {name}");
        }
        let Lookup::Found(backend) = opened else {
            return Err(Error::unavailable(if seen {
                "the store is missing, and this server has used it before, so it makes no empty one"
            } else {
                rosterd_store::NO_STORE
            }));
        };
        if !seen && let Some(state) = &state {
            state.mark_seen(&name)?;
        }
        Ok(Opened {
            backend: Arc::new(backend),
            rewrites_store: tables.backend.flags & Backend1::REWRITES_STORE != 0,
        })
    })
}

/// Opens the file that takes the expiring records of the file store at `url`, and creates it if need be.
fn beside_file_connector(
    tables: BackendTables,
    url: &str,
    config: &Config,
) -> rosterd_store::Connect {
    let url = url.to_owned();
    let folder = config.folder.clone();
    let state_dir = config.state_dir.clone();
    Box::new(move |signal, deadline| {
        let mut options = Open { url: url.clone(), folder: folder.clone(), create: true, signal };
        let file = beside_file::choose(&options.file()?, &state_dir)?;
        let scheme = url.split(':').next().unwrap_or_default();
        options.url = format!("{scheme}:{}", file.display());
        let Lookup::Found(backend) = PluginBackend::connect(tables, &options, deadline)? else {
            return Err(Error::unavailable("it could not be created").at(file.display()));
        };
        Ok(Opened { backend: Arc::new(backend), rewrites_store: true })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_form_of_password_is_left_in_a_url() {
        for url in [
            "mysql://al:s3cret@db/x",
            "mysql://al:a@b/s3cret?@db/x",
            "mysql://al@db/x?ssl=1&password=a@s3cret",
        ] {
            assert_eq!(super::redact(url), "mysql://al@db/x");
        }
        for scheme in ["mysql:/", "mysql:", "mysql//", "mysql:///", "mysql:://"] {
            let redacted = super::redact(&format!("{scheme}al:s3cret@db:3306/x"));
            assert_eq!(redacted, format!("{scheme}al@db:3306/x"));
        }
        assert_eq!(super::redact("postgres:///x?password=s3cret"), "postgres:///x");
        for file in ["yaml:///srv/a@b.yaml", "sqlite:a@b?.db", "roster.db"] {
            assert_eq!(super::redact(file), file);
        }
    }

    #[test]
    fn no_form_of_password_is_left_in_an_odbc_url() {
        for url in [
            "odbc:Driver={A B};UID=al;PWD=s3cret;Server=db",
            "ODBC:Driver={A B}; pwd = s3cret ; Server=db;",
            "odbc:Password={a;Port=s3cret}};Port=s3cret};Driver={A B};Server=db",
            "odbc:Driver={A B};KeyStoreSecret=s3cret;UID=al/s3cret;Server=db;DBQ=al/s3cret@db",
            "odbc:Driver={A B};Server=db;Database=x PWD=s3cret",
            "odbc:Driver={A B};Server=db;PWD={a;Port=s3cret",
            "odbc:Driver={A B};Server=db;PWD=a;s3cret",
            "odbc//Driver={A B};Server=db;PWD=s3cret",
        ] {
            assert_eq!(super::redact(url), "odbc:Driver={A B};Server=db", "{url}");
        }
        assert_eq!(super::redact("odbc://al:s3cret@db/x"), "odbc:");
        assert_eq!(super::redact("PWD=s3cret;Server=tcp:db"), "Server=tcp:db");
    }
}
