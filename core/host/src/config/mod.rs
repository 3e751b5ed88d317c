//! The configuration: where it is found, and what is in it.

mod environment;
mod feature;
mod values;
mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use feature::Feature;
use ipnet::IpNet;
use rosterd_accounts::LastLogin;
use rosterd_plugin::{Error, FieldError, Node, Result, backend::Open, json, protocol::not_empty};
use serde::{Deserialize, de::Error as _};
use values::Network;
pub use values::{Address, Parsed};

/// Where `serve --web` listens unless it is told.
pub const DEFAULT_WEB_ADDRESS: &str = "127.0.0.1:8424";
const DEFAULT_STORE: &str = "sqlite:roster.db";
const DEFAULT_PLUGINS: &str = r#"[{"name": "resp", "listen": "unix:rosterd.sock"}]"#;

/// A configuration file, or the defaults.
#[derive(Clone)]
pub struct Config {
    /// The file, and the line of each key in it.
    source: Option<(PathBuf, yaml::Lines)>,
    /// Where relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) state_dir: PathBuf,
    /// Where plugin libraries are looked for, in order.
    pub(crate) plugin_dirs: Vec<PathBuf>,
    /// An error here waits until a store is opened, so that `status` needs no database password.
    pub(crate) mounts: Result<Mounts>,
    /// Where `/metrics` and `/healthz` are served.
    pub(crate) metrics: Option<Address>,
    /// The networks through which many people log in.
    proxies: Vec<IpNet>,
    /// Read only by a server, so that a command does not need the environment that its tokens are in.
    plugins: Option<Node>,
    /// Where `serve --web` adds the web pages.
    web: Option<String>,
}

/// By collection; none is `/`.
type Mounts = BTreeMap<Option<String>, MountConfig>;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MountConfig {
    pub store: String,
    pub cache_ttl: Option<Parsed<humantime::Duration>>,
    pub cache_size: Option<Parsed<bytesize::ByteSize>>,
    pub flush_every: Option<Parsed<humantime::Duration>>,
    pub offline_logins: Option<Parsed<humantime::Duration>>,
    pub history: Option<Parsed<humantime::Duration>>,
    pub last_login: Option<bool>,
    #[serde(default)]
    pub frozen: bool,
}

/// The top of the file. `mounts` and `plugins` are read apart, and are here only so that the error
/// for an unknown key lists them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(default, deserialize_with = "not_empty")]
    state_dir: Option<PathBuf>,
    #[serde(default)]
    plugin_dirs: Vec<PluginDir>,
    #[serde(rename = "mounts")]
    _mounts: Option<()>,
    metrics: Option<Parsed<Address>>,
    #[serde(default)]
    proxies: Vec<Parsed<Network>>,
    #[serde(rename = "plugins")]
    _plugins: Option<()>,
}

/// An empty item would stand for the configuration's own folder, and load code from there.
#[derive(Deserialize)]
struct PluginDir(#[serde(deserialize_with = "not_empty")] PathBuf);

fn read_mounts(mut mounts: Node) -> Result<Mounts, FieldError> {
    environment::expand(&mut mounts)?;
    for mount in mounts.children_mut().into_iter().flat_map(|mounts| mounts.values_mut()) {
        // A URL alone is short for `{store: URL}`.
        if mount.value().is_some() {
            *mount = Node::from_iter([("store", std::mem::take(mount))]);
        }
    }
    let mut by_collection = Mounts::new();
    for (point, mount) in mounts.decode::<BTreeMap<String, MountConfig>>()? {
        let collection = match rosterd_plugin::Path::parse(&point) {
            Ok(path) if path.depth() <= 1 => path.collection().map(String::from),
            _ => {
                let reason = "a mount is / or one collection, such as /users";
                return Err(FieldError::custom(reason).within(&point));
            }
        };
        by_collection.insert(collection, mount);
    }
    Ok(by_collection)
}

impl Config {
    /// The defaults, with `url` mounted at `/`.
    pub fn for_store(url: &str) -> Self {
        let mount = MountConfig { store: url.to_owned(), ..MountConfig::default() };
        Self {
            source: None,
            folder: PathBuf::new(),
            state_dir: "rosterd.state".into(),
            plugin_dirs: Vec::new(),
            mounts: Ok([(None, mount)].into()),
            metrics: None,
            proxies: Vec::new(),
            plugins: None,
            web: None,
        }
    }

    /// `$ROSTERD_CONFIG`, else `./rosterd.yaml`, else `/etc/rosterd/rosterd.yaml`, else the defaults.
    pub fn find() -> Result<Self> {
        if let Some(file) = std::env::var_os("ROSTERD_CONFIG").filter(|file| !file.is_empty()) {
            return Self::read(file.as_ref());
        }
        let local = Path::new("rosterd.yaml");
        if let Ok(link) = local.symlink_metadata() {
            let trusted = |file: &fs::Metadata| {
                [0, rustix::process::geteuid().as_raw()].contains(&file.uid())
            };
            if trusted(&link) && local.metadata().as_ref().map_or(true, trusted) {
                return Self::read(local);
            }
            log::warn!(
                "ignoring ./rosterd.yaml, which is another user's and could load code; name it with --config"
            );
        }
        let system = Path::new("/etc/rosterd/rosterd.yaml");
        match system.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self::for_store(DEFAULT_STORE))
            }
            _ => Self::read(system),
        }
    }

    /// Reads a configuration file.
    pub fn read(file: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(file).map_err(|error| Error::invalid(error).at(file.display()))?;
        let (tree, lines) = yaml::parse(text.trim_start_matches('\u{feff}')).map_err(|error| {
            Error::invalid(error.reason).at(format_args!("{}:{}", file.display(), error.line))
        })?;
        let mut config = Self {
            folder: file.parent().unwrap_or(Path::new("")).into(),
            state_dir: file.with_extension("state"),
            source: Some((file.into(), lines)),
            ..Self::for_store(DEFAULT_STORE)
        };
        config.fill(tree).map_err(|error| config.locate(&error))?;
        Ok(config)
    }

    /// Adds the web pages on `address`, unless an entry serves them there already.
    #[must_use]
    pub fn with_web(self, address: Option<String>) -> Self {
        Self { web: address, ..self }
    }

    /// The same file as it is now.
    pub(crate) fn read_again(&self) -> Result<Self> {
        match &self.source {
            Some((file, _)) => Ok(Self { web: self.web.clone(), ..Self::read(file)? }),
            None => Ok(self.clone()),
        }
    }

    fn fill(&mut self, mut tree: Node) -> Result<(), FieldError> {
        let mut take = |key| tree.children_mut().and_then(|keys| keys.remove(key));
        self.plugins = take("plugins");
        if let Some(mounts) = take("mounts").filter(|mounts| !mounts.is_empty()) {
            self.mounts = read_mounts(mounts).map_err(|error| self.locate(&error.within("mounts")));
        }
        environment::expand(&mut tree)?;
        let keys: Keys = tree.decode()?;
        if let Some(state_dir) = keys.state_dir {
            self.state_dir = self.folder.join(state_dir);
        }
        self.plugin_dirs =
            keys.plugin_dirs.iter().map(|folder| self.folder.join(&folder.0)).collect();
        self.metrics = keys.metrics.map(|address| address.0.within(&self.folder));
        self.proxies = keys.proxies.into_iter().map(|Parsed(Network(network))| network).collect();
        Ok(())
    }

    /// The networks that `proxies` names.
    pub fn proxies(&self) -> &[IpNet] {
        &self.proxies
    }

    /// Where `last_login` is kept, as the mount that holds the users says.
    pub fn last_login(&self) -> LastLogin {
        let Ok(mounts) = &self.mounts else { return LastLogin::Never };
        let mount = mounts.get(&Some("users".into())).or(mounts.get(&None));
        match mount.and_then(|mount| mount.last_login) {
            Some(true) => LastLogin::Always,
            Some(false) => LastLogin::Never,
            None => LastLogin::UnlessInFile,
        }
    }

    /// Whether it was read from a file, and is not made of defaults.
    pub fn is_from_file(&self) -> bool {
        self.source.is_some()
    }

    /// The URL of the mount that has the leases and the expiring records: the mount of `/users`, or
    /// else the first.
    pub(crate) fn shared_store_url(&self) -> Option<&String> {
        let mounts = self.mounts.as_ref().ok()?;
        Some(&mounts.get(&Some("users".into())).or(mounts.values().next())?.store)
    }

    /// The file of that mount, if it is a file store.
    pub(crate) fn shared_store_file(&self) -> Option<PathBuf> {
        let url = self.shared_store_url()?.clone();
        Open { url, folder: self.folder.clone(), create: false, signal: Arc::new(|| ()) }
            .file()
            .ok()
    }

    /// The `root` of each `ftp` and `sftp` entry.
    pub fn file_roots(&self) -> Result<BTreeSet<PathBuf>> {
        let roots = self.plugin_settings(&["ftp", "sftp"], "root")?;
        Ok(roots.iter().map(|root| self.folder.join(root)).collect())
    }

    /// Where people find the web pages, with no slash at its end.
    pub fn web_url(&self) -> Result<String> {
        if let Some(url) = self.plugin_settings(&["web"], "url")?.first() {
            return Ok(url.trim_end_matches('/').into());
        }
        let listens = self.plugin_settings(&["web"], "listen")?;
        let has_certificate = !self.plugin_settings(&["web"], "certificate")?.is_empty();
        let scheme = if has_certificate { "https" } else { "http" };
        Ok(format!("{scheme}://{}", listens.first().map_or(DEFAULT_WEB_ADDRESS, String::as_str)))
    }

    /// One key of each entry of some plugins. The other keys are not read, since a command may lack
    /// the environment that they need.
    fn plugin_settings(&self, plugins: &[&str], key: &str) -> Result<Vec<String>> {
        let mut values = Vec::new();
        for entry in self.plugins.iter().flat_map(|entries| entries.children().values()) {
            let name = entry.get(["name"]).and_then(Node::text).unwrap_or_default();
            if plugins.contains(&name)
                && let Some(mut value) = entry.get([key]).cloned()
            {
                environment::expand(&mut value)
                    .map_err(|error| self.locate(&error.within("plugins")))?;
                values.extend(value.text().map(String::from));
            }
        }
        Ok(values)
    }

    /// The entries under `plugins`; one `resp` listener if that key is missing.
    pub(crate) fn features(&self) -> Result<Vec<Feature>> {
        let entries = match &self.plugins {
            Some(entries) => entries.clone(),
            None => json::parse(DEFAULT_PLUGINS.as_bytes())?,
        };
        let mut features = feature::read_all(entries, &self.folder)
            .map_err(|error| self.locate(&error.within("plugins")))?;
        if let Some(address) = &self.web {
            let entry =
                Node::from_iter([("name", "web".into()), ("listen", address.as_str().into())]);
            let web = Feature::read(&entry, &self.folder)
                .map_err(|error| Error::invalid(error.reason).at("--web"))?;
            let is_same =
                |other: &Feature| other.name == web.name && other.address() == web.address();
            if !features.iter().any(is_same) {
                features.push(web);
            }
        }
        Ok(features)
    }

    /// An error in the configuration, with its file and line.
    pub(crate) fn locate(&self, error: &FieldError) -> Error {
        let mut located = Error::invalid(&error.reason);
        let Some((file, lines)) = &self.source else { return located };
        // The innermost key is named, unless the reason names it. The number of an item is no key.
        if let Some(key) = error.names.iter().rfind(|name| name.parse::<u32>().is_err())
            && !error.reason.contains(&format!("`{key}`"))
        {
            located = located.at(key);
        }
        match lines.find(&error.names) {
            Some(line) => located.at(format_args!("{}:{line}", file.display())),
            None => located.at(file.display()),
        }
    }
}
