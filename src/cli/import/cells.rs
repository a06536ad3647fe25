//! Reads one cell as an id, a text, a truth value or JSON. Each error names its column.

use std::borrow::Cow;
use std::fmt::Display;

use serde::Deserialize;

use super::record::Cell;
use crate::model::UserId;

/// What databases and spreadsheets write in a cell that has no value.
const NO_VALUE: [&str; 6] = ["NULL", "NaN", "#N/A", "#REF!", "#VALUE!", "#NAME?"];

pub fn at<E: Display>(column: &str) -> impl Fn(E) -> String {
    move |cause| format!("{column}: {cause}")
}

pub fn user(column: &str, cell: Option<Cell<'_>>) -> Result<UserId, String> {
    id(column, cell)?.ok_or("is missing").map_err(at(column))?.parse().map_err(at(column))
}

/// A string, or a whole number as it is written.
pub fn scalar<'a>(column: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
    let json = match cell {
        None | Some(Cell::MaybeNull) => return Ok(None),
        Some(Cell::Text { text, .. }) => return Ok(Some(text.into())),
        Some(Cell::Json(json)) => json.get(),
    };
    if json.starts_with('"') {
        let text: String = serde_json::from_str(json).map_err(at(column))?;
        Ok((!text.is_empty()).then_some(text.into()))
    } else if is_digits(json.strip_prefix('-').unwrap_or(json)) {
        Ok(Some(json.into()))
    } else {
        Err(at(column)("must be a string or a whole number"))
    }
}

/// An id. Blanks around a bare cell are layout, and some bare spellings have lost the real id.
pub fn id<'a>(column: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
    let Some(Cell::Text { text, is_quoted: false }) = cell else { return scalar(column, cell) };
    let id = text.trim();
    let is_rounded = id.split_once("E+").is_some_and(|(number, exponent)| {
        is_digits(&number.replacen(['.', ','], "", 1)) && is_digits(exponent)
    });
    if is_rounded {
        Err(format!(
            "{column}: a spreadsheet has rounded the id to {id}; format the column as text"
        ))
    } else if id.strip_suffix(".0").is_some_and(is_digits) {
        Err(format!(
            "{column}: {id} is ambiguous; write a whole number, or quote it if it is the id"
        ))
    } else if NO_VALUE.contains(&id) {
        Err(format!(
            "{column}: {id} is ambiguous; leave the cell empty, or quote it if it is the id"
        ))
    } else if id.starts_with('"') {
        Err(format!("{column}: there are blanks before the opening quote of {id}; remove them"))
    } else {
        Ok((!id.is_empty()).then_some(id.into()))
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn json<'a, T: Deserialize<'a>>(
    column: &str,
    cell: Option<Cell<'a>>,
) -> Result<Option<T>, String> {
    let text = match cell {
        Some(Cell::Text { text, .. }) if !text.trim().is_empty() => text,
        Some(Cell::Json(json)) => json.get(),
        _ => return Ok(None),
    };
    serde_json::from_str(text).map_err(|cause| format!("{column}: {cause} of the cell"))
}

/// Free text, in which a bare `\N` may be just that.
pub fn words(column: &str, cell: Option<Cell<'_>>) -> Result<Option<String>, String> {
    if matches!(cell, Some(Cell::MaybeNull)) {
        return Err(at(column)(
            r"\N is ambiguous; leave the cell empty, or quote it if it is the text",
        ));
    }
    Ok(scalar(column, cell)?.map(Cow::into_owned))
}

pub fn truth(column: &str, cell: Option<Cell<'_>>) -> Result<Option<bool>, String> {
    let text = match cell {
        Some(Cell::Json(json)) if !json.get().starts_with('"') => Some(json.get().into()),
        _ => scalar(column, cell)?,
    };
    match text.unwrap_or_default().trim().to_lowercase().as_str() {
        "" => Ok(None),
        "true" | "t" | "yes" | "y" | "1" => Ok(Some(true)),
        "false" | "f" | "no" | "n" | "0" => Ok(Some(false)),
        other => Err(at(column)(format!("{other:?} is neither true nor false"))),
    }
}
