//! Any `Serialize` type as a node.

use serde::Serialize;
use serde_json::Value;

use super::{Node, json};
use crate::{Error, Result};

impl Node {
    /// Converts a struct, a map, a sequence or a plain value. `None` leaves its field or item out.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let mut value = serde_json::to_value(value).map_err(Error::invalid)?;
        drop_nulls(&mut value);
        if value.is_null() { Ok(Self::EMPTY) } else { json::parse(value.to_string().as_bytes()) }
    }
}

fn drop_nulls(value: &mut Value) {
    let keep = |child: &mut Value| {
        drop_nulls(child);
        !child.is_null()
    };
    match value {
        Value::Object(fields) => fields.retain(|_, child| keep(child)),
        Value::Array(items) => items.retain_mut(keep),
        _ => {}
    }
}
