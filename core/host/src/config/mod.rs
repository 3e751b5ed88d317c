//! The configuration: where it is found, and what is in it.

mod feature;
mod values;
mod yaml;

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub use feature::Feature;
use rosterd_plugin::{Error, FieldError, Node, Result};
use serde::{Deserialize, de::Error as _};
pub use values::{Address, Parsed};

const DEFAULT_STORE: &str = "sqlite:roster.db";
const DEFAULT_PLUGINS: &str = "[{name: resp, listen: 'unix:rosterd.sock'}]";

/// A configuration file, or the defaults.
#[derive(Clone)]
pub struct Config {
    /// The file and its text.
    source: Option<(PathBuf, String)>,
    /// Where relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) state_dir: PathBuf,
    /// Where plugin libraries are looked for, in order.
    pub(crate) plugin_dirs: Vec<PathBuf>,
    /// An error here waits until a store is opened, so that `status` needs no database password.
    pub(crate) mounts: Result<Mounts>,
    /// Where `/metrics` and `/healthz` are served.
    pub(crate) metrics: Option<Address>,
    /// Read only by a server, so that a command does not need the environment that its tokens are in.
    plugins: Option<Node>,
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
    #[serde(default)]
    pub frozen: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    state_dir: Option<PathBuf>,
    #[serde(default)]
    plugin_dirs: Vec<PathBuf>,
    #[serde(rename = "mounts")]
    _mounts: Option<()>,
    metrics: Option<Parsed<Address>>,
    #[serde(rename = "plugins")]
    _plugins: Option<()>,
}

fn read_mounts(mut mounts: Node) -> Result<Mounts, FieldError> {
    yaml::expand(&mut mounts)?;
    let each = mounts.children_mut().into_iter().flatten();
    for (_, mount) in each.filter(|(_, mount)| mount.value().is_some()) {
        *mount = [("store", std::mem::take(mount))].into_iter().collect();
    }
    let place = |(point, mount): (String, MountConfig)| {
        let path = rosterd_plugin::Path::parse(&point).ok().filter(|path| path.depth() <= 1);
        let fault =
            || FieldError::custom("a mount is / or one collection, such as /users").within(&point);
        Ok((path.ok_or_else(fault)?.collection().map(Into::into), mount))
    };
    mounts.decode::<BTreeMap<_, _>>()?.into_iter().map(place).collect()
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
            plugins: None,
        }
    }

    /// `$ROSTERD_CONFIG`, else `./rosterd.yaml`, else `/etc/rosterd/rosterd.yaml`, else the defaults.
    pub fn find() -> Result<Self> {
        if let Some(file) = std::env::var_os("ROSTERD_CONFIG").filter(|file| !file.is_empty()) {
            return Self::read(file.as_ref());
        }
        let (local, system) = (Path::new("rosterd.yaml"), Path::new("/etc/rosterd/rosterd.yaml"));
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
        match system.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self::for_store(DEFAULT_STORE))
            }
            _ => Self::read(system),
        }
    }

    /// Reads a configuration file.
    pub fn read(file: &Path) -> Result<Self> {
        let invalid = |error: &dyn std::fmt::Display| Error::invalid(error).at(file.display());
        let text = fs::read_to_string(file).map_err(|error| invalid(&error))?;
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let tree = yaml::parse(&text).map_err(|error| invalid(&error))?;
        let mut config = Self {
            folder: file.parent().unwrap_or(Path::new("")).into(),
            state_dir: file.with_extension("state"),
            source: Some((file.into(), text)),
            ..Self::for_store(DEFAULT_STORE)
        };
        config.fill(tree).map_err(|error| config.locate(&error))?;
        Ok(config)
    }

    /// The same file as it is now.
    pub(crate) fn read_again(&self) -> Result<Self> {
        self.source.as_ref().map_or_else(|| Ok(self.clone()), |(file, _)| Self::read(file))
    }

    fn fill(&mut self, mut tree: Node) -> Result<(), FieldError> {
        let mut take = |key| tree.children_mut().and_then(|keys| keys.remove(key));
        self.plugins = take("plugins");
        if let Some(mounts) = take("mounts").filter(|mounts| !mounts.is_empty()) {
            self.mounts = read_mounts(mounts).map_err(|error| self.locate(&error.within("mounts")));
        }
        yaml::expand(&mut tree)?;
        let keys: Keys = tree.decode()?;
        self.state_dir =
            keys.state_dir.map_or(self.state_dir.clone(), |folder| self.folder.join(folder));
        self.plugin_dirs = keys.plugin_dirs.iter().map(|folder| self.folder.join(folder)).collect();
        self.metrics = keys.metrics.map(|address| address.0.within(&self.folder));
        Ok(())
    }

    /// The entries under `plugins`; one `resp` listener if that key is missing.
    pub(crate) fn features(&self) -> Result<Vec<Feature>> {
        let default = || yaml::parse(DEFAULT_PLUGINS).map_err(Error::invalid);
        let mut entries = self.plugins.clone().map_or_else(default, Ok)?;
        let mut read = || {
            yaml::expand(&mut entries)?;
            let entries = entries
                .items()
                .or(entries.is_empty().then(Vec::new))
                .ok_or(FieldError::custom("expected a list"))?;
            let mut features = Vec::<Feature>::new();
            for (entry, number) in entries.into_iter().zip(1u32..) {
                let feature = Feature::read(entry, &self.folder).and_then(|feature| {
                    let taken = features.iter().any(|other| other.listen == feature.listen);
                    if taken {
                        Err(FieldError::custom("another entry listens there").within("listen"))
                    } else {
                        Ok(feature)
                    }
                });
                features.push(feature.map_err(|error| error.within(&number.to_string()))?);
            }
            Ok(features)
        };
        read().map_err(|error: FieldError| self.locate(&error.within("plugins")))
    }

    /// An error in the configuration, with its file and line.
    pub(crate) fn locate(&self, error: &FieldError) -> Error {
        let Some((file, text)) = &self.source else { return Error::invalid(&error.reason) };
        let line =
            yaml::line(text, &error.names).map(|line| format!(":{line}")).unwrap_or_default();
        let key = error.names.iter().rfind(|name| name.parse::<u32>().is_err());
        let key = key.filter(|key| !error.reason.contains(&format!("`{key}`")));
        let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
        Error::invalid(format!("{}{line}: {key}{}", file.display(), error.reason))
    }
}
