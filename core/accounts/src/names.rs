//! The slips in the name of a new user, alias or domain, and what keeps mail from reaching it.

use rosterd_plugin::{
    Error, Key, Lookup, Node, Path, Result, domain_of, fields::Index, is_domain, is_one_word,
};
use rosterd_store::Store;

use crate::{DOMAINS, USERS};

const ALIASES: &str = "aliases";

/// Refuses a name that is most likely a slip.
pub fn check_new(key: &Key) -> Result<()> {
    let name = key.name();
    let expected = match key.collection() {
        USERS if is_broken_address(name) => "an address such as amy@example.org",
        ALIASES if !is_one_word(name) => "one address such as sales@example.org, or @example.org",
        DOMAINS if !is_domain(name) => {
            return Err(Error::invalid(format!(
                "{name:?} is not a domain: expected one such as example.org"
            )));
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{name:?}: expected {expected}")))
}

/// A user's name need not be an address, but one with an `@` must not be a slip for one.
fn is_broken_address(name: &str) -> bool {
    let Some((local_part, domain)) = name.rsplit_once('@') else { return false };
    local_part.is_empty() || local_part.ends_with('@') || !is_one_word(domain)
}

/// Refuses a user's new name if it is most likely a slip.
pub fn check_rename(from: &Key, to: &Key) -> Result<()> {
    check_new(to)?;
    let (old, new) = (from.name(), to.name());
    if old.contains('@') && !new.contains('@') {
        let advice = "a user who gets mail needs a whole address; `rosterd mv` takes any name";
        return Err(Error::invalid(format!("{new} has no domain: {advice}")));
    }
    if from == to {
        return Err(Error::invalid(format!("{old} and {new} are the same name")));
    }
    Ok(())
}

/// The targets in an alias's record.
pub fn targets_in(alias: &Node) -> Vec<String> {
    alias.get(["to"]).and_then(|to| to.decode().ok()).unwrap_or_default()
}

/// Whether one of `targets` is `address`, in whatever letter case or spelling.
pub fn includes(targets: &[String], address: &str) -> bool {
    let term = |address: &str| Index::AliasesToAddress.term(address);
    targets.iter().any(|target| term(target) == term(address))
}

/// Says what keeps mail from reaching a user or an alias that has just got this name.
pub async fn warnings_about(store: &Store, key: &Key) -> Result<Vec<String>> {
    let name = key.name();
    let mut warnings = Vec::new();
    if ![USERS, ALIASES].contains(&key.collection()) {
        return Ok(warnings);
    }
    if let Some(domain) = unknown_domain(store, name).await? {
        warnings.push(format!(
            "there is no domain {domain}, so it gets no mail: `rosterd domain add` makes it"
        ));
    }
    if name.contains('@') && (name.starts_with('.') || name.contains("..") || name.contains(".@")) {
        warnings
            .push(format!("many mail programs refuse an address with a dot where {name} has one"));
    }
    let is_ascii = name.rsplit_once('@').is_none_or(|(local_part, _)| local_part.is_ascii());
    if key.collection() == USERS && !is_ascii {
        warnings.push(format!(
            "{name} is not ASCII, so Postfix refuses their mail unless the plugin has `smtputf8: true`"
        ));
    }
    let (Some(alias), Some(_)) =
        (read(store, ALIASES, name).await?, read(store, USERS, name).await?)
    else {
        return Ok(warnings);
    };
    let targets = targets_in(&alias);
    if includes(&targets, name) {
        return Ok(warnings);
    }
    if key.collection() == USERS {
        warnings.push(format!("the alias {name} sends this user's mail to {}", targets.join(", ")));
    } else if name.contains('@') {
        warnings.push(format!(
            "the user {name} now gets no copy: add that address as a target to keep one"
        ));
    }
    Ok(warnings)
}

/// A record, if its collection is mounted and has it.
pub async fn read(store: &Store, collection: &str, name: &str) -> Result<Option<Node>> {
    if !store.is_mounted(collection) {
        return Ok(None);
    }
    Ok(store.get(&Key::new(collection, name)?.path()).await?.found())
}

/// The domain of an address, if the store has domains and that is not among them.
async fn unknown_domain<'a>(store: &Store, address: &'a str) -> Result<Option<&'a str>> {
    let Some(domain) = domain_of(address).filter(|_| store.is_mounted(DOMAINS)) else {
        return Ok(None);
    };
    let Ok(path) = Path::new([DOMAINS, domain]) else { return Ok(None) };
    let is_unknown = store.get(&path).await? == Lookup::Absent
        && store.list(&Path::new([DOMAINS])?, "", 1).await? != Lookup::Absent;
    Ok(if is_unknown { Some(domain) } else { None })
}
