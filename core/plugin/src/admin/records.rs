//! Users, aliases, domains, groups and the records of any other collection.

use serde::{Deserialize, Serialize};

use super::credentials::Confirmation;
use crate::{Node, fields::Field};

super::requests! {
    "describe": Describe => Vec<FormField>,
    "search": Search => RecordPage,
    "read": Read => Record,
    "create": Create => Written,
    "edit": Edit => Written,
    "rename": Rename => Written,
    "set-disabled": SetDisabled => Written,
    "delete": Delete => Written,
    "domain-usage": DomainUsage => Usage,
}

/// The fields that the caller can give to a new record of a collection.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Describe {
    /// Such as `users`.
    pub collection: String,
}

/// A known field that the caller can see. Secrets are never among them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FormField {
    /// Its declaration.
    pub field: Field,
    /// Whether the caller can change it.
    pub is_editable: bool,
}

/// A page of a collection's records. It takes time in proportion to the page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Such as `users`.
    pub collection: String,
    /// What the names must begin with.
    pub prefix: String,
    /// The domain that users or aliases must be in.
    pub domain: Option<String>,
    /// The group that users must be in.
    pub group: Option<String>,
    /// The domain that users must manage; `*` finds the operators.
    pub manages: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The most records to give: 50 unless set, and at most 1,000.
    pub limit: Option<usize>,
}

/// What a [`Search`] found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordPage {
    /// The records, in the order of their names.
    pub records: Vec<Row>,
    /// What the next page comes after; none at the end.
    pub next: Option<String>,
}

/// A record in a list.
#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    /// Its name.
    pub name: String,
    /// The fields that the caller can see. A user's include those from their groups and domain.
    pub fields: Node,
}

/// One record, with what a form for it needs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// Such as `users`.
    pub collection: String,
    /// Its name.
    pub name: String,
}

/// What [`Read`] gives.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// Its name as it is stored.
    pub name: String,
    /// Those of its own fields that the caller can see.
    pub fields: Node,
    /// The same, with what a user gets from their groups and domain.
    pub with_defaults: Node,
    /// The paths of the groups and the domain that disable a user.
    pub disabled_by: Vec<String>,
    /// The known fields, and which of them the caller can change in this record.
    pub form: Vec<FormField>,
}

/// Makes a record. One that exists is a conflict.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// Such as `users`.
    pub collection: String,
    /// Its name.
    pub name: String,
    /// Its fields.
    #[serde(default)]
    pub fields: Node,
    /// A user's password, in clear text. Without one they need an invitation.
    pub password: Option<String>,
}

/// Changes some fields of a record together, unless someone else has changed one of them meanwhile.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Such as `users`.
    pub collection: String,
    /// Its name.
    pub name: String,
    /// The fields that change.
    pub changes: Vec<FieldChange>,
    /// A user or an admin needs it to give themselves an SSH key.
    pub confirmation: Option<Confirmation>,
}

/// One field of an [`Edit`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldChange {
    /// Its path below the record, such as `quota/bytes`.
    pub field: String,
    /// What the caller saw there; none if it was absent.
    pub old: Option<Node>,
    /// What it is to hold; none removes it.
    pub new: Option<Node>,
}

/// Gives a user another name, with their mail, files and every reference to them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// Their name now.
    pub name: String,
    /// Their new name.
    pub to: String,
}

/// Disables or enables records, as one change in the history.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetDisabled {
    /// `users`, `aliases`, `domains` or `groups`.
    pub collection: String,
    /// Their names. If one is refused, none changes.
    pub names: Vec<String>,
    /// False enables them.
    pub disabled: bool,
}

/// Deletes records, as one change in the history. A domain takes its users and aliases along.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// Such as `users`.
    pub collection: String,
    /// Their names. If one is refused, none is deleted.
    pub names: Vec<String>,
}

/// What a change to records gives.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// Its id in the history, if it changed something in a store that keeps one.
    pub id: Option<String>,
    /// What the caller may not expect, such as that an alias takes the new user's mail.
    pub warnings: Vec<String>,
}

/// What a domain has taken of its limits. It reads all of the domain's users and aliases.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DomainUsage {
    /// The domain.
    pub name: String,
}

/// What [`DomainUsage`] gives.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    /// The number of its users.
    pub users: Share,
    /// The number of its aliases.
    pub aliases: Share,
    /// The sum of its users' quotas.
    pub bytes: Share,
}

/// How much of a limit is taken.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Share {
    /// What there is now.
    pub taken: u64,
    /// The most that there may be; none if there is no limit.
    pub limit: Option<u64>,
}
