//! The rules on whether, when, from where and to what a user may log in.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use rosterd_password::HashError;
use rosterd_plugin::{Error, Key, Login, Node, Result, parse_flag};
use rosterd_store::Freshness;

use crate::Accounts;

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
    #[error("{0}")]
    Hash(HashError),
    #[error("refused by `{0}`")]
    Rule(&'static str),
    #[error("`{0}` cannot be read: {1}")]
    Unreadable(&'static str, Error),
}

/// Says whether a field's content lets a login in.
type Rule = fn(&Node, Option<Origin>) -> Result<bool>;

const RULES: [(&str, Rule); 5] = [
    ("disabled", |node, _| Ok(!parse_flag(text(node)?.as_bytes())?)),
    ("expires", |node, _| Ok(Timestamp::now() < parse_time(text(node)?)?)),
    ("groups", |node, _| items(node).map(|_| true)),
    ("allow_from", |node, origin| {
        let networks = items(node)?.into_iter().map(parse_network).collect::<Result<Vec<_>>>()?;
        let within = |remote: IpAddr| {
            networks.iter().any(|network| network.contains(&remote.to_canonical()))
        };
        Ok(origin.is_none_or(|origin| origin.remote.is_some_and(within)))
    }),
    ("services", |node, origin| {
        let services = items(node)?;
        Ok(origin.is_none_or(|origin| {
            services.iter().any(|service| service.eq_ignore_ascii_case(origin.service))
        }))
    }),
];

fn text(node: &Node) -> Result<&str> {
    node.text().ok_or_else(|| Error::invalid("expected text"))
}

/// A list of texts; one value is a list of one.
pub fn items(node: &Node) -> Result<Vec<&str>> {
    node.decode().map_err(Error::invalid)
}

/// Reads an IP address or a network.
pub fn parse_network(text: &str) -> Result<IpNet> {
    let single = text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    single
        .or(text.parse())
        .map_err(|_| Error::invalid("expected an IP address or a network such as 10.0.0.0/8"))
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let time = match (text.parse(), text.len()) {
        (Ok(seconds), _) => Timestamp::from_second(seconds),
        (_, 10) => format!("{text}T00:00:00Z").parse(),
        _ => text.parse(),
    };
    time.map_err(|_| Error::invalid("expected 2030-01-31, 2030-01-31T12:00:00Z or Unix time"))
}

impl Accounts {
    /// A user's stored hash, and whether the rules let them in. Without an origin, the rules on that pass.
    pub(crate) async fn credentials(
        &self,
        user: Option<&Key>,
        origin: Option<Origin<'_>>,
    ) -> Result<(Vec<u8>, Result<(), Refusal>)> {
        const FIELDS: [&str; 6] =
            ["password", "disabled", "expires", "groups", "allow_from", "services"];
        let Some(user) = user else { return Ok((Vec::new(), Err(Refusal::UnknownUser))) };
        let Some(account) = self.with_defaults(user, &FIELDS, Freshness::ForLogin).await?.found()
        else {
            return Ok((Vec::new(), Err(Refusal::UnknownUser)));
        };
        let passed = RULES.iter().try_for_each(|(field, rule)| {
            match account.get([field]).map(|node| rule(node, origin)) {
                None | Some(Ok(true)) => Ok(()),
                Some(Ok(false)) => Err(Refusal::Rule(field)),
                Some(Err(error)) => Err(Refusal::Unreadable(field, error)),
            }
        });
        Ok((account.get(["password"]).and_then(Node::value).unwrap_or_default().to_vec(), passed))
    }
}
