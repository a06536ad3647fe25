//! What the cells of each kind of import mean.

use std::borrow::Cow;
use std::fmt::Display;

use serde::Deserialize;

use super::dates::Dates;
use super::record::{Cell, Columns, Record};
use crate::model::UserId;
use crate::settings::Limits;
use crate::store::DatedPost;
use crate::write::PostFields;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Columns: follower, followee
    Follows,
    /// Columns: author, created_at, and any of text, media, data, external_id
    Posts,
}

const POST_COLUMNS: &[&str] =
    &["author", "created_at", "text", "media", "data", "external_id", "visibility", "reply_to"];

/// What databases and spreadsheets write in a cell that has no value.
const NO_VALUE: [&str; 6] = ["NULL", "NaN", "#N/A", "#REF!", "#VALUE!", "#NAME?"];

impl Kind {
    /// A follow is complete with its two columns. A post is never overwritten, so one imported
    /// without a misspelt column would stay without it.
    pub fn columns(self, ignored: &[String]) -> Columns {
        match self {
            Self::Follows => {
                Columns { names: &["follower", "followee"], required: 2, ignored: None }
            }
            Self::Posts => {
                Columns { names: POST_COLUMNS, required: 2, ignored: Some(ignored.to_vec()) }
            }
        }
    }
}

pub fn follow(&[follower, followee, ..]: &Record<'_>) -> Result<(UserId, UserId), String> {
    Ok((user("follower", follower)?, user("followee", followee)?))
}

pub fn post(record: &Record<'_>, dates: &Dates, limits: &Limits) -> Result<DatedPost, String> {
    let &[author, created_at, text, media, data, external_id, visibility, reply_to] = record;
    let author = user("author", author)?;
    let created_at = scalar("created_at", created_at)?.ok_or("created_at: is missing")?;
    let created_ms = dates.unix_ms(created_at.trim()).map_err(at("created_at"))?;
    if scalar("visibility", visibility)?.is_some_and(|it| !it.trim().eq_ignore_ascii_case("public"))
    {
        return Err("visibility: only public posts are supported".into());
    }
    if id("reply_to", reply_to)?.is_some() {
        return Err("reply_to: replies are not supported".into());
    }
    let fields = PostFields {
        text: scalar("text", text)?.map(Cow::into_owned),
        media: json("media", media)?.unwrap_or_default(),
        data: json("data", data)?,
        external_id: id("external_id", external_id)?.map(Cow::into_owned),
    };
    let draft = fields.validate(limits).map_err(|invalid| invalid.to_string())?;
    Ok(DatedPost { author, created_ms, draft })
}

fn at<E: Display>(column: &str) -> impl Fn(E) -> String {
    move |cause| format!("{column}: {cause}")
}

fn user(column: &str, cell: Option<Cell<'_>>) -> Result<UserId, String> {
    id(column, cell)?.ok_or("is missing").map_err(at(column))?.parse().map_err(at(column))
}

/// A string, or a whole number as it is written.
fn scalar<'a>(column: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
    let json = match cell {
        None => return Ok(None),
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
fn id<'a>(column: &str, cell: Option<Cell<'a>>) -> Result<Option<Cow<'a, str>>, String> {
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

fn json<'a, T: Deserialize<'a>>(column: &str, cell: Option<Cell<'a>>) -> Result<Option<T>, String> {
    let text = match cell {
        Some(Cell::Text { text, .. }) if !text.trim().is_empty() => text,
        Some(Cell::Json(json)) => json.get(),
        _ => return Ok(None),
    };
    serde_json::from_str(text).map_err(|cause| format!("{column}: {cause} of the cell"))
}
