//! The declaration of one field.

use serde::{Deserialize, Serialize};

/// The declaration of one field.
///
/// ```
/// use rosterd_plugin::fields::{Field, Type};
///
/// let limit = Field::new(&["users", "groups"], "sendlimit/daily", Type::Number)
///     .meaning("the most recipients in a day");
/// let key = Field::new(&["config/sendlimit"], "api_key", Type::Text).secret();
/// assert!(limit.is_inherited && !key.is_inherited);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// The collections whose records have it. `config/ftp` names a single record.
    pub on: Vec<String>,
    /// Its path below the record, such as `quota/bytes`. A `*` stands for any one name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: Type,
    /// What it is for, as a phrase for `rosterd fields`.
    #[serde(default)]
    pub meaning: String,
    /// Whether it is a list of that type. A single value counts as a list of one.
    #[serde(default)]
    pub is_list: bool,
    /// The values that a [`Type::Choice`] can have.
    #[serde(default)]
    pub choices: Vec<String>,
    /// The collection whose records it names.
    #[serde(default)]
    pub refers_to: Option<String>,
    /// Whether only callers with `secrets: true` see and write it.
    #[serde(default)]
    pub is_secret: bool,
    /// Whether only callers with `secrets: true` write it, although all see it.
    #[serde(default)]
    pub is_protected: bool,
    /// Whether a user who lacks it gets it from their groups and, if domains have it too, from their
    /// domain.
    #[serde(default)]
    pub is_inherited: bool,
    /// Whether servers keep it up to date by themselves. Their writes to it have no history.
    #[serde(default)]
    pub is_automatic: bool,
    /// Its part in a login, if it has one. A write to it returns only when no server can still use
    /// the old value.
    #[serde(default)]
    pub login: Option<LoginRole>,
    /// The lowest role that sees it on the web pages and through a user's token.
    #[serde(default)]
    pub shown_to: Role,
    /// The lowest role that changes it there.
    #[serde(default)]
    pub edited_by: Role,
    /// Another field of its record, which each write to this one removes.
    #[serde(default)]
    pub resets: Option<String>,
    /// The attribute that has its values in LDAP. A secret cannot have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribute: Option<String>,
}

/// What a person is to a record. Each role can do all that the ones before it can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The user whose record it is.
    User,
    /// Someone who manages its domain.
    Admin,
    /// Someone who manages `*`.
    #[default]
    Operator,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    /// Anything, fields included.
    Any,
    /// One value, in UTF-8.
    Text,
    /// Text with no line break or other control character.
    Line,
    /// `true`, `yes`, `on`, `1` or their opposites.
    Flag,
    /// A whole number from 0 up.
    Number,
    /// A whole number that fits in 64 bits, or fields that hold such numbers, at any depth.
    Counter,
    /// A number of bytes, which may be typed with a unit.
    Size,
    /// A day, a time with its offset, or Unix time.
    Date,
    /// A file's or folder's path.
    Path,
    /// An IP address or a network.
    Network,
    /// One mail address.
    Address,
    /// A password hash.
    Hash,
    /// One of [`Field::choices`].
    Choice,
    /// A number from 0 up with at most three decimals.
    Decimal,
    /// An SSH public key, as one line of `authorized_keys` with no options.
    PublicKey,
}

/// What a login does with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginRole {
    /// The password is checked against it.
    Password,
    /// If it is true, the login is refused.
    Disabled,
    /// The login is refused from that time on.
    Expires,
    /// These groups supply the rules that the user lacks.
    Groups,
    /// The client's address must be in one of these networks.
    AllowFrom,
    /// The service must be one of these.
    Services,
    /// The plugin that declares it decides by it.
    Plugin,
}

impl Type {
    /// Its name in a declaration.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether a `null` in JSON or YAML means that the field has no value.
    pub fn takes_null(self) -> bool {
        matches!(self, Self::Date | Self::Size | Self::Path)
    }
}

impl Field {
    /// A field that users inherit from their groups, and that is otherwise ordinary.
    pub fn new(on: &[&str], name: &str, kind: Type) -> Self {
        Self {
            on: on.iter().map(|&place| place.into()).collect(),
            name: name.into(),
            kind,
            meaning: String::new(),
            is_list: false,
            choices: Vec::new(),
            refers_to: None,
            is_secret: false,
            is_protected: false,
            is_inherited: true,
            is_automatic: false,
            login: None,
            shown_to: Role::Operator,
            edited_by: Role::Operator,
            resets: None,
            attribute: None,
        }
    }

    /// Sets [`Field::meaning`].
    #[must_use]
    pub fn meaning(self, meaning: &str) -> Self {
        Self { meaning: meaning.into(), ..self }
    }

    /// Sets [`Field::attribute`].
    #[must_use]
    pub fn attribute(self, name: &str) -> Self {
        Self { attribute: Some(name.into()), ..self }
    }

    /// Makes it a list.
    #[must_use]
    pub fn list(self) -> Self {
        Self { is_list: true, ..self }
    }

    /// Sets [`Field::choices`].
    #[must_use]
    pub fn choices<S: Into<String>>(self, choices: impl IntoIterator<Item = S>) -> Self {
        Self { choices: choices.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets [`Field::refers_to`].
    #[must_use]
    pub fn refers_to(self, collection: &str) -> Self {
        Self { refers_to: Some(collection.into()), ..self }
    }

    /// Makes it secret. A secret is never inherited.
    #[must_use]
    pub fn secret(self) -> Self {
        Self { is_secret: true, ..self.not_inherited() }
    }

    /// Says that it grants a role or access to something, so that writing it takes `secrets: true`.
    /// Such a field is never inherited.
    #[must_use]
    pub fn protected(self) -> Self {
        Self { is_protected: true, ..self.not_inherited() }
    }

    /// Says that servers keep it up to date. Such a field is never inherited.
    #[must_use]
    pub fn automatic(self) -> Self {
        Self { is_automatic: true, ..self.not_inherited() }
    }

    /// Lets this role and those above it see the field. Otherwise only operators do.
    #[must_use]
    pub fn shown_to(self, role: Role) -> Self {
        Self { shown_to: role.min(self.shown_to), ..self }
    }

    /// Lets this role and those above it see and change the field. Otherwise only operators do.
    #[must_use]
    pub fn edited_by(self, role: Role) -> Self {
        Self { edited_by: role, ..self.shown_to(role) }
    }

    /// Keeps users from getting it from their groups or their domain.
    #[must_use]
    pub fn not_inherited(self) -> Self {
        Self { is_inherited: false, ..self }
    }

    /// Says that the plugin refuses logins by it, so that a write to it is a revocation.
    #[must_use]
    pub fn decides_logins(self) -> Self {
        self.login_role(LoginRole::Plugin)
    }

    pub(super) fn resets(self, other: &str) -> Self {
        Self { resets: Some(other.into()), ..self }
    }

    pub(super) fn login_role(self, role: LoginRole) -> Self {
        Self { login: Some(role), ..self }
    }

    /// Whether the records of a collection have it.
    pub fn is_on(&self, collection: &str) -> bool {
        self.on.iter().any(|place| place == collection)
    }

    /// The first name of its path: the field of the record that it is or lies in.
    pub fn top_name(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether it takes any count, and decides no login.
    pub fn is_plain_counter(&self) -> bool {
        matches!(self.kind, Type::Counter | Type::Any) && self.login.is_none()
    }

    /// Whether it is a counter, or servers keep it up to date.
    pub fn changes_with_use(&self) -> bool {
        self.is_automatic || self.kind == Type::Counter
    }

    /// Whether its values name something whatever their letter case, as addresses do.
    pub fn ignores_case(&self) -> bool {
        let names_a_folded_record = self.refers_to.as_deref().is_some_and(crate::tree::is_folded);
        self.kind == Type::Address || names_a_folded_record
    }
}
