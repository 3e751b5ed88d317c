//! Reads the records that a plan names, a batch at a time.

use std::collections::{BTreeSet, HashMap};

use rosterd_plugin::{
    Key, Node, Result, default_delimiter,
    fields::Index,
    other_spelling,
    routing::{Alias, AliasKind},
    untagged,
};

use super::{
    Directory, GROUPS, Kind, Needs, Plan, Record, USERS, Viewer, attributes as attribute,
    plan::Source, same_form, selection::Members, texts_at,
};

const ALIASES: &str = "aliases";
/// The fields that say whom an alias leads to, and whether it does.
const ALIAS_FIELDS: [&str; 3] = ["to", "disabled", "incoming"];
/// With all their members, fewer groups are read at once.
const GROUPS_WITH_MEMBERS: usize = 16;

/// Where the names of the records come from.
pub enum Sources {
    Everything,
    Only { names: BTreeSet<String>, lookups: Vec<(Index, String)> },
}

pub struct Batch {
    /// In the order of their names.
    pub records: Vec<Record>,
    /// What the next batch comes after; none at the end.
    pub next: Option<String>,
}

fn collection_of(kind: Kind) -> &'static str {
    if kind == Kind::User { USERS } else { GROUPS }
}

/// The users whose further address an alias is, each in their one form.
fn owners_of(name: &str, record: Node) -> BTreeSet<String> {
    let alias = Alias::new(name, record, "", "");
    let mut owners = BTreeSet::new();
    let takes_mail = alias.is_on() == Ok(true) && alias.rejects() == Ok(false);
    if alias.kind() != AliasKind::Address || !takes_mail {
        return owners;
    }
    for target in alias.written_targets().unwrap_or_default() {
        let target = same_form(target);
        owners.extend(untagged(&target, &default_delimiter()));
        owners.insert(target.into());
    }
    // A forward that keeps a copy gives its user no further address.
    owners.remove(&*same_form(name));
    owners
}

impl Directory<'_> {
    /// Works out a plan, and keeps it within what the viewer sees.
    pub async fn sources(&self, kind: Kind, plan: Plan<'_>) -> Result<Sources> {
        let planned = match (plan, &self.viewer) {
            (Plan::Only(planned), _) if planned.is_empty() || kind == Kind::Fixed => planned,
            (plan, Viewer::User(user)) => return self.own_sources(kind, &plan, user).await,
            (Plan::Everything, Viewer::Reader) => return Ok(Sources::Everything),
            (Plan::Only(planned), Viewer::Reader) => planned,
        };
        let mut names = Vec::new();
        let mut lookups = Vec::new();
        for source in planned {
            match source {
                Source::Name(name) => names.push(name.to_owned()),
                Source::Lookup(index, term) => lookups.push((index, term.to_owned())),
                Source::MembersOfFound(index, term) => {
                    let groups = self.look_up(index, term, "", usize::MAX).await?;
                    lookups.extend(groups.into_iter().map(|group| (Index::MembersOfGroup, group)));
                }
                Source::TargetsOfAlias(address) => {
                    for (name, alias) in
                        self.host.records_named(ALIASES, &[address], &ALIAS_FIELDS).await?
                    {
                        names.extend(owners_of(&name, alias));
                    }
                }
                Source::GroupsOfUser(user) => names.extend(self.membership(user).await?.groups),
                Source::Uuid(uuid) => {
                    let found = self.look_up(Index::UsersWithUuid, uuid, "", usize::MAX).await?;
                    if found.is_empty() {
                        return Ok(Sources::Everything);
                    }
                    names.extend(found);
                }
            }
        }
        Ok(Sources::Only { names: self.stored_names(kind, names).await?, lookups })
    }

    /// The records that a user who is no reader sees. Only names narrow them down, since nothing else in
    /// a plan can come from the search's base, and the filter is tested anyway.
    async fn own_sources(&self, kind: Kind, plan: &Plan<'_>, user: &str) -> Result<Sources> {
        let mut names = if kind == Kind::User {
            vec![user.to_owned()]
        } else {
            self.membership(user).await?.groups
        };
        if let Plan::Only(planned) = plan {
            let may_find = |source: &Source, name: &str| match source {
                Source::Name(wanted) => same_form(wanted) == same_form(name),
                _ => true,
            };
            names.retain(|name| planned.iter().any(|source| may_find(source, name)));
        }
        Ok(Sources::Only { names: self.stored_names(kind, names).await?, lookups: Vec::new() })
    }

    /// Names as the store spells them, so that they sort as its records do.
    async fn stored_names(&self, kind: Kind, names: Vec<String>) -> Result<BTreeSet<String>> {
        let collection = collection_of(kind);
        let mut stored = BTreeSet::new();
        for name in names {
            let Ok(key) = Key::new(collection, &name) else { continue };
            if kind == Kind::User && other_spelling(key.name()).is_some() {
                let found = self.host.records_named(collection, &[name], &[]).await?;
                stored.extend(found.into_iter().map(|(name, _)| name));
            } else {
                stored.insert(key.name().to_owned());
            }
        }
        Ok(stored)
    }

    async fn look_up(
        &self,
        index: Index,
        term: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        Ok(self.host.lookup_cached(index, &[term], after, limit).await?.pop().unwrap_or_default())
    }

    async fn membership(&self, user: &str) -> Result<Membership> {
        let found = self.host.records_named(USERS, &[user], &[GROUPS]).await?.pop();
        let (user, fields) = found.unwrap_or_default();
        let groups = texts_at(&fields, GROUPS).map(|group| same_form(group).into()).collect();
        Ok(Membership { user, groups })
    }

    /// At most `limit` records after `after`. There may be none in a batch that is not the last.
    pub async fn read(
        &self,
        kind: Kind,
        sources: &Sources,
        after: &str,
        mut limit: usize,
        needs: &Needs<'_>,
    ) -> Result<Batch> {
        if kind == Kind::Group && matches!(needs.members, Members::All) {
            limit = limit.min(GROUPS_WITH_MEMBERS);
        }
        let collection = collection_of(kind);
        let fields = if kind == Kind::User { &needs.user_fields } else { &needs.group_fields };
        let (found, next) = match sources {
            Sources::Everything => {
                let found = self.host.records_after(collection, after, limit, fields).await?;
                let next = found.last().map(|(name, _)| name.clone());
                (found, next)
            }
            Sources::Only { names, lookups } => {
                let names = self.next_names(names, lookups, after, limit).await?;
                let next = if names.len() == limit { names.last().cloned() } else { None };
                if kind == Kind::Fixed || names.is_empty() {
                    (names.into_iter().map(|name| (name, Node::EMPTY)).collect(), next)
                } else {
                    (self.host.records_named(collection, &names, fields).await?, next)
                }
            }
        };
        let as_record = |(name, fields)| Record { name, fields, related: Vec::new() };
        let mut records = Vec::from_iter(found.into_iter().map(as_record));
        match kind {
            _ if records.is_empty() => {}
            Kind::User if needs.has(attribute::ALIASES) => self.add_aliases(&mut records).await?,
            Kind::Group => self.add_members(&mut records, &needs.members).await?,
            _ => {}
        }
        Ok(Batch { records, next })
    }

    async fn next_names(
        &self,
        names: &BTreeSet<String>,
        lookups: &[(Index, String)],
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let later = names.iter().filter(|name| name.as_str() > after);
        let mut next = Vec::from_iter(later.take(limit).cloned());
        for (index, term) in lookups {
            next.extend(self.look_up(*index, term, after, limit).await?);
            next.sort_unstable();
            next.dedup();
            next.truncate(limit);
        }
        Ok(next)
    }

    async fn add_aliases(&self, users: &mut [Record]) -> Result<()> {
        let names = Vec::from_iter(users.iter().map(|user| user.name.as_str()));
        let found =
            self.host.lookup_cached(Index::AliasesToAddress, &names, "", usize::MAX).await?;
        let candidates = Vec::from_iter(BTreeSet::from_iter(found.iter().flatten()));
        if candidates.is_empty() {
            return Ok(());
        }
        let aliases = self.host.records_named(ALIASES, &candidates, &ALIAS_FIELDS).await?;
        let owners = HashMap::<_, _>::from_iter(aliases.into_iter().map(|(name, alias)| {
            let owners = owners_of(&name, alias);
            (name, owners)
        }));
        for (user, mut aliases) in users.iter_mut().zip(found) {
            let name = same_form(&user.name);
            aliases.retain(|alias| owners.get(alias).is_some_and(|owners| owners.contains(&*name)));
            user.related = aliases;
        }
        Ok(())
    }

    async fn add_members(&self, groups: &mut [Record], members: &Members<'_>) -> Result<()> {
        let users = match (&self.viewer, members) {
            (Viewer::User(user), _) => &vec![user.as_str()],
            (Viewer::Reader, Members::Among(users)) => users,
            (Viewer::Reader, Members::All) => {
                for group in groups {
                    group.related =
                        self.look_up(Index::MembersOfGroup, &group.name, "", usize::MAX).await?;
                }
                return Ok(());
            }
        };
        for user in users {
            let membership = self.membership(user).await?;
            for group in groups.iter_mut() {
                if membership.groups.iter().any(|own| *own == same_form(&group.name)) {
                    group.related.push(membership.user.clone());
                }
            }
        }
        Ok(())
    }
}

/// A user's name as it is stored, and their groups. One who does not exist has none.
struct Membership {
    user: String,
    groups: Vec<String>,
}
