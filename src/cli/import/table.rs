//! CSV and TSV with a header.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::record::{Cell, Columns, MAX_COLUMNS, Record, Take, same_name};
use crate::cli::lines::{self, BadLine, Lines};

/// Spreadsheets choose by locale, so the header decides.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and comments may stand above the header.
const MAX_PREAMBLE: usize = 20;

pub fn read(lines: &mut Lines, columns: &Columns, take: Take<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    let mut first_line = None;
    for _ in 0..=MAX_PREAMBLE {
        if !lines.next(&mut row)? {
            break;
        }
        first_line.get_or_insert(lines.number);
        if let Some(header) = Header::recognize(&row, columns) {
            return header.read_rows(lines, columns, take);
        }
    }
    let names = columns.required().join(" and ");
    Err(BadLine::new(first_line.unwrap_or(1), format!("expected a header that names {names}")))
}

pub struct Header {
    splitter: Splitter,
    names: Vec<String>,
}

impl Header {
    /// `None` unless the line names the required columns.
    pub fn recognize(line: &[u8], columns: &Columns) -> Option<Self> {
        DELIMITERS.into_iter().find_map(|delimiter| {
            let mut splitter = Splitter::new(delimiter);
            splitter.feed(line.trim_ascii_end());
            splitter.feed(b"\n").then_some(())?;
            let names: Vec<_> =
                splitter.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
            let has = |required: &&str| names.iter().any(|name| same_name(name, required));
            columns.required().iter().all(has).then_some(Self { splitter, names })
        })
    }

    pub fn read_rows(
        mut self,
        lines: &mut Lines,
        columns: &Columns,
        take: Take<'_>,
    ) -> Result<(), BadLine> {
        let places = self.places(columns).map_err(|cause| BadLine::new(lines.number, cause))?;
        let mut row = Vec::new();
        let mut escapes = Escapes::default();
        while lines.next(&mut row)? {
            let line = lines.number;
            self.splitter.split(&mut row, lines)?;
            // Spreadsheets leave empty rows, and joined files repeat their header.
            let cells = || self.splitter.cells();
            if cells().all(|cell| cell.trim_ascii().is_empty())
                || cells().eq(self.names.iter().map(String::as_bytes))
            {
                continue;
            }
            if self.splitter.delimiter == b'\t' {
                escapes.look_at(line, cells())?;
            }
            if !take(line, self.record(&row, &places).as_ref().map_err(String::clone))? {
                break;
            }
        }
        Ok(())
    }

    /// Where each of the file's columns goes. One without a name is a row number or a margin.
    fn places(&self, columns: &Columns) -> Result<Vec<Option<usize>>, String> {
        let mut places = Vec::new();
        for name in &self.names {
            let place = if name.trim().is_empty() { None } else { columns.place(name)? };
            if place.is_some() && places.contains(&place) {
                return Err(format!("the header has the column {name:?} twice"));
            }
            places.push(place);
        }
        Ok(places)
    }

    fn record(&self, row: &[u8], places: &[Option<usize>]) -> Result<Record<'_>, String> {
        let named =
            self.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        let found = self.splitter.cells().count();
        if found < named
            || self.splitter.cells().skip(named).any(|cell| !cell.trim_ascii().is_empty())
        {
            return Err(format!("the row has {found} cells where the header names {named}"));
        }
        if self.splitter.delimiter == b'\t' && is_several_rows(row, found) {
            return Err(
                "a quote joins lines that each look like a whole row; export the file as CSV"
                    .into(),
            );
        }
        let mut record = [None; MAX_COLUMNS];
        let mut rest = row;
        for (cell, place) in self.splitter.cells().zip(places) {
            let is_quoted = rest.starts_with(b"\"");
            let written = if is_quoted {
                skip_quoted(rest, cell)?
            } else {
                rest.get(cell.len()..).unwrap_or_default()
            };
            rest = written.get(1..).unwrap_or_default();
            let Some(place) = *place else { continue };
            record[place] = match cell {
                b"" => None,
                br"\N" if !is_quoted => {
                    (self.splitter.delimiter != b'\t').then_some(Cell::MaybeNull)
                }
                _ => Some(Cell::Text { text: lines::text(cell)?, is_quoted }),
            };
        }
        Ok(record)
    }
}

/// Whether a row of TSV has several lines, each with all its cells. Many programs write TSV without
/// quoting, and then a text that begins with a quote would swallow other people's rows.
fn is_several_rows(row: &[u8], cells: usize) -> bool {
    let mut lines = row.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    lines.clone().nth(1).is_some()
        && lines.all(|line| line.split(|&byte| byte == b'\t').count() == cells)
}

/// Tells PostgreSQL's and MySQL's text dumps from TSV, in which a backslash is only a backslash.
#[derive(Default)]
struct Escapes {
    has_null: bool,
    first_line: Option<u64>,
}

impl Escapes {
    fn look_at<'a>(
        &mut self,
        line: u64,
        cells: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), BadLine> {
        for cell in cells.filter(|cell| cell.contains(&b'\\')) {
            if cell == br"\N" {
                self.has_null = true;
            } else {
                self.first_line.get_or_insert(line);
            }
        }
        match self.first_line.filter(|_| self.has_null) {
            Some(line) => Err(BadLine::new(
                line,
                r"in a file with \N for null, backslashes may be escapes; export it as CSV",
            )),
            None => Ok(()),
        }
    }
}

/// What follows a quoted cell. The parser forgives `"Hi" she said` by dropping the quotes, which
/// would change the text, so this checks that the cell was written as its value, properly quoted.
fn skip_quoted<'a>(written: &'a [u8], cell: &[u8]) -> Result<&'a [u8], String> {
    let inside =
        cell.iter().flat_map(|byte| std::iter::repeat_n(byte, 1 + usize::from(*byte == b'"')));
    let mut written = written.iter();
    if [&b'"'].into_iter().chain(inside).chain([&b'"']).all(|byte| written.next() == Some(byte)) {
        Ok(written.as_slice())
    } else {
        Err("text follows a closing quote; quote the whole cell and double the quotes inside"
            .into())
    }
}

/// Splits one row at a time into cells.
struct Splitter {
    delimiter: u8,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { delimiter, parser, bytes: Vec::new(), ends: Vec::new() }
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }

    /// Splits the row that begins with this line, adding lines to it while a quote is open.
    fn split(&mut self, row: &mut Vec<u8>, lines: &mut Lines) -> Result<(), BadLine> {
        let (line, mut fed) = (lines.number, 0);
        self.bytes.clear();
        self.ends.clear();
        while !self.feed(&row[fed..]) {
            fed = row.len();
            let has_more = lines.append(row).map_err(|bad| BadLine { line, ..bad })?;
            if !has_more {
                let unclosed = BadLine::new(line, "a quote opens in this row and never closes");
                return self.feed(b"\n").then_some(()).ok_or(unclosed);
            }
        }
        Ok(())
    }

    /// Returns whether the row is complete.
    fn feed(&mut self, mut input: &[u8]) -> bool {
        let mut length = self.bytes.len();
        self.bytes.resize(length + input.len(), 0);
        let mut is_complete = false;
        while !input.is_empty() && !is_complete {
            let (result, read, written) = self.parser.read_field(input, &mut self.bytes[length..]);
            (input, length) = (&input[read..], length + written);
            if let ReadFieldResult::Field { record_end } = result {
                self.ends.push(length);
                is_complete = record_end;
            }
        }
        self.bytes.truncate(length);
        is_complete
    }
}
