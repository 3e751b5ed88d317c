//! A write to a whole collection, as steps on each of its records.

use std::{collections::BTreeMap, time::Instant};

use rosterd_plugin::{Backend, Error, Path, Result, Step, Write, limits};

use crate::{clock::DEADLINE, query::PAGE, read::too_large};

/// The steps that do to each record what `step` does to the collection at `path`.
pub fn expand(backend: &dyn Backend, path: &Path, step: &Step) -> Result<Write> {
    let collection = path.collection().unwrap_or_default();
    if let Step::Move(to) = step
        && !backend
            .scan(&to.collection().unwrap_or_default(), "", 1, Instant::now() + DEADLINE)?
            .is_empty()
    {
        return Err(Error::invalid(format!("{to} exists: delete it first")));
    }
    let (mut steps, mut size, mut after) = (BTreeMap::new(), 0, String::new());
    loop {
        let page = backend.scan(&collection, &after, PAGE, Instant::now() + DEADLINE)?;
        let Some(last) = page.last() else { break };
        last.key.name().clone_into(&mut after);
        for record in &page {
            let each = match step {
                Step::Move(to) => Step::Move(to.child(record.key.name())?),
                _ => Step::Delete,
            };
            steps.insert(record.key.path(), each);
            size += record.json.len() + 128;
        }
        if size > limits::FILE_STORE {
            return Err(too_large(path));
        }
    }
    match step {
        Step::Replace(records) => {
            let mut written = BTreeMap::new();
            for (name, record) in records.children() {
                let path = path.child(name)?;
                if let Some(twin) = written.insert(path.clone(), name) {
                    return Err(Error::invalid(format!("{twin:?} and {name:?} are both {path}")));
                }
                steps.insert(path, Step::Replace(record.clone()));
            }
        }
        // With no record to move or delete, the step on one that is not there gives the answer.
        _ if steps.is_empty() => {
            let each =
                if let Step::Move(to) = step { Step::Move(to.child("-")?) } else { Step::Delete };
            steps.insert(path.child("-")?, each);
        }
        _ => {}
    }
    Ok(Write { steps: steps.into_iter().collect() })
}
