//! Makes the next document from a commit's edits, and proves that it holds what was meant.

use std::{borrow::Cow, collections::BTreeMap, fmt::Display};

use rosterd_plugin::{
    Error, Key, Node, Result,
    backend::{Edits, Record},
    json, limits,
};

use super::{BOM, Document, without_bom};
use crate::{
    Format, Splices, Tree,
    block::Block,
    disk,
    excerpt::{self, Excerpt, Run},
};

/// The JSON that each edited record is to have; none if it is deleted.
type Wanted<'e> = BTreeMap<&'e Key, Option<&'e str>>;

impl Document {
    /// The document after `edits`. Its text is parsed again, and must hold just what was meant.
    pub fn edit<F: Format>(&self, edits: &Edits) -> Result<Self> {
        let deletes = edits.deletes.iter().map(|key| (key, None));
        let puts = edits.puts.iter().map(|Record { key, json }| (key, Some(json.as_str())));
        let mut wanted = Wanted::new();
        wanted.extend(deletes.chain(puts));
        let edit = |runs| self.verify::<F>(self.splice::<F>(&wanted, runs)?, &wanted);
        let runs = self.runs_between(&wanted);
        match edit(&runs) {
            // An edit in the preamble must also see the records that depend on it.
            Err(_) if self.preamble > 0 && !runs.is_empty() => edit(&[]),
            edited => edited,
        }
    }

    fn runs_between(&self, wanted: &Wanted) -> Vec<Run> {
        let mut breaks: Vec<_> = wanted.keys().filter_map(|key| self.find(key)).collect();
        breaks.sort_unstable();
        let (mut runs, mut first) = (Vec::new(), 0);
        for end in breaks.into_iter().chain([self.blocks.len()]) {
            if let Some(block) = self.blocks.get(first) {
                runs.extend(excerpt::runs(&self.blocks, first..end, block.start));
            }
            first = end + 1;
        }
        // New records copy the space above the last one, which is part of the block before it.
        runs.into_iter().map(|run| Run { last: run.last - 1, ..run }).collect()
    }

    /// The text after the format has edited it, with `runs` hidden from the format.
    fn splice<F: Format>(&self, wanted: &Wanted, runs: &[Run]) -> Result<String> {
        let mut source = Cow::from(without_bom(&self.whole));
        let bom = &self.whole[..self.whole.len() - source.len()];
        let crlf = source.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        let line_break = if crlf { "\r\n" } else { "\n" };
        let unfinished = !source.is_empty() && !source.ends_with('\n');
        let mut wanted = wanted.clone();
        if unfinished {
            source += line_break;
            // The line break may change what the last record means, and then the format mends that.
            if let Some(Block { record, .. }) = self.blocks.last() {
                wanted.entry(&record.key).or_insert(Some(&record.json));
            }
        }
        let excerpt = Excerpt::new(&source, &self.blocks, runs);
        let parsed = F::parse(&excerpt.text, |_| Ok(()));
        let root = parsed.map_err(|fault| fault.locate(excerpt.text.as_bytes()))?.root;
        let mut splices = Splices::new(&excerpt.text);
        F::edit(&root, &wanted_root(&root, wanted)?, &mut splices);
        let mut text = splices.apply(&source, line_break, |offset| excerpt.place_gap(offset));
        let trimmed = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
        if let Some(rest) = trimmed.filter(|rest| unfinished && !rest.ends_with('\n')) {
            text.truncate(rest.len());
        }
        // To other instances, a file of no bytes is a save that has only begun. And a name
        // that starts with U+FEFF would lose it at the start of the file.
        if text.is_empty() || text.starts_with(BOM) {
            text.insert_str(0, line_break);
        }
        if !bom.is_empty() {
            text.insert_str(0, bom);
        }
        Ok(text)
    }

    fn verify<F: Format>(&self, text: String, wanted: &Wanted) -> Result<Self> {
        if text.len() > limits::FILE_STORE {
            return Err(Error::invalid(disk::too_large()));
        }
        let refusal = |reason: &dyn Display| {
            Error::invalid(format_args!("this edit cannot be made in place, as {reason}"))
        };
        let (next, difference) = self
            .reread::<F>(text.into_bytes())
            .map_err(|error| refusal(&format_args!("it would break the file at {error}")))?;
        let node = |json: Option<&str>| json.map(|json| json::parse(json.as_bytes()));
        let differ = |one, other| one != other && node(one) != node(other);
        let missed = wanted.iter().find(|(key, json)| differ(next.get(key), **json));
        let stray = difference.iter().map(|(key, _)| key).find(|key| !wanted.contains_key(key));
        if let Some(key) = missed.map(|(key, _)| *key).or(stray) {
            return Err(refusal(&format_args!("{key} would not read back as it should")));
        }
        Ok(next)
    }
}

/// What `root` should become. Records keep their names as typed, and no collection goes.
fn wanted_root<S>(root: &Tree<S>, mut wanted: Wanted) -> Result<Node> {
    let node = |json: Option<&str>| json.map(|json| json::parse(json.as_bytes())).transpose();
    let mut collections = BTreeMap::<&str, Vec<(&str, Node)>>::new();
    for collection in &root.children {
        let records = collections.entry(&collection.name).or_default();
        for record in &collection.children {
            let edited = wanted.remove(&Key::new(&collection.name, &record.name)?);
            let node = edited.map_or_else(|| Ok(Some(record.to_node())), node)?;
            records.extend(node.map(|node| (&*record.name, node)));
        }
    }
    for (key, json) in wanted {
        if let Some(node) = node(json)? {
            collections.entry(key.collection()).or_default().push((key.name(), node));
        }
    }
    Ok(collections.into_iter().map(|(name, records)| (name, Node::from_iter(records))).collect())
}
