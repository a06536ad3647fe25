//! A row as every format gives it: a cell for each field.

use serde_json::value::RawValue;

use crate::cli::lines::BadLine;

pub const MAX_FIELDS: usize = 8;

/// Indexed like [`super::rows::Kind::fields`]. `None` is a cell that is absent, empty or null.
pub type Record<'a> = [Option<Cell<'a>>; MAX_FIELDS];

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    /// Text without quotes, which may stand for a missing value or be a spoilt id.
    Bare(&'a str),
    /// Text that means just what it says, because it was quoted or an option gave it.
    Literal(&'a str),
    Json(&'a RawValue),
}

/// Where a row begins in its file.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: u64,
    /// Its number in a JSON array, counted from 1. A whole array is often on one line.
    pub item: Option<u64>,
}

impl Place {
    pub fn line(line: u64) -> Self {
        Self { line, item: None }
    }

    pub fn fault(self, cause: &str) -> BadLine {
        match self.item {
            Some(item) => BadLine::new(self.line, format!("item {item}: {cause}")),
            None => BadLine::new(self.line, cause),
        }
    }
}

/// Receives each row's place, and its cells or why it has none. Returns whether to read on.
pub type Take<'a> = &'a mut dyn FnMut(Place, Result<Record<'_>, String>) -> Result<bool, BadLine>;

/// The refusal of a file with neither rows nor a header. An export that failed often leaves one.
pub fn empty_file() -> BadLine {
    BadLine::new(1, "the file is empty")
}
