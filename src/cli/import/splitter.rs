//! Splits the rows of a CSV or TSV file into cells.

use std::iter;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::cli::lines::{BadLine, Lines};

/// Holds the cells of one row at a time.
pub struct Splitter {
    delimiter: u8,
    /// Whether the header is written like `id, name`. Blanks around cells are then only layout. In
    /// other files they are part of the text, since PostgreSQL's `COPY` does not quote a text just
    /// because it begins or ends with a blank.
    is_padded: bool,
    parser: csv_core::Reader,
    /// The values of the row's cells, one after another.
    values: Vec<u8>,
    cells: Vec<Span>,
    /// The cell that is being read.
    current: Span,
}

#[derive(Default)]
struct Span {
    /// The cell's bytes in the row, including any quotes.
    written: Range<usize>,
    /// The cell's unquoted value in [`Splitter::values`].
    value: Range<usize>,
}

impl Splitter {
    /// Makes a splitter for the rows below this header. It holds the header's cells until the first
    /// row is split.
    pub fn for_header(line: &[u8], delimiter: u8) -> Self {
        let mut splitter = Self {
            delimiter,
            is_padded: true,
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            values: Vec::new(),
            cells: Vec::new(),
            current: Span::default(),
        };
        if !splitter.feed(&[line.trim_ascii_end(), b"\n"].concat()) {
            // A line with an open quote is no header.
            splitter.cells.clear();
        }
        splitter.is_padded =
            splitter.cells.windows(2).any(|pair| pair[1].written.start > pair[0].written.end + 1);
        splitter
    }

    pub fn is_tsv(&self) -> bool {
        self.delimiter == b'\t'
    }

    /// Splits the row that begins with this line, adding lines to it while a quote is open.
    pub fn split(&mut self, row: &mut Vec<u8>, lines: &mut Lines) -> Result<(), BadLine> {
        let line = lines.number;
        self.values.clear();
        self.cells.clear();
        self.current = Span::default();
        while !self.feed(row) {
            let has_more = lines.append(row).map_err(|bad| BadLine { line, ..bad })?;
            if !has_more {
                row.push(b'\n');
                let unclosed = BadLine::new(line, "a quote opens in this row and never closes");
                return self.feed(row).then_some(()).ok_or(unclosed);
            }
        }
        Ok(())
    }

    /// The values as the parser gives them, unchecked and with any blanks at their ends.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(|span| &self.values[span.value.clone()])
    }

    /// The value of each cell of the row that was split, and whether it was quoted.
    pub fn cells(&self, row: &[u8]) -> impl Iterator<Item = Result<(&[u8], bool), String>> {
        // A row like `ana, 2024-01-02, Hello` is padded under any header. It takes three cells to
        // tell, because in `ana, Hello` the text itself may begin with a blank.
        let is_padded = self.is_padded
            || (self.cells.len() > 2
                && self.cells[1..].iter().all(|span| row[span.written.clone()].starts_with(b" ")));
        self.cells.iter().zip(self.values()).map(move |(span, value)| {
            match &row[span.written.clone()] {
                written @ [b'"', ..] => Ok((quoted_value(written, value)?, true)),
                _ if is_padded => Ok((value.trim_ascii(), false)),
                _ => Ok((value, false)),
            }
        })
    }

    /// Parses the part of the row that is new. Returns whether the row is complete.
    fn feed(&mut self, row: &[u8]) -> bool {
        let Span { written, value } = &mut self.current;
        self.values.resize(row.len(), 0);
        loop {
            if self.is_padded && written.start == written.end {
                let is_blank = |byte: &&u8| b" \t".contains(byte) && **byte != self.delimiter;
                written.start += row[written.start..].iter().take_while(is_blank).count();
                written.end = written.start;
            }
            if written.end == row.len() {
                return false;
            }
            let (result, read, added) =
                self.parser.read_field(&row[written.end..], &mut self.values[value.end..]);
            written.end += read;
            value.end += added;
            if let ReadFieldResult::Field { record_end } = result {
                // The last byte that was read is the delimiter or the line end.
                let without_end = written.start..written.end.saturating_sub(1).max(written.start);
                self.cells.push(Span { written: without_end, value: value.clone() });
                written.start = written.end;
                value.start = value.end;
                if record_end {
                    return true;
                }
            }
        }
    }
}

/// The value of a quoted cell, without any blanks after its closing quote. The parser forgives
/// `"Hi" she said` by dropping the quotes, which would change the text, so this checks that the
/// cell was written as its value, properly quoted.
fn quoted_value<'a>(written: &[u8], value: &'a [u8]) -> Result<&'a [u8], String> {
    let quoted = written.trim_ascii_end();
    let value = value.strip_suffix(&written[quoted.len()..]).unwrap_or(value);
    let inside = value.iter().flat_map(|byte| iter::repeat_n(byte, 1 + usize::from(*byte == b'"')));
    if iter::once(&b'"').chain(inside).chain([&b'"']).eq(quoted) {
        Ok(value)
    } else {
        Err("text follows a closing quote; quote the whole cell and double the quotes inside"
            .into())
    }
}
