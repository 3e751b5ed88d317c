//! A user's fields, with the defaults of their groups and their domain.

use futures_util::future::{join, try_join_all};
use rosterd_check::groups_of;
use rosterd_plugin::{
    Answer, Key, Lookup, Node, Result, domain_of,
    fields::{IDENTITY, LoginRole, Place},
};
use rosterd_store::Freshness;

use crate::{Accounts, DOMAINS, USERS, user_key};

/// How many records are read at once. Reads that start together share their round trips to the
/// store, and this many leave room for others in the burst that its read queue takes.
pub(crate) const READS_AT_ONCE: usize = 256;

impl Accounts {
    /// Those of `fields` that a user has or inherits, with each size in bytes. In an outage,
    /// cached records serve.
    pub async fn profile(&self, user: &[u8], fields: &[&str]) -> Answer<Node> {
        let Some(user) = self.stored_user(user).await? else { return Ok(Lookup::Absent) };
        let fields_and_groups = [fields, &[self.groups_field()]].concat();
        let Lookup::Found(mut profile) =
            self.with_defaults(&user, &fields_and_groups, Freshness::Best).await?
        else {
            return Ok(Lookup::Absent);
        };
        if let Some(found) = profile.children_mut() {
            found.retain(|name, _| fields.contains(&name.as_str()));
            if fields.contains(&IDENTITY) && found.get(IDENTITY).is_none_or(Node::is_empty) {
                found.insert(IDENTITY.into(), user.name().into());
            }
        }
        self.place_of_user().expand_sizes(&mut profile);
        Ok(Lookup::Found(profile))
    }

    /// Every field that a user has or inherits.
    pub async fn whole_profile(&self, user: &[u8]) -> Answer<Node> {
        let Lookup::Found(own) = self.profile(user, &[self.groups_field()]).await? else {
            return Ok(Lookup::Absent);
        };
        let mut records = groups_of(&own);
        if let Some(user) = user_key(user) {
            records.extend(self.domains(&user));
            records.push(user);
        }
        let records: Vec<_> = records.iter().map(Key::path).collect();
        let mut fields = Vec::new();
        for records in records.chunks(READS_AT_ONCE) {
            let reads = records.iter().map(|record| self.store.list(record, "", usize::MAX));
            for names in try_join_all(reads).await? {
                fields.extend(names.found().unwrap_or_default());
            }
        }
        self.profile(user, &Vec::from_iter(fields.iter().map(String::as_str))).await
    }

    /// Reads `fields` of a user, and adds their defaults. `fields` must include `groups`.
    pub(crate) async fn with_defaults(
        &self,
        user: &Key,
        fields: &[&str],
        freshness: Freshness,
    ) -> Answer<Node> {
        // The domain is read together with the user, so that it costs no round trip of its own.
        let (own, domain) = join(
            self.store.fields(user, fields, freshness),
            self.domain_fields(user, fields, freshness),
        )
        .await;
        let Lookup::Found(mut profile) = own? else { return Ok(Lookup::Absent) };
        self.inherit(&mut profile, domain?, fields, freshness).await?;
        Ok(Lookup::Found(profile))
    }

    /// Gives a user's record its defaults for `fields`, and each size in bytes.
    pub async fn add_defaults(&self, user: &Key, record: &mut Node, fields: &[&str]) -> Result<()> {
        let domain = self.domain_fields(user, fields, Freshness::Best).await?;
        self.inherit(record, domain, fields, Freshness::Best).await?;
        self.place_of_user().expand_sizes(record);
        Ok(())
    }

    /// The `fields` of each record that a user's domain has.
    async fn domain_fields(
        &self,
        user: &Key,
        fields: &[&str],
        freshness: Freshness,
    ) -> Result<Vec<Node>> {
        let mut found = Vec::new();
        for domain in self.domains(user) {
            found
                .extend(self.store.fields(&domain, fields, for_defaults(freshness)).await?.found());
        }
        Ok(found)
    }

    async fn inherit(
        &self,
        profile: &mut Node,
        domains: Vec<Node>,
        fields: &[&str],
        freshness: Freshness,
    ) -> Result<()> {
        let schema = self.store.schema();
        let freshness = for_defaults(freshness);
        for groups in groups_of(profile).chunks(READS_AT_ONCE) {
            let reads = groups.iter().map(|group| self.store.fields(group, fields, freshness));
            // The answers keep the order of the groups, so an earlier group wins.
            for group in try_join_all(reads).await? {
                if let Lookup::Found(group) = group {
                    schema.inherit_from_group(profile, group);
                }
            }
        }
        for domain in domains {
            schema.inherit_from_domain(profile, domain);
        }
        Ok(())
    }

    /// The keys that a user's domain can have. An international one may have a record in each spelling,
    /// and a suspension in either holds.
    pub(crate) fn domains(&self, user: &Key) -> impl Iterator<Item = Key> + use<> {
        let name = domain_of(user.name()).filter(|_| self.store.is_mounted(DOMAINS));
        let domain = name.and_then(|name| Key::new(DOMAINS, name).ok());
        domain.into_iter().flat_map(Key::spellings)
    }

    fn place_of_user(&self) -> Place<'_> {
        self.store.schema().place([USERS, "*"])
    }

    pub(crate) fn groups_field(&self) -> &str {
        self.login_fields.name(LoginRole::Groups)
    }
}

fn for_defaults(freshness: Freshness) -> Freshness {
    if freshness == Freshness::Best { Freshness::ForDefaults } else { freshness }
}
