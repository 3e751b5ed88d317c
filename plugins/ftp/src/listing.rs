//! The text of a listing, in each of its three styles.

use std::time::Duration;

use jiff::Timestamp;
use wildmatch::WildMatch;

use crate::{
    account::Account,
    browse,
    disk::Entry,
    place::Place,
    refusal::{Refusal, Result},
};

/// As in `ls`, an older file shows its year in place of its time.
const HALF_YEAR: Duration = Duration::from_secs(182 * 24 * 3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Long,
    Names,
    Facts,
}

fn time(entry: &Entry, format: &str) -> String {
    Timestamp::try_from(entry.modified).unwrap_or_default().strftime(format).to_string()
}

pub fn modified(entry: &Entry) -> String {
    time(entry, "%Y%m%d%H%M%S")
}

impl Style {
    /// The server's own ids and modes say nothing about what a user may do, so they are not shown.
    pub fn line(self, name: &str, entry: &Entry) -> String {
        let (is_folder, size) = (entry.kind.is_dir(), entry.size);
        match self {
            Self::Names => format!("{name}\r\n"),
            Self::Facts if is_folder => format!("type=dir;modify={}; {name}\r\n", modified(entry)),
            Self::Facts => format!("type=file;size={size};modify={}; {name}\r\n", modified(entry)),
            Self::Long => {
                let mode = if is_folder { "drwxr-xr-x" } else { "-rw-r--r--" };
                let recent = entry.modified.elapsed().map_or(true, |age| age < HALF_YEAR);
                let time = time(entry, if recent { "%b %e %H:%M" } else { "%b %e  %Y" });
                format!("{mode} 1 ftp ftp {size:>12} {time} {name}\r\n")
            }
        }
    }
}

/// Lists what `path` names. If nothing has that name, it may begin with options of `ls`, and end
/// in a pattern.
pub async fn of(
    account: &Account,
    mut path: &str,
    style: Style,
    locate: impl Fn(&str) -> Result<Place>,
) -> Result<String> {
    let mut pattern = None;
    let entries = loop {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        match browse::list(account, &locate(path)?).await {
            entries if style == Style::Facts => break entries?,
            Err(Refusal::Missing) if path.starts_with('-') => {
                path = path.split_once(' ').unwrap_or_default().1;
            }
            Err(Refusal::Missing) if pattern.is_none() && name.contains(['*', '?']) => {
                (path, pattern) = (folder, Some(WildMatch::new(name)));
            }
            entries => break entries?,
        }
    };
    // Each name must lead to its file, since clients pass them to `RETR`.
    let prefix = match path {
        _ if style != Style::Names => String::new(),
        "" | "." => String::new(),
        _ if browse::entry(account, &locate(path)?).await?.kind.is_file() => {
            return Ok(format!("{path}\r\n"));
        }
        _ => format!("{}/", path.trim_end_matches('/')),
    };
    let wanted = |name: &str| {
        pattern.as_ref().is_none_or(|pattern| pattern.matches(name) && name != browse::MESSAGE_FILE)
    };
    let entries = entries.iter().filter(|(name, _)| wanted(name));
    Ok(entries.map(|(name, entry)| style.line(&format!("{prefix}{name}"), entry)).collect())
}
