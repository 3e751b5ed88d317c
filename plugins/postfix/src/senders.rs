//! The map `senders`: the logins that may send as an address.

use std::collections::HashSet;

use futures_util::future::join3;
use rosterd_plugin::{
    Node, Result, fold_case, is_one_word, other_spelling,
    routing::{Address, Alias, AliasKind, Route, unusable},
};

use crate::maps::Maps;

const SENDS_AS_SELF: &str = "sends_as_self";

/// What has been found for one lookup so far.
#[derive(Default)]
struct Found {
    logins: Vec<String>,
    /// Addresses in other domains that stand for the same address, and are still to be looked at.
    equivalents: Vec<String>,
}

impl Found {
    /// Adds the field `senders` of the record called `owner`.
    fn add_listed(&mut self, fields: &Node, owner: &str) -> Result<()> {
        let Some(senders) = fields.get(["senders"]) else { return Ok(()) };
        match senders.decode::<Vec<String>>() {
            Ok(logins) => self.logins.extend(logins),
            Err(_) => {
                return Err(unusable(format_args!("senders, of {owner},"), "a list of users"));
            }
        }
        Ok(())
    }

    /// Each login once, in both spellings if its domain is an international one: Postfix compares
    /// them as text. One that Postfix would read as several is left out.
    fn into_answer(self) -> Vec<String> {
        let mut answer = Vec::new();
        let mut seen = HashSet::new();
        for login in self.logins {
            let other = other_spelling(&login);
            for spelling in [login].into_iter().chain(other) {
                if is_one_word(&spelling) && seen.insert(spelling.clone()) {
                    answer.push(spelling);
                }
            }
        }
        answer
    }
}

/// Whether the user called `name` may send as their own address.
fn sends_as_self(fields: &Node, name: &str) -> Result<bool> {
    let Some(flag) = fields.get([SENDS_AS_SELF]) else { return Ok(true) };
    flag.decode()
        .map_err(|_| unusable(format_args!("{SENDS_AS_SELF}, of {name},"), "true or false"))
}

impl Maps {
    pub async fn senders(&self, address: &Address<'_>) -> Result<Vec<String>> {
        let mut found = Found::default();
        let mut visited = HashSet::from([Address::normalized(address.whole)]);
        self.add_senders(address, true, &mut found).await?;
        while let Some(equivalent) = found.equivalents.pop() {
            if visited.insert(Address::normalized(&equivalent))
                && let Some(equivalent) = self.router.address(&equivalent)
            {
                self.add_senders(&equivalent, false, &mut found).await?;
            }
        }
        Ok(found.into_answer())
    }

    /// A domain's `senders` may use any address in it. In the domains that stand for it, they may use
    /// only those that exist.
    async fn add_senders(
        &self,
        address: &Address<'_>,
        is_the_sender: bool,
        found: &mut Found,
    ) -> Result<()> {
        let (user, route, domain) = join3(
            self.router.records.user_of(address, &["senders", SENDS_AS_SELF]),
            self.router.route(address),
            self.router.domain(address.domain),
        )
        .await;
        let mut user = user?;
        let route = route?;
        // An alias with the whole name, such as `mary-jo`, comes before the user `mary`.
        if let Some(Route::Alias(alias)) = &route {
            user = user.filter(|user| user.name == fold_case(&alias.name));
        }
        if let Some(user) = &user {
            if sends_as_self(&user.profile, &user.name)? {
                found.logins.push(user.name.clone());
            }
            found.add_listed(&user.profile, &user.name)?;
        }
        match &route {
            Some(Route::Alias(alias)) => {
                // Those to whom a user forwards their mail do not become that user.
                if alias.targets_may_send()?.unwrap_or(user.is_none()) {
                    self.add_targets(alias, address, found).await?;
                }
                found.add_listed(&alias.record, &alias.name)?;
            }
            Some(Route::AliasDomain(equivalent)) => found.equivalents.push(equivalent.clone()),
            Some(Route::Mailbox) | None => {}
        }
        if let Some(domain) = domain?
            && (is_the_sender || route.is_some())
        {
            found.add_listed(&domain.record, &domain.name)?;
        }
        Ok(())
    }

    /// The direct targets of an address's own alias may send as it, but not those of a catch-all or of
    /// an alias with no domain, unless it says so. A target such as `@example.net` stands for the same
    /// address there.
    async fn add_targets(
        &self,
        alias: &Alias,
        address: &Address<'_>,
        found: &mut Found,
    ) -> Result<()> {
        let targets_may_send =
            alias.targets_may_send()?.unwrap_or(alias.kind() == AliasKind::Address);
        for target in alias.written_targets()? {
            if target.starts_with('@') {
                found.equivalents.push(alias.complete(target, address));
            } else if targets_may_send {
                found.logins.push(self.login_of(target).await?);
            }
        }
        Ok(())
    }

    /// The login of whoever gets the mail for a target. For `amy+shop` that is `amy`, unless a user
    /// or an alias has the whole name.
    async fn login_of(&self, target: &str) -> Result<String> {
        if let Some(address) = self.router.address(target)
            && address.untagged.is_some()
            && let Some(user) = self.router.records.user_of(&address, &[]).await?
        {
            let is_other_alias = match self.router.route(&address).await? {
                Some(Route::Alias(alias)) => fold_case(&alias.name) != user.name,
                _ => false,
            };
            if !is_other_alias {
                return Ok(user.name);
            }
        }
        Ok(target.to_owned())
    }
}
