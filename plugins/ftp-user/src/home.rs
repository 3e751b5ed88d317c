//! Where an FTP user's home is, and which folders are shared with them.

use std::{collections::BTreeMap, path::Path};

use rosterd_plugin::{Error, Result, fields::is_file_name};
use serde::Deserialize;

/// A user's field `ftp`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ftp {
    home: Option<String>,
    /// An empty one hides the folder of that name which a group gives.
    folders: BTreeMap<String, Option<String>>,
    /// The limits on sessions and rates.
    pub limits: Limits,
}

/// A user's field `ftp/limits`.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Limits {
    /// The most sessions over all servers.
    pub sessions: Option<u32>,
    /// The most bytes a second that each server receives from the user.
    pub upload_rate: Option<u64>,
    /// The most bytes a second that each server sends to the user.
    pub download_rate: Option<u64>,
}

/// The folder that a user is confined to.
#[derive(Debug)]
pub struct Home<'a> {
    /// The names of the folders that lead to it from the root.
    pub names: Vec<&'a str>,
    /// What follows a `/./`, by which Pure-FTPd names a folder to start in.
    pub start: &'a str,
}

impl Ftp {
    /// The home of the user who has this `identity`. It is an error if that is not below `root`.
    pub fn home<'a>(&'a self, root: &Path, identity: &'a str) -> Result<Home<'a>> {
        let home = match &self.home {
            Some(setting) => Home::parse(setting, root),
            None => Some(Home { names: vec![identity], start: "" }),
        };
        match home {
            Some(home) if home.is_valid() => Ok(home),
            _ => {
                let setting = self.home.as_deref().unwrap_or(identity);
                Err(Error::invalid(format!("the home {setting:?} is outside {}", root.display())))
            }
        }
    }

    /// The shared folders, each with its name in the home. It is an error if one is not below `root`.
    pub fn folders(&self, root: &Path) -> Result<Vec<(&str, Home<'_>)>> {
        let mut folders = Vec::new();
        for (name, setting) in &self.folders {
            let Some(setting) = setting else { continue };
            if !is_file_name(name) {
                return Err(Error::invalid(format!(
                    "ftp/folders: no folder can be called {name:?}"
                )));
            }
            let Some(folder) = Home::parse(setting, root).filter(Home::is_valid) else {
                let root = root.display();
                return Err(Error::invalid(format!("the folder {setting:?} is outside {root}")));
            };
            folders.push((name.as_str(), folder));
        }
        Ok(folders)
    }
}

impl<'a> Home<'a> {
    /// Reads the value of `ftp/home`. An absolute path that is not below `root` gives none.
    fn parse(setting: &'a str, root: &Path) -> Option<Self> {
        let (folder, start) = match setting.find("/./") {
            // The folder keeps the slash, so that "/./" alone is an absolute path.
            Some(slash) => (&setting[..=slash], &setting[slash + 3..]),
            None => (setting, ""),
        };
        let mut folder = Path::new(folder);
        if folder.is_absolute() {
            folder = strip_root(folder, root)?;
        }
        let names = folder.to_str()?.split('/').filter(|name| !matches!(*name, "" | "."));
        Some(Self { names: names.collect(), start })
    }

    fn is_valid(&self) -> bool {
        self.names.iter().all(|name| is_file_name(name)) && !self.start.contains(char::is_control)
    }
}

/// The part of an absolute path that is below the root. The root may be a symlink, so the path can
/// begin with the root as configured or with its target.
pub fn strip_root<'a>(folder: &'a Path, root: &Path) -> Option<&'a Path> {
    if let Ok(relative) = folder.strip_prefix(root) {
        return Some(relative);
    }
    let real_root = root.canonicalize().ok()?;
    folder.strip_prefix(real_root).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(home: Option<&str>, user: &str) -> Option<String> {
        let ftp = Ftp { home: home.map(Into::into), ..Ftp::default() };
        Some(ftp.home(Path::new("/srv/ftp"), user).ok()?.names.join("/"))
    }

    #[test]
    fn a_home_is_below_the_root_or_nowhere() {
        for home in ["/srv/ftp/a", "a", "./a/", "/srv/ftp/a/./", "/srv/ftp/a/./pub"] {
            assert_eq!(found(Some(home), "amy").as_deref(), Some("a"), "{home}");
        }
        assert_eq!(found(Some("/srv/ftp"), "amy").as_deref(), Some(""));
        for home in
            ["/srv/ftp2", "/srv/./ftp/a", "/./", "../a", "/srv/ftp/../a", ".rosterd", "a/./\n"]
        {
            assert_eq!(found(Some(home), "amy"), None, "{home}");
        }
        for user in ["..", ".", "a/b", ".rosterd"] {
            assert_eq!(found(None, user), None, "{user}");
        }
    }
}
