//! Reads a file as numbered lines of text, however they end.

use std::{
    fmt::Display,
    io::{BufRead, Read},
};

use rosterd_plugin::{Error, Result, limits};

use crate::{Item, Note, NoteKind, Reader, Sink};

/// Turns the text of one entry into records and notes.
pub type Entry = fn(Place, &str) -> Result<Vec<Item>>;

/// Where in which kind of file something was found.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub reader: &'a Reader,
    pub line: u64,
}

impl Place<'_> {
    pub fn error(self, cause: impl Display) -> Error {
        Error::invalid(format!("line {}: {cause}", self.line))
    }

    pub fn note(self, kind: NoteKind, reason: impl Display) -> Note {
        Note { line: self.line, key: None, kind, reason: reason.to_string() }
    }

    pub fn skipped(self, reason: impl Display) -> Item {
        Item::Note(self.note(NoteKind::Skipped, reason))
    }

    /// Passes on what was found here, or says that here is where it failed.
    pub fn deliver(self, found: Result<Vec<Item>>, sink: Sink) -> Result<()> {
        found.map_err(|cause| self.error(cause))?.into_iter().try_for_each(sink)
    }
}

pub struct Lines<'a> {
    input: &'a mut dyn BufRead,
    /// Of the line that was read last.
    place: Place<'a>,
}

impl<'a> Lines<'a> {
    pub fn new(reader: &'a Reader, input: &'a mut dyn BufRead) -> Self {
        Self { input, place: Place { reader, line: 0 } }
    }

    pub fn place(&self) -> Place<'a> {
        self.place
    }

    /// The next line, without its end or a byte order mark.
    pub fn next_line(&mut self) -> Result<Option<(Place<'a>, String)>> {
        let mut bytes = Vec::new();
        let length = (&mut self.input).take(limits::RECORD as u64).read_until(b'\n', &mut bytes);
        let length = length.map_err(Error::invalid)?;
        if length == 0 {
            return Ok(None);
        }
        self.place.line += 1;
        if length == limits::RECORD {
            return Err(self.place.error("it is longer than a record may be"));
        }
        let text = self.decode(&bytes)?.trim_end_matches(['\n', '\r']);
        if text.contains('\r') {
            return Err(self.place.error("a CR ends a line here; save the file with LF or CRLF"));
        }
        Ok(Some((self.place, text.to_owned())))
    }

    /// The next line that is neither blank nor a comment.
    pub fn next_entry(&mut self) -> Result<Option<(Place<'a>, String)>> {
        while let Some((place, text)) = self.next_line()? {
            if !text.trim().is_empty() && !text.trim_start().starts_with('#') {
                return Ok(Some((place, text)));
            }
        }
        Ok(None)
    }

    /// Reads a file with one entry on each line.
    pub fn each(mut self, entry: Entry, sink: Sink) -> Result<()> {
        while let Some((place, text)) = self.next_entry()? {
            place.deliver(entry(place, text.trim_start()), sink)?;
        }
        Ok(())
    }

    /// All of a file that is not made of lines.
    pub fn whole(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.input.read_to_end(&mut bytes).map_err(Error::invalid)?;
        self.place.line = 1;
        self.decode(&bytes).map(str::to_owned)
    }

    /// The bytes after the last line that was read.
    pub fn rest(self) -> &'a mut dyn BufRead {
        self.input
    }

    fn decode<'b>(&self, bytes: &'b [u8]) -> Result<&'b str> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = self.place.line + line_ends(&bytes[..error.valid_up_to()]);
            Place { line, ..self.place }.error(NOT_UTF8)
        })?;
        // Files that were joined with cat have a mark wherever one of them began.
        Ok(text.trim_start_matches('\u{feff}'))
    }
}

pub const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8, or convert it with iconv";

pub fn line_ends(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// The first `N` columns of a line, empty where it stops early. The last takes all the rest.
pub fn columns<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut columns = text.splitn(N, separator);
    std::array::from_fn(|_| columns.next().unwrap_or_default())
}
