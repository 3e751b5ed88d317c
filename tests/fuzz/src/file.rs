//! The file formats and their editors. An input is a file, and may go on with a line `%%` and a
//! value to write, as JSON or as it is.

use std::collections::BTreeMap;

use rosterd_file::{Document, Format};
use rosterd_plugin::{
    Key, Name, Node, Result,
    backend::{Edits, Record},
    json,
};

/// How many of a file's nodes are edited, and how many of its lines are dropped.
const PLACES: usize = 16;

type Records = BTreeMap<Key, Node>;

pub fn plaintext(input: &[u8]) {
    check::<rosterd_plaintext::Plaintext>(input);
}

pub fn yaml(input: &[u8]) {
    check::<rosterd_yaml::Yaml>(input);
}

pub fn xml(input: &[u8]) {
    check::<rosterd_xml::Xml>(input);
}

fn check<F: Format>(input: &[u8]) {
    let end = input.windows(4).position(|bytes| bytes == b"\n%%\n");
    let (text, value) = end.map_or((input, &b"v"[..]), |end| (&input[..end], &input[end + 4..]));
    let Ok(document) = read::<F>(text) else { return };
    let before = records(&document);
    for wanted in changes(&before, &json::parse(value).unwrap_or_else(|_| value.into())) {
        if wanted != before && wanted.values().all(|record| record.check(2).is_ok()) {
            edit::<F>(&document, &before, &wanted);
        }
    }
    let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    for dropped in 0..lines.len().min(PLACES) {
        let shorter = [lines[..dropped].concat(), lines[dropped + 1..].concat()].concat();
        if let Some(shorter) = reload::<F>(&document, &shorter) {
            reload::<F>(&shorter, text);
        }
    }
}

fn read<F: Format>(text: &[u8]) -> Result<Document> {
    Ok(Document::default().reread::<F>(text.into())?.0)
}

fn records(document: &Document) -> Records {
    let parse = |Record { key, json }: &Record| {
        let node = json::parse(json.as_bytes()).unwrap();
        assert_eq!((node.check(2), &json::to_string(&node)), (Ok(()), json));
        (key.clone(), node)
    };
    document.records(|_| false).map(parse).collect()
}

/// The records after each of many commits: new records, and each kind of change to each node.
fn changes(before: &Records, value: &Node) -> Vec<Records> {
    let name = value.text().filter(|name| Key::new("users", name).is_ok()).unwrap_or("new");
    let mut all = vec![Records::new(), before.keys().map(|k| (k.clone(), value.clone())).collect()];
    for collection in before.keys().take(1).map(Key::collection).chain([name]) {
        let new = (Key::new(collection, name).unwrap(), value.clone());
        all.push(before.clone().into_iter().chain([new.clone()]).collect());
        all.push([new].into());
    }
    let mut places: Vec<_> = before.keys().map(|key| (key, Vec::<&Name>::new())).collect();
    for next in 0..PLACES {
        let Some((key, names)) = places.get(next).cloned() else { break };
        let children = before[key].get(&names).unwrap().children();
        places.extend(children.keys().map(|child| (key, [&names[..], &[child]].concat())));
        let with = |name: &str| {
            children.clone().into_iter().chain([(name.into(), value.clone())]).collect()
        };
        let appended = with(&(children.len() + 1).to_string());
        let swapped = Node::from_iter([(name, value.clone())]);
        for node in [value.clone(), Node::EMPTY, with(name), appended, swapped] {
            let mut changed = before.clone();
            *changed.get_mut(key).unwrap().get_mut(&names).unwrap() = node;
            all.push(changed);
        }
        let mut without = before.clone();
        match names.split_last() {
            Some((last, above)) => {
                let parent = without.get_mut(key).unwrap().get_mut(above).unwrap();
                parent.children_mut().unwrap().remove(*last)
            }
            None => without.remove(key),
        };
        all.push(without);
    }
    all
}

/// An edit succeeds, and its text means what was wanted to someone who reads all of it.
fn edit<F: Format>(document: &Document, before: &Records, wanted: &Records) {
    let deletes = before.keys().filter(|key| !wanted.contains_key(key)).cloned().collect();
    let puts = wanted.iter().filter(|(key, node)| before.get(key) != Some(node));
    let puts = puts.map(|(key, node)| Record { key: key.clone(), json: json::to_string(node) });
    let (edits, old) = (Edits { deletes, puts: puts.collect() }, document.text());
    let edited = document.edit::<F>(&edits);
    let edited = edited.unwrap_or_else(|error| panic!("{error}\n{old:?}\n{edits:?}"));
    let new = edited.text();
    let fresh = read::<F>(new.as_bytes()).unwrap_or_else(|e| panic!("{e}\n{old:?}\n{new:?}"));
    assert_eq!(&records(&fresh), wanted, "{old:?} became {new:?}");
    assert!(edited.records(|_| false).eq(fresh.records(|_| false)), "{old:?} became {new:?}");
}

/// A reload, which parses only what changed, agrees with reading the whole text.
fn reload<F: Format>(old: &Document, text: &[u8]) -> Option<Document> {
    let reloaded = old.reread::<F>(text.into()).map(|(new, _)| new);
    let all = |document: &Document| Vec::from_iter(document.records(|_| false).cloned());
    let (from, to) = (old.text(), text.escape_ascii());
    assert_eq!(reloaded.as_ref().map(all), read::<F>(text).as_ref().map(all), "{from:?} to {to}");
    reloaded.ok()
}
