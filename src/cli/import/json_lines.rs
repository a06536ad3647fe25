//! JSON Lines: one object on each line.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Cell, Columns, MAX_COLUMNS, Record, Take};
use crate::cli::lines::{self, BadLine, Lines};

pub fn read(lines: &mut Lines, columns: &Columns, take: Take<'_>) -> Result<(), BadLine> {
    let mut row = Vec::new();
    while lines.next(&mut row)? {
        let record = lines::text(&row).and_then(|line| parse(line.trim(), columns));
        if !take(lines.number, record.as_ref().map_err(String::clone))? {
            break;
        }
    }
    Ok(())
}

fn parse<'a>(line: &'a str, columns: &Columns) -> Result<Record<'a>, String> {
    if !line.starts_with('{') {
        return Err("each line must be one JSON object".into());
    }
    let mut json = serde_json::Deserializer::from_str(line);
    let record =
        json.deserialize_map(Fields(columns)).and_then(|record| json.end().map(|()| record));
    // The parser has seen one line only, so its line number would mislead.
    record.map_err(|error| error.to_string().replace(" at line 1 column ", " at byte "))
}

struct Fields<'a>(&'a Columns);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Record<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Record<'de>, A::Error> {
        let mut record = [None; MAX_COLUMNS];
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            if let Some(place) = self.0.place(&name).map_err(A::Error::custom)?
                && value.get() != "null"
                && record[place].replace(Cell::Json(value)).is_some()
            {
                return Err(A::Error::custom(format!("{name:?} is given twice")));
            }
        }
        Ok(record)
    }
}
