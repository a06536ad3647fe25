//! JSON rows: an object on each line, or an array of objects.

mod array;
mod object;

use self::object::Objects;
use super::columns::Columns;
use super::record::{Location, RowSink, empty_file};
use crate::cli::lines::{self, BadLine, Lines};

const ROWS_INSIDE: &str =
    "if the rows are in an array inside one object, take them out with jq -c '.KEY[]'";

pub fn read(lines: &mut Lines, columns: &Columns<'_>, sink: RowSink<'_>) -> Result<(), BadLine> {
    let mut objects = Objects::new(columns);
    let mut object_sink = |location, json: Result<&str, String>| {
        sink(location, json.and_then(|json| objects.record(json)))
    };
    let is_read_whole = match lines.peek()?.ok_or_else(empty_file)? {
        b'[' => array::read(lines, &mut object_sink)?,
        _ => read_lines(lines, &mut object_sink)?,
    };
    match objects.unseen_column() {
        Some(name) if is_read_whole => {
            Err(BadLine::new(1, format!("no row has the column {name:?} that --map names")))
        }
        _ => Ok(()),
    }
}

/// Like [`RowSink`], but it receives the JSON text of a row.
type ObjectSink<'a> = &'a mut dyn FnMut(Location, Result<&str, String>) -> Result<bool, BadLine>;

/// Passes each line to `sink`, and returns whether it read to the end of the file.
fn read_lines(lines: &mut Lines, sink: ObjectSink<'_>) -> Result<bool, BadLine> {
    let mut row = Vec::new();
    // An export that is one large object on one line fails here, by its length.
    let mut has_row = lines
        .next(&mut row)
        .map_err(|bad| BadLine::new(bad.line, format!("{}; {ROWS_INSIDE}", bad.cause)))?;
    if let Some(advice) = advice_for_other_layout(row.trim_ascii()) {
        return Err(BadLine::new(lines.number, advice));
    }
    while has_row {
        if !sink(Location::line(lines.number), lines::text(&row).map(str::trim))? {
            return Ok(false);
        }
        has_row = lines.next(&mut row)?;
    }
    Ok(true)
}

/// Says what to do if the first line shows that no line of the file will be a row.
fn advice_for_other_layout(line: &[u8]) -> Option<String> {
    if line == b"{" {
        Some(format!(
            "this object spans several lines; put each row on one line with jq -c . or, {ROWS_INSIDE}"
        ))
    } else if line.starts_with(b"window.") {
        Some(
            "this is JavaScript, as in a Twitter archive; remove what stands before the first [, \
             as sed '1s/^[^[]*//' does"
                .into(),
        )
    } else {
        None
    }
}
