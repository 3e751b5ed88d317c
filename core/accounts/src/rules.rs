//! The rules on whether, when, from where and to what a user may log in.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use rosterd_check::{parse_date, parse_network};
use rosterd_password::HashError;
use rosterd_plugin::{
    Error, Key, Login, Node, Path, Result,
    fields::{LoginRole, Schema},
    parse_flag,
};

use crate::USERS;

/// Where a login comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub service: &'a str,
    pub remote: Option<IpAddr>,
}

impl<'a> From<&Login<'a>> for Origin<'a> {
    fn from(login: &Login<'a>) -> Self {
        Self { service: login.service, remote: login.remote }
    }
}

/// Why a login fails. Only the log is told.
#[derive(thiserror::Error, Debug)]
pub enum Refusal {
    #[error("unknown user")]
    UnknownUser,
    #[error("wrong password")]
    WrongPassword,
    #[error("{0}, as before")]
    Repeated(Box<Refusal>),
    #[error("wrong app password; the user has a second factor")]
    SecondFactor,
    #[error("an app password does not work for this")]
    NotMainPassword,
    #[error("wrong or used code")]
    WrongCode,
    #[error("unknown token")]
    UnknownToken,
    #[error("{0} is banned")]
    Banned(IpNet),
    #[error("unknown key")]
    UnknownKey,
    #[error("{0}")]
    UnusableHash(HashError),
    #[error("refused by `{0}`")]
    Rule(String),
    #[error("refused by a plugin: {0}")]
    Veto(String),
    #[error("`{0}` cannot be read: {1}")]
    Unreadable(String, Error),
}

/// The fields that a login reads, as the schema declares them.
pub struct LoginFields(Vec<(LoginRole, String)>);

impl LoginFields {
    pub fn new(schema: &Schema) -> Self {
        let declared = schema.login_fields(USERS);
        let with_roles = declared.filter_map(|field| Some((field.login?, field.name.clone())));
        Self(with_roles.filter(|(role, _)| *role != LoginRole::Plugin).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, name)| name.as_str())
    }

    /// The name of the field that has a role.
    pub fn name(&self, role: LoginRole) -> &str {
        self.0.iter().find(|(own, _)| *own == role).map_or("", |(_, name)| name)
    }

    pub fn path(&self, user: &Key, role: LoginRole) -> Result<Path> {
        user.path().child(self.name(role))
    }

    /// Checks the rules in an account's fields. Without an origin, `allow_from` and `services` need
    /// only be readable.
    pub fn check(&self, account: &Node, origin: Option<Origin>) -> Result<(), Refusal> {
        for (role, name) in &self.0 {
            let is_misspelt = |own: &&str| own != name && own.eq_ignore_ascii_case(name);
            let mut own_names = account.children().keys().map(|own| own.as_str());
            if let Some(misspelt) = own_names.find(is_misspelt) {
                let advice = Error::invalid(format!("its name must be `{name}`, in lower case"));
                return Err(Refusal::Unreadable(misspelt.into(), advice));
            }
            let Some(content) = account.get([name]) else { continue };
            match lets_in(*role, content, origin) {
                Ok(true) => {}
                Ok(false) => return Err(Refusal::Rule(name.clone())),
                Err(error) => return Err(Refusal::Unreadable(name.clone(), error)),
            }
        }
        Ok(())
    }
}

/// Whether a field's content lets a login in.
pub fn lets_in(role: LoginRole, content: &Node, origin: Option<Origin>) -> Result<bool> {
    match role {
        LoginRole::Disabled => Ok(!parse_flag(text(content)?.as_bytes())?),
        LoginRole::Expires => Ok(Timestamp::now() < parse_date(text(content)?)?),
        // If `groups` cannot be read, the rules of those groups would be missed.
        LoginRole::Groups => items(content).map(|_| true),
        LoginRole::AllowFrom => allows_address(content, origin),
        LoginRole::Services => allows_service(content, origin),
        // The hash stage and the plugin judge these.
        LoginRole::Password | LoginRole::Plugin => Ok(true),
    }
}

fn allows_address(allow_from: &Node, origin: Option<Origin>) -> Result<bool> {
    let networks = items(allow_from)?.into_iter().map(parse_network).collect::<Result<Vec<_>>>()?;
    let Some(origin) = origin else { return Ok(true) };
    let Some(remote) = origin.remote else { return Ok(false) };
    Ok(networks.iter().any(|network| network.contains(&remote.to_canonical())))
}

fn allows_service(services: &Node, origin: Option<Origin>) -> Result<bool> {
    let services = items(services)?;
    let Some(origin) = origin else { return Ok(true) };
    Ok(services.iter().any(|service| service.eq_ignore_ascii_case(origin.service)))
}

fn text(node: &Node) -> Result<&str> {
    node.text().ok_or_else(|| Error::invalid("expected text"))
}

/// Reads a list of texts. A single value is a list of one.
pub fn items(node: &Node) -> Result<Vec<&str>> {
    node.decode().map_err(Error::invalid)
}
