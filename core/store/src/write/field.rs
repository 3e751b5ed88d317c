//! Changes inside one record. Each either succeeds or leaves the record as it was.
//!
//! `skip` is how many of the path's names lead to `node`: 2 for a whole record.

use rosterd_plugin::{Error, Node, Path, Result, list_index, parse_counter};

/// What is at `path`. It is an error if a value stands where the path needs children.
pub fn reach<'a>(mut node: &'a Node, path: &Path, skip: usize) -> Result<Option<&'a Node>> {
    for (depth, name) in path.names().enumerate().skip(skip) {
        if node.value().is_some_and(|value| !value.is_empty()) {
            let holder = Path::new(path.names().take(depth))?;
            return Err(Error::invalid(format!(
                "{holder} holds a value, so it cannot have fields: delete it first"
            )));
        }
        let Some(child) = node.children().get(&*name) else { return Ok(None) };
        node = child;
    }
    Ok(Some(node))
}

/// Puts `new` at `path`, whatever is there.
pub fn replace(mut node: &mut Node, path: &Path, skip: usize, new: Node) -> Result<()> {
    reach(node, path, skip)?;
    for name in path.names().skip(skip) {
        let Some(children) = node.children_mut() else { return Ok(()) };
        node = children.entry(name.into()).or_default();
    }
    *node = new;
    Ok(())
}

/// The value at `path`, empty if there is none. It is an error if the path has children.
pub fn value<'a>(node: &'a Node, path: &Path, skip: usize) -> Result<&'a [u8]> {
    reach(node, path, skip)?.map_or(Some(&[][..]), Node::value).ok_or_else(|| {
        Error::invalid(format!(
            "{path} has fields, so it cannot hold a value: delete it, or replace it as JSON"
        ))
    })
}

/// What a counter that holds `value` would be after `delta`.
pub fn counted(value: &[u8], path: &Path, delta: i128) -> Result<i64> {
    let counter = parse_counter(value).map_err(|error| error.at(path))?;
    i64::try_from(i128::from(counter) + delta)
        .map_err(|_| Error::invalid(format!("{path}: the counter would overflow 64 bits")))
}

pub fn add(node: &mut Node, path: &Path, skip: usize, delta: i128) -> Result<i64> {
    let counter = counted(value(node, path, skip)?, path, delta)?;
    replace(node, path, skip, counter.into())?;
    Ok(counter)
}

pub fn append(record: &mut Node, list: &Path, item: Node) -> Result<i64> {
    let names = reach(record, list, 2)?.into_iter().flat_map(|list| list.children().keys());
    let highest = names.filter_map(|name| list_index(name)).max().unwrap_or(0);
    let next = i64::try_from(highest).ok().and_then(|highest| highest.checked_add(1));
    let next =
        next.ok_or_else(|| Error::invalid(format!("{list} has no number left for an item")))?;
    replace(record, &list.child(&next.to_string())?, 2, item)?;
    Ok(next)
}

/// Takes the field at `path` out of a record.
pub fn remove(record: &mut Node, path: &Path) -> Option<Node> {
    let parent = record.get_mut(path.fields().take(path.depth().checked_sub(3)?))?;
    parent.children_mut()?.remove(&*path.fields().last()?)
}
