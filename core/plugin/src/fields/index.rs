//! The questions that a store answers without reading a whole collection.

use std::collections::BTreeSet;

use crate::{Node, ascii_spelling, default_delimiter, domain_of, fold_case, untagged};

/// A way to find records by a **term**: a domain, a group's name or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// The users whose name ends in `@` and the term.
    UsersOfDomain,
    /// The aliases whose name ends in `@` and the term.
    AliasesOfDomain,
    /// The users who have the term in `groups`.
    MembersOfGroup,
    /// The aliases that have the term in `to`.
    AliasesToAddress,
    /// The users who have the term in `senders`.
    UsersWithSender,
    /// The aliases that have the term in `senders`.
    AliasesWithSender,
    /// The domains that have the term in `senders`.
    DomainsWithSender,
    /// The domains whose `alias_of` is the term.
    AliasDomains,
    /// The users who have the term in `manages`.
    ManagersOfDomain,
    /// The users whose stored `identity` is the term.
    UsersWithIdentity,
    /// The folders that have an entry for the term in `rights/users`.
    FoldersNamingUser,
    /// The folders that have an entry for the term in `rights/groups`.
    FoldersNamingGroup,
    /// The users who have the term as one of the names in a path in `ftp/folders`.
    UsersWithFolder,
    /// The groups that have the term as one of the names in a path in `ftp/folders`.
    GroupsWithFolder,
    /// The users whose own `uid` is the term.
    UsersWithUid,
    /// The users whose own `gid` is the term.
    UsersWithGid,
    /// The groups whose `uid` is the term.
    GroupsWithUid,
    /// The groups whose `gid` is the term.
    GroupsWithGid,
    /// The users whose `email` is the term.
    UsersWithEmail,
    /// The users whose stored `entry_uuid` is the term.
    UsersWithUuid,
}

impl Index {
    /// Every index.
    pub const ALL: [Self; 20] = [
        Self::UsersOfDomain,
        Self::AliasesOfDomain,
        Self::MembersOfGroup,
        Self::AliasesToAddress,
        Self::UsersWithSender,
        Self::AliasesWithSender,
        Self::DomainsWithSender,
        Self::AliasDomains,
        Self::ManagersOfDomain,
        Self::UsersWithIdentity,
        Self::FoldersNamingUser,
        Self::FoldersNamingGroup,
        Self::UsersWithFolder,
        Self::GroupsWithFolder,
        Self::UsersWithUid,
        Self::UsersWithGid,
        Self::GroupsWithUid,
        Self::GroupsWithGid,
        Self::UsersWithEmail,
        Self::UsersWithUuid,
    ];

    /// The indexes on a collection.
    pub fn on(collection: &str) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |index| index.collection() == collection)
    }

    /// The letter that stands for it in a store and in the ABI. It never changes.
    pub fn letter(self) -> char {
        match self {
            Self::UsersOfDomain => 'u',
            Self::AliasesOfDomain => 'a',
            Self::MembersOfGroup => 'g',
            Self::AliasesToAddress => 't',
            Self::UsersWithSender => 'U',
            Self::AliasesWithSender => 'A',
            Self::DomainsWithSender => 'D',
            Self::AliasDomains => 'o',
            Self::ManagersOfDomain => 'm',
            Self::UsersWithIdentity => 'i',
            Self::FoldersNamingUser => 'r',
            Self::FoldersNamingGroup => 'R',
            Self::UsersWithFolder => 'f',
            Self::GroupsWithFolder => 'F',
            Self::UsersWithUid => 'n',
            Self::UsersWithGid => 'N',
            Self::GroupsWithUid => 'p',
            Self::GroupsWithGid => 'P',
            Self::UsersWithEmail => 'e',
            Self::UsersWithUuid => 'x',
        }
    }

    /// The index that a letter stands for.
    pub fn of_letter(letter: char) -> Option<Self> {
        Self::ALL.into_iter().find(|index| index.letter() == letter)
    }

    /// The collection whose records it finds.
    pub fn collection(self) -> &'static str {
        match self {
            Self::UsersOfDomain
            | Self::MembersOfGroup
            | Self::UsersWithSender
            | Self::ManagersOfDomain
            | Self::UsersWithIdentity
            | Self::UsersWithFolder
            | Self::UsersWithUid
            | Self::UsersWithGid
            | Self::UsersWithEmail
            | Self::UsersWithUuid => "users",
            Self::GroupsWithFolder | Self::GroupsWithUid | Self::GroupsWithGid => "groups",
            Self::FoldersNamingUser | Self::FoldersNamingGroup => "files",
            Self::AliasesOfDomain | Self::AliasesToAddress | Self::AliasesWithSender => "aliases",
            Self::DomainsWithSender | Self::AliasDomains => "domains",
        }
    }

    /// The field that holds a record's terms; none if its term is the domain in its name.
    pub fn field(self) -> Option<&'static str> {
        match self {
            Self::UsersOfDomain | Self::AliasesOfDomain => None,
            Self::MembersOfGroup => Some("groups"),
            Self::AliasesToAddress => Some("to"),
            Self::UsersWithSender | Self::AliasesWithSender | Self::DomainsWithSender => {
                Some("senders")
            }
            Self::AliasDomains => Some("alias_of"),
            Self::ManagersOfDomain => Some("manages"),
            Self::UsersWithIdentity => Some(super::IDENTITY),
            Self::FoldersNamingUser | Self::FoldersNamingGroup => Some("rights"),
            Self::UsersWithFolder | Self::GroupsWithFolder => Some("ftp"),
            Self::UsersWithUid | Self::GroupsWithUid => Some("uid"),
            Self::UsersWithGid | Self::GroupsWithGid => Some("gid"),
            Self::UsersWithEmail => Some(super::EMAIL),
            Self::UsersWithUuid => Some(super::ENTRY_UUID),
        }
    }

    /// The map within that field whose entries give the terms; none if the field is a list of them.
    pub fn map(self) -> Option<&'static str> {
        match self {
            Self::FoldersNamingUser => Some("users"),
            Self::FoldersNamingGroup => Some("groups"),
            Self::UsersWithFolder | Self::GroupsWithFolder => Some("folders"),
            _ => None,
        }
    }

    /// The indexes whose field names records of `collection`, as `groups` names groups.
    pub fn of_references_to(collection: &str) -> &'static [Self] {
        match collection {
            "groups" => &[Self::MembersOfGroup, Self::FoldersNamingGroup],
            "users" => &[
                Self::AliasesToAddress,
                Self::UsersWithSender,
                Self::AliasesWithSender,
                Self::DomainsWithSender,
                Self::FoldersNamingUser,
            ],
            "aliases" => &[Self::AliasesToAddress],
            "domains" => &[Self::AliasDomains, Self::ManagersOfDomain],
            _ => &[],
        }
    }

    /// The index of the users who get defaults from the records of `collection`, if they do.
    pub fn of_heirs(collection: &str) -> Option<Self> {
        match collection {
            "groups" => Some(Self::MembersOfGroup),
            "domains" => Some(Self::UsersOfDomain),
            _ => None,
        }
    }

    /// The one form of a term, whatever its letter case and however its domain is spelt.
    pub fn term(self, text: &str) -> String {
        if matches!(self.field(), Some("uid" | "gid"))
            && let Ok(id) = text.parse::<i64>()
        {
            return id.to_string();
        }
        let folded = fold_case(text);
        let names_domain =
            self.field().is_none() || Self::of_references_to("domains").contains(&self);
        if names_domain || folded.contains('@') {
            return ascii_spelling(&folded).into_owned();
        }
        folded.into_owned()
    }

    /// The terms that find the record called `name`.
    pub fn terms(self, name: &str, record: &Node) -> BTreeSet<String> {
        let Some(field) = self.field() else {
            return BTreeSet::from_iter(domain_of(name).map(|domain| self.term(domain)));
        };
        if let Some(map) = self.map() {
            return record.get([field, map]).map(|map| self.terms_of_map(map)).unwrap_or_default();
        }
        let Some(list) = record.get([field]) else { return BTreeSet::new() };
        // A single value counts as a list of one.
        let texts = list.children().values().chain([list]).filter_map(Node::text);
        texts.filter(|text| !text.is_empty()).flat_map(|text| self.terms_of_item(text)).collect()
    }

    fn terms_of_map(self, map: &Node) -> BTreeSet<String> {
        if matches!(self, Self::FoldersNamingUser | Self::FoldersNamingGroup) {
            return map.children().keys().flat_map(|name| self.terms_of_item(name)).collect();
        }
        let paths = map.children().values().filter_map(Node::text);
        let names = paths.flat_map(|path| path.split('/')).filter(|name| !name.is_empty());
        names.map(|name| self.term(name)).collect()
    }

    /// The terms that one item of its list gives. An address also gives `@` and its domain, and an
    /// alias's target with a `+tag` also gives the address without the tag.
    pub fn terms_of_item(self, item: &str) -> BTreeSet<String> {
        let term = self.term(item);
        let mut terms = BTreeSet::new();
        if self == Self::AliasesToAddress {
            terms.extend(untagged(&term, &default_delimiter()));
        }
        if Self::of_references_to("users").contains(&self) {
            terms.extend(domain_of(&term).map(|domain| format!("@{domain}")));
        }
        terms.insert(term);
        terms
    }
}
