//! The `http` plugin: a REST API over the tree and the accounts, and Dovecot's passdb and userdb.
//!
//! | Part | Job |
//! |---|---|
//! | `exchange` | has hyper read a request and write its response |
//! | `tokens` | says who has sent it, and which routes they may use |
//! | `routes`, `api` | find what answers it |
//! | `tree`, `resources`, `accounts`, `dovecot` | answer it |

mod accounts;
mod api;
mod dovecot;
mod exchange;
mod request;
mod resources;
mod response;
mod routes;
mod tokens;
mod tree;
mod tree_access;

use std::net::IpAddr;

use http::request::Parts;
use rosterd_plugin::{
    Host, Protocol, Result,
    protocol::{Flow, Frame, Listener, not_empty},
};
use serde::Deserialize;

use crate::{
    api::Api,
    dovecot::{HomeTemplate, Userdb},
    exchange::Exchange,
    request::Request,
    response::Response,
    tokens::{Bearer, Tokens},
};

rosterd_plugin::export_protocol!(http, Http);

const DESCRIPTION: &str = include_str!("../openapi.yaml");

/// The keys of an `http` entry in the configuration file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The bearer token that opens all that the entry may do.
    #[serde(default, deserialize_with = "not_empty")]
    token: Option<String>,
    /// The one that opens only what `rosterd.lua` asks.
    #[serde(default, deserialize_with = "not_empty")]
    dovecot_token: Option<String>,
    /// The one that only changes a password, given the old one.
    #[serde(default, deserialize_with = "not_empty")]
    password_token: Option<String>,
    /// The characters that begin an address's tag, for Dovecot's userdb.
    #[serde(default = "rosterd_plugin::default_delimiter")]
    delimiter: String,
    /// Dovecot's setting of this name, for the users whose identity is not their name.
    #[serde(default)]
    mail_home: HomeTemplate,
}

/// One listener.
pub struct Http {
    tokens: Tokens,
    api: Api,
}

/// One client.
#[derive(Default)]
pub struct Connection {
    peer: Option<IpAddr>,
    unfinished: Option<Box<UnfinishedRequest>>,
}

struct UnfinishedRequest {
    exchange: Exchange,
    /// The head and who has sent it, once that is known.
    accepted: Option<(Parts, Bearer)>,
}

impl Protocol for Http {
    type Settings = Settings;
    type Connection = Connection;

    fn check_settings(host: Host, settings: Settings, listener: &Listener) -> Result<()> {
        // Starting has no effect beyond the instance.
        Self::start(host, settings, listener).map(drop)
    }

    fn start(host: Host, settings: Settings, _: &Listener) -> Result<Self> {
        let tokens = Tokens {
            listener: settings.token,
            dovecot: settings.dovecot_token,
            password: settings.password_token,
        };
        tokens.check()?;
        let userdb =
            Userdb { host, delimiters: settings.delimiter, home_template: settings.mail_home };
        Ok(Self { tokens, api: Api { host, userdb } })
    }

    fn connect(&self, peer: Option<IpAddr>, _: &mut Vec<u8>) -> Connection {
        Connection { peer, unfinished: None }
    }

    fn frame(&self, connection: &mut Connection, input: &[u8]) -> Frame {
        match &connection.unfinished {
            Some(request) => request.exchange.next_piece(input),
            None => exchange::first_piece(input),
        }
    }

    async fn answer(&self, connection: &mut Connection, piece: &[u8], out: &mut Vec<u8>) -> Flow {
        let mut unfinished = connection.unfinished.take().unwrap_or_else(|| {
            Box::new(UnfinishedRequest { exchange: Exchange::new(), accepted: None })
        });
        if let Some(head) = unfinished.exchange.receive(piece, out) {
            match self.tokens.bearer(self.api.host, &head, connection.peer).await {
                Ok(bearer) => unfinished.accepted = Some((head, bearer)),
                Err(failure) => return unfinished.exchange.refuse(failure.into(), out),
            }
        }
        if let Some((head, bearer)) = unfinished.accepted.take() {
            match unfinished.exchange.read_body(out) {
                Ok(Some(body)) => {
                    let reply =
                        self.api.answer(bearer, connection.peer, &Request { head, body }).await;
                    return unfinished.exchange.respond(reply.unwrap_or_else(Response::from), out);
                }
                Ok(None) => unfinished.accepted = Some((head, bearer)),
                Err(refusal) => return unfinished.exchange.refuse(refusal, out),
            }
        }
        if unfinished.exchange.is_closed() {
            return Flow::Close;
        }
        connection.unfinished = Some(unfinished);
        Flow::Continue
    }

    fn buffered(&self, connection: &Connection) -> usize {
        connection.unfinished.as_ref().map_or(0, |request| request.exchange.buffered())
    }

    fn is_in_request(&self, connection: &Connection) -> bool {
        connection.unfinished.is_some()
    }

    fn unavailable(&self, out: &mut Vec<u8>) -> Flow {
        // The panic has dropped hyper with the request. The end of the connection ends the body.
        out.extend(
            b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n\
              Retry-After: 1\r\nConnection: close\r\n\r\n\
              {\"error\":\"the request failed; the log says why\"}\n",
        );
        Flow::Close
    }
}
