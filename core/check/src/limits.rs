//! A domain's `limits`, and how much of them its users and aliases take. There is no I/O here.
//!
//! A limit refuses only growth. A domain that is over one, because it was lowered or a file was edited,
//! can still shrink, and can change in every other way.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bytesize::ByteSize;
use rosterd_plugin::{
    Error, Key, Node, Path, Result, ascii_spelling, domain_of,
    fields::{Schema, parse_size},
};

const USERS: &str = "users";
const ALIASES: &str = "aliases";
const GROUPS: &str = "groups";
const DOMAINS: &str = "domains";
const QUOTA: [&str; 2] = ["quota", "bytes"];

/// The fields of a collection's records that a limit depends on; none if no limit depends on them.
fn counted_fields(key: &Key) -> Option<&'static [&'static str]> {
    match key.collection() {
        USERS if key.name().contains('@') => Some(&["quota", GROUPS]),
        ALIASES if key.name().contains('@') => Some(&[]),
        GROUPS => Some(&["quota"]),
        DOMAINS => Some(&["quota", "limits"]),
        _ => None,
    }
}

/// Whether a limit can depend on this record.
pub fn is_counted(key: &Key) -> bool {
    counted_fields(key).is_some()
}

/// Whether a domain's limits are at, in or below `path`, which is at least a record's.
pub fn can_hold_limits(path: &Path) -> bool {
    path.collection().is_some_and(|collection| collection == DOMAINS)
        && path.fields().next().is_none_or(|field| field == "limits")
}

/// What a limit can depend on in a record. Two records with the same part take the same room.
pub fn counted_part(key: &Key, record: &Node) -> Node {
    let names = counted_fields(key).unwrap_or_default().iter();
    names.filter_map(|&name| Some((name, record.get([name])?.clone()))).collect()
}

/// The domain, in its ASCII spelling, that a record is or belongs to. A group has none.
pub fn domain_name(key: &Key) -> Option<String> {
    let domain = match key.collection() {
        DOMAINS => key.name(),
        USERS | ALIASES => domain_of(key.name())?,
        _ => return None,
    };
    Some(ascii_spelling(domain).into_owned())
}

/// The groups of a user, in order. A name that no record can have is left out.
pub fn groups_of(user: &Node) -> Vec<Key> {
    let names: Vec<&str> =
        user.get([GROUPS]).and_then(|list| list.decode().ok()).unwrap_or_default();
    names.into_iter().filter_map(|name| Key::new(GROUPS, name).ok()).collect()
}

/// The most that a domain may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Its users.
    pub users: Option<u64>,
    /// Its aliases, apart from those that forward a user's own address.
    pub aliases: Option<u64>,
    /// The sum of its users' quotas.
    pub bytes: Option<u64>,
}

impl Limits {
    /// The limits in a domain's record. One that cannot be read allows nothing.
    pub fn of(domain: &Node) -> Self {
        let limit = |name: &str| {
            let limit = domain.get(["limits", name]).filter(|limit| !limit.is_empty())?;
            Some(limit.text().and_then(|text| parse_size(text, 1).ok()).unwrap_or(0))
        };
        Self { users: limit("users"), aliases: limit("aliases"), bytes: limit("bytes") }
    }

    /// Whether there is any limit.
    pub fn are_set(self) -> bool {
        self != Self::default()
    }
}

/// What a domain has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// Its users.
    pub users: u64,
    /// Its aliases, apart from those that forward a user's own address.
    pub aliases: u64,
    /// The sum of its users' quotas.
    pub bytes: u128,
    /// Its users who have no quota.
    pub unlimited_users: u64,
}

impl Allocation {
    /// Why it is over `limits`, counting only what has grown since `before`.
    pub fn excess(self, before: Self, limits: Limits) -> Option<String> {
        let is_over = |now: u128, before: u128, limit: u64| now > before && now > limit.into();
        if let Some(limit) = limits.users
            && is_over(self.users.into(), before.users.into(), limit)
        {
            return Some(format!("limits/users is {limit}, too few for {}", self.users));
        }
        if let Some(limit) = limits.aliases
            && is_over(self.aliases.into(), before.aliases.into(), limit)
        {
            return Some(format!("limits/aliases is {limit}, too few for {}", self.aliases));
        }
        let limit = limits.bytes?;
        if self.unlimited_users > before.unlimited_users {
            return Some(
                "limits/bytes is set, so each user needs a quota/bytes above 0: their own, a group's \
                 or the domain's"
                    .into(),
            );
        }
        if is_over(self.bytes, before.bytes, limit) {
            return Some(format!(
                "limits/bytes is {}, too few for quotas that add up to {}",
                ByteSize(limit).display().iec(),
                ByteSize(self.bytes.try_into().unwrap_or(u64::MAX)).display().iec()
            ));
        }
        None
    }
}

/// One domain, with the counted parts of its users and the names of its aliases. Those are known by
/// their ASCII spelling.
#[derive(Clone, Default)]
struct Customer {
    domain: Node,
    users: HashMap<String, Node>,
    aliases: HashSet<String>,
    allocation: Allocation,
}

/// What gives users their quotas, apart from their domains.
#[derive(Clone)]
struct Defaults {
    schema: Arc<Schema>,
    groups: HashMap<Key, Node>,
}

impl Defaults {
    /// A user's quota; none if they have none, or it cannot be read.
    fn quota(&self, user: &Node, domain: &Node) -> Option<u64> {
        let mut profile = user.clone();
        for group in groups_of(user).iter().filter_map(|group| self.groups.get(group)) {
            self.schema.inherit_from_group(&mut profile, group.clone());
        }
        self.schema.inherit_from_domain(&mut profile, domain.clone());
        parse_size(profile.get(QUOTA)?.text()?, 1).ok().filter(|&bytes| bytes > 0)
    }
}

impl Customer {
    fn set_user(&mut self, defaults: &Defaults, address: &str, user: Option<Node>) {
        let has_forward = u64::from(self.aliases.contains(address));
        if let Some(old) = self.users.remove(address) {
            self.allocation.users -= 1;
            self.allocation.aliases += has_forward;
            match defaults.quota(&old, &self.domain) {
                Some(bytes) => self.allocation.bytes -= u128::from(bytes),
                None => self.allocation.unlimited_users -= 1,
            }
        }
        if let Some(new) = user {
            self.allocation.users += 1;
            self.allocation.aliases -= has_forward;
            self.count_quota(defaults.quota(&new, &self.domain));
            self.users.insert(address.into(), new);
        }
    }

    fn count_quota(&mut self, quota: Option<u64>) {
        match quota {
            Some(bytes) => self.allocation.bytes += u128::from(bytes),
            None => self.allocation.unlimited_users += 1,
        }
    }

    fn set_alias(&mut self, address: &str, exists: bool) {
        let counts = u64::from(!self.users.contains_key(address));
        if self.aliases.remove(address) {
            self.allocation.aliases -= counts;
        }
        if exists {
            self.aliases.insert(address.into());
            self.allocation.aliases += counts;
        }
    }

    /// Adds the quotas up again, after a default has changed.
    fn recount_quotas(&mut self, defaults: &Defaults) {
        let quotas: Vec<_> =
            self.users.values().map(|user| defaults.quota(user, &self.domain)).collect();
        self.allocation.bytes = 0;
        self.allocation.unlimited_users = 0;
        quotas.into_iter().for_each(|quota| self.count_quota(quota));
    }
}

/// What one write does to the counted part of a record. None stands for a record that is absent.
pub struct Resize {
    /// The record.
    pub key: Key,
    /// Its counted part before the write.
    pub before: Option<Node>,
    /// And after it.
    pub after: Option<Node>,
}

impl Resize {
    /// Whether it can make a domain's allocation grow.
    pub fn can_take_room(&self) -> bool {
        let [quota_before, quota_after] =
            [&self.before, &self.after].map(|part| part.as_ref().and_then(|part| part.get(QUOTA)));
        match self.key.collection() {
            GROUPS => quota_before != quota_after,
            DOMAINS => self.after.is_some() && quota_before != quota_after,
            _ => self.after.is_some(),
        }
    }
}

/// Some domains, each with all that counts towards its limits.
#[derive(Clone)]
pub struct Customers {
    defaults: Defaults,
    by_domain: HashMap<String, Customer>,
}

impl Customers {
    /// No domains yet.
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { defaults: Defaults { schema, groups: HashMap::new() }, by_domain: HashMap::new() }
    }

    /// Starts to count for a domain, whose users and aliases are then given to [`Customers::set`].
    pub fn add_domain(&mut self, key: &Key, record: &Node) {
        let customer = Customer { domain: counted_part(key, record), ..Customer::default() };
        self.by_domain.extend(domain_name(key).map(|name| (name, customer)));
    }

    /// Whether a group has been given to [`Customers::set`], as present or as absent.
    pub fn knows_group(&self, group: &Key) -> bool {
        self.defaults.groups.contains_key(group)
    }

    /// Whether it counts for the domain that a record belongs to.
    pub fn counts_for(&self, key: &Key) -> bool {
        domain_name(key).is_some_and(|name| self.by_domain.contains_key(&name))
    }

    /// The limits and the allocation of the domain that a record belongs to.
    pub fn of(&self, key: &Key) -> Option<(Limits, Allocation)> {
        let customer = self.by_domain.get(&domain_name(key)?)?;
        Some((Limits::of(&customer.domain), customer.allocation))
    }

    /// Takes in the counted part of a record, or that it is absent.
    pub fn set(&mut self, key: &Key, part: Option<Node>) {
        if key.collection() == GROUPS {
            self.defaults.groups.insert(key.clone(), part.unwrap_or_default());
            self.by_domain
                .values_mut()
                .for_each(|customer| customer.recount_quotas(&self.defaults));
            return;
        }
        let Some(customer) = domain_name(key).and_then(|name| self.by_domain.get_mut(&name)) else {
            return;
        };
        let address = &ascii_spelling(key.name());
        match key.collection() {
            USERS => customer.set_user(&self.defaults, address, part),
            ALIASES => customer.set_alias(address, part.is_some()),
            _ => {
                customer.domain = part.unwrap_or_default();
                customer.recount_quotas(&self.defaults);
            }
        }
    }

    /// Takes in what one write does, unless that takes a domain over a limit.
    pub fn admit(&mut self, resizes: &[Resize]) -> Result<()> {
        let allocations = self.by_domain.iter();
        let before: Vec<_> =
            allocations.map(|(name, customer)| (name.clone(), customer.allocation)).collect();
        for resize in resizes {
            self.set(&resize.key, resize.after.clone());
        }
        let creates_alias = resizes
            .iter()
            .any(|resize| resize.key.collection() == ALIASES && resize.after.is_some());
        for (name, mut before) in before {
            let customer = &self.by_domain[&name];
            if !creates_alias {
                // The forward of a user who leaves is an alias until it has followed them.
                before.aliases = customer.allocation.aliases;
            }
            if let Some(excess) = customer.allocation.excess(before, Limits::of(&customer.domain)) {
                for resize in resizes {
                    self.set(&resize.key, resize.before.clone());
                }
                return Err(Error::invalid(format!("/{DOMAINS}/{name}: {excess}")));
            }
        }
        Ok(())
    }
}
