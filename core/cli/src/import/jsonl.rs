//! JSON Lines: `{"path": "/users/john", "value": {...}}`, a record a line.

use std::io::{BufRead, Read};

use rosterd_plugin::{Error, Key, Node, Path, Result, json, limits};

/// Room for the largest record, however it is escaped.
const MAX_LINE: usize = 8 * limits::RECORD;

/// Passes on each record with its line and its path as it was written.
pub fn read(
    mut input: impl BufRead,
    mut each: impl FnMut(u64, &str, Key, &Node) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        if input
            .by_ref()
            .take(MAX_LINE as u64)
            .read_until(b'\n', &mut bytes)
            .map_err(Error::invalid)?
            == 0
        {
            break;
        }
        let mut read_line = || {
            if bytes.len() == MAX_LINE {
                return Err(Error::invalid(format!(
                    "it is over the limit of {} MiB",
                    MAX_LINE >> 20
                )));
            }
            let text = str::from_utf8(&bytes)
                .map_err(|error| Error::invalid(error).at("it is not UTF-8"))?;
            let text = text.trim_start_matches('\u{feff}').trim_end();
            if text.is_empty() {
                return Ok(());
            }
            let line = json::parse(text.as_bytes())?;
            let (Some(path), Some(value), 2) = (
                line.get(["path"]).and_then(Node::text),
                line.get(["value"]),
                line.children().len(),
            ) else {
                let found = Vec::from_iter(line.children().keys().take(8));
                return Err(Error::invalid(format!(
                    r#"expected the keys "path" and "value", found {found:?}"#
                )));
            };
            let key = Some(Path::parse(path)?)
                .filter(|path| path.depth() == 2)
                .and_then(|path| path.key());
            each(
                number,
                path,
                key.ok_or_else(|| {
                    Error::invalid(format!("{path} is not a record: expected /<collection>/<name>"))
                })?,
                value,
            )
        };
        read_line().map_err(|error| error.at(format_args!("line {number}")))?;
    }
    Ok(())
}
