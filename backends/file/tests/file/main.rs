//! The file layer and its three formats, through their public interface.
#![allow(clippy::unwrap_used)]

mod editing;
mod random;
mod reading;
mod store;

use rosterd_file::{Document, Format};
use rosterd_plugin::{
    Key, Node, Path, Result,
    backend::{Edits, Record},
    json,
};

fn read<F: Format>(text: &str) -> Result<Document> {
    Ok(Document::default().reread::<F>(text.into())?.0)
}

fn records(document: &Document) -> Vec<Record> {
    document.records(|_| false).cloned().collect()
}

fn key(path: &str) -> Key {
    Path::parse(path).unwrap().key().unwrap()
}

fn put(key: Key, node: &Node) -> Edits {
    Edits { deletes: Vec::new(), puts: vec![Record { key, json: json::to_string(node) }] }
}
