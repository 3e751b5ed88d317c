//! CSV: finds the header and its separator, and reads one user from each row after it.

mod column;

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder, Terminator};
use rosterd_plugin::{Error, Result};

use self::column::{Column, NAMES, spelling};
use crate::{
    Item, NoteKind, Sink,
    draft::Draft,
    lines::{Lines, NOT_UTF8, Place, line_ends},
};

/// How far down a title and notes may push the header.
const HEADER_WITHIN: u64 = 10;

struct Header {
    separator: u8,
    /// Whether its writer puts blanks around cells, which are then no part of a password.
    padded: bool,
    titles: Vec<String>,
    /// Which column names the user.
    name: usize,
    columns: Vec<Column>,
}

pub fn read(mut lines: Lines, sink: Sink) -> Result<()> {
    let header = find_header(&mut lines, sink)?;
    let top = lines.place();
    // With every row ending in LF, the line that it began on can be counted back from its end.
    let input = lines.rest().chain(&b"\n"[..]);
    // Only an open quote lets a row run past that, into one more LF.
    let mut rows = reader(header.separator, input.chain(&b"\n"[..]));
    let mut row = ByteRecord::new();
    while rows.read_byte_record(&mut row).map_err(Error::invalid)? {
        let next_line = top.line + rows.position().line();
        let unclosed = rows.get_ref().get_ref().1.is_empty();
        let line = next_line - line_ends(row.as_slice()) - u64::from(!unclosed);
        let place = Place { line, ..top };
        if unclosed {
            return Err(place.error("a quote is not closed"));
        }
        place.deliver(header.user(place, &row), sink)?;
    }
    Ok(())
}

fn reader<R: Read>(separator: u8, input: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).terminator(Terminator::Any(b'\n'));
    builder.has_headers(false).flexible(true).from_reader(input)
}

fn find_header(lines: &mut Lines, sink: Sink) -> Result<Header> {
    while let Some((place, text)) = lines.next_line()?.filter(|(it, _)| it.line <= HEADER_WITHIN) {
        let found = b",;\t|".iter().filter_map(|&separator| Header::split(separator, &text));
        if let Some(header) = found.max_by_key(|header| header.titles.len()) {
            place.deliver(header.check(place), sink)?;
            return Ok(header);
        }
        if text.contains(char::is_alphanumeric) {
            sink(place.skipped("it is above the header"))?;
        }
    }
    let names = NAMES.join(", ");
    let cause = format!("expected a header row, with a column called one of {names}");
    Err(Place { line: 1, ..lines.place() }.error(cause))
}

impl Header {
    /// The header, if `text` has a column of names when it is split so.
    fn split(separator: u8, text: &str) -> Option<Self> {
        let cells = reader(separator, text.as_bytes()).into_records().next()?.ok()?;
        let titles: Vec<_> = cells.iter().map(|title| title.trim().to_owned()).collect();
        let spellings: Vec<_> = titles.iter().map(|title| spelling(title)).collect();
        let name = NAMES.iter().find_map(|name| spellings.iter().position(|it| it == name))?;
        let columns = spellings.iter().map(|spelling| Column::called(spelling)).collect();
        let padded = cells.iter().skip(1).any(|title| title.starts_with(' '));
        Some(Self { separator, padded, titles, name, columns })
    }

    /// Refuses columns that would overwrite each other, and says what was a guess.
    fn check(&self, place: Place) -> Result<Vec<Item>> {
        let mut notes = Vec::new();
        let mut report = |reason| notes.push(Item::Note(place.note(NoteKind::Reported, reason)));
        for (index, title) in self.titles.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let column = self.columns[index];
            let clash = (0..index).find(|&other| {
                let same_place = self.columns[other] == column && column.takes_one();
                spelling(&self.titles[other]) == spelling(title) || same_place && other != self.name
            });
            match clash.map(|other| &self.titles[other]) {
                Some(other) => {
                    return Err(Error::invalid(format!(
                        "{other:?} and {title:?} are the same column"
                    )));
                }
                None if index == self.name => {}
                None if NAMES.contains(&spelling(title).as_str()) => {
                    report(format!(
                        "users are named by {:?}, not {title:?}",
                        self.titles[self.name]
                    ));
                }
                None if column == Column::Other => {
                    report(format!("the column {title:?} is only kept, under csv"));
                }
                None => {}
            }
        }
        Ok(notes)
    }

    fn user(&self, place: Place, row: &ByteRecord) -> Result<Vec<Item>> {
        let cells: Result<Vec<_>, _> = row.iter().map(str::from_utf8).collect();
        let mut cells = cells.map_err(|_| Error::invalid(NOT_UTF8))?;
        if let Some(last) = cells.last_mut() {
            *last = last.trim_end_matches('\r');
        }
        let Some(last_filled) = cells.iter().rposition(|cell| !cell.trim().is_empty()) else {
            return Ok(Vec::new());
        };
        if cells.iter().map(|cell| cell.trim()).eq(&self.titles) {
            return Ok(vec![place.skipped("it repeats the header")]);
        }
        // A row of another length has probably slipped, and a rule may be in the wrong column.
        let titled = self.titles.iter().rposition(|title| !title.is_empty()).map_or(0, |it| it + 1);
        if cells.len() < titled || last_filled >= self.titles.len() {
            let found = cells.len();
            return Err(Error::invalid(format!(
                "the row has {found} cells and the header {titled}"
            )));
        }
        let mut user = Draft::user(place, cells[self.name])?;
        if !self.columns.contains(&Column::Password) {
            user.no_password("no column is called password");
        }
        for (index, cell) in cells.into_iter().enumerate().take(self.titles.len()) {
            if cell.starts_with(" \"") {
                return Err(Error::invalid("a blank before a quote makes it part of the cell"));
            }
            let cell = if self.padded { cell.trim() } else { cell };
            match self.titles[index].as_str() {
                _ if index == self.name => {}
                "" => user.keep(&format!("column {}", index + 1), cell.trim()),
                title => self.columns[index].apply(&mut user, title, cell)?,
            }
        }
        user.finish()
    }
}
