//! Where an FTP user's home is, and which names may stand below the root.

use std::path::Path;

use rosterd_plugin::{Error, Result};
use serde::Deserialize;

/// How the names of rosterd's own files begin. Clients neither see nor reach them.
pub const RESERVED: &str = ".rosterd";

/// Whether a file, a folder or a home may have this name.
pub fn is_usable(name: &str) -> bool {
    let odd = |character: char| character.is_control() || character == '/';
    !matches!(name, "" | "." | "..") && !name.starts_with(RESERVED) && !name.contains(odd)
}

/// A user's field `ftp`.
#[derive(Default, Deserialize)]
pub struct Ftp {
    home: Option<String>,
}

/// The folder that a user is confined to.
#[derive(Debug)]
pub struct Home<'a> {
    /// The way to it from the root.
    pub names: Vec<&'a str>,
    /// What follows a `/./`, by which Pure-FTPd names a folder to start in.
    pub start: &'a str,
}

impl Ftp {
    /// The home of `user`. It is an error if that is not below `root`.
    pub fn home<'a>(&'a self, root: &Path, user: &'a str) -> Result<Home<'a>> {
        let home = self
            .home
            .as_deref()
            .map_or(Some(Home { names: vec![user], start: "" }), |home| locate(home, root));
        let sound = |home: &Home| {
            home.names.iter().all(|name| is_usable(name)) && !home.start.contains(char::is_control)
        };
        home.filter(sound).ok_or_else(|| {
            let home = self.home.as_deref().unwrap_or(user);
            Error::invalid(format!("the home {home:?} is outside {}", root.display()))
        })
    }
}

fn locate<'a>(home: &'a str, root: &Path) -> Option<Home<'a>> {
    let (top, start) = home.find("/./").map_or((home, ""), |end| (&home[..=end], &home[end + 3..]));
    let mut top = Path::new(top);
    if top.is_absolute() {
        let real = || top.strip_prefix(root.canonicalize().ok()?).ok();
        top = top.strip_prefix(root).ok().or_else(real)?;
    }
    let names = top.to_str()?.split('/').filter(|name| !matches!(*name, "" | "."));
    Some(Home { names: names.collect(), start })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(home: Option<&str>, user: &str) -> Option<String> {
        let ftp = Ftp { home: home.map(Into::into) };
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
