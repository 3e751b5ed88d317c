//! The `sessions` plugin: the Redis commands that PHP's session handler sends, served from memory.

mod table;

use std::{net::IpAddr, time::Duration};

use rosterd_plugin::{
    Error, Host, Protocol, Result,
    protocol::{Flow, Frame, Listener},
};
use rosterd_resp_wire::{Args, Framer, Peer, Reply, Token, number, shown};
use serde::Deserialize;
use table::Table;

rosterd_plugin::export_protocol!(sessions, Sessions);

/// The SHA-1 of phpredis's one script, which deletes a lock if it still holds the caller's token.
const UNLOCK: &[u8] = b"b70c2384248f88e6b75b9f89241a180f856ad852";
/// How long a key lives that is given no time of its own, such as the lock of a process that died.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The keys of a `sessions` entry in the configuration file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// What clients must send with `AUTH`.
    token: Option<String>,
    /// The memory for sessions. Beyond it, those that have been idle longest go.
    max_memory: Option<String>,
}

/// The sessions of one listener.
pub struct Sessions {
    token: Token,
    table: Table,
}

/// One client.
#[derive(Default)]
pub struct Connection {
    framer: Framer,
    peer: Peer,
    key: Key,
}

/// The selected database's number, followed by the name in use.
#[derive(Default)]
struct Key(Vec<u8>);

impl Key {
    fn named(&mut self, name: &[u8]) -> &[u8] {
        self.0.resize(1, 0);
        self.0.extend_from_slice(name);
        &self.0
    }
}

fn lifetime(unit: &[u8], amount: &[u8]) -> Result<Duration> {
    match (unit.to_ascii_uppercase().as_slice(), number::<u32>(amount)?.into()) {
        (b"EX", seconds @ 1..) => Ok(Duration::from_secs(seconds)),
        (b"PX", milliseconds @ 1..) => Ok(Duration::from_millis(milliseconds)),
        _ => {
            Err(Error::invalid(format!("syntax error or invalid expire time at '{}'", shown(unit))))
        }
    }
}

impl Protocol for Sessions {
    type Settings = Settings;
    type Connection = Connection;

    fn start(_: Host, settings: Settings, listener: &Listener) -> Result<Self> {
        let memory =
            settings.max_memory.as_deref().unwrap_or("256MiB").parse::<bytesize::ByteSize>();
        let memory = memory.map_err(|error| Error::invalid(error).at("max_memory"))?;
        Ok(Self {
            token: Token::new(settings.token, listener)?,
            table: Table::new(memory.as_u64() as usize),
        })
    }

    fn connect(&self, _: Option<IpAddr>, _: &mut Vec<u8>) -> Connection {
        Connection { peer: self.token.new_peer(), ..Connection::default() }
    }

    fn frame(&self, connection: &mut Connection, input: &[u8]) -> Frame {
        connection.framer.frame(input, connection.peer.request_limit())
    }

    async fn answer(
        &self,
        Connection { framer, peer, key }: &mut Connection,
        request: &[u8],
        out: &mut Vec<u8>,
    ) -> Flow {
        let (args, mut reply) = (framer.args(request), Reply::new(out, peer.resp3));
        if let Some(flow) = reply.if_no_command(&args) {
            return flow;
        }
        let ran = self.run(args.command().as_bytes(), &args, peer, key, &mut reply);
        ran.unwrap_or_else(|error| reply.error(&error));
        Flow::Continue
    }

    /// PHP takes `-ERR` as a warning, and other codes as an exception.
    fn unavailable(&self, out: &mut Vec<u8>) -> Flow {
        Reply::new(out, false).refusal("ERR try later");
        Flow::Continue
    }
}

impl Sessions {
    fn run(
        &self,
        name: &[u8],
        args: &Args,
        peer: &mut Peer,
        key: &mut Key,
        reply: &mut Reply,
    ) -> Result<()> {
        let table = &self.table;
        match name {
            _ if self.token.intercept(name, args, peer, reply)? => {}
            b"GET" | b"GETEX" => {
                let (name, renew) = if args.rest().len() == 1 {
                    let [name] = args.exactly()?;
                    (name, None)
                } else {
                    let [name, unit, amount] = args.exactly()?;
                    (name, Some(lifetime(unit, amount)?))
                };
                table.read(key.named(name), renew, |value| reply.bulk_or_nil(value));
            }
            b"SETEX" => {
                let [name, seconds, value] = args.exactly()?;
                table.write(key.named(name), value, lifetime(b"EX", seconds)?, false)?;
                reply.ok();
            }
            b"SET" => {
                let (mut rest, mut life, mut only_new) = (args.rest(), DEFAULT_LIFETIME, false);
                let (name, value) =
                    rest.next().zip(rest.next()).ok_or_else(|| args.wrong_number())?;
                while let Some(option) = rest.next() {
                    if option.eq_ignore_ascii_case(b"NX") {
                        only_new = true
                    } else {
                        life = lifetime(option, rest.next().unwrap_or(b"0"))?
                    }
                }
                if table.write(key.named(name), value, life, only_new)? {
                    reply.ok()
                } else {
                    reply.nil()
                }
            }
            b"EXPIRE" => {
                let [name, seconds] = args.exactly()?;
                let life =
                    Duration::from_secs(number::<i32>(seconds)?.max(0).unsigned_abs().into());
                table.read(key.named(name), Some(life), |value| {
                    reply.integer(value.is_some().into())
                });
            }
            b"EXISTS" => {
                let exists =
                    |name: &&[u8]| table.read(key.named(name), None, |value| value.is_some());
                reply.integer(args.rest().filter(exists).count() as i64);
            }
            b"DEL" | b"UNLINK" => {
                let removed =
                    args.rest().filter(|name| table.remove(key.named(name), None)).count();
                reply.integer(removed as i64);
            }
            b"EVALSHA" => match args.exactly()? {
                [UNLOCK, b"1", name, token] => {
                    reply.integer(table.remove(key.named(name), Some(token)).into())
                }
                _ => reply.refusal("NOSCRIPT No matching script."),
            },
            b"SELECT" => {
                key.0 = vec![number(args.exactly::<1>()?[0])?];
                reply.ok();
            }
            _ => peer.housekeeping(name, args, reply)?,
        }
        Ok(())
    }
}
