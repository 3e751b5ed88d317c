//! Checked records, kept in unnamed temporary files so that memory does not grow with the input.

use std::{
    fs::File,
    hash::BuildHasher,
    io::{BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use foldhash::quality::RandomState;
use rosterd_import::Role;
use rosterd_plugin::{Error, Key, Node, Result, backend::Record, json};

/// Keys are spread over this many files by their hash, and each is searched for duplicates by itself.
const BUCKETS: usize = 128;

/// A role is kept as its index here.
const ROLES: [Role; 4] = [Role::Whole, Role::Implied, Role::Membership, Role::Quota];

/// What is known of a record besides its content.
pub struct Origin {
    pub line: u64,
    pub role: Role,
    /// What to say once it is written. None holds a tab or a line end.
    pub notes: Vec<String>,
}

pub struct Spool {
    /// One [`Row`] for each record.
    records: BufWriter<File>,
    /// The number of bytes in `records`.
    length: u64,
    count: u64,
    /// For each whole record, a 128-bit number: its key's hash, and below that its offset in
    /// `records`.
    buckets: Vec<BufWriter<File>>,
    hasher: RandomState,
}

fn temporary(buffer: usize) -> Result<BufWriter<File>> {
    let file = tempfile::tempfile()
        .map_err(|error| Error::from(error).at("cannot make a file in $TMPDIR"))?;
    Ok(BufWriter::with_capacity(buffer, file))
}

fn reread(file: &mut BufWriter<File>, from: u64) -> Result<BufReader<&File>> {
    file.seek(std::io::SeekFrom::Start(from))?;
    Ok(BufReader::new(file.get_ref()))
}

/// A line of the spool, with tabs between its columns.
struct Row<'a> {
    /// The record's line number in the input.
    line: &'a str,
    collection: &'a str,
    name: &'a str,
    /// The name before it was folded, in quotes.
    written: &'a str,
    role: &'a str,
    json: &'a str,
    /// The notes, with tabs between them.
    notes: &'a str,
}

impl<'a> Row<'a> {
    fn split(text: &'a str) -> Self {
        let mut columns = text.splitn(7, '\t');
        let [line, collection, name, written, role, json, notes] =
            std::array::from_fn(|_| columns.next().unwrap_or_default());
        Self { line, collection, name, written, role, json, notes }
    }

    fn parse(&self) -> Result<(Origin, Record)> {
        let damaged = || Error::unavailable("a file in $TMPDIR has been damaged");
        let line = self.line.parse().map_err(|_| damaged())?;
        let role_index: usize = self.role.parse().map_err(|_| damaged())?;
        let role = *ROLES.get(role_index).ok_or_else(damaged)?;
        let notes = self.notes.split_terminator('\t').map(str::to_owned).collect();
        let record =
            Record { key: Key::new(self.collection, self.name)?, json: self.json.to_owned() };
        Ok((Origin { line, role, notes }, record))
    }
}

fn parse_rows(file: impl BufRead) -> impl Iterator<Item = Result<(Origin, Record)>> {
    file.lines().map(|line| Row::split(&line?).parse())
}

/// Refuses duplicates among the records at `offsets`, whose keys have the same hash.
fn compare_keys(records: &mut BufWriter<File>, offsets: impl Iterator<Item = u64>) -> Result<()> {
    let mut earlier = Vec::<String>::new();
    for offset in offsets {
        let mut line = String::new();
        reread(records, offset)?.read_line(&mut line)?;
        let row = Row::split(&line);
        for first in earlier.iter().map(|line| Row::split(line)) {
            if first.collection == row.collection && first.name == row.name {
                let cause = format!("{} is the same record as {}", row.written, first.written);
                return Err(Error::invalid(match row.line {
                    "0" => cause,
                    line => format!("line {line}: {cause} on line {}", first.line),
                }));
            }
        }
        earlier.push(line);
    }
    Ok(())
}

impl Spool {
    pub fn new() -> Result<Self> {
        let buckets = (0..BUCKETS).map(|_| temporary(4096)).collect::<Result<_>>()?;
        Ok(Self {
            records: temporary(64 << 10)?,
            length: 0,
            count: 0,
            buckets,
            hasher: RandomState::default(),
        })
    }

    pub fn records(&self) -> u64 {
        self.count
    }

    /// Checks a record against the limits, and keeps it.
    pub fn push(&mut self, origin: &Origin, written: &str, key: &Key, node: &Node) -> Result<()> {
        node.check(2)?;
        let text = format!(
            "{}\t{}\t{}\t{written:?}\t{}\t{}\t{}\n",
            origin.line,
            key.collection(),
            key.name(),
            ROLES.iter().take_while(|&&role| role != origin.role).count(),
            json::record(node, key)?,
            origin.notes.join("\t")
        );
        let cannot_write = |error| Error::from(error).at("cannot write to $TMPDIR");
        self.records.write_all(text.as_bytes()).map_err(cannot_write)?;
        if origin.role == Role::Whole {
            let hash = self.hasher.hash_one(key);
            let entry = (u128::from(hash) << 64 | u128::from(self.length)).to_le_bytes();
            self.buckets[hash as usize % BUCKETS].write_all(&entry).map_err(cannot_write)?;
        }
        self.length += text.len() as u64;
        self.count += 1;
        Ok(())
    }

    /// Refuses two records that have, or fold to, one name.
    pub fn refuse_duplicates(&mut self) -> Result<()> {
        let mut bytes = Vec::new();
        for bucket in &mut self.buckets {
            bytes.clear();
            reread(bucket, 0)?.read_to_end(&mut bytes)?;
            let mut entries: Vec<_> =
                bytes.as_chunks().0.iter().map(|entry| u128::from_le_bytes(*entry)).collect();
            entries.sort_unstable();
            for same_hash in
                entries.chunk_by(|a, b| a >> 64 == b >> 64).filter(|same_hash| same_hash.len() > 1)
            {
                compare_keys(&mut self.records, same_hash.iter().map(|&entry| entry as u64))?;
            }
        }
        Ok(())
    }

    /// The records so far. No more may be pushed afterwards.
    pub fn read_again(&mut self) -> Result<impl Iterator<Item = Result<(Origin, Record)>>> {
        Ok(parse_rows(reread(&mut self.records, 0)?))
    }

    pub fn into_records(self) -> Result<impl Iterator<Item = Result<(Origin, Record)>>> {
        let mut file = self.records.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        Ok(parse_rows(BufReader::with_capacity(64 << 10, file)))
    }

    /// The records as they were read from another server, each with its notes.
    pub fn into_parsed_records(
        self,
    ) -> Result<impl Iterator<Item = Result<(rosterd_import::Record, Vec<String>)>>> {
        Ok(self.into_records()?.map(|spooled| {
            let (Origin { line, role, notes }, Record { key, json }) = spooled?;
            let node = json::parse(json.as_bytes())?;
            Ok((rosterd_import::Record { line, name: key.name().into(), key, node, role }, notes))
        }))
    }
}
