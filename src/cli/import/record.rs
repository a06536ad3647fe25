//! A row as every format gives it: a cell for each field.

use serde_json::value::RawValue;

use crate::cli::lines::BadLine;

pub const MAX_FIELDS: usize = 12;

/// The cells of a row, in the order of [`super::rows::Kind::fields`]. `None` is a cell that is
/// absent, empty or null.
pub type Record<'a> = [Option<Cell<'a>>; MAX_FIELDS];

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    /// Text without quotes. It may stand for a missing value, or be an id that a spreadsheet has
    /// rounded.
    Bare(&'a str),
    /// Text that means just what it says, because it was quoted or an option gave it.
    Literal(&'a str),
    Json(&'a RawValue),
}

/// Where a row begins in its file.
#[derive(Clone, Copy)]
pub struct Location {
    pub line: u64,
    /// The row's number in a JSON array, counted from 1. The line is not enough, because a whole
    /// array is often on one line.
    pub item: Option<u64>,
}

impl Location {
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

/// A callback that receives each row's location, and either its cells or the reason why they could
/// not be read. It returns whether to read on.
pub type RowSink<'a> =
    &'a mut dyn FnMut(Location, Result<Record<'_>, String>) -> Result<bool, BadLine>;

/// The error for a file with neither rows nor a header. Such a file is refused because a failed
/// export often leaves one.
pub fn empty_file() -> BadLine {
    BadLine::new(1, "the file is empty")
}
