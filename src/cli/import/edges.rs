//! A bare edge list: `follower followee` on each line.

use super::lines::{self, BadLine, Lines};
use super::record::{Cell, Columns, MAX_COLUMNS, Record, Take, same_name};
use super::table::Header;

/// Headers of other tools, which do not say who follows whom.
const UNCLEAR_HEADERS: [[&str; 2]; 3] = [["source", "target"], ["src", "dst"], ["from", "to"]];

pub fn read(lines: &mut Lines, columns: &Columns, take: Take<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    let (mut is_first, mut is_reversed) = (true, false);
    while lines.next(&mut row)? {
        if matches!(row.trim_ascii_start().first(), Some(b'#' | b'%')) {
            continue;
        }
        let pair = lines::text(&row).and_then(split);
        if std::mem::take(&mut is_first) {
            if let Some(header) = Header::recognize(&row, columns) {
                return header.read_rows(lines, columns, take);
            }
            let is = |[a, b]: [&str; 2]| {
                pair.as_ref().is_ok_and(|[x, y]| same_name(x, a) && same_name(y, b))
            };
            if UNCLEAR_HEADERS.into_iter().any(is) {
                return Err(BadLine::new(lines.number, "a header must name follower and followee"));
            }
            is_reversed = is(["followee", "follower"]);
            if is_reversed || is(["follower", "followee"]) {
                continue;
            }
        }
        let record = pair.map(|pair| record(pair, is_reversed));
        if !take(lines.number, record.as_ref().map_err(String::clone))? {
            break;
        }
    }
    Ok(())
}

fn split(line: &str) -> Result<[&str; 2], String> {
    let mut words = line.split_whitespace();
    match (words.next(), words.next()) {
        // Commas and quotes would silently become part of the ids.
        (Some(first), Some(second))
            if ![first, second].iter().any(|id| id.contains([',', ';', '"'])) =>
        {
            Ok([first, second])
        }
        _ => {
            Err("expected two ids with only blanks between them; other files need a header".into())
        }
    }
}

fn record(pair: [&str; 2], is_reversed: bool) -> Record<'_> {
    let mut record = [None; MAX_COLUMNS];
    for (index, text) in pair.into_iter().enumerate() {
        record[index ^ usize::from(is_reversed)] = Some(Cell::Text { text, is_quoted: false });
    }
    record
}
