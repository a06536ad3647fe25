//! Reads one cell as an id, a text, a date, a truth value or JSON. Each error names its field.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::dates::Dates;
use super::record::Cell;
use crate::model::{ChannelId, DOT_SEGMENT, has_dot_segment};

/// What databases, programming languages and spreadsheets write in a cell that has no value. The
/// case matters, because `Nan` and `Null` are people's names.
const NO_VALUE: [&str; 22] = [
    "NULL",
    "null",
    "(null)",
    "NA",
    "<NA>",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "None",
    "undefined",
    "#N/A",
    "#DIV/0!",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#ERROR!",
    "#FIELD!",
];

/// MySQL's null, which in PostgreSQL's CSV is text.
pub const BACKSLASH_N: &str = r"\N";

/// The objects in which `mongoexport` wraps an id or a whole number.
#[derive(Deserialize)]
enum MongoScalar {
    #[serde(rename = "$oid")]
    ObjectId(String),
    #[serde(rename = "$numberLong", alias = "$numberInt")]
    Integer(String),
}

/// The object in which `mongoexport` wraps a date. It holds ISO 8601 text in the relaxed form, and
/// Unix milliseconds in the canonical one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MongoDate<'a> {
    #[serde(rename = "$date", borrow)]
    date: &'a RawValue,
}

pub fn in_field<E: Display>(field: &str) -> impl Fn(E) -> String {
    move |cause| format!("{field}: {cause}")
}

/// A user's id or a channel's.
pub fn required_id<T: FromStr<Err: Display>>(
    field: &str,
    cell: Option<Cell<'_>>,
) -> Result<T, String> {
    let id = id(field, cell)?.ok_or("is missing").map_err(in_field(field))?;
    if has_dot_segment(&id) {
        return Err(in_field(field)(DOT_SEGMENT));
    }
    id.parse().map_err(in_field(field))
}

/// Reads one channel's id, or a JSON array of ids. Text that may be a list in another form is refused.
pub fn channels(field: &str, cell: Option<Cell<'_>>) -> Result<Vec<ChannelId>, String> {
    let text = match cell {
        Some(Cell::Json(json)) if json.get().starts_with('[') => json.get().into(),
        _ => id(field, cell)?.unwrap_or_default(),
    };
    const ADVICE: &str = r#"write a JSON array, like ["a","b"]"#;
    if text.starts_with('[') {
        let ids: Vec<&RawValue> = serde_json::from_str(&text)
            .map_err(|cause| format!("{field}: {cause} of the cell; {ADVICE}"))?;
        ids.into_iter().map(|id| required_id(field, Some(Cell::Json(id)))).collect()
    } else if text.starts_with('{') || text.contains([',', ';', '|']) || text.contains(" #") {
        Err(format!("{field}: {text:?} may be one id or several; {ADVICE}"))
    } else if text.is_empty() {
        Ok(Vec::new())
    } else {
        Ok(vec![required_id(field, cell)?])
    }
}

/// Reads a string, or a whole number as it is written. Blanks around an unquoted cell are only
/// layout, so they are trimmed.
pub fn scalar<'a>(field: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
    let text = match cell {
        None | Some(Cell::Bare(BACKSLASH_N)) => return Ok(None),
        Some(Cell::Bare(text)) => check_bare(field, text).map(|()| text.trim())?.into(),
        Some(Cell::Literal(text)) => text.into(),
        Some(Cell::Json(json)) => json_scalar(json.get()).map_err(in_field(field))?,
    };
    Ok((!text.is_empty()).then_some(text))
}

fn json_scalar(json: &str) -> Result<Cow<'_, str>, String> {
    if json.starts_with('"') {
        serde_json::from_str(json).map(Cow::Owned).map_err(|cause| cause.to_string())
    } else if is_digits(json.strip_prefix('-').unwrap_or(json)) {
        Ok(json.into())
    } else if let Ok(MongoScalar::ObjectId(text) | MongoScalar::Integer(text)) =
        serde_json::from_str(json)
    {
        Ok(text.into())
    } else {
        Err("must be a string or a whole number".into())
    }
}

/// Refuses an unquoted cell that may not mean what it says.
fn check_bare(field: &str, text: &str) -> Result<(), String> {
    let word = text.trim();
    if NO_VALUE.contains(&word) || word == BACKSLASH_N {
        Err(format!(
            "{field}: {word} is ambiguous; give --null '{word}' if it stands for no value, or \
             else quote it or give --literal '{word}'"
        ))
    } else if word.starts_with('"') {
        Err(format!(
            "{field}: there are blanks before the opening quote; remove them, or put a blank \
             after each separator of the header too"
        ))
    } else {
        Ok(())
    }
}

/// Reads an id. Unquoted spellings like `1.2E+18` and `12.0` are refused, because they show that a
/// program treated the id as a number and may have changed it.
pub fn id<'a>(field: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
    match (cell, scalar(field, cell)?) {
        (Some(Cell::Bare(_)), Some(id)) if is_scientific(&id) => Err(format!(
            "{field}: a spreadsheet has rounded the id to {id}; format the column as text"
        )),
        (Some(Cell::Bare(_)), Some(id)) if id.strip_suffix(".0").is_some_and(is_digits) => {
            Err(format!(
                "{field}: {id} is ambiguous; write a whole number, or quote it if it is the id"
            ))
        }
        (_, id) => Ok(id),
    }
}

/// Whether the id is in scientific notation, like `1.23457E+18` or R's `1e+05`. The plus sign is
/// required, because `12e45` may well be a hexadecimal id.
fn is_scientific(id: &str) -> bool {
    id.split_once(['E', 'e']).is_some_and(|(number, exponent)| {
        exponent.strip_prefix('+').is_some_and(is_digits)
            && is_digits(&number.replacen(['.', ','], "", 1))
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A date in Unix milliseconds.
pub fn date(field: &str, cell: Option<Cell<'_>>, dates: &Dates) -> Result<Option<u64>, String> {
    if let Some(Cell::Json(json)) = cell
        && json.get().starts_with('{')
        && let Ok(MongoDate { date }) = serde_json::from_str(json.get())
    {
        return json_scalar(date.get())
            .and_then(|it| dates.mongo_ms(&it))
            .map(Some)
            .map_err(in_field(field));
    }
    scalar(field, cell)?.map(|text| dates.unix_ms(text.trim())).transpose().map_err(in_field(field))
}

pub fn json<'a, T: Deserialize<'a>>(
    field: &str,
    cell: Option<Cell<'a>>,
) -> Result<Option<T>, String> {
    let text = match cell {
        None | Some(Cell::Bare(BACKSLASH_N)) => return Ok(None),
        Some(Cell::Bare(text) | Cell::Literal(text)) => text.trim(),
        Some(Cell::Json(json)) => json.get(),
    };
    if matches!(text, "" | "null") {
        return Ok(None);
    }
    if let Some(Cell::Bare(text)) = cell {
        check_bare(field, text)?;
    }
    serde_json::from_str(text).map_err(|cause| format!("{field}: {cause} of the cell"))
}

/// Reads free text, which keeps its blanks. An unquoted `\N` is refused as ambiguous and not read as
/// null, because it may be the text itself.
pub fn free_text(field: &str, cell: Option<Cell<'_>>) -> Result<Option<String>, String> {
    match cell {
        Some(Cell::Bare(text)) => check_bare(field, text).map(|()| Some(text.into())),
        _ => Ok(scalar(field, cell)?.map(Cow::into_owned)),
    }
}

pub fn boolean(field: &str, cell: Option<Cell<'_>>) -> Result<Option<bool>, String> {
    let text = match cell {
        Some(Cell::Json(json)) if !json.get().starts_with('"') => Some(json.get().into()),
        _ => scalar(field, cell)?,
    };
    match text.unwrap_or_default().trim().to_lowercase().as_str() {
        "" => Ok(None),
        "true" | "t" | "yes" | "y" | "1" => Ok(Some(true)),
        "false" | "f" | "no" | "n" | "0" => Ok(Some(false)),
        other => Err(in_field(field)(format!("{other:?} is neither true nor false"))),
    }
}
