//! Removing the parents that a write would leave empty.
//!
//! An empty field hides a default as a whole. If someone clears a user's `quota/bytes` and the empty
//! `quota` stays, the user has no quota at all, where their domain's was meant. People see only the known
//! fields, so they could neither notice that parent nor remove it.

use std::collections::BTreeSet;

use rosterd_plugin::{
    Node, Path, Result, Step, Write,
    fields::{Known, Schema},
};

use crate::call::Call;

impl Call<'_> {
    /// Adds the steps that remove each parent whose last fields `write` removes.
    pub async fn removing_empty_parents(&self, mut write: Write) -> Result<Write> {
        let deletions = write.steps.iter().filter(|(_, step)| *step == Step::Delete);
        let nested = deletions.filter(|(path, _)| path.depth() > 3);
        let keys = BTreeSet::from_iter(nested.filter_map(|(path, _)| path.key()));
        let schema = self.schema();
        let mut parents = Vec::new();
        for key in keys {
            let record = self.unchecked.get(&key.path()).await?.found().unwrap_or_default();
            for (name, field) in record.children() {
                goes_away(&schema, &write, key.path().child(name)?, field, &mut parents)?;
            }
        }
        for parent in parents {
            // Someone else may have put a field there since it was read.
            write = write.if_node(parent.clone(), Node::EMPTY).delete(parent);
        }
        Ok(write)
    }
}

/// Whether `write` removes the node at `path`, or leaves it an empty parent. Those parents are added to
/// `parents`, the innermost first.
fn goes_away(
    schema: &Schema,
    write: &Write,
    path: Path,
    node: &Node,
    parents: &mut Vec<Path>,
) -> Result<bool> {
    let changes = || write.steps.iter().filter(|(_, step)| !step.is_condition());
    let is_written = changes()
        .any(|(at, step)| *step != Step::Delete && (at.starts_with(&path) || path.starts_with(at)));
    if changes().any(|(at, step)| *step == Step::Delete && *at == path) {
        return Ok(!is_written);
    }
    if schema.place(path.names()).known() != Known::Parent || node.children().is_empty() {
        return Ok(false);
    }
    let mut is_emptied = !is_written;
    for (name, child) in node.children() {
        is_emptied &= goes_away(schema, write, path.child(name)?, child, parents)?;
    }
    if is_emptied {
        parents.push(path);
    }
    Ok(is_emptied)
}
