//! Reads a JSON array one item at a time, so that memory does not grow with its size.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ObjectSink;
use crate::cli::import::record::Location;
use crate::cli::lines::{BadLine, Lines};

const CUT_OFF: &str = "the file ends before the array does";

/// Passes each item to `sink`, and returns whether it read to the end of the file. Several arrays may
/// follow one another, as they do in concatenated files.
///
/// A syntax error stops the import even with `--skip-invalid`, because nothing tells where the
/// next item begins.
pub fn read(lines: &mut Lines, sink: ObjectSink<'_>) -> Result<bool, BadLine> {
    let mut count = 0;
    while lines.peek()?.is_some() {
        expect(lines, b"[", "something follows the end of the array")?;
        let mut has_item = lines.peek()? != Some(b']');
        if !has_item {
            lines.skip_byte()?;
        }
        while has_item {
            count += 1;
            let (location, json) = item(lines, count)?;
            if !sink(location, Ok(json.get()))? {
                return Ok(false);
            }
            has_item = expect(lines, b",]", "expected , or ] after an item of the array")? == b',';
        }
    }
    Ok(true)
}

/// Takes the next byte that is not blank, which must be one of `bytes`.
fn expect(lines: &mut Lines, bytes: &[u8], otherwise: &str) -> Result<u8, BadLine> {
    match lines.peek()? {
        Some(byte) if bytes.contains(&byte) => lines.skip_byte().map(|()| byte),
        Some(_) => Err(BadLine::new(lines.number + 1, otherwise)),
        None => Err(BadLine::new(lines.number + 1, CUT_OFF)),
    }
}

fn item(lines: &mut Lines, number: u64) -> Result<(Location, Box<RawValue>), BadLine> {
    let first = lines.peek()?;
    let location = Location { line: lines.number + 1, item: Some(number) };
    match first {
        Some(b'{') | None => {}
        Some(b']') => {
            return Err(BadLine::new(location.line, "remove the comma after the last item"));
        }
        Some(_) => return Err(location.fault("each item of the array must be a JSON object")),
    }
    let json = Box::deserialize(&mut serde_json::Deserializer::from_reader(lines.row_reader()));
    json.map(|json| (location, json)).map_err(|error| {
        // The parser counts lines from the start of the item, so its position would mislead.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        location.fault(if error.is_eof() { CUT_OFF } else { cause })
    })
}
