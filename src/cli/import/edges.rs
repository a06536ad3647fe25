//! A bare edge list: `follower followee` on each line.

use super::cells::BACKSLASH_N;
use super::columns::{Column, Columns, same_name};
use super::record::{Location, Record, RowSink, empty_file};
use super::table::Header;
use crate::cli::lines::{self, BadLine, Lines};

const UNCLEAR_HEADER: &str =
    "a header must name follower and followee; if this line is a follow, put that header above it";
const NOT_AN_EDGE: &str = "expected two ids with only blanks between them; a file that is not \
    an edge list needs --format csv and a header, or --format json";

/// Headers that other tools write. They are refused, because they do not say who follows whom.
const UNCLEAR_NAMES: [[&str; 2]; 3] = [["source", "target"], ["src", "dst"], ["from", "to"]];

pub fn read(lines: &mut Lines, columns: &Columns<'_>, sink: RowSink<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    if !next_row(lines, &mut row)? {
        return Err(empty_file());
    }
    let table = Header::parse(&row, columns);
    if columns.is_header(&table.found) {
        return table.read_rows(lines, columns, sink);
    }
    let first_line = lines.number;
    let first = columns.header(String::from_utf8_lossy(&row).split_whitespace());
    let refuse = |cause| Err(BadLine::new(first_line, cause));
    if columns.is_header(&first) {
        columns.check(&first).or_else(refuse)?;
        while next_row(lines, &mut row)?
            && sink(Location::line(lines.number), record(&row, &first, columns))?
        {}
        return Ok(());
    }
    if columns.has_assignments() {
        return refuse(columns.no_header(if table.found.len() > 1 {
            &table.found
        } else {
            &first
        }));
    }
    let names_other_tool = |[a, b]: [&str; 2]| {
        ids(&row, 2).is_ok_and(|ids| same_name(ids[0], a) && same_name(ids[1], b))
    };
    if UNCLEAR_NAMES.into_iter().any(names_other_tool) || both(&row, |id| id.ends_with("_id")) {
        return refuse(columns.refusal(UNCLEAR_HEADER, &first));
    }

    // If the first line has words and the second has only numbers, the first is a header with unknown
    // names. It is refused, so that it is not imported as a follow.
    let mut follows_words = both(&row, |id| id.contains(char::is_alphabetic));
    let implied = columns.header(["follower", "followee"].into_iter());
    columns.check(&implied).or_else(refuse)?;
    while sink(Location::line(lines.number), record(&row, &implied, columns))?
        && next_row(lines, &mut row)?
    {
        if std::mem::take(&mut follows_words)
            && both(&row, |id| id.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return refuse(columns.refusal(UNCLEAR_HEADER, &first));
        }
    }
    Ok(())
}

/// Replaces `row` with the next line that is not a comment. Returns false at the end of the file.
fn next_row(lines: &mut Lines, row: &mut Vec<u8>) -> Result<bool, BadLine> {
    while lines.next(row)? {
        if !matches!(row.trim_ascii_start().first(), Some(b'#' | b'%')) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the line begins with two ids that both satisfy `holds`.
fn both(row: &[u8], holds: fn(&str) -> bool) -> bool {
    ids(row, 2).is_ok_and(|ids| ids.into_iter().all(holds))
}

/// Returns the first `count` words of a line. It refuses whatever would silently become an id or
/// shift the ids by a column: other separators, quotes, nulls, and, in a line with tabs, a cell that
/// is empty or has blanks within.
fn ids(row: &[u8], count: usize) -> Result<Vec<&str>, String> {
    let is_id = |word: &&str| {
        !word.contains([',', ';', '"', '|'])
            && *word != BACKSLASH_N
            && !word.bytes().all(|byte| byte.is_ascii_punctuation())
    };
    let line = lines::text(row)?.trim_end();
    let has_clear_cells = !line.contains('\t')
        || line.split('\t').take(count).all(|cell| cell.split_whitespace().count() == 1);
    let ids: Vec<_> = line.split_whitespace().take(count).take_while(is_id).collect();
    if has_clear_cells && ids.len() == count { Ok(ids) } else { Err(NOT_AN_EDGE.into()) }
}

fn record<'a>(
    row: &'a [u8],
    header: &[Column],
    columns: &Columns<'a>,
) -> Result<Record<'a>, String> {
    let count = header.iter().rposition(Column::is_read).map_or(0, |last| last + 1);
    let mut record = columns.new_record();
    for (id, column) in ids(row, count)?.into_iter().zip(header) {
        if let Some(cell) = columns.bare(id) {
            columns.fill(&mut record, column, cell)?;
        }
    }
    Ok(record)
}
