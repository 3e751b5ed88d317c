//! A mark: the record that says how much of one writer's journal a store includes.

use rosterd_plugin::{Error, Key, Node, Result, backend::Record, json, parse_counter};

use crate::{RESERVED, clock::unix_time};

/// A mark is kept for this many seconds after its last flush, since a copy of its journal may
/// still turn up.
pub const LIFETIME: u64 = 30 * 24 * 3600;

#[derive(Default)]
pub struct Mark {
    /// The number of the last add that is included.
    pub through: u64,
    /// When it was stored, in Unix time.
    pub flushed: u64,
}

pub fn key(writer: &str) -> Result<Key> {
    Key::new(RESERVED, writer)
}

/// Reads a mark's record; 0 if there is none.
pub fn read(json: Option<&str>) -> Result<Mark> {
    let read = |json: &str| {
        let node = json::parse(json.as_bytes()).ok()?;
        let number = |name| parse_counter(node.get([name])?.value()?).ok()?.try_into().ok();
        Some(Mark { through: number("through")?, flushed: number("flushed")? })
    };
    let damaged = || Error::unavailable(format!("a counter mark in /{RESERVED} is damaged"));
    json.map_or(Some(Mark::default()), read).ok_or_else(damaged)
}

pub fn record(key: Key, through: u64) -> Record {
    let fields = [("flushed", unix_time()), ("through", through)];
    let node: Node =
        fields.into_iter().map(|(name, number)| (name, number.to_string().into())).collect();
    Record { key, json: json::to_string(&node) }
}
