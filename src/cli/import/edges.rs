//! A bare edge list: `follower followee` on each line.

use super::record::{Cell, Columns, MAX_COLUMNS, Record, Take, same_name};
use super::table::Header;
use crate::cli::lines::{self, BadLine, Lines};

const UNCLEAR_HEADER: &str =
    "a header must name follower and followee; if this line is a follow, put that header above it";

/// Headers of other tools, which do not say who follows whom.
const UNCLEAR_NAMES: [[&str; 2]; 3] = [["source", "target"], ["src", "dst"], ["from", "to"]];

pub fn read(lines: &mut Lines, columns: &Columns, take: Take<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    let (mut is_first, mut is_reversed) = (true, false);
    // A first line of words is a header if numbers follow it.
    let mut line_of_words = None;
    while lines.next(&mut row)? {
        if matches!(row.trim_ascii_start().first(), Some(b'#' | b'%')) {
            continue;
        }
        let pair = lines::text(&row).and_then(split);
        let both =
            |holds: fn(&str) -> bool| pair.as_ref().is_ok_and(|ids| ids.iter().all(|id| holds(id)));
        if let Some(line) = line_of_words.take()
            && both(|id| id.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return Err(BadLine::new(line, UNCLEAR_HEADER));
        }
        if std::mem::take(&mut is_first) {
            if let Some(header) = Header::recognize(&row, columns) {
                return header.read_rows(lines, columns, take);
            }
            let is = |[a, b]: [&str; 2]| {
                pair.as_ref().is_ok_and(|[x, y]| same_name(x, a) && same_name(y, b))
            };
            is_reversed = is(["followee", "follower"]);
            if is_reversed || is(["follower", "followee"]) {
                continue;
            }
            if UNCLEAR_NAMES.into_iter().any(is) || both(|id| id.ends_with("_id")) {
                return Err(BadLine::new(lines.number, UNCLEAR_HEADER));
            }
            line_of_words = both(|id| id.contains(char::is_alphabetic)).then_some(lines.number);
        }
        let record = pair.map(|pair| record(pair, is_reversed));
        if !take(lines.number, record.as_ref().map_err(String::clone))? {
            break;
        }
    }
    Ok(())
}

/// Refuses whatever would silently become an id, or shift the ids by a column: other separators,
/// quotes, nulls, and among tabs a cell that is empty or has blanks within.
fn split(line: &str) -> Result<[&str; 2], String> {
    let is_id = |word: &&str| {
        !word.contains([',', ';', '"', '|'])
            && *word != r"\N"
            && !word.bytes().all(|byte| byte.is_ascii_punctuation())
    };
    let line = line.trim_end();
    let has_clear_cells = !line.contains('\t')
        || line.split('\t').take(2).all(|cell| cell.split_whitespace().count() == 1);
    let mut words = line.split_whitespace().take_while(is_id);
    match (words.next(), words.next()) {
        (Some(first), Some(second)) if has_clear_cells => Ok([first, second]),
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
