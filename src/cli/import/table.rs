//! CSV and TSV with a header.

use super::cells::BACKSLASH_N;
use super::columns::{Column, Columns};
use super::record::{Cell, Location, Record, RowSink, empty_file};
use super::splitter::Splitter;
use crate::cli::lines::{self, BadLine, Lines};

/// Spreadsheets choose the delimiter by locale, so each of these is tried on the header.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and comments may stand above the header.
const MAX_PREAMBLE: usize = 20;

pub fn read(lines: &mut Lines, columns: &Columns<'_>, sink: RowSink<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    let mut closest: Option<(u64, Header)> = None;
    for _ in 0..=MAX_PREAMBLE {
        if !lines.next(&mut row)? {
            break;
        }
        let header = Header::parse(&row, columns);
        if columns.is_header(&header.found) {
            return header.read_rows(lines, columns, sink);
        }
        if closest.as_ref().is_none_or(|(_, other)| header.header_score() > other.header_score()) {
            closest = Some((lines.number, header));
        }
    }
    let (line, header) = closest.ok_or_else(empty_file)?;
    Err(BadLine::new(line, columns.no_header(&header.found)))
}

pub struct Header {
    splitter: Splitter,
    /// The column names as they are written, which identify a repeated header further down the file.
    names: Vec<String>,
    pub found: Vec<Column>,
}

impl Header {
    /// Reads any line as a header, with the delimiter that fits it best.
    pub fn parse(line: &[u8], columns: &Columns<'_>) -> Self {
        let with = |delimiter| {
            let splitter = Splitter::for_header(line, delimiter);
            let name = |value| String::from_utf8_lossy(value).trim().to_owned();
            let names: Vec<_> = splitter.values().map(name).collect();
            let found = columns.header(names.iter().map(String::as_str));
            Self { splitter, names, found }
        };
        let fit = |it: &Self| (columns.is_header(&it.found), it.header_score(), it.found.len());
        let [first, others @ ..] = DELIMITERS.map(with);
        others.into_iter().fold(first, |best, it| if fit(&it) > fit(&best) { it } else { best })
    }

    /// Scores how much the line looks like a header: first by how many fields it names, and then by
    /// whether it has several columns.
    fn header_score(&self) -> (usize, bool) {
        let fields = self.found.iter().filter(|column| column.is_read()).count();
        (fields, self.names.iter().filter(|name| !name.is_empty()).count() > 1)
    }

    pub fn read_rows(
        mut self,
        lines: &mut Lines,
        columns: &Columns<'_>,
        sink: RowSink<'_>,
    ) -> Result<(), BadLine> {
        columns.check(&self.found).map_err(|cause| BadLine::new(lines.number, cause))?;
        let mut row = Vec::new();
        let mut escapes = Escapes::default();
        while lines.next(&mut row)? {
            let line = lines.number;
            self.splitter.split(&mut row, lines)?;
            // Spreadsheets leave empty rows, and joined files repeat their header.
            let trimmed = || self.splitter.values().map(<[u8]>::trim_ascii);
            if trimmed().all(<[u8]>::is_empty)
                || trimmed().eq(self.names.iter().map(String::as_bytes))
            {
                continue;
            }
            if self.splitter.is_tsv() {
                escapes.check(line, self.splitter.values())?;
            }
            if !sink(Location::line(line), self.record(&row, columns))? {
                break;
            }
        }
        Ok(())
    }

    fn record<'a>(&'a self, row: &[u8], columns: &Columns<'a>) -> Result<Record<'a>, String> {
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let found = self.splitter.values().count();
        if found < named
            || self.splitter.values().skip(named).any(|value| !value.trim_ascii().is_empty())
        {
            return Err(format!("the row has {found} cells where the header names {named}"));
        }
        if self.splitter.is_tsv() && is_several_rows(row, found) {
            return Err(
                "a quote joins lines that each look like a whole row; export the file as CSV"
                    .into(),
            );
        }
        let mut record = columns.new_record();
        for (cell, column) in self.splitter.cells(row).zip(&self.found) {
            let (value, is_quoted) = cell?;
            if value.is_empty() || !column.is_read() {
                continue;
            }
            let text = lines::text(value)?;
            match if is_quoted { Some(Cell::Literal(text)) } else { columns.bare(text) } {
                Some(Cell::Bare(BACKSLASH_N)) if self.splitter.is_tsv() => {}
                Some(cell) => columns.fill(&mut record, column, cell)?,
                None => {}
            }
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

/// Detects PostgreSQL's and MySQL's text dumps, by a `\N` cell together with any other backslash.
/// They look like TSV, but their backslashes are escapes, whereas in TSV a backslash is ordinary
/// text.
#[derive(Default)]
struct Escapes {
    has_null: bool,
    first_line: Option<u64>,
}

impl Escapes {
    fn check<'a>(
        &mut self,
        line: u64,
        cells: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), BadLine> {
        for cell in cells.filter(|cell| cell.contains(&b'\\')) {
            if cell == BACKSLASH_N.as_bytes() {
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
