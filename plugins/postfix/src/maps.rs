//! The five maps. Over socketmap Postfix asks only for whole keys, so tags and catch-alls are
//! resolved here.

use std::borrow::Cow;

use rosterd_plugin::{Error, Host, Lookup, Node, Path, Result, untagged};

pub struct Maps {
    pub host: Host,
    pub delimiters: String,
}

/// A key that is an address.
struct Address<'a> {
    whole: &'a str,
    domain: &'a str,
    /// The address without its tag, if it has one.
    untagged: Option<String>,
}

impl Address<'_> {
    /// The names to try, the most exact first.
    fn names(&self) -> impl Iterator<Item = &str> {
        [self.whole].into_iter().chain(self.untagged.as_deref())
    }
}

/// Postfix tries an odd local part in quotes first, and a catch-all must not answer that for a user.
fn unquote(key: &str) -> Cow<'_, str> {
    let Some((local, domain)) = key.strip_prefix('"').and_then(|rest| rest.rsplit_once("\"@"))
    else {
        return key.into();
    };
    let mut characters = local.chars();
    let local: String = std::iter::from_fn(|| {
        characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) })
    })
    .collect();
    format!("{local}@{domain}").into()
}

/// Whether Postfix reads this as one word in a list.
fn is_one_word(text: &str) -> bool {
    !text.is_empty()
        && !text
            .contains(|c: char| c.is_control() || c.is_whitespace() || ",;:<>()\"\\".contains(c))
}

/// One word, or an address whose local part is in quotes and has at most spaces in it.
fn is_one_address(text: &str) -> bool {
    let quoted = text.strip_prefix('"').and_then(|rest| rest.split_once("\"@"));
    quoted.map_or(is_one_word(text), |(local, domain)| {
        local.split(' ').all(is_one_word) && is_one_word(domain)
    })
}

/// Mail waits until the field is mended, since to skip it could lose or misdirect some.
fn unusable(place: impl std::fmt::Display, expected: &str) -> Error {
    log::warn!("postfix: {place} must hold {expected}; mail for it is deferred");
    Error::unavailable(format!("{place} must hold {expected}"))
}

impl Maps {
    pub async fn look_up(&self, map: &[u8], key: &[u8]) -> Result<Option<String>> {
        let key = unquote(str::from_utf8(key).unwrap_or_default());
        let address = key.rsplit_once('@').filter(|_| Path::new(["aliases", &key]).is_ok());
        let address = address.map(|(_, domain)| Address {
            whole: &key,
            domain,
            untagged: untagged(&key, &self.delimiters),
        });
        match (map, address) {
            (b"domains", _) => self.name_in("domains", &key).await,
            (b"mailboxes", Some(address)) => self.user(&address).await,
            (b"aliases", Some(address)) => self.alias(&address).await,
            (b"senders", Some(address)) => self.owners(&address).await,
            (b"transport", Some(address)) => self.transport(&address).await,
            (b"mailboxes" | b"aliases" | b"senders" | b"transport", None) => Ok(None),
            _ => Err(Error::invalid(
                "the maps are domains, mailboxes, aliases, senders and transport",
            )),
        }
    }

    /// The stored name of a record, if there is one.
    async fn name_in(&self, collection: &str, name: &str) -> Result<Option<String>> {
        let Ok(path) = Path::new([collection, name]) else { return Ok(None) };
        Ok(self.host.exists(&path).await?.then(|| path.names().last().unwrap_or_default().into()))
    }

    async fn user(&self, address: &Address<'_>) -> Result<Option<String>> {
        for name in address.names() {
            if let Some(user) = self.name_in("users", name).await? {
                return Ok(Some(user));
            }
        }
        Ok(None)
    }

    /// Where an alias leads; nowhere if there is none.
    async fn targets(&self, name: &str) -> Result<Vec<String>> {
        let Ok(path) = Path::new(["aliases", name]) else { return Ok(Vec::new()) };
        if self.host.peek(&path, |_| {}) == Some(Lookup::Absent) {
            return Ok(Vec::new());
        }
        let alias = self.host.get(&path).await?.found().unwrap_or_default();
        let targets =
            alias.get(["to"]).map_or(Some(Vec::new()), |to| to.decode::<Vec<String>>().ok());
        let targets = targets.filter(|targets| targets.iter().all(|target| is_one_address(target)));
        targets.ok_or_else(|| {
            unusable(format_args!("{path}/to"), "a list with one address in each item")
        })
    }

    /// The targets of the address's own alias. A user ends the search, with none.
    async fn own_targets(&self, address: &Address<'_>) -> Result<Option<Vec<String>>> {
        for name in address.names() {
            let targets = self.targets(name).await?;
            if !targets.is_empty() || self.name_in("users", name).await?.is_some() {
                return Ok(Some(targets));
            }
        }
        Ok(None)
    }

    /// The targets of an alias with no domain, such as `postmaster`. As with `/etc/aliases`, those
    /// hold only in the machine's own domains, and a target with no domain is in that domain too.
    async fn local_targets(&self, address: &Address<'_>) -> Result<Vec<String>> {
        let Ok(flag) = Path::new(["domains", address.domain, "local"]) else {
            return Ok(Vec::new());
        };
        if self.host.read(&flag).await?.found() != Some(true) {
            return Ok(Vec::new());
        }
        let whole = |target: String| {
            if target.contains('@') { target } else { format!("{target}@{}", address.domain) }
        };
        let (local, _) =
            address.names().last().and_then(|name| name.rsplit_once('@')).unwrap_or_default();
        Ok(self.targets(local).await?.into_iter().map(whole).collect())
    }

    async fn alias(&self, address: &Address<'_>) -> Result<Option<String>> {
        let mut targets = match self.own_targets(address).await? {
            Some(targets) => targets,
            None => match self.local_targets(address).await? {
                local if local.is_empty() => self.targets(&format!("@{}", address.domain)).await?,
                local => local,
            },
        };
        // Postfix puts the local part before a first target such as `@example.net`, but no later one.
        targets.sort_by_key(|target| !target.starts_with('@'));
        Ok(Some(targets.join(",")).filter(|list| !list.is_empty()))
    }

    /// Who may send as an address: its user, or else those that its own alias leads to.
    async fn owners(&self, address: &Address<'_>) -> Result<Option<String>> {
        let mut owners = match self.user(address).await? {
            Some(user) => vec![user],
            None => self.own_targets(address).await?.unwrap_or_default(),
        };
        owners.retain(|owner| is_one_word(owner));
        Ok(Some(owners.join(",")).filter(|list| !list.is_empty()))
    }

    /// The user's `transport`, else their groups', else their domain's.
    async fn transport(&self, address: &Address<'_>) -> Result<Option<String>> {
        let mut holder = match self.user(address).await? {
            Some(user) => {
                self.host.profile(user, &["transport"]).await?.found().unwrap_or_default()
            }
            None => Node::EMPTY,
        };
        if holder.get(["transport"]).is_none_or(Node::is_empty)
            && let Ok(domain) = Path::new(["domains", address.domain])
        {
            holder = self.host.get(&domain).await?.found().unwrap_or_default();
        }
        let Some(transport) = holder.get(["transport"]).filter(|node| !node.is_empty()) else {
            return Ok(None);
        };
        match transport.text().filter(|text| !text.contains(char::is_control)) {
            Some(line) => Ok(Some(line.into())),
            None => Err(unusable(format_args!("the transport of {}", address.whole), "one line")),
        }
    }
}
