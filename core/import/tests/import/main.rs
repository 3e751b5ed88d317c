//! Reads small files of each format, and checks the records and notes that come of them.

mod address_lists;
mod domains;
mod exports;
mod ftp_servers;
mod ldif;
mod mail_servers;
mod plans;
mod saved_otherwise;
mod sftpgo;
mod tables;
mod userdb;

use rosterd_import::{Format, Item, Reader, Record};
use rosterd_password::Hash;
use rosterd_plugin::{Node, Result, json};

/// A hash of `secret`.
const DES: &str = "abNANd1rDfiNc";

#[derive(Default)]
struct Import {
    records: Vec<Record>,
    /// Each as `line: text`.
    notes: Vec<String>,
}

fn read(reader: &Reader, file: &[u8]) -> Result<Import> {
    let mut import = Import::default();
    reader.read(file, |item| {
        match item {
            Item::Record(record) => import.records.push(record),
            Item::Note(note) => import.notes.push(format!("{}: {note}", note.line)),
        }
        Ok(())
    })?;
    Ok(import)
}

fn import(format: Format, file: &str) -> Import {
    read(&Reader::new(format), file.as_bytes()).expect("the file is good")
}

fn refusal(format: Format, file: impl AsRef<[u8]>) -> String {
    read(&Reader::new(format), file.as_ref()).err().expect("the file is bad").to_string()
}

fn fixture(format: Format) -> String {
    let path = format!("{}/tests/import/fixtures/{format}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).expect("every format has a fixture")
}

impl Import {
    fn record(&self, key: &str) -> &Node {
        let record = self.records.iter().find(|record| record.key.to_string() == key);
        &record.unwrap_or_else(|| panic!("no {key}; notes: {:?}", self.notes)).node
    }

    #[track_caller]
    fn assert_record(&self, key: &str, expected: &str) {
        let expected = json::parse(expected.as_bytes()).expect("the test's JSON is good");
        assert_eq!(json::to_string(self.record(key)), json::to_string(&expected));
    }

    /// A field of the user amy: its text, its JSON if it has children, or `unset`.
    fn amy(&self, path: &str) -> String {
        self.field("/users/amy", path)
    }

    fn field(&self, key: &str, path: &str) -> String {
        let field = self.record(key).get(path.split('/'));
        field.map_or("unset".into(), |it| it.text().map_or_else(|| json::to_string(it), Into::into))
    }

    fn keys(&self) -> Vec<String> {
        self.records.iter().map(|record| record.key.to_string()).collect()
    }

    fn password_is(&self, key: &str, typed: &str) -> bool {
        let stored = self.record(key).get(["password"]).and_then(Node::value);
        stored.is_some_and(|it| {
            Hash::parse(it).is_ok_and(|hash| hash.verify(typed.as_bytes()) == Ok(true))
        })
    }

    #[track_caller]
    fn assert_noted(&self, words: &str) {
        assert!(self.notes.iter().any(|note| note.contains(words)), "{words}: {:?}", self.notes);
    }

    #[track_caller]
    fn assert_amy_disabled(&self, reason: &str) {
        assert_eq!(self.amy("disabled"), "true", "{reason}");
        let says_why = |note: &String| note.contains("amy: disabled: ") && note.contains(reason);
        assert!(self.notes.iter().any(says_why), "{reason}: {:?}", self.notes);
    }
}
